"""Why each gene is on the panel, as plain arrays."""

from __future__ import annotations

import numpy as np

from .._core.pca import group_means
from ..panel.substitutes import find_substitutes
from .problem import Problem


def expression_by_group(x: np.ndarray, groups: np.ndarray, n_groups: int) -> dict[str, np.ndarray]:
    """Groups by genes: the mean of `x`, and the share of cells above 0."""
    detected = (x > 0).astype(np.float32)
    return {"means": group_means(x, groups, n_groups), "fractions": group_means(detected, groups, n_groups)}


def find_reasons(problem: Problem, panel: np.ndarray, names: np.ndarray) -> dict[str, np.ndarray]:
    x = problem.cells.only(panel).linear().toarray()
    reasons = expression_by_group(x, problem.structure.groups, len(problem.group_names))
    if problem.group_counts is not None:  # the very figures that the limits were checked against
        reasons["means"] = problem.group_counts[:, panel]

    genes = np.union1d(problem.screened, panel)
    evidence = problem.evidence if len(genes) == len(problem.screened) else problem.evidence_about(genes)
    dropped, substitutes, swapped = find_substitutes(
        evidence.covariance, evidence.with_both, np.searchsorted(genes, panel), problem.limits.among(genes)
    )
    return reasons | {
        "groups": np.array(problem.group_names, dtype=object),
        "loss_if_dropped": dropped,
        "substitutes": np.append(names[genes], "")[substitutes],
        "loss_if_swapped": swapped,
    }
