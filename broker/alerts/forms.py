"""Every form in which an alert comes, and which of them a schema or a parsed alert has."""

from functools import lru_cache
from typing import Any, NamedTuple

from broker.alerts import native, rubin, ztf
from broker.alerts.avro.compiler import compile_schema
from broker.alerts.avro.container import container_header
from broker.alerts.avro.faults import MAX_CACHED_SCHEMAS, MAX_SCHEMA_BYTES, UnreadableError
from broker.alerts.avro.framing import CONFLUENT_MAGIC, CONTAINER_MAGIC, is_schema
from broker.alerts.brokers import babamul, lasair
from broker.alerts.convert import Format
from broker.alerts.nested.dicts import missing_field
from broker.errors import InputError, unknown

FORMATS = {
    "native": native.FORMAT,
    "ztf": ztf.FORMAT,
    "rubin": rubin.FORMAT,
    "elasticc": rubin.ELASTICC_FORMAT,
}
FINK, BABAMUL, LASAIR = BROKERS = "fink", "babamul", "lasair"
TRANSFER_PREFIX = "ftransfer_"  # of the topics of Fink's data transfer
SCHEMA_SUFFIX = "_schema"  # of the topic that has their schema


class Form(NamedTuple):
    """The values of `input.format` and `input.broker`. Fink keeps the survey's form, and adds to it."""

    format: str
    broker: str | None = None

    def __str__(self) -> str:
        return f"{self.format} alerts" + (f" of {self.broker.title()}" if self.broker else "")


# Babamul's ZTF alerts have every field that ZTF's own need, and so are tried first.
SHAPES: tuple[tuple[Form, Format], ...] = (
    (Form("ztf", BABAMUL), babamul.ZTF_FORMAT),
    *((Form(name), format) for name, format in FORMATS.items()),
    (Form("rubin", BABAMUL), babamul.RUBIN_FORMAT),
    (Form("rubin", LASAIR), lasair.MESSAGE_FORMAT),
    (Form("rubin", LASAIR), lasair.OBJECT_FORMAT),
)


def shapes_of(form: Form) -> list[Format]:
    """Those that a stream of this form may hold, the usual one first. Raises InputError if there is none."""
    if form.format not in FORMATS:
        raise unknown("alert format", form.format, FORMATS)
    if form.broker is not None and form.broker not in BROKERS:
        raise unknown("broker", form.broker, BROKERS)
    offered = (
        ["ztf", "rubin"]
        if form.broker == FINK
        else [each.format for each, _ in SHAPES if each.broker == form.broker]
    )
    if form.format not in offered:
        formats = " or ".join(dict.fromkeys(offered))
        raise InputError(
            f"With the broker {form.broker!r}, the format must be {formats}, not {form.format!r}."
        )
    plain = Form(form.format) if form.broker == FINK else form
    return [shape for each, shape in SHAPES if each == plain]


def shape_of(alert: Any) -> tuple[Form, Format] | None:
    return next((entry for entry in SHAPES if not missing_field(entry[1].layout, alert)), None)


def shape_of_table(schema: Any) -> tuple[Form, Format] | None:
    from broker.alerts.nested.arrow import has_required_fields  # late, since workers have no need of Arrow

    return next((entry for entry in SHAPES if has_required_fields(entry[1].layout, schema)), None)


def form_of_schema(schema: bytes) -> Form | None:
    return _form_of_schema(schema) if len(schema) <= MAX_SCHEMA_BYTES else None


@lru_cache(MAX_CACHED_SCHEMAS)
def _form_of_schema(schema: bytes) -> Form | None:
    for form, shape in SHAPES:
        if all(f'"{path.rpartition(".")[2]}"'.encode() in schema for path in shape.layout.required):
            try:
                compile_schema(schema, shape.layout)
            except UnreadableError:
                continue
            return form
    return None


def names_a_schema(payload: bytes) -> bool:
    """Confluent framing, as Rubin's. A schema id has no surer mark than being a small number."""
    return payload.startswith(CONFLUENT_MAGIC + b"\0\0") and any(payload[3:5])


def advice(found: Form, own: Form) -> str:
    """The settings that a message of another broker fits, as the end of a cause."""
    if found.broker == own.broker or (found.broker is None and own.broker == FINK):
        return ""
    broker = f"`input.broker: {found.broker}`" if found.broker else "no `input.broker`"
    return f". It fits {broker}" + (
        f" and `input.format: {found.format}`" if found.format != own.format else ""
    )


def advice_on_avro(payload: bytes, key: bytes | None, own: Form) -> str:
    if header := container_header(payload):
        found = form_of_schema(header.schema)
    elif key and is_schema(key):
        found = (shape := form_of_schema(key)) and Form(shape.format, FINK)
    elif key and TRANSFER_PREFIX.encode() in key:
        found = Form("ztf" if b"_ztf_" in key else "rubin" if b"_lsst_" in key else own.format, FINK)
    else:
        found = Form("rubin") if names_a_schema(payload) else None
    if found and found.broker == own.broker and found.format != own.format:
        return f". It fits the format {found.format!r}"
    return advice(found, own) if found else ""


def is_finks(payload: bytes, key: bytes | None) -> bool:
    """Whether the key shows that the payload is a bare record of Fink's, however it starts."""
    has_sign = key is not None and (is_schema(key) or TRANSFER_PREFIX.encode() in key)
    return has_sign and not payload.startswith(CONTAINER_MAGIC)
