"""From a stored result and the user's edits to the rules of its revision."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata.genes import Genes, listed_genes, locate, read_gene_names
from .._adata.results import Result, panel_columns, read_gene_embedding, read_ranks, read_ruled_out
from .._adata.rules import read_given_panel
from .._core import log
from .._core.names import looks_like_date, with_near_matches, with_probes
from .._core.options import whole_number
from .._design.constraints import Assay
from .._design.families import in_families
from .._design.method_interface import Selection
from .._design.rules import BASE_PANEL, Rules
from .request import Revision, probe_shares, stored_arguments, stored_rules

#: A share that a spreadsheet has rounded, such as 0.38 for 3 sets of 8, is this close to a whole number of sets.
ROUNDING = 0.05


def read_edits(
    adata: AnnData,
    result: Result,
    *,
    drop: Genes | None,
    add: Genes | None,
    exclude: Genes | None,
    genes: Genes | None,
    size: int | None,
    n_added: int | None,
) -> tuple[Rules, Revision]:
    rules = stored_rules(adata, result)
    panel = panel_columns(adata, result)
    symbols = stored_arguments(adata, result).gene_symbols
    absent = {gene.name for gene in rules.absent}
    to_drop = [] if drop is None else listed_genes(drop)
    to_add = [] if add is None else listed_genes(add)
    dropped = locate(adata, [name for name in to_drop if name not in absent], "drop", symbols)
    added = locate(adata, [name for name in to_add if name not in absent], "add", symbols)
    summed = [at for probe in rules.probes for at in probe.columns]
    if len(strangers := dropped[~np.isin(dropped, [*panel, *summed])]):
        raise ValueError(
            f"`drop` has {_listed(rules, strangers)}, which the panel does not. To keep a gene from being chosen, "
            "pass it as `exclude`."
        )
    if genes is not None:
        rules, on_sheet = _from_sheet(adata, result, rules, genes, symbols)
        dropped = np.union1d(dropped, panel[~np.isin(panel, on_sheet)])
        added = pd.unique(np.concatenate([on_sheet[~np.isin(on_sheet, panel)], added]))
    barred = np.union1d(dropped, locate(adata, exclude, "exclude", symbols))
    if len(both := added[np.isin(added, barred)]):
        raise ValueError(f"The revision both adds and removes {_listed(rules, both)}. Keep one of the two.")
    _check_added(adata, result, rules, added[~np.isin(added, panel)], symbols)

    kept = panel[~np.isin(panel, barred)]
    rules = replace(
        rules,
        include=pd.unique(np.concatenate([rules.include[~np.isin(rules.include, barred)], added])),
        base=rules.base[~np.isin(rules.base, barred)],
        absent=[gene for gene in rules.absent if gene.name not in to_drop],
        fixed_shares={gene: share for gene, share in rules.fixed_shares.items() if gene not in barred},
    )
    if n_added is not None:
        if size is not None or not result.params.base_panel:
            raise ValueError("`n_added_genes` takes the place of `n_top_genes`, for a fit that had a `base_panel`.")
        total = rules.n_base + whole_number("n_added_genes", n_added)
    elif size is not None:
        total = whole_number("n_top_genes", size)
    elif genes is not None or result.method is None:
        total = len(np.union1d(kept, added)) + len(rules.absent)
    else:
        total = result.params.n_top_genes
    rules = replace(rules, size=total - len(rules.absent))
    if result.method is None:  # no rule and no wish takes a place from a given gene
        staying = kept[~np.isin(kept, rules.include)][: max(rules.size - len(rules.include), 0)]
        rules = replace(rules, include=np.concatenate([rules.include, staying]))
    if len(barred):
        rules = rules.narrowed("exclude", rules.masks.get("exclude", True) & ~np.isin(np.arange(adata.n_vars), barred))
    rules.candidates()
    earlier = _earlier(adata, result, panel)
    return rules, Revision(result=result, selection=earlier, kept=kept, added=added, dropped=np.setdiff1d(panel, kept))


def _from_sheet(
    adata: AnnData, result: Result, rules: Rules, genes: Genes, symbols: str | None
) -> tuple[Rules, np.ndarray]:
    """The sheet's genes; and the rules with its absent genes, and with the probe sets that it changed."""
    given = read_given_panel(adata, genes, "genes", symbols)
    if given.found_by_id:
        log.warn(
            f"The data has no {log.listed(given.found_by_id)}, so the Ensembl ids beside them in `genes` were used. "
            "If you typed such a name over another gene's, correct it or clear its id."
        )
    assay = rules.constraints.chemistry
    shares = dict(zip(panel_columns(adata, result).tolist(), probe_shares(result), strict=True))
    known = {spelling: gene for gene in rules.absent for spelling in (gene.name, gene.ensembl_id) if spelling}
    absent = {}
    edited = {}
    own = read_gene_names(adata, symbols)
    stored = with_probes(own, rules.probes).symbols
    for name, row in zip(given.sheet.index, given.sheet.to_dict("records"), strict=True):
        if (column := row["column"]) >= 0:
            if column in shares:
                _check_symbol(name, row.get("shown_symbol", ""), stored[column])
            if share := _edited_share(name, row, shares.get(column), assay, on_base=column in rules.base):
                edited[column] = share
        elif gene := known.get(name) or known.get(row["ensembl_id"]):
            share = _edited_share(name, row, gene.probe_share, assay, on_base=gene.reason == BASE_PANEL)
            absent[gene.name] = gene._replace(probe_share=share or gene.probe_share)
        else:
            unknown = [name for name, *ids in given.absent(assay, "") if name not in known and ids[0] not in known]
            raise ValueError(
                f"`genes` adds genes that the data lacks: {with_near_matches(unknown, list(own.symbols))}."
            )

    on_sheet = given.columns
    # The table has the whole panel, but the order lists only what is added to a base panel.
    if "probe_share" not in given.sheet and np.isin(rules.base, on_sheet).sum() < len(rules.base) / 2:
        on_sheet = np.concatenate([rules.base, on_sheet])
        absent |= {gene.name: gene for gene in rules.absent if gene.reason == BASE_PANEL}
    # A gene whose probe sets the user has set counts as included, so that no limit drops it.
    include = pd.unique(np.array([*rules.include, *edited], dtype=int))
    fixed_shares = {**rules.fixed_shares, **edited}
    probes = list(dict.fromkeys([*rules.probes, *given.probes]))
    absent_genes = list(absent.values())
    return replace(rules, include=include, absent=absent_genes, fixed_shares=fixed_shares, probes=probes), on_sheet


