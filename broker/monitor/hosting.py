"""Serves an ASGI application from a background thread."""

import asyncio
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from ipaddress import ip_address
from operator import attrgetter
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 256
MAX_URL_BYTES = 2048
_ACCEPTED_AT_ONCE = 32  # few, so that a request is answered before newer connections push it out

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Server": "snbroker",
}


@contextmanager
def hosted(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    """Every reply has the security headers. On loopback, only requests for this machine are answered."""
    private = ip_address(listener.getsockname()[0]).is_loopback

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        reply = app
        if len(scope["raw_path"]) + len(scope["query_string"]) >= MAX_URL_BYTES:
            reply = text_reply(f"A URL has at most {MAX_URL_BYTES} bytes.", HTTPStatus.REQUEST_URI_TOO_LONG)
        # A web site can point its own name at 127.0.0.1, and so read a private port through a browser.
        elif private and not _names_this_machine(Headers(scope=scope).get("Host", "localhost")):
            reply = text_reply("Ask for localhost, or set http.host to serve others.", HTTPStatus.FORBIDDEN)
        await reply(scope, receive, send)

    config = uvicorn.Config(
        guarded,
        http=_Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        headers=list(_HEADERS.items()),
        backlog=_ACCEPTED_AT_ONCE,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    try:
        while thread.is_alive() and not server.started:
            thread.join(0.002)
        listener.listen(socket.SOMAXCONN)  # asyncio has made the system's queue as short as its own
        yield
    finally:
        server.should_exit = server.force_exit = True
        thread.join(1)


def probe_routes(
    metrics: Callable[[], bytes], stuck: Callable[[], str | None], unready: Callable[[], str | None]
) -> list[Route]:
    """Each check gives what is wrong, if anything. As coroutines, the probes never wait for a free thread."""

    async def scrape(request: Request) -> Response:
        return Response(metrics(), media_type="text/plain; version=0.0.4")

    async def probe(check: Callable[[], str | None], request: Request) -> Response:
        problem = check()
        return text_reply(problem, HTTPStatus.SERVICE_UNAVAILABLE) if problem else text_reply("ok")

    return [
        Route("/metrics", scrape),
        Route("/healthz", partial(probe, stuck)),
        Route("/readyz", partial(probe, unready)),
    ]


def text_reply(text: str, status: int = HTTPStatus.OK) -> PlainTextResponse:
    return PlainTextResponse(f"{text}\n", status)


class _Connection(H11Protocol):
    """Pushes out the oldest. uvicorn would keep silent ones until the process had no files left."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.opened = self.loop.time()
        if len(self.connections) > MAX_CONNECTIONS:
            oldest = min(self.connections, key=attrgetter("opened"))
            self.connections.discard(oldest)
            oldest.transport.abort()


def _names_this_machine(host_header: str) -> bool:
    try:
        host = urlsplit(f"//{host_header}").hostname or ""
        return host in ("localhost", socket.gethostname().lower()) or ip_address(host).is_loopback
    except ValueError:
        return False
