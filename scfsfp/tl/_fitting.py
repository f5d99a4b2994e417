"""The path that `udrn`, `iclfs` and `embed` share: check, read, train, and only then write."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._adata import results
from .._adata.annotations import read_groups, read_labels
from .._adata.expression import read_matrix, read_scale, where_counts_are
from .._adata.genes import spellings
from .._adata.graph import read_guide
from .._core import log
from .._core.options import positive_integer
from .._core.values import Scale, Values, check_values, find_scale
from ..methods.evidence import Emphasis
from ..methods.pose import pose
from ..methods.prototypes import Prototypes
from ..methods.reasons import find_reasons
from ..methods.reference import Reference, check_map_fits
from ..methods.sampling import draw_sample
from ..panel.constraints import Priorities
from ..panel.rules import Rules
from ._procedure import emphasis_among


@dataclass(frozen=True, kw_only=True)
class Request:
    method: str
    recipe: str
    settings: Any
    rules: Rules
    labels_key: str | None
    layer: str | None
    values: Values
    neighbors_key: str | None
    use_rep: str | None
    gene_symbols: str | None
    batch_key: str | None
    priorities: Priorities | None = None
    n_components: int
    device: str
    seed: int


def fit(adata: AnnData, request: Request, key_added: str | None, *, copy: bool) -> AnnData | None:
    # These import torch, which `import scfsfp` and `project` do without.
    from .._core.device import choose_device
    from .._core.optimise import explained_failures
    from ..methods.solvers import map_settings, solve
    from ..methods.transfer import fit_annotator

    key, settings, rules = request.method if key_added is None else key_added, request.settings, request.rules
    log.info(f"fitting {request.method} on {rules.size} genes")
    results.check_writable(adata, key, copy=copy)
    check_values(request.values)
    n_components = positive_integer("n_components", request.n_components)
    check_map_fits(adata.n_obs, map_settings(settings).backbone[-1] + n_components)
    matrix, device = read_matrix(adata, request.layer), choose_device(request.device)
    labels = None if request.labels_key is None else read_labels(adata, request.labels_key)
    codes, classes = (labels.codes, labels.classes) if labels else (None, None)
    batches = None if request.batch_key is None else read_groups(adata, request.batch_key, "batch_key").codes
    emphasis = Emphasis.of(request.priorities, classes)
    guide, representation = read_guide(adata, request.neighbors_key, request.use_rep, batches, settings.n_neighbors)
    names, rng = spellings(adata, request.gene_symbols), np.random.default_rng(request.seed)

    with explained_failures():
        sample = draw_sample(
            matrix,
            partial(_checked_scale, adata, request),
            settings.max_cells,
            rng,
            labels=codes,
            batches=batches,
            with_label_means=bool(rules.constraints.on_counts()),
        )
        emphasis = emphasis_among(emphasis, sample.cells.labels)
        problem = pose(sample, rules, settings, rng, device, classes=classes, guide=guide, emphasis=emphasis)
        selection, model = solve(request.method, problem, settings, n_components)
        panel, cells = selection.panel, sample.cells.only(selection.panel)
        x = cells.linear().toarray()
        prototypes = Prototypes.fit(x, rng, of_counts=bool(model.total))
        appearance = "counts" if model.total else find_scale(cells.values, "auto").kind
        reference = Reference([spelled[panel] for spelled in names], model, prototypes, appearance)
        if labels is not None:
            n_steps = map_settings(settings).max_steps
            annotator = fit_annotator(x, labels[sample.rows], model.total, prototypes, rng, device, n_steps)
            reference = replace(reference, annotator=annotator, labels_key=request.labels_key or "")
        reasons = find_reasons(problem, panel, names[0]) | {"scores": selection.scores[panel]}
        latent, coordinates, _ = reference.place(matrix, panel, sample.scale, new_cells=False)

    history: dict[str, Any] = dict(selection.history)
    history |= {"genes": names[0][selection.trained], "ranks": selection.ranks[selection.trained]}
    history |= {"symbols": names[1][selection.trained]}
    params = _params(request, sample.scale, names[0]) | {"representation": representation, "device": str(device)}
    params["labels_fingerprint"] = labels.fingerprint() if labels else None
    versions = {package: version(package) for package in ("scfsfp", "anndata", "numpy", "torch")}
    result = results.Result(key, request.method, params, reference.to_arrays(), history, reasons, versions)
    adata = results.writable(adata, copy=copy)
    results.write_map(adata, key, latent, coordinates)
    results.write_result(adata, result, selection.ranks, selection.scores, selection.full_embedding())
    return adata if copy else None


def _checked_scale(adata: AnnData, request: Request, x: sparse.csr_array) -> Scale:
    scale, advice = read_scale(adata, request.layer, request.values, x), where_counts_are(adata, request.layer)
    if (limits := request.rules.constraints.on_counts()) and not scale.raw:
        raise ValueError(f"`{next(iter(limits))}` needs raw counts, but the data holds {scale}. {advice}")
    if scale.kind == "other" and request.values == "auto":
        log.warn(
            "The values look scaled, as after `sc.pp.scale`, and are used as given. The panel is better from "
            f"counts or log values, and this map cannot take a query of counts. {advice}"
        )
    elif scale.kind == "other":
        log.warn("With values='other', the map takes only queries on this same scale, and no query of counts.")
    return scale


def _params(request: Request, scale: Scale, names: np.ndarray) -> dict[str, Any]:
    """The record of the call, from which `evaluate` can repeat it."""
    left_out = ("method", "settings", "rules", "priorities")
    params = {name: value for name, value in vars(request).items() if name not in left_out}
    rules, priorities = request.rules, request.priorities or Priorities()
    families = list(rules.constraints.exclude_families) or None
    return params | {
        "n_top_genes": rules.size,
        "values": scale.kind,
        "values_stated": request.values != "auto",
        "raw_counts": scale.raw,
        "settings": asdict(request.settings),
        "include": None if request.method == "embed" else list(names[rules.include]) or None,
        "rules": list(rules.masks) or None,
        "constraints": {"exclude_families": families, **rules.constraints.on_counts()},
        "priorities": {
            "types": [str(name) for name in priorities.types] or None,
            "weights": [float(weight) for weight in priorities.types.values()] or None,
            "pairs": [[str(name) for name in pair] for pair in priorities.pairs] or None,
        },
    }
