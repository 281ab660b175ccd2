"""Turns a writer's schema into a program: the steps that walk one record of it."""

import json
from enum import IntEnum
from itertools import product
from typing import Any, NamedTuple

import fastavro
import numpy as np

from broker.alerts.avro.binary import encode_bytes
from broker.alerts.avro.faults import (
    MAX_DEPTH,
    MAX_MESSAGE_BYTES,
    MAX_SCHEMA_BYTES,
    MAX_SCHEMA_TYPES,
    UnreadableError,
)
from broker.alerts.avro.layout import ALERT_CELLS, CELL_BYTES, POINT_CELLS, Kind, Layout
from broker.core.arrays import Array


class Op(IntEnum):
    SKIP = 0  # `size` bytes
    SKIP_NULLABLES = 1  # `number` values, each null or of `size` bytes
    SKIP_LONG = 2
    SKIP_STRING = 3
    SKIP_ENUM = 4  # of `number` symbols
    READ_FLOAT = 5
    READ_DOUBLE = 6
    READ_LONG_AS_NUMBER = 7
    READ_LONG = 8
    READ_FLAG = 9
    READ_TEXT = 10
    NEW_POINT = 11  # with the tag `number`
    UNION = 12  # followed by `number` jumps, one for each branch
    JUMP = 13
    OPEN_ARRAY = 14  # jumps to its NEXT_ITEM
    NEXT_ITEM = 15  # jumps back while there are items
    CALL = 16
    RETURN = 17
    READ_ENUM = 18  # as text: its `number` symbols lie `size` bytes apart, from byte `jump` of the program


NEVER_NULL = -1
_SYMBOL_BYTES = 48  # longer ones are cut; they are no band, sign or type


class Step(NamedTuple):
    """Jumps count from the next step. A step with a `null_tag` first reads the index of a union of
    null and one type, and passes over the `span` steps after it if the value is null."""

    op: Op
    null_tag: int = NEVER_NULL
    span: int = 0
    jump: int = 0
    size: int = 0
    number: int = 1
    in_point: bool = False  # whether a read goes to the point row or to the alert row
    offset: int = 0  # of its cell in that row


STEP = np.dtype([(name, "i4") for name in Step._fields], align=True)

_WIDTHS = {"null": 0, "boolean": 1, "float": 4, "double": 8}
_SKIPS = {"int": Op.SKIP_LONG, "long": Op.SKIP_LONG, "string": Op.SKIP_STRING, "bytes": Op.SKIP_STRING}
_READS = {
    Kind.NUMBER: {
        "float": Op.READ_FLOAT,
        "double": Op.READ_DOUBLE,
        "int": Op.READ_LONG_AS_NUMBER,
        "long": Op.READ_LONG_AS_NUMBER,
    },
    Kind.INTEGER: {"int": Op.READ_LONG, "long": Op.READ_LONG},
    Kind.FLAG: {"boolean": Op.READ_FLAG},
    Kind.TEXT: {"string": Op.READ_TEXT, "bytes": Op.READ_TEXT, "enum": Op.READ_ENUM},
}


def parse_schema_json(schema: bytes | str) -> Any:
    """A schema without its defaults: a reader needs none, and surveys publish some that are invalid."""
    return json.loads(schema, object_hook=lambda node: {k: v for k, v in node.items() if k != "default"})


