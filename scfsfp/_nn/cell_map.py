"""The map of a panel, which places each cell from the panel's counts alone.

The latent embedding is linear: the panel's best estimate of where a cell lies in the whole atlas. A network takes it
to the map. That network is trained with UMAP's cross-entropy over sampled pairs (McInnes, Healy and Melville 2018), in
which neighbours attract and random pairs repel, on cells that are augmented as in UDRN.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from scipy import linalg
from torch import Tensor, nn
from torch.nn import functional

from .._core import log
from .._core.cells import group_means
from .._core.device import Noise, seeded_weights, to_device
from .._core.graph import balanced_sample, draw_chances
from .._design.instrument_noise import Probes
from .._transfer.model import LATENT_WIDTH, Layer, MapModel, with_scaling
from .instrument_noise import Instrument, log_shares
from .training import Adam, Perceptron, check_finite, ramp, replaying

if TYPE_CHECKING:
    from .._core.cells import Cells
    from .._design.method_interface import SelectionInput


def learn_latent(data: SelectionInput, panel: np.ndarray) -> MapModel:
    """A model with a latent embedding and no map, which needs no training."""
    inputs = Inputs(data.cells.only(panel), data.structure.groups)
    return MapModel(inputs.total, [inputs.as_layer(regress_latent(inputs, data))], [])


def learn_map(data: SelectionInput, panel: np.ndarray, n_components: int, n_steps: int) -> MapModel:
    """Fit the latent embedding of the panel's genes, train the network on it, and return both as plain arrays."""
    inputs = Inputs(data.cells.only(panel), data.structure.groups)
    weights = regress_latent(inputs, data)
    lengths = _lengths(weights)  # the network reads each dimension at the scale of one gene
    projector = train_projector(inputs, weights / lengths, data, n_components, n_steps)
    return MapModel(inputs.total, [inputs.as_layer(weights)], with_scaling(projector, np.zeros(LATENT_WIDTH), lengths))


#: The map of a larger panel reads this many of its genes.
MAX_GENES = 1000
#: Added to the variance of a gene's log counts, so that a stray count of a rare gene is no huge input.
VARIANCE_FLOOR = 0.5


class Inputs:
    """What the map reads: log counts at a common total within the panel, or values that are no counts as they are."""

    def __init__(self, cells: Cells, groups: np.ndarray) -> None:
        self.panel_size = cells.values.shape[1]
        #: Positions in the panel of the genes that are read. The others still count towards a cell's total.
        self.genes = _most_telling(cells, groups)
        #: What a cell's counts are rescaled to, or 0 for values that are no counts.
        self.total = 0.0
        if cells.size_factors is None:
            self.values = cells.values[:, self.genes].toarray()
        else:
            counts = cells.linear()[:, self.genes]
            depths = cells.linear().sum(axis=1)
            self.total = max(float(np.median(depths)), 1.0)
            self.size_factors = np.maximum(depths, 1e-9)[:, None] / np.float32(self.total)
            self.values = np.log1p(counts.toarray() / self.size_factors)
            self.probes = Probes.typical(group_means(counts, groups))
        self.mean = self.values.mean(axis=0, dtype=np.float64)
        variance = self.values.var(axis=0, dtype=np.float64) + (VARIANCE_FLOOR if self.total else 0)
        self.scale = np.sqrt(np.where(variance > 0, variance, 1))

    def as_layer(self, weights: np.ndarray) -> Layer:
        """A layer that takes the whole panel, from weights on the standardised genes that are read."""
        ((scaled, bias),) = with_scaling([(weights, np.zeros(weights.shape[1]))], self.mean, self.scale)
        panel_weights = np.zeros((self.panel_size, len(bias)))
        panel_weights[self.genes] = scaled
        return panel_weights, bias


def _most_telling(cells: Cells, groups: np.ndarray) -> np.ndarray:
    """The `MAX_GENES` genes whose log counts differ most between the groups, in their own order."""
    mean, variance = cells.moments
    between = np.bincount(groups[groups >= 0]) @ (group_means(cells.values, groups) - mean) ** 2
    floor = 1e-30 if cells.size_factors is None else VARIANCE_FLOOR
    return np.sort(np.argsort(-between / (variance + floor), kind="stable")[:MAX_GENES])


