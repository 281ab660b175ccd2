"""Views of a curve as a stream would show it: unfinished, without its history, or without a redshift."""

import numpy as np

from broker.photometry import DETECTION, Array, Curves
from training.recipe import Augment

# Ages at which curves are cut are uniform in log(age + 4 days), up to the longest.
_AGE_SOFTENING, _LONGEST_AGE = 4.0, 150.0
_FIRST_VISIT_SHARE = 0.08
_ANY_DETECTION_SHARE = 0.15
_HISTORY_DAYS = 45.0


def cut_at(curves: Curves, mjd: Array) -> Curves:
    """Each curve up to and including its own time."""
    return curves.where(curves.points["mjd"] <= np.repeat(mjd, curves.lengths))


def detections_only(curves: Curves) -> Curves:
    return curves.where(curves.points["kind"] == DETECTION)


def detection_times(curves: Curves, position: float | Array = 0.0) -> Array:
    """The time of the detection at this position among each curve's (0 to 1); infinite without any."""
    found = detections_only(curves)
    index = found.offsets[:-1] + np.minimum(position * found.lengths, found.lengths - 1).astype(int)
    return np.append(found.points["mjd"], np.inf)[np.where(found.lengths > 0, index, -1)]


def at_age(curves: Curves, days: float) -> Curves:
    """Each curve as it stands this long after its first detection; whole if it has none."""
    return cut_at(curves, detection_times(curves) + days)


def without_redshift(curves: Curves, which: Array | None = None) -> Curves:
    context = curves.context.copy()
    for name in ("redshift", "redshift_err"):
        context[name][... if which is None else which] = np.nan
    return curves._replace(context=context)


def random_views(curves: Curves, settings: Augment, rng: np.random.Generator) -> Curves:
    """One view of each curve. A curve with a detection keeps at least one."""

    def chosen(share: float | Array) -> Array:
        return np.asarray(rng.random(curves.size) < share)

    first = detection_times(curves)
    span = np.log1p(_LONGEST_AGE / _AGE_SOFTENING)
    end = first + _AGE_SOFTENING * np.expm1(rng.uniform(0, span, curves.size))
    end = np.where(chosen(_FIRST_VISIT_SHARE), first, end)
    end = np.where(chosen(_ANY_DETECTION_SHARE), detection_times(curves, rng.random(curves.size)), end)
    end = np.where(chosen(settings.cut), end, np.inf)

    # Points other than detections are kept from this time on.
    start = np.where(
        chosen(settings.short_history), first - rng.uniform(0, _HISTORY_DAYS, curves.size), -np.inf
    )
    start = np.where(chosen(settings.detections_only), np.inf, start)
    start = np.where(np.isfinite(first), start, -np.inf)
    mjd, detected = curves.points["mjd"], curves.points["kind"] == DETECTION
    keep = (mjd <= np.repeat(end, curves.lengths)) & (detected | (mjd >= np.repeat(start, curves.lengths)))
    viewed = without_redshift(curves.where(keep), chosen(settings.without_redshift))
    # Many tables give a redshift with no error.
    viewed.context["redshift_err"][chosen(0.1)] = np.nan
    return viewed
