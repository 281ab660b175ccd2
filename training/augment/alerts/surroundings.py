"""A position, a host and a redshift for each training curve, or none, in the same shares for every class.

Which of these a data set has would otherwise give its class away. What an object lacks it borrows from
another of its class, and the supernovae all borrow from each other.
"""

import numpy as np

from broker.core.arrays import Array
from broker.core.photometry import Curves, magnitude_of
from broker.kernels.jit import uncompiled
from broker.scoring.forecast import brightest_detections
from training.data.datasets import Labelled
from training.recipe import AlertSettings, Recipe

_HOST = ("host_arcsec", "host_mag", "star_score", "star_arcsec")
_HOSTLESS_SHARE, _HOSTLESS_ARCSEC, _HOSTLESS_MAG = 0.04, (2.0, 15.0), (16.0, 23.0)
_ARCSEC_SCATTER, _MAG_SCATTER, _SCORE_SCATTER = 0.3, 0.6, 0.7  # in ln, mag and log odds
_PARTLY_KNOWN = 0.08  # the share that lacks each part of what a packet says of the host
_NEIGHBOURS = 8
_GALACTIC_ZERO, _GALACTIC_MATCHED = 0.4, 0.25  # of the Galactic objects that are to have a redshift
_PHOTOMETRIC_ERRORS = (0.01, 0.05)


class Surroundings:
    def __init__(self, recipe: Recipe, settings: AlertSettings, labelled: Labelled, is_real: Array) -> None:
        """`is_real` marks the rows that are the survey's own alerts."""
        classes, context = np.array(labelled.classes), labelled.curves.context
        self._settings = settings
        self._labels = labelled.labels
        self._context = context
        self._is_real = is_real
        is_supernova = np.isin(classes, recipe.supernovae)
        self._families = np.where(is_supernova, is_supernova.argmax(), np.arange(len(classes)))[
            labelled.labels
        ]
        self._is_variable, self._is_galactic = (
            np.isin(classes, kind) for kind in (recipe.variables, recipe.galactic)
        )
        self._hostless = np.array([settings.hostless.get(name, _HOSTLESS_SHARE) for name in classes])
        self._brightest = np.nan_to_num(brightest_detections(labelled.curves)["mag"], nan=19.0)

    def surround(
        self, rows: Array, curves: Curves, fading: Array, reference: Array, rng: np.random.Generator
    ) -> None:
        """`fading` is each copy's, in magnitudes, and `reference` its flux in the reference image."""
        settings, context = self._settings, curves.context
        placed = self._lenders(rows, self._is_real & np.isfinite(self._context["ra"]), rng)
        hidden = (placed < 0) | (rng.random(len(rows)) < settings.without_position)
        for name in ("ra", "dec", "mwebv"):
            context[name] = np.where(hidden, np.nan, self._context[name][placed])
        self._give_hosts(rows, curves, fading, reference, rng)
        self._give_redshifts(rows, context, fading, rng)

    def _lenders(
        self, rows: Array, has: Array, rng: np.random.Generator, kin: Array | None = None, own: float = 1.0
    ) -> Array:
        """Each row itself if it has the thing, else one of its kin that does, else any that does, else -1."""
        kin = self._families if kin is None else kin
        lenders = np.where(has[rows] & (rng.random(len(rows)) < own), rows, -1)
        for family in np.unique(kin[rows]) if has.any() else ():
            able, needy = has & (kin == family), (lenders < 0) & (kin[rows] == family)
            lenders[needy] = rng.choice(np.flatnonzero(able if able.any() else has), needy.sum())
        return lenders

    def _give_hosts(
        self, rows: Array, curves: Curves, fading: Array, reference: Array, rng: np.random.Generator
    ) -> None:
        known, count, labels = self._context, len(rows), self._labels[rows]
        lenders = self._lenders(rows, np.isfinite(known["host_arcsec"]), rng, own=0.7)
        arcsec, whole = known["host_arcsec"][lenders], self._completed(lenders, rng)
        mag, score, star_arcsec = (known[name][whole] for name in _HOST[1:])
        # How much a variable changes goes with how bright it is.
        change = np.nan_to_num(brightest_detections(curves)["mag"] - self._brightest[whole])
        mag = mag + np.where(self._is_variable[labels] & (lenders != rows), change, fading)
        mag = np.where(reference > 0, uncompiled(magnitude_of)(np.maximum(reference, 1)), mag)
        mag += rng.normal(0, _MAG_SCATTER, count) * np.where(self._is_variable[labels], 0.5, 1)

        alone = (rng.random(count) < self._hostless[labels]) & (lenders >= 0)
        arcsec = np.where(alone, rng.uniform(*_HOSTLESS_ARCSEC, count), arcsec)
        star_arcsec = np.where(alone, arcsec * rng.random(count) ** 0.5, star_arcsec)
        mag = np.where(alone, rng.uniform(*_HOSTLESS_MAG, count), mag)
        score = np.where(alone, rng.beta(0.4, 0.4, count), score)

        odds = np.exp(rng.normal(0, _SCORE_SCATTER, count))
        score = np.where(score == 0.5, score, score * odds / (score * odds + 1 - score))  # 0.5 is "no score"
        scales = np.exp(
            rng.normal(0, _ARCSEC_SCATTER, count) + rng.normal(0, _ARCSEC_SCATTER / 2, (2, count))
        )
        hidden = rng.random(count) < self._settings.without_host
        no_host, no_mag, no_star = hidden | (rng.random((3, count)) < _PARTLY_KNOWN)
        values = (arcsec * scales[0], mag, score, star_arcsec * scales[1])
        for name, value, lost in zip(
            _HOST, values, (no_host, no_host | no_mag, no_star, no_star), strict=True
        ):
            curves.context[name] = np.where(lost, np.nan, value)

    def _completed(self, lenders: Array, rng: np.random.Generator) -> Array:
        """For a lender that has only the distance, a transient with all the fields at about that distance."""
        known = self._context
        is_whole = np.all([np.isfinite(known[name]) for name in _HOST], axis=0)
        able = np.flatnonzero(is_whole & ~self._is_variable[self._labels])
        if len(able) == 0:
            return lenders
        able = able[np.argsort(known["host_arcsec"][able], kind="stable")]
        rank = np.searchsorted(known["host_arcsec"][able], known["host_arcsec"][lenders])
        rank = np.abs(rank + rng.integers(-_NEIGHBOURS, _NEIGHBOURS + 1, len(lenders)))
        return np.where(is_whole[lenders], lenders, able[np.minimum(rank, len(able) - 1)])

    def _give_redshifts(self, rows: Array, context: Array, fading: Array, rng: np.random.Generator) -> None:
        settings, known, count = self._settings, self._context["redshift"], len(rows)
        labels, has = self._labels[rows], known > 0
        if not has.any():
            return
        # A transient's redshift goes with its brightness, so it borrows one only if its class has none.
        may_borrow = self._is_variable | (np.bincount(self._labels, has, len(self._is_variable)) == 0)
        lenders = self._lenders(rows, has, rng, self._labels)
        redshift = np.where(has[rows] | may_borrow[labels], known[lenders], np.nan)
        redshift *= 10 ** (0.19 * fading + rng.normal(0, 0.02 * settings.jitter, count))
        strangers = known[has & ~self._is_variable[self._labels]]
        report_redshifts(
            context,
            redshift,
            self._is_galactic[labels],
            strangers if len(strangers) else known[has],
            settings,
            rng,
        )