MAX_REGRESSED_CELLS = 5000
RIDGE = 0.5
#: The weight of the groups among the regression's targets, where the components have 1.
GROUP_TARGET_WEIGHT = 0.5
#: From 0 to 1, how far the dimensions are brought to one scale. At 0 a type is so flat that Leiden cuts it in pieces.
EQUALISING = 0.7


def regress_latent(inputs: Inputs, data: SelectionInput) -> np.ndarray:
    """Genes by latent dimensions: a reduced-rank ridge regression of the cells' principal components and groups."""
    structure = data.structure
    rows = balanced_sample(structure.groups, MAX_REGRESSED_CELLS, data.rng)
    x = ((inputs.values[rows] - inputs.mean) / inputs.scale).astype(np.float32)
    x -= x.mean(axis=0)
    members = structure.groups[rows, None] == np.unique(structure.groups[structure.groups >= 0])
    indicators = members / np.maximum(members.sum(axis=0), 1) ** 0.25
    targets = np.hstack([_unit_variance(structure.positions[rows]), GROUP_TARGET_WEIGHT * _unit_variance(indicators)])

    covariance = (x.T @ x).astype(np.float64) / len(x)
    coefficients = linalg.solve(covariance + RIDGE * np.eye(len(covariance)), x.T @ targets / len(x), assume_a="pos")
    variances, axes = linalg.eigh(coefficients.T @ covariance @ coefficients)
    rank = min(int(np.count_nonzero(variances > 1e-9 * variances[-1])), LATENT_WIDTH)
    weights = np.pad(coefficients @ axes[:, ::-1][:, :rank], [(0, 0), (0, LATENT_WIDTH - rank)])
    return weights / _lengths(weights) ** EQUALISING


def _unit_variance(columns: np.ndarray) -> np.ndarray:
    """Centred, and scaled together to a total variance of 1."""
    return ((columns - columns.mean(axis=0)) / (np.sqrt(columns.var(axis=0).sum()) or 1)).astype(np.float32)


