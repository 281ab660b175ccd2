"""The kernel that finds each curve's event, and measures its rise, its trends and what came before.

The event is the spell of detections that holds the most light. So a stray detection years earlier does not
set the age, and limits serve as evidence of age and rise, never as measurements of zero.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import DETECTION, DETECTION_SNR, FORCED, MAG_PER_LN_FLUX, copy_point, magnitude_of
from broker.features.event.columns import WINDOWS
from broker.features.event.trends import fit_trend
from broker.features.shape.measure import distance_modulus
from broker.kernels.jit import inline, kernel

SPELL_GAP_DAYS = 50.0  # without a detection, after which a new spell begins
_SEASON_DAYS = 220.0  # a spell that follows the event within this time belongs to it
_NEWEST_WEIGHT = 3.0  # the newest spell has had the least time to gather light
HISTORY_DAYS = 30.0  # as a packet carries; earlier limits are ignored
_MAG_FLOOR = 0.04
_DEEP_MAG = 0.4
_FIREBALL_DAYS = 8.0

_ORIGINS = np.array([("first", "brightest", "latest").index(window.origin) for window in WINDOWS])
_WINDOW_DAYS = np.array([window.days for window in WINDOWS], float)

# The last two samples of one band, and its extremes.
TRAIL = np.dtype([("last", "i8"), ("before", "i8"), ("brightest", "f4"), ("faintest_since", "f4")])


class EventWorkspace(NamedTuple):
    samples: Array
    bands: Array  # of the samples
    trails: Array
    equations: Array
    measures: Array  # one MEASURES record
    floats: Array  # the same memory


@inline
def _find_event(nights: Array) -> tuple[int, int]:
    """The first and the last detection of the event, or -1."""
    first = last = start = previous = -1
    light, most = 0.0, -1.0
    for index in range(len(nights)):
        night = nights[index]
        if night["kind"] == DETECTION:
            if previous < 0 or night["mjd"] - nights[previous]["mjd"] > SPELL_GAP_DAYS:
                start, light = index, 0.0
            light, previous = light + max(night["flux"], -0.1 * night["flux"]), index
            if light > most:
                first, last, most = start, index, light
    if start != first and _NEWEST_WEIGHT * light > most:
        gap = nights[start]["mjd"] - nights[last]["mjd"]
        if gap > _SEASON_DAYS or last - first < 3:
            return start, previous
    for index in range(last + 1, previous + 1):
        if nights[index]["kind"] == DETECTION and nights[index]["mjd"] - nights[last]["mjd"] < _SEASON_DAYS:
            last = index
    return first, last


@inline
def _measure_history(nights: Array, first: int, last: int, brightest: float, out: Any) -> None:
    earlier = during = later = spells = detections = negative = missed = pending = 0
    begun, previous, outside, gap, level, deepest = math.nan, -math.inf, 0.0, 0.0, 0.0, math.inf
    for index in range(len(nights)):
        night = nights[index]
        mjd, flux, inside = night["mjd"], abs(night["flux"]), first <= index <= last
        if night["kind"] != DETECTION:
            limit = 2 * DETECTION_SNR * night["flux_err"]
            if limit < level:
                pending, deepest = pending + 1, min(deepest, limit)
            continue
        missed += pending if deepest < flux and mjd - previous < SPELL_GAP_DAYS else 0
        if mjd > previous:
            earlier, during, later = earlier + (index < first), during + inside, later + (index > last)
            spells += mjd - previous > SPELL_GAP_DAYS
            gap = max(gap, mjd - previous) if first < index <= last else gap
        outside = outside if inside else max(outside, flux)
        begun = begun if detections else mjd
        detections, negative = detections + 1, negative + (night["flux"] < 0)
        previous, level, pending, deepest = mjd, flux, 0, math.inf
    out["earlier_nights"], out["event_nights"], out["later_nights"] = earlier, during, later
    out["other_episodes"], out["longest_gap"], out["known_days"] = spells - 1, gap, previous - begun
    out["event_days"] = nights[last]["mjd"] - nights[first]["mjd"]
    out["negative_nights"], out["dropouts"] = negative / detections, missed / (missed + detections)
    if outside > 0:
        out["outside_mag"] = magnitude_of(outside) - brightest


@inline
def _measure_limits(nights: Array, first: int, blueness: Array, out: Any) -> None:
    """A fireball's flux grows as the square of its age. `first_mag` must have been measured."""
    start, rate, hidden = nights[first]["mjd"], -math.inf, math.inf
    for index in range(min(first + len(blueness), len(nights)) - 1, -1, -1):
        night = nights[index]
        days = start - night["mjd"]
        if days > HISTORY_DAYS:
            break
        if days < 0 or night["kind"] == DETECTION:
            continue
        depth = magnitude_of(DETECTION_SNR * night["flux_err"]) - out["first_mag"]
        if days == 0:
            if depth > 0:
                out["unseen_colour"] = depth if blueness[night["band"]] > out["first_bands"] else -depth
            continue
        if not days > out["limit_days"] and not depth < out["limit_depth"]:
            out["limit_days"], out["limit_depth"] = days, depth
        if depth > _DEEP_MAG and not days > out["deep_limit_days"] and not depth < out["deep_limit_depth"]:
            out["deep_limit_days"], out["deep_limit_depth"] = days, depth
        rate = max(rate, depth / days)
        if depth > 0:
            hidden = min(hidden, days / (1 - math.exp(np.float32(-depth / (2 * MAG_PER_LN_FLUX)))))
    out["least_rise_rate"], out["most_hidden_days"] = rate, hidden
    out["most_rise_days"] = hidden + out["risen_days"]


