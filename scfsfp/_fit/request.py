"""What a fit is asked for: as the user said it, as a result stores it, and resolved to arrays."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata.genes import as_text, gene_names, read_gene_names
from .._adata.graph import read_representation, read_user_graph
from .._adata.params import Arguments, Params
from .._adata.results import Result, panel_columns, panel_probes, read_ranks, read_ruled_out
from .._adata.rules import read_priorities
from .._adata.slots import read_groups, read_labels
from .._core import log
from .._core.graph import UserGraph
from .._core.labels import Labels
from .._core.options import resolve_settings, whole_number
from .._core.scale import Scale, check_values
from .._design.blocklist import KnownByName
from .._design.label_columns import Levels
from .._design.method_interface import Selection
from .._design.pilot import Pilot
from .._design.priorities import GroupPriorities
from .._design.rules import BLOCKLIST, AbsentGene, Rules
from .._design.sampling import Sample
from .._design.unmeasured import find_studies
from .._design.wishes import Wishes
from .._nn.methods import recipes_of
from .._nn.udrn.settings import PaperSettings
from .._nn.udrn.settings import Settings as UDRNSettings
from .._transfer.labelling import coarsest_first
from .._transfer.model import LATENT_WIDTH, check_map_fits

#: The rules whose names a result did not keep.
UNNAMED = "the fit's rules"


@dataclass(frozen=True, kw_only=True)
class Revision:
    """The result that is being changed, and the user's edits."""

    result: Result
    #: Its panel, scores and gene embedding, by position in the atlas as it is now.
    selection: Selection
    #: The genes of its panel that stay if there is room, the best first.
    kept: np.ndarray
    added: np.ndarray
    dropped: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Request:
    """All that the steps of a fit need besides the expression. Its arrays cover every cell of the atlas."""

    #: A name in `METHODS`, or `None` if the panel is given as the included genes.
    method: str | None
    settings: Any
    rules: Rules
    #: The finest column of labels, and any others from the coarsest on.
    labels: Labels | None = None
    coarser_labels: Sequence[Labels] = ()
    batches: np.ndarray | None = None
    batch_names: Sequence[str] = ()
    #: Without batches, the atlas's columns that are no labels. One of them may name studies that have different genes.
    annotations: pd.DataFrame | None = None
    graph: UserGraph = field(default_factory=UserGraph)
    priorities: GroupPriorities = field(default_factory=GroupPriorities)
    wishes: Wishes = field(default_factory=Wishes)
    known_by_name: KnownByName | None = None
    n_components: int = 2
    revision: Revision | None = None
    pilot: Pilot | None = None

    @cached_property
    def levels(self) -> Levels | None:
        return Levels([*self.coarser_labels, self.labels]) if self.labels else None

    @property
    def map_steps(self) -> int | None:
        """The steps of the map, which also limit the classifier's. `None` leaves them to UDRN's paper recipe."""
        settings = self.settings
        if isinstance(settings, PaperSettings):
            return settings.max_steps
        if isinstance(settings, UDRNSettings) and settings.max_steps:
            # A given panel has no gates to train, so its steps are all the map's.
            return min(settings.map_steps, settings.max_steps) if self.method else settings.max_steps
        return settings.map_steps

    def studies(self, sample: Sample) -> Labels | None:
        """The groups of these cells that may lack some genes: the batches, or else those of a column that is found."""
        if self.batches is not None:
            return Labels(self.batches[sample.rows], as_text(self.batch_names))
        if self.annotations is None:
            return None
        cells = sample.annotated(self.levels.groups.codes if self.levels else None, None)
        return find_studies(cells, self.annotations.iloc[sample.rows])

    def with_labels(self, labels: Labels) -> Request:
        """The same request under other labels, without what it said of the types."""
        wishes = self.wishes.without_types()
        return replace(self, labels=labels, coarser_labels=(), priorities=GroupPriorities(), wishes=wishes)


def resolve_request(
    adata: AnnData,
    method: str | None,
    settings: Any,
    rules: Rules,
    arguments: Arguments,
    revision: Revision | None = None,
) -> Request:
    check_values(arguments.values)
    if (n_components := whole_number("n_components", arguments.n_components)) < 0:
        raise ValueError(f"`n_components` must be at least 1, or 0 for no map, not {n_components}.")
    request = Request(method=method, settings=settings, rules=rules, n_components=n_components, revision=revision)
    width = settings.backbone[-1] if isinstance(settings, PaperSettings) else LATENT_WIDTH
    check_map_fits(adata.n_obs, width + n_components)
    request = _annotated(adata, request, arguments, stored=bool(revision))
    graph = read_user_graph(adata, arguments.neighbors_key, arguments.use_rep, request.batches, settings.n_neighbors)
    return replace(request, graph=graph)


def stored_request(adata: AnnData, result: Result) -> Request:
    """The request behind a result. It leaves out the stored graph, which knows cells that may now be held out.

    After a revision it has the user's edits, and not the genes that were merely kept.
    """
    representation = result.params.representation
    graph = UserGraph(positions=read_representation(adata, representation), representation=representation)
    request = Request(method=result.method, settings=stored_settings(result), rules=stored_rules(adata, result))
    return _annotated(adata, replace(request, graph=graph), stored_arguments(adata, result), stored=True)


