"""The methods behind one interface: a problem in, a panel and its map out."""

from __future__ import annotations

from typing import Any

import numpy as np

from .iclfs import fit as iclfs
from .iclfs.settings import Settings as IclfsSettings
from .model import MapModel
from .problem import Problem, Selection
from .udrn import fit as udrn
from .udrn.settings import Settings as UdrnSettings


def solve(method: str, problem: Problem, settings: Any, n_components: int) -> tuple[Selection, MapModel]:
    """`method` is "udrn", "iclfs", or "embed" for a panel that is wholly included."""
    if method == "udrn":
        return udrn.select_and_map(problem, settings, n_components)
    if method == "iclfs":
        selection = iclfs.select(problem, settings)
    else:
        panel = problem.limits.include
        scores = np.full(len(problem.limits.allowed), np.nan)
        scores[panel] = np.arange(len(panel), 0, -1) / len(panel) + 1
        selection = Selection(panel, scores)
    return selection, udrn.learn_map(problem, selection.panel, map_settings(settings), n_components)


def map_settings(settings: UdrnSettings | IclfsSettings) -> UdrnSettings:
    """ICLFS learns no map of the cells, so it borrows UDRN's."""
    return (
        settings
        if isinstance(settings, UdrnSettings)
        else UdrnSettings(max_steps=2 * settings.map_steps, map_share=0.5)
    )
