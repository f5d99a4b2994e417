"""Mocks in the shape of each vendor's files, with the traps that the real ones have."""

import gzip
import shutil
import zipfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from vendor_files import write_10x_folder, write_10x_h5

from scfsfp._files.atlas import format_of
from scfsfp.io import read_run

COUNTS = np.array([[3, 0, 12, 1, 0], [0, 5, 0, 0, 2], [7, 1, 0, 1, 1]])  # three genes, then two controls
GENES = ["NEGR1", "Lyz1/2", "MAX"]
POSITIONS = np.array([[1.5, 10], [2.5, 20], [3.5, 30]])
IDS = {
    "xenium": ["aaaaaaab-1", "aaaaaaac-1", "aaaaaaad-1"],
    "merscope": [f"{10**38 + at}" for at in range(3)],
    "cosmx": ["1_1", "2_1", "1_2"],
}


def xenium(folder, ids=IDS["xenium"], write=write_10x_h5, name="cell_feature_matrix.h5"):
    types = ["Gene Expression"] * 3 + ["Negative Control Probe", "Unassigned Codeword"]
    write(folder / name, COUNTS, ids, [*GENES, "NegControlProbe_00042", "UnassignedCodeword_0001"], types)
    cells = pd.DataFrame({"cell_id": ids, "x_centroid": POSITIONS[:, 0], "y_centroid": POSITIONS[:, 1]})
    cells.assign(cell_area=[4, 5, 6])[::-1].to_csv(folder / "cells.csv.gz", index=False)


def merscope(folder, corner="cell"):
    counts = pd.DataFrame(COUNTS.astype(float), IDS["merscope"], [*GENES, "Blank-1", "Blank-20"])
    counts.to_csv(folder / "cell_by_gene.csv", index_label=corner)
    cells = pd.DataFrame(POSITIONS, IDS["merscope"], ["center_x", "center_y"]).assign(fov=None, volume=[4, 5, 6])
    cells[::-1].to_csv(folder / "cell_metadata.csv", index_label="EntityID" if corner == "cell" else corner)


def cosmx(folder, controls=("NegPrb1", "NegPrb10"), **more):
    ids = pd.DataFrame({"fov": [1, 1, 2], "cell_ID": [1, 2, 1], **more})
    counts = ids.join(pd.DataFrame(COUNTS, columns=[*GENES, *controls]))
    pd.concat([counts[:1].assign(cell_ID=0), counts]).to_csv(folder / "Run1_exprMat_file.csv", index=False)
    cells = ids.assign(CenterX_global_px=POSITIONS[:, 0], CenterY_global_px=POSITIONS[:, 1], Area=[4, 5, 6])
    cells[::-1].to_csv(folder / "Run1_metadata_file.csv", index=False)


def check(run, ids):
    assert (run.X.format, run.X.dtype, list(run.var_names), list(run.obs_names)) == ("csr", np.float32, GENES, ids)
    np.testing.assert_array_equal(run.X.toarray(), COUNTS[:, :3])
    np.testing.assert_array_equal(run.obsm["spatial"], POSITIONS)
    assert run.obs[["transcript_counts", "control_counts"]].to_numpy().tolist() == [[15, 1], [5, 2], [8, 2]]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (xenium, {}),
        (xenium, {"ids": ["1", "2", "3"], "write": write_10x_folder, "name": "cell_feature_matrix"}),
        (merscope, {}),
        *((merscope, {"corner": corner}) for corner in ("", "X", "Unnamed: 0", "...1", "V1")),
        (cosmx, {}),
        (cosmx, {"controls": ["Negative1", "SystemControl7"], "cell_id": ["c_1_1_1", "c_1_1_2", "c_1_2_1"]}),
    ],
)
def test_each_vendor(tmp_path, write, options):
    write(tmp_path, **options)
    run = read_run(tmp_path)
    check(run, options.get("ids", IDS[write.__name__]))
    assert run.uns["instrument"]["vendor"].lower() == write.__name__
    assert run.obs.filter(["cell_area", "volume", "Area"]).squeeze().tolist() == [4, 5, 6]
    run.write_h5ad(tmp_path / "run.h5ad")
    check(anndata.read_h5ad(tmp_path / "run.h5ad"), list(run.obs_names))


@pytest.mark.parametrize("write", [xenium, merscope, cosmx])
def test_as_geo_serves_them_and_in_a_folder_above(tmp_path, write):
    (folder := tmp_path / "run" / "region_0").mkdir(parents=True)
    write(folder)
    for path in list(folder.iterdir()):
        packed = path.suffix != ".gz"
        content = gzip.compress(path.read_bytes()) if packed else path.read_bytes()
        (folder / f"GSM7_lung_{path.name}{'.gz' * packed}").write_bytes(content)
        path.unlink()
    check(read_run(tmp_path), IDS[write.__name__])
    assert format_of(tmp_path) == "run"


