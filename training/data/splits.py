"""Splits by object. Each keeps the shares of the classes and gives ascending indices."""

import numpy as np

from broker.core.arrays import Array

PAPER_SEED = 42


def hold_out(labels: Array, share: float, seed: int) -> tuple[Array, Array]:
    """The rest, and this share of each class. The last class is shuffled first, as Garg (2026) does."""
    rng = np.random.default_rng(seed)
    held = np.zeros(len(labels), bool)
    for label in np.unique(labels)[::-1]:
        members = np.flatnonzero(labels == label)
        rng.shuffle(members)
        held[members[: round(share * len(members))]] = True
    return np.flatnonzero(~held), np.flatnonzero(held)


def paper_split(labels: Array) -> tuple[Array, Array, Array]:
    """Garg's training, validation and test objects (64/16/20), from objects in order of id with Ia as 0."""
    is_other = labels != 0
    rest, test = hold_out(is_other, 0.2, PAPER_SEED)
    train, validation = hold_out(is_other[rest], 0.2, PAPER_SEED)
    return rest[train], rest[validation], test


def fold_numbers(labels: Array, count: int, seed: int) -> Array:
    """Each object's fold."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    return np.argsort(order) % count


def folds(labels: Array, count: int, seed: int) -> list[tuple[Array, Array]]:
    """The training and the test objects of each fold."""
    numbers = fold_numbers(labels, count, seed)
    return [(np.flatnonzero(numbers != fold), np.flatnonzero(numbers == fold)) for fold in range(count)]
