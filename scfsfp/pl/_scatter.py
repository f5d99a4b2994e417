"""One panel of cells."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from ._canvas import MAX_VECTOR_MARKS, add_colourbar
from ._colours import BACKGROUND
from ._layers import Categories, Numbers
from ._text import add_legend, name_points

LEGEND_ROWS = 26


def draw_plain(ax: Axes, points: np.ndarray, size: float, colour: str) -> None:
    ax.scatter(*points.T, color=colour, **_style(points, size))


def draw_numbers(ax: Axes, points: np.ndarray, size: float, numbers: Numbers, cmap: str) -> None:
    values = numbers.values
    order = np.argsort(np.where(np.isfinite(values), values, -np.inf), kind="stable")  # the highest on top
    drawn = ax.scatter(
        points[order, 0],
        points[order, 1],
        c=values[order],
        cmap=colormaps[cmap].with_extremes(bad=BACKGROUND),
        vmax=numbers.top,
        plotnonfinite=True,
        **_style(points, size),
    )
    add_colourbar(ax, drawn, clipped=numbers.top is not None and numbers.top < values.max())


def draw_categories(ax: Axes, points: np.ndarray, size: float, categories: Categories, legend: str) -> None:
    # Shuffled, so that no type hides another for coming later in the data. Cells with no label lie below.
    order = np.random.default_rng(0).permutation(len(points))
    order = order[np.argsort(categories.codes[order] >= 0, kind="stable")]
    colours = [*categories.colours, BACKGROUND]
    ax.scatter(
        points[order, 0], points[order, 1], c=to_rgba_array(colours)[categories.codes[order]], **_style(points, size)
    )
    if names := legend_names(categories, legend):
        dots = [Line2D([], [], marker="o", markersize=4, linestyle="", color=colour) for colour in colours]
        add_legend(ax, dots[: len(names)], names, LEGEND_ROWS)


def legend_names(categories: Categories, legend: str) -> list[str]:
    if legend in ("on data", "none"):
        return []
    names = [f"{n}  {name}" if legend == "numbered" else name for n, name in enumerate(categories.names, 1)]
    return names + ["(no label)"] * bool((categories.codes < 0).any())


def name_categories(ax: Axes, points: np.ndarray, categories: Categories, legend: str) -> None:
    """Write each category's name or number on one of its own cells, where they are densest."""
    placed = np.where(np.isfinite(points).all(axis=1), categories.codes, -1)
    if len(codes := np.unique(placed[placed >= 0])):
        names = [str(code + 1) if legend == "numbered" else categories.names[code] for code in codes]
        name_points(ax, np.array([_densest(points[placed == code]) for code in codes]), names, beside=False)


def _densest(points: np.ndarray) -> np.ndarray:
    """The median would lie between the parts of a type that the map splits."""
    some = points[:: len(points) // 300 + 1]
    return some[np.median(np.linalg.norm(some[:, None] - some, axis=2), axis=1).argmin()]


def _style(points: np.ndarray, size: float) -> dict[str, Any]:
    return {"s": size, "linewidths": 0, "rasterized": len(points) > MAX_VECTOR_MARKS}
