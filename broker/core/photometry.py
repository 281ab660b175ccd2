"""The one internal form of points and curves. Flux is in nJy; time is MJD in UTC."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from broker.core.arrays import Array, concatenate_rows, offsets_of
from broker.kernels.jit import inline, kernel

NJY_ZERO_POINT = 31.4
SNANA_ZERO_POINT = 27.5
NJY_PER_SNANA_UNIT = 10 ** (0.4 * (NJY_ZERO_POINT - SNANA_ZERO_POINT))
MAG_PER_LN_FLUX = 2.5 / math.log(10)
DETECTION_SNR = 5.0


# Kinds of point. Of one exposure a model sees the highest kind that it was trained on.
# A limit has zero flux and the error of its image: a fifth of the 5-sigma limit.
LIMIT, FORCED, DETECTION = range(3)
KINDS = ("limit", "forced", "detection")

# What a packet says of one measurement. Of two reports of it, the higher standing wins.
# No model sees the last two. A rejected point failed a cut; it is kept so that it cannot come back.
HISTORY, TRIGGER, WITHDRAWN, REJECTED = range(4)
STANDINGS = 4

# `rank` is version * STANDINGS + standing. The version (below 2**30) tells apart the measurements of
# one exposure, and is higher for a reprocessed one. A row without a source id has version 0.
POINT = np.dtype(
    [("mjd", "<f8"), ("flux", "<f4"), ("flux_err", "<f4"), ("rank", "<u4"), ("band", "u1"), ("kind", "u1")]
)


@inline
def magnitude_of(njy: Any) -> Any:
    """The AB magnitude of a positive flux. Uncompiled, it takes arrays too."""
    return NJY_ZERO_POINT - 2.5 * np.log10(np.float64(njy))


@inline
def copy_point(target: Any, source: Any) -> None:
    """Field by field, since numba would assign a whole record byte by byte."""
    target["mjd"], target["flux"], target["flux_err"] = source["mjd"], source["flux"], source["flux_err"]
    target["rank"], target["band"], target["kind"] = source["rank"], source["band"], source["kind"]


class Curves(NamedTuple):
    """Many light curves: curve i is `points[offsets[i]:offsets[i + 1]]`, with the CONTEXT row `context[i]`.

    All three arrays are contiguous and writable, so that each kernel is compiled once.
    """

    offsets: NDArray[np.int64]
    points: Array
    context: Array

    @property
    def size(self) -> int:
        return len(self.context)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def longest(self) -> int:
        return len(self.points) if self.size < 2 else int(self.lengths.max())

    @property
    def owners(self) -> NDArray[np.int64]:
        """For each point, the index of its curve."""
        return np.repeat(np.arange(self.size), self.lengths)

    def curve(self, index: int) -> Array:
        return self.points[self.offsets[index] : self.offsets[index + 1]]

    def span(self, start: int, stop: int) -> "Curves":
        """Consecutive curves, sharing their points with this batch."""
        offsets = self.offsets[start : stop + 1]
        return Curves(offsets - offsets[0], self.points[offsets[0] : offsets[-1]], self.context[start:stop])

    def take(self, indices: Array) -> "Curves":
        """The curves at these indices, in that order."""
        starts = self.offsets[indices]
        offsets = offsets_of(self.offsets[indices + 1] - starts)
        points = np.empty(offsets[-1], POINT)
        _copy_runs(self.points, starts, offsets, points)
        return Curves(offsets, points, self.context.take(indices))

    def where(self, keep: NDArray[np.bool_]) -> "Curves":
        """The same curves with only the marked points."""
        return Curves(offsets_of(keep)[self.offsets], self.points.compress(keep), self.context)


@kernel
def _copy_runs(points: Array, starts: Array, offsets: Array, copies: Array) -> None:
    for run in range(len(starts)):
        for index in range(offsets[run + 1] - offsets[run]):
            copy_point(copies[np.uintp(offsets[run] + index)], points[np.uintp(starts[run] + index)])


def concatenate_curves(parts: Sequence[Curves]) -> Curves:
    return Curves(
        offsets_of(np.concatenate([part.lengths for part in parts])),
        concatenate_rows([part.points for part in parts]),
        concatenate_rows([part.context for part in parts]),
    )
