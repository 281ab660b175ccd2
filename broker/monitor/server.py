"""A worker's read-only HTTP server."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

import msgspec

from broker.errors import InputError
from broker.settings import Settings


class Http(Settings, frozen=True):
    """The `http:` section. Worker i of `--workers N` listens on `port + i`; port 0 takes any free one."""

    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 9108


class Reply(NamedTuple):
    body: bytes
    content_type: str
    status: int = 200


Route = Callable[[Mapping[str, str]], Reply]


def text_reply(body: bytes, status: int = 200) -> Reply:
    return Reply(body, "text/plain; version=0.0.4; charset=utf-8", status)


class Server(ThreadingHTTPServer):
    def __init__(self, http: Http, worker: int, routes: Mapping[str, Route]) -> None:
        self.routes = routes
        port = http.port and http.port + worker
        try:
            super().__init__((http.host, port), _Handler)
        except (OSError, OverflowError) as error:
            raise InputError(
                f"Cannot listen on {http.host}:{port}: {error}. Set another http.port."
            ) from None

    @contextmanager
    def running(self) -> Iterator[str]:
        threading.Thread(target=self.serve_forever, args=(0.2,), name="http", daemon=True).start()
        try:
            yield f"http://{self.server_address[0]!s}:{self.server_port}"
        finally:
            self.shutdown()
            self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 5

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        route = self.server.routes.get(url.path)
        reply = route(dict(parse_qsl(url.query))) if route else text_reply(b"not found\n", 404)
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
