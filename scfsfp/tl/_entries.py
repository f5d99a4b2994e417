"""The panels on a report card, and how each is chosen from a split's training cells."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from anndata import AnnData

from .._adata.annotations import read_groups, read_labels
from .._adata.genes import as_text, gene_names
from .._adata.graph import read_representation
from .._adata.results import Result, panel_columns, read_ranks
from .._core.graph import Guide
from .._core.labels import Labels
from .._core.options import resolve
from ..methods.baselines import BASELINES
from ..methods.evidence import Emphasis
from ..methods.iclfs import settings as iclfs
from ..methods.model import MapModel
from ..methods.pose import pose
from ..methods.problem import Problem
from ..methods.sampling import Sample
from ..methods.udrn import settings as udrn
from ..panel.constraints import Constraints, Priorities
from ..panel.rules import Rules

if TYPE_CHECKING:
    import torch


class Entry(NamedTuple):
    name: str
    #: Best first.
    genes: np.ndarray
    selected_on: str
    model: MapModel | None = None
    #: The panel and then the other candidates by rank, for a result.
    ranking: np.ndarray | None = None


@dataclass(frozen=True)
class Procedure:
    """A call of `udrn` or `iclfs`, or the setting in which a list of genes is scored, to repeat on other cells."""

    rules: Rules
    labels: Labels | None
    method: str = "embed"
    settings: Any = udrn.RECIPES["default"]
    batches: np.ndarray | None = None
    positions: np.ndarray | None = None
    emphasis: Emphasis | None = None

    @classmethod
    def of(cls, adata: AnnData, result: Result) -> Procedure:
        params, panel = result.params, panel_columns(adata, result)
        labels = read_labels(adata, params["labels_key"], "the fit's labels_key") if "labels_key" in params else None
        batches = (
            read_groups(adata, params["batch_key"], "the fit's batch_key").codes if "batch_key" in params else None
        )
        recipes = iclfs.RECIPES if result.method == "iclfs" else udrn.RECIPES
        recipe = recipes[params["recipe"]]
        # A setting that is not stored was None, and one that the recipe no longer has is passed over.
        options = {
            name: None for name, field in recipe.__dataclass_fields__.items() if str(field.type).endswith("None")
        }
        options |= {name: value for name, value in params["settings"].items() if hasattr(recipe, name)}
        # The other rules have already shaped the candidates.
        on_counts = {name: float(limit) for name, limit in params["constraints"].items() if name != "exclude_families"}
        masks = {} if result.method == "embed" else {"the fit's rules": ~np.isnan(read_ranks(adata, result))}
        included = panel[np.isin(result.spellings[0], as_text(params.get("include", [])))]
        wanted = params["priorities"]
        types = dict(zip(wanted.get("types", []), wanted.get("weights", []), strict=True))
        return cls(
            Rules(len(panel), gene_names(adata), included, masks, Constraints(**on_counts)),  # type: ignore[arg-type]
            labels,
            result.method,
            resolve(recipes, params["recipe"], options),  # type: ignore[misc]
            batches,
            read_representation(adata, params.get("representation")),
            Emphasis.of(
                Priorities(types=types, pairs=list(wanted.get("pairs", []))), labels.classes if labels else None
            ),
        )

    def annotate(self, sample: Sample) -> Sample:
        """The cells with the labels and batches that this procedure may know."""
        labels = None if self.labels is None else self.labels.codes[sample.rows]
        batches = None if self.batches is None else self.batches[sample.rows]
        return replace(sample, cells=replace(sample.cells, labels=labels, batches=batches))

    def pose(self, sample: Sample, rng: np.random.Generator, device: torch.device) -> Problem:
        """The problem on these cells alone: the stored graph, which knows the held-out cells, is not used."""
        return pose(
            self.annotate(sample),
            self.rules,
            self.settings,
            rng,
            device,
            classes=self.labels.classes if self.labels else None,
            guide=Guide(positions=self.positions),
            emphasis=self.emphasis,
        )


@dataclass(frozen=True)
class Entrants:
    #: The first is also the setting for the baselines and for the maps of fixed panels.
    procedures: Mapping[str, Procedure]
    fixed: list[Entry]
    baselines: list[str]
    reselect: bool
    maps: bool

    def choose(self, training: Sample, rng: np.random.Generator, device: torch.device) -> Iterator[Entry]:
        from ..methods.solvers import map_settings, solve
        from ..methods.udrn.fit import learn_map

        first = next(iter(self.procedures.values()))
        shared = first.pose(training, rng, device)
        for name, procedure in self.procedures.items():
            if self.reselect and procedure.method != "embed":
                problem = shared if procedure is first else procedure.pose(training, rng, device)
                selection, model = solve(procedure.method, problem, procedure.settings, 2)
                yield Entry(
                    name, selection.panel, "training cells", model if self.maps else None, ranked(selection.ranks)
                )
        map_of = partial(learn_map, shared, settings=map_settings(first.settings), n_components=2)
        baselines = (Entry(name, BASELINES[name](shared), "training cells") for name in self.baselines)
        for entry in (*self.fixed, *baselines):
            yield entry._replace(model=map_of(entry.genes)) if self.maps else entry


def ranked(ranks: np.ndarray) -> np.ndarray:
    return np.argsort(ranks)[: np.isfinite(ranks).sum()]
