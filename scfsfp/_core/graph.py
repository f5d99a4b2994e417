"""Neighbour graphs, held as a table with one row of neighbours for each cell, and clusters of cells."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .threads import in_parallel, one_thread

#: pynndescent compiles for most of a minute on first use; exact search of this many cells takes about as long.
EXACT_SEARCH_LIMIT = 80_000
#: The distances in a block of the exact search: few enough for a CPU's cache, and enough to keep a GPU busy.
CPU_BLOCK = 2**21
GPU_BLOCK = 2**27
#: The exact search first compares bunches of this many points.
BUNCH = 16


@dataclass(frozen=True)
class UserGraph:
    """What the user already knows about which cells are alike."""

    distances: sparse.csr_array | None = None
    positions: np.ndarray | None = None
    #: The entry of `obsm` that `positions` came from.
    representation: str | None = None

    def on(
        self, rows: np.ndarray, k: int, rng: np.random.Generator, device: object
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The positions of some of the cells, and their neighbours among each other, as far as they are known."""
        positions = None if self.positions is None else self.positions[rows].astype(np.float32)
        if self.distances is None:
            return positions, None
        if len(rows) >= 0.7 * self.distances.shape[0]:
            return positions, read_neighbours(self.distances[rows][:, rows], k)
        # A small sample holds few of a cell's neighbours, so it follows the graph's shape instead.
        spread = diffused_positions(read_neighbours(self.distances, k), rng)
        return positions, build_neighbours(spread[rows], k, rng, device)


