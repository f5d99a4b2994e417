"""The settings of UDRN's two recipes. `docs/methods.md` describes each. This module does not load torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ..._design.statistics import INSTRUMENT_SHARE
from ..._design.structure import StructureSettings


@dataclass(frozen=True)
class Settings(StructureSettings):
    """The default recipe."""

    shortlist: float = 4.0
    backbone: tuple[int, ...] = (64,)

    max_steps: int | None = None
    map_steps: int = 400
    batch_size: int = 128
    learning_rate: float = 6e-3
    gate_learning_rate: float = 0.08
    weight_decay: float = 0.05
    warmup_share: float = 0.2

    instrument_share: float = INSTRUMENT_SHARE
    augmentation_strength: float = 0.2

    group_weight: float = 0.5
    label_weight: float = 2.0
    component_weight: float = 200.0
    overlap_weight: float = 90.0

    def __post_init__(self) -> None:
        if self.batch_size < 2 or self.warmup_share >= 1:
            raise ValueError("`batch_size` must be at least 2, and 'warmup_share' below 1.")


@dataclass(frozen=True)
class PaperSettings(StructureSettings):
    """The published method."""

    max_cells: int = 100_000
    n_neighbors: int = 5
    resolution: float = 2.0
    rare_types: bool = False

    backbone: tuple[int, ...] = (500, 300, 80)
    projector: tuple[int, ...] = (500,)
    batch_norm: bool = True

    max_steps: int | None = None
    batch_size: int = 1000
    learning_rate: float = 1e-3
    map_learning_rate: float = 1e-3
    gate_learning_rate: float = 1e-3
    weight_decay: float = 0.01
    warmup_share: float = 1 / 3
    map_share: float = 0.1

    augmentation: Literal["none", "uniform", "bernoulli", "normal"] = "bernoulli"
    augmentation_strength: float = 0.7

    fuzzy_weight: float = 1.0
    exaggeration: float = 0.01
    reconstruction_weight: float = 0.0

    def __post_init__(self) -> None:
        if self.batch_size < 2 or self.warmup_share >= 1:
            raise ValueError("`batch_size` must be at least 2, and 'warmup_share' below 1.")
        if not (self.fuzzy_weight or self.reconstruction_weight):
            raise ValueError("No loss is left to train on. Set 'fuzzy_weight' or 'reconstruction_weight' above 0.")


RECIPES: dict[str, Settings | PaperSettings] = {"default": Settings(), "paper": PaperSettings()}
