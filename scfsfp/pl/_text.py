"""The user's names on a plot. Matplotlib would typeset `$x$`, and leave `_x` out of a legend."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.legend import Legend
from matplotlib.patheffects import withStroke

from ._canvas import MEDIUM, SMALL

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
#: Inches for a character, and for a line, at the small size.
CHARACTER, LINE = 0.06, 0.135

_TURNS = np.exp(2j * np.pi * np.arange(12) / 12 + 0.5j * np.pi)
#: Where to try a name, in points from its mark, nearest first.
_OFFSETS = np.concatenate([[0], *(radius * _TURNS for radius in range(10, 67, 7))])


def width_of(names: Iterable[str]) -> float:
    """About how many inches the longest name takes."""
    return CHARACTER * max((len(line) for name in names for line in name.splitlines()), default=0)


def in_natural_order(names: Iterable[str]) -> list[str]:
    """With "Int2" before "Int10"."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold()))


def set_title(ax: Axes, title: str) -> None:
    ax.set_title(title, fontsize=MEDIUM, **PLAIN)


def name_ticks(axis: Axis, names: Sequence[str], rotation: float = 0) -> None:
    axis.set_ticks(range(len(names)), names, fontsize=SMALL, rotation=rotation, **PLAIN)
    axis.set_tick_params(length=0)


def legend_width(names: Sequence[str], n_rows: int) -> float:
    return math.ceil(len(names) / n_rows) * (width_of(names) + 0.3)


def add_legend(ax: Axes, handles: Sequence[Artist], names: Sequence[str], n_rows: int, title: str = "") -> Legend:
    """A legend to the right of the axes, in as many columns as it takes."""
    legend = ax.legend(
        handles,
        [""] * len(names),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        ncols=max(math.ceil(len(names) / n_rows), 1),
        title=title,
        alignment="left",
        frameon=False,
        fontsize=SMALL,
        title_fontsize=SMALL,
        borderaxespad=0,
        columnspacing=0.9,
        handlelength=1.2,
        handletextpad=0.4,
        labelspacing=0.3,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)
    return legend


def name_points(ax: Axes, points: np.ndarray, names: Sequence[str], *, beside: bool) -> None:
    """Write each name on or beside its point, clear of the names before it. Call it once the figure is laid out."""
    to_points = 72 / ax.figure.dpi
    marks, (low, high) = ax.transData.transform(points) * to_points, ax.bbox.get_points() * to_points
    # Boxes as centres and half sizes. Marks that are named from the side must stay in view.
    centres, halves = (marks, np.full(marks.shape, 2.0)) if beside else np.empty((2, 0, 2))
    offsets = np.column_stack([_OFFSETS.real, _OFFSETS.imag])
    for point, mark, name in zip(points, marks, names, strict=True):
        half = np.array([38 * width_of([name]) + 2.5, SMALL / 2 + 0.5])
        tries = mark + offsets
        overlaps = (half + halves - np.abs(tries[:, None] - centres)).clip(min=0).prod(axis=2).sum(axis=1)
        outside = ((tries - half < low) | (tries + half > high)).any(axis=1)
        offset = offsets[np.argmin(overlaps + 1000 * outside)]
        centres, halves = np.vstack([centres, mark + offset]), np.vstack([halves, half])
        leader = {"arrowstyle": "-", "linewidth": 0.4, "color": "0.3", "shrinkA": 0, "shrinkB": 1}
        ax.annotate(
            name,
            point,
            offset,
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=SMALL,
            path_effects=[withStroke(linewidth=2, foreground="white")],
            bbox={"pad": 0, "visible": False},
            arrowprops=leader if offset.any() else None,
            **PLAIN,
        ).set_in_layout(False)


def lay_out(ax: Axes) -> None:
    """Settle the sizes and limits of the axes, which `name_points` measures against."""
    ax.figure.figure.draw_without_rendering()
