"""Measures of an event as further cells, so that templates also weigh the limits and the first nights."""

import math

import numpy as np

from broker.core.arrays import Array
from broker.features.event.columns import FEATURES
from broker.features.shape.cells import CELL, Cells
from broker.kernels.jit import kernel

# A measure m becomes the cell u / (2 + |u|), with u = (m - centre) / scale.
_CLUES = {
    "first_mag": (19.3, 1.0),
    "risen_mag": (0.0, 1.0),
    "risen_days": (5.0, 10.0),
    "least_rise_rate": (0.05, 0.2),
    "most_hidden_days": (10.0, 10.0),
    "most_rise_days": (20.0, 12.0),
    "fireball_days": (8.0, 10.0),
    "fireball_rise_days": (18.0, 12.0),
    "early_rate": (-0.05, 0.15),
    "early_colour": (0.0, 0.4),
    "young_bend": (0.01, 0.02),
    "young_reddening": (0.0, 0.03),
    "now_rate": (0.0, 0.08),
    "now_colour": (0.2, 0.5),
    "peak_bend": (0.005, 0.008),
    "fall_blue_rate": (0.05, 0.05),
    "shoulder_bend": (0.0, 0.003),
    "shoulder_reddening": (0.01, 0.02),
    "tail_rate": (0.02, 0.02),
    "tail_reddening": (0.0, 0.008),
    "whole_scatter": (0.1, 0.2),
    "brightest_absolute_mag": (-19.0, 1.2),
}
COUNT = len(_CLUES)
_COLUMNS = np.array([[feature.name for feature in FEATURES].index(name) for name in _CLUES])
_CENTRES, _SCALES = np.array(list(_CLUES.values()), np.float32).T.copy()


def with_clues(cells: Cells, rows: Array, first_index: int) -> Cells:
    """`rows` begin with the event's measures."""
    starts, more = np.zeros(len(cells.starts), np.int64), np.empty(len(cells.cells) + COUNT * len(rows), CELL)
    _append(cells, rows, first_index, starts, more)
    return Cells(starts, more[: starts[-1]])


@kernel
def _append(cells: Cells, rows: Array, first_index: int, starts: Array, more: Array) -> None:
    at = 0
    for row in range(len(rows)):
        for index in range(cells.starts[row], cells.starts[row + 1]):
            old, new = cells.cells[np.uintp(index)], more[np.uintp(at)]
            new["index"], new["value"], new["variance"] = old["index"], old["value"], old["variance"]
            at += 1
        for clue in range(COUNT):
            new, value = more[np.uintp(at)], (rows[row, _COLUMNS[clue]] - _CENTRES[clue]) / _SCALES[clue]
            new["index"], new["value"], new["variance"] = first_index + clue, value / (2 + abs(value)), 0
            at += math.isfinite(value)
        starts[row + 1] = at
