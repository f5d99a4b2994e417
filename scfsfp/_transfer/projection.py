"""Places and labels a run in two passes over its rows.

The first pass draws a random sample of each slide, from which the `Plan` is learnt. The second applies the plan to
every cell, one block at a time, so a run of any size can stay on disk.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

from .._core import log
from .._core.labels import Labels
from .._core.matrix import Block, Matrix, NotFiniteError, count_empty, to_csr, warn_of_empty
from .._core.memory import require_memory
from .._core.scale import Scale
from .calibration import Calibration, learn_calibration
from .checks import FAULTS, Check, Evidence, check_labels, check_run, find_fault
from .labelling import UNKNOWN_ABOVE, choose_labels
from .model import Reference, panel_counts
from .probes import Pseudobulk, warn_of_dead_genes
from .unknown import Screen, group_names, join_groups, learn_screen, marker_genes

#: A slide's sample has as many cells as hold `SLIDE_VALUES` of the panel's values, within these bounds.
SMALLEST_SAMPLE = 4000
LARGEST_SAMPLE = 12_000
SLIDE_VALUES = 2**24
#: Many slides share this many cells, down to `SMALLEST_SAMPLE` each.
RUN_SAMPLE = 120_000
#: Nothing can be learnt of a run with fewer cells, or fewer genes with counts. A slide with fewer cells takes the
#: whole run's calibration.
MIN_CELLS = 30
MIN_GENES = 4
#: The spread of the genes' log2 levels is 0.9 to 3 on another instrument. In other cells of the reference's own
#: samples it is under `sqrt(OWN_SPREAD**2 + SAMPLING_VARIANCE / n)`, where `1 / n` sums that of both sets of cells.
LARGEST_OWN_SPREAD = 0.6
OWN_SPREAD = 0.25
SAMPLING_VARIANCE = 40
#: Dead probes that should have given this share of the counts also call for a calibration.
LARGEST_DEAD_SHARE = 0.02
#: So do this many outliers among the cells of known types. The reference's own cells have 2%.
LARGEST_OUTLIER_SHARE = 0.2
#: A wide panel's blocks are worked on in parts of this many values.
PART_VALUES = 2**20


class Query(NamedTuple):
    """A run as a model reads it."""

    #: All of the run's genes.
    matrix: Matrix
    #: Where the panel's genes are in `matrix`, with -1 for one that is missing.
    columns: np.ndarray
    scale: Scale
    slides: Labels
    #: The panel's genes as the run calls them.
    names: np.ndarray
    #: Slides by the panel's genes: whether the slide has a probe for the gene.
    measured: np.ndarray
    #: The arguments by which the cells can be read again.
    params: dict[str, Any]
    #: The symbol of each column of `matrix`.
    symbols: np.ndarray
    #: A sentence, if the run's genes were paired with those of another species.
    across_species: str

    @property
    def is_used(self) -> np.ndarray:
        """For each column of `matrix`, whether the model reads it."""
        return np.isin(np.arange(self.matrix.shape[1]), self.columns)


@dataclass(frozen=True)
class RunSample:
    """Cells drawn at random from each slide, less those without any count of the panel's genes."""

    #: The panel's counts, and those of all the run's genes.
    counts: sparse.csr_array
    all_counts: sparse.csr_array
    #: Each cell's row in the run, and its slide.
    cells: np.ndarray
    slides: np.ndarray
    per_slide: int

    @classmethod
    def draw(cls, query: Query) -> RunSample:
        slides = query.slides.codes
        room = min(SLIDE_VALUES // len(query.columns), RUN_SAMPLE // (slides.max(initial=0) + 1))
        per_slide = int(np.clip(room, SMALLEST_SAMPLE, LARGEST_SAMPLE))
        order = np.random.default_rng(0).permutation(len(slides))
        order = order[np.argsort(slides[order], kind="stable")]
        wanted = np.zeros(len(slides), bool)
        wanted[order] = np.arange(len(slides)) - np.searchsorted(slides[order], slides[order]) < per_slide
        read = partial(_read_sample, query.columns, query.matrix.is_gene, query.scale)
        blocks = [parts for _, parts in query.matrix.map_blocks(read, "reading", wanted)]
        counts, all_counts = (sparse.vstack(parts, format="csr") for parts in zip(*blocks, strict=True))
        filled = np.flatnonzero(np.diff(counts.indptr))
        cells = np.flatnonzero(wanted)[filled]
        return cls(counts[filled], all_counts[filled], cells, slides[cells], per_slide)

    def rows(self, slide: int | None) -> np.ndarray:
        """One slide's rows, or with `None` as many from the whole run."""
        if slide is None:
            return np.arange(0, len(self.slides), -(-len(self.slides) // self.per_slide))
        return np.flatnonzero(self.slides == slide)

    def of(self, slide: int | None) -> np.ndarray:
        """The panel's counts in those rows."""
        return self.counts[self.rows(slide)].toarray()


def _read_sample(
    columns: np.ndarray, is_gene: np.ndarray, scale: Scale, block: Block, wanted: np.ndarray
) -> tuple[sparse.csr_array, sparse.csr_array]:
    rows = np.flatnonzero(wanted)
    block = block[rows]
    try:
        counts = to_csr(panel_counts(block, columns, scale))
    except NotFiniteError as error:
        raise NotFiniteError(int(rows[error.args[0]]), error.args[1]) from None
    all_counts = to_csr(block)
    all_counts.data = _as_counts(all_counts.data, scale) * is_gene[all_counts.indices]
    all_counts.eliminate_zeros()
    return counts, all_counts


def _as_counts(values: np.ndarray, scale: Scale) -> np.ndarray:
    """Genes off the panel only add evidence, so a value that is no count is read as 0 and stops nothing."""
    is_count = (values > 0) & (values < min(scale.ceiling, 1e12))
    return scale.linear(np.where(is_count, values, 0)).astype(np.float32)


@dataclass(frozen=True)
class SlidePlan:
    """What was learnt from the sample of one slide."""

    calibration: Calibration
    screen: Screen
    #: The check that the slide failed, or "".
    fault: str


@dataclass(frozen=True)
class Plan:
    #: Whether the calibrations are applied, and why, as a clause that follows "since". The screens always are.
    calibrated: bool
    reason: str
    #: None if nothing could be learnt of the run.
    learnt: Sequence[SlidePlan] = ()
    #: Each slide's place in `learnt`. Small slides share one.
    of_slide: Sequence[int] = ()
    #: For each unknown group, the genes that set it apart.
    group_genes: Sequence[str] = ()

    def calibration(self, slide: int) -> Calibration | None:
        return self.learnt[self.of_slide[slide]].calibration if self.calibrated else None


def make_plan(sample: RunSample | None, query: Query, model: Reference, calibrate: Literal["auto"] | bool) -> Plan:
    """`sample` is `None` for a model of "other" values."""
    if reason := obstacle(sample, model):
        if calibrate is True:
            raise ValueError(f"The run cannot be calibrated, since {reason}. Leave `calibrate` at 'auto'.")
        return Plan(False, reason if calibrate else "calibrate=False was passed")
    assert sample is not None
    is_large = np.bincount(sample.slides, minlength=len(query.slides.classes)) >= MIN_CELLS
    units = [*np.flatnonzero(is_large).tolist(), *([] if is_large.all() else [None])]
    if len(is_large) > 1 and not is_large.all():
        log.info(f"    {(~is_large).sum()} slides of under {MIN_CELLS} cells take the whole run's calibration")

    names = pd.Index([str(name) for name in query.matrix.gene_names], dtype=object)
    calibrations = []
    faults = []
    screenings = []
    pseudobulks = []
    outliers = []
    for slide in log.progress(units, "calibrating"):
        x = sample.of(slide)
        fit = learn_calibration(x, model)
        calibrations.append(fit.calibration)
        faults.append(find_fault(fit))
        screenings.append(learn_screen(sample.all_counts[sample.rows(slide)], names, query.is_used, fit))
        measured = query.measured.min(axis=0) if slide is None else query.measured[slide]
        pseudobulks.append(Pseudobulk.of(x, fit.states.types[fit.assigned.argmax(axis=1)], measured, model))
        outliers.append(_outlier_share(x[screenings[-1].unknown_in < 0][:1000], measured, model))
    screens, groups = join_groups(screenings)
    rows = np.concatenate([sample.rows(slide) for slide in units])
    types = np.concatenate([screening.types for screening in screenings])
    return Plan(
        *(
            _difference(pseudobulks, max(outliers), model)
            if calibrate == "auto"
            else (calibrate, f"calibrate={calibrate} was passed")
        ),
        learnt=list(map(SlidePlan, calibrations, screens, faults)),
        of_slide=np.where(is_large, is_large.cumsum() - 1, len(units) - 1).tolist(),
        group_genes=marker_genes(sample.all_counts[rows], groups, types, query.symbols),
    )


def obstacle(sample: RunSample | None, model: Reference) -> str | None:
    """Why nothing can be learnt of this run, if that is so."""
    if sample is None or model.subtypes is None:
        return "the model takes scaled or 'other' values, and calibration needs counts"
    if len(model.subtypes.codes) < 2:
        return "the reference has only one type"
    if len(sample.slides) < MIN_CELLS:
        return f"{len(sample.slides)} cells with counts are too few ({MIN_CELLS} are needed)"
    if (n_genes := len(np.unique(sample.counts.indices))) < MIN_GENES:
        return f"{n_genes} genes with counts are too few ({MIN_GENES} are needed)"
    return None


def _outlier_share(x: np.ndarray, present: np.ndarray, model: Reference) -> float:
    """The share of these cells that would be unknown if they were not calibrated."""
    if model.annotator is None or not len(x):
        return 0.0
    x = model.filled(x, present)
    novelty = model.annotator.novelty(x, model.prototypes, model.annotator.logits(x), present)
    return float(np.mean(novelty > UNKNOWN_ABOVE))


def _difference(slides: list[Pseudobulk], outlier_share: float, model: Reference) -> tuple[bool, str]:
    """Whether any slide counts its genes otherwise than the reference, and the evidence."""
    assert model.subtypes is not None
    spreads = np.array([slide.spread() for slide in slides])
    sampling = np.array([1 / slide.sizes.sum() for slide in slides]) + 1 / model.subtypes.sizes.sum()
    evidence = f"each gene's level is typically {2 ** spreads.max():.1f}-fold from the reference's"
    if (spreads > np.sqrt(OWN_SPREAD**2 + SAMPLING_VARIANCE * sampling).clip(max=LARGEST_OWN_SPREAD)).any():
        return True, evidence
    if any(slide.expected_counts[slide.dead].sum() > LARGEST_DEAD_SHARE * slide.depths.sum() for slide in slides):
        return True, "some genes that should be common have no counts"
    if outlier_share > LARGEST_OUTLIER_SHARE:
        return True, f"{outlier_share:.0%} of the cells of known types lie far from the reference's"
    return False, f"the cells look like the reference's ({evidence})"


class Cells(NamedTuple):
    """What the second pass finds for each cell."""

    latent: np.ndarray
    coordinates: np.ndarray
    #: Cells by the model's classes, given that the atlas has the cell's type. Without labels it has no columns.
    probabilities: np.ndarray
    #: The chance that the atlas lacks the cell's type.
    novelty: np.ndarray
    #: The cell's unknown group, or -1.
    group: np.ndarray

    def withhold(self, rows: np.ndarray) -> None:
        """Make these cells plainly unknown."""
        self.novelty[rows] = 1
        self.group[rows] = -1


@dataclass(frozen=True)
class Projector:
    """Applies a plan to blocks of rows."""

    model: Reference
    #: Where the panel's genes are in the run, with -1 for one to impute.
    columns: np.ndarray
    scale: Scale
    #: Slides by the panel's genes: whether the slide has a probe for the gene.
    measured: np.ndarray
    plan: Plan

    def project(self, matrix: Matrix, slides: np.ndarray) -> Cells:
        n_cells = matrix.shape[0]
        require_memory(
            8 * n_cells * self.model.n_classes,
            f"The probabilities of {self.model.n_classes} labels in {n_cells:,} cells",
            "Transfer a coarser `labels_key`, or use a machine with more memory.",
        )
        whole = self._empty(n_cells)
        n_empty = 0
        project_block = partial(self._project_block, self._inverse_temperature(), self._screened_columns(matrix))
        for rows, (block, block_empty) in matrix.map_blocks(project_block, "mapping", slides):
            n_empty += block_empty
            for output, part in zip(whole, block, strict=True):
                output[rows] = part
        warn_of_empty(n_empty, n_cells)
        return whole

    def _empty(self, n_cells: int) -> Cells:
        probabilities = np.zeros((n_cells, self.model.n_classes), np.float32)
        novelty = np.zeros(n_cells, np.float32)
        return Cells(*self.model.empty_map(n_cells), probabilities, novelty, np.full(n_cells, -1, np.int16))

    def _screened_columns(self, matrix: Matrix) -> list[np.ndarray]:
        """Where each screen's genes are in the run. A name that repeats means its first column."""
        column_of = {name: at for at, name in reversed(list(enumerate(map(str, matrix.gene_names))))}
        genes = [each.screen.genes for each in self.plan.learnt]
        if lacking := sorted(set().union(*genes) - set(column_of)):
            raise ValueError(
                f"The stored calibration needs {log.listed(lacking)}, which these cells lack. "
                "Calibrate anew with calibrate=True."
            )
        return [np.array([column_of[name] for name in names]) for names in genes]

    def _project_block(
        self, inverse_temperature: float, screened: list[np.ndarray], block: Block, slides: np.ndarray
    ) -> tuple[Cells, int]:
        model = self.model
        cells = self._empty(len(slides))
        counts = panel_counts(block, self.columns, self.scale)
        for slide, rows in _parts(slides, len(self.columns)):
            x = counts[rows]
            is_empty = too_few = ~x.any(axis=1) & model.map.of_counts
            if self.plan.learnt:
                at = self.plan.of_slide[slide]
                values = sparse.csr_array(block[rows][:, screened[at]])
                values.data = _as_counts(values.data, self.scale)
                screened_counts = values.toarray()
                cells.novelty[rows], cells.group[rows] = self.plan.learnt[at].screen(screened_counts)
                too_few = self._too_few(x, screened_counts, self.plan.learnt[at].calibration.fewest_counts)
            if calibration := self.plan.calibration(slide):
                x = x.astype(np.float32)
                probabilities = calibration.probabilities(x, model)
                if model.annotator is not None and model.subtypes is not None:
                    cells.probabilities[np.ix_(rows, model.subtypes.codes)] = probabilities
                x = model.filled(calibration.corrected(x, probabilities), calibration.gene_mask)
            else:
                x = model.filled(x, self.measured[slide])
                if model.annotator is not None:
                    logits = model.annotator.logits(x)
                    cells.probabilities[rows] = softmax(inverse_temperature * logits, axis=1)
                    alone = model.annotator.novelty(x, model.prototypes, logits, self.measured[slide])
                    cells.novelty[rows] = np.maximum(cells.novelty[rows], alone)
            cells.group[rows[too_few]] = -1
            cells.withhold(rows[too_few if calibration else is_empty])  # the classifier was trained on faint cells too
            cells.latent[rows], cells.coordinates[rows] = model.map(x)
        return cells, count_empty(block[np.flatnonzero(~counts.any(axis=1))])

    def _too_few(self, x: np.ndarray, others: np.ndarray, fewest: float) -> np.ndarray:
        """Which cells have fewer counts in `x`. Once normalised, a cell's least value there or in `others` is one."""
        faint = np.count_nonzero(x, axis=1) < fewest
        highest = 1 if self.scale.as_measured else np.inf
        parts = x[faint], others[faint]
        one_count = np.minimum(*(part.min(axis=1, where=part > 0, initial=highest) for part in parts))
        faint[faint] = np.rint(parts[0].sum(axis=1) / one_count) < fewest
        return faint

    def _inverse_temperature(self) -> float:
        """Imputed genes look as sure as measured ones, so confidence falls by what hiding them costs in a trial."""
        model = self.model
        present = self.measured.all(axis=0) | model.is_undetected
        if present.all() or model.annotator is None or self.plan.calibrated:
            return 1.0
        rng = np.random.default_rng(0)
        if model.subtypes is None:
            profiles = model.prototypes.profiles
            cells = rng.choice(profiles, 1000) + rng.normal(size=(1000, len(present))) * profiles.std(axis=0)
        else:
            cells = model.subtypes.simulate(1000, model.map.total, rng)
        whole = softmax(model.annotator.logits(cells), axis=1)
        imputed = model.annotator.logits(model.filled(cells, present))
        accuracy = whole[np.arange(len(cells)), imputed.argmax(axis=1)].mean()
        factors = np.linspace(0.02, 1, 50)
        confidences = [softmax(factor * imputed, axis=1).max(axis=1).mean() for factor in factors]
        return float(np.interp(accuracy, confidences, factors))


def _parts(slides: np.ndarray, n_genes: int) -> Iterator[tuple[int, np.ndarray]]:
    """A block's rows in parts that are each from one slide."""
    step = max(PART_VALUES // n_genes, 1)
    for slide in np.unique(slides).tolist():
        rows = np.flatnonzero(slides == slide)
        for start in range(0, len(rows), step):
            yield slide, rows[start : start + step]


class Projection(NamedTuple):
    """All that is decided about a run."""

    plan: Plan
    cells: Cells
    #: The columns for `obs`, without their key. A model without labels gives none.
    calls: pd.DataFrame
    #: The genes that set each unknown group apart, by the group's label.
    group_genes: pd.Series
    #: Each slide's counts by assigned type, unless the run has too few cells.
    pseudobulks: dict[int, Pseudobulk]
    checks: list[Check]


def project_run(
    query: Query,
    model: Reference,
    calibrate: Literal["auto"] | bool | Plan,
    min_confidence: float,
    control_rate: float | None,
) -> Projection:
    """Place, label and check a run. `calibrate` may be the plan of earlier cells."""
    matrix = query.matrix
    slides = query.slides
    sample = RunSample.draw(query) if model.subtypes else None
    plan = calibrate if isinstance(calibrate, Plan) else make_plan(sample, query, model, calibrate)
    log.info(f"    {'calibrated' if plan.calibrated else 'not calibrated'}, since {plan.reason}")
    cells = Projector(model, query.columns, query.scale, query.measured, plan).project(matrix, slides.codes)
    pseudobulks = _pseudobulks(sample, plan, query.measured, model, cells.novelty)

    faults = [plan.learnt[at].fault for at in plan.of_slide]
    if isinstance(calibrate, Plan) and sample is not None and not obstacle(sample, model):
        faults = [fault or _own_fault(sample.of(slide), model) for slide, fault in enumerate(faults)]
    is_gene = matrix.is_gene | query.is_used
    evidence = Evidence(
        model=model,
        slides=slides,
        faults=faults,
        calibrated=plan.calibrated,
        reason=plan.reason,
        is_used=query.is_used[is_gene],
        totals=None if sample is None else sample.all_counts.sum(axis=0)[is_gene],
        pseudobulks=list(pseudobulks.values()),
        control_rate=control_rate,
        across_species=query.across_species,
    )
    checks = check_run(evidence)
    group_genes = pd.Series(plan.group_genes, group_names(len(plan.group_genes), model), dtype=object)
    calls = pd.DataFrame()
    if model.levels:
        cells.withhold(np.isin(slides.codes, np.flatnonzero(evidence.faults)))
        calls = choose_labels(
            model.levels, cells.probabilities, cells.novelty, cells.group, list(group_genes.index), min_confidence
        )
        np.multiply(cells.probabilities, 1 - cells.novelty[:, None], out=cells.probabilities)
        checks += [] if evidence.is_stopped else check_labels(evidence, calls, group_genes)
    if not evidence.is_stopped:
        warn_of_dead_genes(pseudobulks.values(), model)
    for check in checks:
        if check.check in FAULTS and check.level != "ok":
            withheld = "Every label is withheld. " if model.levels and evidence.is_stopped else ""
            log.warn(f"{withheld}{check.finding} {check.advice} `scfsfp.get.checks` has every check.")
    return Projection(plan, cells, calls, group_genes, pseudobulks, checks)


def _own_fault(x: np.ndarray, model: Reference) -> str:
    """The check that a slide fails though the earlier cells, whose calibration it borrows, passed it."""
    return find_fault(learn_calibration(x, model)) if len(x) >= MIN_CELLS else ""


def _pseudobulks(
    sample: RunSample | None, plan: Plan, measured: np.ndarray, model: Reference, novelty: np.ndarray
) -> dict[int, Pseudobulk]:
    if sample is None or model.subtypes is None or len(sample.slides) < MIN_CELLS:
        return {}
    pseudobulks = {}
    for slide in np.unique(sample.slides).tolist():
        of_sample = novelty[sample.cells[sample.rows(slide)]]
        is_known = of_sample <= max(UNKNOWN_ABOVE, np.median(of_sample))  # a new type says nothing against a probe
        x = sample.of(slide)[is_known]
        if calibration := plan.calibration(slide):
            classes = model.subtypes.codes[calibration.probabilities(x, model).argmax(axis=1)]
        elif model.annotator is None:
            classes = model.subtypes.nearest_type(model.filled(x, measured[slide]))
        else:
            classes = model.subtypes.codes[model.type_scores(model.filled(x, measured[slide])).argmax(axis=1)]
        pseudobulks[slide] = Pseudobulk.of(x, classes, measured[slide], model)
    return pseudobulks