def _annotated(adata: AnnData, request: Request, arguments: Arguments, *, stored: bool) -> Request:
    """With what the genes' names tell, the labels, the batches, and the priorities."""
    owner = "the fit's " if stored else ""
    symbols = read_gene_names(adata, arguments.gene_symbols).symbols
    request = replace(request, known_by_name=KnownByName.of(list(symbols)))
    if columns := _read_levels(adata, arguments.labels_key, f"{owner}labels_key"):
        request = replace(request, labels=columns[-1], coarser_labels=columns[:-1])
    if arguments.batch_key is not None:
        batches = read_groups(adata, arguments.batch_key, f"{owner}batch_key")
        request = replace(request, batches=batches.codes, batch_names=list(batches.classes))
    else:
        request = replace(request, annotations=adata.obs.drop(columns=[column.key for column in columns]))
    if arguments.priorities is None:
        return request
    rules, priorities, wishes = read_priorities(
        adata, arguments.priorities, request.rules, request.levels, arguments.gene_symbols, stored=stored
    )
    return replace(request, rules=rules, priorities=priorities, wishes=wishes)


def _read_levels(adata: AnnData, labels_key: Any, argument: str) -> list[Labels]:
    """The columns, from the coarsest to the finest."""
    if labels_key is None:
        return []
    several = isinstance(labels_key, list | tuple)
    if several and not labels_key:
        raise ValueError("`labels_key` is an empty list. Name a column of `obs`, or pass `None`.")
    columns = [read_labels(adata, key, argument) for key in (dict.fromkeys(labels_key) if several else [labels_key])]
    return coarsest_first(columns)


def as_params(arguments: Arguments, request: Request, rules: Rules, scale: Scale, names: np.ndarray) -> Params:
    """`rules` are the request's, with the budget as a number."""
    columns = request.levels.columns if request.levels else []
    settings = asdict(request.settings)
    recipe = recipes_of(request.method)[arguments.recipe]
    resolved = replace(
        arguments, labels_key=columns[-1].key if columns else None, values=scale.kind, priorities=request.wishes.by_name
    )
    return Params(
        **vars(resolved),
        n_top_genes=rules.size + len(rules.absent),
        settings=settings,
        options=[name for name, value in settings.items() if value != getattr(recipe, name)],
        labels_keys=[str(column.key) for column in columns],
        labels_fingerprints=[column.fingerprint() for column in columns],
        values_stated=arguments.values != "auto",
        raw_counts=scale.raw,
        representation=request.graph.representation,
        include=list(names[rules.include]) if request.method else [],
        base_panel=list(names[rules.base]),
        absent_genes=[gene.name for gene in rules.absent],
        absent_ids=[gene.ensembl_id for gene in rules.absent],
        absent_shares=[gene.probe_share for gene in rules.absent],
        absent_reasons=[gene.reason for gene in rules.absent],
        rules=[rule for rule in request.rules.masks if rule not in ("feature_types", UNNAMED, BLOCKLIST)],
        constraints=replace(rules.constraints, base_panel=None, probeable=None),
        pilot_cells=0 if request.pilot is None else len(request.pilot),
        pilot_genes=[] if request.pilot is None else list(names[request.pilot.genes]),
    )


def stored_arguments(adata: AnnData, result: Result) -> Arguments:
    params = result.params
    return replace(
        Arguments(**{each.name: getattr(params, each.name) for each in fields(Arguments)}),
        labels_key=list(params.labels_keys) or None,
        values=result.values,
        # The stored genes are `var_names`, and do without the column.
        gene_symbols=params.gene_symbols if params.gene_symbols in adata.var else None,
    )


def stored_rules(adata: AnnData, result: Result) -> Rules:
    """The candidates of the fit, which the rules on names have already shaped, under its limits on counts."""
    params = result.params
    panel = panel_columns(adata, result)
    ruled_out = read_ruled_out(adata, result)
    masks = {UNNAMED: ~np.isnan(read_ranks(adata, result)) | (ruled_out != "")} if result.method else {}
    masks |= {rule: ruled_out != rule for rule in sorted(set(ruled_out) - {"", *params.constraints.on_counts()})}
    fixed = np.asarray(result.reasons.get("fixed_shares", np.zeros(len(panel))), dtype=bool)
    return Rules(
        len(panel),
        gene_names(adata),
        panel[np.isin(result.genes.names, as_text(params.include))],
        masks,
        params.constraints,
        base=panel[np.isin(result.genes.names, as_text(params.base_panel))],
        absent=absent_genes(result),
        probes=panel_probes(adata, result),
        fixed_shares=dict(zip(panel[fixed].tolist(), probe_shares(result)[fixed].tolist(), strict=True)),
    )


def absent_genes(result: Result) -> list[AbsentGene]:
    params = result.params
    return list(map(AbsentGene, params.absent_genes, params.absent_ids, params.absent_shares, params.absent_reasons))


def probe_shares(result: Result) -> np.ndarray:
    """Each panel gene's share of its probe sets."""
    return np.asarray(result.reasons.get("probe_shares", np.ones(len(result.genes.names))), dtype=float)


def stored_settings(result: Result) -> Any:
    """Today's recipe with the user's options. Those that it no longer takes are passed over."""
    params = result.params
    recipes = recipes_of(result.method)
    options = {name: params.settings.get(name) for name in params.options}  # `None` is not stored
    with suppress(ValueError, TypeError):
        return resolve_settings(recipes, params.recipe, options)
    taken: dict[str, Any] = {}
    for name, value in options.items():
        with suppress(ValueError, TypeError):
            resolve_settings(recipes, params.recipe, taken | {name: value})
            taken[name] = value
    if gone := [name for name, value in options.items() if name not in taken and value is not None]:
        log.info(f"    passing over the fit's {log.listed(gone, len(gone))}, which the recipe no longer takes")
    return resolve_settings(recipes, params.recipe, taken)
