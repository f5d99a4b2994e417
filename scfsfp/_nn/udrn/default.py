"""UDRN's default recipe: sampled gates on a shortlist of genes, closed until the panel is left.

It keeps the plan of Zang et al. (see `paper.py`): a gate on each gene, a network behind the gates, cells that are
blended with their neighbours, a warm-up, and then a pressure λ that closes the gates while the network trains.
Each view of the cells (`statistics.View`) has a network of its own behind the same gates, and adds to the loss

    n_groups * cross-entropy(groups) + squared error(components) + Σ weight / (1 + Σ openness * d²)

The network predicts the first two from the gated genes. The third is the overlap of `forward_selection.Overlap`,
with each gene counted by its chance to be open. So a few coarse types soon leave the choice to the components, and a
hundred types keep it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..._core import log
from ..._core.device import Noise, seeded_weights, to_device
from ..._core.graph import draw_chances
from ..._core.memory import require_memory
from ..._design.forward_selection import by_contribution, shortlist
from ..._design.method_interface import Selection, SelectionInput, ValidPanels, panel_scores
from ..._design.statistics import Distinctions, Statistics, View, variance_floor
from ..training import Adam, Perceptron, check_finite, replaying
from . import paper
from .settings import PaperSettings, Settings

#: Spare gates are counted for at least this many free places, and there are at most this many, or one for each place.
FEWEST_PLACES = 64
MOST_SPARE_GATES = 700
#: The logits start evenly between plus and minus this, in the order of the shortlist.
LEAD = 1.5
N_STEPS = 256
#: The history counts a gate as open while its chance to be is above this.
AJAR = 0.05
#: Drawing cells costs more than a step on them. So a round draws this many batches, and goes through them twice.
BATCHES_PER_ROUND = 32
STEPS_PER_ROUND = 64
#: Added to the variance of a gene's log counts before scaling, so that a stray count of a rare gene is no huge input.
VARIANCE_FLOOR = 0.5
#: The components have a total variance of 1, so each is far smaller than a network's usual output.
COMPONENT_SCALE = 0.3


class SampledGate:
    """Relaxed Bernoulli gates, drawn anew for each cell: `sigmoid((logit + logistic noise) / temperature)`.

    A logit is `sharpness * (weight - cost) - λ`. At each step λ is solved so that a cell sees as many genes as the
    panel has, on average. So from the start each gene is judged by what it adds to a panel of that size. The sharpness
    grows until the same genes are always open. A cost arises only under an expression budget.
    """

    TEMPERATURE = 0.2
    FINAL_SHARPNESS = 4.0
    #: A gate whose logit falls below this is closed for good, and its gene is no longer read.
    CLOSED = -5.0

    def __init__(self, valid: ValidPanels, start: np.ndarray, device: torch.device) -> None:
        n_genes = len(start)
        self.valid = valid
        self.weight = to_device(start, device).requires_grad_()
        self.included = torch.tensor(np.isin(np.arange(n_genes), valid.include), device=device)
        self.closed = torch.zeros_like(self.included)
        #: The genes that are still read.
        self.live = torch.arange(n_genes, device=device)
        #: For each of the others: how many closings came before its own, plus its last chance to be open.
        self.closed_at = torch.zeros(n_genes, device=device)
        self.n_closings = 0
        self.sharpness = torch.ones((), device=device)
        self.pressure = torch.zeros((), device=device)
        #: How fast each gate's chance to be open follows λ, as a share of all of theirs.
        self.slopes = torch.zeros(n_genes, device=device)
        #: Groups by genes: the shares of an expression budget. Each group's price rises while it is overspent.
        self.loads = None if valid.loads is None else to_device(valid.loads, device)
        self.prices = torch.zeros(0 if valid.loads is None else len(valid.loads), device=device)
        for _ in range(5):
            self.advance(self.sharpness)

    def logits(self) -> Tensor:
        weight = self.weight if self.loads is None else self.weight - self.prices @ self.loads
        return (self.sharpness * weight - self.pressure).masked_fill(self.included, 30).masked_fill(self.closed, -30)

    def live_logits(self) -> Tensor:
        """For the loss. Raising one gate raises λ, which lowers the rest, and the gradient knows that."""
        logits = self.logits()
        mean = self.slopes @ logits
        return (logits - (mean - mean.detach())).index_select(0, self.live)

    def draw(self, logits: Tensor, noise: Tensor) -> Tensor:
        """Cells by genes, from as much logistic noise. The floor keeps denormal numbers away: they are very slow."""
        return (logits.clamp(min=-6) / self.TEMPERATURE).add(noise, alpha=1 / self.TEMPERATURE).sigmoid_()

    @torch.no_grad()
    def advance(self, sharpness: Tensor) -> None:
        """Solve for λ by Newton's method from its last value, and move the prices."""
        self.sharpness.copy_(sharpness)
        logits = self.logits()
        for _ in range(2):
            openness = logits.sigmoid()
            slopes = openness.addcmul(openness, openness, value=-1)
            total_slope = slopes.sum() + 1e-3
            shift = ((openness.sum() - self.valid.size) / total_slope).clamp_(-1, 1)
            self.pressure.add_(shift)
            logits.sub_(shift)
        torch.div(slopes, total_slope, out=self.slopes)
        if self.loads is not None:
            overspent = self.loads @ openness - 1
            self.prices.add_(overspent.clamp(max=1), alpha=0.3).clamp_(min=0)

    @torch.no_grad()
    def close(self) -> Tensor | None:
        """Close the lowest gates for good, if they are many enough to save time. Returns which live ones stay.

        Under a budget none is closed, since a change of prices may open it again.
        """
        logits = self.logits()
        n_spared = min(math.ceil(1.2 * self.valid.size), len(logits))
        closing = (logits < logits.topk(n_spared).values[-1].clamp(max=self.CLOSED)) & ~self.closed
        kept = (~closing)[self.live].nonzero().ravel()
        if self.loads is not None or len(kept) > 0.8 * len(self.live):
            return None
        self.closed_at = (self.n_closings + logits.sigmoid()).where(closing, self.closed_at)
        self.n_closings += 1
        self.closed |= closing
        self.live = self.live[kept]
        return kept

    def scores(self) -> np.ndarray:
        """From 0 to 1: live gates by their logits, and below them the others by when they closed."""
        logits = self.logits().detach().cpu().numpy().astype(np.float64)
        live_scores = 0.75 + np.arctan(logits) / (2 * np.pi)  # unlike the sigmoid, it keeps saturated gates in order
        closed_scores = self.closed_at.cpu().numpy() / (2 * self.n_closings + 1)
        return np.where(self.closed.cpu().numpy(), closed_scores, live_scores)


