"""What the benchmark scripts share: where the data is, and tables that are saved row by row."""

import importlib
import os
import sys
from pathlib import Path

import pandas as pd

HERE = Path(__file__).resolve().parent
RESULTS = HERE / "results"
FIGURES = HERE.parent / "docs" / "figures"
#: Holds `data/` and `judge/`, as `data/README.md` describes them.
SHARED = Path(os.environ.get("SCFSFP_BENCHMARK_DATA", HERE.parents[1] / "shared"))
SETS = ["mca_gut", "mca_bladder", "baron_pancreas", "paul_myeloid", "zeisel_cortex", "kang_pbmc"]


def load_judge():
    """The independent scorer, which lives with the data."""
    sys.path.insert(0, str(SHARED / "judge"))
    return importlib.import_module("judge")


class Table:
    """A CSV file in `results/` that grows by one row at a time, so that a stopped run can resume."""

    def __init__(self, name):
        self.path = RESULTS / f"{name}.csv"

    def read(self):
        return pd.read_csv(self.path) if self.path.exists() else pd.DataFrame()

    def has(self, **key):
        rows = self.read()
        return len(rows) > 0 and bool((rows[list(key)] == pd.Series(key)).all(axis=1).any())

    def add(self, **row):
        row = {name: round(value, 2) if isinstance(value, float) else value for name, value in row.items()}
        pd.DataFrame([*self.read().to_dict("records"), row]).to_csv(self.path, index=False)
        print(row, flush=True)
