"""Cheap ways to choose a panel, which a trained one has to beat. They keep to the same limits."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._core.pca import group_means
from ..panel.greedy import Regression, greedy_panel
from .problem import Problem
from .structure import variable_genes


def _by_order(problem: Problem, order: np.ndarray) -> np.ndarray:
    scores = np.zeros(len(problem.limits.allowed))
    scores[order] = np.arange(len(order), 0, -1)
    return problem.limits.best(scores)


def _by_regression(problem: Problem, cross: np.ndarray) -> np.ndarray:
    criterion = Regression(problem.evidence.covariance, cross)
    return problem.screened[greedy_panel([criterion], problem.limits.among(problem.screened))]


def variable(problem: Problem) -> np.ndarray:
    """The most variable genes."""
    return _by_order(problem, variable_genes(problem.cells, len(problem.limits.allowed)))


def random(problem: Problem) -> np.ndarray:
    """Random genes, the 2,000 most variable first."""
    return _by_order(problem, problem.rng.permutation(variable_genes(problem.cells)))


def regression(problem: Problem) -> np.ndarray:
    """Forward regression on to the principal components."""
    return _by_regression(problem, problem.evidence.with_components)


def label_regression(problem: Problem) -> np.ndarray:
    """Forward regression on to the labels, or else the clusters."""
    return _by_regression(problem, problem.evidence.with_groups)


def markers(problem: Problem) -> np.ndarray:
    """The genes with the highest t statistic for each label or cluster, in turns."""
    x, groups = problem.cells.values[:, problem.screened], problem.structure.groups
    sizes = np.bincount(groups[groups >= 0])[:, None]
    inside = [group_means(power, groups) for power in (x, x.power(2))]
    others = np.maximum(sizes.sum() - sizes, 1)
    outside = [((sizes * moment).sum(axis=0) - sizes * moment) / others for moment in inside]
    error = (inside[1] - inside[0] ** 2) / np.maximum(sizes, 1) + (outside[1] - outside[0] ** 2) / others
    statistics = ((inside[0] - outside[0]) / np.sqrt(np.maximum(error, 1e-9)))[sizes.ravel() > 0]
    turns = np.argsort(-statistics, axis=1).argsort(axis=1).min(axis=0)
    return _by_order(problem, problem.screened[np.lexsort((-statistics.max(axis=0), turns))])


BASELINES: dict[str, Callable[[Problem], np.ndarray]] = {
    baseline.__name__: baseline for baseline in (regression, label_regression, markers, variable, random)
}
