"""Which of an AnnData's features are genes, what it calls them, and the way from names to columns."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core import log, names
from .._files.gene_lists import read_genes
from .._files.instruments import are_antibodies
from .slots import column, in_memory

_TYPE_COLUMNS = ("feature_types", "feature_type", "feature_biotype", "modality")
_GENE = re.compile(r"gene[ _.]?expression|genes?|gex|m?rna", re.IGNORECASE)
_NO_GENE = re.compile(
    r".*(antibody|antigen|crispr|guide|multiplexing|hashtag|control|codeword|blank|spike).*"
    r"|adt|hto|protein([ _]expression)?|peaks|atac",
    re.IGNORECASE,
)
#: The names of the instruments' control probes, for an object that has lost its column of types.
_CONTROL = re.compile(
    r"(NegControl|Unassigned|Deprecated)(Probe|Codeword)_|(NegPrb|Negative|SystemControl|BLANK_|Blank-)\d"
)
#: An object with more features has genes beside any antibodies, as CITE-seq does.
MOST_ANTIBODIES = 200


def gene_mask(adata: AnnData) -> np.ndarray:
    """The features that make up a cell's profile: its genes, or all features in an object that has no genes."""
    is_gene = are_genes(adata)
    return is_gene if is_gene.any() else ~is_gene


def are_genes(adata: AnnData) -> np.ndarray:
    """False for proteins, guides, peaks and controls."""
    is_gene = np.array([not _CONTROL.match(name) for name in map(str, adata.var_names)], dtype=bool)
    for key in adata.var:
        if str(key).casefold() in _TYPE_COLUMNS:
            kinds = [kind for kind in adata.var[key].dropna().unique() if str(kind).strip()]
            others = [kind for kind in kinds if not _GENE.fullmatch(str(kind).strip())]
            if len(others) == len(kinds):  # the column may list biotypes, as CELLxGENE's does
                others = [kind for kind in others if _NO_GENE.fullmatch(str(kind).strip())]
            is_gene &= ~adata.var[key].isin(others).to_numpy()
    if is_gene.sum() <= MOST_ANTIBODIES and are_antibodies(adata.var_names[is_gene], adata.obs):
        is_gene[:] = False
    return is_gene


_SYMBOL_COLUMNS = (
    *("feature_name", "gene_symbols", "gene_symbol", "symbol", "symbols", "gene_name", "gene_names"),
    *("features", "_index", "gene", "genes", "gene_short_name", "name"),
)
#: Whole numbers beyond this are ids, such as NCBI's, and no row numbers.
_LAST_ROW = 100_000
#: An object with this many genes was not cut to a panel, or to its variable genes.
_TRANSCRIPTOME = 10_000


def as_text(values: Iterable[object]) -> np.ndarray:
    """Python strings, with an empty one for a missing value. The text "nan" is a name like any other."""
    series = pd.Series(np.asarray(values, dtype=object), dtype=object)
    return np.array([str(value) for value in series.where(series.notna(), "")], dtype=object)


def gene_names(adata: AnnData, gene_symbols: str | None = None) -> np.ndarray:
    """`var_names` or the column `gene_symbols`. Row numbers give way to names, if the object has any."""
    if gene_symbols is not None:
        return as_text(column(adata, "var", gene_symbols, "gene_symbols"))
    return next(iter(name_columns(adata, only_first=True).values()))


def read_gene_names(adata: AnnData, gene_symbols: str | None = None) -> names.GeneNames:
    """Each gene's name, its symbol (or else its name), and its Ensembl id without a version (or else nothing)."""
    held = name_columns(adata)
    source, own = next(iter(held.items()))
    if is_numbered := are_row_numbers(as_text(adata.var_names)):
        source = source if gene_symbols is None else f"`var[{gene_symbols!r}]`"
    symbols = own
    if gene_symbols is None and _are_ids(own):
        gene_symbols = _symbol_column(adata.var)
    if gene_symbols is not None:
        symbols = np.where((given := gene_names(adata, gene_symbols)) == "", own, given)
    if is_numbered and source != "`var_names`":
        log.info(f"    `var_names` are row numbers, so genes are named by {source}")
        own = symbols
    ids = next(filter(_are_ids, held.values()), [""] * len(own))
    return names.GeneNames(own, symbols, as_text([names.ensembl_id(name) for name in ids]))


