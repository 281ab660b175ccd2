"""The kernel that visits a surface on new nights, with the flaws of real difference images.

The sizes of the flaws are those of Rubin's alerts of early 2026. Visits scatter beyond their errors on a
bright template, and so do whole nights. A wild visit has most often lost part of the template's flux.
"""

import math
from typing import Any

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import DETECTION, DETECTION_SNR, FORCED, LIMIT, POINT, Curves
from broker.kernels.jit import inline, kernel
from broker.surveys import MAX_BANDS
from training.augment.alerts.points import put_point
from training.augment.alerts.visits.surfaces import Surfaces

# A band's flux is that of two of the object's own, weighted. Beyond those it has, its colour goes on in part.
COLOURING = np.dtype(
    [
        ("near", "i8"),
        ("far", "i8"),
        *((name, "f8") for name in ("of_near", "of_far", "usual_ratio", "beyond")),
    ]
)
# How one copy is made. Its day 0 is the object's `origin_mjd`.
PLAN = np.dtype(
    [
        ("row", "i8"),
        ("own_nights", "?"),
        ("is_variable", "?"),
        ("origin_mjd", "f8"),
        ("stretch", "f8"),
        ("gain", "f8"),  # for a copy on its own nights; the colourings include it
        ("colourings", COLOURING, MAX_BANDS),
        ("first_day", "f8"),
        ("last_day", "f8"),
        ("gap_days", "f8"),  # between nights, on average
        ("season_days", "f8"),
        ("season_start", "f8"),
        ("chances", "f8", MAX_BANDS),  # that a night has each band
        ("errors", "f8", MAX_BANDS),  # of one visit
        ("visits", "f8"),  # in a band and night, on average
        ("template", "f8"),  # nJy
        ("template_mjd", "f8", MAX_BANDS),  # of a variable
        ("offsets", "f8", MAX_BANDS),
        ("wander", "f8"),  # nJy, that a variable changes by in a day, besides its surface
        ("flaws", "f8"),  # scales the scatter beyond the errors
        ("wild", "f8"),
    ]
)
# A copy's brightest night without its flaws, and when its own light could first be seen.
TRUTH = np.dtype([("mjd", "f8"), ("flux", "f8"), ("seen_mjd", "f8")])
_FIRST_MJD = 61_000.0
_MOST_POINTS, _MOST_VISITS = 1200, 4  # further visits only deepen these
_NIGHT_SCATTER, _VISIT_SCATTER = (0.003, 0.015), (0.006, 0.02)  # of the template, and of the flux
_WEATHER = 0.25  # the scatter of a night's ln error
_VISIT_DAYS, _NIGHT_LENGTH, _PHASE_DAYS = 0.004, 0.12, 0.2  # an incoherent star is elsewhere after the last
_WANDER_DAYS = 30.0


def observe(
    surfaces: Surfaces, own: Curves, plans: Array, bands: int, rng: np.random.Generator
) -> tuple[Curves, Array]:
    """A copy and a TRUTH for each plan."""
    room = np.where(plans["own_nights"], own.lengths[plans["row"]], _MOST_POINTS + bands * _MOST_VISITS)
    offsets, points = np.zeros(len(plans) + 1, np.int64), np.empty(room.sum(), POINT)
    truths = np.zeros(len(plans), TRUTH)
    truths["seen_mjd"] = np.inf
    _observe(surfaces, own.offsets, own.points, plans, bands, rng, offsets, points, truths)
    return Curves(offsets, points[: offsets[-1]], own.context.take(plans["row"])), truths


@inline
def _locate(times: Array, mjd: float) -> tuple[int, float]:
    """The node before a time, and the weight of the one after."""
    node = min(max(int(np.searchsorted(times, mjd)) - 1, 0), max(len(times) - 2, 0))
    span = times[min(node + 1, len(times) - 1)] - times[node]
    return node, min(max((mjd - times[node]) / span, 0.0), 1.0) if span > 0 else 0.0


@inline
def _flux(fluxes: Array, node: int, other: int, share: float, colouring: Any) -> float:
    near = (1 - share) * fluxes[node, colouring["near"]] + share * fluxes[other, colouring["near"]]
    far = (1 - share) * fluxes[node, colouring["far"]] + share * fluxes[other, colouring["far"]]
    flux = colouring["of_near"] * near + colouring["of_far"] * far
    if colouring["beyond"] > 0 and near > 0 and far > 0:
        flux *= min(max(near / far / colouring["usual_ratio"], 0.3), 1.8) ** colouring["beyond"]
    return float(flux)


@inline
def _scatter(sizes: tuple[float, float], flux: float, plan: Any, rng: Any) -> float:
    return float(
        plan["flaws"] * math.hypot(sizes[0] * plan["template"], sizes[1] * flux) * rng.standard_normal()
    )


@inline
def _spoil(flux: float, error: float, plan: Any, rng: Any) -> float:
    """The flux of a visit, which now and then is wild."""
    if rng.random() >= plan["wild"]:
        return flux
    luck, size = rng.random(), rng.random()
    if luck < 0.4:
        return float(flux - size * (plan["template"] + flux))
    if luck < 0.55:
        return float(flux * 6 * size)
    return float(flux + error * 5 * 20**size * (1 if luck < 0.8 else -1))


