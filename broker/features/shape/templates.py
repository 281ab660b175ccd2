"""How well a curve matches each class's templates, given its errors and whatever points it has.

A template says of each of a curve's cells that

    cell = mean + modes · h + scatter + measurement noise,    h ~ Normal(0, 1) in each of MODES dimensions,

so the modes let it stretch, shift or redden. With weights w = 1 / (scatter² + noise²), residuals
r = cell - mean, M = 1 + Σ w modes modesᵀ and b = Σ w r modes, h integrates out exactly:

    -2 ln likelihood = chi² + ln det M - Σ ln w + constant,    chi² = Σ w r² - bᵀ M⁻¹ b.

A template's score is sharpness · ln likelihood + ln prior; a sharpness below 1 allows for cells that are
not quite independent. WIDTH templates of one class form a block, in the lanes of `Floats`, and
two blocks are matched at once.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.errors import InputError
from broker.features.base import Feature, Learnt
from broker.features.shape.cells import Cells
from broker.kernels.jit import inline, kernel
from broker.kernels.simd import (
    WIDE,
    WIDTH,
    Floats,
    aligned,
    exp,
    filled,
    filled_like,
    larger,
    largest,
    local_wide_rows,
    log,
    rows_of,
    split_exponent,
    total,
    wide_rows_of,
)

MODES = 3
MEAN, VARIANCE, FIRST_MODE = range(3)  # the rows of a block for one cell
ROWS = FIRST_MODE + MODES
SQUARE = MODES * MODES

# With the scatter's variance in this range, eight weights can be multiplied without overflow in float32.
VARIANCE_RANGE = (1e-4, 100.0)
_RESCALE_EVERY = 8
_NO_EVIDENCE = -1e30
_CURVES_AT_ONCE = 32  # so that a pair of blocks is fetched into the nearest cache once for all


class Templates(NamedTuple):
    """As they are learnt and stored."""

    table: Array  # [block, cell, ROWS, WIDTH]
    log_prior: Array  # [block, WIDTH]
    class_starts: Array  # class c has the blocks from class_starts[c] to class_starts[c + 1]
    sharpness: float


class PairedTemplates(NamedTuple):
    """As they are matched. An odd last block is paired with the first."""

    table: Array  # [pair of blocks, cell, ROWS, WIDE]
    log_prior: Array  # [pair of blocks, WIDE]
    class_starts: Array
    sharpness: float


def read_templates(learnt: Learnt, n_cells: int) -> tuple[PairedTemplates, tuple[Feature, ...]]:
    """Raises InputError unless the arrays fit together, since the kernels check no index."""
    try:
        table, log_prior = (np.asarray(learnt[name], np.float32) for name in ("table", "log_prior"))
        starts, classes = np.array(learnt["class_starts"], np.int64), learnt["classes"].tolist()
        sharpness = float(learnt["sharpness"])
        sound = (
            table.shape == (starts[-1], n_cells, ROWS, WIDTH)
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
    misfit = Feature("template_misfit", "ratio", "chi² per measurement of the templates that fit best")
    return PairedTemplates(_paired(table), _paired(log_prior), starts, sharpness), (*matches, misfit)


def _paired(blocks: Array) -> Array:
    even = np.arange(0, len(blocks), 2)
    return aligned(np.concatenate([blocks[even], blocks[(even + 1) % len(blocks)]], axis=-1))


@inline
def _sum_cells(
    table: Any, at: int, cells: Array, start: int, stop: int, m: Any, b: Any
) -> tuple[Floats, Floats, Floats]:
    """Fills b and the lower triangle of M. Returns Σ w r², and n and m of Π w = 2^n m."""
    squares = exponent = filled_like(table[at], 0)
    for i in range(MODES):
        b[i] = 0
        for j in range(MODES):
            m[i * MODES + j] = 1 if i == j else 0
    weights = filled_like(squares, 1)
    for index in range(start, stop):
        cell = cells[np.uintp(index)]
        row = at + cell["index"] * ROWS
        weight, residual = 1 / (table[row + VARIANCE] + cell["variance"]), cell["value"] - table[row + MEAN]
        squares += weight * residual * residual
        for i in range(MODES):
            weighted = weight * table[row + FIRST_MODE + i]
            b[i] += weighted * residual
            for j in range(MODES):
                if j <= i:
                    m[i * MODES + j] += weighted * table[row + FIRST_MODE + j]
        weights *= weight
        if (index - start) % _RESCALE_EVERY == _RESCALE_EVERY - 1:
            twos, weights = split_exponent(weights)
            exponent += twos
    twos, weights = split_exponent(weights)
    return squares, exponent + twos, weights


@inline
def fit_block(
    table: Any, at: int, cells: Array, start: int, stop: int, m: Any, b: Any
) -> tuple[Floats, Floats]:
    """The log-likelihood and chi² of the block, or the pair, whose rows begin at `table[at]`.

    Gaussian elimination leaves M = L D Lᵀ in `m` (D on the diagonal, L D below it) and L⁻¹ b in `b`.
    """
    chi2, exponent, weights = _sum_cells(table, at, cells, start, stop, m, b)
    for j in range(MODES):
        pivot = larger(m[j * MODES + j], 1)  # as it is without rounding
        m[j * MODES + j], inverse = pivot, 1 / pivot
        weights *= inverse
        chi2 -= b[j] * b[j] * inverse
        for i in range(MODES):
            if i > j:
                factor = m[i * MODES + j] * inverse
                b[i] -= factor * b[j]
                for k in range(MODES):
                    if j < k <= i:
                        m[i * MODES + k] -= factor * m[k * MODES + j]
    return 0.5 * (exponent * math.log(2) + log(weights) - chi2), chi2


@inline
def top_score(scores: Any, start: int, stop: int) -> Any:
    """The highest in all lanes of these rows."""
    highest = scores[start]
    for row in range(start + 1, stop):
        highest = larger(highest, scores[row])
    return largest(highest)


@inline
def _sum_classes(
    scores: Any, chi2: Any, class_starts: Array, evidence: Array, sums: Array, misfits: Array
) -> None:
    """Each class's evidence, ln Σ exp(score), and the mean chi² of its templates by their share in that."""
    for label in range(len(class_starts) - 1):
        start, stop = class_starts[label], class_starts[label + 1]
        top, terms, weighted = top_score(scores, start, stop), filled(0), filled(0)
        for block in range(start, stop):
            term = exp(scores[block] - top)
            terms, weighted = terms + term, weighted + term * chi2[block]
        evidence[label], sums[label], misfits[label] = top, total(terms), total(weighted)
    for part in range(len(evidence) // WIDTH):
        rows_of(evidence)[part] += log(rows_of(sums)[part])
        rows_of(misfits)[part] = rows_of(misfits)[part] / rows_of(sums)[part]


@inline
def _weigh_classes(evidence: Array, n_classes: int, misfits: Array, odds: Array) -> Any:
    """Each class's evidence against the sum of all others. Returns the mean chi² over the classes."""
    best, top, second = 0, evidence[0], np.float32(_NO_EVIDENCE)
    for label in range(1, n_classes):
        best = label if evidence[label] > top else best
        top, second = max(top, evidence[label]), max(second, min(top, evidence[label]))
    evidence[best], rest, misfit = _NO_EVIDENCE, filled(0), filled(0)
    for part in range(len(evidence) // WIDTH):
        terms = exp(rows_of(evidence)[part] - second)
        rest, misfit = rest + terms, misfit + terms * rows_of(misfits)[part]
    runner_up = exp(filled(second - top))
    everything = 1 + runner_up * total(rest)  # as a multiple of the best class's evidence
    for part in range(len(evidence) // WIDTH):
        behind = rows_of(evidence)[part] - top
        rows_of(odds)[part] = behind - log(everything - exp(behind))
    odds[best] = top - second - log(filled(total(rest)))[0]
    return (misfits[best] + runner_up[0] * total(misfit)) / everything[0]


@inline
def _score_blocks(starts: Array, cells: Array, templates: PairedTemplates, fits: Array) -> None:
    """`fits[curve]` gets the score of every template, and its chi²."""
    table, log_prior = wide_rows_of(templates.table), wide_rows_of(templates.log_prior)
    pairs, stride, found = len(templates.table), templates.table.shape[1] * ROWS, wide_rows_of(fits)
    m, b = local_wide_rows(SQUARE), local_wide_rows(MODES)
    for pair in range(pairs):
        for curve in range(len(starts) - 1):
            log_likelihood, chi2 = fit_block(
                table, pair * stride, cells, starts[curve], starts[curve + 1], m, b
            )
            found[2 * curve * pairs + pair] = templates.sharpness * log_likelihood + log_prior[pair]
            found[(2 * curve + 1) * pairs + pair] = chi2


@inline
def _match_rows(
    starts: Array, cells: Array, templates: PairedTemplates, fits: Array, classes: Array, rows: Array
) -> None:
    evidence, sums, misfits, odds = classes[0], classes[1], classes[2], classes[3]
    n_classes = len(templates.class_starts) - 1
    column = rows.shape[1] - n_classes - 1
    for label in range(len(evidence)):
        evidence[label], sums[label], misfits[label] = _NO_EVIDENCE, 1, 0
    for row in range(len(rows)):
        curve, n_cells = row % _CURVES_AT_ONCE, starts[row + 1] - starts[row]
        if curve == 0:
            _score_blocks(starts[row : row + _CURVES_AT_ONCE + 1], cells, templates, fits)
        _sum_classes(
            rows_of(fits[curve, 0]), rows_of(fits[curve, 1]), templates.class_starts, evidence, sums, misfits
        )
        misfit = _weigh_classes(evidence, n_classes, misfits, odds)
        for label in range(n_classes):
            rows[row, np.uintp(column + label)] = odds[label] if n_cells else math.nan
        rows[row, column + n_classes] = misfit / n_cells if n_cells else math.nan


@kernel
def _match(
    starts: Array,
    cells: Array,
    table: Array,
    log_prior: Array,
    class_starts: Array,
    sharpness: float,
    rows: Array,
) -> None:
    fits = np.empty((_CURVES_AT_ONCE, 2, len(table) * WIDE), np.float32)
    classes = np.empty((4, -(-(len(class_starts) - 1) // WIDTH) * WIDTH), np.float32)
    _match_rows(
        starts, cells, PairedTemplates(table, log_prior, class_starts, sharpness), fits, classes, rows
    )


def match_templates(cells: Cells, templates: PairedTemplates, rows: Array) -> None:
    """Write the template features to the last columns of `rows`; NaN for a curve without points."""
    _match(cells.starts, cells.cells, *templates, rows)
