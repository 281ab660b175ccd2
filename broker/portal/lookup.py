"""Targets and history for Python, the commands and the page. They need the archive, and nothing running."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path

import polars as pl
import sqlalchemy as sa
from sqlalchemy import Connection

from broker.config.deployment import Config, load_config
from broker.errors import InputError, unknown
from broker.portal.archive.database import Database
from broker.portal.archive.objects import read_history, read_skip, resolve, search
from broker.portal.archive.schema import PASSES
from broker.portal.archive.streams import Stream, read_streams
from broker.portal.archive.tables import NO_STREAM
from broker.portal.archive.targets import Query, TargetList
from broker.portal.dates import Date, moment_of
from broker.portal.terms import REASONS


def targets(
    config: str | PathLike[str],
    where: str | Sequence[str] = (),
    *,
    filter: str | None = None,
    since: Date | None = None,
    until: Date | None = None,
    near: Sequence[str | float] | None = None,
    site: str | None = None,
    night: Date | None = None,
    max_airmass: float | None = None,
    sort: str | None = None,
    model: str | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> pl.DataFrame:
    """The newest record of each matching object in the archive of the deployment with this YAML file.

    `where` has conditions as in a filter, and `filter` names one that the object has passed. `since` and
    `until` are on the alerts' own dates. `near` is (ra, dec, arcsec). With a `site`, only objects that rise
    to `max_airmass` tonight are given. `sort` is a field, with a minus sign before it for the largest first.
    """
    if (limit is not None and limit < 1) or offset < 0:
        raise InputError("`limit` is at least 1, and `offset` at least 0.")
    settings = load_config(Path(config), for_stream=False)
    query = Query(where, filter, since, until, near, site, night, max_airmass, sort, model)
    with opened(settings) as connection:
        return pl.concat(target_list(connection, settings, query).tables(limit, offset))


def history(object_id: str | int, config: str | PathLike[str], *, model: str | None = None) -> pl.DataFrame:
    """An object's records as they were published. Raises InputError, with the reason, if it has none."""
    settings = load_config(Path(config), for_stream=False)
    with opened(settings) as connection:
        return object_history(connection, settings, str(object_id), model)


@contextmanager
def opened(config: Config) -> Iterator[Connection]:
    with closing(Database.of(config)) as database, database.reading() as connection:
        yield connection


def target_list(connection: Connection, config: Config, query: Query) -> TargetList:
    model = query.model
    if query.filter:
        filters = {each.name: each for each in config.filters}
        if query.filter in filters:
            model = model or filters[query.filter].model
        elif not query.filter.isprintable() or not connection.scalar(
            sa.select(sa.exists().where(PASSES.c.filter == query.filter))
        ):
            raise unknown("filter", query.filter[:80], filters)
    stream = find_stream(connection, config, model)
    if stream is NO_STREAM:  # its classes are not known yet
        query = query._replace(where=(), sort=None)
    return TargetList(connection, stream, query)


def object_history(connection: Connection, config: Config, name: str, model: str | None) -> pl.DataFrame:
    stream = find_stream(connection, config, model)
    object_id = resolve(connection, name)
    if object_id is None:
        near = ", ".join(repr(match.object_id) for match in search(connection, [stream], name)[:5])
        raise InputError(f"The archive has no object {name[:80]!r}.{near and f' Did you mean {near}?'}")
    records = read_history(connection, stream, object_id)
    if records.is_empty():
        skip = read_skip(connection, object_id)
        cause = skip and (
            f" Its alert of {moment_of(skip['mjd']):%Y-%m-%d} was skipped as `{skip['reason']}`. "
            f"{REASONS.get(skip['reason'], '')}"
        )
        raise InputError(f"{object_id!r} has no record.{cause or ''}")
    return records


def stream_models(config: Config) -> dict[str, str]:
    """By the name of its stream, each model as the configuration names it."""
    return {"": config.model} | {each.topic: each.model for each in config.more_models}


def find_stream(connection: Connection, config: Config, model: str | None) -> Stream:
    """Of the main model, or of one of `more_models` by its name or topic."""
    streams = read_streams(connection)
    models = stream_models(config)
    names = {name: name for name in (*streams, *models) if name}
    names |= {each: name for name, each in reversed(models.items())}
    if model and model not in names:
        raise unknown("model", model[:80], names)
    return streams.get(names[model] if model else "", NO_STREAM)