@pytest.mark.parametrize(
    "prefix", ["", "GSM1_d7_", "GSM1_d7_v2_", "GSM1_d7_cell_feature_matrix_", "GSM1_d7_cell_feature_matrix-"]
)
def test_a_flat_matrix_beside_the_cells(tmp_path, prefix):
    xenium(tmp_path, write=partial(write_10x_folder, prefix=prefix), name=".")
    (tmp_path / "cells.csv.gz").rename(cells := tmp_path / f"{prefix[:8]}cells.csv.gz")
    check(read_run(tmp_path), IDS["xenium"])
    cells.unlink()
    assert format_of(tmp_path) == ("run" if "feature" in prefix else "10x")


@pytest.mark.parametrize("packing", ["gztar", "tar", "zip"])
def test_archives_of_the_counts_and_of_the_run(tmp_path, packing):
    xenium(outs := tmp_path / "outs", write=write_10x_folder, name="cell_feature_matrix")
    shutil.make_archive(outs / "cell_feature_matrix", packing, outs, "cell_feature_matrix")
    check(read_run(outs), IDS["xenium"])  # the folder and its archive are one slide
    shutil.rmtree(outs / "cell_feature_matrix")
    check(read_run(outs), IDS["xenium"])
    archive = Path(shutil.make_archive(tmp_path / "lung_outs", packing, tmp_path, "outs"))
    check(read_run(archive), IDS["xenium"])
    archive.write_bytes(archive.read_bytes()[:300])
    with pytest.raises(ValueError, match=r"lung_outs.* only a part"):
        read_run(archive)


def test_an_archive_writes_nothing_outside_its_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "run.zip", "w") as archive:
        archive.writestr(f"{'../' * 20}{tmp_path}/cells.csv", "cell_id")
    with pytest.raises(FileNotFoundError, match="lacks the counts"):
        read_run(tmp_path / "run.zip")
    assert not (tmp_path / "cells.csv").exists()


def test_files_that_r_has_saved_again(tmp_path):
    xenium(tmp_path, ids=["99999", "100000", "100001"])
    with h5py.File(tmp_path / "cell_feature_matrix.h5", "r+") as file:
        for name in ("data", "indices", "indptr", "shape", "barcodes"):
            file[f"matrix/{name}"] = file.pop(f"matrix/{name}")[:].astype(float)
    cells = pd.read_csv(tmp_path / "cells.csv.gz", dtype=str).replace("100000", "1e+05")
    cells.to_csv(tmp_path / "cells.csv.gz")
    check(read_run(tmp_path), ["99999", "100000", "100001"])
    (folder := tmp_path / "merscope").mkdir()
    merscope(folder, corner="X")
    for path in folder.iterdir():
        pd.read_csv(path, dtype=str).to_csv(path)  # with row numbers in front of the ids
    check(read_run(folder), IDS["merscope"])


@pytest.mark.parametrize(
    ("write", "name", "message"),
    [
        (merscope, "cell_by_gene.csv", r"cell_by_gene\.csv\.gz is not gzipped.*Take \.gz off"),
        (merscope, "cell_metadata.csv", r"cell_metadata\.csv\.gz is not gzipped"),
        (xenium, "cell_feature_matrix.h5", r"matrix\.h5\.gz is not gzipped"),
        (xenium, "cells.csv.gz", r"cells\.csv is gzipped.*Add \.gz"),
    ],
)
def test_a_wrong_ending_is_named(tmp_path, write, name, message):
    write(tmp_path)
    (tmp_path / name).rename(tmp_path / (name[:-3] if name.endswith(".gz") else f"{name}.gz"))
    with pytest.raises(ValueError, match=message):
        read_run(tmp_path)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["cell_feature_matrix.zarr.zip", "cells.zarr.zip"], r"matrix\.zarr\.zip is .*Explorer.*Get cell_feature"),
        (["segmentation_cell_stats.csv", "segmentation_counts.tsv"], r"cell_stats\.csv is .*Baysor.*read_dge"),
        (["expected-counts.csv", "cell-polygons.geojson"], r"expected-counts\.csv is .*Proseg.*centroid_x"),
        (["cell-metadata.csv", "counts.csv"], r"cell-metadata\.csv is .*Proseg"),
    ],
)
def test_output_that_is_not_read_is_named(tmp_path, names, message):
    for name in names:
        (tmp_path / name).write_text("a,b\n1,2\n")
    assert format_of(tmp_path) == "run"
    for path in (tmp_path, tmp_path / names[0]):
        with pytest.raises(FileNotFoundError, match=message):
            read_run(path)


