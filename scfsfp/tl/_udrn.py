"""UDRN and S-UDRN on an AnnData."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from .._adata.genes import Genes
from .._adata.params import Arguments
from .._adata.rules import read_rules
from .._adata.slots import check_anndata
from .._core.docs import shared_parameters
from .._core.options import DEFAULT_SEED, Seed, as_seed, resolve_settings
from .._core.scale import Values
from .._design.constraints import Constraints
from .._design.priorities import Priorities
from .._fit.fit import fit
from .._nn.udrn.settings import RECIPES


@shared_parameters
def udrn(
    adata: AnnData,
    n_top_genes: int = 64,
    *,
    labels_key: str | Sequence[str] | None = None,
    pilot: AnnData | None = None,
    layer: str | None = None,
    values: Values = "auto",
    mask_var: str | np.ndarray | None = None,
    neighbors_key: str | None = None,
    use_rep: str | None = None,
    include: Genes | None = None,
    exclude: Genes | None = None,
    gene_symbols: str | None = None,
    batch_key: str | None = None,
    constraints: Constraints | None = None,
    priorities: Priorities | None = None,
    n_components: int = 2,
    recipe: str = "default",
    max_steps: int | None = None,
    batch_size: int | None = None,
    options: Mapping[str, Any] | None = None,
    device: str = "auto",
    rng: Seed = DEFAULT_SEED,
    random_state: Seed = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Choose a gene panel, and learn a map of the cells from those genes alone.

    A gate on each candidate gene is trained with the network, and closed until the panel is left.
    Raw counts need no preprocessing. The matrix may be dense, sparse, backed, zarr or dask.

    Parameters
    ----------
    adata
        The atlas.
    labels_key
        A column of `obs` with cell types, which makes this S-UDRN. Cells with a missing label are used unlabelled.
        With a list of columns, such as lineage, type and state, the panel serves each of them.
    pilot
        A run from the kind of instrument that the panel is for, such as a section on a wide panel. It needs counts, in
        `X` or in `layers["counts"]`, and no labels. The panel then serves the structure that the pilot really shows,
        and the atlas's types too. Genes that the pilot lacks stay eligible, and :func:`scfsfp.get.panel` marks them.
    recipe
        `"default"`, or `"paper"` for the published method, which is much slower.
    max_steps, batch_size
        The number of steps that close the gates, and the cells in each. By default there are more steps for more
        types. The map takes no more steps than `max_steps`. In the paper recipe, `max_steps` covers both.

    Returns
    -------
    `None`, or with `copy` the new object. These are set once training has succeeded:

    `var["udrn_selected"]`
        Whether the gene is on the panel.
    `var["udrn_rank"]`, `var["udrn_score"]`
        Rank 1 and the highest score are best. Both are NaN for a gene that was no candidate.
    `obsm["X_udrn"]`, `obsm["X_udrn_latent"]`
        The map, and the wider embedding behind it.
    `var["udrn_ruled_out"]`
        If any rule removed genes: which one, for each gene.
    `obs["udrn_cluster"]`
        Without labels: the clusters that the reasons speak of.
    `uns["udrn"]`
        The parameters, the training history, the reasons for each gene, and the model.

    Examples
    --------
    >>> scfsfp.tl.udrn(adata, n_top_genes=16, labels_key="bulk_labels")
    >>> int(adata.var["udrn_selected"].sum()), adata.obsm["X_udrn"].shape
    (16, (700, 2))
    """
    check_anndata(adata)
    settings = resolve_settings(RECIPES, recipe, options, max_steps=max_steps, batch_size=batch_size)
    rules = read_rules(adata, n_top_genes, mask_var, include, exclude, gene_symbols, constraints)
    arguments = Arguments(
        recipe=recipe,
        labels_key=labels_key,
        layer=layer,
        values=values,
        neighbors_key=neighbors_key,
        use_rep=use_rep,
        gene_symbols=gene_symbols,
        batch_key=batch_key,
        priorities=priorities,
        n_components=n_components,
        device=device,
        seed=as_seed(rng, random_state),
    )
    return fit(adata, "udrn", settings, rules, arguments, key_added, copy=copy, pilot=pilot)