class Task:
    """One view's cells on the device, the network that reads them through the gates, and its loss."""

    def __init__(self, view: View, settings: Settings, noise: Noise) -> None:
        device = noise.device
        structure = view.structure
        self.settings = settings
        self.noise = noise
        self.weight = view.weight
        self.groups = to_device(structure.groups, device)
        self.targets = to_device(structure.targets, device)
        self.partners = to_device(structure.partners, device)
        chances = draw_chances(structure.groups, 1.0, view.priorities.draw_weights(view.n_groups))
        self.cumulative_chances = to_device(chances.cumsum()[:-1], device)

        values = view.dense()
        sample = values[view.rows].astype(np.float64)
        if view.probes is not None:
            floor: np.ndarray | float = 1.0
        else:
            floor = variance_floor(view.cells) if view.cells.size_factors is None else VARIANCE_FLOOR
        scales = to_device(1 / np.sqrt(sample.var(axis=0) + floor), device)
        self.values = to_device(values, device).sub_(to_device(sample.mean(axis=0), device)).mul_(scales)
        #: The noise of counting on the scale of `values`, if it is still to be added.
        self.counting_noise = None if view.probes is None else scales

        # Through poor probes the groups of a shallow atlas cannot be learnt, and trying to costs its panel dearly.
        self.n_groups = view.n_groups if view.probes is None else 0
        self.group_weight = settings.group_weight if view.cells.labels is None else settings.label_weight
        n_outputs = self.n_groups + self.targets.shape[1]
        with seeded_weights(noise.rng):
            #: A perceptron, and a linear path beside it. Their outputs are added, and start at 0.
            self.paths = [
                Perceptron([len(scales), *hidden, n_outputs]).to(device) for hidden in (settings.backbone, ())
            ]
        for path in self.paths:
            nn.init.zeros_(path[-1].get_parameter("weight"))

    def keep(self, genes: Tensor) -> None:
        """Forget the other genes."""
        self.values = self.values.index_select(1, genes)
        if self.counting_noise is not None:
            self.counting_noise = self.counting_noise[genes]
        for path in self.paths:
            path.keep_inputs(genes, torch.ones_like(genes))

    def draw(self, n_batches: int) -> list[dict[str, Tensor]]:
        """Cells from all groups alike, each blended with a neighbour."""
        size = min(self.settings.batch_size, len(self.values))
        rows = torch.searchsorted(self.cumulative_chances, self.noise.uniform(n_batches * size))
        partners = self.partners[rows, self.noise.integers(self.partners.shape[1], len(rows))]
        batches = []
        for own, others in zip(rows.split(size), partners.split(size), strict=True):
            pair = self.values.index_select(0, own), self.values.index_select(0, others)
            inputs = paper.bernoulli(*pair, self.settings.augmentation_strength, self.noise)
            if self.counting_noise is not None:
                inputs.addcmul_(self.noise.normal(*inputs.shape), self.counting_noise)
            batches.append({"inputs": inputs, "groups": self.groups[own], "targets": self.targets[own]})
        return batches

    def loss(self, inputs: Tensor, groups: Tensor, targets: Tensor) -> Tensor:
        deep, linear = self.paths
        scores, components = (deep(inputs) + linear(inputs)).split([self.n_groups, targets.shape[1]], dim=1)
        error = functional.mse_loss(COMPONENT_SCALE * components, targets, reduction="sum")
        loss = self.settings.component_weight * error
        if self.n_groups:
            error = functional.cross_entropy(scores, groups, ignore_index=-1, reduction="sum")
            loss = loss.add(error, alpha=self.group_weight * self.n_groups)
        return loss * (self.weight / len(inputs))