def _lengths(weights: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(weights, axis=0)
    return np.where(lengths > 0, lengths, 1)


#: So many augmented cells are made, and the batches are drawn from them.
N_AUGMENTED = 32_768
#: At 1 the groups would be drawn equally often, and at 0 the cells.
BALANCE = 0.5
#: The share of a cell's values that are swapped for a neighbour's: UDRN's Bernoulli augmentation.
SWAPPED_SHARE = 0.3
#: The share of the cells that are seen through an instrument, so that the map also places a run's.
MEASURED_SHARE = 0.35
#: About this many values stay in a processor's cache.
BLOCK_VALUES = 2**18


def augment(inputs: Inputs, values: Tensor, rows: Tensor, neighbours: Tensor, noise: Noise) -> Tensor:
    """The cells `rows` of `values`, each mixed with a neighbour, and the first of them measured by an instrument."""
    cells = values.index_select(0, rows)
    cells = values.index_select(0, neighbours).where(noise.uniform(*cells.shape) < SWAPPED_SHARE, cells)
    if inputs.total:
        n = round(MEASURED_SHARE * len(rows))
        rescaled = cells[:n].expm1()
        counts = rescaled * to_device(inputs.size_factors, noise.device)[rows[:n]]
        counts = Instrument(inputs.probes, noise).measure(counts, severity=noise.uniform(n, 1) ** 2)
        cells[:n] = log_shares(counts, rescaled.sum(dim=1, keepdim=True))
    return cells


#: The weight of the random pairs. Less gives compact clusters with gaps, and more gives t-SNE's even spread.
REPULSION = 2.0
#: Each cell is repelled by this many others.
N_NEGATIVES = 32
#: The distance on the map at which two cells are as likely neighbours as not.
KERNEL_WIDTH = 0.4
#: Added to squared distances, which bounds the repulsion between two cells in one place.
SOFTENING = 0.1


def pair_cross_entropy(places: Tensor, neighbours: Tensor) -> Tensor:
    """`-log q` of each cell and its neighbour, less `REPULSION * log(1 - q)` of random pairs, where `q = 1 / (1 + d²)`.

    Cells come in random order, so a block of them is paired with the neighbours of the block before it.
    """
    near = (places - neighbours).square().sum(dim=1) + SOFTENING
    blocks = places.unflatten(0, (-1, N_NEGATIVES))
    strangers = neighbours.roll(N_NEGATIVES, dims=0).unflatten(0, (-1, N_NEGATIVES))
    squares = blocks.square().sum(dim=2)[:, :, None] + strangers.square().sum(dim=2)[:, None, :]
    far = torch.baddbmm(squares, blocks, strangers.mT, alpha=-2).clamp(min=0) + SOFTENING
    return near.log1p().mean() + REPULSION * far.reciprocal().log1p().mean()


WIDTHS = (96, 96, 48)
#: The weight of predicting a cell's group, where the other losses have 1. Labels count for more than clusters.
CLUSTER_WEIGHT = 0.3
LABEL_WEIGHT = 0.5


class Projector(nn.Module):
    """From the latent embedding to the map. Its second layer also predicts the cell's group and its components."""

    def __init__(self, n_components: int, data: SelectionInput) -> None:
        super().__init__()
        self.layers = Perceptron([LATENT_WIDTH, *WIDTHS, n_components])
        self.head_widths = [int(data.structure.groups.max()) + 1, data.structure.targets.shape[1]]
        self.head = nn.Linear(WIDTHS[1], sum(self.head_widths))
        self.group_weight = CLUSTER_WEIGHT if data.cells.labels is None else LABEL_WEIGHT

    def loss(self, pairs: Tensor, groups: Tensor, components: Tensor) -> Tensor:
        """`pairs` has the cells, and then a neighbour of each."""
        outputs = [pairs]
        for layer in self.layers:
            outputs.append(layer(outputs[-1]))
        hidden = outputs[4][: len(groups)]  # after two linear layers, each with its ReLU
        logits, predicted = self.head(hidden).split(self.head_widths, dim=1)
        errors = self.group_weight * functional.cross_entropy(logits, groups, ignore_index=-1, reduction="sum")
        errors = errors + functional.mse_loss(predicted, components, reduction="sum")
        places, neighbours = (outputs[-1] / KERNEL_WIDTH).chunk(2)
        return pair_cross_entropy(places, neighbours) + errors / len(groups)


BATCH_SIZE = 256
LEARNING_RATE = 3e-2
WEIGHT_DECAY = 0.05


def train_projector(
    inputs: Inputs, weights: np.ndarray, data: SelectionInput, n_components: int, n_steps: int
) -> list[Layer]:
    """The layers that take `weights` times the standardised inputs to the map."""
    structure = data.structure
    device = data.device
    noise = Noise(data.rng, device)
    values = to_device(inputs.values, device)
    mean = to_device(inputs.mean, device)
    projection = to_device(weights / inputs.scale[:, None], device)
    partners = to_device(structure.partners, device)
    groups = to_device(structure.groups, device)
    components = to_device(structure.targets, device)

    def a_neighbour(rows: Tensor) -> Tensor:
        return partners[rows, noise.integers(partners.shape[1], len(rows))]

    n_augmented = min(N_AUGMENTED, n_steps * BATCH_SIZE)
    rows = to_device(data.rng.choice(len(values), n_augmented, p=draw_chances(structure.groups, BALANCE)), device)
    blocks = rows.split(max(BLOCK_VALUES // values.shape[1], 1))
    augmented = torch.cat(
        [augment(inputs, values, some, a_neighbour(some), noise).sub_(mean) @ projection for some in blocks]
    )
    plain = (values - mean) @ projection

    with seeded_weights(data.rng):
        projector = Projector(n_components, data).to(device)
    optimiser = Adam(projector.parameters(), LEARNING_RATE, WEIGHT_DECAY)
    rates = to_device(np.array([ramp(step, n_steps) for step in range(n_steps)]), device)
    last_loss = rates.new_zeros(())

    def step(batch: dict[str, Tensor]) -> None:
        pairs = torch.cat([augmented.index_select(0, batch["drawn"]), plain.index_select(0, batch["neighbours"])])
        cells = batch["cells"]
        loss = projector.loss(pairs, groups[cells], components.index_select(0, cells))
        last_loss.copy_(loss.detach())
        loss.backward()
        optimiser.step(batch["rate"])

    with replaying(step, optimiser) as run:
        for at in log.progress(range(n_steps), "learning the map"):
            drawn = noise.integers(n_augmented, BATCH_SIZE)
            cells = rows[drawn]
            run({"drawn": drawn, "cells": cells, "neighbours": a_neighbour(cells), "rate": rates[at]})
    check_finite(last_loss)
    return projector.layers.to_arrays()
