"""A worker: one loop in which the router and the scorer take turns."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from broker.config.deployment import Config
from broker.curves.changes import CurveWatch
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.settings import SESSION_MS
from broker.kafka.router.intake import Intake
from broker.kafka.router.stage import Router
from broker.kafka.scorer.outputs import Outputs
from broker.kafka.scorer.stage import Scorer
from broker.kafka.topics.claims import Claimant
from broker.kafka.topics.creation import weaknesses
from broker.kafka.topics.guard import TopicGuard
from broker.kafka.topics.setup import Topics, prepare_topics
from broker.monitor import Monitor

log = logging.getLogger(__name__)

REPORT_SECONDS = 0.25
QUIET_WAIT_SECONDS = 1.0  # a shorter wait is not worth a warning
# How long a worker that has been told to stop still waits for a cluster that does not answer.
LAST_WAIT_SECONDS = 5.0


class Options(NamedTuple):
    exit_when_idle: float | None = None
    accept_loss: bool = False


class _Abandoned(Exception):
    """Told to stop during a wait. What was not committed will be done again by the next worker."""


class Worker:
    """Making one loads the model and warms the kernels; only `run` talks to Kafka."""

    def __init__(self, config: Config, options: Options, should_stop: Callable[[], bool]) -> None:
        self._config, self._options, self._should_stop = config, options, should_stop
        self._properties = config.own_properties(), config.input_properties()
        self.pipeline = config.load_pipeline()
        self._outputs = Outputs(config, self.pipeline)
        self.pipeline.warm_up()
        self._outputs.warm_up()
        CurveWatch(self.pipeline.store, np.array([b""])).new_points()  # loads its kernel
        self.monitor = Monitor(self.pipeline.model)
        self.monitor.identify(config.name, config.digest(*(each.label for each in self.pipeline.models)))
        self.monitor.watch(self.pipeline.catalogues)
        self.is_ready = False
        self._guard: TopicGuard | None = None

    def run(self, topics: Topics | None = None) -> None:
        """Work until told to stop, or idle. `topics` stands in for a cluster that cannot describe its own."""
        config, pipeline, monitor = self._config, self.pipeline, self.monitor
        accept_loss = self._options.accept_loss
        own, source = (
            Cluster(properties, self._on_wait, lambda: monitor.fault("kafka"))
            for properties in self._properties
        )
        with suppress(_Abandoned), own.explained(), ExitStack() as stack:
            claimant = Claimant(own, source, config)
            # Workers that were killed stay in the group for a session.
            session_ms = int(self._properties[0].get("session.timeout.ms", SESSION_MS))
            claimant.ask(session_ms / 1000 + 2, self._wait_for_others)
            if not topics:
                topics = prepare_topics(own, config, pipeline.model.survey, accept_loss)
                for warning in chain(
                    weaknesses(own, topics.ids, config.new_topics), claimant.shared_outputs()
                ):
                    log.warning("%s", warning)
            self._guard = stack.enter_context(closing(TopicGuard(own, topics.ids)))
            intake = stack.enter_context(closing(Intake(source, own, config, monitor.possible_loss)))
            router = Router(intake, own, config, topics, pipeline, monitor)
            with source.explained():
                intake.join(accept_loss)
            scorer = Scorer(
                own, config, topics, pipeline, self._outputs, monitor, accept_loss, claimant.stake
            )
            stack.callback(scorer.close)
            self._loop(intake, router, scorer)
            monitor.unready("stopping")
            scorer.finish()
            intake.finish()
        log.info("Stopped", extra=monitor.outcomes())

    def _loop(self, intake: Intake, router: Router, scorer: Scorer) -> None:
        report_at = 0.0
        while not self._should_stop():
            self._beat()
            if scorer.is_member:  # until then the name may be another configuration's
                router.step()
            scorer.step()
            why = scorer.waiting_for
            self.is_ready = not why
            if why:
                self.monitor.unready(why)
            else:
                self.monitor.ready()
            if time.monotonic() >= report_at:
                self.monitor.lag("router", intake.lags())
                self.monitor.lag("scorer", scorer.lags())
                if self._idle(intake, scorer):
                    return
                report_at = time.monotonic() + REPORT_SECONDS

    def _idle(self, intake: Intake, scorer: Scorer) -> bool:
        """Quiet for long enough, with nothing left for any worker of the group."""
        limit = self._options.exit_when_idle
        quiet = time.monotonic() - max(intake.active_at, scorer.active_at)
        if limit is None or quiet < limit or scorer.waiting_for:
            return False
        return intake.is_done() and not scorer.backlog()

    def _beat(self) -> None:
        self.monitor.beat("router")
        self.monitor.beat("scorer")
        if self._guard:
            self._guard.check()

    def _wait_for_others(self) -> None:
        self._beat()
        self.monitor.unready("waiting for workers with another configuration to leave")
        if self._should_stop():
            raise _Abandoned

    def _on_wait(self, seconds: float, why: str) -> None:
        self._beat()
        if seconds > QUIET_WAIT_SECONDS:
            log.warning("Still %s", why)
            self.monitor.fault("kafka")
            self.monitor.unready(why)
        if seconds > LAST_WAIT_SECONDS and self._should_stop():
            raise _Abandoned
