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
_NEGLIGIBLE = -10.0  # as the logarithm of a share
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
) -> tuple[Floats, Floats]:
    """Fills b and the lower triangle of M, and returns Σ w r² and Σ ln w."""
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
    return squares, exponent * math.log(2) + log(weights)


@inline
def fit_block(
    table: Any, at: int, cells: Array, start: int, stop: int, m: Any, b: Any
) -> tuple[Floats, Floats]:
    """The log-likelihood and chi² of the block, or the pair, whose rows begin at `table[at]`.

    Gaussian elimination leaves M = L D Lᵀ in `m` (D on the diagonal, L D below it) and L⁻¹ b in `b`.
    """
    chi2, log_weights = _sum_cells(table, at, cells, start, stop, m, b)
    determinant = filled_like(chi2, 1)
    for j in range(MODES):
        pivot = larger(m[j * MODES + j], 1)  # as it is without rounding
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
def _write_log_odds(evidence: Array, rows: Array, row: int, column: int) -> float:
    """Each class's evidence against the sum of all others. Returns the sum of all, as a logarithm too."""
    best, second = 0, -math.inf
    for label in range(1, len(evidence)):
        second = max(second, min(evidence[label], evidence[best]))
        best = label if evidence[label] > evidence[best] else best
    rest = 0.0
    for label in range(len(evidence)):
        if label != best and evidence[label] - second > _NEGLIGIBLE:
            rest += math.exp(evidence[label] - second)
    lead = evidence[best] - second - math.log(rest)
    everything = evidence[best] + math.log1p(math.exp(-lead))
    for label in range(len(evidence)):
        share = evidence[label] - everything
        others = math.log1p(-math.exp(share)) if label != best and share > _NEGLIGIBLE else 0.0
        rows[row, column + label] = lead if label == best else share - others
    return float(everything)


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
    starts: Array, cells: Array, templates: PairedTemplates, fits: Array, evidence: Array, rows: Array
) -> None:
    class_starts, column = templates.class_starts, rows.shape[1] - len(evidence) - 1
    for row in range(len(rows)):
        curve, n_cells = row % _CURVES_AT_ONCE, starts[row + 1] - starts[row]
        if curve == 0:
            _score_blocks(starts[row : row + _CURVES_AT_ONCE + 1], cells, templates, fits)
        scores, chi2 = rows_of(fits[curve, 0]), rows_of(fits[curve, 1])
        for label in range(len(evidence)):
            evidence[label] = log_sum(scores, class_starts[label], class_starts[label + 1])
        everything, misfit = _write_log_odds(evidence, rows, row, column), filled(0)
        for block in range(class_starts[-1]):
            misfit += exp(scores[block] - everything) * chi2[block]
        rows[row, column + len(evidence)] = total(misfit) / n_cells
        if n_cells == 0:
            for index in range(column, rows.shape[1]):
                rows[row, index] = math.nan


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
    evidence = np.empty(len(class_starts) - 1)
    _match_rows(
        starts, cells, PairedTemplates(table, log_prior, class_starts, sharpness), fits, evidence, rows
    )


def match_templates(cells: Cells, templates: PairedTemplates, rows: Array) -> None:
    """Write the template features to the last columns of `rows`; NaN for a curve without points."""
    _match(cells.starts, cells.cells, *templates, rows)
