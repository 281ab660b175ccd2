"""bytes -> decode -> cuts -> merge into the object's light curve -> catalogues
-> for each model: features -> trees -> record -> bytes
"""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from broker.alerts import Cuts, Decoder
from broker.alerts.decoder import Keys, Payloads
from broker.catalogues.settings import Catalogue, check_names
from broker.core.arrays import Array, concatenate_rows
from broker.core.batch import (
    ALERT_HEADER,
    Alerts,
    Decoded,
    Matches,
    Reason,
    Records,
    Scores,
    Unreadable,
    concatenate_alerts,
)
from broker.core.context import unknown_context
from broker.core.photometry import DETECTION, POINT, Curves
from broker.core.quality import Defect, by_cause
from broker.core.settings import parse_settings
from broker.curves import CurveStore, Limits, Merged, appearance_of, merge_whole, select
from broker.curves.store import DEFAULT_LIMITS
from broker.errors import InputError
from broker.records import Filter, Matcher, make_encoder
from broker.records.conditions import texts_of
from broker.records.fields import record_fields
from broker.scoring.bundle import Model, load_model

if TYPE_CHECKING:
    from broker.catalogues.matching import LiveCatalogue

log = logging.getLogger(__name__)

# Alerts scored at a time: enough to spread the cost of a call, few enough for their curves to stay in cache.
_CHUNK = 1024
_DOWNLOAD_KEYS = ("candidates", "detections")  # Lasair's and ALeRCE's

_FOR_THE_SIMULATION = (
    "The model %s knows only the PLAsTiCC simulation, and is often confidently wrong on real Rubin alerts. "
    "The model rubin is made for them."
)


