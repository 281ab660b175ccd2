"""What an archive takes from other topics when the journal does not reach back far enough.

After an upgrade from 0.1.0 those are the records that Kafka still has. Then, and after a gap, they are
also the workers' curves, since the journal tells only of new points.
"""

import logging
from collections.abc import Iterator
from contextlib import closing, suppress

import numpy as np
from confluent_kafka import Message

from broker.config.deployment import Config
from broker.core.photometry import concatenate_curves
from broker.curves import CurveStore
from broker.errors import BrokerError
from broker.kafka.client.cluster import Cluster
from broker.kafka.client.offsets import Place, offset_of, places_of
from broker.kafka.client.streams import PartitionReader, read_topic
from broker.kafka.topics.ledger import read_ledger
from broker.kafka.topics.messages import PROGRESS_KEY, Formats
from broker.kafka.topics.records import record_reader
from broker.portal.archive import earlier
from broker.portal.archive.database import Database
from broker.portal.dates import now_ms
from broker.surveys import Survey

log = logging.getLogger(__name__)

_MARGIN_MS = 1000  # a transaction's records are older than its journal entries by less than this
_BYTES_AT_ONCE = 32 * 2**20
_ANY_WAVELENGTH = 5000.0


def fill_in(cluster: Cluster, config: Config, database: Database, is_upgrade: bool) -> Iterator[None]:
    """It may be repeated. `is_upgrade` says that the archive is new and the journal whole, as after one."""
    spans = {}
    if is_upgrade:
        spans = _before_journal(cluster, config)
        if not spans:
            return
    if not (layout := read_ledger(cluster, config.ledger).layout):
        return
    log.info("Archiving what was published before the journal's start")
    survey = Survey(layout.survey, layout.bands, (_ANY_WAVELENGTH,) * len(layout.bands))
    yield from _curves(cluster, config, database, Formats(survey))
    filters = {each.topic: each.name for each in reversed(config.filters)}
    for place, span in spans.items() if config.output.format != "elasticc" else ():
        source = f"earlier {place[0]} {place[1]}"
        for records in _records(cluster, place, span, config.output.format):
            if place[0] in filters:
                earlier.store_earlier_passes(database, source, records, filters[place[0]])
            else:
                earlier.store_earlier_records(database, source, records, survey.name, survey.bands)
            yield


def _before_journal(cluster: Cluster, config: Config) -> dict[Place, range]:
    """The offsets of the output topic, and then of the filters', that are older than the journal."""
    began_ms = now_ms()
    with closing(PartitionReader(cluster)) as reader:
        if first := next(filter(None, reader.read({(config.journal, 0): 0})), None):
            began_ms = min(message.timestamp()[1] for message in first)
    counts = cluster.partition_counts()
    topics = [config.output.topic, *(each.topic for each in config.filters)]
    places = [place for topic in dict.fromkeys(topics) for place in places_of(topic, counts.get(topic, 0))]
    starts, ends = cluster.oldest(places), cluster.ends(places)
    stops = cluster.offsets_at(
        [place for place in places if ends[place] > starts[place]], began_ms - _MARGIN_MS
    )
    return {place: span for place in places if (span := range(starts[place], stops.get(place, 0)))}


def _records(
    cluster: Cluster, place: Place, span: range, output_format: str
) -> Iterator[list[earlier.EarlierRecord]]:
    read = record_reader(output_format)

    def parsed(message: Message) -> Iterator[earlier.EarlierRecord]:
        with suppress(BrokerError):  # it is of another format, or a stranger's
            fields = read(message)
            if fields.keys() >= {"alert_id", "mjd", "class", "probabilities", "model"}:
                yield earlier.EarlierRecord(offset_of(message), message.timestamp()[1], fields)

    with closing(PartitionReader(cluster)) as reader:
        for messages in filter(None, reader.read({place: span.start})):
            yield [record for message in messages if offset_of(message) in span for record in parsed(message)]
            if offset_of(messages[-1]) >= span.stop:
                return


def _curves(cluster: Cluster, config: Config, database: Database, formats: Formats) -> Iterator[None]:
    """Routed alerts first, as they are deleted only once the snapshots have them."""
    for topic in (config.routed, config.state):
        store, size = CurveStore(config.limits), 0
        for message in read_topic(cluster, topic):
            key, value = message.key(), message.value()
            if topic == config.routed:
                store.merge(formats.unpack_alerts(value or b""), keep_curves=False)
            elif key and value and key != PROGRESS_KEY:
                store.load({key: formats.unpack_snapshot(value)[1]})
            if (size := size + len(message)) > _BYTES_AT_ONCE:
                _store(database, store)
                store, size = CurveStore(config.limits), 0
                yield
        _store(database, store)


def _store(database: Database, store: CurveStore) -> None:
    if keys := list(store.snapshots):
        earlier.store_curves(database, np.array(keys), concatenate_curves(list(map(store.curve, keys))))
