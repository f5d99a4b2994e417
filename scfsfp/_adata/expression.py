"""The expression matrix of an AnnData, and its scale."""

from __future__ import annotations

import numpy as np
from anndata import AnnData
from scipy import sparse

from .._core.matrix import Matrix
from .._core.values import Scale, Values, find_scale
from .slots import lookup


def read_matrix(adata: AnnData, layer: str | None) -> Matrix:
    if adata.isbacked and adata.is_view:
        raise ValueError(
            "This is a view of a backed AnnData, which can neither be read in blocks nor hold a result. "
            "Pass the whole object, with `mask_var` to limit the genes, or load the view with `.to_memory()`."
        )
    x = adata.X if layer is None else lookup(adata, "layers", layer, "layer")
    if x is None:
        raise ValueError("`X` is empty. Name the expression with `layer`.")
    if np.dtype(x.dtype).kind not in "biuf":
        raise TypeError(f"The expression must be numbers, not {x.dtype}. Convert it with `.astype('float32')`.")
    return Matrix(x, adata.obs_names, adata.var_names)


def read_scale(adata: AnnData, layer: str | None, values: Values, x: sparse.csr_array) -> Scale:
    """The scale of `x`, a part of the matrix, with the help of what Scanpy recorded."""
    log_base = adata.uns["log1p"].get("base") if isinstance(adata.uns.get("log1p"), dict) else None
    scaled = layer is None and {"mean", "std"} <= set(adata.var)
    return find_scale(x, values, log_base=log_base, scaled=scaled)


def where_counts_are(adata: AnnData, layer: str | None) -> str:
    """Advice for a user whose values are not counts."""
    layers = [name for name in adata.layers if name not in (None, layer)]
    if likely := [name for name in layers if any(word in name.casefold() for word in ("count", "raw", "umi"))]:
        return f"Pass layer={likely[0]!r}, if that holds the counts."
    if adata.raw is not None:
        return "Pass `adata.raw.to_adata()`, if that holds unscaled values."
    return "Keep the counts in a layer, and pass it as `layer`."
