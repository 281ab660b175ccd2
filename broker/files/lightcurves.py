"""What every reader gives."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from broker.core.arrays import Array
from broker.core.batch import ALERT_HEADER, Alerts
from broker.core.photometry import Curves


class LightCurves(NamedTuple):
    """Objects in order of id, each with its valid points in time order and without exact repeats.

    `facts` has a row for each object: `object_id`, then its header or metadata columns as they are.
    It may hold the truth, so it is for training alone.
    """

    object_ids: NDArray[np.bytes_]
    curves: Curves
    facts: pl.DataFrame

    @property
    def size(self) -> int:
        return len(self.object_ids)

    def span(self, start: int, stop: int) -> "LightCurves":
        return LightCurves(self.object_ids[start:stop], self.curves.span(start, stop), self.facts[start:stop])

    def take(self, indices: NDArray[np.int64]) -> "LightCurves":
        return LightCurves(self.object_ids[indices], self.curves.take(indices), self.facts[indices])

    def epoch_alerts(self) -> Alerts:
        """One alert for each observation, object by object.

        An alert's id depends on its object and point alone, so a second replay gives duplicates.
        """
        points, owners = self.curves.points, self.curves.owners
        digest = _hash_ids(self.object_ids)[owners]
        digest = _mix(digest ^ points["mjd"].view(np.uint64))
        digest = _mix(digest ^ points["flux"].view(np.uint32) ^ (points["band"].astype(np.uint64) << 32))
        digest = _mix(digest ^ points["flux_err"].view(np.uint32))
        heads = np.zeros(len(points), ALERT_HEADER)
        heads["alert_id"] = heads["source_id"] = digest >> 1
        heads["mjd"] = points["mjd"]
        heads["message"] = np.arange(len(points))
        curves = Curves(np.arange(len(points) + 1), points, self.curves.context.take(owners))
        return Alerts(self.object_ids.take(owners), heads, curves)

    def whole_alerts(self) -> Alerts:
        """One alert for each object that has points. Its id changes when any of them does."""
        curves = self.take(np.flatnonzero(self.curves.lengths))
        epochs, offsets = curves.epoch_alerts().heads, curves.curves.offsets
        heads = epochs[offsets[1:] - 1]
        heads["alert_id"] = heads["source_id"] = np.bitwise_xor.reduceat(epochs["alert_id"], offsets[:-1])
        return Alerts(curves.object_ids, heads, curves.curves)


def _hash_ids(object_ids: NDArray[np.bytes_]) -> Array:
    digest = np.zeros(len(object_ids), np.uint64)
    letters = np.ascontiguousarray(object_ids).view(np.uint8).reshape(len(object_ids), object_ids.itemsize)
    for letter in letters.T:
        # Padding is left out, since the array's width depends on the other ids.
        digest = np.where(letter != 0, _mix(digest ^ letter), digest)
    return digest


def _mix(value: Array) -> Array:
    """The finaliser of SplitMix64: a bijection in which every input bit moves every output bit."""
    value = (value ^ (value >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> 27)) * np.uint64(0x94D049BB133111EB)
    mixed: Array = value ^ (value >> 31)
    return mixed
