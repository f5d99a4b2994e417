"""ICLFS from start to finish: invert, contrast, correct the ranking, remove redundancy."""

from __future__ import annotations

import math

import numpy as np

from ..._core.clusters import balanced_sample
from ..._core.graph import averaging_matrix
from ...panel.greedy import greedy_panel
from ..problem import Problem, Selection
from .lgrc import corrected_order, cosine_graph, laplacian_scores
from .settings import Settings
from .training import train


def select(problem: Problem, settings: Settings) -> Selection:
    genes = problem.screened if settings.remove_redundancy else np.flatnonzero(problem.limits.allowed)
    if len(genes) < 2:
        raise ValueError("ICLFS contrasts genes with each other, but there is only 1 feature(s) to offer. Allow more.")
    limits, x, rng = problem.limits.among(genes), problem.cells.values[:, genes], problem.rng
    profiles = _standardised(
        x[balanced_sample(problem.structure.groups, settings.profile_cells or x.shape[0], rng)].toarray()
    )
    embedding, history = train(profiles.T, settings, rng, problem.device)

    if settings.lgrc_graph == "cosine":
        graph = cosine_graph(_standardised(x.toarray()), rng)
    else:
        graph = averaging_matrix(problem.structure.neighbours)
    laplacian = laplacian_scores(x, graph)
    saliency = {"norm": history["norms"][-1], "laplacian": -laplacian, "random": rng.random(len(genes))}[settings.score]
    pool_size = min(math.ceil(settings.pool * limits.size), len(genes))
    order, replaced = corrected_order(saliency, laplacian, pool_size, settings.lgrc_quantile if settings.lgrc else 1)
    standing = 1 - (np.argsort(order) + 1) / (len(order) + 1)

    if settings.remove_redundancy:
        pool = np.union1d(order[:pool_size], limits.fallback)
        chosen = greedy_panel(problem.evidence.among(pool).criteria(), limits.among(pool))
        panel, merits = problem.by_contribution(genes[pool[chosen]])
    else:
        chosen = limits.best(standing)
        panel, merits = genes[chosen], standing[chosen]
    history |= {"laplacian": laplacian, "replaced": np.isin(np.arange(len(genes)), replaced)}
    return Selection(panel, problem.scores(panel, merits, genes, standing), genes, history, embedding)


def _standardised(x: np.ndarray) -> np.ndarray:
    spread = x.std(axis=0, dtype=np.float64)
    return ((x - x.mean(axis=0, dtype=np.float64)) / np.where(spread > 0, spread, 1)).astype(np.float32)
