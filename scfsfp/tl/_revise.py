"""Changes to a panel."""

from __future__ import annotations

from dataclasses import replace

from anndata import AnnData

from .._adata.genes import Genes
from .._adata.results import read_result
from .._core.docs import shared_parameters
from .._core.options import Seed, as_seed
from .._fit.fit import fit
from .._fit.request import stored_arguments, stored_settings
from .._fit.revision import read_edits


@shared_parameters
def revise(
    adata: AnnData,
    *,
    drop: Genes | None = None,
    add: Genes | None = None,
    n_top_genes: int | None = None,
    n_added_genes: int | None = None,
    genes: Genes | None = None,
    exclude: Genes | None = None,
    pilot: AnnData | None = None,
    n_components: int | None = None,
    key: str | None = None,
    layer: str | None = None,
    device: str = "auto",
    rng: Seed = None,
    random_state: Seed = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Change a panel: keep the rest of it, fill the free places, and train the model again.

    The fit's constraints and priorities still hold. Free places go to the genes that add most to those that stay,
    or for ICLFS to the next in its ranking. Where the expression budget is short, probe shares are cut if
    `min_probe_share` allows it. Where that is not enough, or places are short, the chosen genes of the lowest rank go.

    Parameters
    ----------
    adata
        The atlas, with a result of :func:`udrn`, :func:`iclfs` or :func:`embed`.
    drop
        Genes to take off the panel. They are not chosen again, in this revision or a later one.
    add
        Genes to put on it. From now on they count as included.
    n_top_genes
        The new size. By default the panel keeps its size, except that `genes`, and the edits of a panel from
        :func:`embed`, are taken as they are.
    n_added_genes
        The new size, as the number of genes on top of the base panel.
    genes
        The whole panel as edited: its genes, or the path of a sheet from :func:`scfsfp.io.write_panel`.
        Genes that are missing from it are dropped, new ones are added, and edited probe sets are kept, even
        past `max_expression`. An order that leaves out the base panel keeps it.
    exclude
        Other genes that must not be chosen.
    pilot
        The pilot run of the fit, which a result does not store. Free places are filled for its cells too.
    n_components
        The dimensions of the map, by default as in the fit. This adds a map to a fit that had none.
    layer
        Where the expression is, if it has moved since the fit.
    rng, random_state
        A seed or a generator, under either name but not both. By default the fit's seed.
    key_added
        A name for the revised result. By default it replaces the result under `key`.

    Returns
    -------
    `None`, or with `copy` the new object. It sets the slots that the fit did, and :func:`scfsfp.get.changes` says
    what changed.

    Examples
    --------
    >>> scfsfp.tl.udrn(adata, 16, labels_key="bulk_labels", include=["LYZ"], exclude=["CD27"])
    >>> scfsfp.tl.revise(adata, drop=["LYZ"], add=["CD27"], n_top_genes=18)
    >>> scfsfp.get.changes(adata)["change"].value_counts().to_dict()
    {'in': 3, 'out': 1}
    """
    result = read_result(adata, key)
    rules, revision = read_edits(
        adata, result, drop=drop, add=add, exclude=exclude, genes=genes, size=n_top_genes, n_added=n_added_genes
    )
    arguments = replace(stored_arguments(adata, result), device=device)
    if rng is not None or random_state is not None:
        arguments = replace(arguments, seed=as_seed(rng, random_state))
    if n_components is not None:
        arguments = replace(arguments, n_components=n_components)
    if layer is not None:
        arguments = replace(arguments, layer=layer, values="auto")
    key_added = result.key if key_added is None else key_added
    return fit(
        adata,
        result.method,
        stored_settings(result),
        rules,
        arguments,
        key_added,
        copy=copy,
        revision=revision,
        pilot=pilot,
    )
