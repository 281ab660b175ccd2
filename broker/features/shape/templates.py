"""How well a curve matches each class's templates, given its errors and whatever points it has.

A curve is reduced to cells: its weighted mean flux, as a share of the peak, in each channel and range of
phase, with one more cell for its brightness and one for its redshift. A template says

    cell = mean + modes · h + scatter + measurement noise,    h ~ Normal(0, 1) in each of MODES dimensions,

so the modes let it stretch, shift or redden. With weights w = 1 / (scatter² + noise²), residuals
r = cell - mean, M = 1 + Σ w modes modesᵀ and b = Σ w r modes, h integrates out exactly:

    -2 ln likelihood = Σ w r² - bᵀ M⁻¹ b + ln det M - Σ ln w + constant.

WIDTH templates of one class form a block, in the lanes of `Floats`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from broker.errors import InputError
from broker.features.base import Feature, Learnt
from broker.features.shape.floats import (
    WIDTH,
    Floats,
    exp,
    filled,
    larger,
    largest,
    local_rows,
    log,
    rows_of,
    total,
)
from broker.jit import inline, kernel
from broker.photometry import Array, Curves

MODES = 3
MEAN, VARIANCE, FIRST_MODE = range(3)  # the rows of a block for one cell
ROWS = FIRST_MODE + MODES
SQUARE = MODES * MODES

# Days from the peak that part the ranges of phase.
PHASE_EDGES = (
    -120,
    -60,
    -40,
    -30,
    -23,
    -17,
    -12,
    -8,
    -5,
    -2,
    2,
    5,
    8,
    12,
    17,
    23,
    30,
    38,
    47,
    58,
    72,
    90,
    120,
    170,
    260,
)
PHASES = len(PHASE_EDGES) + 1
_FIRST_DAY, _LAST_DAY = PHASE_EDGES[0] - 1, PHASE_EDGES[-1]
_PHASE_OF_DAY = np.searchsorted(PHASE_EDGES, np.arange(_FIRST_DAY, _LAST_DAY + 1), "right")

BRIGHTNESS, REDSHIFT, FIRST_FLUX = range(3)
CELL = np.dtype([("index", "i4"), ("value", "f4"), ("variance", "f4")])
VARIANCE_RANGE = (1e-4, 100.0)  # of a template's scatter: eight weights can then be multiplied in float32
_LOG_EVERY = 8
_USELESS_VARIANCE, _FLUX_LIMIT = 2.0, 5.0
_REDSHIFT_SOFTENING = 0.02


class Cells(NamedTuple):
    """Curve i has `cells[starts[i]:starts[i + 1]]`."""

    starts: Array
    cells: Array


class Templates(NamedTuple):
    table: Array  # [block, cell, ROWS, WIDTH]
    log_prior: Array  # [block, WIDTH]
    class_starts: Array  # class c has the blocks from class_starts[c] to class_starts[c + 1]


def count_cells(channels: int) -> int:
    return FIRST_FLUX + PHASES * channels


def read_templates(learnt: Learnt, channels: int) -> tuple[Templates, tuple[Feature, ...]]:
    """Raises InputError unless the arrays fit together, since the kernels check no index."""
    try:
        table, log_prior = (np.array(learnt[name], np.float32, order="C") for name in ("table", "log_prior"))
        starts, classes = np.array(learnt["class_starts"], np.int64), learnt["classes"].tolist()
        sound = (
            table.shape == (starts[-1], count_cells(channels), ROWS, WIDTH)
            and log_prior.shape == (starts[-1], WIDTH)
            and starts.shape == (len(classes) + 1,)
            and starts[0] == 0
            and np.diff(starts).min() > 0
            and np.isfinite(table).all()
        )
    except (KeyError, ValueError, TypeError, IndexError):
        sound = False
    if not sound:
        raise InputError("The templates of the model are damaged. Copy or train it again.")
    matches = (
        Feature(f"match_{name}", "log odds", f"how much better the {name} templates fit than all others")
        for name in classes
    )
    misfit = Feature("template_misfit", "ratio", "chi² per measurement of the best template")
    return Templates(table, log_prior, starts), (*matches, misfit)


@inline
def _put(cells: Array, at: int, index: int, value: float, variance: float) -> int:
    cell = cells[np.uintp(at)]
    cell["index"], cell["value"], cell["variance"] = (
        index,
        min(max(value, -_FLUX_LIMIT), _FLUX_LIMIT),
        variance,
    )
    return at + int(variance < _USELESS_VARIANCE)


@kernel
def _gather_cells(
    offsets: Array, points: Array, context: Array, optics: Array, anchors: Array, starts: Array, cells: Array
) -> None:
    channels, channel_of = optics[0]["channels"], optics[0]["channel_of"]
    weights, sums = np.zeros(count_flux_cells(channels)), np.zeros(count_flux_cells(channels))
    at = 0
    for row in range(len(context)):
        first_at, peak_mjd, peak_flux = at, anchors[row]["mjd"], anchors[row]["flux"]
        for index in range(offsets[row], offsets[row + 1]):
            point = points[np.uintp(index)]
            day = int(min(max(point["mjd"] - peak_mjd, _FIRST_DAY), _LAST_DAY) - _FIRST_DAY)
            slot = np.uintp(_PHASE_OF_DAY[np.uintp(day)] * channels + channel_of[point["band"]])
            cells[np.uintp(at)]["index"] = slot
            at += weights[slot] == 0
            weight = 1 / np.float64(point["flux_err"]) ** 2
            weights[slot] += weight
            sums[slot] += weight * point["flux"]
        stop, at = at, first_at
        for index in range(first_at, stop):
            slot = np.uintp(cells[np.uintp(index)]["index"])
            share = 1 / (weights[slot] * peak_flux)
            at = _put(cells, at, FIRST_FLUX + np.intp(slot), sums[slot] * share, share / peak_flux)
            weights[slot] = sums[slot] = 0.0
        if stop > first_at:
            at = _put(cells, at, BRIGHTNESS, (math.log(peak_flux) - 9) / 3, 0.0)
            redshift, error = context[row]["redshift"] + _REDSHIFT_SOFTENING, context[row]["redshift_err"]
            if redshift > 0:
                spread = error / redshift / 2 if error > 0 else 0.0
                at = _put(cells, at, REDSHIFT, (math.log(redshift) + 1) / 2, spread**2)
        starts[row + 1] = at


@inline
def count_flux_cells(channels: int) -> int:
    return PHASES * channels


def gather_cells(curves: Curves, optics: Array, anchors: Array) -> Cells:
    starts = np.zeros(curves.size + 1, np.int64)
    cells = np.empty(len(curves.points) + FIRST_FLUX * curves.size, CELL)
    _gather_cells(curves.offsets, curves.points, curves.context, optics, anchors, starts, cells)
    return Cells(starts, cells[: starts[-1]])


@inline
def fit_block(
    table: Any, at: int, cells: Array, start: int, stop: int, m: Any, b: Any
) -> tuple[Floats, Floats]:
    """The log-likelihood and chi² of the block whose rows begin at `table[at]`.

    Gaussian elimination leaves M = L D Lᵀ in `m` (D on the diagonal, L D below it) and L⁻¹ b in `b`.
    """
    chi2 = log_weights = filled(0)
    for i in range(MODES):
        b[i] = 0
        for j in range(MODES):
            m[i * MODES + j] = 1 if i == j else 0
    for first in range(start, stop, _LOG_EVERY):
        weights = filled(1)
        for index in range(first, min(first + _LOG_EVERY, stop)):
            cell = cells[np.uintp(index)]
            row = at + cell["index"] * ROWS
            weight, residual = (
                1 / (table[row + VARIANCE] + cell["variance"]),
                cell["value"] - table[row + MEAN],
            )
            weights *= weight
            chi2 += weight * residual * residual
            for i in range(MODES):
                weighted = weight * table[row + FIRST_MODE + i]
                b[i] += weighted * residual
                for j in range(MODES):
                    if j <= i:
                        m[i * MODES + j] += weighted * table[row + FIRST_MODE + j]
        log_weights += log(weights)
    determinant = filled(1)
    for j in range(MODES):
        pivot = larger(m[j * MODES + j], filled(1))  # so in exact arithmetic
        m[j * MODES + j], inverse = pivot, 1 / pivot
        determinant *= pivot
        chi2 -= b[j] * b[j] * inverse
        for i in range(MODES):
            if i > j:
                factor = m[i * MODES + j] * inverse
                b[i] -= factor * b[j]
                for k in range(MODES):
                    if j < k <= i:
                        m[i * MODES + k] -= factor * m[k * MODES + j]
    return 0.5 * (log_weights - chi2 - log(determinant)), chi2


@inline
def log_sum(scores: Any, start: int, stop: int) -> float:
    """ln Σ exp over all lanes of these rows."""
    highest = scores[start]
    for row in range(start + 1, stop):
        highest = larger(highest, scores[row])
    top, terms = largest(highest), filled(0)
    for row in range(start, stop):
        terms += exp(scores[row] - top)
    return float(top + math.log(total(terms)))


@inline
def _write_log_odds(evidence: Array, row: Array, column: int) -> None:
    """Each class's evidence against the sum of all others."""
    best, second = 0, -math.inf
    for label in range(1, len(evidence)):
        second = max(second, min(evidence[label], evidence[best]))
        best = label if evidence[label] > evidence[best] else best
    rest = 0.0
    for label in range(len(evidence)):
        if label != best and evidence[label] - second > -12:
            rest += math.exp(evidence[label] - second)
    lead = evidence[best] - second - math.log(rest)
    everything = evidence[best] + math.log1p(math.exp(-lead))
    for label in range(len(evidence)):
        gap = evidence[label] - everything
        row[column + label] = (
            lead if label == best else gap - (math.log1p(-math.exp(gap)) if gap > -8 else 0.0)
        )


