"""Class labels as numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

MAX_CLASSES = 5000


def encode(column: Any, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Codes from 0, with -1 for a missing value, and the names of the classes that occur."""
    column = pd.Series(column)
    present = column.dropna()
    continuous = pd.api.types.is_float_dtype(column) and (present != present.round()).any()
    categorical = column.astype("category").cat.remove_unused_categories()
    n_classes = len(categorical.cat.categories)
    # Whole numbers that hardly repeat are a measurement such as a cell's total counts.
    if continuous or n_classes > MAX_CLASSES or (n_classes > 20 and n_classes > len(present) / 2):
        raise ValueError(
            f"{name} looks continuous, with {n_classes} distinct values in {len(present)} cells. "
            "Pass a column of classes, or bin this one with `pd.cut`."
        )
    if not n_classes:
        raise ValueError(f"{name} has only missing values. Pass another column, or none.")
    classes = np.array([str(label) for label in categorical.cat.categories], dtype=object)
    return categorical.cat.codes.to_numpy(dtype=np.int64), classes
