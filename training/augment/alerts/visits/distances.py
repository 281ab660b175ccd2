"""An object at another redshift: how bright it is there, and which of its own bands each band then shows."""

import numpy as np

from broker.core.arrays import Array
from broker.features.shape.measure import distance_modulus
from broker.kernels.jit import uncompiled
from training.augment.alerts.visits.observing import COLOURING
from training.augment.spectra import read_spectra

_REDSHIFTS = np.geomspace(0.001, 3.0, 400)
_STRETCH_RANGE = (0.65, 2.1)  # of 1 + z: beyond it too much of the spectrum would be guessed
_STEEPEST_RISE = 0.8  # in ln flux, from a measured band
_GUESS_SCATTER = (1.1, 0.6)  # of the slope of ln flux against ln wavelength, to the blue and to the red
# How much of an object's own colour goes on beyond its bands.
_COLOUR_REACH, _FARTHEST_REACH = 0.8, (1.0, 2.0)

modulus = uncompiled(distance_modulus)


def redshifts_at(moduli: Array) -> Array:
    return np.asarray(np.interp(moduli, modulus(_REDSHIFTS), _REDSHIFTS))


def move(redshifts: Array, fading: Array) -> tuple[Array, Array]:
    """The redshift at which each object is this many magnitudes fainter, as far as allowed, and its gain."""
    stretch = np.clip((1 + redshifts_at(modulus(redshifts) + fading)) / (1 + redshifts), *_STRETCH_RANGE)
    moved = (1 + redshifts) * stretch - 1
    return moved, 10 ** (0.4 * (modulus(redshifts) - modulus(moved)))


def colourings(
    wavelengths: Array,
    has_band: Array,
    spectra: Array,
    labels: Array,
    redshifts: Array,
    stretch: Array,
    rng: np.random.Generator,
) -> Array:
    """[copy, band]. Between an object's own bands, and beyond them, the flux follows its class's spectrum.

    That is a guess, so each copy departs from it at random, the more the farther from its own bands.
    """
    own, wanted = np.log(wavelengths), np.log(wavelengths / stretch[:, None])
    apart = np.where(has_band[:, None], wanted[..., None] - own, np.inf)  # [copy, band, own band]
    near = np.abs(apart).argmin(axis=2)
    to_near = np.take_along_axis(apart, near[..., None], axis=2)
    # The other is the nearest on the opposite side if there is one, and else the second nearest.
    rank = np.where(
        np.arange(len(own)) == near[..., None], 1e9, np.abs(apart) + 10 * (np.sign(apart) == np.sign(to_near))
    )
    far = np.where(has_band.sum(axis=1, keepdims=True) > 1, rank.argmin(axis=2), near)
    position = to_near[..., 0] / np.where(far == near, np.inf, own[far] - own[near])

    at_own, at_wanted = (
        read_spectra(spectra, labels, np.exp(x) / (1 + redshifts[:, None])) for x in (own, wanted)
    )
    at_near, at_far = (np.take_along_axis(at_own, band, axis=1) for band in (near, far))
    found = np.zeros(near.shape, COLOURING)
    found["near"], found["far"], share = near, far, np.maximum(position, 0)
    found["of_near"] = (1 - share) * np.exp(np.minimum(at_wanted - at_near, _STEEPEST_RISE))
    found["of_far"] = share * np.exp(np.minimum(at_wanted - at_far, _STEEPEST_RISE))
    slopes = rng.normal(0, _GUESS_SCATTER, (len(near), 2))
    found["of_near"] *= np.exp(
        np.where(to_near[..., 0] < 0, slopes[:, :1], slopes[:, 1:]) * to_near[..., 0] * (position <= 0)
    )
    found["usual_ratio"] = np.exp(at_near - at_far)
    # As a change of temperature would, it goes on in proportion to frequency.
    onwards = (np.exp(-wanted) - 1 / wavelengths[near]) / (
        1 / wavelengths[near] - 1 / wavelengths[far] + 1e-12
    )
    farthest = np.where(has_band.sum(axis=1, keepdims=True) > 3, *_FARTHEST_REACH)
    found["beyond"] = np.clip(onwards * _COLOUR_REACH * (position < 0), 0, farthest)
    return found
