"""The curves that a model learns from, drawn from labelled objects a batch at a time."""

from collections.abc import Iterator

import numpy as np

from broker.photometry import DETECTION, Array, Curves, concatenate_curves, offsets_of
from training.augment import random_views
from training.datasets import Labelled
from training.recipe import Augment
from training.simulate import Simulator

_BATCH_POINTS = 400_000
_ATTEMPTS = 3


def class_prior(labelled: Labelled, settings: Augment | None) -> Array:
    weights = np.bincount(labelled.labels, minlength=len(labelled.classes)).astype(float)
    weights[weights > 0] **= 1 - (settings.balance if settings else 0)
    return np.asarray(weights / weights.sum())


def draw_examples(
    labelled: Labelled, settings: Augment, count: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Curves]]:
    """Batches of objects' indices and an augmented curve of each, in random order."""
    curves, labels = labelled.curves, labelled.labels
    chances = class_prior(labelled, settings)[labels] / np.bincount(labels)[labels]
    objects = rng.permutation(np.searchsorted(np.cumsum(chances), (np.arange(count) + 0.5) / count))
    simulator = (
        Simulator(curves, labelled.redshifts, labelled.survey, settings) if settings.simulated else None
    )
    for batch in np.array_split(objects, 1 + curves.lengths[objects].sum() // _BATCH_POINTS):
        wanted = rng.random(len(batch)) < settings.simulated
        sources, parts = [], []
        for _ in range(_ATTEMPTS if simulator else 0):
            assert simulator
            places = np.flatnonzero(wanted)
            copies = simulator.copies(batch[places], rng)
            needed = np.minimum(_count_detections(curves.take(batch[places])), 2)
            seen = np.flatnonzero(_count_detections(copies) >= needed)
            sources.append(places[seen])
            parts.append(copies.take(seen))
            wanted[places[seen]] = False
        # An object too faint to be seen farther away stays as it is, so that the prior holds.
        sources.append(np.setdiff1d(np.arange(len(batch)), np.concatenate([*sources, batch[:0]])))
        parts.append(curves.take(batch[sources[-1]]))
        yield batch[np.concatenate(sources)], random_views(concatenate_curves(parts), settings, rng)


def _count_detections(curves: Curves) -> Array:
    return np.diff(offsets_of(curves.points["kind"] == DETECTION)[curves.offsets])