def report_redshifts(
    context: Array,
    redshift: Array,
    galactic: Array,
    strangers: Array,
    settings: AlertSettings,
    rng: np.random.Generator,
) -> None:
    """Each true redshift as a catalogue may give it: exact, rough, missing, or one of the `strangers`."""
    count = len(context)
    error = np.where(rng.random(count) < 0.3, 10 ** rng.uniform(-5, -2.5, count), np.nan)

    rough = rng.random(count) < settings.photometric_redshift
    spread = rng.uniform(*_PHOTOMETRIC_ERRORS, count) * (1 + redshift)
    redshift = np.where(rough, np.abs(redshift + spread * rng.standard_normal(count)), redshift)
    error = np.where(rough, np.where(rng.random(count) < 0.6, spread, np.nan), error)

    luck = rng.random(count)
    stranger = rng.choice(strangers, count) * np.exp(rng.normal(-0.2, 0.6, count))
    redshift = np.where(galactic, np.where(luck > 1 - _GALACTIC_ZERO, 0.0, np.nan), redshift)
    redshift = np.where(
        luck < np.where(galactic, _GALACTIC_MATCHED, settings.wrong_redshift), stranger, redshift
    )
    hidden = (rng.random(count) < settings.without_redshift) | np.isnan(redshift)
    context["redshift"], context["redshift_err"] = (np.where(hidden, np.nan, v) for v in (redshift, error))