def name_columns(adata: AnnData, *, only_first: bool = False) -> dict[str, np.ndarray]:
    """The genes' names, then the other text columns whose values mostly differ from gene to gene."""
    own = as_text(adata.var_names)
    if not are_row_numbers(own):
        return {"`var_names`": own} | ({} if only_first else _text_columns(adata.var, "var"))
    found = _text_columns(adata.var, "var") or _raw_columns(adata, own)
    return {source: np.where(text == "", own, text) for source, text in found.items()} or {"`var_names`": own}


def are_row_numbers(spelled: Sequence[str] | np.ndarray) -> bool:
    """Whether these are the `0, 1, 2` that stand in for the names that a converter lost."""
    last = max(_LAST_ROW, len(spelled))
    return len(spelled) > 0 and all(name.isdecimal() and int(name) <= last for name in spelled)


def _text_columns(table: pd.DataFrame, slot: str) -> dict[str, np.ndarray]:
    """Those that are named like symbols come first, and descriptions last."""
    found = {}
    symbols = _symbol_column(table)
    for key, values in table.select_dtypes(exclude=["number", "bool"]).items():
        text = as_text(values)
        given = text[text != ""]
        if len(set(given)) > len(given) / 2 and not are_row_numbers(given):
            found[key] = text
    order = sorted(found, key=lambda key: (key != symbols, " " in max(found[key][:1], default="")))
    return {f"`{slot}[{key!r}]`": found[key] for key in order}


def _raw_columns(adata: AnnData, numbers: np.ndarray) -> dict[str, np.ndarray]:
    if adata.raw is None:
        return {}
    raw_names = as_text(adata.raw.var_names)
    is_numbered = are_row_numbers(raw_names)
    found = _text_columns(in_memory(adata.raw.var), "raw.var") if is_numbered else {"`raw.var_names`": raw_names}
    rows = pd.Index(as_text(range(len(raw_names))) if not is_numbered else raw_names).get_indexer_for(numbers)
    # Fewer genes with only low numbers were numbered on their own, and are not the first of `raw`.
    counts_anew = len(numbers) != len(raw_names) and rows.max() < max(len(numbers), len(raw_names) / 2)
    if found and (counts_anew or len(rows) != len(numbers) or (rows < 0).any()):
        raise ValueError(
            f"`var_names` are row numbers. The names in {next(iter(found))} are for {len(raw_names):,} genes, and do "
            f"not say which these {len(numbers):,} are. Pass `adata.raw.to_adata()`, or set `var_names` to the symbols."
        )
    return {source: text[rows] for source, text in found.items()}


def _symbol_column(table: pd.DataFrame) -> str | None:
    keys = {str(key).casefold(): key for key in table.select_dtypes(exclude=["number", "bool"])}
    return next((keys[key] for key in _SYMBOL_COLUMNS if key in keys and not _are_ids(as_text(table[keys[key]]))), None)


