"""A fit on an AnnData: resolve, prepare, select, train, write. Nothing is written until all else has succeeded."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._adata import results
from .._adata.expression import apparent_scale, chosen_layer, read_matrix, read_scale, tell_source, where_counts_are
from .._adata.genes import are_genes, as_text, read_gene_names
from .._adata.panels import check_candidates_in_raw
from .._adata.params import Arguments, Params
from .._adata.pilot import read_pilot
from .._core import log
from .._core.cells import group_means
from .._core.graph import squared_distances
from .._core.labels import Labels
from .._core.matrix import Matrix
from .._core.names import GeneNames, with_probes
from .._core.scale import Scale
from .._design.method_interface import Selection
from .._design.rules import Rules
from .._design.unmeasured import OTHER_GENE_SET, Unmeasured
from .._transfer.model import Reference
from .reasons import describe_changes, find_reasons, rules_that_removed
from .request import Request, Revision, as_params, resolve_request
from .steps import Prepared, longest_product, prepare, sample_cells, select, train_model

MOST_NAMED = 15
_HEADINGS = {
    "markers": "The atlas does not bear out all of `markers`",
    "markers_per_type": "Some types have too few markers to give for `markers_per_type`",
    "programme": "The panel tracks some `programmes` poorly",
    "ligand_receptor": "Look at these pairs of `ligand_receptor`",
}


def fit(
    adata: AnnData,
    method: str | None,
    settings: Any,
    rules: Rules,
    arguments: Arguments,
    key_added: str | None,
    *,
    copy: bool,
    revision: Revision | None = None,
    pilot: AnnData | None = None,
) -> AnnData | None:
    # These import torch, which `import scfsfp` and `project` do without.
    from .._core.device import choose_device
    from .._nn.training import explained_failures

    if pilot is not None and (method == "iclfs" or arguments.recipe == "paper"):
        raise ValueError(
            "Only UDRN's default recipe can use a `pilot`. Leave it out, or fit `tl.udrn` with recipe='default'."
        )
    tool = method or results.GIVEN
    log.info(f"{'revising' if revision else 'fitting'} {tool} on {rules.size} genes")
    key = tool if key_added is None else key_added
    results.check_writable(adata, key, copy=copy)

    with explained_failures():
        # Resolve: from the user's words to arrays.
        arguments = _checked_source(adata, rules, arguments, choosing=bool(method and not revision))
        matrix = read_matrix(adata, arguments.layer, rules.probes, arguments.values)
        own = read_gene_names(adata, arguments.gene_symbols)
        genes = with_probes(own, rules.probes)
        rng = np.random.default_rng(arguments.seed)
        device = choose_device(arguments.device, longest_product(settings, rules.size, *matrix.shape))
        request = resolve_request(adata, method, settings, rules, arguments, revision)
        if pilot is not None:
            request = replace(request, pilot=read_pilot(adata, pilot, arguments.gene_symbols, rng))

        # Prepare: the training cells, their structure, and the panels that are valid.
        sample = sample_cells(request, matrix, partial(_checked_scale, adata, rules, arguments), rng)
        data = prepare(request, sample, rng, device)
        warn_of_design(request, data, genes.symbols)

        # Select the genes, and train the map and the labels on them.
        selection = select(request, data)
        undetected = _undetected(data, selection.panel, genes)
        model = replace(
            train_model(request, data, selection, genes),
            undetected=undetected,
            other_features=list(genes.names[selection.panel[~are_genes(adata)[selection.panel]]]),
            summed=[probe.name for probe in rules.probes if probe.is_sum and probe.columns[0] in selection.panel],
        )

        # Write.
        resolved = replace(arguments, layer=chosen_layer(adata, arguments.layer), device=str(device))
        params = _with_sums(as_params(resolved, request, data.rules, data.scale, genes.names), rules, model, own)
        result = _result(key, params, request, data, selection, model, genes)
        slots = _slots(data, selection, model, matrix)

    adata = results.writable(adata, copy=copy)
    results.write_result(adata, result, slots)
    return adata if copy else None


def _checked_source(adata: AnnData, rules: Rules, arguments: Arguments, *, choosing: bool) -> Arguments:
    """The arguments, with doubtful values taken as counts if a limit on counts says that they are."""
    tell_source(adata, arguments.layer)
    if choosing and "mask_var" not in rules.masks:
        check_candidates_in_raw(adata, arguments.layer)
    if rules.constraints.on_counts() and arguments.values == "auto" and apparent_scale(adata, arguments.layer).doubt:
        return replace(arguments, values="counts")
    return arguments


def _checked_scale(adata: AnnData, rules: Rules, arguments: Arguments, x: sparse.csr_array) -> Scale:
    scale = read_scale(adata, arguments.layer, arguments.values, x)
    if (limits := rules.constraints.on_counts()) and not scale.as_measured:
        advice = where_counts_are(adata, arguments.layer)
        raise ValueError(f"`{next(iter(limits))}` needs raw counts, but the data holds {scale}. {advice}")
    if scale.kind == "other" and arguments.values == "auto":
        advice = where_counts_are(adata, arguments.layer)
        log.warn(
            "The values look scaled, as after `sc.pp.scale`, and are used as given. The panel is better from "
            f"counts or log values, and this map cannot take a query of counts. {advice} "
            "If they are not scaled, say which they are with `values=`."
        )
    elif scale.kind == "other":
        log.warn("With values='other', the map takes only queries on this same scale, and no query of counts.")
    return scale


def warn_of_design(request: Request, data: Prepared, symbols: np.ndarray) -> None:
    earlier = request.revision.result.reasons.get("wishes") if request.revision else None
    told = set(zip(*(as_text(earlier[part]) for part in ("kind", "name", "note")), strict=True)) if earlier else set()
    news = [one for one in data.outcomes if one.alarming and (one.kind, one.name, one.note) not in told]
    for kind, heading in _HEADINGS.items():
        if notes := [f"{one.name!r} ({one.note})" for one in news if one.kind == kind]:
            log.warn(f"{heading}: {_some(notes)}. `scfsfp.get.wishes` has the genes that were taken.")
    if request.revision is None and "exclude_families" in data.rules.masks:
        _warn_of_lost_markers(data, symbols)
    has_free_places = len(data.valid.include) < data.valid.size
    if request.revision and request.revision.result.params.pilot_cells and request.pilot is None and has_free_places:
        log.warn(
            "The panel was chosen with a pilot, which is not stored, so its free places are filled from the atlas "
            "alone. Pass `pilot` again to use it."
        )
    if data.unmeasured is not None:
        _tell_of_unmeasured(data, data.unmeasured, symbols)


def _warn_of_lost_markers(data: Prepared, symbols: np.ndarray) -> None:
    removed = data.rules.ruled_out() != ""
    removed &= ~data.rules.masks["exclude_families"]
    lost = {
        f"{symbols[best]} of {name!r}": None
        for types in data.profiles
        for code, name in enumerate(types.names)
        for best in types.own_markers(code)[:1]
        if removed[best]
    }
    if lost:
        log.warn(
            f"`exclude_families` removes the best marker of a type: {_some(list(lost))}. To keep such a gene, "
            "leave its family out, and put the family's other genes in `exclude`."
        )


def _tell_of_unmeasured(data: Prepared, unmeasured: Unmeasured, symbols: np.ndarray) -> None:
    """A few such genes are ordinary, such as XIST in a male donor, and are only logged."""
    counts = unmeasured.mask.sum(axis=1)
    levels = data.cells.moments[0]
    genes = np.flatnonzero(unmeasured.genes)
    batches = [f"{unmeasured.batches.classes[at]!r} lacks {counts[at]:,}" for at in np.flatnonzero(counts)]
    group = f"class of obs[{unmeasured.batches.key!r}]" if unmeasured.batches.key else "batch"
    message = (
        f"{len(genes):,} genes, such as {log.listed(symbols[genes[np.argsort(-levels[genes])[:5]]])}, have no count "
        f"in a whole {group} where the others predict some ({_some(batches)}). They are taken as not measured there, "
        "and not as switched off."
    )
    if counts.max() > OTHER_GENE_SET * np.count_nonzero(levels):
        log.warn(message)
    else:
        log.info(f"    {message}")


def _some(items: list[str]) -> str:
    more = f" and {len(items) - MOST_NAMED} more" if len(items) > MOST_NAMED else ""
    return ", ".join(items[:MOST_NAMED]) + more


def _undetected(data: Prepared, panel: np.ndarray, genes: GeneNames) -> list[str]:
    """The panel's genes that no training cell has. The atlas may not have measured them, so they are not "off"."""
    if data.cells.size_factors is None:
        return []
    names, symbols, _ = genes.at(panel[data.cells.moments[0][panel] == 0])
    if len(names) == len(panel):
        raise ValueError("No gene of the panel has a count in any cell. Check `layer`, and the genes' names.")
    if len(names):
        log.warn(
            f"{len(names)} of the panel's genes have no count in any training cell: {log.listed(symbols, 30)}. "
            "They stay on the panel, but the map and the labels do not use them."
        )
    return list(names)


