"""The panels on a report card, and how each is chosen from a split's training cells."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from anndata import AnnData

from .._adata.results import Result, panel_columns, read_ranks
from .._core.labels import Labels
from .._core.log import listed
from ..methods.baselines import BASELINES
from ..methods.model import MapModel
from ..methods.sampling import Sample
from ._procedure import Procedure

if TYPE_CHECKING:
    import torch


class Entry(NamedTuple):
    name: str
    #: Best first.
    genes: np.ndarray
    #: "training cells", "all cells" or "given".
    selected_on: str
    model: MapModel | None = None
    #: The panel and then the other candidates by rank, for a result.
    ranking: np.ndarray | None = None


@dataclass(frozen=True)
class Entrants:
    #: The baselines, and the maps of fixed panels, are made in this setting.
    setting: Procedure
    repeated: Mapping[str, Procedure]
    fixed: list[Entry]
    baselines: list[str]
    maps: bool

    @classmethod
    def gather(
        cls,
        adata: AnnData,
        results: list[Result],
        given: Mapping[str, np.ndarray],
        baselines: list[str],
        labels: Labels | None,
        *,
        reselect: bool,
        maps: bool,
    ) -> Entrants:
        fixed = [_stored(adata, result, reselect=reselect) for result in results]
        fixed += [Entry(name, genes, "given") for name, genes in given.items()]
        if not fixed or not all(len(entry.genes) for entry in fixed):
            raise ValueError("There is an empty panel, or none, to evaluate. Check `key` and `genes`.")
        procedures = {result.key: Procedure.of(adata, result) for result in results}
        setting = procedures[results[0].key] if results else Procedure.for_size(adata, len(fixed[0].genes), labels)
        repeated = {key: procedure for key, procedure in procedures.items() if reselect and procedure.method != "embed"}
        return cls(setting, repeated, fixed, baselines, maps)

    def __post_init__(self) -> None:
        if unknown := [name for name in self.baselines if name not in BASELINES]:
            raise ValueError(f"There is no baseline {listed(unknown)}. Choose from {listed(BASELINES)}.")
        names = [*self.repeated, *(entry.name for entry in self.fixed), *self.baselines, "n_cells"]
        if taken := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"The name {listed(taken)} is taken. Rename the panel, or change `baselines`.")

    def choose(self, training: Sample, rng: np.random.Generator, device: torch.device) -> Iterator[Entry]:
        from ..methods.solvers import map_settings, solve
        from ..methods.udrn.fit import learn_map

        shared = self.setting.pose(training, rng, device)
        for name, procedure in self.repeated.items():
            problem = shared if procedure is self.setting else procedure.pose(training, rng, device)
            selection, model = solve(procedure.method, problem, procedure.settings, 2)
            yield Entry(name, selection.panel, "training cells", model if self.maps else None, _ranked(selection.ranks))
        map_of = partial(learn_map, shared, settings=map_settings(self.setting.settings), n_components=2)
        baselines = (Entry(name, BASELINES[name](shared), "training cells") for name in self.baselines)
        for entry in (*self.fixed, *baselines):
            yield entry._replace(model=map_of(entry.genes)) if self.maps else entry


def _stored(adata: AnnData, result: Result, *, reselect: bool) -> Entry:
    panel = panel_columns(adata, result)
    if result.method == "embed":
        return Entry(result.key, panel, "given")
    if reselect:
        return Entry(f"{result.key} (stored)", panel, "all cells")
    return Entry(result.key, panel, "all cells", ranking=_ranked(read_ranks(adata, result)))


def _ranked(ranks: np.ndarray) -> np.ndarray:
    return np.argsort(ranks)[: np.isfinite(ranks).sum()]