def _are_ids(spelled: np.ndarray) -> bool:
    some = [name for name in spelled[:: len(spelled) // 100 + 1] if name]
    return sum(bool(names.ensembl_id(name)) for name in some) > len(some) / 2


Genes: TypeAlias = "str | Iterable[str] | os.PathLike[str]"


class Found(NamedTuple):
    #: As they were asked for.
    names: np.ndarray
    #: -1 for a gene that is absent.
    positions: np.ndarray

    @property
    def columns(self) -> np.ndarray:
        """Where the genes that were found are, in the list's order and each once."""
        return pd.unique(self.positions[self.positions >= 0])

    @property
    def absent(self) -> list[str]:
        return list(self.names[self.positions < 0])


def listed_genes(genes: Genes) -> list[str]:
    """A list of names from one name, several, or a `Path` to a file of them. Each is kept once."""
    if isinstance(genes, os.PathLike):
        return read_genes(genes)
    if isinstance(genes, set | frozenset):  # whose order changes from one run of Python to the next
        return sorted(map(str, genes))
    if isinstance(genes, pd.DataFrame) or not isinstance(genes, Iterable):
        raise TypeError(f"Genes must be given as a list of names, such as a table's index, not {type(genes).__name__}.")
    return list(dict.fromkeys(map(str, [genes] if isinstance(genes, str) else genes)))


class Matched(NamedTuple):
    positions: np.ndarray
    #: For each wanted name that stands for several of the object's genes, their columns. The first is its position.
    members: dict[int, tuple[int, ...]]
    #: The wanted names that the object has twice, so that nothing tells the two apart.
    repeated: list[str]


def match_genes(
    adata: AnnData,
    wanted: Sequence[np.ndarray],
    gene_symbols: str | None = None,
    *,
    other_features: Collection[str] | None = None,
    one_to_one: bool = False,
) -> Matched:
    """Find genes, given in one or more spellings, in an object. Every list, panel and query is matched here.

    A protein is often named like its gene, so a feature that is no gene answers to its exact name alone. Where it
    is known which of the wanted are no genes, pass those as `other_features`: the two kinds are then never paired.
    """
    offered = spellings(adata, gene_symbols)
    own = next(iter(offered.values()))
    is_gene = gene_mask(adata) if other_features is None else are_genes(adata)
    genes = {source: list(np.where(is_gene, held, "")) for source, held in offered.items()}
    positions, ambiguous, routes = names.match([list(spelled) for spelled in wanted], genes, one_to_one=one_to_one)

    others = dict(zip(own[~is_gene], np.flatnonzero(~is_gene), strict=True))
    if other_features is None:
        other_features = set(others) - set(own[is_gene])
    for gene in np.flatnonzero(pd.Index(wanted[0]).isin(other_features)).tolist():
        positions[gene] = others.get(wanted[0][gene], -1)
        ambiguous.pop(gene, None)
    if routes:
        pairs = [(name, own[at]) for name, at in zip(wanted[0], positions, strict=True) if at >= 0]
        respelled = [f"{name} as {spelled}" for name, spelled in pairs if name != spelled]
        log.info(f"    matched genes through {'; '.join(routes)}: {log.listed(respelled)}")

    # Two old symbols of one of the object's genes are not told apart by it, and neither is found.
    is_twin = pd.Index(wanted[0]).duplicated(keep=False)
    ambiguous = {gene: places for gene, places in ambiguous.items() if len(places) > 1 or is_twin[gene]}
    stored = gene_names(adata)  # making these unique is no cure for a symbol that repeats in another column
    repeated = [gene for gene, places in ambiguous.items() if len({names.plain(stored[at]) for at in places}) == 1]
    members = ambiguous | _members_of_probes(wanted[0], positions, genes)
    positions[list(members)] = -1
    taken = set(positions.tolist())
    summed = {}
    for gene, places in members.items():
        if free := [place for place in places if place not in taken]:
            positions[gene] = free[0]
            taken.add(free[0])
            summed[gene] = tuple(dict.fromkeys([free[0], *places]))
    return Matched(positions, summed, list(wanted[0][repeated]))


def _members_of_probes(wanted: np.ndarray, positions: np.ndarray, genes: dict[str, list[str]]) -> dict[int, list[int]]:
    """The columns of the probes for several genes that the object does not have under their own name.

    The first gene does not stand in for the others, unless they were left out of a whole transcriptome as undetected.
    """
    probes = {}
    for gene, name in enumerate(wanted):
        at = positions[gene]
        if (members := names.probe_members(name)) and not (
            at >= 0 and any(names.plain(held[at]) == names.plain(name) for held in genes.values())
        ):
            probes[gene] = members
    spelled = list(dict.fromkeys(name for members in probes.values() for member in members for name in member))
    places = dict(zip(spelled, names.match([spelled], genes, one_to_one=False).positions.tolist(), strict=True))
    has_all_genes = len(next(iter(genes.values()))) >= _TRANSCRIPTOME
    found = {}
    for gene, members in probes.items():
        columns = [next((places[name] for name in member if places[name] >= 0), -1) for member in members]
        present = [column for column in dict.fromkeys(columns) if column >= 0]
        if "." not in wanted[gene]:
            found[gene] = present if has_all_genes or present != columns[:1] else []
        elif len(present) == len(members) and members[0][0] not in wanted:  # or the dot may mark a copy, as in TBCE.1
            found[gene] = present
    return found


def find_genes(adata: AnnData, genes: Genes | None, argument: str, gene_symbols: str | None = None) -> Found:
    """The one gene that each of the user's names stands for. A name for several genes counts as absent."""
    found, members = _find(adata, genes, argument, gene_symbols)
    if members:
        several = describe_sums(found.names, members, gene_names(adata, gene_symbols))
        log.warn(f"`{argument}` has names that stand for several genes: {several}. Name each of them instead.")
        found.positions[list(members)] = -1
    return found


def locate(adata: AnnData, genes: Genes | None, argument: str, gene_symbols: str | None = None) -> np.ndarray:
    """The positions of genes that must all be there. A name for several genes gives each of them."""
    found, members = _find(adata, genes, argument, gene_symbols)
    if found.absent:
        raise ValueError(describe_absent(adata, genes, found, argument, gene_symbols))
    columns = [column for gene, at in enumerate(found.positions) for column in members.get(gene, [at])]
    return pd.unique(np.array(columns, dtype=int))


def describe_sums(wanted: np.ndarray, members: Mapping[int, tuple[int, ...]], own: np.ndarray) -> str:
    return "; ".join(f"{wanted[gene]} = {' + '.join(own[list(places)])}" for gene, places in members.items())


def describe_absent(adata: AnnData, genes: object, found: Found, argument: str, gene_symbols: str | None) -> str:
    where, known = next(iter(spellings(adata, gene_symbols).items()))
    hint = ""
    if isinstance(genes, str) and genes.lower().endswith((".csv", ".tsv", ".txt", ".xlsx")):
        hint = f" To read a file, pass `scfsfp.io.read_genes({genes!r})`."
    elif adata.raw is not None and (n_in_raw := adata.raw.var_names.isin(found.absent).sum()):
        hint = f" `raw` has {n_in_raw} of them: pass `adata.raw.to_adata()`."
    elif not len(found.columns):
        hint = f" The genes there have names such as {log.listed(known[:3])}."
    return (
        f"`{argument}` has {len(found.absent)} of {len(found.names)} genes that are not in {where}: "
        f"{names.with_near_matches(found.absent, list(known))}.{hint}"
    )


def _find(
    adata: AnnData, genes: Genes | None, argument: str, gene_symbols: str | None
) -> tuple[Found, dict[int, tuple[int, ...]]]:
    wanted = as_text([] if genes is None else listed_genes(genes))
    positions, members, repeated = match_genes(adata, [wanted], gene_symbols)
    if repeated:
        raise ValueError(
            f"`{argument}` is ambiguous: the data has {log.listed(repeated)} more than once. Make the names unique, "
            "for example with `adata.var_names_make_unique()`, and spell them as they are there."
        )
    return Found(wanted, positions), members


def spellings(adata: AnnData, gene_symbols: str | None) -> dict[str, np.ndarray]:
    """The columns of names to look in, in order."""
    first = {} if gene_symbols is None else {f"`var[{gene_symbols!r}]`": gene_names(adata, gene_symbols)}
    return first | name_columns(adata)
