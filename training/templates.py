"""Learns the templates of the `shape` features by stochastic gradient ascent.

The objective is ln p(class | curve) + a small multiple of ln p(curve, class): templates that tell the
classes apart, and still look like their own.
"""

import math
from typing import Any

import numpy as np

from broker.features.base import Learnt
from broker.features.shape.floats import WIDTH, absolute, exp, filled, largest, local_rows, rows_of
from broker.features.shape.templates import (
    FIRST_FLUX,
    FIRST_MODE,
    MEAN,
    MODES,
    PHASES,
    ROWS,
    SQUARE,
    VARIANCE,
    VARIANCE_RANGE,
    Cells,
    Templates,
    count_cells,
    fit_block,
    log_sum,
)
from broker.jit import inline, kernel
from broker.photometry import Array, offsets_of
from training.recipe import TemplateSettings

_BATCH = 256
_LEARNING_RATE = 0.01
_GENERATIVE_WEIGHT = 0.1
_SMOOTHING_PHASES = 1.0
_NEGLIGIBLE_PULL = 2e-3
_SEED_CURVES = 400  # for each block
_FEWEST_STEPS = 100


@inline
def _solve_modes(m: Any, b: Any, h: Any, spread: Any) -> None:
    """From what `fit_block` leaves, h = M⁻¹ b and spread = M⁻¹."""
    for i in range(MODES - 1, -1, -1):
        inverse = 1 / m[i * MODES + i]
        h[i] = b[i] * inverse
        for k in range(i + 1, MODES):
            h[i] -= m[k * MODES + i] * inverse * h[k]
        for j in range(MODES - 1, i - 1, -1):
            entry = inverse if i == j else filled(0)
            for k in range(i + 1, MODES):
                entry -= m[k * MODES + i] * inverse * spread[k * MODES + j]
            spread[i * MODES + j] = spread[j * MODES + i] = entry


@inline
def _add_block_gradient(
    table: Any, gradient: Any, at: int, cells: Array, h: Any, spread: Any, pull: Any
) -> None:
    """With e = w (r - modes · h), ln likelihood changes by e with the mean, by e h - w M⁻¹ modes with the
    modes, and by (e² - w + w² modes M⁻¹ modes) / 2 with the variance."""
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
    sharpness: float,
    work: Array,
    gradients: Templates,
) -> None:
    """`work` has a row of Floats for each block's score, then room for each block's M and b."""
    starts, found = cells
    table, log_prior, class_starts = (
        rows_of(templates.table),
        rows_of(templates.log_prior),
        templates.class_starts,
    )
    blocks, stride = len(templates.table), templates.table.shape[1] * ROWS
    scores, table_gradient, prior_gradient = (
        rows_of(work),
        rows_of(gradients.table),
        rows_of(gradients.log_prior),
    )
    m, b = local_rows(SQUARE), local_rows(MODES)
    solved_m, solved_b, h, spread = (
        local_rows(SQUARE),
        local_rows(MODES),
        local_rows(MODES),
        local_rows(SQUARE),
    )
    for row in batch:
        start, stop = starts[row], starts[row + 1]
        own_start, own_stop = class_starts[labels[row]], class_starts[labels[row] + 1]
        for block in range(blocks):
            scores[block] = (
                sharpness * fit_block(table, block * stride, found, start, stop, m, b)[0] + log_prior[block]
            )
            kept = blocks + block * (SQUARE + MODES)
            for i in range(SQUARE):
                scores[kept + i] = m[i]
            for i in range(MODES):
                scores[kept + SQUARE + i] = b[i]
        everything, own = log_sum(scores, 0, blocks), log_sum(scores, own_start, own_stop)
        for block in range(blocks):
            pull = 0 - exp(scores[block] - everything)
            if own_start <= block < own_stop:
                pull += (1 + generative) * exp(scores[block] - own)
            prior_gradient[block] += pull
            if largest(absolute(pull)) > _NEGLIGIBLE_PULL:
                kept = blocks + block * (SQUARE + MODES)
                for i in range(SQUARE):
                    solved_m[i] = scores[kept + i]
                for i in range(MODES):
                    solved_b[i] = scores[kept + SQUARE + i]
                _solve_modes(solved_m, solved_b, h, spread)
                _add_block_gradient(table, table_gradient, block * stride, found[start:stop], h, spread, pull)


class _Adam:
    def __init__(self, like: Array) -> None:
        self._mean, self._square, self._steps = np.zeros_like(like), np.zeros_like(like), 0

    def direction(self, gradient: Array) -> Array:
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.01 * (gradient * gradient + 1e-6 - self._square)
        unbias = math.sqrt(1 - 0.99**self._steps) / (1 - 0.9**self._steps)
        return np.asarray(self._mean * unbias / (np.sqrt(self._square) + 0.05))


def _smoother(channels: int) -> Array:
    """Blurs a table over neighbouring phases and channels, so that a sparse cell learns from those near it."""

    def blur(size: int, width: float) -> Array:
        weights = np.exp(-np.abs(np.arange(size)[:, None] - np.arange(size)) / width)
        return np.asarray(weights / np.sqrt(np.outer(weights.sum(0), weights.sum(0))))

    return blur(PHASES, _SMOOTHING_PHASES).astype(np.float32), blur(channels, _SMOOTHING_CHANNELS).astype(
        np.float32
    )


