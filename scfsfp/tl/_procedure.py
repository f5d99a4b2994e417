"""A stored call of `udrn`, `iclfs` or `embed`, ready to be repeated on other cells."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData

from .._adata.annotations import read_groups, read_labels
from .._adata.genes import as_text, gene_names
from .._adata.graph import read_representation
from .._adata.results import Result, panel_columns, read_ranks
from .._core.graph import Guide
from .._core.labels import Labels
from .._core.options import resolve
from ..methods.evidence import Emphasis
from ..methods.iclfs import settings as iclfs
from ..methods.pose import pose
from ..methods.problem import Problem
from ..methods.sampling import Sample
from ..methods.udrn import settings as udrn
from ..panel.constraints import Constraints, Priorities
from ..panel.rules import Rules

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Procedure:
    rules: Rules
    labels: Labels | None
    method: str
    settings: Any
    batches: np.ndarray | None = None
    positions: np.ndarray | None = None
    emphasis: Emphasis = field(default_factory=Emphasis)

    @classmethod
    def for_size(cls, adata: AnnData, size: int, labels: Labels | None) -> Procedure:
        """The setting in which a list of genes is scored, where there is no result."""
        return cls(Rules(size, gene_names(adata), size_name="len(genes)"), labels, "embed", udrn.RECIPES["default"])

    @classmethod
    def of(cls, adata: AnnData, result: Result) -> Procedure:
        params, labels, batches = result.params, None, None
        if "labels_key" in params:
            labels = read_labels(adata, params["labels_key"], "the fit's labels_key")
        if "batch_key" in params:
            batches = read_groups(adata, params["batch_key"], "the fit's batch_key").codes
        return cls(
            _rules(adata, result),
            labels,
            result.method,
            _settings(iclfs.RECIPES if result.method == "iclfs" else udrn.RECIPES, params),
            batches,
            read_representation(adata, params.get("representation")),
            Emphasis.of(_priorities(params["priorities"]), labels.classes if labels else None),
        )

    def annotate(self, sample: Sample) -> Sample:
        """The cells with the labels and batches that this procedure may know."""
        labels = None if self.labels is None else self.labels.codes[sample.rows]
        batches = None if self.batches is None else self.batches[sample.rows]
        return replace(sample, cells=replace(sample.cells, labels=labels, batches=batches))

    def pose(self, sample: Sample, rng: np.random.Generator, device: torch.device) -> Problem:
        """The problem on these cells alone: the stored graph, which knows the held-out cells, is not used."""
        sample = self.annotate(sample)
        if (known := sample.cells.labels) is not None and known.max() < 0:
            raise ValueError("The split leaves no cell with a label of the fit to train on. Change `batch_key`.")
        return pose(
            sample,
            self.rules,
            self.settings,
            rng,
            device,
            classes=self.labels.classes if self.labels else None,
            guide=Guide(positions=self.positions),
            emphasis=emphasis_among(self.emphasis, known),
        )


def emphasis_among(emphasis: Emphasis, labels: np.ndarray | None) -> Emphasis:
    """Without the types that these cells lack."""
    present = set() if labels is None else set(labels.tolist())
    weights = {code: weight for code, weight in emphasis.weights.items() if code in present}
    return Emphasis(weights, [pair for pair in emphasis.pairs if present.issuperset(pair)])


def _rules(adata: AnnData, result: Result) -> Rules:
    """The candidates of the fit, which the rules on names have already shaped, under its limits on counts."""
    params, panel = result.params, panel_columns(adata, result)
    on_counts = {name: limit for name, limit in params["constraints"].items() if name != "exclude_families"}
    masks = {} if result.method == "embed" else {"the fit's rules": ~np.isnan(read_ranks(adata, result))}
    included = panel[np.isin(result.spellings[0], as_text(params.get("include", [])))]
    return Rules(len(panel), gene_names(adata), included, masks, Constraints(**on_counts))


def _settings(recipes: Mapping[str, Any], params: Mapping[str, Any]) -> Any:
    """A setting that is not stored was `None`, and one that the recipe no longer has is passed over."""
    recipe, stored = recipes[params["recipe"]], params["settings"]
    changed = {
        option.name: stored.get(option.name)
        for option in fields(recipe)
        if (option.name in stored or str(option.type).endswith("None"))
        and not np.array_equal(stored.get(option.name), getattr(recipe, option.name))
    }
    return resolve(recipes, params["recipe"], changed)


def _priorities(stored: Mapping[str, Any]) -> Priorities:
    types = dict(zip(stored.get("types", []), stored.get("weights", []), strict=True))
    return Priorities(types=types, pairs=list(stored.get("pairs", [])))