def test_tables_as_a_spreadsheet_saves_them(tmp_path):
    cosmx(tmp_path)
    for path in tmp_path.iterdir():
        path.write_text("\ufeffSlide 1;;\n\n" + path.read_text().replace(",", ";").replace("\n", "\r\n"), "utf-8")
    check(read_run(tmp_path), IDS["cosmx"])


def test_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    xenium(tmp_path)
    cells = pd.read_csv(tmp_path / "cells.csv.gz")
    cells.assign(cell_id=[name.encode() for name in cells["cell_id"]]).to_parquet(tmp_path / "cells.parquet")
    (tmp_path / "cells.csv.gz").unlink()
    check(read_run(tmp_path), IDS["xenium"])
    (tmp_path / "cells.parquet.gz").write_bytes(gzip.compress(cells.set_index("cell_id").to_parquet()))
    (tmp_path / "cells.parquet").unlink()
    check(read_run(tmp_path), IDS["xenium"])


def test_proteins_and_deprecated_codewords_are_no_genes_and_no_background(tmp_path):
    xenium(tmp_path)
    types = ["Gene Expression"] * 3 + ["Protein Expression", "Deprecated Codeword"]
    write_10x_h5(tmp_path / "cell_feature_matrix.h5", COUNTS, IDS["xenium"], [*GENES, "MAX", "Deprecated_1"], types)
    run = read_run(tmp_path)
    assert (list(run.var_names), run.obsm["other_features"]["MAX"].tolist()) == (GENES, [1, 0, 1])
    assert (run.obs["control_counts"].tolist(), run.obs["deprecated_codeword_counts"].tolist()) == ([0] * 3, [0, 2, 1])
    with h5py.File(tmp_path / "cell_feature_matrix.h5", "r+") as file:
        file.attrs["protein_scaling_factor"] = 10
    scaled = read_run(tmp_path)
    np.testing.assert_allclose(scaled.obsm["other_features"]["MAX"], [0.1, 0, 0.1])
    assert scaled.to_df().equals(run.to_df())


@pytest.mark.parametrize(("more", "assay"), [(["Ms IgG1", "Rb.IgG"], None), (["CD3", "CD4"], "protein")])
def test_a_run_of_proteins_is_refused(tmp_path, more, assay):
    cosmx(tmp_path, more)
    cells = pd.read_csv(tmp_path / "Run1_metadata_file.csv").assign(assay_type=assay)
    cells.to_csv(tmp_path / "Run1_metadata_file.csv", index=False)
    with pytest.raises(ValueError, match="a run of proteins"):
        read_run(tmp_path)


def test_proteins_among_many_genes_are_refused_too(tmp_path):
    cosmx(tmp_path, ["Ms IgG1", "Rb.IgG"])
    counts = pd.read_csv(path := tmp_path / "Run1_exprMat_file.csv")
    counts.join(pd.DataFrame(1, counts.index, [f"GENE{n}" for n in range(300)])).to_csv(path, index=False)
    with pytest.raises(ValueError, match="a run of proteins"):
        read_run(tmp_path)


def test_stains_are_no_counts_whatever_their_names(tmp_path):
    cosmx(tmp_path, ["CD3", "CD4"])
    counts = pd.read_csv(path := tmp_path / "Run1_exprMat_file.csv", index_col=["fov", "cell_ID"])
    (counts * 0.75).to_csv(path)
    assert read_run(tmp_path).X.sum() == 0.75 * COUNTS.sum()
    (counts + 0.75).to_csv(path)
    with pytest.raises(ValueError, match="a run of proteins"):
        read_run(tmp_path)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        *((xenium, name) for name in ("cells.csv.gz", "cell_feature_matrix.h5")),
        *((merscope, name) for name in ("cell_by_gene.csv", "cell_metadata.csv")),
        *((cosmx, name) for name in ("exprMat_file.csv", "metadata_file.csv")),
    ],
)
def test_a_missing_file_is_named(tmp_path, write, name):
    write(tmp_path)
    next(tmp_path.glob(f"*{name}")).unlink()
    with pytest.raises(FileNotFoundError, match=f"lacks the (counts: \\w+'s )?{name}"):
        read_run(tmp_path)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("cell_by_gene.csv", IDS["merscope"][0], "1E+38", "took for numbers and rounded"),
        ("cell_metadata.csv", IDS["merscope"][0], IDS["merscope"][1], "more than once"),
        ("cell_metadata.csv", "\n1000", "\n2000", "share only 0 of 3 cells"),
        ("cell_metadata.csv", "center_y", "y", "no column 'center_y'"),
        ("cell_metadata.csv", "2.5", '"2,5"', "'2,5' as the 'center_x'"),
        ("cell_metadata.csv", "2.5", "2,5", "do not fit its header"),
        ("cell_by_gene.csv", "12.0", "", "line 2: '' is not a count"),
        ("cell_by_gene.csv", "0.0,1.0,1.0\n", "0.", "line 4: .*cut off"),
    ],
)
def test_damage_is_refused(tmp_path, name, old, new, message):
    merscope(tmp_path)
    edit(tmp_path / name, old, new)
    with pytest.raises(ValueError, match=message):
        read_run(tmp_path)


