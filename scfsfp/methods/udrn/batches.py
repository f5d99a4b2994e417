"""Training batches, drawn and augmented on the device."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core.cells import Cells
from ..._core.device import Noise, to_device
from ..instrument import distort, log_shares, thin
from ..structure import Structure
from .augment import AUGMENTATIONS
from .settings import Settings


class Batch(NamedTuple):
    rows: Tensor
    #: The cells' own values, then those of any second view of them, stacked and scaled for the network.
    inputs: Tensor
    #: The cells' values with no noise and no scaling.
    clean: Tensor


class Batches:
    """Cells as the atlas shows them or, given `total`, from their shares within these genes alone."""

    def __init__(
        self,
        cells: Cells,
        structure: Structure,
        group_weights: np.ndarray,
        settings: Settings,
        noise: Noise,
        total: float | None = None,
    ) -> None:
        self.settings, self.noise, self.total = settings, noise, total
        self.size = min(settings.batch_size, len(cells))
        self.values = to_device(cells.values.toarray(), noise.device)
        self.counts = None
        if cells.size_factors is not None and (total or settings.thinned_share):
            self.counts = to_device(cells.linear().toarray(), noise.device)
            if total:
                self.values = log_shares(self.counts, total)
        self.partners = to_device(structure.partners, noise.device)
        self.cumulative = None
        if settings.balance:
            chances = _chances(structure.groups, group_weights, settings.balance)
            self.cumulative = to_device(chances.cumsum()[:-1], noise.device)

        self.mean, variance = self.values.mean(dim=0), self.values.var(dim=0, correction=0)
        self.variance, self.neighbours = variance, to_device(structure.neighbours, noise.device)
        if not settings.standardise:
            variance = variance.max().expand_as(variance)
        elif cells.size_factors is not None:
            variance = variance + settings.x.get("floor", 0.1)
        self.scale = variance.sqrt().where(variance > 0, 1)

    def keep(self, columns: Tensor) -> None:
        """Forget the other genes."""
        self.values, self.mean, self.scale = self.values[:, columns], self.mean[columns], self.scale[columns]
        self.counts = None if self.counts is None else self.counts[:, columns]

    def draw(self, *, augmented: bool, partnered: bool) -> Batch:
        """A batch, followed by an augmented copy of each cell and by a neighbour of each, as asked."""
        if self.cumulative is None:
            rows = self.noise.permutation(len(self.values))[: self.size]
        else:
            rows = torch.searchsorted(self.cumulative, self.noise.uniform(self.size))
        partners = self.partners[rows, self.noise.integers(self.partners.shape[1], self.size)]
        clean = self.values.index_select(0, rows)
        views = [self._measured(rows, clean)]
        if augmented or partnered or self.settings.augmentation != "none":
            neighbour = self.values.index_select(0, partners)
            augment = AUGMENTATIONS[self.settings.augmentation]
            altered = augment(views[0], neighbour, self.settings.augmentation_strength, self.noise)
            views = [views[0], altered] if augmented else [altered]
            if partnered:
                views.append(neighbour)
        return Batch(rows, torch.cat(views).sub_(self.mean).div_(self.scale), clean)

    def draw_neighbours(self) -> tuple[Tensor, Tensor]:
        """The unscaled values of cells drawn with equal chances, and of a neighbour of each."""
        rows = self.noise.integers(len(self.values), self.size)
        neighbours = self.neighbours[rows, self.noise.integers(self.neighbours.shape[1], self.size)]
        return self.values.index_select(0, rows), self.values.index_select(0, neighbours)

    def _measured(self, rows: Tensor, clean: Tensor) -> Tensor:
        """Show the first of the cells as an instrument would."""
        n = round(self.settings.thinned_share * len(rows))
        if self.counts is None or not n:
            return clean
        counts = self.counts.index_select(0, rows[:n])
        if self.total:
            return torch.cat([log_shares(distort(counts, self.noise), self.total), clean[n:]])
        return torch.cat([thin(counts, self.settings.x.get("rate", 0.6), self.noise).log1p(), clean[n:]])


def _chances(groups: np.ndarray, weights: np.ndarray, balance: float) -> np.ndarray:
    """Each cell's chance to be drawn. At `balance=1` groups are equally likely; unlabelled cells get at most half."""
    labelled = groups >= 0
    sizes = np.bincount(groups[labelled])[groups[labelled]]
    chances = np.zeros(len(groups))
    # A group of a few cells would only be learnt by heart.
    chances[labelled] = weights[groups[labelled]] / np.maximum(sizes, 10) ** balance
    unlabelled_share = min(1 - labelled.mean(), 0.5)
    chances *= (1 - unlabelled_share) / chances.sum()
    chances[~labelled] = unlabelled_share / max((~labelled).sum(), 1)
    return chances
