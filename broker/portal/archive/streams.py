"""Which models' records the archive holds, and which column has each of their fields."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from broker.portal.archive.schema import FIELDS, LATEST, RECORDS, SQL_TYPES, STREAMS
from broker.portal.journal.entries import PackedColumn, RecordsEntry

_PLAIN_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,59}")
_SYSTEM_COLUMNS = ("rowid", "oid", "ctid", "xmin", "xmax", "cmin", "cmax", "tableoid")


class StoredField(NamedTuple):
    column_name: str
    kind: str


class Stream(NamedTuple):
    """`fields` has every field that its records have had, in the order of the newest."""

    id: int
    name: str
    model: str
    survey: str
    bands: list[str]
    classes: list[str]
    fields: dict[str, StoredField]

    def column(self, table: sa.Table, name: str) -> sa.ColumnElement[Any]:
        """Of `records` or `latest`. A field that no record has had yet is null."""
        if name not in self.fields:
            return sa.null()
        column_name, kind = self.fields[name]
        return sa.literal_column(f'{table.name}."{column_name}"', SQL_TYPES[kind])

    def columns(self, table: sa.Table) -> list[sa.ColumnElement[Any]]:
        return [self.column(table, name) for name in self.fields]


def read_streams(connection: Connection) -> dict[str, Stream]:
    fields = _read_fields(connection)
    return {
        row.name: Stream(*row[:-1], {name: fields[name] for name in row.fields})  # type: ignore[call-arg]
        for row in connection.execute(sa.select(STREAMS).order_by(STREAMS.c.name))
    }


def admit(connection: Connection, streams: dict[str, Stream], entry: RecordsEntry) -> Stream:
    """The entry's stream, with a column for each of its fields. Keeps `streams` up to date."""
    names = [column.name for column in entry.columns]
    known = streams.get(entry.stream)
    if known and known.model == entry.model and known.fields.keys() >= set(names):
        return known
    _add_columns(connection, entry.columns)
    facts = {"model": entry.model, "survey": entry.survey, "bands": entry.bands, "classes": entry.classes}
    if known:
        fields = list(dict.fromkeys([*names, *known.fields]))
        connection.execute(sa.update(STREAMS).filter_by(id=known.id).values(**facts, fields=fields))
    else:
        connection.execute(
            sa.insert(STREAMS).values(id=len(streams), name=entry.stream, **facts, fields=names)
        )
    streams.update(read_streams(connection))
    return streams[entry.stream]


def _read_fields(connection: Connection) -> dict[str, StoredField]:
    return {name: StoredField(column, kind) for name, column, kind in connection.execute(sa.select(FIELDS))}


def _add_columns(connection: Connection, columns: Iterable[PackedColumn]) -> None:
    """A column has its field's name, unless that is unfit for SQL or taken: SQLite ignores letter case."""
    fields = _read_fields(connection)
    taken = {*LATEST.c.keys(), *_SYSTEM_COLUMNS, *(field.column_name.lower() for field in fields.values())}
    for column in columns:
        if column.name not in fields:
            fits = _PLAIN_NAME.fullmatch(column.name) and column.name.lower() not in taken
            name = column.name if fits else f"_field_{len(taken)}"
            taken.add(name.lower())
            sql_type = SQL_TYPES[column.kind].compile(connection.dialect)
            for table in (RECORDS, LATEST):
                connection.exec_driver_sql(f'ALTER TABLE {table.name} ADD COLUMN "{name}" {sql_type}')
            connection.execute(sa.insert(FIELDS).values(name=column.name, column_name=name, kind=column.kind))
