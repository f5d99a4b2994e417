"""What a panel should keep: the cells' neighbours, their groups, and their principal components."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._core import graph
from .._core.cells import Cells, group_means, moments, principal_components
from .._core.graph import k_means, louvain, squared_distances

N_ROUNDS = 6
SOFTNESS = 0.1
DIVERSITY = 2.0
#: An offset that rests on few cells is shrunk as if this many more cells had none.
PRIOR_CELLS = 1.0


def remove_batch_effects(
    positions: np.ndarray, batches: np.ndarray, labels: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Move each batch onto the others within each kind of cell, so that types found in one batch stay apart."""
    batches = np.unique(batches, return_inverse=True)[1]
    if batches.max() == 0:
        return positions
    if labels is not None and (labels >= 0).all():
        return positions - _offsets(positions, np.eye(labels.max() + 1, dtype=np.float32)[labels], batches)
    corrected = positions
    for _ in range(N_ROUNDS):
        corrected = positions - _offsets(positions, _mixed_clusters(corrected, batches, rng), batches)
    return corrected


def _mixed_clusters(positions: np.ndarray, batches: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Soft memberships of clusters that are rewarded for holding every batch."""
    directions = _unit(positions)
    centres = group_means(directions, k_means(directions, int(np.clip(len(positions) // 30, 2, 50)), rng))
    bonus = np.ones((batches.max() + 1, len(centres)), np.float32)
    for _ in range(10):
        distances = squared_distances(directions, _unit(centres))
        memberships = np.exp((distances.min(axis=1, keepdims=True) - distances) / SOFTNESS) * bonus[batches]
        memberships /= memberships.sum(axis=1, keepdims=True)
        centres = memberships.T @ directions
        shortfall = (memberships.mean(axis=0) + 1e-4) / (group_means(memberships, batches) + 1e-4)
        bonus = bonus**0.75 * shortfall ** (DIVERSITY / 4)  # damped, or the batches swap clusters
    return memberships


def _offsets(positions: np.ndarray, memberships: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """For each cell, how far its batch lies from the centres of its clusters."""
    centres = memberships.T @ positions / (memberships.sum(axis=0)[:, None] + 1e-9)
    offsets = np.empty_like(positions)
    members = sparse.csr_array((np.ones(len(batches)), (batches, np.arange(len(batches)))))
    for rows in np.split(members.indices, members.indptr[1:-1]):
        weights = memberships[rows]
        sizes = weights.sum(axis=0)[:, None]
        offsets[rows] = weights @ ((weights.T @ positions[rows] - sizes * centres) / (sizes + PRIOR_CELLS))
    return offsets


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)


#: A rare type has at least this many cells and at most this share of them, and this many markers that overlap so far.
MIN_CELLS = 5
MAX_SHARE = 0.01
MIN_MARKERS = 3
MIN_OVERLAP = 0.5
#: Each such group costs the panel a gene, so only the best marked ones count.
MAX_GROUPS = 8


def split_off_rare_types(x: sparse.csr_array, groups: np.ndarray) -> np.ndarray:
    """`groups`, with a new one for each handful of cells that share markers and are lost in far larger groups."""
    high = _rarely_high(x)
    sizes = np.diff(high.indptr)
    together = (high.T @ high).toarray() >= MIN_OVERLAP * np.sqrt(np.outer(sizes, sizes))
    groups = groups.copy()
    n_markers = together.sum(axis=1)
    last = groups.max() + MAX_GROUPS
    for gene in np.argsort(-n_markers, kind="stable"):
        if n_markers[gene] < MIN_MARKERS or groups.max() == last:
            break
        members = np.flatnonzero(high[:, np.flatnonzero(together[gene])].sum(axis=1) >= max(2, n_markers[gene] / 3))
        lost = members[np.bincount(groups[members])[groups[members]] < np.bincount(groups)[groups[members]] / 10]
        if len(lost) >= max(MIN_CELLS, 0.8 * len(members)):
            groups[lost] = groups.max() + 1
    return groups


def _rarely_high(x: sparse.csr_array) -> sparse.csc_array:
    """Cells by genes: 1 where a log value passes half its gene's highest, for the genes in which few cells do."""
    high = x.copy()
    high.data = (x.data > x.max(axis=0).toarray().ravel()[x.indices] / 2).astype(np.float32)
    high.eliminate_zeros()
    sizes = np.bincount(high.indices, minlength=x.shape[1])
    return high[:, np.flatnonzero((sizes >= MIN_CELLS) & (sizes <= MAX_SHARE * x.shape[0]))].tocsc()


N_VARIABLE_GENES = 2000
N_COMPONENTS = 50


@dataclass(frozen=True)
class StructureSettings:
    """The settings that every recipe has."""

    max_cells: int = 16_000
    n_neighbors: int = 10
    resolution: float = 2.0
    rare_types: bool = True


@dataclass(frozen=True)
class Structure:
    #: The space in which cells are compared: principal components, or the user's representation.
    positions: np.ndarray
    neighbours: np.ndarray
    #: The nearest cells of a cell's own label or rare type. For other cells, these are the neighbours.
    partners: np.ndarray
    #: The labels, or else clusters. -1 is an unlabelled cell.
    groups: np.ndarray
    #: `positions`, averaged over neighbours and rescaled so that minor components count for more.
    targets: np.ndarray


def find_structure(
    cells: Cells,
    rng: np.random.Generator,
    *,
    n_neighbors: int = 10,
    resolution: float = 2.0,
    rare_types: bool = False,
    positions: np.ndarray | None = None,
    neighbours: np.ndarray | None = None,
    device: object = "cpu",
) -> Structure:
    """Fill in whatever the user did not bring."""
    variable = cells.values[:, variable_genes(cells)]
    if positions is None:
        positions = principal_components(variable, N_COMPONENTS, rng)
    positions = positions - positions.mean(axis=0)
    positions = positions / (np.abs(positions).max() or 1)
    if cells.batches is not None:
        positions = remove_batch_effects(positions, cells.batches, cells.labels, rng)

    given = neighbours is not None
    if neighbours is None:
        neighbours = graph.build_neighbours(positions, n_neighbors, rng, device)
    elif (lonely := graph.isolated(neighbours)).any():
        neighbours = np.where(
            lonely[:, None], graph.build_neighbours(positions, neighbours.shape[1], rng, device), neighbours
        )

    if cells.labels is None:
        groups = clusters = louvain(neighbours, resolution, rng)
        if rare_types and cells.size_factors is not None:
            groups = split_off_rare_types(variable, clusters)
        known = np.where(groups == clusters, -1, groups)
    else:
        groups = known = cells.labels
    partners = neighbours.copy()
    for label in np.unique(known[known >= 0]):
        rows = np.flatnonzero(known == label)
        partners[rows] = rows[graph.build_neighbours(positions[rows], neighbours.shape[1], rng, device)]
    if cells.labels is None and known.max() >= 0:  # the graph missed these types, too
        neighbours = partners = graph.within_groups(neighbours, known + 1, fallback=partners)
    elif given and cells.labels is not None:
        partners = graph.within_groups(neighbours, groups, fallback=partners)

    targets = graph.averaging_matrix(neighbours) @ positions / np.sqrt(positions.std(axis=0) + 1e-6)
    targets -= targets.mean(axis=0)
    return Structure(positions, neighbours, partners, groups, targets / (np.sqrt(targets.var(axis=0).sum()) or 1))


def variable_genes(cells: Cells, n: int = N_VARIABLE_GENES) -> np.ndarray:
    """The genes whose counts vary most for their mean, most variable first. "Other" values go by variance."""
    if cells.size_factors is None:
        return np.argsort(-cells.moments[1], kind="stable")[:n]
    counts = cells.linear()
    mean, variance = cells.linear_moments
    seen = (np.bincount(counts.indices, minlength=len(mean)) >= 5) & (variance > 0)
    if seen.sum() < 50:  # too few for a trend
        return np.argsort(-variance, kind="stable")[:n]
    log_mean = np.log(np.maximum(mean, mean[seen].min()))
    expected = np.exp(_trend(log_mean[seen], np.log(variance[seen]), log_mean))
    # Clipped, so that one outlying cell does not make a gene variable.
    ceiling = (mean + np.sqrt(expected * len(cells))).astype(np.float32)
    clipped = sparse.csr_array(
        (np.minimum(counts.data, ceiling[counts.indices]), counts.indices, counts.indptr), counts.shape
    )
    return np.argsort(-(moments(clipped)[1] / expected * seen), kind="stable")[:n]


def _trend(x: np.ndarray, y: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Local quadratic regression on the nearest 30% of the points, as in Seurat's choice of variable genes."""
    knots = np.union1d(np.quantile(x, np.linspace(0, 1, 20)), np.linspace(x.min(), x.max(), 30))
    fitted = []
    for knot in knots:
        offsets = x - knot
        reach = np.quantile(np.abs(offsets), 0.3) + 1e-3
        near = np.abs(offsets) < reach
        roots = (1 - np.abs(offsets[near] / reach) ** 3) ** 1.5
        fitted.append(np.linalg.lstsq(np.vander(offsets[near], 3) * roots[:, None], y[near] * roots, rcond=None)[0][-1])
    return np.interp(at, knots, fitted)
