"""The imaging instruments, and how one slide's two files become an AnnData.

To read another instrument, add it to `INSTRUMENTS`.
"""

from __future__ import annotations

import csv
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._core.extras import require
from .._core.log import info, listed, warn
from .count_tables import UNNAMED, is_note, read_count_table
from .sheets import TITLE_ROWS, TOTALS, find_separator, plain, tidy, warn_of_dates
from .sources import FileKind, has_ending, open_bytes, read_lines, seekable
from .tenx import PROTEIN_TYPE, read_matrix, with_unique_names


@dataclass(frozen=True)
class Instrument:
    vendor: str
    #: A CSV file with cells in rows, or else a matrix in one of 10x's layouts.
    counts_file: FileKind
    cells_file: FileKind
    #: The columns that identify a cell, each with its possible headers. Several are joined by `_`.
    id_columns: tuple[tuple[str, ...], ...]
    position_columns: tuple[str, str]
    unit: str
    #: The way in which y grows, in the vendor's viewer.
    y_axis: Literal["down", "up"]
    #: For each column of `obs` that sums controls, a pattern for their names or their feature type.
    controls: Mapping[str, str]
    #: A pattern for the names of rows that are no cells.
    not_a_cell: str = ""


INSTRUMENTS = (
    Instrument(
        vendor="Xenium",
        counts_file=FileKind(
            "cell_feature_matrix.h5",
            r"(?:cell[-_]feature[-_]matrix.)?matrix(?=[^.]*\.mtx)|cell[-_]feature[-_]matrix",
            (".h5", "", ".mtx", ".tar", ".tgz", ".zip"),
        ),
        cells_file=FileKind("cells.csv.gz (or cells.parquet)", r"(?<![a-z])cells", (".csv", ".parquet")),
        id_columns=(("cell_id",),),
        position_columns=("x_centroid", "y_centroid"),
        unit="µm",
        y_axis="down",
        controls={
            "control_probe_counts": r"Negative Control Probe|NegControlProbe[-_].*|antisense[-_].*",
            "control_codeword_counts": r"Negative Control Codeword|NegControlCodeword[-_].*",
            "genomic_control_counts": r"Genomic Control|Intergenic[-_]Region[-_].*",
            "unassigned_codeword_counts": r"(Unassigned|Blank) Codeword|(UnassignedCodeword[-_]|BLANK_|BLANK-0).*",
            "deprecated_codeword_counts": r"Deprecated Codeword|DeprecatedCodeword[-_].*",
        },
    ),
    Instrument(
        vendor="MERSCOPE",
        counts_file=FileKind("cell_by_gene.csv", "cell[-_]by[-_]gene", (".csv",)),
        cells_file=FileKind("cell_metadata.csv", "cell[-_]metadata", (".csv",)),
        id_columns=(("EntityID", "cell", "cell_id"),),
        position_columns=("center_x", "center_y"),
        unit="µm",
        y_axis="down",
        controls={"blank_counts": r"Blank[-_. ]?\d+"},
    ),
    Instrument(
        vendor="CosMx",
        counts_file=FileKind("exprMat_file.csv", "exprMat[-_]file", (".csv",)),
        cells_file=FileKind("metadata_file.csv", "metadata[-_]file", (".csv",)),
        # Cells are numbered anew in each field of view. Squidpy and Seurat join the two in this order too.
        id_columns=(("cell_ID",), ("fov",)),
        position_columns=("CenterX_global_px", "CenterY_global_px"),
        unit="px",
        y_axis="up",
        controls={
            "negative_probe_counts": r"(Neg.?Prb|Negative)[-_. ]?\d+",
            "system_control_counts": r"(System.?Control|False.?Code)[-_. ]?\d+",
        },
        not_a_cell=r"0_\d+",  # the transcripts that lay in no cell
    ),
)
#: Controls that may hold true signal, and so are no part of `control_counts`.
_NOT_NEGATIVE = {"deprecated_codeword_counts"}
_GENES = r"Gene.?Expression|genes?|m?RNA"
#: The isotype controls and imaging channels of a panel of antibodies.
_OF_ANTIBODIES = re.compile(r"(?i)(Ms|Rb|Rt|Mouse|Rabbit|Rat)[-_. ]?IgG\w*|Channel[-_. ].+")


