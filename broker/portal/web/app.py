"""The portal's HTTP routes. All of them only read."""

import threading
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
from prometheus_client import generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from broker.core.settings import parse_settings
from broker.errors import BrokerError, InputError
from broker.monitor.hosting import probe_routes
from broker.portal.vitals import Vitals
from broker.portal.web.api import Api, Download, NoSuchObject

QUERIES_AT_ONCE = 8
_QUEUE_SECONDS = 5


def portal_app(api: Api, vitals: Vitals) -> Starlette:
    turns = threading.Semaphore(QUERIES_AT_ONCE)
    names = "about", "status", "targets", "count", "search", "object", "history", "explanation", "nights"

    def unready() -> str | None:
        return vitals.health.unready() or vitals.archive_problem

    return Starlette(
        routes=[
            *probe_routes(partial(generate_latest, vitals), vitals.health.stuck, unready),
            *(Route(f"/api/{name}", partial(_answer, getattr(api, name), turns)) for name in names),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True)),
        ]
    )


def _answer(endpoint: Callable[[Any], object], turns: threading.Semaphore, request: Request) -> Response:
    given: dict[str, object] = {name: value for name, value in request.query_params.items() if value}
    if conditions := list(filter(str.strip, request.query_params.getlist("where"))):
        given["where"] = conditions
    if not turns.acquire(timeout=_QUEUE_SECONDS):
        return _json({"error": "The portal is busy. Ask again in a moment."}, HTTPStatus.TOO_MANY_REQUESTS)
    try:
        answer = endpoint(parse_settings(given, get_type_hints(endpoint)["asked"]))
    except NoSuchObject as error:
        return _json({"error": str(error)}, HTTPStatus.NOT_FOUND)
    except BrokerError as error:
        status = HTTPStatus.BAD_REQUEST if isinstance(error, InputError) else HTTPStatus.SERVICE_UNAVAILABLE
        return _json({"error": str(error)}, status)
    finally:
        turns.release()
    if isinstance(answer, Download):
        attachment = {"Content-Disposition": f'attachment; filename="{answer.name}"'}
        return Response(answer.content, headers=attachment, media_type="text/csv")
    return _json(answer)


def _json(answer: object, status: int = HTTPStatus.OK) -> Response:
    return Response(msgspec.json.encode(answer), status, media_type="application/json")
