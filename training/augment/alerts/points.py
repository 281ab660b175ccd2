"""Writes the points of a simulated curve."""

from broker.core.arrays import Array
from broker.kernels.jit import inline


@inline
def put_point(points: Array, at: int, mjd: float, flux: float, error: float, band: int, kind: int) -> int:
    """Returns where the next point goes."""
    point = points[at]
    point["mjd"] = mjd
    point["flux"] = flux
    point["flux_err"] = error
    point["band"] = band
    point["kind"] = kind
    point["rank"] = 0
    return at + 1