def compile_schema(schema: bytes, layout: Layout) -> Array:
    """The program for a schema in JSON. Raises UnreadableError if it is invalid or does not fit."""
    if len(schema) > MAX_SCHEMA_BYTES:
        raise UnreadableError(f"the schema is larger than {MAX_SCHEMA_BYTES >> 20} MiB")
    named: dict[str, Any] = {}
    try:
        parsed = fastavro.parse_schema(parse_schema_json(schema), named)
        compiler = _Compiler(layout, named)
        steps = compiler.program(parsed)
    except UnreadableError:
        raise
    except Exception as error:  # arbitrary JSON makes fastavro raise errors of many types, or slips past it
        raise UnreadableError(f"the schema is not valid Avro: {str(error)[:100]!r}") from None
    missing = [field for field in layout.required if field not in compiler.found]
    if missing:
        raise UnreadableError(f"not {layout.title}: its schema has no field {missing[0]}")
    symbols = compiler.symbols + bytes(-len(compiler.symbols) % STEP.itemsize)
    return np.concatenate([np.array([tuple(step) for step in steps], STEP), np.frombuffer(symbols, STEP)])


class _Compiler:
    """Writes every type out in place. Only a record that contains itself becomes a subroutine."""

    def __init__(self, layout: Layout, named: dict[str, Any]) -> None:
        self.found: set[str] = set()
        self.symbols = bytearray()  # of the enums that are read, as Avro strings. They follow the steps.
        self._enums: dict[str, int] = {}
        self._named = named
        self._origins = layout.origins
        self._cells = _cells_by_field(layout)
        self._recursive: list[str] = []
        self._open_records: list[str] = []
        self._types_seen = 0

    def program(self, schema: Any) -> list[Step]:
        steps = [*self._value(schema, "", 0), Step(Op.RETURN)]
        entries = []
        for name in self._recursive:  # which may grow meanwhile
            entries.append(len(steps))
            steps += [*self._value(name, None, 0), Step(Op.RETURN)]
        for index, step in enumerate(steps):
            if step.op is Op.CALL:
                steps[index] = step._replace(jump=entries[step.jump] - index - 1)
            elif step.op is Op.READ_ENUM:
                steps[index] = step._replace(jump=len(steps) * STEP.itemsize + step.jump)
        return steps

    def _value(self, schema: Any, path: str | None, depth: int) -> list[Step]:
        """The steps for one value. `path` is None where nothing is wanted."""
        self._types_seen += 1
        if depth > MAX_DEPTH or self._types_seen > MAX_SCHEMA_TYPES:
            raise UnreadableError(f"the schema has over {MAX_SCHEMA_TYPES:,} types or {MAX_DEPTH} levels")
        if isinstance(schema, list):
            return _union([self._value(branch, path, depth + 1) for branch in schema], schema)
        if isinstance(schema, str):
            is_primitive = schema in _WIDTHS or schema in _SKIPS
            schema = {"type": schema} if is_primitive else self._named[schema]
        match schema["type"]:
            case avro_type if path in self._cells and avro_type != "null":
                return [self._read(schema, path)]
            case "record" | "error":
                return self._record(schema, path, depth)
            case "array":
                item_path = path if path in self._origins else None
                return _array(self._value(schema["items"], item_path, depth + 1))
            case "map":
                return _array([Step(Op.SKIP_STRING), *self._value(schema["values"], None, depth + 1)])
            case "enum":
                return [Step(Op.SKIP_ENUM, number=len(schema["symbols"]))]
            case "fixed":
                return _skip(schema["size"])
            case avro_type if avro_type in _WIDTHS:
                return _skip(_WIDTHS[avro_type])
            case avro_type:
                return [Step(_SKIPS[avro_type])]

    def _read(self, schema: dict[str, Any], path: str) -> Step:
        (kind, in_point, offset), avro_type = self._cells[path], schema["type"]
        if avro_type not in _READS[kind]:
            raise UnreadableError(f"the field {path} has the type {avro_type}, but must be {kind.value}")
        self.found.add(path)
        step = Step(_READS[kind][avro_type], in_point=in_point, offset=offset)
        if avro_type != "enum":
            return step
        if schema["name"] not in self._enums:
            self._enums[schema["name"]] = len(self.symbols)
            for symbol in schema["symbols"]:
                self.symbols += encode_bytes(symbol.encode()[: _SYMBOL_BYTES - 1]).ljust(_SYMBOL_BYTES, b"\0")
        return step._replace(
            jump=self._enums[schema["name"]], size=_SYMBOL_BYTES, number=len(schema["symbols"])
        )

    def _record(self, schema: dict[str, Any], path: str | None, depth: int) -> list[Step]:
        name = schema["name"]
        if name in self._open_records:
            if name not in self._recursive:
                self._recursive.append(name)
            return [Step(Op.CALL, jump=self._recursive.index(name))]  # `program` fills in the real jump
        fields = []
        if path is not None and path in self._origins:
            fields.append([Step(Op.NEW_POINT, number=self._origins[path])])
        self._open_records.append(name)
        for field in schema["fields"]:
            field_path = None if path is None else f"{path}.{field['name']}".removeprefix(".")
            if "." in str(field["name"]):  # not a valid name, and it could pose as a field of a point
                field_path = None
            steps = self._value(field["type"], field_path, depth + 1)
            if fields and (both := _fuse(fields[-1], steps)):
                fields[-1] = both
            else:
                fields.append(steps)
        self._open_records.pop()
        return [step for steps in fields for step in steps]


