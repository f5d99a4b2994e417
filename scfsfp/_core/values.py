"""Tells counts, log values and other values apart, and undoes the log."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy import sparse

Values = Literal["auto", "counts", "log", "other"]
#: Above log2 of a million.
LARGEST_LOG = 21


@dataclass(frozen=True)
class Scale:
    kind: str
    #: The natural logarithm of the log's base.
    log_base: float = 1.0
    #: Whether these are raw counts, as opposed to normalised ones.
    raw: bool = False

    def __str__(self) -> str:
        names = {"counts": "raw counts" if self.raw else "normalised counts", "log": "log-normalised values"}
        return names.get(self.kind, "other values, which are used as given")

    def linear(self, values: np.ndarray) -> np.ndarray:
        """Values in proportion to the counts."""
        return np.expm1(values * self.log_base) if self.kind == "log" else values


def find_scale(x: sparse.csr_array, values: Values, *, log_base: float | None = None, scaled: bool = False) -> Scale:
    """The scale of `x`. `log_base` and `scaled` are what the data's own records suggest."""
    check_values(values)
    if values == "other" or (values == "auto" and x.data.min(initial=0) < 0):
        return Scale("other")
    whole, largest = bool((x.data == x.data.round()).all()), x.data.max(initial=0)
    if values == "log":
        check_on_scale(0, largest, Scale("log"))
    if values == "counts" or (values == "auto" and whole):
        return Scale("counts", raw=whole)
    # On the right scale, a cell's values are whole multiples of its smallest, however it was normalised.
    scales = [Scale("log", math.log(base)) for base in (log_base or math.e, math.e, 2, 10)]
    if values == "auto":
        scales = [Scale("counts")] if largest > LARGEST_LOG else [*scales, Scale("counts")]
    shares = [_whole_share(_first_filled(x), scale, 1e-3) for scale in scales]
    if max(shares) > 0.2:
        return scales[int(np.argmax(shares))]
    return Scale("other") if scaled and values == "auto" else scales[0]


def check_values(values: Values) -> None:
    if values not in get_args(Values):
        raise ValueError(f"`values` must be 'auto', 'counts', 'log' or 'other', not {values!r}.")


def check_on_scale(lowest: float, highest: float, scale: Scale) -> None:
    if highest > 2 * LARGEST_LOG and scale.kind == "log":
        raise ValueError(
            f"The data was taken for {scale}, but it reaches {highest:g}, too high for a log. "
            "Pass values='counts', and do not mix cells on different scales."
        )
    if lowest < 0 and scale.kind != "other":
        raise ValueError(
            f"The data was taken for {scale}, but it goes down to {lowest:g}. "
            "Pass a `layer` of counts or log values, or values='other' if the fit is on such values."
        )


def to_counts(x: sparse.csr_array, scale: Scale) -> sparse.csr_array:
    """Undo the log and, where the cells' smallest values reveal it, the normalisation. This may reuse `x`."""
    if not scale.raw:
        x.data = (_multiples(x, scale).round() if recoverable(x, scale) else scale.linear(x.data)).astype(np.float32)
    return x


def recoverable(x: sparse.csr_array, scale: Scale) -> bool:
    """Whether the raw counts can be read off, because each cell's smallest value was one count."""
    return _whole_share(_first_filled(x), scale, 0.05) > 0.9


def _first_filled(x: sparse.csr_array) -> sparse.csr_array:
    return x[np.flatnonzero(np.diff(x.indptr))[:200]]


def _multiples(x: sparse.csr_array, scale: Scale) -> np.ndarray:
    """Each stored value as a multiple of the smallest in its row."""
    linear, sizes = scale.linear(x.data.astype(np.float64)), np.diff(x.indptr)
    if not len(linear):
        return linear
    return linear / np.repeat(np.minimum.reduceat(linear, x.indptr[:-1][sizes > 0]), sizes[sizes > 0])


def _whole_share(x: sparse.csr_array, scale: Scale, tolerance: float) -> float:
    """The share of small multiples that are whole. One value alone may be so by chance, and does not count."""
    multiples = _multiples(x, scale)
    telling = (multiples > 1.01) & (multiples < 10)
    whole = telling & (np.abs(multiples - multiples.round()) < tolerance)
    return float(whole.sum() / telling.sum()) if len(np.unique(x.data[whole])) > 1 else 0.0
