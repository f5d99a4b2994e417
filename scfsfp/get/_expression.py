"""The panel's expression in each cell type."""

from __future__ import annotations

from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata.annotations import read_labels
from .._adata.expression import read_matrix, read_scale
from .._adata.genes import as_text
from .._adata.results import Result, panel_columns, read_result
from .._core.clusters import balanced_sample
from .._core.matrix import Block, check_finite, dense_columns, to_csr
from .._core.values import Scale, check_on_scale, recoverable, to_counts
from ..methods.reasons import expression_by_group

MAX_CELLS = 200_000


def expression(
    adata: AnnData,
    *,
    key: str | None = None,
    labels_key: str | None = None,
    statistic: Literal["mean", "fraction"] = "mean",
) -> pd.DataFrame:
    """The expression of the panel's genes in each cell type.

    Parameters
    ----------
    adata
        An object with a result.
    key
        Which result, if there are several.
    labels_key
        The column of `obs` with the types. By default the labels of the fit, or else its clusters.
    statistic
        `"mean"` is in counts per cell, or in the given values if the fit was on "other" values.
        `"fraction"` is the share of cells above 0.

    Returns
    -------
    Types by genes, the best gene first.

    Examples
    --------
    >>> scfsfp.tl.udrn(adata, n_top_genes=16)
    >>> scfsfp.get.expression(adata, labels_key="bulk_labels").shape
    (10, 16)
    """
    if statistic not in ("mean", "fraction"):
        raise ValueError(f"`statistic` must be 'mean' or 'fraction', not {statistic!r}.")
    return expression_tables(adata, read_result(adata, key), labels_key)[statistic == "fraction"]


def expression_tables(adata: AnnData, result: Result, labels_key: str | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The means and the fractions."""
    found = result.reasons
    if labels_key is not None:
        labels = read_labels(adata, labels_key)
        rows = balanced_sample(labels.codes, MAX_CELLS, np.random.default_rng(0))
        x = panel_values(adata, result, rows)
        found = expression_by_group(x, labels.codes[rows], len(labels.classes)) | {"groups": labels.classes}
    index, columns = pd.Index(as_text(found["groups"]), name="type"), pd.Index(result.spellings[0], name="gene")
    return pd.DataFrame(found["means"], index, columns), pd.DataFrame(found["fractions"], index, columns)


def panel_values(adata: AnnData, result: Result, rows: np.ndarray) -> np.ndarray:
    """The panel's counts in some sorted rows, or its "other" values."""
    layer, of_counts = result.params.get("layer"), bool(result.model["total"])
    matrix, columns = read_matrix(adata, layer), panel_columns(adata, result)
    head = matrix.head(256)
    scale = read_scale(adata, layer, result.values, head)
    if of_counts and scale.kind == "other":
        raise ValueError("The expression was scaled after the fit. Pass an object with the counts or log values.")
    wanted = np.zeros(adata.n_obs, bool)
    wanted[rows] = True
    read = partial(_block_values, columns, scale, scale.kind != "other" and not scale.raw and recoverable(head, scale))
    return np.vstack([values for _, values in matrix.map_blocks(read, "reading", wanted)])


def _block_values(columns: np.ndarray, scale: Scale, recover: bool, block: Block, wanted: np.ndarray) -> np.ndarray:
    check_on_scale(*check_finite(block), scale)
    block = block[np.flatnonzero(wanted)]
    if recover:
        return to_counts(to_csr(block), scale)[:, columns].toarray()
    return scale.linear(dense_columns(block, columns)).astype(np.float32)
