"""The output record. `RECORD_FIELDS` is the one place that declares it.

The encodings, tables and filters read it. `make generate` writes the Avro schema and the docs from it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from broker.core.arrays import Array
from broker.core.batch import APPEARANCE, Reason, Records
from broker.core.context import CONTEXT_FIELDS
from broker.records.conditions import SHARE
from broker.surveys import Survey

STATUSES = [reason.status for reason in Reason]
REASONS = [reason.name.lower() if reason else None for reason in Reason]


class ModelFacts(Protocol):
    @property
    def label(self) -> str: ...
    @property
    def classes(self) -> tuple[str, ...]: ...
    @property
    def survey(self) -> Survey: ...


class CatalogueFacts(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def has_ids(self) -> bool: ...


class Choices(NamedTuple):
    """A column of text that is `words[code]`."""

    words: Sequence[str | None]
    codes: Array


# A value for every alert of a batch, NaN or empty if unknown. Text is Choices, integers or UTF-8.
Compute = Callable[[Records, ModelFacts], Any]


class RecordField(NamedTuple):
    name: str
    type: Literal["string", "double", "long", "int", "probabilities", "explanation", "matches"]
    unit: str
    meaning: str
    compute: Compute | None  # None for what is given from outside
    valid: tuple[float, float] | None = None
    nullable: bool = True

    @property
    def is_number(self) -> bool:
        return self.type in ("double", "long", "int")


def rounded(values: Array, scale: Array | float) -> Array:
    """To multiples of 1 / scale, in float64. `round` costs three times as much for a small batch."""
    result: Array = np.rint(values * np.asarray(scale, float)) / scale
    return result


@dataclass(frozen=True)
class Rounded:
    """A `Compute` for a number. An encoder can round all such fields in one step."""

    exact: Compute
    decimals: int

    def __call__(self, records: Records, model: ModelFacts) -> Array:
        return rounded(self.exact(records, model), 10**self.decimals)


def per_alert(records: Records, values: Array, blank: float = np.nan) -> Array:
    """From a value for each classified alert."""
    if len(values) == records.alerts.size:
        return values
    spread = np.full((records.alerts.size, *values.shape[1:]), blank, values.dtype)
    spread[records.classified] = values
    return spread


def _of_summary(name: str) -> Compute:
    return lambda records, _: records.summaries[name]


def _of_context(name: str) -> RecordField:
    (field,) = (field for field in CONTEXT_FIELDS if field.name == name)

    def exact(records: Records, _: ModelFacts) -> Array:
        return records.context[name]

    if field.type == "string":
        return RecordField(name, "string", field.unit, field.meaning, exact)
    compute: Compute = Rounded(exact, 6) if field.type == "float" else exact
    return RecordField(name, "double", field.unit, field.meaning, compute, field.valid)


def _of_peak(name: str) -> Compute:
    return Rounded(lambda records, _: per_alert(records, records.scores.peak[name]), 3)


def _phase(records: Records, _: ModelFacts) -> Array:
    return np.asarray(records.summaries["last_mjd"] - per_alert(records, records.scores.peak["mjd"]))


def _of_appearance(
    name: str, unit: str, meaning: str, valid: tuple[float, float] | None = None
) -> RecordField:
    row = APPEARANCE.index(name)
    return RecordField(name, "double", unit, meaning, lambda records, _: records.appearance[row], valid)


def _band(records: Records, model: ModelFacts) -> Choices:
    bands = model.survey.bands
    return Choices(
        [*bands, None], np.fmin(records.appearance[APPEARANCE.index("band")], len(bands)).astype(int)
    )


def _likeliest(records: Records, model: ModelFacts) -> Choices:
    best = records.scores.probabilities.argmax(axis=1)
    return Choices([*model.classes, None], per_alert(records, best, len(model.classes)))


# In the order of the Avro record. New fields go at the end, so that readers of an older schema keep working.
RECORD_FIELDS = (
    RecordField("object_id", "string", "", "The object's id",
                lambda records, _: records.alerts.object_ids, nullable=False),
    RecordField("alert_id", "string", "", "The alert's id",
                lambda records, _: records.alerts.heads["alert_id"], nullable=False),
    RecordField("mjd", "double", "MJD, UTC", "The time of the alert",
                lambda records, _: records.alerts.heads["mjd"], nullable=False),
    RecordField("last_mjd", "double", "MJD, UTC", "The time of the newest point that the model saw",
                _of_summary("last_mjd")),
    RecordField("revision", "long", "", "How many of its object's alerts were merged",
                _of_summary("revision"), nullable=False),
    RecordField("status", "string", "", "What became of the alert",
                lambda records, _: Choices(STATUSES, records.summaries["reason"]), nullable=False),
    RecordField("reason", "string", "", "Why the alert was not classified",
                lambda records, _: Choices(REASONS, records.summaries["reason"])),
    RecordField("class", "string", "", "The likeliest class", _likeliest, nullable=False),
    RecordField("probabilities", "probabilities", "", "The probability of each class, to seven decimals",
                lambda records, _: per_alert(records, rounded(records.scores.probabilities, 1e7)),
                SHARE, False),
    RecordField("n_points", "int", "", "How many points the model saw",
                _of_summary("n_points"), nullable=False),
    RecordField("n_detections", "int", "", "How many of those points are detections",
                _of_summary("n_detections"), nullable=False),
    RecordField("age_days", "double", "days", "The time from the first detection to last_mjd",
                Rounded(_of_summary("age_days"), 6)),
    _of_context("ra"),
    _of_context("dec"),
    RecordField("novelty", "double", "", "How unlike the training objects it is, from 0 to 1",
                Rounded(lambda records, _: per_alert(records, records.scores.novelty), 7), SHARE),
    RecordField("model", "string", "", "The model's name and content hash",
                lambda records, model: Choices([model.label], np.zeros(records.alerts.size, int)),
                nullable=False),
    RecordField("explanation", "explanation", "", "The features that drove the score, if asked for", None),
    RecordField("peak_mjd", "double", "MJD, UTC",
                "The time of the peak in the brightest band: a forecast while the object rises",
                _of_peak("mjd")),
    RecordField("peak_mjd_err", "double", "days", "The error of peak_mjd, at 68% confidence",
                _of_peak("mjd_err")),
    RecordField("peak_mag", "double", "mag", "The AB magnitude at that peak", _of_peak("mag")),
    RecordField("peak_mag_err", "double", "mag", "The error of peak_mag, likewise", _of_peak("mag_err")),
    RecordField("phase_days", "double", "days", "The time since the peak; negative before it",
                Rounded(_phase, 3)),
    _of_appearance("mag", "mag", "The AB magnitude of the newest detection; unknown if its flux is negative"),
    _of_appearance("mag_err", "mag", "The error of that magnitude"),
    RecordField("band", "string", "", "The band of the newest detection", _band),
    _of_appearance("mag_rate", "mag a day", "How fast the magnitude changes; negative is brightening"),
    _of_appearance("colour", "mag", "The g - r colour at the newest detection"),
    _of_appearance("last_limit_mjd", "MJD, UTC", "The time of the last non-detection before any detection"),
    _of_appearance("last_limit_mag", "mag", "The five-sigma depth of that non-detection"),
    _of_appearance("gal_lat", "deg", "Galactic latitude", (-90, 90)),
    _of_appearance("mwebv", "mag", "The Milky Way's E(B-V), from the alert or else from a dust map"),
    _of_context("redshift")._replace(meaning="The redshift that the model was given; 0 means Galactic"),
    _of_context("host_arcsec"),
    _of_context("star_score"),
    _of_context("known_as"),
    _of_context("known_type"),
    RecordField("why", "string", "", "The explanation in plain words, if asked for", None),
    RecordField("matches", "matches", "", "Only in Avro: the catalogues' fields, by catalogue", None),
)  # fmt: skip


def record_fields(catalogues: Iterable[CatalogueFacts] = ()) -> tuple[RecordField, ...]:
    """The fields of JSON and of tables, in which each catalogue has its own in place of `matches`."""

    def of_catalogue(index: int, catalogue: CatalogueFacts) -> list[RecordField]:
        name = catalogue.name
        distance = RecordField(f"{name}_arcsec", "double", "arcsec", f"The distance to the match in {name}",
                               lambda records, _: records.matches[index].arcsec)  # fmt: skip
        identity = RecordField(f"{name}_id", "string", "", f"The id of the match in {name}",
                               lambda records, _: records.matches[index].ids)  # fmt: skip
        return [distance, identity] if catalogue.has_ids else [distance]

    added = [field for place in enumerate(catalogues) for field in of_catalogue(*place)]
    return (*(field for field in RECORD_FIELDS if field.type != "matches"), *added)


def is_unknown(column: Array | Choices) -> bool:
    """Whether no row has a value."""
    if isinstance(column, Choices):
        return False
    if column.dtype.kind == "S":
        return column.tobytes() == bytes(column.nbytes)
    return bool(np.isnan(column[:1]).all() and np.isnan(column).all())


def as_text(column: Array | Choices) -> list[str | None]:
    if isinstance(column, Choices):
        return list(map(column.words.__getitem__, column.codes.tolist()))
    if column.dtype.kind != "S":
        return list(map(str, column.tolist()))
    return [text.decode("utf-8", "replace") if text else None for text in column.tolist()]
