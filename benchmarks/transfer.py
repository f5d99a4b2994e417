"""Label transfer from 64 genes under a simulated change of instrument, and the flagging of an unseen type.

    python benchmarks/transfer.py [--split 0]

Held-out cells keep a quarter of their molecules, times an efficiency for each gene between half and double.
The peers get log values normalised within the panel, as an instrument allows. For the unseen type, each of three types
in turn (the largest, the median and the smallest with 10 held-out cells) is taken out of the reference.
"""

import argparse

import anndata as ad
import numpy as np
import scanpy as sc
from common import SETS, Table
from scoring import fit, prepared, show
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import scfsfp


def on_another_instrument(cells, rng):
    efficiency = 2 ** rng.uniform(-1, 1, cells.n_vars)
    counts = rng.binomial(cells.X.toarray().round().astype(int), 0.25 * efficiency)
    return ad.AnnData(counts.astype(np.float32), var=cells.var[[]])


def peers(reference, query):
    total = np.median(reference.X.sum(axis=1))
    reference, query = reference.copy(), query.copy()
    for cells in (reference, query):
        cells.X = np.log1p(cells.X * total / np.maximum(cells.X.sum(axis=1, keepdims=True), 1))
    yield "k-NN", KNeighborsClassifier(15).fit(reference.X, reference.obs["cell_type"]).predict(query.X)
    sc.pp.pca(reference)
    sc.pp.neighbors(reference)
    sc.tl.ingest(query, reference, obs="cell_type", embedding_method="pca")
    yield "ingest", query.obs["cell_type"]


def calibration_error(confidence, right):
    """The mean gap between confidence and accuracy, in ten bins of confidence."""
    return 100 * np.abs(np.bincount((confidence * 9.999).astype(int), confidence - right)).sum() / len(right)


def unseen_types(reference, query, truth):
    kinds, sizes = np.unique(truth, return_counts=True)
    kinds = kinds[np.argsort(sizes)][np.sort(sizes) >= 10]
    for kind in kinds[[0, len(kinds) // 2, -1]]:
        rest = reference[reference.obs["cell_type"] != kind].copy()
        # Label transfer trains as long at 500 steps as at the default; only the map is shorter.
        scfsfp.tl.embed(rest, list(rest.var_names), labels_key="cell_type", max_steps=500)
        calls = scfsfp.tl.project(query, rest, copy=True).obs
        unseen, flagged = truth == kind, calls["embed_unknown"].to_numpy()
        yield roc_auc_score(unseen, calls["embed_novelty"]), flagged[unseen].mean(), flagged[~unseen].mean()


def score(name, split):
    train, test, bench = prepared(name, split)
    fitted, genes, _ = fit(train, 64, labels=True)
    reference = ad.AnnData(
        train[:, genes].X.toarray().astype(np.float32), train.obs[["cell_type"]], train.var.loc[genes]
    )
    query, truth = on_another_instrument(test[:, genes], np.random.default_rng(0)), bench.labels[1]
    calls = scfsfp.tl.project(query, fitted, copy=True).obs
    scores = {
        method: 100 * f1_score(truth, np.asarray(called, str), labels=np.unique(truth), average="macro")
        for method, called in [("scfsfp", calls["panel_label"]), *peers(reference, query)]
    }
    known, right = ~calls["panel_unknown"].to_numpy(), calls["panel_label"].to_numpy(str) == truth
    scores["calibration_error"] = calibration_error(calls["panel_confidence"].to_numpy(float)[known], right[known])
    novelty = 100 * np.mean(list(unseen_types(reference, query, truth)), axis=0)
    return scores | dict(zip(["unseen_auroc", "unseen_flagged", "known_flagged"], novelty, strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", type=int, default=0)
    split, table = parser.parse_args().split, Table("transfer")
    for name in SETS:
        if not table.has(set=name, split=split):
            table.add(set=name, split=split, **score(name, split))
    show(table.read().groupby("split").mean(numeric_only=True))
