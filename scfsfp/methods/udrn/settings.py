"""UDRN's recipes: two settings of one model and one training loop."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings:
    max_cells: int = 16_000
    n_neighbors: int = 15
    resolution: float = 2.0
    n_screened: int | None = 3000
    shortlist: float | None = 5.0

    gate: str = "sampled"
    gate_learning_rate: float = 0.03
    backbone: tuple[int, ...] = (128, 128)
    projector: tuple[int, ...] = (128,)
    batch_norm: bool = False
    standardise: bool = True

    max_steps: int | None = 2000
    batch_size: int = 256
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    anneal: bool = True
    warmup_share: float = 0.0
    map_share: float = 0.5

    balance: float = 1.0
    thinned_share: float = 0.25
    augmentation: str = "none"
    augmentation_strength: float = 0.3

    fuzzy_weight: float = 0.0
    exaggeration: float = 0.01
    reconstruction_weight: float = 0.0
    group_weight: float = 1.0
    component_weight: float = 5.0
    distance_weight: float = 0.0
    contrast_weight: float = 1.0
    x: dict = field(default_factory=dict)


PAPER = Settings(
    max_cells=100_000,
    n_neighbors=5,
    n_screened=None,
    shortlist=None,
    gate="threshold",
    gate_learning_rate=1e-3,
    backbone=(500, 300, 80),
    projector=(500,),
    batch_norm=True,
    standardise=False,
    max_steps=None,
    batch_size=1000,
    learning_rate=1e-3,
    weight_decay=0.01,
    anneal=False,
    warmup_share=1 / 3,
    map_share=0.1,
    balance=0.0,
    thinned_share=0.0,
    augmentation="normal",
    fuzzy_weight=1.0,
    group_weight=0.0,
    component_weight=0.0,
    distance_weight=0.0,
    contrast_weight=0.0,
)
RECIPES = {"default": Settings(), "paper": PAPER}