class Slide(NamedTuple):
    instrument: Instrument
    counts_file: Path
    cells_file: Path


def read_slide(slide: Slide, room: int) -> AnnData:
    """The cells that both files have, with their positions, and the genes apart from all other features."""
    instrument = slide.instrument
    cells = _read_cells(slide.cells_file, instrument)
    if has_ending(slide.counts_file, ".csv", ".csv.gz"):
        measured = _read_counts(slide.counts_file, instrument, room)
    else:
        measured = read_matrix(slide.counts_file, room)
        if not has_ending(slide.counts_file, ".h5", ".h5.gz") and matches(measured.var, PROTEIN_TYPE).any():
            warn(f"{slide.counts_file} does not record by what factor its proteins were multiplied. The .h5 file does.")
    positions = pd.DataFrame({name: _numbers(slide.cells_file, cells, name) for name in instrument.position_columns})
    is_placed = measured.obs_names.isin(positions.index[np.isfinite(positions).all(axis=1)])
    _check_cells(slide, measured.obs_names, cells.index, int(is_placed.sum()))
    if not is_placed.all():
        measured = measured[is_placed].copy()
    measured.obs = cells.loc[measured.obs_names]
    measured.obsm["spatial"] = positions.loc[measured.obs_names].to_numpy(copy=True)
    run = keep_genes(measured, slide.counts_file, instrument.controls)
    run.uns["instrument"] |= {"vendor": instrument.vendor, "unit": instrument.unit, "y_axis": instrument.y_axis}
    return run


def keep_genes(measured: AnnData, source: Path, controls: Mapping[str, str]) -> AnnData:
    """The genes alone. Controls are summed in `obs`, and proteins and all else go in `obsm["other_features"]`."""
    features = measured.var
    is_control = np.zeros(len(features), dtype=bool)
    is_negative = is_control.copy()
    sums = {}
    for column, pattern in controls.items():
        if (found := matches(features, pattern) & ~is_control).any():
            sums[column] = found
            is_control |= found
            is_negative |= found & (column not in _NOT_NEGATIVE)
    is_gene = ~is_control & (matches(features, _GENES) if "feature_types" in features else True)
    if are_antibodies(features.index[is_gene], measured.obs):
        raise ValueError(f"{source} is a run of proteins, whose stains are no counts of genes. Give a run of RNA.")
    if not is_gene.any():
        raise ValueError(f"{source} has no genes, only {listed(features.index, 3)}. Give a run of RNA.")

    run = measured[:, is_gene].copy()
    run.var = with_unique_names(run.var)
    for column, found in ({"transcript_counts": is_gene, "control_counts": is_negative} | sums).items():
        run.obs[column] = measured.X @ found.astype(np.float32)
    if (is_other := ~is_gene & ~is_control).any():
        others = with_unique_names(features[is_other]).index
        run.obsm["other_features"] = pd.DataFrame(measured.X[:, is_other].toarray(), run.obs_names, others)
    run.uns["instrument"] = {"n_genes": run.n_vars, "n_controls": int(is_negative.sum())}
    info(f"read {run.n_obs:,} cells, {run.n_vars:,} genes and {is_control.sum():,} controls from {source}")
    return run


def are_antibodies(names: pd.Index, obs: pd.DataFrame) -> bool:
    """Whether features that pass for genes are a panel of proteins, which CosMx names much like genes."""
    assays = [str(assay).lower() for assay in pd.unique(np.asarray(obs.get("assay_type", [])))]
    return assays == ["protein"] or any(_OF_ANTIBODIES.fullmatch(str(name)) for name in names)


