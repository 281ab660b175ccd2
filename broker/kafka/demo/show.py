"""`snbroker demo`: a sample of PLAsTiCC through the real worker, on the embedded cluster."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace
from rich.console import Console
from rich.live import Live

from broker.config.deployment import Config
from broker.config.portal import ArchiveSettings, PortalSettings
from broker.errors import BrokerError
from broker.files import read_light_curves
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.offsets import places_of
from broker.kafka.client.streams import PartitionReader, Writer
from broker.kafka.demo import embedded
from broker.kafka.demo.scoreboard import Scoreboard
from broker.kafka.portal.child import PortalChild
from broker.kafka.tools.replay import Feed, epoch_source, paced, send
from broker.kafka.topics.records import Record, record_reader
from broker.kafka.topics.setup import own_topics
from broker.kafka.worker import Options, Worker
from broker.monitor import Monitor
from broker.portal.archive.database import Database
from broker.portal.archive.nights import read_totals
from broker.records import Filter

SAMPLE = Path(__file__).parents[1] / "demo_sample"
SHOW_SECONDS = 45.0
FILTERS = (
    Filter("young-ia", "young-ia", ("p_Ia > 0.6", "age_days < 20"), once=True),
    Filter("rare", "rare", ("p_SLSN > 0.8 or p_TDE > 0.8 or p_KN > 0.8",), once=True),
)
# Records and journal entries that are not yet read must fit in what the embedded cluster keeps.
_MOST_IN_FLIGHT = 7000  # alerts
_BATCH_ALERTS = 2000


def demo(console: Console, port: int, at_full_speed: bool, stopping: threading.Event) -> None:
    """At full speed it returns when the replay is done; otherwise the page stays up until `stopping`."""
    # The embedded cluster keeps no offsets, so nothing could be restored: never checkpoint or time out.
    config = Config(
        "plasticc", {"bootstrap.servers": "embedded"}, name="demo", filters=FILTERS, checkpoint_seconds=86_400
    )
    with ExitStack() as stack:
        topics = [*config.input.names, *(topic.name for topic in own_topics(config))]
        address = stack.enter_context(embedded.embedded_cluster(topics))
        folder = stack.enter_context(TemporaryDirectory(prefix="snbroker-demo-"))
        config = replace(
            config,
            kafka={"bootstrap.servers": address, "session.timeout.ms": 300_000},
            archive=ArchiveSettings(f"sqlite:///{folder}/demo.db"),
            portal=PortalSettings(port),
        )
        portal = stack.enter_context(closing(PortalChild(config, stopping, is_demo=True)))
        worker = Worker(config, Options(), stopping.is_set)
        logging.getLogger("broker").setLevel(logging.WARNING)
        model = worker.pipeline.model
        url = f"http://{portal.host}:{portal.port}"
        running = stack.enter_context(_running(worker, stopping))

        sample = read_light_curves(SAMPLE, model.survey)
        source = epoch_source(sample, model.survey, _BATCH_ALERTS)
        board = Scoreboard(dict(sample.facts.select("object_id", "class").iter_rows()), model.classes)
        total = source.size or 0
        console.print(f"Model:     {model.label}, in a real worker on an embedded Kafka")
        console.print(
            f"Replaying: {total:,} observations of {sample.size} simulated, held-out PLAsTiCC objects"
        )
        console.print(f"Live page: [bold]{url}[/]\n")
        if not at_full_speed:
            source = Feed(paced(source.batches, total / SHOW_SECONDS), total)
        archived = stack.enter_context(_archive_count(config))
        while not ((worker.is_ready and archived() is not None) or running.done() or stopping.wait(0.05)):
            pass

        began = time.monotonic()
        with Live(console=console, auto_refresh=False, transient=True) as live:
            for records in _stream(config, source, worker.monitor, archived):
                board.take(records)
                board.show(live, sum(worker.monitor.outcomes().values()), total)
                if stopping.is_set() or running.done():
                    return
        board.conclude(console, worker.monitor.outcomes(), time.monotonic() - began, at_full_speed)
        if not at_full_speed:
            console.print(f"\nThe page stays up at [bold]{url}[/]. Ctrl-C ends the demo.")
            while not (running.done() or stopping.wait(0.2)):
                pass


@contextmanager
def _running(worker: Worker, stopping: threading.Event) -> Iterator[Future[None]]:
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(worker.run, embedded.TOPICS)
        try:
            yield running
        finally:
            stopping.set()
        running.result()


@contextmanager
def _archive_count(config: Config) -> Iterator[Callable[[], int | None]]:
    """Gives a function that says how many alerts the archive has accounted for, once there is one."""

    def count() -> int | None:
        with suppress(BrokerError), database.reading() as connection:
            return int(read_totals(connection)["alerts"])
        return None

    with closing(Database.of(config)) as database:
        yield count


def _stream(
    config: Config, source: Feed, monitor: Monitor, archived: Callable[[], int | None]
) -> Iterator[list[Record]]:
    """Send the alerts, never far ahead of the records read and archived, and give those until all are in."""
    cluster = Cluster(config.own_properties())
    read = record_reader(config.output.format)
    writer, sent, seen = Writer(cluster), 0, 0

    def in_flight() -> int:
        outcomes = monitor.outcomes()
        unread = sent - seen - sum(outcomes.values()) + outcomes["classified"]
        return max(unread, sent - (archived() or 0))

    with closing(PartitionReader(cluster)) as reader:
        output = reader.read(
            dict.fromkeys(places_of(config.output.topic, embedded.TOPICS.partitions), 0), True
        )
        batches, read_at = iter(source.batches), 0.0
        while (batch := next(batches, None)) or in_flight():
            if batch:
                send(writer, config.input.names[0], batch)
                sent += len(batch.payloads)
            while time.monotonic() > read_at or in_flight() > (_MOST_IN_FLIGHT if batch else 0):
                messages = next(output)
                seen, read_at = seen + len(messages), time.monotonic() + 0.1
                yield list(map(read, messages))
