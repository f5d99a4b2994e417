"""From a sample of cells and the user's rules to a problem that any method can solve."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._core.graph import Guide
from .._core.labels import Labels
from .._core.pca import group_means
from ..panel.rules import Rules
from .evidence import Emphasis
from .problem import Problem
from .sampling import Sample
from .structure import StructureSettings, find_structure

if TYPE_CHECKING:
    import torch


def pose(
    sample: Sample,
    rules: Rules,
    settings: StructureSettings,
    rng: np.random.Generator,
    device: torch.device,
    *,
    classes: np.ndarray | None = None,
    guide: Guide | None = None,
    emphasis: Emphasis | None = None,
) -> Problem:
    cells = sample.cells
    rules = rules.narrowed("being constant", cells.varying())
    rules.candidates()
    positions, neighbours = (guide or Guide()).on(sample.rows, settings.n_neighbors, rng, device)
    structure = find_structure(
        cells,
        rng,
        n_neighbors=settings.n_neighbors,
        resolution=settings.resolution,
        rare_types=settings.rare_types,
        positions=positions,
        neighbours=neighbours,
        device=device,
    )
    names = list(Labels.clusters(structure.groups).classes if classes is None else classes)
    means = sample.label_means
    if means is None and rules.constraints.on_counts():
        means = group_means(cells.linear(), structure.groups, len(names))
    return Problem(cells, structure, rules.limits(means, names), rng, device, emphasis or Emphasis(), names, means)