def train(
    gate: SampledGate, tasks: list[Task], distinctions: Distinctions, settings: Settings, n_steps: int
) -> dict[str, np.ndarray]:
    """Close the gates, and return their history."""
    device = gate.weight.device
    distances = to_device(distinctions.distances, device)
    weights = to_device(settings.overlap_weight * distinctions.weights, device)
    # Until the networks have learnt what a gene says, only the overlap would speak, and would close it.
    n_warm = int(settings.warmup_share * n_steps)
    sharpness = torch.linspace(1, gate.FINAL_SHARPNESS, n_steps - n_warm + 1, device=device)
    # More steps are for weighing the genes longer, so the gates then move more slowly.
    gate_optimiser = Adam([gate.weight], settings.gate_learning_rate * min(N_STEPS / n_steps, 1))
    last_loss = torch.zeros((), device=device)
    recorded = paper.recorded_steps(n_steps)
    records = []

    def new_optimiser() -> Adam:
        parameters = nn.ModuleList(path for task in tasks for path in task.paths).parameters()
        return Adam(parameters, settings.learning_rate, settings.weight_decay)

    def step(batch: dict[str, Tensor]) -> None:
        warming = "sharpness" not in batch
        logits = gate.live_logits().detach() if warming else gate.live_logits()
        loss = (weights / (1 + logits.sigmoid() @ distances)).sum()
        gates = gate.draw(logits, batch["noise"])
        for at, task in enumerate(tasks):
            inputs = batch[f"inputs {at}"]
            loss = loss + task.loss(inputs * gates[: len(inputs)], batch[f"groups {at}"], batch[f"targets {at}"])
        last_loss.copy_(loss.detach())
        loss.backward()
        optimiser.step()
        if not warming:
            gate_optimiser.step()
            gate.advance(batch["sharpness"])

    optimiser = new_optimiser()
    starts = [*range(0, n_warm, STEPS_PER_ROUND), *range(n_warm, n_steps, STEPS_PER_ROUND)]
    for first, end in zip(log.progress(starts, "closing gates"), [*starts[1:], n_steps], strict=True):
        if first > n_warm and (kept := gate.close()) is not None:
            distances = distances[kept]
            for task in tasks:
                task.keep(kept)
            optimiser = new_optimiser()
        with replaying(step, optimiser, gate_optimiser) as run:
            for number, batch in enumerate(_batches(tasks, end - first), first):
                run(batch if number < n_warm else batch | {"sharpness": sharpness[number + 1 - n_warm]})
                if number + 1 in recorded:
                    openness = gate.logits().detach().sigmoid()
                    records.append((last_loss.clone(), openness, (openness > AJAR).sum(), gate.pressure.clone()))
    check_finite(last_loss)
    return paper.as_history(recorded, records)


