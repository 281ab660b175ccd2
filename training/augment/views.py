"""Views of a curve as a stream would show it: unfinished, without its history, or without a redshift."""

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import DETECTION, LIMIT, Curves
from training.recipe import Augment

# Ages at which curves are cut are uniform in log(age + 4 days), up to the longest.
_AGE_SOFTENING, _LONGEST_AGE = 4.0, 150.0
_FIRST_VISIT_SHARE = 0.08
_ANY_DETECTION_SHARE = 0.15
_HISTORY_DAYS, _PACKET_DAYS = 45.0, (20.0, 40.0)
_NO_REDSHIFT_ERROR_SHARE = 0.1  # many tables give a redshift without one


def cut_at(curves: Curves, mjd: Array) -> Curves:
    """Each curve up to and including its own time."""
    return curves.where(curves.points["mjd"] <= np.repeat(mjd, curves.lengths))


def detections_only(curves: Curves) -> Curves:
    return curves.where(curves.points["kind"] == DETECTION)


def random_ages(count: int, longest: float, rng: np.random.Generator) -> Array:
    return _AGE_SOFTENING * np.expm1(rng.uniform(0, np.log1p(longest / _AGE_SOFTENING), count))


def detection_times(curves: Curves, position: float | Array = 0.0) -> Array:
    """The time of the detection at this position among each curve's (0 to 1); infinite without any."""
    found = detections_only(curves)
    index = found.offsets[:-1] + np.minimum(position * found.lengths, found.lengths - 1).astype(int)
    return np.append(found.points["mjd"], np.inf)[np.where(found.lengths > 0, index, -1)]


def at_age(curves: Curves, days: float) -> Curves:
    """Each curve as it stands this long after its first detection; whole if it has none.

    It does not end with a limit, which is known only because a later alert came.
    """
    cut = cut_at(curves, detection_times(curves) + days)
    known = cut.points["mjd"] <= detection_times(cut, 1.0)[cut.owners]
    return cut.where(known | (cut.points["kind"] != LIMIT))


def without_redshift(curves: Curves, which: Array | None = None) -> Curves:
    context = curves.context.copy()
    for name in ("redshift", "redshift_err"):
        context[name][... if which is None else which] = np.nan
    return curves._replace(context=context)


def random_views(curves: Curves, settings: Augment, rng: np.random.Generator) -> Curves:
    """One view of each curve. A curve with a detection keeps at least one."""

    def chosen(share: float) -> Array:
        return rng.random(curves.size) < share

    first = detection_times(curves)
    end = first + random_ages(curves.size, _LONGEST_AGE, rng)
    end = np.where(chosen(_FIRST_VISIT_SHARE), first, end)
    end = np.where(chosen(_ANY_DETECTION_SHARE), detection_times(curves, rng.random(curves.size)), end)
    curves = cut_at(curves, np.where(chosen(settings.cut), end, np.inf))

    # A broker that joins late has only what one packet carries.
    joined = detection_times(curves, 1.0) - rng.uniform(*_PACKET_DAYS, curves.size)
    start = np.where(chosen(settings.late_start), joined, -np.inf)
    history = np.where(
        chosen(settings.short_history), first - rng.uniform(0, _HISTORY_DAYS, curves.size), start
    )
    history = np.where(chosen(settings.detections_only), np.inf, np.maximum(history, start))
    starts = np.where(np.isfinite(first), [history, start], -np.inf)  # of other points, and of detections
    is_detection = (curves.points["kind"] == DETECTION).astype(np.intp)
    curves = curves.where(curves.points["mjd"] >= starts[is_detection, curves.owners])

    curves = without_redshift(curves, chosen(settings.without_redshift))
    curves.context["redshift_err"][chosen(_NO_REDSHIFT_ERROR_SHARE)] = np.nan
    return curves