def matches(features: pd.DataFrame, pattern: str) -> np.ndarray:
    """Which features have a name, or a type, that fits the pattern."""
    texts = [features.index, *([features["feature_types"].astype(str)] if "feature_types" in features else [])]
    return np.any([np.asarray(text.str.fullmatch(pattern, case=False), dtype=bool) for text in texts], axis=0)


def _check_cells(slide: Slide, counted: pd.Index, described: pd.Index, n_placed: int) -> None:
    """Refuse files whose cells show them to be of two slides."""
    files = f"{slide.counts_file} and {slide.cells_file.name}"
    if n_placed <= len(counted) / 2:
        raise ValueError(
            f"{files} share only {n_placed:,} of {len(counted):,} cells. The first has ids such as "
            f"{listed(counted[:2])}, and the second {listed(described[:2]) or 'has none'}. Give the files of one slide."
        )
    n_undescribed = np.count_nonzero(~counted.isin(described))
    n_uncounted = np.count_nonzero(~described.isin(counted))
    # Small numbers are ids on every slide, so there they prove nothing, unless one file is a choice from the other.
    if (n_undescribed or n_uncounted) and counted.append(described).str.fullmatch(r"\d{1,9}(_\d+)?").all():
        sizes = pd.concat([_sizes_of_fields(counted), _sizes_of_fields(described)], axis=1).dropna()
        if min(n_undescribed, n_uncounted) > len(counted) / 100 or (sizes.nunique(axis=1) > 1).mean() > 0.5:
            raise ValueError(
                f"{files} number different cells ({len(counted):,} and {len(described):,}), so they are of two "
                "slides, or one is not whole. Give the two files of one slide."
            )
    if n_placed < len(counted) or n_uncounted:
        warn(
            f"{files} do not have the same cells. Left out are {len(counted) - n_placed:,} cells with no position, "
            f"and {n_uncounted:,} with no counts."
        )


def _sizes_of_fields(names: pd.Index) -> pd.Series:
    """How many cells each field of view has, or the whole slide, where they are numbered without a gap."""
    parts = names.to_series().str.partition("_")
    numbers = parts[0].astype(int).groupby(parts[2].to_numpy())
    return numbers.size()[numbers.max() <= numbers.size()]


def _read_counts(path: Path, instrument: Instrument, room: int) -> AnnData:
    table = read_count_table(path, room)
    if (table.counts[:1000].toarray() % 1 > 0).mean() > 0.9:
        raise ValueError(
            f"{path} has a fraction for nearly every cell and gene, as a run of proteins has. Give counts."
        )
    warn_of_dates(path, table.header.names)
    columns = {table.header.corner: table.row_names} | table.notes
    ids = _id_columns(path, list(columns), instrument)
    if (first := table.header.corner) not in ("", *ids) and not is_note(first):
        raise ValueError(f"{path} starts with the column {first!r}. Put the cells' ids first, as the instrument does.")
    names = _cell_names(path, [columns[name] for name in ids])
    measured = AnnData(table.counts, pd.DataFrame(index=names), pd.DataFrame(index=table.header.names))
    is_no_cell = names.str.fullmatch(instrument.not_a_cell)
    return measured[~is_no_cell].copy() if is_no_cell.any() else measured


def _read_cells(path: Path, instrument: Instrument) -> pd.DataFrame:
    """The table of cells, indexed by their names, with columns that an h5ad file can hold."""
    if has_ending(path, ".parquet", ".parquet.gz"):
        require("pyarrow", "datasets")
        try:
            table = pd.read_parquet(seekable(path))
        except ValueError as error:
            raise ValueError(f"{path} cannot be read as a Parquet file: {error}") from error
        table = table.reset_index(drop=table.index.name is None or table.index.name in table)
    else:
        table = _read_csv(path, instrument)
    id_columns = _id_columns(path, list(table), instrument)
    table = table.dropna(subset=id_columns)
    ids = [[value.decode() if isinstance(value, bytes) else str(value) for value in table[name]] for name in id_columns]
    table = table.set_axis(_cell_names(path, ids))
    is_cell = [name.casefold() not in TOTALS and not re.fullmatch(instrument.not_a_cell, name) for name in table.index]
    unwanted = ["", "_index", *(id_columns if len(id_columns) == 1 else [])]
    table = table.loc[is_cell].drop(columns=unwanted, errors="ignore").dropna(axis=1, how="all")
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(str, na_action="ignore").astype("category")
    return table.rename(columns=lambda name: name.replace("/", "_"))  # which would nest it in an h5ad file


