"""The sections that come from the report card."""

from __future__ import annotations

import pandas as pd

from .. import pl
from ..pl._card import SCORE_TITLES
from .findings import FEW_CELLS, Findings
from .markup import Html, figure, table, tag, terms
from .summary import size_for_goal

SCORE_MEANINGS = {
    "accuracy": "The share of the cells that a classifier calls right from the panel's genes.",
    "macro_f1": "The mean over the types of a score that counts both missed cells and false calls.",
    "shallow_f1": "The same from half of the counts, without the rest of the transcriptome to normalise by.",
    "neighbours": "The share of a cell's nearest cells, on all genes, that are still nearest on the panel.",
    "map_accuracy": "The share of the cells that their neighbours on the two-dimensional map call right.",
    "redundancy": "A gene's strongest correlation with another gene of the panel, on average. Lower is better.",
}
BASELINE_MEANINGS = {
    "regression": "Baseline: genes added one at a time to explain the principal components.",
    "label_regression": "Baseline: genes added one at a time to explain the cell types.",
    "markers": "Baseline: the top marker genes of each type.",
    "variable": "Baseline: the most variable genes.",
    "random": "Baseline: random genes.",
}
BASES = {"training cells": "held-out", "all cells": "in-sample", "given": "given list"}


def against_baselines(found: Findings) -> list[Html]:
    scores, key = found.scores, found.result.key
    shown = [name for name in SCORE_MEANINGS if name in scores]
    rows = pd.DataFrame({"Panel": scores.index, "Genes": scores["n_genes"], "Basis": scores["selected_on"].map(BASES)})
    meanings = {}
    if (stored := f"{key} (stored)") in scores.index:
        meanings[key] = "The same selection, run again without the scored cells. This is the estimate to trust."
        meanings[stored] = "The very genes of this report, which were chosen with the scored cells in view."
    meanings |= {name: meaning for name, meaning in BASELINE_MEANINGS.items() if name in found.baselines.index}
    meanings |= {SCORE_TITLES[name]: SCORE_MEANINGS[name] for name in shown}
    return [
        tag("p", found.card.method),
        figure(
            lambda: pl.report_card(found.card, labels_key=found.labels, show=False),
            "Higher is better. Baselines are grey, and in-sample scores are hatched.",
        ),
        table(rows.join(scores[shown].rename(columns=SCORE_TITLES)), scores.index == key),
        terms(meanings),
    ]


def types_at_risk(found: Findings) -> list[Html]:
    key, at_risk, limit = found.result.key, found.at_risk, f"{found.min_recall:g}%"
    parts = [tag("p", f"No scored type has under {limit} of its cells called right.")]
    if len(at_risk):
        text = f"These types have under {limit} of their cells called right."
        advice = " If the baselines do no better, the type may be hard to tell apart with any panel of this size."
        parts = [tag("p", text, advice * bool(len(found.baselines))), table(_risk_table(found))]
    if found.unscored:
        parts.append(tag("p", f"Not scored, for lack of held-out cells: {'; '.join(found.unscored)}.", css="caution"))
    lucky = found.recall.drop(at_risk.index)
    if len(few := lucky.index[lucky["n_cells"] < FEW_CELLS * found.n_repeats]):
        parts.append(tag("p", f"Not flagged, but with under {FEW_CELLS} held-out cells to judge by: {'; '.join(few)}."))
    if found.labels_key is None:
        parts.append(tag("p", "These clusters were made for the scoring. Their numbers are not those used below."))
    matrix = figure(
        lambda: pl.confusion(found.card, panel=key, labels_key=found.labels, show=False),
        "What each type's held-out cells were called. Right calls lie on the diagonal.",
    )
    return [*parts, matrix]


def size_curve(found: Findings) -> list[Html]:
    if not found.has_curve:
        return [tag("p", "The report card has no size curve for this panel.")]
    curve = found.card.size_curve.xs(found.result.key, level="panel")
    shown = [name for name in ("macro_f1", "shallow_f1", "neighbours") if name in curve]
    rows = curve[shown].rename(columns=SCORE_TITLES).rename_axis("Genes").reset_index()
    text = "Each size takes the best genes of one fit, and a fit for that size may do better. "
    labels = f"The types are those of {found.curve_labels!r}. "
    return [
        tag("p", text, labels * (found.curve_labels != found.labels), size_for_goal(found)),
        figure(lambda: pl.size_curve(found.card, shown, goal=found.goal, show=False), "Scores by the number of genes."),
        table(rows, curve.index == found.own["n_genes"]),
    ]


def _risk_table(found: Findings) -> pd.DataFrame:
    key, at_risk, pairs = found.result.key, found.at_risk, found.card.confused_pairs
    pairs = pairs[(pairs["labels"] == found.labels) & (pairs["panel"] == key)]
    worst = pairs.drop_duplicates("true").set_index("true").loc[at_risk.index]
    rows = {
        "Type": at_risk.index,
        "Held-out cells": at_risk["n_cells"].astype(int),
        "Called right (%)": at_risk[key],
        "Most often taken for": worst["called"],
        "How often (%)": worst["share"],
    }
    if len(found.baselines):
        rows["Called right by the best baseline (%)"] = at_risk[found.baselines.index].max(axis=1)
    return pd.DataFrame(rows)
