"""The gradient of ln p(class | curve) + generative · ln p(curve, class) with respect to the templates."""

from typing import Any

from broker.core.arrays import Array
from broker.features.shape.cells import Cells
from broker.features.shape.templates import (
    FIRST_MODE,
    MEAN,
    MODES,
    ROWS,
    SQUARE,
    VARIANCE,
    Templates,
    fit_block,
    log_sum,
)
from broker.kernels.jit import inline, kernel
from broker.kernels.simd import absolute, exp, filled, largest, local_rows, rows_of

WORK_ROWS = 1 + SQUARE + MODES  # for each block: its score, and what `fit_block` leaves
_NEGLIGIBLE_PULL = 2e-3


@inline
def _solve_modes(work: Any, at: int, h: Any, spread: Any) -> None:
    """h = M⁻¹ b and spread = M⁻¹, by back substitution in what `fit_block` left from `work[at]` on."""
    for i in range(MODES - 1, -1, -1):
        inverse = 1 / work[at + i * MODES + i]
        h[i] = work[at + SQUARE + i] * inverse
        for k in range(i + 1, MODES):
            h[i] -= work[at + k * MODES + i] * inverse * h[k]
        for j in range(MODES - 1, i - 1, -1):
            entry = inverse if i == j else filled(0)
            for k in range(i + 1, MODES):
                entry -= work[at + k * MODES + i] * inverse * spread[k * MODES + j]
            spread[i * MODES + j] = spread[j * MODES + i] = entry


@inline
def _add_block_gradient(
    table: Any, gradient: Any, at: int, cells: Array, h: Any, spread: Any, pull: Any
) -> None:
    """Add `pull` times the gradient of ln likelihood. With e = w (r - modes · h), that is, for each cell,

    mean: e,    modes: e h - w M⁻¹ modes,    variance: (e² - w + w² modes M⁻¹ modes) / 2.
    """
    for index in range(len(cells)):
        cell = cells[index]
        row = at + cell["index"] * ROWS
        weight, residual = 1 / (table[row + VARIANCE] + cell["variance"]), cell["value"] - table[row + MEAN]
        for i in range(MODES):
            residual -= table[row + FIRST_MODE + i] * h[i]
        error, uncertainty = weight * residual, filled(0)
        for i in range(MODES):
            leverage = filled(0)
            for j in range(MODES):
                leverage += spread[i * MODES + j] * table[row + FIRST_MODE + j]
            uncertainty += leverage * table[row + FIRST_MODE + i]
            gradient[row + FIRST_MODE + i] += pull * (error * h[i] - weight * leverage)
        gradient[row + MEAN] += pull * error
        gradient[row + VARIANCE] += pull * 0.5 * (error * error - weight + weight * weight * uncertainty)


@kernel
def add_gradients(
    cells: Cells,
    labels: Array,
    batch: Array,
    templates: Templates,
    generative: float,
    scratch: Array,
    gradients: Templates,
) -> None:
    """Summed over the curves of `batch`. The table's gradient comes divided by the sharpness."""
    starts, found = cells
    table = rows_of(templates.table)
    log_prior = rows_of(templates.log_prior)
    class_starts = templates.class_starts
    blocks, stride = len(templates.table), templates.table.shape[1] * ROWS
    work = rows_of(scratch)
    table_gradient = rows_of(gradients.table)
    prior_gradient = rows_of(gradients.log_prior)
    m, b, h, spread = local_rows(SQUARE), local_rows(MODES), local_rows(MODES), local_rows(SQUARE)
    for row in batch:
        start, stop = starts[row], starts[row + 1]
        for block in range(blocks):
            log_likelihood, _ = fit_block(table, block * stride, found, start, stop, m, b)
            work[block] = templates.sharpness * log_likelihood + log_prior[block]
            kept = blocks + block * (SQUARE + MODES)
            for i in range(SQUARE):
                work[kept + i] = m[i]
            for i in range(MODES):
                work[kept + SQUARE + i] = b[i]
        own_start, own_stop = class_starts[labels[row]], class_starts[labels[row] + 1]
        everything, own = log_sum(work, 0, blocks), log_sum(work, own_start, own_stop)
        for block in range(blocks):
            pull = 0 - exp(work[block] - everything)
            if own_start <= block < own_stop:
                pull += (1 + generative) * exp(work[block] - own)
            prior_gradient[block] += pull
            if largest(absolute(pull)) > _NEGLIGIBLE_PULL:
                _solve_modes(work, blocks + block * (SQUARE + MODES), h, spread)
                _add_block_gradient(table, table_gradient, block * stride, found[start:stop], h, spread, pull)