def _read_csv(path: Path, instrument: Instrument) -> pd.DataFrame:
    with read_lines(path) as lines:
        top = [line for _, line in islice(lines, TITLE_ROWS)]
    start = next((at for at, line in enumerate(top) if plain(instrument.position_columns[0]) in plain(line)), 0)
    separator = find_separator(top[start:])
    header = [tidy(name) for name in next(csv.reader(top[start:], delimiter=separator, skipinitialspace=True), [])]
    ids = map(header.index, _id_columns(path, header, instrument))
    with open_bytes(path) as file, warnings.catch_warnings():
        warnings.simplefilter("error", pd.errors.ParserWarning)  # about a row that is too long
        try:
            table = pd.read_csv(
                file,
                sep=separator,
                skiprows=start + 1,
                names=range(len(header)),
                index_col=False,
                dtype=dict.fromkeys(ids, str),  # an id of 39 digits is no number
                skipinitialspace=True,
                encoding_errors="backslashreplace",
                low_memory=False,
            )
        except (ValueError, pd.errors.ParserWarning) as error:
            raise ValueError(f"The rows of {path} do not fit its header ({error}). Use the original file.") from error
    table = table.set_axis(header, axis=1)
    return table.loc[:, ~table.columns.duplicated()]


def _id_columns(path: Path, header: Sequence[str], instrument: Instrument) -> list[str]:
    """Ids may have no header. Each time that R or pandas saves such a table, row numbers go in front of them."""
    unnamed = list(takewhile(lambda name: name in ("", "V1") or UNNAMED.fullmatch(name), header))
    spare = unnamed[-1:] if len(instrument.id_columns) == 1 else []
    return [_find_column(path, header, [*headers, *spare]) for headers in instrument.id_columns]


def _find_column(path: Path, header: Sequence[str], wanted: Sequence[str]) -> str:
    """The exact spelling is tried first, since newer CosMx tables have both `cell_ID` and `cell_id`."""
    for name in wanted:
        if found := [one for one in header if one == name] or [one for one in header if plain(one) == plain(name)]:
            return found[0]
    raise ValueError(f"{path} has no column {wanted[0]!r} among [{listed(header)}]. Use the instrument's own file.")


def _cell_names(path: Path, ids: list[list[str]]) -> pd.Index:
    # R writes the number 100000 as 1e+05, which loses nothing.
    ids = [[name.strip().removesuffix(".0") for name in column] for column in ids]
    names = pd.Index(["_".join(row) for row in zip(*ids, strict=True)], dtype=str)
    names = names.str.replace(r"^(\d)e\+05$", r"\g<1>00000", regex=True)
    if len(rounded := names[names.str.fullmatch(r"(?i)\d[.,]?\d*E\+\d+")]):
        raise ValueError(
            f"{path} has cell ids such as {rounded[0]!r}, which a spreadsheet or R took for numbers and rounded. "
            "Use the instrument's own file."
        )
    if names.has_duplicates:
        raise ValueError(
            f"{path} has the cells {listed(names[names.duplicated()].unique(), 3)} more than once. Use the "
            "instrument's own file for each slide: a spreadsheet rounds long ids, and slides repeat short ones."
        )
    return names


def _numbers(path: Path, cells: pd.DataFrame, name: str) -> pd.Series:
    column = cells[_find_column(path, list(cells), [name])]
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    if len(wrong := column[numbers.isna() & column.notna()]):
        raise ValueError(
            f"{path} has {wrong.iloc[0]!r} as the {column.name!r} of cell {wrong.index[0]!r}. "
            "Positions must be numbers with a decimal point. Use the instrument's own file."
        )
    return numbers.astype(float)
