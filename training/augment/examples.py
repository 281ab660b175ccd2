"""The curves that a model learns from, drawn from labelled objects a batch at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import Curves, concatenate_curves
from broker.scoring.forecast import brightest_detections
from training.augment.copies import Simulator
from training.augment.views import detections_only, random_views
from training.data.datasets import Labelled
from training.recipe import Augment

_BATCH_POINTS = 400_000
_ATTEMPTS, _DETECTIONS_NEEDED = 3, 2


class Drawn(NamedTuple):
    """Training curves, each with its row in the labelled set and the PEAK of its whole curve."""

    rows: Array
    curves: Curves
    peaks: Array

    def take(self, indices: Array) -> "Drawn":
        return Drawn(self.rows[indices], self.curves.take(indices), self.peaks[indices])


def joined(parts: Sequence[Drawn]) -> Drawn:
    rows, curves, peaks = zip(*parts, strict=True)
    return Drawn(np.concatenate(rows), concatenate_curves(curves), np.concatenate(peaks))


def class_prior(labelled: Labelled, balance: float) -> Array:
    weights = labelled.counts.astype(float)
    weights[weights > 0] **= 1 - balance
    return np.asarray(weights / weights.sum())


def draw_examples(
    labelled: Labelled, settings: Augment, count: int, rng: np.random.Generator
) -> Iterator[Drawn]:
    """Batches of augmented curves, in random order."""
    curves, labels = labelled.curves, labelled.labels
    chances = class_prior(labelled, settings.balance)[labels] / np.bincount(labels)[labels]
    objects = rng.permutation(np.searchsorted(np.cumsum(chances), (np.arange(count) + 0.5) / count))
    simulator = Simulator(labelled, settings) if settings.simulated else None
    needed = np.minimum(detections_only(curves).lengths, _DETECTIONS_NEEDED)
    for batch in np.array_split(objects, 1 + curves.lengths[objects].sum() // _BATCH_POINTS):
        real, sources, parts = np.ones(len(batch), bool), [], []
        waiting = np.flatnonzero(rng.random(len(batch)) < settings.simulated)
        for _ in range(_ATTEMPTS):
            if simulator and len(waiting):
                copies = simulator.copies(batch[waiting], rng)
                seen = detections_only(copies).lengths >= needed[batch[waiting]]
                seen &= copies.lengths > 0
                sources.append(batch[waiting[seen]])
                parts.append(copies.take(np.flatnonzero(seen)))
                real[waiting[seen]], waiting = False, waiting[~seen]
        # An object too faint to be seen farther away stays as it is, so that the prior holds.
        drawn = concatenate_curves([*parts, curves.take(batch[real])])
        rows = np.concatenate([*sources, batch[real]])
        yield Drawn(rows, random_views(drawn, settings, rng), brightest_detections(drawn))
