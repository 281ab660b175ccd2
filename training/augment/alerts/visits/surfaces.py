"""Each labelled object's flux at any time and wavelength, as far as its own points tell.

A surface is a row of nodes, each with a flux in every band, and is straight between them. The nodes of a
smooth object come from the fit, and keep whatever it surely missed. Those of a Galactic one are its own
fluxes times its mean colours, since no fit follows a star.
"""

from typing import NamedTuple

import numpy as np

from broker.core.arrays import Array, offsets_of
from broker.core.photometry import DETECTION, LIMIT, Curves, concatenate_curves
from broker.features.deep import Deep
from broker.features.event.nights import combine_nights
from broker.features.shape import Shape
from training.augment.spectra import KNOTS, fit_spectrum
from training.data.datasets import Labelled

_SURE_ERRORS = 2.5
_LONGEST_GAP, _FAINT = (
    25.0,
    0.15,
)  # a longer gap is not bridged, unless both its ends are this far below the peak
_LONGEST_UNSEEN_RISE, _UNSEEN_DAYS, _BRIGHT = 25.0, 100.0, 0.55
_FADING_DAYS, _TAIL_STEPS = (25.0, 160.0), np.array([0.5, 1.0, 1.7, 2.7, 4.0, 6.0])  # in e-foldings
_DISC_SLOPE = -0.4  # of ln flux against ln wavelength, in the part of an active nucleus that changes
_TOGETHER, _GOOD_COLOUR_ERROR = 0.75, 0.03
_INCOHERENT = 0.55  # squared change between nights over twice the variance; 1 is a star with a short period

OUTLINE = np.dtype(
    [
        ("first_mjd", "f8"),
        ("peak_mjd", "f8"),
        ("last_mjd", "f8"),
        ("peak", "f8"),  # nJy, in the middle bands; for a variable, its usual difference from its mean
        ("total", "f8"),  # its mean flux
        ("is_incoherent", "?"),
    ]
)


class Surfaces(NamedTuple):
    starts: Array
    times: Array
    fluxes: Array  # [node, band]
    is_bridged: Array  # whether the flux is known until the next node
    outlines: Array
    has_band: Array  # [object, band]
    spectra: Array  # of the classes


def fit_surfaces(labelled: Labelled, is_variable: Array, is_galactic: Array) -> Surfaces:
    """The masks are for each row."""
    curves, hidden_days = _nightly(labelled, is_variable)
    count, owners, points = len(labelled.survey.bands), curves.owners, curves.points
    slots = owners * count + points["band"]
    visits = np.bincount(slots, minlength=curves.size * count).reshape(-1, count)
    means = np.bincount(slots, points["flux"], visits.size).reshape(-1, count) / np.maximum(visits, 1)
    means *= is_variable[:, None]
    points["flux"] -= means.ravel()[slots]  # the fit returns to zero where it has no points
    smooth = np.array(Shape(labelled.survey).trace(curves, curves.offsets, points["mjd"]))
    middles = _middles(visits > 0)
    colours, colour_errors = _colours(curves, (smooth * middles[owners]).sum(axis=1), count)

    outlines, parts = np.zeros(curves.size, OUTLINE), []
    for row, outline in enumerate(outlines):
        own = curves.curve(row)
        if len(own) == 0:
            parts.append((np.zeros(0), np.zeros((0, count)), np.zeros(0, bool)))
            continue
        fit = smooth[curves.offsets[row] : curves.offsets[row + 1]]
        times, fluxes = _own_colours(own, count) if is_galactic[row] else _corrected(own, fit)
        level = fluxes @ middles[row]
        if is_variable[row] and not is_galactic[row]:  # its bands change together; most of the rest is noise
            fluxes += _TOGETHER * (np.outer(level, colours[row]) - fluxes)
        outline["first_mjd"] = times[0]
        outline["peak_mjd"] = times[level.argmax()]
        outline["last_mjd"] = times[-1]
        outline["peak"] = level.std() if is_variable[row] else level.max()
        outline["total"] = means[row] @ middles[row]
        outline["is_incoherent"] = is_galactic[row] and _is_incoherent(times, level)
        is_faint = level < _FAINT * level.max()
        is_bridged = np.append((np.diff(times) < _LONGEST_GAP) | (is_faint[1:] & is_faint[:-1]), False)
        if is_variable[row]:
            parts.append((times, fluxes, is_bridged | ~is_galactic[row] | outline["is_incoherent"]))
        else:
            parts.append(_with_ends(times, fluxes, level, is_bridged, hidden_days[row]))
    times, fluxes, is_bridged = map(np.concatenate, zip(*parts, strict=True))
    starts = offsets_of(np.array([len(part[0]) for part in parts]))
    spectra = _class_spectra(labelled, colours, colour_errors)
    spectra[np.unique(labelled.labels[is_variable & ~is_galactic])] = _DISC_SLOPE * KNOTS
    return Surfaces(starts, times, fluxes.astype(np.float32), is_bridged, outlines, visits > 0, spectra)


