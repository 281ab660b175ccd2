"""A portal's threads, and when it ends."""

import gc
import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress

from broker.config.deployment import Config
from broker.errors import BrokerError
from broker.kafka.portal.follower import Follower
from broker.monitor.hosting import hosted
from broker.monitor.server import join_address, local_address
from broker.portal.archive.database import Database
from broker.portal.notify.courier import Courier, enrol
from broker.portal.notify.receivers import receivers_of
from broker.portal.vitals import Vitals
from broker.portal.web.api import Api
from broker.portal.web.app import portal_app

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 25.0  # when finishing, with a database or a receiver that makes no progress
_COURIER_SECONDS = 0.5


class Portal:
    """Making one raises InputError for a mistake in the configuration, and connects to nothing."""

    def __init__(self, config: Config, stopping: threading.Event, is_demo: bool = False) -> None:
        self._config, self._stopping, self.vitals = config, stopping, Vitals()
        self._database = Database.of(config)
        self._receivers = receivers_of(config.filters)
        self._api = Api(config, self._database, self.vitals, is_demo)
        self._follower = Follower(
            config, self._database, self.vitals, stopping, lambda: enrol(self._database, self._receivers)
        )

    def run(self, listener: socket.socket, should_finish: Callable[[], bool] = lambda: False) -> None:
        """Until `stopping`, or until all is stored and sent that the journal had when `should_finish`.

        Raises BrokerError if it could not be stored.
        """
        gc.set_threshold(200_000)  # a batch is many short-lived objects without cycles
        host, port = local_address(listener)
        page = f"http://{join_address(host, port)}"
        is_public = listener.getsockname()[0] != host
        link = self._config.portal.url or (f"http://{socket.gethostname()}:{port}" if is_public else page)
        couriers = [Courier(self._database, each, link.rstrip("/"), self.vitals) for each in self._receivers]
        with (
            closing(self._database),
            hosted(portal_app(self._api, self.vitals), listener),
            ThreadPoolExecutor(1 + len(couriers)) as threads,
        ):
            log.info("Started", extra={"page": page, "archive": self._database.label, "pid": os.getpid()})
            following = threads.submit(self._follower.run)
            sending = [threads.submit(self._send, courier) for courier in couriers]
            try:
                if self._wait_until(should_finish, [following, *sending]):
                    self._finish(following, sending)
            finally:
                self._stopping.set()

    def _finish(self, following: Future[None], sending: list[Future[None]]) -> None:
        follower, vitals = self._follower, self.vitals
        follower.is_finishing, follower.advanced_at = True, time.monotonic()

        def is_optional() -> bool:
            """Nobody asked for an archive, and this folder cannot take one."""
            is_default, path = not self._config.archive.url, self._database.path
            return bool(is_default and vitals.archive_problem and path and not path.exists())

        def is_stuck() -> bool:
            problem = vitals.archive_problem or vitals.kafka_problem
            return bool(problem) and (
                is_optional() or time.monotonic() > follower.advanced_at + PATIENCE_SECONDS
            )

        if not self._wait_until(lambda: follower.has_finished or is_stuck(), [following]):
            return
        if not follower.has_finished and not is_optional():
            raise BrokerError(
                f"Not everything is archived. {vitals.archive_problem or vitals.kafka_problem} "
                "Kafka keeps what it lacks; `snbroker portal --exit` stores that."
            )
        deadline = time.monotonic() + PATIENCE_SECONDS * follower.has_finished
        self._wait_until(lambda: all(map(Future.done, sending)) or time.monotonic() > deadline, [following])
        if not all(map(Future.done, sending)):
            log.warning("Some notifications are still to be sent. The next portal will send them")

    def _send(self, courier: Courier) -> None:
        while not self._stopping.is_set():
            is_last = self._follower.has_finished
            with suppress(BrokerError):  # the follower reports on the archive
                if courier.step(hurry=is_last):
                    continue
                if is_last and not courier.owes():
                    return
            self._stopping.wait(_COURIER_SECONDS)

    def _wait_until(self, condition: Callable[[], bool], threads: list[Future[None]]) -> bool:
        """False if told to stop first. A thread's failure is raised."""
        while not condition():
            for thread in filter(Future.done, threads):
                thread.result()
            if self._stopping.wait(0.05):
                return False
        return True
