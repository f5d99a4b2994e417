"""What every method is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from .._core.cells import Cells
from ..panel.greedy import Regression, forward
from ..panel.limits import Limits
from .evidence import Emphasis, Evidence, gather_evidence
from .screen import screen_scores
from .structure import Structure

if TYPE_CHECKING:
    import torch

N_SCREENED = 3000


@dataclass(frozen=True)
class Selection:
    #: The panel's genes, best first.
    panel: np.ndarray
    #: For every gene: higher is better, and NaN is no candidate.
    scores: np.ndarray
    #: The genes that the network saw, to which `history` and `gene_embedding` refer.
    trained: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    history: dict[str, np.ndarray] = field(default_factory=dict)
    gene_embedding: np.ndarray | None = None

    @property
    def ranks(self) -> np.ndarray:
        """From 1, the panel first. Ties go to the earlier gene."""
        others = np.setdiff1d(np.flatnonzero(~np.isnan(self.scores)), self.panel)
        order = np.concatenate([self.panel, others[np.argsort(-self.scores[others], kind="stable")]])
        ranks = np.full(len(self.scores), np.nan)
        ranks[order] = np.arange(1, len(order) + 1)
        return ranks

    def full_embedding(self) -> np.ndarray | None:
        """`gene_embedding` with a row for every gene, NaN where the network did not see it."""
        if self.gene_embedding is None:
            return None
        embedding = np.full((len(self.scores), self.gene_embedding.shape[1]), np.nan, np.float32)
        embedding[self.trained] = self.gene_embedding
        return embedding


@dataclass(frozen=True)
class Problem:
    cells: Cells
    structure: Structure
    limits: Limits
    rng: np.random.Generator
    device: torch.device
    emphasis: Emphasis = field(default_factory=Emphasis)
    #: The names of the structure's groups, and their mean counts if limits on expression needed them.
    group_names: Sequence[str] = ()
    group_counts: np.ndarray | None = None

    @cached_property
    def agreement(self) -> np.ndarray:
        return screen_scores(self.cells, self.structure)

    @cached_property
    def screened(self) -> np.ndarray:
        """The candidates worth a closer look, in the data's order."""
        allowed = np.flatnonzero(self.limits.allowed)
        best = allowed[np.argsort(-self.agreement[allowed], kind="stable")[: max(N_SCREENED, 2 * self.limits.size)]]
        return np.union1d(best, self.limits.fallback)

    @cached_property
    def evidence(self) -> Evidence:
        """About the screened genes."""
        return self.evidence_about(self.screened)

    def evidence_about(self, genes: np.ndarray) -> Evidence:
        return gather_evidence(self.cells, self.structure, genes, self.emphasis, self.rng)

    def by_contribution(self, panel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Screened genes in the order in which each adds most to those before it, and what each adds."""
        at = np.searchsorted(self.screened, panel)
        limits = Limits(len(panel), np.ones(len(panel), bool), np.flatnonzero(np.isin(panel, self.limits.include)))
        evidence = self.evidence.among(at)
        criterion = Regression(evidence.covariance, evidence.with_both)
        order, gains = map(np.array, zip(*forward([criterion], limits), strict=True))
        return panel[order], gains

    def scores(self, panel: np.ndarray, merits: np.ndarray, trained: np.ndarray, standing: np.ndarray) -> np.ndarray:
        """Scores that fall with rank: above 1 in the panel, 0 to 1 for the other `trained` genes, and then below 0."""
        scores = np.full(len(self.limits.allowed), np.nan)
        if self.limits.allowed.sum() > len(trained):
            scores[self.limits.allowed] = self.agreement[self.limits.allowed] / 2 - 0.5
        scores[trained] = standing
        scores[panel] = 1 + np.maximum.accumulate(merits[::-1])[::-1] + 1e-9 * np.arange(len(panel), 0, -1)
        return scores
