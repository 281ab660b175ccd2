"""The JSON API. docs/api.md describes each answer."""

import io
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Annotated, Any, Literal, NamedTuple

import polars as pl
import sqlalchemy as sa
from msgspec import Meta
from sqlalchemy import Connection

from broker.config.deployment import Config
from broker.core.settings import Settings
from broker.errors import BrokerError, InputError
from broker.files.output import write_csv_to
from broker.plot.view import class_colours
from broker.portal import terms
from broker.portal.archive import objects
from broker.portal.archive.counting import ARRIVAL_SECONDS
from broker.portal.archive.database import Database
from broker.portal.archive.nights import read_nights, read_totals
from broker.portal.archive.schema import LATEST, PROGRESS
from broker.portal.archive.streams import Stream, read_streams
from broker.portal.archive.targets import Query, TargetList
from broker.portal.lookup import find_stream, stream_models, target_list
from broker.portal.tonight import SITES
from broker.portal.vitals import Vitals
from broker.portal.web.curves import Explainer, light_curve
from broker.records.fields import RECORD_FIELDS

QUERY_SECONDS = 10.0
CSV_SECONDS = 60.0
MAX_ROWS = 1000  # in one JSON answer
MAX_LISTED = 100_000  # that can be counted, paged through or saved
MAX_HISTORY = 10_000

Json = dict[str, Any]
_Offset = Annotated[int, Meta(ge=0, le=MAX_LISTED)]
_Limit = Annotated[int, Meta(ge=1, le=MAX_ROWS)]


class NoSuchObject(InputError):
    pass


class Download(NamedTuple):
    name: str
    content: bytes


class NoQuestion(Settings, frozen=True):
    pass


class ListQuestion(Settings, frozen=True):
    where: tuple[str, ...] = ()
    filter: str | None = None
    since: str | None = None
    until: str | None = None
    near: str | None = None
    site: str | None = None
    night: str | None = None
    max_airmass: float | None = None
    sort: str | None = None
    model: str | None = None
    limit: _Limit = 100
    offset: _Offset = 0
    format: Literal["json", "csv"] = "json"


class ObjectQuestion(Settings, frozen=True):
    id: str
    model: str | None = None


class HistoryQuestion(ObjectQuestion, frozen=True):
    format: Literal["json", "csv"] = "json"


class SearchQuestion(Settings, frozen=True):
    text: Annotated[str, Meta(pattern=r"\S", max_length=128)]


class NightsQuestion(Settings, frozen=True):
    limit: _Limit = 30
    offset: _Offset = 0


