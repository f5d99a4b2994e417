import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from scfsfp._core import graph
from scfsfp._core.graph import balanced_sample, louvain

# So few values give many ties and duplicate cells.
grids = arrays(np.float32, st.tuples(st.integers(1, 12), st.integers(1, 3)), elements=st.integers(-2, 2))


def blobs(rng, size):
    groups = np.arange(4 * size) % 4
    return rng.standard_normal((4 * size, 4)) + 20 * np.eye(4)[groups], groups


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-25, 0), (1e25, 0), (1, 1e6)])
def test_exact_search_on_any_scale_and_in_several_blocks(rng, scale, offset):
    reference, queries = rng.standard_normal((3000, 8)), rng.standard_normal((800, 8))
    distances = cdist(queries, reference)
    found = graph.nearest(reference * scale + offset, queries * scale + offset, 5)
    np.testing.assert_allclose(np.take_along_axis(distances, found, 1), np.sort(distances)[:, :5], rtol=1e-5)


@given(st.integers(1, 100), st.integers(1, 20), st.integers(0, 9))
def test_exact_search_among_any_number_of_points_with_ties(n, k, seed):
    points = np.random.default_rng(seed).integers(4, size=(n, 2)).astype(np.float32)
    found, distances = graph.nearest(points, points, k), cdist(points, points)
    assert all(len(set(row)) == min(k, n) for row in found)
    np.testing.assert_allclose(np.take_along_axis(distances, found, 1), np.sort(distances)[:, :k])


@given(grids, st.integers(1, 14))
def test_built_neighbours_are_the_nearest_others(points, k):
    table, distances = graph.build_neighbours(points, k, np.random.default_rng(0)), cdist(points, points)
    n_others = min(k, len(points) - 1)
    assert table.shape == (len(points), k)
    for cell, row in enumerate(table):
        assert len(set(row) - {cell}) == n_others
        assert (cell in row) == (n_others == 0)
        np.testing.assert_allclose(distances[cell, row[:n_others]], np.sort(distances[cell])[1 : n_others + 1])


@st.composite
def stored_rows(draw):
    """Ragged rows in any order, which may be empty, and may hold zeros and the cell itself."""
    n = draw(st.integers(1, 8))
    return [draw(st.dictionaries(st.integers(0, n - 1), st.integers(0, 3))) for _ in range(n)]


@given(stored_rows(), st.integers(1, 9))
def test_any_stored_graph_is_read_nearest_first(rows, k):
    data, indices = [d for row in rows for d in row.values()], [j for row in rows for j in row]
    parts = np.array(data, float), np.array(indices, int), np.cumsum([0, *map(len, rows)])
    matrix = sparse.csr_array(parts, shape=(len(rows),) * 2, copy=True)
    table = graph.read_neighbours(matrix, k)
    for cell, row in enumerate(rows):
        others = sorted((other for other in row if other != cell), key=row.get)
        assert table[cell].tolist() == ((others or [cell]) * k)[:k]
        assert graph.isolated(table)[cell] == (not others)
    assert (matrix.data.tolist(), matrix.indices.tolist()) == (data, indices)


@given(grids, st.data())
def test_neighbours_within_groups(points, data):
    groups = data.draw(arrays(int, len(points), elements=st.integers(-1, 2)))
    table = graph.build_neighbours(points, 3, np.random.default_rng(0))
    for cell, row in enumerate(graph.within_groups(table, groups, np.full_like(table, 99))):
        assert set(row) == ({j for j in table[cell] if j != cell and groups[cell] in (-1, groups[j])} or {99})


def test_the_averaging_matrix_counts_a_repeated_neighbour_twice(rng):
    table, x = rng.integers(6, size=(6, 9)), rng.random((6, 2))
    np.testing.assert_allclose(graph.averaging_matrix(table) @ x, x[table].mean(axis=1), rtol=1e-6)


@pytest.mark.parametrize("share", [1, 0.1])
def test_a_sample_keeps_the_shape_of_the_users_graph(rng, share):
    points, groups = blobs(rng, 100)
    distances = graph.averaging_matrix(graph.build_neighbours(points, 10, rng))
    rows = np.arange(int(400 * share))
    assert (groups[graph.UserGraph(distances).on(rows, 3, rng, "cpu")[1]] == groups[rows, None]).mean() > 0.95


def test_clusters_are_the_separate_groups(rng):
    points, groups = blobs(rng, 20)
    assert adjusted_rand_score(groups, louvain(graph.build_neighbours(points, 12, rng), 1, rng)) == 1


@given(st.lists(st.integers(-1, 4), min_size=1, max_size=60), st.integers(1, 70))
def test_a_balanced_sample_takes_from_the_groups_in_turn(groups, size):
    groups = np.array(groups) + 1
    rows = balanced_sample(groups - 1, size, np.random.default_rng(0))
    assert len(np.unique(rows)) == len(rows) == min(size, len(groups))
    taken, sizes = np.bincount(groups[rows], minlength=6), np.bincount(groups, minlength=6)
    assert ((taken == sizes) | (taken >= taken.max() - 1)).all()
