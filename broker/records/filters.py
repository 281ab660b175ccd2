"""Named conditions, and which records meet them."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import repeat
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from broker.core.arrays import Array
from broker.core.batch import Records
from broker.core.settings import Settings
from broker.core.sky import NIGHT_STARTS_UTC, night_of
from broker.curves import CurveStore
from broker.errors import InputError
from broker.records.conditions import (
    SHARE,
    AllOf,
    AnyOf,
    Comparison,
    Condition,
    NullTest,
    Term,
    Vocabulary,
    parse_conditions,
)
from broker.records.fields import REASONS, RECORD_FIELDS, STATUSES, Choices, ModelFacts, RecordField

FILTER_HEADER = "filter"  # the Kafka header that names the filter which a message has passed
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip


class Filter(Settings, frozen=True):
    """Records that meet every condition in `where` go to `topic` too."""

    name: str
    topic: str
    where: tuple[Any, ...] | str  # of texts; anything else gets a message of its own
    once: bool | str = False  # only an object's first such record, ever or of each night
    explain: bool = False
    model: str | None = None  # one of `more_models`, in place of the main one
    night_starts_utc: Annotated[float, Meta(ge=0, le=24)] = NIGHT_STARTS_UTC
    notify: tuple[str, ...] | str = ()  # Apprise URLs, which are secrets

    def __post_init__(self) -> None:
        if self.once not in (True, False, "nightly"):
            raise InputError(f"Filter {self.name!r}: `once` is true, false or nightly, not {self.once!r}")
        if not all(isinstance(part, str) for part in self.where):
            raise InputError(
                f"Filter {self.name!r}: each condition is a text. YAML cuts one at its commas, "
                'so put it in quotes, as in ["n_detections in (1, 2, 3)"]'
            )

    @property
    def notify_urls(self) -> tuple[str, ...]:
        """With their ${VAR} references still in them."""
        return (self.notify,) if isinstance(self.notify, str) else self.notify

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in self.__struct_fields__ if name != "notify")
        return f"Filter({', '.join(shown)})"

    def parse(self, vocabulary: Vocabulary) -> Condition:
        try:
            return parse_conditions(self.where, vocabulary)
        except InputError as error:
            if not self.name:
                raise
            raise InputError(f"Filter {self.name!r}: {error}") from None


def vocabulary_of(classes: Iterable[str], fields: Iterable[RecordField] = RECORD_FIELDS) -> dict[str, Term]:
    """What conditions can name in records with these classes and fields."""
    classes = tuple(classes)
    terms = {f"p_{name}": Term(True, True) for name in classes}
    for field in fields:
        if field.compute and (field.is_number or field.type == "string"):
            terms[field.name] = Term(field.is_number, field.valid == SHARE, is_mjd="MJD" in field.unit)
    words = {
        "class": classes,
        "status": tuple(dict.fromkeys(STATUSES)),
        "reason": tuple(filter(None, REASONS)),
    }
    return terms | {
        name: Term(False, words=known) for name, known in words.items() if name in terms or name == "class"
    }


class Matcher:
    """A filter checked against a model. Raises InputError for a condition that could not work."""

    def __init__(
        self, settings: Filter, model: ModelFacts, fields: Sequence[RecordField] = RECORD_FIELDS
    ) -> None:
        self.settings, self._model = settings, model
        self._condition = settings.parse(vocabulary_for(model, fields))
        self._computes = {field.name: field.compute for field in fields if field.compute}

    def __call__(self, records: Records) -> NDArray[np.int64]:
        """Positions among `records.classified` of those that pass."""
        computes, model = self._computes, self._model
        columns: dict[str, Any] = {}

        def column(name: str) -> Any:
            field = name if name in computes else "probabilities"
            if field not in columns:
                columns[field] = computes[field](records, model)
            return columns[field] if field == name else columns[field][:, model.classes.index(name[2:])]

        return np.flatnonzero(meets(self._condition, column)[records.classified])


def vocabulary_for(model: ModelFacts, fields: Iterable[RecordField]) -> dict[str, Term]:
    """It knows the survey's bands too."""
    return vocabulary_of(model.classes, fields) | {"band": Term(False, words=model.survey.bands)}


def unrepeated(settings: Filter, store: CurveStore, object_ids: Array, times: Array) -> NDArray[np.bool_]:
    """Which of the records that meet a filter's conditions its `once` lets pass. The store remembers them."""
    if not settings.once:
        return np.ones(len(object_ids), bool)
    nightly = settings.once == "nightly"
    nights = night_of(times, settings.night_starts_utc).tolist() if nightly else repeat(None)
    return np.fromiter(map(store.first_time, object_ids.tolist(), repeat(settings.name), nights), bool)


def meets(condition: Condition, column: Callable[[str], Array | Choices]) -> NDArray[np.bool_]:
    """For each row of the columns, whether it meets the condition."""
    if isinstance(condition, AllOf | AnyOf):
        join = operator.and_ if isinstance(condition, AllOf) else operator.or_
        return reduce(join, [meets(part, column) for part in condition.parts])
    values = column(condition.field)
    if isinstance(values, Choices):
        words = np.array([(word or "").encode() for word in values.words])
        return meets(condition, lambda _: words)[values.codes]
    known: Array = values != b"" if values.dtype.kind == "S" else values == values
    if isinstance(condition, NullTest):
        return known if condition.negated else ~known
    wanted = (condition.value,) if isinstance(condition, Comparison) else condition.values
    targets = [value.encode() if isinstance(value, str) else value for value in wanted]
    if isinstance(wanted[0], str) and values.dtype.kind != "S":
        values = values.astype("S")
    if isinstance(condition, Comparison):
        known &= OPERATORS[condition.operator](values, targets[0])
        return known
    return known & np.isin(values, targets, invert=condition.negated)
