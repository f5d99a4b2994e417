from dataclasses import replace

import numpy as np
import pytest
from atlases import SIZE
from scipy import sparse
from scipy.spatial.distance import cdist

from scfsfp._nn.iclfs.fit import corrected_order, laplacian_scores, select
from scfsfp._nn.iclfs.paper import cosine_graph
from scfsfp._nn.iclfs.settings import PAPER, RECIPES

SHORT = replace(PAPER, max_steps=3)


@pytest.mark.parametrize("part", ["attention", "masking", "shuffled_negative", "residual", "decorrelation"])
def test_each_part_can_be_switched_off(prepared, part):
    whole, ablated = (select(prepared(), settings) for settings in (SHORT, replace(SHORT, **{part: False})))
    assert len(set(ablated.panel)) == SIZE
    assert (whole.history["loss"] != ablated.history["loss"]).all()


def test_without_lgrc_the_panel_is_the_top_norms(prepared):
    selection = select(prepared(), replace(SHORT, lgrc=False))
    assert list(selection.panel) == list(np.argsort(-np.linalg.norm(selection.gene_embedding, axis=1))[:SIZE])
    assert not selection.history["replaced"].any()


def test_with_lgrc_it_is_the_top_norms_that_pass(prepared):
    selection = select(prepared(), replace(SHORT, lgrc_quantile=0.5))
    laplacian, by_norm = selection.history["laplacian"], np.argsort(-selection.history["norms"][-1])
    assert list(selection.panel) == [gene for gene in by_norm if laplacian[gene] <= np.median(laplacian)][:SIZE]
    assert selection.history["replaced"].any()


def test_the_laplacian_score_alone_finds_markers(prepared):
    assert (select(prepared(), replace(SHORT, score="laplacian")).panel < 12).all()


def test_training_lowers_the_loss(prepared):
    loss = select(prepared(), replace(PAPER, max_steps=30)).history["loss"]
    assert loss[-1] < 0.8 * loss[0]


@pytest.mark.parametrize("shape", [(50_000, 100), (100, 50_000)], ids=["attention", "gene pairs"])
def test_the_paper_recipe_refuses_what_the_default_takes(small_machine, shape):
    small_machine(2**34)
    RECIPES["default"].check_size(*shape)
    with pytest.raises(ValueError, match="recipe='default'"):
        PAPER.check_size(*shape)


def test_the_cosine_graph(rng):
    x = rng.standard_normal((30, 6))
    distances, expected = cdist(x, x, "cosine"), np.zeros((30, 30))
    edges = np.arange(30)[:, None], distances.argsort(axis=1)[:, 1:4]
    expected[edges] = np.exp(-distances[edges] / distances[edges].mean())
    np.testing.assert_allclose(cosine_graph(x, rng).toarray(), expected)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e25, 0), (1, 1e4)])
def test_laplacian_scores(rng, unit, offset, monkeypatch):
    monkeypatch.setattr("scfsfp._nn.iclfs.fit.BLOCK_VALUES", 7 * 300)
    x, directed = rng.poisson(2, (25, 300)).astype(np.float32), rng.random((25, 25)) * (rng.random((25, 25)) < 0.2)
    weights = np.maximum(directed, directed.T)
    degree, expected = np.diag(weights.sum(axis=1)), []
    for gene in x.T:
        centred = gene - (degree @ gene).sum() / degree.sum()
        expected.append(centred @ (degree - weights) @ centred / (centred @ degree @ centred))
    found = laplacian_scores(sparse.csr_array(x * np.float32(unit) + np.float32(offset)), sparse.csr_array(directed))
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("laplacian", "quantile", "order", "replaced"),
    [
        ([1, 9, 2, 8, 3, 4, 5, 6], 0.75, [0, 2, 4, 1, 3, 5, 6, 7], [1]),
        ([1, 9, 2, 8, 3, 4, 5, 6], 1, [0, 1, 2, 3, 4, 5, 6, 7], []),
        # Three fail, and the reserve has two to offer.
        ([7, 9, 8, 6, 5, 1, 4, 2], 0.25, [0, 5, 7, 1, 2, 3, 4, 6], [1, 2]),
    ],
)
def test_genes_above_the_quantile_leave_the_pool_for_the_best_of_the_reserve(rng, laplacian, quantile, order, replaced):
    by_norm = rng.permutation(8)
    ranks = by_norm.argsort()
    found = corrected_order(10.0 - ranks, np.array(laplacian)[ranks], 3, quantile)
    assert [list(genes) for genes in found] == [list(by_norm[order]), list(by_norm[replaced])]