@inline
def _measure_fireball(samples: Array, count: int, brightest: float, out: Any) -> None:
    """A straight line through the square root of the first fluxes."""
    weights = days = squares = roots = products = 0.0
    for index in range(count):
        sample = samples[index]
        if sample["day"] > min(_FIREBALL_DAYS, out["risen_days"]):
            break
        root = math.exp(sample["mag"] * np.float32(-0.5 / MAG_PER_LN_FLUX))
        weight, day = sample["weight"] / (root * root), np.float64(sample["day"])
        weights, days, squares = weights + weight, days + weight * day, squares + weight * day * day
        roots, products = roots + weight * root, products + weight * day * root
    slope = (weights * products - days * roots) / (weights * squares - days * days)
    if 0 < slope < math.inf:
        out["fireball_days"] = min((roots - slope * days) / weights / slope, 200.0)
        out["fireball_rise_days"] = out["fireball_days"] + out["risen_days"]
        out["fireball_mag"] = brightest - 5 * math.log10(10 * slope)


@inline
def _measure_steps(work: EventWorkspace, count: int, out: Any) -> None:
    """Within each band. A change is sure as far as it exceeds the errors."""
    samples, trails = work.samples, work.trails
    for band in range(len(trails)):
        trails[band]["last"] = trails[band]["before"] = -1
    rise, fall, again, rough, triples = -math.inf, -math.inf, 0.0, 0.0, 0
    for index in range(count):
        sample, trail = samples[index], trails[work.bands[index]]
        mag, error = sample["mag"], 1 / math.sqrt(sample["weight"])
        if trail["last"] < 0:
            trail["brightest"], trail["faintest_since"] = mag + error, -math.inf
        else:
            last = samples[trail["last"]]
            days, noise = sample["day"] - last["day"], math.sqrt(error * error + 1 / last["weight"])
            rise = max(rise, (last["mag"] - mag - noise) / max(days, 1.0))
            fall = max(fall, (mag - last["mag"] - noise) / max(days, 1.0))
            again = max(again, trail["faintest_since"] - mag - error)
            trail["brightest"] = min(trail["brightest"], mag + error)
            if mag - error > trail["brightest"]:
                trail["faintest_since"] = max(trail["faintest_since"], mag - error)
            if trail["before"] >= 0:
                before = samples[trail["before"]]
                line = mag + (before["mag"] - mag) * days / (sample["day"] - before["day"])
                rough, triples = rough + min(abs(last["mag"] - line), 1.0), triples + 1
        trail["before"], trail["last"] = trail["last"], index
    out["fastest_rise"], out["fastest_fall"], out["rebrightening"] = rise, fall, again
    if triples:
        out["roughness"] = rough / triples


@inline
def _measure_extremes(samples: Array, count: int, brightest: float, out: Any) -> None:
    """The peak of each side of the spectrum is the mean time of its light, weighted to the brightest."""
    first = latest = math.inf
    peak_day = blueness = bands = blue_days = blue_light = red_days = red_light = 0.0
    for index in range(count):
        sample = samples[index]
        day, mag = sample["day"], sample["mag"]
        if day == 0:
            first, blueness, bands = min(first, mag), blueness + sample["blueness"], bands + 1
        latest = min(latest, mag) if day == samples[count - 1]["day"] else latest
        peak_day = day if mag == 0 else peak_day
        light = (1 / (1 + np.float64(mag))) ** 8
        if sample["blueness"] > 0.5:
            blue_days, blue_light = blue_days + light * day, blue_light + light
        else:
            red_days, red_light = red_days + light * day, red_light + light
    out["first_mag"], out["first_bands"] = brightest + first, blueness / bands
    out["risen_mag"], out["risen_days"] = first, peak_day
    out["faded_mag"], out["faded_days"] = latest, samples[count - 1]["day"] - peak_day
    out["fade_rate"] = out["faded_mag"] / out["faded_days"]
    out["red_peak_lag"] = red_days / red_light - blue_days / blue_light


