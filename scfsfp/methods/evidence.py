"""Linear summaries of what genes say about the structure, from which forward selection works."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from .._core.cells import Cells
from .._core.clusters import balanced_sample, squared_distances
from .._core.names import with_near_matches
from .._core.pca import group_means
from ..panel.constraints import Priorities
from ..panel.greedy import Criterion, Regression, Separation
from .screen import variance_floor
from .structure import Structure

MAX_CELLS = 5000
MAX_PAIRS = 1500


@dataclass(frozen=True)
class Emphasis:
    """Groups that matter more than others, and pairs of groups that must be told apart."""

    weights: dict[int, float] = field(default_factory=dict)
    pairs: list[tuple[int, int]] = field(default_factory=list)

    @classmethod
    def of(cls, priorities: Priorities | None, classes: np.ndarray | None) -> Emphasis:
        if not isinstance(priorities, Priorities | None):
            raise TypeError(f"`priorities` must be a `scfsfp.Priorities`, not {type(priorities).__name__}.")
        if priorities is None or not (priorities.types or len(priorities.pairs)):
            return cls()
        if classes is None:
            raise ValueError("`priorities` names cell types, so it needs `labels_key`.")
        codes = {name: code for code, name in enumerate(classes)}
        named = [str(name) for name in (*priorities.types, *chain(*priorities.pairs))]
        if unknown := [name for name in named if name not in codes]:
            raise ValueError(f"`priorities` has types that no cell has: {with_near_matches(unknown, list(codes))}.")
        weights = {codes[str(name)]: weight for name, weight in priorities.types.items()}
        return cls(weights, [(codes[str(a)], codes[str(b)]) for a, b in priorities.pairs])

    def group_weights(self, n_groups: int) -> np.ndarray:
        weights = np.ones(n_groups)
        weights[list(self.weights)] = list(self.weights.values())
        return weights

    def draw_weights(self, n_groups: int) -> np.ndarray:
        """Both groups of a pair are shown to the network more often, too."""
        weights = self.group_weights(n_groups)
        weights[np.unique(self.pairs).astype(int)] *= 4
        return weights


@dataclass(frozen=True)
class Evidence:
    #: Genes by genes, with a small ridge.
    covariance: np.ndarray
    #: Genes by targets, for the components and for the groups. Each set of targets has a total variance of 1.
    with_components: np.ndarray
    with_groups: np.ndarray
    #: Pairs of groups by genes: squared distances in units of the groups' spread, and how much each pair counts.
    distances: np.ndarray
    pair_weights: np.ndarray

    @property
    def with_both(self) -> np.ndarray:
        return np.hstack([self.with_components, self.with_groups]) / np.sqrt(2)

    def among(self, genes: np.ndarray) -> Evidence:
        by_gene = self.covariance[np.ix_(genes, genes)], self.with_components[genes], self.with_groups[genes]
        return Evidence(*by_gene, self.distances[:, genes], self.pair_weights)

    def criteria(self, scale: float = 16) -> list[Criterion]:
        criteria: list[Criterion] = [Regression(self.covariance, self.with_components)]
        if len(self.distances):
            criteria += [
                Regression(self.covariance, self.with_groups),
                Separation(self.distances, self.pair_weights, scale),
            ]
        return criteria


def gather_evidence(
    cells: Cells, structure: Structure, genes: np.ndarray, emphasis: Emphasis, rng: np.random.Generator
) -> Evidence:
    rows = balanced_sample(structure.groups, MAX_CELLS, rng)
    floor = variance_floor(cells)[genes]
    spread = np.sqrt(cells.moments[1][genes] + floor)
    x = cells.values[rows][:, genes].toarray()
    x -= x.mean(axis=0)
    x /= spread
    floor = floor / spread**2
    covariance = x.T @ x / len(x)
    covariance[np.diag_indices(len(genes))] += 0.1 * floor

    groups, n_groups = structure.groups[rows], structure.groups.max() + 1
    sizes = np.bincount(groups[groups >= 0], minlength=n_groups)
    means = group_means(x, groups, n_groups)
    variances = np.maximum(group_means(x**2, groups, n_groups) - means**2, 0)
    shares, weights = sizes / sizes.sum(), emphasis.group_weights(n_groups)
    # The covariance of each gene with each group's indicator, scaled so that small groups count as large ones do.
    with_groups = (means - shares @ means).T * np.sqrt(shares * weights / weights[sizes > 0].sum())

    first, second, pair_weights = _close_pairs(
        group_means(structure.targets, structure.groups), sizes, weights, emphasis
    )
    noise = (variances[first] + variances[second]) / 2 + 5 * floor
    chance = variances[first] / sizes[first, None] + variances[second] / sizes[second, None]
    distances = np.maximum((means[first] - means[second]) ** 2 - chance, 0) / noise
    return Evidence(covariance, x.T @ structure.targets[rows] / len(x), with_groups, distances, pair_weights)


def _close_pairs(
    centres: np.ndarray, sizes: np.ndarray, weights: np.ndarray, emphasis: Emphasis
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of groups that are most easily confused: each group's nearest, then its second nearest, and so on."""
    turn = squared_distances(centres, centres).argsort(axis=1).argsort(axis=1)
    turn, pair_weights = np.minimum(turn, turn.T), np.outer(weights, weights)
    for a, b in emphasis.pairs:
        turn[[a, b], [b, a]] = -1
        pair_weights[[a, b], [b, a]] *= 30
    first, second = np.nonzero(np.triu(np.outer(sizes > 1, sizes > 1), 1))
    kept = np.argsort(turn[first, second], kind="stable")[:MAX_PAIRS]
    return first[kept], second[kept], pair_weights[first[kept], second[kept]]