def test_a_cell_without_a_position_is_counted(tmp_path):
    merscope(tmp_path)
    edit(tmp_path / "cell_metadata.csv", "2.5,20.0", ",")
    with pytest.warns(UserWarning, match="1 cells with no position, and 0 with no counts"):
        run = read_run(tmp_path)
    assert (run.X[:, 0].toarray().ravel().tolist(), run.obsm["spatial"][:, 1].tolist()) == ([3, 7], [10, 30])


def test_several_slides(tmp_path):
    for name in ("left", "right"):
        (tmp_path / name).mkdir()
        merscope(tmp_path / name)
    with pytest.raises(ValueError, match=r"several runs: 'left.cell_by_gene\.csv', 'right"):
        read_run(tmp_path)
    run = read_run([tmp_path / "left", tmp_path / "right/cell_by_gene.csv"])
    check(run[run.obs["slide"] == "right"].copy(), [f"right.{name}" for name in IDS["merscope"]])
    assert run.obs["cell_id"].tolist() == IDS["merscope"] * 2
    edit(tmp_path / "right/cell_by_gene.csv", "MAX", "MYC")
    run = read_run({"b": tmp_path / "left", "a": tmp_path / "right"})
    assert list(run.obs["slide"].cat.categories) == ["b", "a"]
    assert run.to_df()[["MAX", "MYC"]].to_numpy().T.tolist() == [[12, 0, 0, 0, 0, 0], [0, 0, 0, 12, 0, 0]]
    shutil.rmtree(tmp_path / "right")
    xenium(tmp_path)
    with pytest.raises(ValueError, match="'MERSCOPE', 'Xenium'"):
        read_run([tmp_path / "cell_feature_matrix.h5", tmp_path / "left"])


def test_a_gene_of_the_second_slide_alone_keeps_its_id(tmp_path):
    xenium(tmp_path / "a", write=write_10x_folder, name="cell_feature_matrix")
    xenium(tmp_path / "b", write=write_10x_folder, name="cell_feature_matrix")
    write_10x_h5(tmp_path / "b/cell_feature_matrix.h5", COUNTS, IDS["xenium"], [*GENES, "CD4", "LYZ"])
    run = read_run([tmp_path / "a", tmp_path / "b"])
    assert run.var.loc[["NEGR1", "LYZ"], "gene_ids"].tolist() == ["ENSG00000000000", "ENSG00000000004"]


@pytest.mark.parametrize("first", [".", "A"])
def test_no_slide_is_skipped(tmp_path, first):
    for folder in (first, "B/1/2/3/4/region_0"):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        merscope(tmp_path / folder)
    with pytest.raises(ValueError, match=r"several runs: .*cell_by_gene.*region_0.cell_by_gene"):
        read_run(tmp_path)


def test_a_slide_that_lost_its_counts_is_not_skipped(tmp_path):
    for name in "AB":
        (tmp_path / name / "analysis").mkdir(parents=True)
        xenium(tmp_path / name)
    (tmp_path / "B/cell_feature_matrix.h5").unlink()
    with pytest.raises(ValueError, match=r"B.cells\.csv\.gz"):
        read_run(tmp_path)
    (tmp_path / "B/cells.csv.gz").rename(tmp_path / "A/analysis/tumour_cells.csv.gz")
    check(read_run(tmp_path), IDS["xenium"])


@pytest.mark.parametrize(("name", "fits"), [("Run2_", False), ("Run10_", False), ("", True), ("GSM9_Run1_", True)])
def test_files_are_paired_by_their_names(tmp_path, name, fits):
    cosmx(tmp_path)
    (tmp_path / "Run1_metadata_file.csv").rename(tmp_path / f"{name}metadata_file.csv")
    with nullcontext() if fits else pytest.raises(FileNotFoundError, match=f"Run1_exprMat_file.*{name}metadata_file"):
        check(read_run(tmp_path), IDS["cosmx"])


