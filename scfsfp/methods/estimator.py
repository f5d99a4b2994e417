"""What the scikit-learn selectors share."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.device import choose_device
from .._core.matrix import Matrix
from .._core.options import Seed, as_seed, positive_integer
from .._core.values import Values, check_values, find_scale
from ..panel.rules import Rules
from .pose import pose
from .problem import Problem, Selection
from .sampling import MIN_CELLS, draw_sample
from .structure import StructureSettings


class Selector(SelectorMixin, BaseEstimator):
    def __init__(
        self,
        n_features: int = 64,
        *,
        recipe: str = "default",
        values: Values = "other",
        max_steps: int | None = None,
        batch_size: int | None = None,
        options: Mapping[str, Any] | None = None,
        device: str = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.n_features = n_features
        self.recipe = recipe
        self.values = values
        self.max_steps = max_steps
        self.batch_size = batch_size
        self.options = options
        self.device = device
        self.random_state = random_state

    def _validated(self, X: Any) -> Any:
        check_values(self.values)
        return validate_data(self, X, accept_sparse="csr", ensure_min_samples=MIN_CELLS)

    def _pose(self, X: Any, labels: np.ndarray | None, settings: StructureSettings) -> Problem:
        size = positive_integer("n_features", self.n_features)
        if size > X.shape[1]:
            raise ValueError(f"n_features={size}, but X has only {X.shape[1]} feature(s). Ask for fewer.")
        if labels is not None and len(labels) != X.shape[0]:
            raise ValueError(f"X has {X.shape[0]} samples, but y has {len(labels)}.")
        rng, device = np.random.default_rng(as_seed(self.random_state)), choose_device(self.device)
        sample = draw_sample(Matrix(X), partial(find_scale, values=self.values), settings.max_cells, rng, labels=labels)
        self.scale_ = sample.scale
        return pose(sample, Rules(size, range(X.shape[1]), size_name="n_features"), settings, rng, device)

    def _store(self, selection: Selection) -> None:
        self.scores_, self.history_ = selection.scores, selection.history
        self.ranking_ = np.argsort(np.argsort(selection.ranks, kind="stable")) + 1  # constant features come last
        self.support_ = self.ranking_ <= len(selection.panel)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