def _cells_by_field(layout: Layout) -> dict[str, tuple[Kind, bool, int]]:
    """For each wanted path: what it must hold, whether it belongs to a point, and its offset in the row."""
    cells = {}
    for index, column in enumerate(layout.alert.values(), len(ALERT_CELLS)):
        for field in column.fields:
            cells[field] = column.kind, False, index * CELL_BYTES
    for index, column in enumerate(layout.point.values(), len(POINT_CELLS)):
        for origin, field in product(layout.origins, column.fields):
            cells[f"{origin}.{field}"] = column.kind, True, index * CELL_BYTES
    return cells


def _skip(size: Any) -> list[Step]:
    if not isinstance(size, int) or not 0 <= size <= MAX_MESSAGE_BYTES:
        raise UnreadableError("the schema has a fixed type whose size is invalid")
    return [Step(Op.SKIP, size=size)] if size else []


def _array(item: list[Step]) -> list[Step]:
    return [Step(Op.OPEN_ARRAY, jump=len(item)), *item, Step(Op.NEXT_ITEM, jump=-len(item) - 1)]


def _union(branches: list[list[Step]], types: list[Any]) -> list[Step]:
    if len(types) == 2 and "null" in types:
        null = types.index("null")
        return _nullable(branches[1 - null], null_tag=2 * null)  # as a long, 1 is the byte 2
    table, bodies = [], list[Step]()
    total = sum(len(branch) + 1 for branch in branches)
    for index, branch in enumerate(branches):
        table.append(Step(Op.JUMP, jump=len(branches) - index - 1 + len(bodies)))
        bodies += branch
        bodies.append(Step(Op.JUMP, jump=total - len(bodies) - 1))
    return [Step(Op.UNION, number=len(branches)), *table, *bodies]


def _nullable(steps: list[Step], null_tag: int) -> list[Step]:
    if not steps or steps[0].null_tag != NEVER_NULL:
        steps = [Step(Op.JUMP), *steps]
    op = Op.SKIP_NULLABLES if len(steps) == 1 and steps[0].op is Op.SKIP else steps[0].op
    return [steps[0]._replace(op=op, null_tag=null_tag, span=len(steps) - 1), *steps[1:]]


def _fuse(first: list[Step], second: list[Step]) -> list[Step] | None:
    """One step that skips two neighbouring fields, if there is one. Most of a packet is such runs."""
    if len(first) == len(second) == 1:
        a, b = first[0], second[0]
        if a.op is b.op is Op.SKIP and a.size + b.size <= MAX_MESSAGE_BYTES:
            return [a._replace(size=a.size + b.size)]
        if a.op is b.op is Op.SKIP_NULLABLES and (a.size, a.null_tag) == (b.size, b.null_tag):
            return [a._replace(number=a.number + b.number)]
    return None
