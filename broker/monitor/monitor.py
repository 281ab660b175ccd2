"""The one object that a worker reports to."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING

import numpy as np
from prometheus_client import generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from broker.core.batch import Decoded, Reason, Records
from broker.curves import CurveStore
from broker.monitor.health import Clock, Health
from broker.monitor.hosting import hosted, probe_routes, text_reply
from broker.monitor.metrics import FaultKind, Loop, Metrics, Stage
from broker.monitor.server import Http, join_address, listen, local_address
from broker.scoring.bundle import Model

if TYPE_CHECKING:
    from broker.catalogues.matching import LiveCatalogue


class Monitor:
    """Any thread may report. Each report takes a whole batch."""

    def __init__(self, model: Model, clock: Clock = time.monotonic, wall_clock: Clock = time.time) -> None:
        self._clock = clock
        self._wall_clock = wall_clock
        self._health = Health(clock)
        self._metrics = Metrics(model, self._health)
        self._lock = threading.Lock()

    @contextmanager
    def serve(self, http: Http, worker: int = 0, page: int | str | None = None) -> Iterator[str]:
        """Answer probes in the background, and give their address.

        Other requests are sent on to the portal's page: at a port of this machine, or at a URL.
        """
        probes = probe_routes(self.exposition, self._health.stuck, self._health.unready)
        app = Starlette(routes=[*probes, Route("/{path:path}", partial(_redirect, page))])
        with listen(http.host, http.port and http.port + worker) as listener, hosted(app, listener):
            yield f"http://{join_address(*local_address(listener))}"

    def beat(self, loop: Loop) -> None:
        """The loop has turned: call it when idle, restoring or waiting for Kafka too."""
        self._health.beat(loop)

    def identify(self, name: str, digest: str) -> None:
        """The deployment's name, and a digest of the settings on which its workers should agree."""
        self._metrics.settings = {(name, digest): 1}

    def watch(self, catalogues: Sequence["LiveCatalogue"]) -> None:
        self._metrics.catalogues = catalogues

    def ready(self) -> None:
        self._health.waiting_for = None

    def unready(self, why: str) -> None:
        self._health.waiting_for = why

    def hold(self, stores: Mapping[int, CurveStore]) -> None:
        """The partitions that this worker now owns; call it whenever they change."""
        self._metrics.stores = dict(stores)

    def lag(self, loop: Loop, lags: Mapping[tuple[str, int], int]) -> None:
        """Messages behind, for every (topic, partition) that the loop now reads."""
        with self._lock:
            self._metrics.lag[loop] = dict(lags)

    @contextmanager
    def stage(self, stage: Stage) -> Iterator[None]:
        """Time a stage of one batch."""
        started = self._clock()
        try:
            yield
        finally:
            with self._lock:
                self._metrics.stage_seconds[stage] += self._clock() - started

    def routed(self, decoded: Decoded) -> None:
        """Count what ends at the router: dead letters, alerts that failed a cut, dropped points."""
        counts = np.bincount(decoded.alerts.heads["reason"], minlength=len(Reason))
        counts[Reason.NONE] = 0
        counts[Reason.UNREADABLE] += len(decoded.unreadable)
        with self._lock:
            self._metrics.reasons += counts
            self._metrics.dropped_points += decoded.dropped_points

    def committed(self, records: Records) -> None:
        """Count a scored batch, once its transaction has committed."""
        metrics = self._metrics
        probabilities = records.scores.probabilities
        likeliest = probabilities.argmax(axis=1)
        confidence = probabilities[np.arange(len(likeliest)), likeliest]
        published_ms = records.alerts.heads["published_ms"]
        waited_ms = self._wall_clock() * 1000 - published_ms[published_ms > 0]
        with self._lock:
            uncut = records.alerts.heads["reason"] == Reason.NONE  # the router has counted the others
            metrics.reasons += np.bincount(records.summaries["reason"][uncut], minlength=len(Reason))
            metrics.classes += np.bincount(likeliest, minlength=len(metrics.classes))
            metrics.latency.add(waited_ms.clip(min=0) / 1000)
            metrics.confidence.add(confidence)
            metrics.novelty.add(records.scores.novelty)

    def restored(self, objects: int) -> None:
        """A restore has finished."""
        with self._lock:
            self._metrics.restores += 1
            self._metrics.restored_objects += objects

    def expired(self, objects: int) -> None:
        with self._lock:
            self._metrics.expired_objects += objects

    def fault(self, kind: FaultKind) -> None:
        """Something failed, and the worker will try again."""
        with self._lock:
            self._metrics.faults[kind] += 1

    def possible_loss(self) -> None:
        """Input has gone, and nobody can tell whether all of it was read."""
        with self._lock:
            self._metrics.possible_losses += 1
            self._metrics.possible_loss_at = self._wall_clock()

    def outcomes(self) -> dict[str, int]:
        """Alerts so far by status: classified, skipped, duplicate, invalid."""
        return self._metrics.outcomes()

    def exposition(self) -> bytes:
        """All metrics in Prometheus's text format."""
        with self._lock:
            return generate_latest(self._metrics)


async def _redirect(page: int | str | None, request: Request) -> Response:
    if page is None:
        return text_reply("This worker has no page. `snbroker portal` serves it.", HTTPStatus.NOT_FOUND)
    start = (
        f"http://{join_address(request.url.hostname or 'localhost', page)}" if isinstance(page, int) else page
    )
    path, query = (request.scope[part].decode("latin-1") for part in ("raw_path", "query_string"))
    return RedirectResponse(f"{start.rstrip('/')}{path}{query and '?'}{query}")
