"""The held-out report card."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from anndata import AnnData

from .._adata.annotations import read_groups, read_labels
from .._adata.expression import read_matrix, read_scale
from .._adata.genes import Genes, gene_names, locate
from .._adata.results import Result, panel_columns, read_ranks, read_result, result_keys
from .._adata.slots import check_anndata
from .._core import log
from .._core.labels import Labels
from .._core.options import Seed, as_seed, positive_integer
from .._core.values import Values, check_values
from ..methods.baselines import BASELINES
from ..methods.sampling import MIN_CELLS, draw_sample
from ..methods.structure import find_structure
from ..metrics.card import ReportCard
from ..metrics.holdout import Holdout, Split, split_batches, split_cells
from ..metrics.ledger import Ledger
from ..panel.rules import Rules
from ._entries import Entrants, Entry, Procedure, ranked


def evaluate(
    adata: AnnData,
    *,
    labels_key: str | Sequence[str] | None = None,
    key: str | Sequence[str] | None = None,
    genes: Genes | Mapping[str, Genes] | None = None,
    baselines: Sequence[str] = tuple(BASELINES),
    batch_key: str | None = None,
    groupby: str | None = None,
    reselect: bool = True,
    n_repeats: int = 1,
    sizes: Sequence[int] | None = None,
    maps: bool = True,
    test_share: float = 0.25,
    max_cells: int = 20_000,
    layer: str | None = None,
    values: Values = "auto",
    gene_symbols: str | None = None,
    device: str = "auto",
    rng: Seed = 0,
    random_state: Seed = None,
) -> ReportCard:
    """Score panels on held-out cells, beside cheap baselines. `adata` is not changed.

    A stored panel has seen every cell, so its scores flatter it. Its call is therefore repeated on the training
    cells alone, and that row is the estimate to trust. The stored panel gets a row too, marked as in-sample.

    Parameters
    ----------
    adata
        The atlas.
    labels_key
        One or more columns of `obs` with cell types. By default the labels of the fit, or else clusters on all genes.
    key
        One or more results. By default the only one, or none if there is none and `genes` is given.
    genes
        Your own panel, or several under their names.
    baselines
        Any of `"regression"` (forward regression on to principal components), `"markers"` (top t statistics of each
        type), `"variable"` and `"random"`. They get the first panel's size, limits and labels.
    batch_key
        A column of donors or samples. Whole batches are then held out.
    groupby
        A column, such as tissue, within which to give recall as well.
    reselect
        With `False`, only the stored panel is scored, in-sample.
    n_repeats
        Repeat with other seeds and other held-out cells or batches, to see how stable panels and scores are.
    sizes
        The numbers of best genes on the size curve. By default up to six sizes, ending at the panel's. Past that,
        genes come in order of rank, which does less well than a fit of that size.
    maps
        Train and score a map for each panel, which takes about half of the time.
    test_share
        The share of the cells, or of the batches, to hold out.
    max_cells
        A larger atlas is sampled down to this, with all cells of rare types kept.
    layer, values
        As in :func:`udrn`. By default those of the fit.
    gene_symbols, device, rng, random_state
        As in :func:`udrn`.

    Returns
    -------
    The report card.

    Examples
    --------
    >>> scfsfp.tl.udrn(adata, n_top_genes=16)
    >>> card = scfsfp.tl.evaluate(adata, labels_key="bulk_labels", genes=["CD3D", "CD79A", "LYZ"], maps=False)
    >>> list(card.summary.index)
    ['udrn', 'udrn (stored)', 'genes', 'regression', 'markers', 'variable', 'random']
    """
    from .._core.device import choose_device
    from .._core.optimise import explained_failures

    check_anndata(adata)
    check_values(values)
    n_repeats, max_cells = positive_integer("n_repeats", n_repeats), positive_integer("max_cells", max_cells)
    sizes = None if sizes is None else sorted({positive_integer("sizes", size) for size in sizes})
    if not 0 < test_share < 1:
        raise ValueError(f"`test_share` must be between 0 and 1, not {test_share!r}.")
    no_result = key is None and genes is not None and not result_keys(adata)
    results = [] if no_result else [read_result(adata, name) for name in ([None] if key is None else _several(key))]
    params = results[0].params if results else {}
    layer = params.get("layer") if layer is None else layer
    values = (
        "other" if values == "auto" and params.get("values") == "other" and layer == params.get("layer") else values
    )
    labels = {name: read_labels(adata, name) for name in _several(labels_key or params.get("labels_key", []))}
    first_labels = next(iter(labels.values()), None)
    batches = None if batch_key is None else read_groups(adata, batch_key, "batch_key")
    if batches and len(batches.classes) < 2:
        raise ValueError(f"batch_key={batch_key!r} has one value, so none can be held out. Leave it out.")
    groups = None if groupby is None else read_groups(adata, groupby, "groupby")
    procedures, fixed = _panels(adata, results, genes, gene_symbols, first_labels, reselect=reselect)
    entrants = Entrants(procedures, fixed, _several(baselines), reselect, maps)
    _check_names(entrants)
    matrix, names = read_matrix(adata, layer), gene_names(adata)
    where, generator = choose_device(device), np.random.default_rng(as_seed(rng, random_state))

    with explained_failures():
        codes = first_labels.codes if first_labels else None
        sample = draw_sample(matrix, partial(read_scale, adata, layer, values), max_cells, generator, labels=codes)
        # What the panels are compared against may see every cell: it takes no part in choosing them.
        setting = next(iter(procedures.values()))
        positions = None if setting.positions is None else setting.positions[sample.rows]
        cells = replace(setting.annotate(sample).cells, labels=None)
        truth = find_structure(cells, generator, resolution=1, positions=positions, device=where)
        labels = {name: column[sample.rows] for name, column in labels.items()} or {
            "clusters": Labels.clusters(truth.groups)
        }
        ledger = Ledger(labels, groups and groups[sample.rows])
        batch_order = generator.permutation(np.unique(batches.codes[sample.rows])) if batches else np.empty(0)
        for repeat in range(n_repeats):
            if batches:
                split = split_batches(batches.codes[sample.rows], test_share, batch_order, repeat)
            else:
                split = split_cells(next(iter(labels.values())).codes, test_share, generator)
            _check_split(split, labels)
            holdout = Holdout(sample.cells, truth.positions, labels, split)
            for entry in entrants.choose(sample[split.train], generator, where):
                _score(entry, holdout, ledger, repeat, sizes)
                if entry.selected_on == "training cells":
                    ledger.add_choice(entry.name, names[entry.genes])

    held_out = f"whole batches of {batch_key!r}" if batches else f"{test_share:.0%} of the cells of each type"
    method = (
        f"Scores are percentages, on {held_out}, held out from {len(sample.rows):,} cells"
        + f" that were sampled from {adata.n_obs:,} in favour of rare types" * (adata.n_obs > max_cells)
        + f", as the mean of {n_repeats} splits" * (n_repeats > 1)
        + ". Panels selected on the training cells never saw the held-out ones."
        + " A panel marked as in-sample did, which flatters it." * any(e.selected_on == "all cells" for e in fixed)
        + " A given panel is flattered if it was chosen on these cells." * any(e.selected_on == "given" for e in fixed)
        + " The representation that guides the selection was made from all cells." * (setting.positions is not None)
        + " With no labels, the types are clusters on all genes." * (first_labels is None)
    )
    return ledger.card({result.key: list(result.spellings[0]) for result in results}, method)


def _several(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _panels(
    adata: AnnData,
    results: list[Result],
    genes: Genes | Mapping[str, Genes] | None,
    gene_symbols: str | None,
    labels: Labels | None,
    *,
    reselect: bool,
) -> tuple[dict[str, Procedure], list[Entry]]:
    fixed = []
    for result in results:
        panel = panel_columns(adata, result)
        if result.method == "embed":
            fixed.append(Entry(result.key, panel, "given"))
        elif reselect:
            fixed.append(Entry(f"{result.key} (stored)", panel, "all cells"))
        else:
            fixed.append(Entry(result.key, panel, "all cells", ranking=ranked(read_ranks(adata, result))))
    for name, listed in (genes if isinstance(genes, Mapping) else {} if genes is None else {"genes": genes}).items():
        fixed.append(Entry(str(name), locate(adata, listed, "genes", gene_symbols), "given"))
    if not fixed or not all(len(entry.genes) for entry in fixed):
        raise ValueError("There is an empty panel, or none, to evaluate. Check `key` and `genes`.")
    procedures = {result.key: Procedure.of(adata, result) for result in results}
    return procedures or {"": Procedure(Rules(len(fixed[0].genes), gene_names(adata)), labels)}, fixed


def _check_names(entrants: Entrants) -> None:
    if unknown := [name for name in entrants.baselines if name not in BASELINES]:
        raise ValueError(f"There is no baseline {log.listed(unknown)}. Choose from {log.listed(BASELINES)}.")
    names = [
        name for name, procedure in entrants.procedures.items() if entrants.reselect and procedure.method != "embed"
    ]
    names += [*(entry.name for entry in entrants.fixed), *entrants.baselines, "n_cells"]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"The name {log.listed(repeated)} is taken. Rename the panel, or change `baselines`.")


def _check_split(split: Split, labels: Mapping[str, Labels]) -> None:
    for name, column in labels.items():
        n_train, n_test = (int((column.codes[rows] >= 0).sum()) for rows in split)
        if n_train < MIN_CELLS or not n_test:
            raise ValueError(
                f"The split leaves {n_train} cells with a label in {name!r} to train on and {n_test} to score, "
                "which is too few. Change `test_share` or `batch_key`, or label more cells."
            )


def _score(entry: Entry, holdout: Holdout, ledger: Ledger, repeat: int, sizes: Sequence[int] | None) -> None:
    log.info(f"    scoring {entry.name!r}")
    scored, size = holdout.score_panel(entry.genes), len(entry.genes)
    if entry.ranking is not None:
        steps = np.unique(np.geomspace(max(size / 8, 1), size, 6).round().astype(int)).tolist()
        for n in (n for n in (steps if sizes is None else sizes) if n <= len(entry.ranking)):
            ledger.add_size(entry.name, n, scored if n == size else holdout.score_panel(entry.ranking[:n]))
    if entry.model is not None:
        coordinates = entry.model(holdout.cells.only(entry.genes).linear().toarray())[1]
        for name, scores in holdout.score_map(coordinates).items():
            scored.scores[name] |= scores
    facts = {"n_genes": size, "selected_on": entry.selected_on, "in_sample": entry.selected_on == "all cells"}
    ledger.add(entry.name, repeat, holdout.split.test, scored, **facts)
