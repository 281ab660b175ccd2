"""Conditions as SQL. Values are bound, and names come from the archive's own list of columns."""

import sqlalchemy as sa

from broker.portal.archive.streams import Stream
from broker.records.conditions import AllOf, AnyOf, Comparison, Condition, NullTest, Term
from broker.records.filters import OPERATORS, vocabulary_of


def vocabulary(stream: Stream) -> dict[str, Term]:
    """What filters can name, and the fields of catalogues and of earlier models."""
    stored = {name: Term(field.kind != "text") for name, field in stream.fields.items()}
    classes = [name.removeprefix("p_") for name in stream.fields if name.startswith("p_")]
    return stored | vocabulary_of(classes) | {"band": Term(False, words=stream.bands)}


def as_sql(condition: Condition, stream: Stream, table: sa.Table) -> sa.ColumnElement[bool]:
    if isinstance(condition, AllOf | AnyOf):
        join = sa.and_ if isinstance(condition, AllOf) else sa.or_
        return join(*(as_sql(part, stream, table) for part in condition.parts))
    column = stream.column(table, condition.field)
    if isinstance(condition, NullTest):
        return column.is_not(None) if condition.negated else column.is_(None)
    # Typed by the value, or PostgreSQL would round 2.5 before comparing it with a count.
    if isinstance(condition, Comparison):
        return sa.and_(OPERATORS[condition.operator](column, sa.literal(condition.value)))
    values = list(map(sa.literal, condition.values))
    return column.not_in(values) if condition.negated else column.in_(values)