def _edited_share(name: str, row: dict, before: float | None, assay: Assay, *, on_base: bool) -> float | None:
    """The share of probe sets that a row of a sheet asks for, if it is not as `before`, which a new gene lacks."""
    usual = assay.usual_sets
    stated = [row.get("probe_sets", np.nan), row.get("probe_share", np.nan) * usual]
    if before is not None and not on_base and "probe_sets" in row and np.isnan(stated).all():
        stated = [usual]  # in an order, an empty field is the usual number
    unedited = [] if before is None else [before * usual, round(before * usual)]
    asked = [sets for sets in stated if not np.isnan(sets) and all(abs(sets - old) > ROUNDING for old in unedited)]
    if not asked:
        return None
    sets = round(asked[0])
    if not sets or max(abs(sets - each) for each in asked) > ROUNDING:
        raise ValueError(
            f"`genes` gives {name} {' and '.join(f'{each:.3g}' for each in asked)} probe sets, where `probe_share` "
            f"counts as a share of {usual}. Give one whole number, in `probe_sets`."
        )
    if sets > assay.most_sets:
        log.warn(f"{name} now has {sets} probe sets, but an order for {assay.title} takes at most {assay.most_sets}.")
    elif on_base:
        log.warn(
            f"{name} now has {sets} probe sets, but the vendor's base panel comes as it is, and the order lists "
            "only what is added. To order the whole panel from scratch, write it with `with_base=True`."
        )
    return sets / usual


def _check_added(adata: AnnData, result: Result, rules: Rules, added: np.ndarray, symbols: str | None) -> None:
    """`add` overrides `mask_var`, `exclude` and the blocklist, which were preferences, but not the constraints."""
    ruled_out = read_ruled_out(adata, result)[added]
    in_family = in_families(list(read_gene_names(adata, symbols).symbols[added]), rules.constraints.exclude_families)
    for rule, broken in {"exclude_families": in_family, "probeable": ruled_out == "probeable"}.items():
        if broken.any():
            raise ValueError(
                f"The revision adds {_listed(rules, added[broken])}, which the fit's `{rule}` rules out. "
                f"Leave them out, or fit again with `{rule}` relaxed."
            )
    doubtful = added[np.isnan(read_ranks(adata, result)[added]) & (ruled_out == "")]
    if "probeable" in result.params.rules and len(doubtful):
        log.warn(f"The result does not say whether {_listed(rules, doubtful)} can be probed. Check the vendor's list.")


def _earlier(adata: AnnData, result: Result, panel: np.ndarray) -> Selection:
    """Its scores are made from its ranks where `var` has lost them."""
    scores = np.array(adata.var.get(f"{result.key}_score", 1 / (1 + read_ranks(adata, result))), dtype=float)
    scores[panel] = result.reasons["scores"]
    if result.key not in adata.varm:
        return Selection(panel, scores)
    return Selection(panel, scores, np.arange(adata.n_vars), gene_embedding=read_gene_embedding(adata, result))


def _listed(rules: Rules, genes: np.ndarray) -> str:
    return log.listed(rules.names[gene] for gene in genes)


def _check_symbol(name: str, written: str, symbol: str) -> None:
    """A row is known by its `gene`, so a symbol that was typed over would be an edit that is lost."""
    if written.upper() not in ("", name.upper(), symbol.upper()) and not looks_like_date(written):
        raise ValueError(
            f"`genes` has the symbol {written!r} beside {name!r}, which is {symbol!r}. "
            "To swap the gene, delete its row, and add one that has only the new symbol."
        )