class Api:
    def __init__(self, config: Config, database: Database, vitals: Vitals, is_demo: bool = False) -> None:
        self._config, self._database, self._vitals, self._is_demo = config, database, vitals, is_demo
        self._explainer = Explainer(config)

    def about(self, asked: NoQuestion) -> Json:
        with self._reading() as connection:
            streams = read_streams(connection).values()
        names = {"probabilities": "p_<class>"}
        fields = {
            names.get(field.name, field.name): (field.unit, field.meaning)
            for field in RECORD_FIELDS
            if field.compute
        } | terms.ADDED_COLUMNS
        topics = {model: topic for topic, model in stream_models(self._config).items()}
        return {
            "name": self._config.name,
            "is_demo": self._is_demo,
            "models": [
                {
                    "topic": stream.name or None,
                    "model": stream.model,
                    "survey": stream.survey,
                    "fields": list(stream.fields),
                    "classes": [
                        {"name": name, "colour": colour, "meaning": terms.CLASSES.get(name)}
                        for name, colour in class_colours(tuple(stream.classes)).items()
                    ],
                }
                for stream in streams
            ],
            "filters": [
                {
                    "name": each.name,
                    "where": each.where,
                    "topic_of_model": topics.get(each.model or "") or None,
                }
                for each in self._config.filters
            ],
            "fields": {name: {"unit": unit, "meaning": meaning} for name, (unit, meaning) in fields.items()},
            "outcomes": terms.REASONS,
            "sites": list(SITES),
        }

    def status(self, asked: NoQuestion) -> Json:
        vitals, now = self._vitals, time.time()
        status = {
            "now": now,
            "archive_problem": vitals.archive_problem,
            "kafka_problem": vitals.kafka_problem,
            "has_workers": vitals.has_workers,
            "behind_seconds": vitals.behind_seconds,
            "failing_filters": sorted({name for (name, _), bad in vitals.failing_receivers.items() if bad}),
        }
        try:
            with self._reading() as connection:
                progress = connection.execute(sa.select(PROGRESS)).one()
                recent = (n for second, n in progress.arrivals.items() if int(second) > now - ARRIVAL_SECONDS)
                return status | {
                    "version": f"{progress.last_id}.{progress.published_ms}",
                    "models": [stream.model for stream in read_streams(connection).values()],
                    "last_published": progress.published_ms and progress.published_ms / 1000,
                    "last_gap": progress.lost_ms and progress.lost_ms / 1000,
                    "newest_mjd": connection.scalar(sa.select(sa.func.max(LATEST.c.newest_alert))),
                    "alerts_last_minute": sum(recent),
                    "totals": read_totals(connection),
                }
        except BrokerError as error:
            return status | {"archive_problem": vitals.archive_problem or str(error)}

    def targets(self, asked: ListQuestion) -> Json | Download:
        with self._reading(CSV_SECONDS if asked.format == "csv" else QUERY_SECONDS) as connection:
            found = self._list(connection, asked)
            if asked.format == "csv":
                if found.count(MAX_LISTED + 1) > MAX_LISTED:
                    raise InputError(
                        f"Over {MAX_LISTED:,} objects match. Narrow the list, or use `snbroker targets`."
                    )
                return _csv("targets.csv", found.tables())
            rows = pl.concat(found.tables(asked.limit + 1, asked.offset)).to_dicts()
        night = found.night and {
            "site": found.night.site,
            "dusk_mjd": float(found.night.mjds[0]),
            "dawn_mjd": float(found.night.mjds[-1]),
        }
        return {
            "rows": rows[: asked.limit],
            "has_more": len(rows) > asked.limit,
            "sort": found.sort,
            "night": night,
        }

    def count(self, asked: ListQuestion) -> Json:
        with self._reading() as connection:
            count = self._list(connection, asked).count(MAX_LISTED + 1)
        return {"count": min(count, MAX_LISTED), "has_more": count > MAX_LISTED}

    def search(self, asked: SearchQuestion) -> Json:
        with self._reading() as connection:
            exact = objects.resolve(connection, asked.text.strip())
            matches = objects.search(connection, read_streams(connection).values(), asked.text.strip())
        shown = [match._asdict() for match in matches[: objects.MAX_MATCHES]]
        return {"exact": exact, "matches": shown, "has_more": len(matches) > len(shown)}

    def object(self, asked: ObjectQuestion) -> Json:
        with self._reading() as connection:
            object_id, stream = self._find(connection, asked)
            history = objects.read_history(connection, stream, object_id, MAX_HISTORY + 1)
            return {
                "object_id": object_id,
                "record": history.row(-1, named=True) if len(history) else None,
                "history": history.tail(MAX_HISTORY)
                .select(pl.col("^(mjd|last_mjd|revision|p_.*)$"))
                .to_dict(as_series=False),
                "has_older": len(history) > MAX_HISTORY,
                "bands": light_curve(objects.read_points(connection, object_id), self._bands(connection)),
                "passes": objects.read_passes(connection, object_id),
                "skipped": objects.read_skip(connection, object_id),
            }

    def history(self, asked: HistoryQuestion) -> Json | Download:
        with self._reading() as connection:
            object_id, stream = self._find(connection, asked)
            table = objects.read_history(connection, stream, object_id, MAX_LISTED)
        return _csv("history.csv", [table]) if asked.format == "csv" else {"rows": table.to_dicts()}

    def explanation(self, asked: ObjectQuestion) -> Json:
        with self._reading() as connection:
            object_id, stream = self._find(connection, asked)
            points = objects.read_points(connection, object_id)
            context = objects.read_context(connection, stream, object_id)
        if (model := stream_models(self._config).get(stream.name)) is None:
            raise InputError("That model is no longer in the configuration.")
        return self._explainer(model, stream.bands, points, context)

    def nights(self, asked: NightsQuestion) -> Json:
        with self._reading() as connection:
            nights = read_nights(connection, asked.limit + 1, asked.offset)
        return {"nights": nights[: asked.limit], "has_more": len(nights) > asked.limit}

    def _reading(self, seconds: float = QUERY_SECONDS) -> AbstractContextManager[Connection]:
        return self._database.reading(seconds)

    def _list(self, connection: Connection, asked: ListQuestion) -> TargetList:
        query = Query._make(getattr(asked, name) for name in Query._fields)
        return target_list(connection, self._config, query._replace(near=_cone_parts(asked.near)))

    def _find(self, connection: Connection, asked: ObjectQuestion) -> tuple[str, Stream]:
        if (object_id := objects.resolve(connection, asked.id)) is None:
            raise NoSuchObject(
                "The archive has no object of this name. It may never have had an alert, or only ones that "
                "were cut over 30 days ago."
            )
        return object_id, find_stream(connection, self._config, asked.model)

    def _bands(self, connection: Connection) -> list[str]:
        for stream in read_streams(connection).values():
            return stream.bands
        return list(self._explainer.model(self._config.model).survey.bands)


def _cone_parts(near: str | None) -> list[str] | None:
    """Commas or spaces may divide them, and spaces the parts of a sexagesimal angle too."""
    if near is None or near.count(",") == 2:
        return near.split(",") if near else None
    words = near.replace(",", " ").split()
    return [" ".join(words[:3]), " ".join(words[3:6]), words[6]] if len(words) == 7 else words


def _csv(name: str, tables: Iterable[pl.DataFrame]) -> Download:
    write_csv_to(tables, content := io.BytesIO())
    return Download(name, content.getvalue())
