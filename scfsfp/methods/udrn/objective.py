"""The weighted sum of the losses that a recipe turns on."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from ..._core.device import to_device
from ..problem import Problem
from . import losses
from .batches import Batches
from .gates import Gate
from .network import Network
from .settings import Settings

MAP_HEADS = 1.0
TAIL = 1.0
SOFT = SAMPLED = False


class Objective:
    """With a gate, the loss that chooses the panel. Without one, the loss that finishes the map."""

    def __init__(self, network: Network, batches: Batches, problem: Problem, settings: Settings) -> None:
        self.network, self.batches, self.settings = network, batches, settings
        self.groups = to_device(problem.structure.groups, problem.device)
        self.targets = to_device(problem.structure.targets, problem.device)
        self.positions = to_device(problem.structure.positions, problem.device)
        #: The log of the factor on distances in the distance loss, which is learnt.
        self.sharpness = torch.full((), 1.5, device=problem.device, requires_grad=True)
        self.originals = batches.scaled(batches.values) if settings.reconstruction_weight else None

    def __call__(self, gate: Gate | None) -> Tensor:
        settings, network = self.settings, self.network
        # The map's own loss costs the panel more than it gives the map, so it waits for the gates.
        contrast = gate is None and bool(settings.contrast_weight)
        rows, inputs = self.batches.draw(augmented=bool(settings.fuzzy_weight), partnered=contrast)
        n = len(rows)
        latent = network.backbone(inputs if gate is None else inputs * gate(len(inputs)))
        mapped = network.projector(latent).split(n) if settings.fuzzy_weight or contrast else ()
        latent, terms = latent[:n], []
        heads = MAP_HEADS if gate is None else 1
        if settings.fuzzy_weight:
            fuzzy = losses.fuzzy_cross_entropy(latent, mapped[0], mapped[1], self._linked(rows), settings.exaggeration)
            terms.append(settings.fuzzy_weight * fuzzy)
        if contrast:
            terms.append(settings.contrast_weight * losses.neighbour_contrast(mapped[0], mapped[-1], TAIL))
        if settings.group_weight:
            error = functional.cross_entropy(
                network.groups(latent), self.groups[rows], ignore_index=-1, reduction="sum"
            )
            terms.append(heads * settings.group_weight / n * error)
        if settings.component_weight:
            error = functional.mse_loss(network.components(latent), self.targets[rows], reduction="sum")
            terms.append(heads * settings.component_weight / n * error)
        if settings.distance_weight and gate is not None:
            terms.append(settings.distance_weight * self._distance_loss(gate))
        if network.decoder and self.originals is not None:
            # Once the gates have closed, the first outputs are reused for the panel.
            rebuilt = network.decoder(latent)[:, : self.originals.shape[1]]
            terms.append(settings.reconstruction_weight * functional.mse_loss(rebuilt, self.originals[rows]))
        return torch.stack(terms).sum()

    def _linked(self, rows: Tensor) -> Tensor:
        linked = rows[:, None] == rows
        for partner in self.batches.partners[rows].T:
            linked |= partner[:, None] == rows
        return linked

    def _distance_loss(self, gate: Gate) -> Tensor:
        """Users compare cells by plain distance on the panel, with no network to reweight its genes."""
        b = self.batches
        shares = gate.shares()
        factor = self.sharpness.exp() / (b.variance @ shares + 1e-9)
        if SOFT:
            rows = b.noise.permutation(len(b.values))[:512]
            y, p = b.values.index_select(0, rows), self.positions.index_select(0, rows)
            n = min(128, len(rows))
            x = y[:n]
            own = torch.eye(n, len(rows), dtype=torch.bool)
            d = losses.squared_distances(p[:n], p).masked_fill(own, 1e9)
            k = int(min(max(30 * len(rows) / len(b.values), 3), 10))
            near = d.topk(k, largest=False, sorted=False).indices
        else:
            x, y = b.draw_neighbours()
        if SAMPLED:
            w = gate(len(x)) * factor
            logits = torch.cat([2 * x * w, -w], 1) @ torch.cat([y, y.square()], 1).T
        else:
            w = shares * factor
            logits = torch.addmm(y.square() @ w, x * w, y.T, beta=-1, alpha=2)
        if SOFT:
            return -logits.masked_fill(own, -1e4).log_softmax(1).gather(1, near).mean()
        return functional.cross_entropy(logits, torch.arange(len(x)))
