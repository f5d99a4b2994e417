"""How the files in `format_1` were written. They stand for users' files, so they are never written again."""

from pathlib import Path

from atlases import fit, simulate

import scfsfp

folder, adata = Path(__file__).with_name("format_1"), simulate(sizes=(12,) * 4, n_genes=16)
folder.mkdir()
fit(
    "udrn",
    adata,
    5,
    labels_key="type",
    include="Gene15",
    constraints=scfsfp.Constraints(expression_budget=20),
    priorities=scfsfp.Priorities(types={"B": 2}, pairs=[("T", "NK")]),
    options={"backbone": (8, 4), "projector": (8,)},
    steps=30,
)
fit("iclfs", adata, 5)
scfsfp.tl.project(adata, adata, key="udrn")
adata.write_h5ad(folder / "atlas.h5ad", compression="gzip")
scfsfp.io.write_model(adata, folder / "panel.safetensors", key="udrn")
