"""ICLFS's ranking of the genes, and its correction."""

from __future__ import annotations

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from .._adata.genes import as_text
from ._canvas import MAX_VECTOR_MARKS, SMALL, SomeAxes, finish, open_stack
from ._colours import ACCENT, ALERT, BACKGROUND
from ._history import panel_in_history, read_trained
from ._text import lay_out, name_points


def norm_ranking(
    adata: AnnData, *, key: str | None = None, n_names: int = 15, ax: SomeAxes = None, show: bool | None = None
) -> Axes | list[Axes] | None:
    """Draw ICLFS's genes in order of their norm, with the panel and the genes that LGRC replaced.

    Below is each gene's Laplacian score. LGRC replaces genes of high norm whose score is high too, which means
    that they differ between neighbouring cells.

    Parameters
    ----------
    adata
        An object with a result of :func:`scfsfp.tl.iclfs`.
    key
        Which result, if there are several.
    n_names
        The most genes of the panel to name, best first.
    ax
        Two Axes for the upper and the lower plot, or one for the upper alone.
    show
        Whether to show the figure. `None` follows `scanpy.settings.autoshow`.

    Returns
    -------
    `None` if the figure is shown. Otherwise the upper and the lower Axes, or the one that was given.

    Examples
    --------
    >>> scfsfp.tl.iclfs(adata, n_top_genes=16)
    >>> norms, laplacian = scfsfp.pl.norm_ranking(adata, show=False)
    >>> norms.get_legend().get_texts()[1].get_text()
    'Panel (16)'
    """
    result = read_trained(adata, key, ("iclfs",), "norms")
    history, kept = result.history, panel_in_history(result)
    norms = np.asarray(history["norms"])[-1]
    ranks = np.argsort(np.argsort(-norms, kind="stable")) + 1
    replaced = np.flatnonzero(history["replaced"])
    others = np.setdiff1d(np.arange(len(norms)), [*kept, *replaced])
    groups = [
        ("Other genes", others, BACKGROUND, "o", 6),
        ("Panel", kept, ACCENT, "o", 18),
        ("Replaced by LGRC", replaced, ALERT, "X", 12),
    ]

    axes = open_stack(ax, (5.6, 4.8))
    rows = {"Norm of the gene's embedding": norms, "Laplacian score": np.asarray(history["laplacian"])}
    for panel, (title, values) in zip(axes, rows.items(), strict=False):
        for name, genes, colour, marker, size in groups:
            panel.scatter(
                ranks[genes],
                values[genes],
                s=size,
                color=colour,
                marker=marker,
                linewidths=0,
                label=f"{name} ({len(genes):,})",
                rasterized=len(genes) > MAX_VECTOR_MARKS,
            )
        panel.set(ylabel=title, xscale="log")
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.xaxis.set_minor_formatter("")
    axes[-1].set_xlabel("Rank by norm")
    axes[0].legend(loc="lower left", frameon=False, fontsize=SMALL, handletextpad=0.2)
    if len(named := kept[: max(n_names, 0)]):
        lay_out(axes[0])
        names = list(as_text(history["symbols"])[named])
        name_points(axes[0], np.column_stack([ranks, norms])[named], names, beside=True)
    return finish(axes if len(axes) > 1 else axes[0], show)