def nearest(reference: np.ndarray, queries: np.ndarray, k: int, device: object = "cpu") -> np.ndarray:
    """The `k` rows of `reference` nearest to each query, nearest first, by exact search."""
    import torch
    from torch.nn import functional

    centre = reference.mean(axis=0)
    scale = np.abs(reference - centre).max() or 1
    points = torch.tensor(((reference - centre) / scale).astype(np.float32), device=str(device))
    queried = torch.tensor(((queries - centre) / scale).astype(np.float32), device=str(device))
    k = min(k, len(points))
    n_spare = -len(points) % BUNCH
    norms = functional.pad(points.square().sum(dim=1), (0, n_spare), value=torch.inf)
    points = functional.pad(points, (0, 0, 0, n_spare))
    n_bunches = len(points) // BUNCH
    members = n_bunches * torch.arange(BUNCH, device=points.device)[:, None]

    def search(block: torch.Tensor) -> torch.Tensor:
        """Ranking is slow, and a minimum is fast. The `k` nearest points lie in the `k` bunches that come nearest."""
        distances = torch.addmm(norms, block, points.T, alpha=-2)
        lowest = distances.unflatten(1, (BUNCH, n_bunches)).amin(dim=1)
        columns = (members + lowest.topk(min(k, n_bunches), largest=False).indices[:, None]).flatten(1)
        return columns.gather(1, distances.gather(1, columns).topk(k, largest=False).indices)

    on_cpu = str(device) == "cpu"
    blocks = queried.split(max((CPU_BLOCK if on_cpu else GPU_BLOCK) // len(points), 1))
    found = in_parallel(search, blocks) if on_cpu else [search(block) for block in blocks]
    return torch.cat(found).cpu().numpy()


def build_neighbours(points: np.ndarray, k: int, rng: np.random.Generator, device: object = "cpu") -> np.ndarray:
    """Each point's `k` nearest other points. Where there are too few, they repeat; a lone point gets itself."""
    if len(points) <= EXACT_SEARCH_LIMIT or str(device) != "cpu":
        found = nearest(points, points, k + 1, device)
    else:
        from pynndescent import NNDescent

        found = NNDescent(points, n_neighbors=max(k + 1, 16), random_state=int(rng.integers(2**31))).neighbor_graph[0]
    rows = np.repeat(np.arange(len(points)), found.shape[1])
    return _table(rows, found.ravel(), len(points), k)


def read_neighbours(distances: sparse.csr_array, k: int) -> np.ndarray:
    """Up to `k` neighbours from each row of a distance matrix, where stored zeros are neighbours too."""
    rows = np.repeat(np.arange(distances.shape[0]), np.diff(distances.indptr))
    order = np.lexsort((distances.data, rows))
    return _table(rows, distances.indices[order], distances.shape[0], k)


def within_groups(neighbours: np.ndarray, groups: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """Keep the neighbours in a cell's own group. A cell that keeps none takes its row of `fallback`."""
    rows = np.repeat(np.arange(len(neighbours)), neighbours.shape[1])
    same = (groups[rows] == groups[neighbours.ravel()]) | (groups[rows] < 0)
    kept = _table(rows[same], neighbours.ravel()[same], *neighbours.shape)
    return np.where(isolated(kept)[:, None], fallback, kept)


def isolated(neighbours: np.ndarray) -> np.ndarray:
    """Which cells have no neighbour."""
    return neighbours[:, 0] == np.arange(len(neighbours))


def averaging_matrix(neighbours: np.ndarray) -> sparse.csr_array:
    """The matrix whose product with `x` is the mean of `x` over each cell's neighbours."""
    n, k = neighbours.shape
    indices = neighbours.ravel().astype(np.int32)
    indptr = np.arange(0, n * k + 1, k, dtype=np.int32)
    return sparse.csr_array((np.full(n * k, 1 / k, np.float32), indices, indptr), shape=(n, n))


def diffused_positions(neighbours: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Coordinates in which cells that are few steps apart are close, so that a sample can keep a graph's shape."""
    average = averaging_matrix(neighbours)
    positions = rng.standard_normal((len(neighbours), 32), dtype=np.float32)
    for _ in range(12):
        positions = average @ positions
    return positions / np.linalg.norm(positions, axis=1, keepdims=True)


def _table(rows: np.ndarray, columns: np.ndarray, n: int, k: int) -> np.ndarray:
    """Lay out edges, sorted by row, as an `n` by `k` table. Self is dropped by index, since duplicates tie with it."""
    other = (rows != columns) & (columns >= 0)
    sizes = np.bincount(rows[other], minlength=n)
    positions = (np.cumsum(sizes) - sizes)[:, None] + np.arange(k) % np.maximum(sizes, 1)[:, None]
    return np.where(sizes[:, None] > 0, np.append(columns[other], 0)[positions], np.arange(n)[:, None])


def louvain(neighbours: np.ndarray, resolution: float, rng: np.random.Generator) -> np.ndarray:
    """Communities of high modularity (Blondel et al. 2008), numbered from the largest. Scanpy's would need igraph."""
    edges = averaging_matrix(neighbours).astype(np.float64)
    edges = edges + edges.T
    communities = np.arange(len(neighbours))
    while True:
        merged = np.unique(_move_nodes(edges, resolution, rng), return_inverse=True)[1]
        if merged.max() + 1 == len(merged):
            return np.argsort(np.argsort(-np.bincount(communities), kind="stable"))[communities]
        communities = merged[communities]
        members = _indicator(merged)
        edges = (members.T @ edges @ members).tocsr()


def _move_nodes(edges: sparse.csr_array, resolution: float, rng: np.random.Generator) -> np.ndarray:
    """Move nodes to their best neighbouring community, a random part at a time so that they do not just swap."""
    n = edges.shape[0]
    degree = edges.sum(axis=1)
    penalty = resolution / degree.sum()
    # A tiny self-edge keeps a node's own community among its choices, and wins ties for it.
    edges = (edges - sparse.diags_array(edges.diagonal() - 1e-9)).tocsr()
    communities = np.arange(n)
    for _ in range(10):
        before = communities.copy()
        for nodes in np.array_split(rng.permutation(n), min(n, 16)):
            links = edges[nodes] @ _indicator(communities)
            row = np.repeat(np.arange(len(nodes)), np.diff(links.indptr))
            node = nodes[row]
            is_own = links.indices == communities[node]
            others = np.bincount(communities, degree)[links.indices] - degree[node] * is_own
            costs = penalty * degree[node] * others - links.data
            best = np.flatnonzero(costs == np.minimum.reduceat(costs, links.indptr[:-1])[row])
            communities[nodes] = links.indices[best[np.searchsorted(best, links.indptr[:-1])]]
        if np.mean(before != communities) < 0.01:
            break
    return communities


def _indicator(groups: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1)))


def squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.maximum((points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1), 0)


def k_means(points: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """At most `k` clusters, started by k-means++, which gives small and distant groups a centre of their own."""
    from sklearn.cluster import KMeans, kmeans_plusplus
    from sklearn.exceptions import ConvergenceWarning

    k = min(k, len(points))
    if k == 1:
        return np.zeros(len(points), np.intp)
    with one_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # duplicate points give fewer clusters
        seed = int(rng.integers(2**31))
        # Given float32, scikit-learn would convert the points again for each centre.
        start = kmeans_plusplus(points.astype(np.float64), k, n_local_trials=1, random_state=seed)[0]
        clusters = KMeans(k, init=start, max_iter=8).fit_predict(points)
    return np.unique(clusters, return_inverse=True)[1]


def balanced_sample(groups: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted rows: all of each small group, and an equal number from each large one."""
    if len(groups) <= size:
        return np.arange(len(groups))
    shuffled = rng.permutation(len(groups))
    shuffled = shuffled[np.argsort(groups[shuffled], kind="stable")]
    turn = np.arange(len(groups)) - np.searchsorted(groups[shuffled], groups[shuffled])
    return np.sort(shuffled[np.argpartition(turn, size)[:size]])


def draw_chances(groups: np.ndarray, balance: float, weights: np.ndarray | None = None) -> np.ndarray:
    """Each cell's chance to be drawn. At `balance=1` groups are equally likely; unlabelled cells get at most half."""
    labelled = groups >= 0
    sizes = np.bincount(groups[labelled])[groups[labelled]]
    chances = np.zeros(len(groups))
    # A group of a few cells would only be learnt by heart.
    chances[labelled] = (1 if weights is None else weights[groups[labelled]]) / np.maximum(sizes, 10) ** balance
    unlabelled_share = min(1 - labelled.mean(), 0.5)
    chances *= (1 - unlabelled_share) / chances.sum()
    chances[~labelled] = unlabelled_share / max((~labelled).sum(), 1)
    return chances
