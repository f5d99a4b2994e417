"""Column moments and principal components of a sparse matrix, which stays sparse."""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse


def moments(x: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance."""
    sums, squares = np.zeros((2, x.shape[1]))
    for start in range(0, x.nnz, chunk := 2**22):
        columns, values = x.indices[start : start + chunk], x.data[start : start + chunk].astype(np.float64)
        sums += np.bincount(columns, values, x.shape[1])
        squares += np.bincount(columns, values**2, x.shape[1])
    mean = sums / x.shape[0]
    return mean, np.maximum(squares / x.shape[0] - mean**2, 0)


def group_means(x: sparse.csr_array | np.ndarray, groups: np.ndarray, n_groups: int | None = None) -> np.ndarray:
    """The mean row of each group. Rows of group -1 are left out, and an empty group's mean is zero."""
    rows = np.flatnonzero(groups >= 0)
    sizes = np.bincount(groups[rows], minlength=n_groups or 0)
    weights = (1 / sizes[groups[rows]]).astype(np.float32)
    means = sparse.csr_array((weights, (groups[rows], rows)), shape=(len(sizes), len(groups))) @ x
    return means.toarray() if sparse.issparse(means) else means


def principal_components(x: sparse.csr_array, n_components: int, rng: np.random.Generator) -> np.ndarray:
    """Scores on the leading components, by a randomised range finder that centres `x` implicitly."""
    mean = moments(x)[0].astype(np.float32)
    basis = rng.standard_normal((x.shape[1], min(n_components + 14, *x.shape)), dtype=np.float32)
    for _ in range(5):
        scores = x @ basis - mean @ basis
        scores /= np.abs(scores).max() or 1  # keeps the next product within float32
        basis = linalg.qr(x.T @ scores - np.outer(mean, scores.sum(axis=0)), mode="economic")[0]
    scores = (x @ basis - mean @ basis).astype(np.float64)
    axes = linalg.eigh(scores.T @ scores)[1][:, ::-1]
    return (scores @ axes[:, :n_components]).astype(np.float32)
