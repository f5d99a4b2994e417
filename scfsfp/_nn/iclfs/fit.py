"""ICLFS from start to finish: embed the genes, rank them by the norm of their embedding, and correct that by LGRC."""

from __future__ import annotations

import math

import numpy as np
import torch
from scipy import sparse

from ..._core.threads import in_parallel
from ..._design.method_interface import Selection, SelectionInput
from ..training import check_finite
from . import default, paper
from .settings import PaperSettings, Settings

#: The loss and the norms are recorded so many times.
N_RECORDS = 10


def select(data: SelectionInput, settings: Settings, n_components: int = 2) -> Selection:
    genes = np.flatnonzero(data.valid.allowed)
    if len(genes) < 2:
        raise ValueError("ICLFS contrasts genes with each other, but there is only 1 feature(s) to offer. Allow more.")
    every = math.ceil(settings.max_steps / N_RECORDS)
    recorded = [*range(every, settings.max_steps, every), settings.max_steps]
    x = data.cells.values[:, genes]
    if isinstance(settings, PaperSettings):
        z_scores = paper.standardised(x.toarray())
        records = list(paper.train(z_scores.T, settings, recorded, data.rng, data.device))
        laplacian = laplacian_scores(x, paper.cosine_graph(z_scores, data.rng, data.device))
    else:
        profiles = default.profiles(data, genes)
        records = list(default.train(profiles, settings, recorded, data.rng, data.device))
        laplacian = laplacian_scores(x, default.balanced_graph(data.structure))
    losses, embeddings = map(torch.stack, zip(*records, strict=True))
    check_finite(losses[-1] + embeddings[-1].abs().max())
    norms = embeddings.norm(dim=2).cpu().numpy()

    controls = {"laplacian": -laplacian, "random": data.rng.random(len(genes))}
    order, replaced = corrected_order(
        controls.get(settings.score, norms[-1]),
        laplacian,
        min(math.ceil(settings.pool * data.valid.size), len(genes)),
        settings.lgrc_quantile if settings.lgrc else 1,
    )
    scores = np.full(len(data.valid.allowed), np.nan)
    scores[genes[order]] = np.linspace(1, 0, len(genes) + 2)[1:-1]
    panel = data.valid.best(scores)
    scores[panel] = 1 + np.sort(scores[panel])[::-1]
    history = {
        "step": np.array(recorded),
        "loss": losses.cpu().numpy(),
        "norms": norms,
        "laplacian": laplacian,
        "replaced": np.isin(np.arange(len(genes)), replaced),
    }
    return Selection(panel, scores, trained=genes, history=history, gene_embedding=embeddings[-1].cpu().numpy())


#: A block of cells has at most this many values, however dense it gets.
BLOCK_VALUES = 2**21


def laplacian_scores(x: sparse.csr_array, graph: sparse.csr_array) -> np.ndarray:
    """`f' (D - W) f / f' D f` for each centred column `f` (He, Cai and Niyogi 2005). Lower is smoother on the graph.

    Centring does not change the numerator, so `x` stays sparse. A constant column scores 1.
    """
    x = x.astype(np.float64)
    weights = graph.maximum(graph.T).astype(np.float64)
    # `W` is symmetric, so `f' W f` needs each edge in one direction only.
    edges = (sparse.triu(weights) + sparse.triu(weights, k=1)).tocsr()
    size = max(BLOCK_VALUES // x.shape[1], 1)

    def products(start: int) -> np.ndarray:
        block = slice(start, start + size)
        return (edges[block] @ x).multiply(x[block]).sum(axis=0)

    degree = weights.sum(axis=1)
    squares = degree @ x.power(2)
    numerator = np.maximum(squares - sum(in_parallel(products, range(0, x.shape[0], size))), 0)
    variance = squares - (degree @ x) ** 2 / degree.sum()
    return np.divide(numerator, variance, out=np.ones(x.shape[1]), where=variance > 1e-13 * squares).astype(np.float32)


def corrected_order(
    norms: np.ndarray, laplacian: np.ndarray, pool_size: int, quantile: float
) -> tuple[np.ndarray, np.ndarray]:
    """LGRC: genes of the pool whose Laplacian score is above the quantile are replaced by the next best that pass.

    Returns all genes, with the corrected pool first and each part in order of norm, and the genes that left the pool.
    """
    order = np.argsort(-norms, kind="stable")
    passes = laplacian[order] <= np.quantile(laplacian, quantile)
    failing = np.flatnonzero(~passes[:pool_size])
    reserve = pool_size + np.flatnonzero(passes[pool_size:])
    # If the reserve runs out, the worst are the ones that go.
    replaced = failing[np.argsort(-laplacian[order[failing]], kind="stable")][: len(reserve)]
    in_pool = np.arange(len(order)) < pool_size
    in_pool[replaced] = False
    in_pool[reserve[: len(replaced)]] = True
    return order[np.argsort(~in_pool, kind="stable")], order[replaced]
