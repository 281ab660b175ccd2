"""A portal as a child of `snbroker run` or of the demo, where none of its faults can reach a worker."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from broker.config.deployment import Config
from broker.config.portal import PORT_OFFSET
from broker.errors import BrokerError, InputError
from broker.monitor.logs import configure_logging
from broker.monitor.server import listen, local_address

log = logging.getLogger(__name__)

LAST_SECONDS = 2.0  # to store the last batch, when the workers have been told to stop
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 60.0
_TRIES_WHEN_FINISHING = 3
_MISTAKE, _BEHIND = 2, 3  # exit statuses that a successor would only repeat


def portal_listener(config: Config, must_be_given: bool = False) -> socket.socket:
    """On `portal.port`, or else a little above the workers' ports. If that is taken, on any free one."""
    host, given = config.http.host, config.portal.port
    try:
        return listen(host, (config.http.port and config.http.port + PORT_OFFSET) if given is None else given)
    except InputError:
        if given and must_be_given:
            raise InputError(
                f"Cannot listen on port {given} of {host}. Choose another, or 0 for any."
            ) from None
        return listen(host, 0)


class PortalChild:
    """Replaces the process whenever it dies. A mistake in the configuration sets `stopping` instead."""

    def __init__(self, config: Config, stopping: threading.Event, is_demo: bool = False) -> None:
        self._config, self._stopping, self._is_demo = config, stopping, is_demo
        # Held here, so that the address outlives each process.
        self._listener = portal_listener(config, must_be_given=is_demo)
        self.host, self.port = local_address(self._listener)
        self._finishing = threading.Event()
        self._ending = threading.Event()
        self._status = 0
        self._keeper = threading.Thread(target=self._keep, daemon=True)
        self._keeper.start()

    def finish(self) -> int:
        """Wait for the archive, unless told to stop. Returns the exit status that the portal calls for."""
        self._finishing.set()
        while self._keeper.is_alive() and not self._stopping.is_set():
            self._keeper.join(0.05)
        self._keeper.join(LAST_SECONDS)
        return self._status

    def close(self) -> None:
        self._ending.set()
        self._keeper.join()
        self._listener.close()

    def _keep(self) -> None:
        pause, tries_left = _FIRST_PAUSE_SECONDS, _TRIES_WHEN_FINISHING
        while tries_left:
            started = time.monotonic()
            code = self._run_once()
            if code in (_MISTAKE, _BEHIND):
                self._status = _MISTAKE if code == _MISTAKE else 1
                self._stopping.set()
            if self._stopping.is_set() or self._ending.is_set() or (code == 0 and self._finishing.is_set()):
                return
            pause = _FIRST_PAUSE_SECONDS if time.monotonic() - started > _LONGEST_PAUSE_SECONDS else pause
            log.error("The portal ended with status %s; starting another in %g s", code, pause)
            if self._ending.wait(pause):
                return
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            if self._finishing.is_set():
                tries_left -= 1
        self._status = 1

    def _run_once(self) -> int | None:
        context = multiprocessing.get_context("spawn")
        orders, ours = context.Pipe(duplex=False)
        arguments = self._config, self._listener, orders, self._is_demo
        child = context.Process(target=_serve, args=arguments, daemon=True)
        with orders, ours:
            child.start()
            is_told = False
            while child.is_alive() and not self._ending.is_set():
                if self._finishing.is_set() and not is_told:
                    is_told = True
                    ours.send("finish")
                child.join(0.05)
            child.kill()  # which is safe at any moment
            child.join()
        return child.exitcode


def _serve(config: Config, listener: socket.socket, orders: Connection, is_demo: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which then decides
    os.nice(5)
    finishing = threading.Event()
    threading.Thread(target=_obey, args=(orders, finishing), daemon=True).start()
    configure_logging("portal")
    if is_demo:
        logging.getLogger("broker").setLevel(logging.WARNING)
    from broker.kafka.portal.service import Portal  # the workers' processes do without its libraries

    try:
        Portal(config, threading.Event(), is_demo).run(listener, finishing.is_set)
    except BrokerError as error:
        log.critical("%s", error)
        sys.exit(_MISTAKE if isinstance(error, InputError) else _BEHIND)


def _obey(orders: Connection, finishing: threading.Event) -> None:
    with suppress(EOFError):
        while orders.recv():
            finishing.set()
    os._exit(1)  # the parent has been killed