@inline
def _note(truth: Any, mjd: float, flux: float, error: float) -> None:
    if abs(flux) > DETECTION_SNR * error:
        truth["seen_mjd"] = min(truth["seen_mjd"], mjd)
        if flux > truth["flux"]:
            truth["mjd"], truth["flux"] = mjd, flux


@inline
def _copy_own(source: Array, plan: Any, rng: Any, out: Array, truth: Any) -> int:
    """Its errors stay as they are, so a fainter copy gets the noise that the gain took away."""
    at = 0
    for point in source:
        if point["kind"] != LIMIT:
            error, flux = point["flux_err"] * max(plan["gain"], 1.0), point["flux"] * plan["gain"]
            noise = point["flux_err"] * math.sqrt(max(1 - plan["gain"] ** 2, 0.0)) * rng.standard_normal()
            mjd = _FIRST_MJD + (point["mjd"] - plan["origin_mjd"]) * plan["stretch"]
            _note(truth, mjd, flux, error * (0.6 if point["kind"] == DETECTION else 1))
            flux = _spoil(flux + noise + plan["offsets"][point["band"]], error, plan, rng)
            is_detected = abs(flux) >= DETECTION_SNR * error or (
                point["kind"] == DETECTION and plan["gain"] >= 1
            )
            at = put_point(out, at, mjd, flux, error, point["band"], DETECTION if is_detected else FORCED)
    return at


@inline
def _copy_surface(surfaces: Surfaces, plan: Any, bands: int, rng: Any, out: Array, truth: Any) -> int:
    start, stop = surfaces.starts[plan["row"]], surfaces.starts[plan["row"] + 1]
    times = surfaces.times[start:stop]
    fluxes = surfaces.fluxes[start:stop]
    is_bridged = surfaces.is_bridged[start:stop]
    is_incoherent, last = surfaces.outlines[plan["row"]]["is_incoherent"], len(times) - 1
    offsets = plan["offsets"].copy()
    for band in range(bands * plan["is_variable"] * (not is_incoherent)):
        node, share = _locate(times, plan["template_mjd"][band])
        offsets[band] -= _flux(fluxes, node, min(node + 1, last), share, plan["colourings"][band])
    at, day, wander = 0, plan["first_day"], 0.0
    while last >= 0 and at < _MOST_POINTS:
        gap = 1 + math.floor(rng.exponential(plan["gap_days"] - 0.5))
        day += gap
        if day > plan["last_day"]:
            break
        wander *= math.exp(-gap / _WANDER_DAYS)
        wander += plan["wander"] * math.sqrt(min(gap, _WANDER_DAYS)) * rng.standard_normal()
        mjd = plan["origin_mjd"] + day / plan["stretch"]
        node, share = _locate(times, mjd)
        other = min(node + 1, last)
        if (day - plan["season_start"]) % 365.25 > plan["season_days"] or (
            0 < share < 1 and not is_bridged[node]
        ):
            continue
        if is_incoherent:
            node, other, share = int(rng.random() * len(times)), int(rng.random() * len(times)), 0.0
        dusk, weather = day + _NIGHT_LENGTH * rng.random(), math.exp(_WEATHER * rng.standard_normal())
        clock, first_band = dusk, int(rng.random() * bands)
        for band in range(first_band, first_band + bands):
            band %= bands
            if rng.random() >= plan["chances"][band]:
                continue
            colouring, stacked = plan["colourings"][band], 1 + int(rng.exponential(plan["visits"] - 0.999))
            visits, sky = min(stacked, _MOST_VISITS), plan["errors"][band] * weather
            shift = offsets[band] + wander * (colouring["of_near"] + colouring["of_far"])
            shift += _scatter(_NIGHT_SCATTER, _flux(fluxes, node, other, share, colouring), plan, rng)
            for _ in range(visits):
                clock += _VISIT_DAYS * min(stacked / visits, 3.0)
                true = _flux(
                    fluxes,
                    node,
                    other,
                    min((clock - dusk) / _PHASE_DAYS, 1.0) if is_incoherent else share,
                    colouring,
                )
                single = sky * math.sqrt(1 + (max(plan["template"], 0.0) + abs(true)) / (400 * sky))
                error = single * math.sqrt(visits / stacked)
                _note(
                    truth,
                    _FIRST_MJD + dusk,
                    true + (offsets[band] - plan["offsets"][band]),
                    0.6 * single / math.sqrt(stacked),
                )
                flux = true + shift + error * rng.standard_normal()
                flux += _scatter(_VISIT_SCATTER, true, plan, rng) * error / single
                flux = _spoil(flux, single, plan, rng)
                luckiest = abs(flux) + single * (stacked > visits) * rng.random()
                kind = DETECTION if luckiest >= DETECTION_SNR * single else FORCED
                at = put_point(out, at, _FIRST_MJD + clock, flux, error, band, kind)
    return at


@kernel
def _observe(
    surfaces: Surfaces,
    offsets: Array,
    points: Array,
    plans: Array,
    bands: int,
    rng: Any,
    copy_offsets: Array,
    copies: Array,
    truths: Array,
) -> None:
    at = 0
    for number in range(len(plans)):
        plan = plans[number]
        if plan["own_nights"]:
            source = points[offsets[plan["row"]] : offsets[plan["row"] + 1]]
            at += _copy_own(source, plan, rng, copies[at:], truths[number])
        else:
            at += _copy_surface(surfaces, plan, bands, rng, copies[at:], truths[number])
        copy_offsets[number + 1] = at
