"""The training cells, in memory and on one scale, with their moments and principal components. They stay sparse."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .threads import in_parallel

BLOCK_ROWS = 2048
#: So many values stay in a processor's cache.
CHUNK = 2**17


def paired_products(x: sparse.csr_array, partners: np.ndarray) -> np.ndarray:
    """For each column, the mean product of a row's value with that of a row in its line of `partners`."""

    def sums(start: int) -> np.ndarray:
        rows = slice(start, start + BLOCK_ROWS)
        own = x[rows]
        return np.sum([own.multiply(x[others]).sum(axis=0, dtype=np.float64) for others in partners[rows].T], axis=0)

    return np.sum(in_parallel(sums, range(0, x.shape[0], BLOCK_ROWS)), axis=0) / partners.size


def moments(x: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance."""
    sums, squares = np.zeros((2, x.shape[1]))
    for start in range(0, x.nnz, CHUNK):
        columns = x.indices[start : start + CHUNK].astype(np.intp)
        values = x.data[start : start + CHUNK].astype(np.float64)
        sums += np.bincount(columns, values, x.shape[1])
        squares += np.bincount(columns, np.square(values, out=values), x.shape[1])
    mean = sums / x.shape[0]
    return mean, np.maximum(squares / x.shape[0] - mean**2, 0)


def group_means(x: sparse.csr_array | np.ndarray, groups: np.ndarray, n_groups: int | None = None) -> np.ndarray:
    """The mean row of each group. Rows of group -1 are left out, and an empty group's mean is zero."""
    rows = np.flatnonzero(groups >= 0)
    sizes = np.bincount(groups[rows], minlength=n_groups or 0)
    if isinstance(x, np.ndarray):
        weights = (1 / sizes[groups[rows]]).astype(np.float32)
        return sparse.csr_array((weights, (groups[rows], rows)), shape=(len(sizes), len(groups))) @ x
    # Each value moves to its group's row, or to a spare last one, where `toarray` adds them up.
    places = np.repeat(np.where(groups < 0, len(sizes), groups).astype(x.indices.dtype), np.diff(x.indptr))
    sums = sparse.coo_array((x.data, (places, x.indices)), shape=(len(sizes) + 1, x.shape[1])).toarray()
    return sums[:-1] / np.maximum(sizes, 1).astype(np.float32)[:, None]


def principal_components(x: sparse.csr_array, n_components: int, rng: np.random.Generator) -> np.ndarray:
    """Scores on the leading components.

    They are sought among the mean and the leading axes of the uncentred matrix, with some axes to spare. That is
    quicker than scikit-learn's PCA of a sparse matrix, and also takes matrices of low rank.
    """
    from sklearn.decomposition import PCA
    from sklearn.utils.extmath import randomized_svd

    n_axes = min(n_components + 14, *x.shape)
    seed = int(rng.integers(2**31))
    axes = randomized_svd(x, n_axes, n_oversamples=0, n_iter=4, random_state=seed)[2]
    basis = np.linalg.qr(np.vstack([axes, x.mean(axis=0)]).T)[0].astype(np.float32)
    reduced = (x @ basis).astype(np.float64)
    with np.errstate(invalid="ignore", divide="ignore"):  # cells that are all alike have no shares of variance
        scores = PCA(min(n_components, n_axes), svd_solver="covariance_eigh").fit_transform(reduced)
    return scores.astype(np.float32)


@dataclass(frozen=True)
class Cells:
    #: Log-normalised expression, or "other" values as they were given.
    values: sparse.csr_array
    #: `expm1(values) * size_factors` gives counts. `None` for "other" values.
    size_factors: np.ndarray | None = None
    #: A class for each cell, from 0, or -1 where it has none.
    labels: np.ndarray | None = None
    batches: np.ndarray | None = None

    @classmethod
    def from_counts(cls, counts: sparse.csr_array, is_gene: np.ndarray | None = None) -> Cells:
        """Normalise to the median depth and take logs, in place. Only genes count towards the depth."""
        depth = counts.sum(axis=1) if is_gene is None or is_gene.all() else counts @ is_gene.astype(np.float32)
        size_factors = np.where(depth > 0, depth / np.median(depth[depth > 0] if depth.any() else 1), 1)
        counts.data /= np.repeat(size_factors.astype(np.float32), np.diff(counts.indptr))
        np.log1p(counts.data, out=counts.data)
        return cls(counts, size_factors.astype(np.float32))

    def __len__(self) -> int:
        return self.values.shape[0]

    def __getitem__(self, rows: np.ndarray) -> Cells:
        per_cell = (self.size_factors, self.labels, self.batches)
        return Cells(self.values[rows], *(None if column is None else column[rows] for column in per_cell))

    def only(self, genes: np.ndarray) -> Cells:
        return replace(self, values=self.values[:, genes])

    def linear(self) -> sparse.csr_array:
        """Counts, or "other" values as they were given. Do not write to them."""
        return self._linear

    @cached_property
    def _linear(self) -> sparse.csr_array:
        if self.size_factors is None:
            return self.values
        counts = np.expm1(self.values.data)
        counts *= np.repeat(self.size_factors, np.diff(self.values.indptr))
        return sparse.csr_array((counts, self.values.indices, self.values.indptr), shape=self.values.shape)

    @cached_property
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each gene's mean and variance."""
        return moments(self.values)

    @cached_property
    def linear_moments(self) -> tuple[np.ndarray, np.ndarray]:
        return moments(self.linear())

    def varying(self) -> np.ndarray:
        """Which genes are not constant. A constant count varies once normalised, so counts are checked too."""
        varying = np.ones(self.values.shape[1], bool)
        for mean, variance in (self.moments, self.linear_moments):
            varying &= variance > 1e-11 * mean**2
        return varying
