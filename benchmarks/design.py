"""Panel design under a lab's limits, with labels, scored by the judge on split 0.

    python benchmarks/design.py [budget] [add_on] [--split 0] [--sets ...]

`budget` allows 30% of the load of the free panel of 32. Its rival is the best, on the held-out cells, of the panels
from a series of caps on each gene's expression that keep to the same load.
`add_on` adds 50 genes to a base panel of 300. One base is the 300 most variable genes. The other was made for another
question: the best markers of half the types. The rival adds the best panel of 50 among the other genes.
"""

import argparse

import numpy as np
import pandas as pd
from common import SETS, Table
from scoring import PANEL_ONLY, SCORES, fit, judge, prepared, show

from scfsfp import Constraints

BUDGET_SHARE, SIZE = 0.3, 32


def panel(train, size, **keywords):
    return fit(train, size, labels=True, options=PANEL_ONLY, **keywords)[1]


def budget(train, test, bench):
    means = pd.DataFrame(
        [np.asarray(train.X[bench.labels[0] == kind].mean(axis=0)).ravel() for kind in np.unique(bench.labels[0])],
        columns=train.var_names,
    )

    def scored(genes):
        return bench.panel(genes) | {"load": float(means[genes].sum(axis=1).max())}

    yield "free", (free := scored(panel(train, SIZE)))
    allowed = BUDGET_SHARE * free["load"]
    yield "budget", scored(panel(train, SIZE, constraints=Constraints(expression_budget=allowed)))
    within, cap = [], allowed
    while len(within) < 2:  # lower caps only lose more genes
        scores = scored(panel(train, SIZE, constraints=Constraints(max_expression=cap)))
        within += [scores] * (scores["load"] <= allowed)
        cap /= np.clip(scores["load"] / allowed, 1.3, 2)
    yield "best cap", max(within, key=lambda scores: sum(scores[name] for name in SCORES))


def add_on(train, test, bench):
    types = np.unique(bench.labels[0])[::2]
    half = judge.Bench(train[np.isin(bench.labels[0], types)].copy(), test)
    for name, base in {"variable": bench.baseline("hvg", 300), "half the types": half.baseline("de", 300)}.items():
        yield f"{name}: base", bench.panel(base)
        yield f"{name}: add-on", bench.panel(panel(train, 350, include=base))
        yield f"{name}: alone", bench.panel(base + panel(train, 50, exclude=base))


STUDIES = {"budget": budget, "add_on": add_on}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES))
    parser.add_argument("--split", type=int, default=0)
    parser.add_argument("--sets", nargs="+", default=SETS)
    args = parser.parse_args()
    for study in args.studies:
        table = Table(study)
        for name in args.sets:
            if not table.has(set=name, split=args.split):
                for kind, scores in list(STUDIES[study](*prepared(name, args.split))):
                    table.add(set=name, split=args.split, panel=kind, **scores)
        show(table.read().groupby(["split", "panel"]).mean(numeric_only=True))
