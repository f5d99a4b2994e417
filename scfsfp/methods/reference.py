"""Everything that places and labels new cells, as plain arrays. Using it needs NumPy alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._core.matrix import Block, Matrix, dense_columns
from .._core.memory import require_memory
from .._core.values import Scale, check_on_scale
from .annotator import UNKNOWN_QUANTILE, Annotator
from .model import Layer, MapModel
from .prototypes import Prototypes


@dataclass(frozen=True)
class Reference:
    #: The names, symbols and Ensembl ids of the panel's genes, best first.
    spellings: list[np.ndarray]
    map: MapModel
    prototypes: Prototypes
    #: What the fit's values look like, which a query of "other" values must look like too.
    appearance: str
    annotator: Annotator | None = None
    labels_key: str = ""

    def place(
        self, matrix: Matrix, columns: np.ndarray, scale: Scale, *, label: bool
    ) -> tuple[np.ndarray, np.ndarray, pd.DataFrame | None]:
        """Every cell's latent embedding, coordinates and label. `columns` is -1 for a gene to impute."""
        annotator = self.annotator if label else None
        widths = [len(layers[-1][1]) for layers in (self.map.backbone, self.map.projector)]
        check_map_fits(matrix.shape[0], sum(widths))
        outputs = [np.empty((matrix.shape[0], width), np.float32) for width in [*widths, 3 * bool(annotator)]]
        for rows, parts in matrix.map_blocks(partial(self._place_block, columns, scale, annotator), "mapping"):
            for output, part in zip(outputs, parts, strict=True):
                output[rows] = part
        latent, coordinates, calls = outputs
        if annotator is None:
            return latent, coordinates, None
        labels = pd.Categorical.from_codes(calls[:, 0].astype(int), list(annotator.classes))
        frame = {"label": labels, "confidence": calls[:, 1], "novelty": calls[:, 2]}
        return latent, coordinates, pd.DataFrame(frame | {"unknown": calls[:, 2] > UNKNOWN_QUANTILE})

    def _place_block(
        self, columns: np.ndarray, scale: Scale, annotator: Annotator | None, block: Block
    ) -> tuple[np.ndarray, ...]:
        present, x = columns >= 0, np.zeros((block.shape[0], len(columns)))
        x[:, present] = dense_columns(block, columns[present])
        check_on_scale(x.min(initial=0), x.max(initial=0), scale)
        x = scale.linear(x)
        if not present.all():
            x = self.prototypes.impute(x, present)
        return *self.map(x), np.column_stack(annotator(x, self.prototypes)) if annotator else x[:, :0]

    def to_arrays(self) -> dict[str, Any]:
        """A flat dict of arrays, numbers and text: the stored form, which `docs/formats.md` describes."""
        arrays: dict[str, Any] = dict(zip(("genes", "symbols", "ensembl_ids"), self.spellings, strict=True))
        arrays |= {"total": self.map.total, "appearance": self.appearance, "prototypes": self.prototypes.profiles}
        arrays |= _flat("backbone", self.map.backbone) | _flat("projector", self.map.projector)
        if (annotator := self.annotator) is not None:
            arrays |= _flat("classifier", annotator.classifier)
            arrays |= {"labels_key": self.labels_key, "classes": annotator.classes}
            arrays |= {"expected_distance": annotator.expected_distance, "surprises": annotator.surprises}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Reference:
        total, annotator = float(arrays["total"]), None
        if "classes" in arrays:
            novelty = np.asarray(arrays["expected_distance"]), np.asarray(arrays["surprises"])
            annotator = Annotator(_names(arrays["classes"]), total, _layers("classifier", arrays), *novelty)
        return cls(
            [_names(arrays[kind]) for kind in ("genes", "symbols", "ensembl_ids")],
            MapModel(total, _layers("backbone", arrays), _layers("projector", arrays)),
            Prototypes(np.asarray(arrays["prototypes"]), of_counts=bool(total)),
            str(arrays["appearance"]),
            annotator,
            str(arrays.get("labels_key", "")),
        )


def check_map_fits(n_cells: int, width: int) -> None:
    require_memory(
        4 * n_cells * (width + 8),
        f"The map and the latent embedding of {n_cells:,} cells",
        "Fit on a part of the cells, and place the others in parts with `scfsfp.tl.project`.",
    )


def _names(stored: Any) -> np.ndarray:
    return np.array([str(name) for name in stored], dtype=object)


def _flat(name: str, layers: list[Layer]) -> dict[str, np.ndarray]:
    return {
        f"{name}_{depth}_{part}": np.ascontiguousarray(array)
        for depth, layer in enumerate(layers)
        for part, array in zip(("weight", "bias"), layer, strict=True)
    }


def _layers(name: str, arrays: Mapping[str, Any]) -> list[Layer]:
    depths = range(max(1, sum(key.startswith(f"{name}_") for key in arrays) // 2))
    return [(np.asarray(arrays[f"{name}_{at}_weight"]), np.asarray(arrays[f"{name}_{at}_bias"])) for at in depths]
