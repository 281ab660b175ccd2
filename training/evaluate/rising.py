"""What a model says while a transient still rises, which is when its answer is of most use."""

import math

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import DETECTION, Curves
from broker.features.event.nights import NIGHT_DAYS
from broker.scoring.bundle import Model
from broker.scoring.forecast import brightest_detections
from training import metrics
from training.augment.views import cut_at, detection_times, detections_only
from training.metrics import Estimate

EARLY_DAYS, PURITY = 5.0, 0.9
NIGHTS = (1, 2, 4, 8)  # of detection, on which the forecast is judged
_MOST_ALERTS, _CHUNK = 60, 4096  # the last before an object's peak


def measure_rise(model: Model, curves: Curves) -> dict[str, Array]:
    """A row for each object, NaN where it has no such alert.

    `early` has the probabilities at the last alert EARLY_DAYS before the brightest, if there are two
    detections by then. `highest` has each class's highest before the brightest.
    """
    found = detections_only(curves)
    peaks = brightest_detections(curves)
    owners, lead = found.owners, peaks["mjd"][found.owners] - found.points["mjd"]
    numbers = np.arange(len(owners)) - found.offsets[owners] + 1
    rising = np.bincount(owners, lead > 0, curves.size)[owners]
    alerts = np.flatnonzero(
        (lead > 0) & (numbers > rising - _MOST_ALERTS) & (numbers >= model.selection.min_detections)
    )
    early, highest = np.full((2, curves.size, len(model.classes)), np.nan)
    for part in np.array_split(alerts, 1 + len(alerts) // _CHUNK):
        given = model.score(cut_at(curves.take(owners[part]), found.points["mjd"][part])).probabilities
        np.fmax.at(highest, owners[part], given)
        is_early = (lead[part] >= EARLY_DAYS) & (numbers[part] >= 2)
        early[owners[part][is_early]] = given[is_early]  # the last of an object's stays
    measures = {"early": early, "highest": highest}
    return measures | {
        f"night {night}": _misses(model, curves, peaks, night) for night in NIGHTS if model.forecast
    }


def _misses(model: Model, curves: Curves, peaks: Array, night: int) -> Array:
    """The forecast's miss and its error, in days and then in mag, and the misses of no forecast."""
    times, ends = curves.points["mjd"], np.full(curves.size, -math.inf)
    for _ in range(night):
        later = curves.where((curves.points["kind"] == DETECTION) & (times > ends[curves.owners]))
        ends = detection_times(later) + NIGHT_DAYS
    cut = cut_at(curves, ends)
    cut = cut_at(cut, detection_times(cut, 1.0))
    given = model.score(cut).peak
    so_far = brightest_detections(cut)
    columns = [(given[name] - peaks[name], given[f"{name}_err"]) for name in ("mjd", "mag")]
    misses = np.column_stack(
        [*columns[0], *columns[1], *(so_far[name] - peaks[name] for name in ("mjd", "mag"))]
    )
    misses[np.isinf(ends) | (detections_only(cut).lengths < model.selection.min_detections)] = np.nan
    return misses


def early_scores(rise: dict[str, Array], is_focus: Array, focus: int) -> dict[str, Estimate]:
    def scores(belongs: Array, early: Array, highest: Array) -> dict[str, float]:
        known = ~np.isnan(early)
        flagged = metrics.ranking(belongs, np.nan_to_num(highest))
        pure = (flagged.precision >= PURITY) & (np.unique(np.nan_to_num(highest))[::-1] > 0)
        return {
            "roc_auc": metrics.ranking(belongs[known], early[known]).roc_auc if known.any() else math.nan,
            "caught": flagged.recall[pure].max(initial=0),
        }

    return metrics.bootstrap_all(scores, is_focus, rise["early"][:, focus], rise["highest"][:, focus])


def forecast_scores(rise: dict[str, Array]) -> dict[int, dict[str, float]]:
    """For each night. A constant guess adds the median of what is still to come to the brightest so far."""
    scores = {}
    for night in NIGHTS:
        misses = rise.get(f"night {night}", np.empty((0, 6)))
        if len(misses := misses[~np.isnan(misses).any(axis=1)]):
            days, days_err, mag, mag_err, *unmoved = misses.T
            constant = [np.median(np.abs(miss - np.median(miss))) for miss in unmoved]
            scores[night] = {
                "objects": len(misses),
                "days": float(np.median(np.abs(days))),
                "constant_days": float(constant[0]),
                "days_within_error": float(np.mean(np.abs(days) <= days_err)),
                "mag": float(np.median(np.abs(mag))),
                "constant_mag": float(constant[1]),
                "mag_within_error": float(np.mean(np.abs(mag) <= mag_err)),
            }
    return scores
