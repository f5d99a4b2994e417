"""The training loop, which first closes the gates and then, on the panel alone, finishes the map."""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..._core import log
from ..._core.device import to_device
from ..._core.optimise import Adam, check_finite
from ..structure import Structure
from . import losses
from .batches import Batches
from .gates import Gate
from .network import Network
from .settings import Settings

N_RECORDS = 100


class Objective:
    """The weighted sum of the losses that a recipe turns on."""

    def __init__(self, network: Network, batches: Batches, structure: Structure, settings: Settings) -> None:
        self.network, self.batches, self.settings = network, batches, settings
        device = batches.noise.device
        self.groups, self.targets = to_device(structure.groups, device), to_device(structure.targets, device)
        self.sharpness = torch.full((), 1.5, device=device, requires_grad=True)
        self.originals = (batches.values - batches.mean) / batches.scale if settings.reconstruction_weight else None

    def __call__(self, gate: Gate | None) -> Tensor:
        settings, network = self.settings, self.network
        batch = self.batches.draw(augmented=bool(settings.fuzzy_weight), partnered=bool(settings.contrast_weight))
        rows, n = batch.rows, len(batch.rows)
        latent = network.backbone(batch.inputs if gate is None else batch.inputs * gate(len(batch.inputs)))
        terms = []
        if settings.fuzzy_weight or settings.contrast_weight:
            mapped = network.projector(latent).split(n)
        if settings.fuzzy_weight:
            linked = rows[:, None] == rows
            for partner in self.batches.partners[rows].T:
                linked |= partner[:, None] == rows
            fuzzy = losses.fuzzy_cross_entropy(latent[:n], mapped[0], mapped[1], linked, settings.exaggeration)
            terms.append(settings.fuzzy_weight * fuzzy)
        if settings.contrast_weight:
            terms.append(settings.contrast_weight * losses.neighbour_contrast(mapped[0], mapped[-1], settings.x.get("tail", 1)))
        if settings.group_weight:
            errors = functional.cross_entropy(network.groups(latent[:n]), self.groups[rows], ignore_index=-1, reduction="sum")
            terms.append(settings.group_weight / n * errors)
        if settings.component_weight:
            errors = functional.mse_loss(network.components(latent[:n]), self.targets[rows], reduction="sum")
            terms.append(settings.component_weight / n * errors)
        if gate is not None and settings.distance_weight:
            openings = gate.logits.sigmoid()
            weights = openings * (self.sharpness.exp() / (self.batches.variance @ openings + 1e-9))
            distance = losses.distance_contrast(*self.batches.draw_neighbours(), weights)
            terms.append(settings.distance_weight * distance)
        if gate is not None and network.decoder and self.originals is not None:
            terms.append(settings.reconstruction_weight * functional.mse_loss(network.decoder(latent[:n]), self.originals[rows]))
        return torch.stack(terms).sum()


def train(objective: Objective, n_steps: int, gate: Gate | None = None) -> dict[str, np.ndarray]:
    """Run one stage, and return its history."""
    settings, network = objective.settings, objective.network
    optimiser = Adam(network.parameters(), settings.learning_rate, settings.weight_decay)
    gate_optimiser = Adam([objective.sharpness, *(gate.parameters() if gate else [])], settings.gate_learning_rate)
    warmup = settings.warmup_share * n_steps
    history = defaultdict(list)
    for step in log.progress(range(1, n_steps + 1), "closing gates" if gate else "learning the map"):
        loss = objective(gate)
        (loss + (gate.penalty() if gate else 0)).backward()
        annealed = settings.anneal and gate is None
        optimiser.step(min(step / 20, 1, 2.5 * (1 - (step - 1) / n_steps)) if annealed else 1)
        gate_optimiser.step(min(1, 2 * (1 - (step - 1) / n_steps)) if settings.x.get('gdecay') else 1)
        if gate:
            gate.advance((step - warmup) / (n_steps - warmup), loss.detach())
        if step % math.ceil(n_steps / N_RECORDS) and step < n_steps:
            continue
        history["step"].append(step)
        history["loss"].append(check_finite(loss.detach()))
        if gate:
            history["gates"].append(gate.openings().cpu().numpy())
            history["n_open"].append(int(gate.is_open().sum()))
            history["lambda"].append(gate.pressure.item())
            if _drop_closed(gate, objective):
                optimiser = Adam(network.parameters(), settings.learning_rate, settings.weight_decay)
    return {name: np.array(values) for name, values in history.items()}


def _drop_closed(gate: Gate, objective: Objective) -> bool:
    """Once a third of the genes that are read have closed for good, stop reading them."""
    kept = (~gate.droppable()[gate.live]).nonzero().ravel()
    if len(kept) > len(gate.live) * 2 / 3:
        return False
    gate.live = gate.live[kept]
    objective.batches.keep(kept)
    objective.network.backbone.keep_inputs(kept, torch.ones_like(kept))
    return True
