"""The settings of ICLFS's two recipes. `docs/iclfs.md` describes each. This module does not load torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..._core.memory import require_memory
from ..._design.structure import StructureSettings


@dataclass(frozen=True)
class Settings(StructureSettings):
    """The default recipe. The paper's has these settings too."""

    max_steps: int = 150
    batch_size: int | None = 256
    learning_rate: float = 1e-2
    weight_decay: float = 1e-4

    score: Literal["norm", "laplacian", "random"] = "norm"
    lgrc: bool = True
    lgrc_quantile: float = 0.75
    pool: float = 1.5
    map_steps: int = 400

    def __post_init__(self) -> None:
        if self.pool < 1 or self.batch_size == 1:
            raise ValueError("'pool' must be at least 1, and `batch_size` at least 2.")

    def check_size(self, n_cells: int, n_genes: int) -> None:
        """Refuse a job that would not fit in memory. The default recipe's size is bounded."""


class Regime(NamedTuple):
    """The widths of the paper's network, and the weight `w` of its decorrelation."""

    hidden: int
    encoding: int
    projector: int
    output: int
    decorrelation: float


REGIMES = {"small": Regime(16, 512, 128, 16, 0.2), "large": Regime(64, 1440, 2048, 32, 0.4)}
#: The paper has no data set between 210 and 1,427 samples. Switching here is our choice.
LARGE_FROM = 1000


@dataclass(frozen=True)
class PaperSettings(Settings):
    """The published method. Every setting is stated again, so that tuning a default cannot change it."""

    max_cells: int = 100_000
    n_neighbors: int = 10
    resolution: float = 2.0
    rare_types: bool = False

    regime: Literal["auto", "small", "large"] = "auto"
    attention: bool = True
    masking: bool = True
    shuffled_negative: bool = True
    residual: bool = True
    decorrelation: bool = True
    dropout_share: float = 0.1
    temperature: float = 0.05

    max_steps: int = 100
    batch_size: int | None = None
    learning_rate: float = 1e-3
    weight_decay: float = 1e-4

    score: Literal["norm", "laplacian", "random"] = "norm"
    lgrc: bool = True
    lgrc_quantile: float = 0.75
    pool: float = 1.5
    map_steps: int = 400

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.temperature or self.dropout_share == 1:
            raise ValueError("'temperature' must be above 0, and 'dropout_share' below 1.")

    def check_size(self, n_cells: int, n_genes: int) -> None:
        """The attention's weights grow with the square of the cells, and its pairs with the square of the genes."""
        n = min(n_cells, self.max_cells)
        batch = min(n_genes, self.batch_size or n_genes)
        attention = (20 * n**2 + 18 * batch**2) if self.attention else 0
        require_memory(
            4 * (attention + 12 * batch**2 + batch * (24 * n + 100 * self.sizes(n).projector)),
            f"ICLFS with profiles of {n:,} cells and batches of {batch:,} genes",
            "Use recipe='default', which bounds both.",
        )

    def sizes(self, n_samples: int) -> Regime:
        automatic = "large" if n_samples >= LARGE_FROM else "small"
        return REGIMES[automatic if self.regime == "auto" else self.regime]


PAPER = PaperSettings()
RECIPES = {"default": Settings(), "paper": PAPER}
