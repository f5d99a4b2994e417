"""A stored model, ready to place and label cells."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from anndata import AnnData

from .._adata.annotations import read_labels
from .._adata.results import read_result
from .._core.clusters import balanced_sample
from ..methods.reference import Reference
from ..methods.structure import StructureSettings
from ._expression import panel_values


def read_reference(adata: AnnData, key: str | None, labels_key: str | None) -> tuple[str, Reference]:
    """The result's key and its model, which learns to transfer `labels_key` if the fit did not have those labels."""
    result = read_result(adata, key)
    model = Reference.from_arrays(result.model, f"uns[{result.key!r}]")
    if labels_key is None or (labels_key == model.labels_key and labels_key not in adata.obs):
        return result.key, model
    labels, rng = read_labels(adata, labels_key), np.random.default_rng(0)
    if labels_key == model.labels_key and labels.fingerprint() == result.params["labels_fingerprint"]:
        return result.key, model

    import torch

    from ..methods.transfer import fit_annotator

    labelled = np.flatnonzero(labels.codes >= 0)
    rows = labelled[balanced_sample(labels.codes[labelled], StructureSettings.max_cells, rng)]
    x = panel_values(adata, result, rows)
    annotator = fit_annotator(x, labels[rows], model.map.total, model.prototypes, rng, torch.device("cpu"))
    return result.key, replace(model, annotator=annotator, labels_key=labels_key)