class Pipeline:
    """Classifies alerts, keeping each object's light curve between calls. Use it from one thread.

    `model` is a shipped model's name or a bundle's folder. `format` is native, ztf, rubin or elasticc.
    `cuts=False` scores everything that can be scored. `schemas` is the folder or registry URL that
    Confluent-framed Rubin alerts need. `catalogues` are as in a configuration. `more_models` score the same
    curves. With `where`, `process` gives only those of the main model's records that meet the conditions.
    `broker` is fink, babamul or lasair, for that broker's messages.
    """

    def __init__(
        self,
        model: str | Path | Model,
        format: str = "native",
        cuts: bool | Cuts = True,
        schemas: str | Path | None = None,
        limits: Limits = DEFAULT_LIMITS,
        *,
        catalogues: Sequence[Catalogue | Mapping[str, Any]] = (),
        more_models: Sequence[str | Path | Model] = (),
        where: str | Sequence[str] = (),
        broker: str | None = None,
    ) -> None:
        self.models = _load_models([model, *_listed(more_models)])
        self.model, self.catalogues = self.models[0], _load_catalogues(catalogues)
        for each in self.models:
            if format == "rubin" and each.manifest.recipe.get("data") == "plasticc":
                log.warning(_FOR_THE_SIMULATION, each.manifest.name)
        self.limits, self.store = limits, CurveStore(limits)
        self.cuts = applied = cuts if isinstance(cuts, Cuts) else Cuts() if cuts else None
        self._decoder = Decoder(
            format, self.model.survey, applied, self.model.manifest.supernovae_only, schemas, broker
        )
        self._encoders = [make_encoder("json", each, self.catalogues) for each in self.models]
        texts, fields = texts_of(where), record_fields(self.catalogues)
        self._where = Matcher(Filter("", "", texts), self.model, fields) if texts else None
        self._dropped = np.zeros(len(Defect), np.int64)
        self._reasons = np.zeros(len(Reason), np.int64)

    def process(self, payloads: Payloads, keys: Keys | None = None) -> list[bytes]:
        """A JSON record for each classified alert, in order; then those of each further model.

        `payloads` are messages as bytes, or the dicts of a broker's client. Fink's messages need `keys`.
        `outcomes` accounts for the other alerts.
        """
        payloads = list(payloads) if isinstance(payloads, Iterator) else payloads
        alerts, unreadable, dropped = self.decode(payloads, keys=keys)
        if unreadable and isinstance(payloads, Sequence):
            alerts, unreadable = self._with_downloads(payloads, alerts, unreadable)
        self._dropped += dropped
        records, *others = self.score_all(alerts)
        self.store.expire()
        self._reasons += np.bincount(records.summaries["reason"], minlength=len(Reason))
        if unreadable:
            self._reasons[Reason.UNREADABLE] += len(unreadable)
            log.warning("%d unreadable; the first, payload %d: %r", len(unreadable), *unreadable[0])
        if self._where:
            records = records.pick(self._where(records))
        messages = self._encoders[0](records)
        for encode, more in zip(self._encoders[1:], others, strict=True):
            messages += encode(more)
        return messages

    def _with_downloads(
        self, payloads: Sequence[Any], alerts: Alerts, failures: list[Unreadable]
    ) -> tuple[Alerts, list[Unreadable]]:
        """A whole light curve, as the clients of ALeRCE and of Lasair's ZTF give it, counts as one alert."""
        parts, unreadable = [alerts], []
        for failure in failures:
            payload = payloads[failure.message]
            if not isinstance(payload, Mapping) or payload.keys().isdisjoint(_DOWNLOAD_KEYS):
                unreadable.append(failure)
                continue
            from broker.files import table_light_curves  # the readers of tables take a while to import

            try:
                batches = table_light_curves(
                    payload, self.model.survey, cuts=self.cuts, facts=False, real_sky=True
                )
                found = concatenate_alerts([batch.whole_alerts() for batch in batches])
            except InputError as error:
                unreadable.append(Unreadable(failure.message, str(error)))
                continue
            found.heads["message"] = failure.message
            parts.append(found)
            if not found.size:
                unreadable.append(Unreadable(failure.message, "the light curve has no valid point"))
        joined = concatenate_alerts(parts)
        return joined.take(joined.heads["message"].argsort(kind="stable")), unreadable

    @property
    def outcomes(self) -> Counter[str]:
        """How many alerts `process` has classified, and how many it has not, by reason."""
        names = [reason.name.lower() if reason else reason.status for reason in Reason]
        return +Counter(dict(zip(names, self._reasons.tolist(), strict=True)))

    @property
    def dropped_points(self) -> dict[str, int]:
        """How many bad points `process` has left out, by cause."""
        return by_cause(self._dropped)

    def decode(self, payloads: Payloads, patient: bool = False, keys: Keys | None = None) -> Decoded:
        return self._decoder.decode(payloads, patient, keys)

    def score(self, alerts: Alerts, store: CurveStore | None = None) -> Records:
        """As `score_all`, for the main model."""
        return self.score_all(alerts, store)[0]

    def score_all(self, alerts: Alerts, store: CurveStore | None = None) -> list[Records]:
        """Merge each alert into the store (by default the pipeline's), and have each model score the curve
        as it then is."""
        return score_alerts(alerts, self.store if store is None else store, self.models, self.catalogues)

    def score_curves(self, object_ids: Array, curves: Curves) -> Records:
        """One record per whole curve, without touching the store. Its `revision` counts the points."""
        alerts = Alerts(object_ids, np.zeros(curves.size, ALERT_HEADER), curves)
        (records,) = _records(alerts, _score(merge_whole(curves, self.limits), [self.model], self.catalogues))
        records.alerts.heads["mjd"] = records.summaries["last_mjd"]
        records.summaries["revision"] = curves.lengths
        return records

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that the first alert does not wait."""
        self._decoder.warm_up()
        for size in (1, _CHUNK):
            for encode, records in zip(self._encoders, self.practise(size), strict=True):
                encode(records)

    def practise(self, size: int = _CHUNK) -> list[Records]:
        """Each model's records of some made-up alerts."""
        return self.score_all(self._practice_alerts.span(0, size), CurveStore(self.limits))

    @cached_property
    def _practice_alerts(self) -> Alerts:
        heads, points = np.zeros(_CHUNK, ALERT_HEADER), np.zeros(_CHUNK, POINT)
        heads["alert_id"] = heads["mjd"] = points["mjd"] = np.arange(_CHUNK)
        points["flux"], points["flux_err"], points["kind"] = 10, 1, DETECTION
        points["band"] = np.resize([each.selection.bands.bit_length() - 1 for each in self.models], _CHUNK)
        curves = Curves(np.arange(_CHUNK + 1), points, unknown_context(_CHUNK))
        return Alerts((np.arange(_CHUNK) // 32).astype("S"), heads, curves)


def _listed(given: Any) -> list[Any]:
    """One item may stand for a list of it."""
    is_one = isinstance(given, str | PathLike | Mapping | Model | Catalogue)
    return [given] if is_one else [] if given is None else list(given)


def _load_models(given: Sequence[str | Path | Model]) -> list[Model]:
    if not all(isinstance(each, str | PathLike | Model) for each in given):
        raise InputError("A model is a shipped model's name, a bundle's folder or a loaded model.")
    main, *others = models = [each if isinstance(each, Model) else load_model(each) for each in given]
    for other in others:
        if (other.survey.name, other.survey.bands) != (main.survey.name, main.survey.bands):
            raise InputError(
                f"Model {other.manifest.name!r} is for the survey {other.survey.name!r}, and "
                f"{main.manifest.name!r} for {main.survey.name!r}. Models that share light curves need "
                "the same survey and bands."
            )
    return models


def _load_catalogues(given: Sequence[Catalogue | Mapping[str, Any]]) -> list["LiveCatalogue"]:
    if not (given := _listed(given)):
        return []
    if not all(isinstance(each, Mapping | Catalogue) for each in given):
        raise InputError("Each catalogue is a dict, such as {'name': 'watch', 'file': 'watchlist.csv'}.")
    from broker.catalogues.matching import LiveCatalogue  # the readers of tables take a while to import

    plain = msgspec.to_builtins(given, enc_hook=_plain_value)
    settings = parse_settings(plain, list[Catalogue])
    check_names(settings)
    return list(map(LiveCatalogue, settings))


def _plain_value(value: object) -> str:
    if not isinstance(value, PathLike | np.generic):
        raise InputError(
            f"A catalogue cannot take a {type(value).__name__}. Save a table, and give its path as `file`."
        )
    return str(value)


class _Scored(NamedTuple):
    """Some alerts' share of `Records`. The last two have an item for each model."""

    context: Array
    appearance: Array
    matches: tuple[Matches, ...]
    summaries: list[Array]
    scores: list[Scores]


def score_alerts(
    alerts: Alerts, store: CurveStore, models: Sequence[Model], catalogues: Sequence["LiveCatalogue"] = ()
) -> list[Records]:
    """Merge each alert into the store once, and score the curve as it then is with each model."""
    if alerts.size <= _CHUNK:
        return _records(alerts, _score(store.merge(alerts), models, catalogues))
    chunks = (alerts.span(start, start + _CHUNK) for start in range(0, alerts.size, _CHUNK))
    return _records(alerts, _joined([_score(store.merge(chunk), models, catalogues) for chunk in chunks]))


def _score(merged: Merged, models: Sequence[Model], catalogues: Sequence["LiveCatalogue"]) -> _Scored:
    # `merged.context` is a copy, so a catalogue's redshift never reaches the store.
    matches = tuple([catalogue.match(merged.context) for catalogue in catalogues])
    scored = _Scored(merged.context, appearance_of(merged, models[0].survey), matches, [], [])
    for model in models:
        summaries, curves = select(merged, model.selection)
        scored.summaries.append(summaries)
        scored.scores.append(model.score(curves))
    return scored


def _joined(parts: Sequence[_Scored]) -> _Scored:
    contexts, appearances, matches, summaries, scores = zip(*parts, strict=True)

    def columns(tables: Sequence[tuple[Array, ...]]) -> list[Array]:
        return list(map(np.concatenate, zip(*tables, strict=True)))

    return _Scored(
        concatenate_rows(contexts),
        np.hstack(appearances),
        tuple(Matches(*columns(each)) for each in zip(*matches, strict=True)),
        list(map(concatenate_rows, zip(*summaries, strict=True))),
        [Scores(*columns(each)) for each in zip(*scores, strict=True)],
    )


def _records(alerts: Alerts, scored: _Scored) -> list[Records]:
    context, appearance, matches = scored[:3]
    return [
        Records(
            alerts, context, summaries, (summaries["reason"] == 0).nonzero()[0], scores, appearance, matches
        )
        for summaries, scores in zip(scored.summaries, scored.scores, strict=True)
    ]
