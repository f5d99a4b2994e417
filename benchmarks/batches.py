"""What `batch_key` does on `kang_pbmc`, whose two batches are control and interferon-treated cells.

    python benchmarks/batches.py

An interferon gene is one whose mean log value is at least 0.25 higher in treated cells, averaged over the types.
Mixing is the share of a held-out cell's 30 neighbours in the map that are from the other batch: 50 is even.
The other condition's accuracy is that of ExtraTrees, trained on one batch and scored on the other, both ways.
"""

import numpy as np
from common import Table
from scoring import fit, prepared, show
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.neighbors import NearestNeighbors

import scfsfp


def interferon_genes(bench, batches):
    x, types = bench.log[0], bench.labels[0]
    shifts = [
        np.subtract(*(x[(types == kind) & (batches == batch)].mean(axis=0) for batch in np.unique(batches)))
        for kind in np.unique(types)
    ]
    shift = np.asarray(shifts).mean(axis=0).ravel()
    return bench.genes[shift * np.sign(shift[bench.genes.get_loc("ISG15")]) >= 0.25]


def score(method, labels, batch_key):
    train, test, bench = prepared("kang_pbmc", 0)
    batches = [part.obs["batch"].to_numpy(str) for part in (train, test)]
    fitted, genes, _ = fit(train, 64, method=method, labels=labels, batch_key=batch_key)
    placed = scfsfp.tl.project(test, fitted, copy=True).obsm["X_panel"]
    near = NearestNeighbors(n_neighbors=30).fit(fitted.obsm["X_panel"]).kneighbors(placed)[1]
    x, y = [part[:, bench.genes.get_indexer(genes)].toarray() for part in bench.log], bench.labels
    crossed = [
        ExtraTreesClassifier(100, random_state=0)
        .fit(x[0][batches[0] == batch], y[0][batches[0] == batch])
        .score(x[1][batches[1] != batch], y[1][batches[1] != batch])
        for batch in np.unique(batches[0])
    ]
    return {
        "interferon_share": 100 * np.isin(genes, interferon_genes(bench, batches[0])).mean(),
        "mixing": 100 * (batches[0][near] != batches[1][:, None]).mean(),
        "other_condition": 100 * np.mean(crossed),
        "map_accuracy": bench.map(fitted.obsm["X_panel"], placed)["map_accuracy"],
    }


if __name__ == "__main__":
    table = Table("batches")
    for method, labels in [("udrn", False), ("udrn", True)]:
        for batch_key in (None, "batch"):
            key = {"method": method, "labels": labels, "batch_key": bool(batch_key)}
            if not table.has(**key):
                table.add(**key, **score(method, labels, batch_key))
    show(table.read())