@pytest.mark.parametrize(
    ("described", "expectation"),
    [
        (range(1, 41), nullcontext()),
        (range(1, 51), pytest.raises(ValueError, match=r"number different cells \(40 and 50\)")),
        (range(3, 45), pytest.raises(ValueError, match="number different cells")),
        ([1, 2, *range(5, 41)], pytest.warns(UserWarning, match="2 cells with no position")),
    ],
)
def test_numbered_cells_of_another_slide_are_refused(tmp_path, described, expectation):
    pd.DataFrame(1, range(1, 41), GENES).to_csv(tmp_path / "cell_by_gene.csv")
    pd.DataFrame({"center_x": described, "center_y": 2.0}, described).to_csv(tmp_path / "cell_metadata.csv")
    with expectation:
        run = read_run(tmp_path)
        assert run.obsm["spatial"][:, 0].tolist() == run.obs_names.astype(int).tolist()


@pytest.mark.parametrize(
    ("counted", "described", "expectation"),
    [
        ([60, 60, 60], [70, 75, 80], pytest.raises(ValueError, match="number different cells")),
        ([60, 60, 59], [60, 60, 60], pytest.warns(UserWarning, match="1 with no counts")),
        ([60, 60, 60], [60, 60], pytest.warns(UserWarning, match="60 cells with no position")),
    ],
)
def test_fields_of_view_of_another_slide_are_refused(tmp_path, counted, described, expectation):
    def cells(sizes):
        ids = [(fov, cell + 1) for fov, size in enumerate(sizes, 1) for cell in range(size)]
        return pd.DataFrame(ids, columns=["fov", "cell_ID"])

    cells(counted).assign(CD4=1).to_csv(tmp_path / "exprMat_file.csv", index=False)
    cells(described).assign(CenterX_global_px=1, CenterY_global_px=2).to_csv(tmp_path / "metadata_file.csv")
    with expectation:
        read_run(tmp_path)


def test_a_gene_before_the_ids_is_not_lost(tmp_path):
    merscope(tmp_path)
    counts = pd.read_csv(tmp_path / "cell_by_gene.csv", dtype=str)
    counts[counts.columns[::-1]].to_csv(tmp_path / "cell_by_gene.csv", index=False)
    with pytest.raises(ValueError, match="starts with the column 'Blank-20'"):
        read_run(tmp_path)


@pytest.mark.parametrize("write", [xenium, merscope])
def test_too_large_is_refused(tmp_path, write):
    write(tmp_path)
    with pytest.raises(ValueError, match="Raise `max_gib`"):
        read_run(tmp_path, max_gib=16 / 2**30)


def test_a_tar_is_a_run_and_is_not_overlooked_beside_a_folder(tmp_path):
    (folder := tmp_path / "A").mkdir()
    xenium(folder)
    packed = Path(shutil.make_archive(str(folder), "gztar", folder))
    assert format_of(packed) == "run"
    check(read_run(tmp_path), IDS["xenium"])
    packed.rename(tmp_path / "B.tar.gz")
    with pytest.raises(ValueError, match=r"several runs.*B\.tar\.gz"):
        read_run(tmp_path)


def test_flat_xenium_samples_keep_their_own_features(tmp_path):
    for sample in ("GSM1_a", "GSM2_b"):
        xenium(tmp_path, write=partial(write_10x_folder, prefix=f"{sample}_"), name="")
        (tmp_path / "cells.csv.gz").rename(tmp_path / f"{sample}_cells.csv.gz")
        (tmp_path / f"{sample}_matrix.mtx.gz").rename(tmp_path / f"{sample}_cell_feature_matrix.mtx.gz")
    check(read_run(tmp_path / "GSM1_a_cell_feature_matrix.mtx.gz"), IDS["xenium"])


def test_slides_whose_columns_differ_in_kind_can_be_saved(tmp_path):
    for name, tissue in {"a": "A1", "b": 12}.items():
        (tmp_path / name).mkdir()
        cosmx(tmp_path / name)
        path = tmp_path / name / "Run1_metadata_file.csv"
        pd.read_csv(path).assign(tissue=tissue).to_csv(path, index=False)
    read_run([tmp_path / "a", tmp_path / "b"]).write_h5ad(tmp_path / "run.h5ad")
    assert anndata.read_h5ad(tmp_path / "run.h5ad").obs["tissue"].tolist() == ["A1"] * 3 + ["12"] * 3
