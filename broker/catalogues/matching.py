"""Matching alerts to a catalogue as its file now is."""

import logging
import threading
import time
import weakref

import numpy as np

from broker.catalogues.cache import Signature, load_index, signature_of
from broker.catalogues.index import level_for, nearest
from broker.catalogues.settings import Catalogue
from broker.catalogues.sphere import ARCSEC_PER_RADIAN
from broker.core.arrays import Array
from broker.core.batch import Matches
from broker.errors import InputError
from broker.features.shape.measure import luminosity_distance_pc
from broker.kernels.jit import uncompiled

log = logging.getLogger(__name__)

WATCH_SECONDS = 1.0
# A neighbour gives its redshift only if one so near is at most this likely to be there by chance. A wide
# match must also be no farther away, at that redshift, than supernovae lie from their hosts.
MOST_CHANCE, WIDE_ARCSEC, MOST_KPC = 0.01, 30.0, 25.0


class LiveCatalogue:
    """Raises InputError for a file that cannot be used. `match` is safe to call from several threads.

    A thread of its own takes up a changed file, so that no alert waits for that.
    """

    def __init__(self, settings: Catalogue) -> None:
        self.settings = settings
        self.name = settings.name
        self._level = level_for(settings.radius_arcsec)
        try:
            self._loaded = self._seen = signature_of(settings)
            self._index = load_index(settings, self._loaded)
        except (InputError, OSError) as error:
            raise InputError(f"Catalogue {self.name!r}: {error}") from None
        self.is_stale = False  # whether the file has changed into one that cannot be used
        self.has_ids = bool(self._index.ids.shape[1])  # a record's fields do not change while it runs
        threading.Thread(target=_watch, args=[weakref.ref(self)], daemon=True, name="catalogue").start()

    def __len__(self) -> int:
        return len(self._index.entries)

    def match(self, context: Array) -> Matches:
        """Also writes the match's redshift into each CONTEXT row that has none."""
        index, ra, dec = self._index, context["ra"], context["dec"]
        placed = np.flatnonzero(~np.isnan(ra + dec))
        found = nearest(index, self._level, ra[placed], dec[placed], self.settings.radius_arcsec)
        hits = np.flatnonzero(found.rows >= 0)
        arcsec = np.full(len(context), np.nan)
        ids = np.zeros(len(context), "S1")
        if not len(hits):
            return Matches(arcsec, ids)
        alerts, rows = placed[hits], found.rows[hits]
        arcsec[alerts] = found.arcsec[hits]
        if self.has_ids and len(index.ids):
            names = index.ids_of(rows)
            ids = ids.astype(names.dtype)
            ids[alerts] = names
        if len(index.redshifts):
            redshifts = index.redshifts[rows]
            wanted = np.isnan(context["redshift"][alerts]) & _are_hosts(
                redshifts, arcsec[alerts], found.chance[hits]
            )
            context["redshift"][alerts[wanted]] = redshifts[wanted]
            if len(index.redshift_errors):
                context["redshift_err"][alerts[wanted]] = index.redshift_errors[rows[wanted]]
            elif self.settings.redshift_err:
                context["redshift_err"][alerts[wanted]] = np.float32(self.settings.redshift_err)
        return Matches(arcsec, ids)

    def look_again(self) -> None:
        """Take up a file that has changed, once two looks in a row have found it the same."""
        signature = self._signature()
        settled, self._seen = signature == self._seen, signature
        if not settled or signature == self._loaded:
            return
        self._loaded = signature
        try:
            index = load_index(self.settings, signature)
        except Exception as error:  # whatever is wrong with the file, the stream goes on
            self.is_stale = True
            log.error("Catalogue %r stays as it was, since its new file cannot be used. %s", self.name, error)
            return
        if self._signature() == signature:  # otherwise it is still being written
            self._index, self.is_stale = index, False
            log.info("Catalogue %r has changed, and now has %d rows", self.name, len(self))

    def _signature(self) -> Signature:
        try:
            return signature_of(self.settings)
        except (InputError, OSError):
            return ()


def _are_hosts(redshifts: Array, arcsec: Array, chance: Array) -> Array:
    likely: Array = (chance <= MOST_CHANCE) & ~np.isnan(redshifts)
    if len(wide := np.flatnonzero(arcsec > WIDE_ARCSEC)):
        distances_kpc = (
            uncompiled(luminosity_distance_pc)(redshifts[wide]) / (1 + redshifts[wide]) ** 2 / 1000
        )
        likely[wide] &= distances_kpc * arcsec[wide] / ARCSEC_PER_RADIAN <= MOST_KPC
    return likely


def _watch(reference: "weakref.ref[LiveCatalogue]") -> None:
    while True:
        time.sleep(WATCH_SECONDS)
        if (catalogue := reference()) is None:
            return
        catalogue.look_again()
        del catalogue
