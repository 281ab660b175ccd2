"""Learns the templates of the `shape` features by stochastic gradient ascent.

The objective is ln p(class | curve) plus a small multiple of ln p(curve, class): templates that tell the
classes apart, and still look like their own.
"""

import math
from itertools import pairwise

import numpy as np

from broker.core.arrays import Array, offsets_of
from broker.features.base import Learnt
from broker.features.shape import Templated
from broker.features.shape.cells import FIRST_FLUX, PHASES, Cells
from broker.features.shape.templates import MEAN, ROWS, VARIANCE, VARIANCE_RANGE, Templates
from broker.kernels.simd import WIDTH
from training.fit.adam import Adam
from training.fit.template_gradient import WORK_ROWS, add_gradients
from training.recipe import TemplateSettings

_BATCH, _FEWEST_STEPS = 256, 100
_LEARNING_RATE = 0.005
_VARIANCE_PACE, _PRIOR_PACE = 8, 10  # both are learnt as logarithms, which have farther to go
_GENERATIVE_WEIGHT = 0.05
_WARM_UP = 0.1  # for this share of the steps the generative weight is higher, so that templates spread out
_BLUR_PHASES, _BLUR_CHANNELS = 1.0, 0.7
_FIRST_MODE_SIZE, _FIRST_VARIANCE = 0.06, 0.03
_CLUSTERED_CURVES = 400  # for each block


class _Blur:
    """Spreads a table over neighbouring phases and channels, so that a cell learns from those near it."""

    def __init__(self, channels: int) -> None:
        self._phases, self._channels = (
            self._matrix(PHASES, _BLUR_PHASES),
            self._matrix(channels, _BLUR_CHANNELS),
        )

    @staticmethod
    def _matrix(size: int, width: float) -> Array:
        weights = np.exp(-np.abs(np.arange(size)[:, None] - np.arange(size)) / width)
        return np.asarray(weights / np.sqrt(np.outer(weights.sum(0), weights.sum(0))), np.float32)

    def __call__(self, table: Array) -> Array:
        """In place."""
        flux = table[:, FIRST_FLUX : FIRST_FLUX + PHASES * len(self._channels)]
        over_phases = self._phases @ flux.reshape(len(table), PHASES, -1)
        flux[...] = (self._channels @ over_phases.reshape(-1, len(self._channels), ROWS * WIDTH)).reshape(
            flux.shape
        )
        return table


def learn_templates(
    cells: Cells,
    labels: Array,
    rows: Array,
    classes: tuple[str, ...],
    measured: Templated,
    settings: TemplateSettings,
    rng: np.random.Generator,
) -> Learnt:
    """Templates from these rows of `cells` and `labels`."""
    class_starts, blur = _share_blocks(labels, len(classes), settings.count), _Blur(measured.channels)
    shape = (class_starts[-1], measured.n_cells, ROWS, WIDTH)
    free = blur(rng.normal(0, _FIRST_MODE_SIZE, shape).astype(np.float32))  # the table, with log variances
    free[:, :, VARIANCE] = math.log(_FIRST_VARIANCE)
    for label, (first, last) in enumerate(pairwise(class_starts)):
        own = rng.permutation(rows[labels[rows] == label])[: _CLUSTERED_CURVES * (last - first)]
        means = _cluster(cells, own, (last - first) * WIDTH, shape[1], rng)
        free[first:last, :, MEAN] = means.reshape(-1, WIDTH, shape[1]).transpose(0, 2, 1)

    log_prior = np.zeros((len(free), WIDTH), np.float32)
    table_steps, prior_steps = Adam(free), Adam(log_prior)
    scratch, pace = np.empty((len(free) * WORK_ROWS, WIDTH), np.float32), np.ones((ROWS, WIDTH), np.float32)
    pace[VARIANCE] = _VARIANCE_PACE
    steps = max(round(settings.passes * len(rows) / _BATCH), _FEWEST_STEPS)
    order = np.concatenate([rng.permutation(rows) for _ in range(steps * _BATCH // len(rows) + 1)])
    for step, batch in enumerate(order[: steps * _BATCH].reshape(steps, _BATCH)):
        templates = Templates(_table_of(free), log_prior, class_starts, settings.sharpness)
        gradients = templates._replace(table=np.zeros_like(free), log_prior=np.zeros_like(log_prior))
        generative = _GENERATIVE_WEIGHT + max(0.0, 1 - step / (_WARM_UP * steps))
        add_gradients(cells, labels, batch, templates, generative, scratch, gradients)
        gradients.table[:, :, VARIANCE] *= templates.table[:, :, VARIANCE] - VARIANCE_RANGE[0]
        rate = _LEARNING_RATE * min(1.0, 1.5 * (1 - step / steps))
        free += blur(table_steps.direction(blur(gradients.table))) * (pace * rate)
        shares = np.exp(log_prior - log_prior.max())
        normalising = generative * _BATCH * shares / shares.sum()
        log_prior += _PRIOR_PACE * rate * prior_steps.direction(gradients.log_prior - normalising)
    learnt = Templates(_table_of(free), log_prior, class_starts, settings.sharpness)._asdict()
    return {name: np.asarray(value) for name, value in (learnt | {"classes": classes}).items()}


def _table_of(free: Array) -> Array:
    table = free.copy()
    table[:, :, VARIANCE] = VARIANCE_RANGE[0] + np.exp(
        np.minimum(free[:, :, VARIANCE], math.log(VARIANCE_RANGE[1]))
    )
    return table


def _share_blocks(labels: Array, n_classes: int, count: int) -> Array:
    """Each class has one block, and each further one goes to the class with the most curves for each."""
    blocks, curves = np.ones(n_classes, int), np.bincount(labels, minlength=n_classes)
    for _ in range(count // WIDTH - n_classes):
        blocks[np.argmax(curves / blocks)] += 1
    return offsets_of(blocks)


def _cluster(cells: Cells, rows: Array, count: int, n_cells: int, rng: np.random.Generator) -> Array:
    """The k-means centres of these curves, [count, cell], with each cell weighted by its error."""
    values, weights = np.zeros((2, len(rows), n_cells), np.float32)
    for number, row in enumerate(rows):
        found = cells.cells[cells.starts[row] : cells.starts[row + 1]]
        values[number, found["index"]] = found["value"]
        weights[number, found["index"]] = _FIRST_VARIANCE / (found["variance"] + _FIRST_VARIANCE)
    weighted = values * weights
    typical = weighted.sum(0) / (weights.sum(0) + 1)
    nearest = rng.integers(count, size=len(rows))
    for _ in range(10):
        members = np.eye(count, dtype=np.float32)[nearest].T
        means = (members @ weighted + typical) / (members @ weights + 1)
        nearest = np.argmin(weights @ (means**2).T - 2 * weighted @ means.T, axis=1)
    return np.asarray(means)