def _with_sums(params: Params, rules: Rules, model: Reference, own: GeneNames) -> Params:
    """With the atlas's genes behind each of the panel's probes that stands for several."""
    sums = [probe for probe in rules.probes if probe.name in model.summed]
    return replace(
        params,
        summed_probes=[probe.name for probe in sums for _ in probe.columns],
        summed_genes=[own.names[at] for probe in sums for at in probe.columns],
    )


def _result(
    key: str, params: Params, request: Request, data: Prepared, selection: Selection, model: Reference, genes: GeneNames
) -> results.Result:
    params = replace(params, n_candidates=int(np.isfinite(selection.ranks).sum()))
    reasons = find_reasons(data, selection, genes)
    if request.revision:
        params = _revised(params, request.revision, selection.panel, genes.names)
        reasons |= describe_changes(request.revision, data, selection.panel, genes.names)
    versions = {package: version(package) for package in ("scfsfp", "anndata", "numpy", "torch")}
    history = _history(request, selection, genes)
    return results.Result(key, request.method, params, model.to_arrays(), history, reasons, versions)


def _revised(params: Params, revision: Revision, panel: np.ndarray, names: np.ndarray) -> Params:
    """With what this revision and the earlier ones did."""
    earlier = revision.result.params
    added = dict.fromkeys([*earlier.added, *names[revision.added]])
    settled = {*revision.result.genes.names, *added} - set(earlier.refilled)
    return replace(
        params,
        added=[name for name in added if name in names[panel]],
        refilled=[name for name in names[panel] if name not in settled],
        rules=list(dict.fromkeys([*earlier.rules, *params.rules])),
        revision=earlier.revision + 1,
        pilot_cells=params.pilot_cells or earlier.pilot_cells,
        pilot_genes=params.pilot_genes or earlier.pilot_genes,
    )


