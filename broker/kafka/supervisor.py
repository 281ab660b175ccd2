"""`snbroker run`: one worker in this process, or several as its children, and a portal as another."""

import _thread
import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from msgspec.structs import replace

from broker.config.deployment import Config
from broker.errors import BrokerError, InputError
from broker.kafka.client.allocator import keep_freed_memory
from broker.kafka.portal.child import PortalChild
from broker.kafka.worker import Options, Worker
from broker.monitor.logs import configure_logging

log = logging.getLogger(__name__)

Page = int | str | None  # the portal's port on this machine, or its URL

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1.0, 60.0
STEADY_SECONDS = 600.0  # a worker that has run so long starts again with the first pause


def run_workers(config: Config, options: Options, workers: int, with_portal: bool = True) -> int:
    """Returns the exit status."""
    configure_logging()
    stopping = stop_on_signals()
    if config.http.peers:
        log.warning("`http.peers` has no effect and can be removed: the portal's page covers every worker")
    if not with_portal:
        return _run_all(config, options, workers, stopping, config.portal.url)
    with closing(PortalChild(config, stopping)) as portal:
        return (
            _run_all(config, options, workers, stopping, config.portal.url or portal.port) or portal.finish()
        )


def _run_all(config: Config, options: Options, workers: int, stopping: threading.Event, page: Page) -> int:
    if workers == 1:
        _work(config, options, stopping.is_set, 0, page)
        return 0
    Worker(config, options, stopping.is_set)  # finds mistakes, and compiles the kernels, once for all
    first_options = dict.fromkeys(range(workers), options)
    later_options = options._replace(accept_loss=False)  # that was said of what was missing at the start

    def start(index: int) -> BaseProcess:
        return _start(config, first_options.pop(index, later_options), index, page)

    return _supervise(start, workers, stopping)


def stop_on_signals() -> threading.Event:
    """An event that SIGTERM or Ctrl-C sets. A second Ctrl-C ends the process at once."""
    stopping = threading.Event()

    def stop(number: int, frame: object) -> None:
        # The code that the signal interrupted may hold the event's lock, so another thread sets it.
        _thread.start_new_thread(stopping.set, ())
        if number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)

    for number in _STOP_SIGNALS:
        signal.signal(number, stop)
    return stopping


def _work(config: Config, options: Options, should_stop: Callable[[], bool], index: int, page: Page) -> None:
    # The name under which Kafka's tools show it.
    name = f"snbroker-{socket.gethostname()}-{config.http.port and config.http.port + index}"
    worker = Worker(replace(config, kafka={"client.id": name, **config.kafka}), options, should_stop)
    # A batch is many short-lived objects without cycles, for which the collector would take 7% of the time.
    gc.freeze()
    gc.set_threshold(200_000)
    keep_freed_memory()
    with worker.monitor.serve(config.http, index, page) as url:
        log.info("Started", extra={"model": worker.pipeline.model.label, "page": url, "pid": os.getpid()})
        worker.run()


def _supervise(start: Callable[[int], BaseProcess], workers: int, stopping: threading.Event) -> int:
    """Replace a child that is killed, after a pause that doubles while its successors are killed too.

    If one fails, so would its successor: stop them all.
    """
    children: dict[int, tuple[BaseProcess, float]] = {}  # with the time of its start
    due, pauses, status = dict.fromkeys(range(workers), 0.0), [0.0] * workers, 0
    while children or (due and not stopping.is_set()):
        for index in [index for index, at in due.items() if at <= time.monotonic() and not stopping.is_set()]:
            del due[index]
            children[index] = start(index), time.monotonic()
        wait([child.sentinel for child, _ in children.values()], timeout=0.2)
        for index, (child, started) in list(children.items()):
            code, now = child.exitcode, time.monotonic()
            if code is None:
                if stopping.is_set():
                    child.terminate()
                continue
            del children[index]
            if code > 0:
                status = status or code
                stopping.set()
            elif code < 0 and not stopping.is_set():
                doubled = 2 * pauses[index] if now - started < STEADY_SECONDS else 0
                pauses[index] = pause = min(max(doubled, FIRST_PAUSE_SECONDS), LONGEST_PAUSE_SECONDS)
                due[index] = now + pause
                log.error("Worker %d was ended by signal %d; starting another in %g s", index, -code, pause)
    return status


def _start(config: Config, options: Options, index: int, page: Page) -> BaseProcess:
    context = multiprocessing.get_context("spawn")
    child = context.Process(target=_child, args=(config, options, index, page), daemon=True)
    child.start()
    return child


def _child(config: Config, options: Options, index: int, page: Page) -> None:
    configure_logging(index)
    stopping, parent = stop_on_signals(), multiprocessing.parent_process()
    try:
        _work(config, options, lambda: stopping.is_set() or not (parent and parent.is_alive()), index, page)
    except BrokerError as error:
        log.critical("%s", error)
        sys.exit(2 if isinstance(error, InputError) else 1)
