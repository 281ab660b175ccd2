"""Classified records as the bytes of Kafka messages."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from broker.core.batch import Records
from broker.core.resources import SCHEMAS
from broker.errors import InputError, unknown
from broker.records.avro import AvroColumns
from broker.records.fields import (
    RECORD_FIELDS,
    CatalogueFacts,
    ModelFacts,
    Rounded,
    as_text,
    is_unknown,
    record_fields,
    rounded,
)

# The fields `explanation` and `why`, each with a value for every classified alert.
Explanations = Mapping[str, Sequence[Any]]

# The ids of the ELAsTiCC taxonomy (LSST DESC). A class that it lacks is reported as Meta/Other.
TAXONOMY = {
    "Ia": 2222, "Ibc": 2223, "II": 2224, "IIn": 2224, "Iax": 2225, "Ia-91bg": 2226, "non-Ia": 2221,
    "KN": 2232, "M-dwarf": 2233, "microlens": 2235, "SLSN": 2242, "TDE": 2243,
    "RRL": 2323, "EB": 2325, "Mira": 2326, "AGN": 2332,
}  # fmt: skip
OTHER_CLASS_ID = 100
_WORTH_A_CHECK = 100  # records, from which looking for a field that none has saves time


class Encoder:
    """Called with a batch, gives a message for each classified alert, in order. This one writes JSON."""

    def __init__(self, model: ModelFacts, catalogues: Sequence[CatalogueFacts]) -> None:
        self._model, self._fields = model, record_fields(catalogues)
        self._record = _struct_of([field.name for field in self._fields])
        try:
            self._probabilities = _struct_of(model.classes)
        except ValueError as error:
            raise InputError(f"Rename a class of model {model.label} and train it again. {error}") from None
        self._rounded = [field.compute for field in self._fields if isinstance(field.compute, Rounded)]
        self._scales = np.array([[10.0**each.decimals] for each in self._rounded])
        self._encode: Callable[[Any], bytes] = msgspec.json.Encoder().encode

    def __call__(self, records: Records, explanations: Explanations | None = None) -> list[bytes]:
        return list(map(self._encode, self._rows(records, explanations)))

    def _rows(self, records: Records, explanations: Explanations | None) -> Iterator[Any]:
        records, model = _only_classified(records), self._model
        columns: list[Iterable[Any]] = []
        is_large = records.alerts.size > _WORTH_A_CHECK
        numbers = iter(
            rounded(np.array([each.exact(records, model) for each in self._rounded]), self._scales)
        )
        for name, kind, _, _, compute, _, _ in self._fields:
            if compute is None:
                columns.append(explanations[name] if explanations else repeat(msgspec.UNSET))
                continue
            values = next(numbers) if type(compute) is Rounded else compute(records, model)
            if kind == "probabilities":
                columns.append(map(self._probabilities, *values.T.tolist()))
            elif is_large and is_unknown(values):
                columns.append(repeat(None))
            else:
                columns.append(as_text(values) if kind == "string" else values.tolist())
        return map(self._record, *columns)


def _struct_of(keys: Sequence[str]) -> type[msgspec.Struct]:
    """The keys need not be identifiers."""
    names = {f"f{index}": key for index, key in enumerate(keys)}
    return msgspec.defstruct("Row", list(names), rename=names, gc=False)


def _only_classified(records: Records) -> Records:
    count = len(records.classified)
    return records.pick(np.arange(count)) if count < records.alerts.size else records


def _avro_writer(schema_file: str, field: str = "") -> Callable[[Any], bytes]:
    """For a whole record, or for one of its fields."""
    import fastavro

    whole = json.loads((SCHEMAS / schema_file).read_bytes())
    types = {each["name"]: each["type"] for each in whole["fields"]}
    schema = fastavro.parse_schema(types[field] if field else whole)

    def write(record: Any) -> bytes:
        message = io.BytesIO()
        fastavro.schemaless_writer(message, schema, record)
        return message.getvalue()

    return write


class AvroEncoder(Encoder):
    """The same record, schemaless, in `schemas/classification.avsc`."""

    def __init__(self, model: ModelFacts, catalogues: Sequence[CatalogueFacts]) -> None:
        super().__init__(model, catalogues)
        self._catalogues = [catalogue.name for catalogue in catalogues]
        given = (field.name for field in self._fields if field.compute is None)
        self._writers = {name: _avro_writer("classification.avsc", name) for name in given}

    def __call__(self, records: Records, explanations: Explanations | None = None) -> list[bytes]:
        records = _only_classified(records)
        messages = AvroColumns(records.alerts.size)
        for name, kind, _, _, compute, _, nullable in RECORD_FIELDS:
            if kind == "matches":
                messages.add_matches(self._catalogues, records.matches)
            elif compute is None and explanations:
                messages.add_encoded(list(map(self._writers[name], msgspec.to_builtins(explanations[name]))))
            elif compute is None:
                messages.add_nulls()
            elif kind == "probabilities":
                messages.add_map(self._model.classes, compute(records, self._model))
            elif kind == "string":
                messages.add_texts(compute(records, self._model), nullable)
            else:
                messages.add_numbers(compute(records, self._model), kind == "double", nullable)
        return messages.joined()


class ElasticcEncoder(Encoder):
    """ELAsTiCC's broker classification, schemaless. It has no place for explanations."""

    def __init__(self, model: ModelFacts, catalogues: Sequence[CatalogueFacts]) -> None:
        super().__init__(model, catalogues)
        self._encode = _avro_writer("elasticc_classification.avsc")
        self._class_ids = [TAXONOMY.get(name, OTHER_CLASS_ID) for name in model.classes]
        self._sender = {
            "brokerName": "snbroker",
            "brokerVersion": version("snbroker"),
            "classifierName": model.label,
            "classifierParams": "classes: " + ", ".join(model.classes),
        }

    def _rows(self, records: Records, explanations: Explanations | None) -> Iterator[Any]:
        heads = records.alerts.heads[["alert_id", "source_id", "published_ms", "received_ms"]]
        rows = zip(heads[records.classified].tolist(), records.scores.probabilities.tolist(), strict=True)
        for (alert_id, source_id, published_ms, received_ms), probabilities in rows:
            yield {
                "alertId": alert_id,
                "diaSourceId": source_id,
                "elasticcPublishTimestamp": published_ms,
                "brokerIngestTimestamp": received_ms or None,
                "classifications": self._by_class_id(probabilities),
                **self._sender,
            }

    def _by_class_id(self, probabilities: Iterable[float]) -> list[dict[str, float]]:
        totals = dict.fromkeys(self._class_ids, 0.0)
        for class_id, probability in zip(self._class_ids, probabilities, strict=True):
            totals[class_id] += probability
        return [{"classId": class_id, "probability": total} for class_id, total in totals.items()]


_ENCODERS = {"json": Encoder, "avro": AvroEncoder, "elasticc": ElasticcEncoder}
OUTPUT_FORMATS = tuple(_ENCODERS)


def make_encoder(output_format: str, model: ModelFacts, catalogues: Sequence[CatalogueFacts] = ()) -> Encoder:
    if output_format not in _ENCODERS:
        raise unknown("output format", output_format, OUTPUT_FORMATS)
    return _ENCODERS[output_format](model, catalogues)
