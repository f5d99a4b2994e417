"""UDRN from start to finish: shortlist, close the gates, finish the map."""

from __future__ import annotations

import math

import numpy as np

from ..._core.device import Noise, seeded_weights, to_device
from ..._core.memory import require_memory
from ...panel.greedy import in_turns
from ..model import MapModel, with_scaling
from ..problem import Problem, Selection
from .batches import Batches
from .gates import Gate, SampledGate, ThresholdGate
from .network import Network
from .objective import Objective
from .settings import Settings
from .training import train

PAPER_EPOCHS = 1000
#: However large the panel, the gates are offered at most this many genes beyond it.
MAX_SPARE_GENES = 128


def select_and_map(problem: Problem, settings: Settings, n_components: int) -> tuple[Selection, MapModel]:
    """Pick the panel, then go on training the same network on it."""
    selection, network = select(problem, settings, n_components)
    return selection, learn_map(problem, selection.panel, settings, n_components, network)


def select(problem: Problem, settings: Settings, n_components: int = 2) -> tuple[Selection, Network]:
    """The panel, and a network that reads it alone."""
    genes = shortlist(problem, settings)
    require_memory(
        4 * len(genes) * (3 * len(problem.cells) + 4 * settings.backbone[0] + 12 * settings.batch_size),
        f"Training gates for {len(genes):,} genes on {len(problem.cells):,} cells",
        "Offer fewer genes with `mask_var`, lower `batch_size`, or use recipe='default'.",
    )
    limits, noise = problem.limits.among(genes), Noise(problem.rng, problem.device)
    n_steps = _steps(problem, settings)[0]
    gate: Gate = ThresholdGate(limits, noise, n_steps) if settings.gate == "threshold" else SampledGate(limits, noise)
    network = _network(problem, len(genes), n_components, settings)
    batches = Batches(problem, genes, settings, noise)
    history = train(Objective(network, batches, problem, settings), n_steps, gate)

    standing = gate.scores()
    panel = genes[limits.best(standing)]
    if settings.shortlist is None:
        merits = standing[np.searchsorted(genes, panel)]
    else:
        panel, merits = problem.by_contribution(panel)
    kept = np.searchsorted(genes, panel)
    columns = np.searchsorted(gate.live.cpu().numpy(), kept)
    network.backbone.keep_inputs(to_device(columns, problem.device), gate.gains()[to_device(kept, problem.device)])
    return Selection(panel, problem.scores(panel, merits, genes, standing), genes, history), network


def shortlist(problem: Problem, settings: Settings) -> np.ndarray:
    """The genes that get a gate, in the data's order."""
    if settings.shortlist is None:
        return np.flatnonzero(problem.limits.allowed)
    limits = problem.limits.among(problem.screened)
    n_free = limits.size - len(limits.include)
    n_spare = min(round(max(settings.shortlist - 1, 0) * n_free), MAX_SPARE_GENES)
    genes = in_turns(problem.evidence.criteria(), limits, limits.size + n_spare)
    return problem.screened[np.union1d(genes, limits.fallback)]


def learn_map(
    problem: Problem, panel: np.ndarray, settings: Settings, n_components: int, network: Network | None = None
) -> MapModel:
    """A map of the panel's own values, from a new network or from the one that chose the panel."""
    total = 0.0
    if problem.cells.size_factors is not None:
        total = max(float(np.median(problem.cells.only(panel).linear().sum(axis=1))), 1.0)
    network = network or _network(problem, len(panel), n_components, settings)
    batches = Batches(problem, panel, settings, Noise(problem.rng, problem.device), total)
    train(Objective(network, batches, problem, settings), _steps(problem, settings)[1])
    backbone = with_scaling(network.backbone.to_arrays(), batches.mean.cpu().numpy(), batches.scale.cpu().numpy())
    return MapModel(total, backbone, network.projector.to_arrays())


def _network(problem: Problem, n_genes: int, n_components: int, settings: Settings) -> Network:
    with seeded_weights(problem.rng):
        return Network(n_genes, n_components, problem.structure, settings).to(problem.device)


def _steps(problem: Problem, settings: Settings) -> tuple[int, int]:
    """How many steps close the gates, and how many follow."""
    total = settings.max_steps or PAPER_EPOCHS * math.ceil(len(problem.cells) / settings.batch_size)
    return max(round(total * (1 - settings.map_share)), 1), max(round(total * settings.map_share), 1)
