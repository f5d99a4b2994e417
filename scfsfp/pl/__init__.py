"""Plots of a result and of its report card. None of them trains, or changes the AnnData."""

from ._confusion import confusion
from ._dotplot import dotplot
from ._embedding import embedding
from ._gate_trajectories import gate_trajectories
from ._gene_embedding import gene_embedding
from ._norm_ranking import norm_ranking
from ._report_card import report_card
from ._size_curve import size_curve

__all__ = [
    "confusion",
    "dotplot",
    "embedding",
    "gate_trajectories",
    "gene_embedding",
    "norm_ranking",
    "report_card",
    "size_curve",
]