def _slots(data: Prepared, selection: Selection, model: Reference, matrix: Matrix) -> results.Slots:
    latent, coordinates = model.place(matrix, selection.panel, data.scale)
    return results.Slots(
        ranks=selection.ranks,
        scores=selection.scores,
        ruled_out=rules_that_removed(data),
        gene_embedding=selection.full_embedding(),
        latent=latent,
        coordinates=coordinates,
        clusters=None if data.levels else _clusters_of_all(data, latent),
    )


def _history(request: Request, selection: Selection, genes: GeneNames) -> dict[str, Any]:
    """A revision trains no gates. It keeps the fit's history, under the genes' new ranks."""
    if request.revision is None:
        trained = genes.at(selection.trained)
        ranks = selection.ranks[selection.trained]
        return selection.history | {"genes": trained.names, "symbols": trained.symbols, "ranks": ranks}
    history = dict(request.revision.result.history)
    by_name = pd.Series(selection.ranks, pd.Index(genes.names, dtype=object)).groupby(level=0).min()
    return history | {"ranks": by_name.reindex(as_text(history["genes"])).to_numpy(dtype=float, copy=True)}


def _clusters_of_all(data: Prepared, latent: np.ndarray) -> Labels:
    """A cell that was not trained on joins the cluster whose centre is nearest."""
    groups = data.structure.groups
    centres = group_means(latent[data.rows], groups)
    blocks = np.array_split(latent, len(latent) // 2**16 + 1)
    codes = np.concatenate([squared_distances(block, centres).argmin(axis=1) for block in blocks])
    codes[data.rows] = groups
    return Labels.clusters(codes)