def _nightly(labelled: Labelled, is_variable: Array) -> tuple[Curves, Array]:
    """A variable's nights, or those of a transient's event; and for how long that had risen unseen."""
    deep, curves = Deep(labelled.survey), labelled.curves
    rows, events, _ = deep.measure(curves)
    names = [feature.name for feature in deep.features]
    hidden_days = np.fmin(*(rows[:, names.index(name)] for name in ("fireball_days", "most_hidden_days")))
    nights = combine_nights(curves, np.zeros(len(labelled.survey.bands))).curves
    both = concatenate_curves([events, nights.where(nights.points["kind"] != LIMIT)])
    chosen = both.take(np.arange(curves.size) + curves.size * is_variable)
    chosen.points["kind"] = DETECTION
    return chosen, hidden_days


def _middles(has_band: Array) -> Array:
    """The weights of a mean over each object's bands. Of many, the outermost are too noisy to count."""
    ranks, counts = has_band.cumsum(axis=1), has_band.sum(axis=1, keepdims=True)
    used = has_band & ((counts <= 4) | ((ranks > 1) & (ranks < counts)))
    return np.asarray(used / np.maximum(used.sum(axis=1, keepdims=True), 1))


def _colours(curves: Curves, levels: Array, count: int) -> tuple[Array, Array]:
    """[object, band]: the factor that best scales the object's mean curve to the band, and its error."""
    points, size = curves.points, curves.size * count
    slots, weights = curves.owners * count + points["band"], levels / points["flux_err"].astype(float) ** 2
    information = np.bincount(slots, weights * levels, size).reshape(-1, count) + 1  # about a flat spectrum
    return (
        np.bincount(slots, weights * points["flux"], size).reshape(-1, count) + 1
    ) / information, information**-0.5


def _class_spectra(labelled: Labelled, colours: Array, errors: Array) -> Array:
    """The weights do not depend on the fluxes, or a band that is truly dark would count for nothing."""
    rest = np.array(labelled.survey.wavelengths) / (1 + np.nan_to_num(labelled.redshifts))[:, None]
    logarithms = np.log(np.maximum(colours, np.maximum(errors, 0.01)))
    weights = 1 / (1 + (errors / _GOOD_COLOUR_ERROR) ** 4)
    members = (
        (labelled.labels == label) & (labelled.redshifts > 0) for label in range(len(labelled.classes))
    )
    return np.array([fit_spectrum(rest[rows], logarithms[rows], weights[rows]) for rows in members])


def _corrected(own: Array, fit: Array) -> tuple[Array, Array]:
    times, firsts, nights = np.unique(own["mjd"], return_index=True, return_inverse=True)
    misses, fluxes = own["flux"] - fit[np.arange(len(own)), own["band"]], fit[firsts].astype(float)
    fluxes[nights, own["band"]] += np.sign(misses) * np.maximum(
        np.abs(misses) - _SURE_ERRORS * own["flux_err"], 0
    )
    return times, fluxes


def _own_colours(own: Array, count: int) -> tuple[Array, Array]:
    times, nights = np.unique(own["mjd"], return_inverse=True)
    flux, error, bands = own["flux"].astype(float), own["flux_err"].astype(float), own["band"]
    flux *= flux**2 / (flux**2 + error**2)  # or the noise of a shallow survey would pass for variation
    colours = (
        np.sqrt(np.bincount(bands, flux**2, count) / np.maximum(np.bincount(bands, minlength=count), 1))
        + 1e-9
    )
    shares = np.bincount(nights, flux / colours[bands]) / np.bincount(nights)
    return times, np.outer(shares, colours)


def _is_incoherent(times: Array, level: Array) -> bool:
    steps = np.diff(level)[np.diff(times) < _LONGEST_GAP / 2]
    return bool(len(steps) == 0 or np.mean(steps**2) > 2 * _INCOHERENT * level.var())


def _with_ends(
    times: Array, fluxes: Array, level: Array, is_bridged: Array, hidden_days: float
) -> tuple[Array, Array, Array]:
    """A transient rises as the square of time before its points, and fades exponentially after them.

    If an end is still bright, what lies beyond stays unknown for a season.
    """
    peak, first, last = max(level.max(), 1e-9), np.maximum(fluxes[0], 0), np.maximum(fluxes[-1], 0)
    rise_is_known = level[0] < _FAINT * peak or hidden_days < _LONGEST_UNSEEN_RISE
    rise_days = (
        np.clip(np.nan_to_num(hidden_days, nan=5.0), 1, _LONGEST_UNSEEN_RISE)
        if rise_is_known
        else _UNSEEN_DAYS
    )
    fallen = np.log(peak / np.clip(level[-1], 0.05 * peak, 0.9 * peak))
    fading_days = np.clip(1.5 * (times[-1] - times[level.argmax()]) / fallen, *_FADING_DAYS)
    tail = fading_days * _TAIL_STEPS
    tail_is_known = (level[-1] < _BRIGHT * peak) | (np.append(0, tail) > 2 * _UNSEEN_DAYS)
    return (
        np.concatenate([times[0] - rise_days * np.array([1, 0.5]), times, times[-1] + tail]),
        np.concatenate([np.outer([0, 0.25], first), fluxes, np.outer(np.exp(-_TAIL_STEPS), last)]),
        np.concatenate([[rise_is_known] * 2, is_bridged[:-1], tail_is_known]),
    )