def _batches(tasks: list[Task], n_steps: int) -> Iterator[dict[str, Tensor]]:
    """For each step of a round, every task's cells, and the gates' noise."""
    drawn = [task.draw(min(BATCHES_PER_ROUND, n_steps)) for task in tasks]
    shape = max(batches[0]["inputs"].shape for batches in drawn)
    for step in range(n_steps):
        batch = {"noise": tasks[0].noise.logistic(*shape)}
        for at, batches in enumerate(drawn):
            batch |= {f"{name} {at}": table for name, table in batches[step % len(batches)].items()}
        yield batch


def select(data: SelectionInput, settings: Settings | PaperSettings, n_components: int = 2) -> Selection:
    """The panel, by either recipe."""
    if isinstance(settings, PaperSettings):
        return paper.select(data, settings, n_components)
    statistics = Statistics.of(data, settings.instrument_share)
    n_free = data.valid.size - len(data.valid.include)
    n_spare = round(max(settings.shortlist - 1, 0) * max(n_free, FEWEST_PLACES))
    order = shortlist(statistics, data.valid.size + min(n_spare, max(MOST_SPARE_GATES, n_free)))
    listed = np.union1d(order, statistics.valid.fallback)
    start = np.full(len(statistics.genes), -LEAD)
    start[order] = np.linspace(LEAD, -LEAD, len(order))
    require_memory(
        16 * len(listed) * (len(data.cells) + BATCHES_PER_ROUND * min(settings.batch_size, len(data.cells))),
        f"Training gates for {len(listed):,} genes on {len(data.cells):,} cells",
        "Lower `n_top_genes` or `batch_size`.",
    )

    noise = Noise(data.rng, data.device)
    gate = SampledGate(statistics.valid.among(listed), start[listed], data.device)
    tasks = [Task(view.among(listed), settings, noise) for view in statistics.views]
    distances, weights = statistics.distinctions
    history = train(gate, tasks, Distinctions(distances[listed], weights), settings, settings.max_steps or N_STEPS)

    trained = statistics.genes[listed]
    gate_scores = gate.scores()
    panel, gains = by_contribution(data, trained[gate.valid.best(gate_scores)])
    # The panel scores above 1, the other gates from 0 to 1, and the rest of the candidates below 0.
    scores = np.where(data.valid.allowed, (statistics.screen_scores - 1) / 2, np.nan)
    scores[trained] = gate_scores
    scores[panel] = panel_scores(gains)
    return Selection(panel, scores, trained, history)