@inline
def _gather_samples(event: Array, blueness: Array, work: EventWorkspace) -> tuple[int, float]:
    """The positive detections, and the brightest magnitude of all."""
    count, start, brightest = 0, math.nan, np.float32(math.inf)
    for index in range(len(event)):
        night = event[index]
        if night["flux"] > 0 and night["kind"] == DETECTION:
            sample, start = work.samples[np.uintp(count)], start if count else night["mjd"]
            error = min(MAG_PER_LN_FLUX * night["flux_err"] / night["flux"], 10.0)
            sample["day"], sample["mag"] = night["mjd"] - start, magnitude_of(night["flux"])
            sample["weight"], sample["blueness"] = 1 / (error**2 + _MAG_FLOOR**2), blueness[night["band"]]
            work.bands[count], brightest, count = night["band"], min(brightest, sample["mag"]), count + 1
    for index in range(count):
        work.samples[index]["mag"] -= brightest
    for index in range(0 if count else len(event)):
        if event[index]["kind"] == DETECTION:
            brightest = min(brightest, np.float32(magnitude_of(abs(event[index]["flux"]))))
    return count, float(brightest)


@inline
def _measure_context(context: Any, latitude: float, brightest: float, out: Any) -> None:
    """The latitude is coarse, so that trees cannot know a training object by its place."""
    out["galactic_latitude"] = 30.0 if abs(latitude) > 30 else 5 * np.floor(abs(latitude) / 5)
    out["host_arcsec"], out["host_mag"] = context["host_arcsec"], context["host_mag"]
    out["star_arcsec"], out["star_score"] = context["star_arcsec"], context["star_score"]
    out["host_contrast"], redshift = context["host_mag"] - brightest, context["redshift"]
    if redshift > 0:
        out["brightest_absolute_mag"] = brightest - distance_modulus(redshift)


@inline
def _measure_samples(work: EventWorkspace, count: int, brightest: float, out: Any) -> None:
    _measure_extremes(work.samples, count, brightest, out)
    _measure_fireball(work.samples, count, brightest, out)
    _measure_steps(work, count, out)
    origins = (np.float32(0), out["risen_days"], work.samples[count - 1]["day"])
    for number in range(len(_ORIGINS)):
        origin, days = origins[_ORIGINS[number]], _WINDOW_DAYS[number]
        fit_trend(
            work.samples, count, origin + days[0], origin + days[1], work.equations, out["trends"][number]
        )


@kernel
def measure_events(
    offsets: Array,
    points: Array,
    context: Array,
    asides: Array,
    blueness: Array,
    faint_days: tuple[float, float],
    positions: Array,
    work: EventWorkspace,
    event_offsets: Array,
    events: Array,
    rows: Array,
) -> None:
    """Write each nightly curve's measures to the first columns of its row, and its event's points."""
    at, out = 0, work.measures[0]
    for row in range(len(rows)):
        nights = points[offsets[row] : offsets[row + 1]]
        work.floats[:] = math.nan
        first, last = _find_event(nights)
        if first >= 0:
            start, end = nights[first]["mjd"] - faint_days[0], nights[last]["mjd"] + faint_days[1]
            for index in range(len(nights)):
                night = nights[index]
                copy_point(events[np.uintp(at)], night)
                is_faint = night["kind"] == FORCED and start <= night["mjd"] <= end
                at += is_faint or (night["kind"] == DETECTION and first <= index <= last)
            count, brightest = _gather_samples(nights[first : last + 1], blueness, work)
            out["brightest_mag"], out["flicker"] = brightest, asides[row]["flicker"]
            _measure_history(nights, first, last, brightest, out)
            _measure_context(context[row], asides[row]["latitude"], brightest, out)
            if count:
                _measure_samples(work, count, brightest, out)
                _measure_limits(nights, first, blueness, out)
        event_offsets[row + 1] = at
        for column in range(len(positions)):
            value = work.floats[np.uintp(positions[column])]
            rows[row, column] = value if abs(value) < math.inf else math.nan