@kernel
def _match(cells: Cells, templates: Templates, block_scores: Array, rows: Array, column: int) -> None:
    starts, found = cells
    table, log_prior, class_starts = (
        rows_of(templates.table),
        rows_of(templates.log_prior),
        templates.class_starts,
    )
    scores, stride, evidence = (
        rows_of(block_scores),
        templates.table.shape[1] * ROWS,
        np.empty(len(class_starts) - 1),
    )
    m, b = local_rows(SQUARE), local_rows(MODES)
    for row in range(len(rows)):
        start, stop = starts[row], starts[row + 1]
        if start == stop:
            continue
        best, best_chi2 = -math.inf, 0.0
        for block in range(len(block_scores)):
            log_likelihood, chi2 = fit_block(table, block * stride, found, start, stop, m, b)
            scores[block] = score = log_likelihood + log_prior[block]
            if largest(score) > best:
                for lane in range(WIDTH):
                    if score[lane] > best:
                        best, best_chi2 = score[lane], chi2[lane]
        for label in range(len(evidence)):
            evidence[label] = log_sum(scores, class_starts[label], class_starts[label + 1])
        _write_log_odds(evidence, rows[row], column)
        rows[row, column + len(evidence)] = best_chi2 / (stop - start)


def match_templates(cells: Cells, templates: Templates, rows: Array) -> None:
    """Write the template features to the last columns of `rows`; NaN for a curve without points."""
    column = rows.shape[1] - len(templates.class_starts)
    rows[:, column:] = np.nan
    _match(cells, templates, np.empty_like(templates.log_prior), rows, column)