_SMOOTHING_CHANNELS = 0.7
_SHARPNESS = 1.0
_WARM = 0.1


def _blur(table, smoother):
    phases, channels = smoother
    out = table.copy()
    flux = table[:, FIRST_FLUX:].reshape(len(table), PHASES, -1)
    out[:, FIRST_FLUX:] = (channels @ (phases @ flux).reshape(-1, len(channels), ROWS * WIDTH)).reshape(
        len(table), -1, ROWS, WIDTH
    )
    return out


def _share_blocks(labels: Array, n_classes: int, count: int) -> Array:
    """Each class has one block, and the rest go to the classes with the most curves for each."""
    blocks, curves = np.ones(n_classes, int), np.bincount(labels, minlength=n_classes)
    for _ in range(count // WIDTH - n_classes):
        blocks[np.argmax(curves / blocks)] += 1
    return offsets_of(blocks)


def _first_means(cells: Cells, rows: Array, count: int, n_cells: int, rng: np.random.Generator) -> Array:
    """The centres of k-means clusters of these curves, [count, cell], with each cell weighted by its error."""
    values, weights = np.zeros((2, len(rows), n_cells), np.float32)
    for number, row in enumerate(rows):
        found = cells.cells[cells.starts[row] : cells.starts[row + 1]]
        values[number, found["index"]] = found["value"]
        weights[number, found["index"]] = 1 / (found["variance"] + 0.02)
    weighted = values * weights
    typical = weighted.sum(0) / (weights.sum(0) + 50)
    members = np.eye(count, dtype=np.float32)[rng.integers(count, size=len(rows))]
    for _ in range(10):
        means = (members.T @ weighted + 50 * typical) / (members.T @ weights + 50)
        nearest = np.argmin(weights @ (means**2).T - 2 * weighted @ means.T, axis=1)
        members = np.eye(count, dtype=np.float32)[nearest]
    return np.asarray(means)


def learn_templates(
    cells: Cells,
    labels: Array,
    rows: Array,
    classes: tuple[str, ...],
    channels: int,
    settings: TemplateSettings,
    rng: np.random.Generator,
) -> Learnt:
    """Templates from these rows of `cells` and `labels`."""
    class_starts, n_cells = _share_blocks(labels, len(classes), settings.count), count_cells(channels)
    start = rng.normal(0, 0.03, (class_starts[-1], n_cells, ROWS, WIDTH)).astype(np.float32)
    smoother = _smoother(channels)
    start = _blur(start, smoother) * 2
    start[:, :, VARIANCE] = math.log(0.03)
    for label, (first, last) in enumerate(zip(class_starts[:-1], class_starts[1:], strict=True)):
        own = rng.permutation(rows[labels[rows] == label])[: _SEED_CURVES * (last - first)]
        means = _first_means(cells, own, (last - first) * WIDTH, n_cells, rng)
        start[first:last, :, MEAN] = means.reshape(-1, WIDTH, n_cells).transpose(0, 2, 1)

    free, log_prior = start, np.zeros((len(start), WIDTH), np.float32)
    table_steps, prior_steps = _Adam(free), _Adam(log_prior)
    work = np.empty((len(free) * (1 + SQUARE + MODES), WIDTH), np.float32)
    pace = np.ones((ROWS, WIDTH), np.float32)
    pace[VARIANCE] = 8
    steps = max(round(settings.passes * len(rows) / _BATCH), _FEWEST_STEPS)
    order = np.concatenate([rng.permutation(rows) for _ in range(steps * _BATCH // len(rows) + 1)])
    for step in range(steps + 1):
        table = free.copy()
        scatter = np.exp(np.minimum(free[:, :, VARIANCE], math.log(VARIANCE_RANGE[1])))
        table[:, :, VARIANCE] = scatter + VARIANCE_RANGE[0]
        if step == steps:
            break
        gradients = Templates(np.zeros_like(table), np.zeros_like(log_prior), class_starts)
        batch = order[step * _BATCH : (step + 1) * _BATCH]
        generative = _GENERATIVE_WEIGHT + max(0.0, 1 - step / (_WARM * steps))
        add_gradients(
            cells,
            labels,
            batch,
            Templates(table, log_prior, class_starts),
            generative,
            _SHARPNESS,
            work,
            gradients,
        )
        gradients.table[:, :, VARIANCE] *= scatter
        rate = _LEARNING_RATE * min(1.0, 1.5 * (1 - step / steps))
        free += _blur(table_steps.direction(_blur(gradients.table, smoother)), smoother) * (pace * rate)
        shares = np.exp(log_prior - log_prior.max())
        log_prior += (
            10
            * rate
            * prior_steps.direction(gradients.log_prior - generative * _BATCH * shares / shares.sum())
        )
    return {
        "table": table,
        "log_prior": log_prior / _SHARPNESS,
        "class_starts": class_starts,
        "classes": np.array(classes),
    }
