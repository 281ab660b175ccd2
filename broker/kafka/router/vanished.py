"""Whether alerts went with input topics that are no longer there.

Only the ledger can tell: Kafka deletes a group's offsets together with their topic.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import KafkaException
from msgspec.structs import replace

from broker.config.deployment import Config, Input
from broker.kafka.client.cluster import Cluster, TopicGone
from broker.kafka.client.offsets import Place
from broker.kafka.client.streams import Writer
from broker.kafka.router.positions import InputTopics, all_places
from broker.kafka.topics.ledger import Bookmark, Ledger, Watch, read_ledger, write_ledger
from broker.kafka.topics.loss import declare_loss
from broker.portal.dates import DAY_MS, HOUR_MS, now_ms

log = logging.getLogger(__name__)

QUIET_MS = DAY_MS  # a topic that has not grown for so long is finished
WATCHED_MS = 6000  # a topic that is missed so soon after it was seen had a reader to the last
# How long a topic must stay away: one server can lag, and a reader may still have to write its last offset.
GRACE_MS = {"stopped": 1000, "released": 1000, "reading": 10_000}
_USUAL_RETENTION_MS = 7 * DAY_MS


class Sight(NamedTuple):
    """How far an input partition reached when this worker last asked, whoever read it."""

    end: int
    seen_ms: int
    missed_ms: int = 0  # when its topic was first found gone


Sights = Mapping[tuple[Place, str], Sight]  # by partition and topic id


def sights_after(
    before: Sights, asked: InputTopics, ends: Mapping[Place, int], asked_ms: int, topics: InputTopics
) -> Sights:
    """`ends` were asked of the topics `asked`. They count for those that are still there as `topics`."""
    now, sights = now_ms(), {}
    fresh = {(place, asked[place[0]].id): Sight(end, asked_ms) for place, end in ends.items()}
    for key in fresh.keys() | before.keys():
        (topic, _), topic_id = key
        if topic in topics and topics[topic].id == topic_id:
            sights[key] = (fresh.get(key) or before[key])._replace(missed_ms=0)
        elif key in before and now - before[key].seen_ms < QUIET_MS:
            sights[key] = before[key]._replace(missed_ms=before[key].missed_ms or now)
    return sights


class Verdict(NamedTuple):
    lost: int = 0  # messages that are known not to have been read
    doubtful: bool = False


def orphans(ledger: Ledger, topics: InputTopics, wanted: Input) -> list[Bookmark]:
    """The bookmarks of input topics that have been deleted, replaced or closed to us."""
    return [
        mark
        for mark in ledger.bookmarks.values()
        if wanted.reads(mark.topic)
        and (mark.topic not in topics or mark.topic_id not in ("", topics[mark.topic].id))
    ]


def judge(mark: Bookmark, replaced: bool, missed_ms: int, sight: Sight | None = None) -> Verdict:
    """Of an orphan whose topic was first missed at this time. A sight stands in for a reader that is down."""
    checked_offset, checked_end = mark.checked
    if sight:
        mark, checked_end = replace(mark, end=max(mark.end, sight.end)), max(checked_end, sight.end)
    behind = (checked_end if replaced else mark.end) - mark.offset
    if behind > 0 and mark.reader != "reading":
        return Verdict(lost=behind)
    watched = mark.reader == "released" and missed_ms - mark.seen_ms <= WATCHED_MS
    watched |= sight is not None and 0 <= sight.missed_ms - sight.seen_ms <= WATCHED_MS
    in_use = mark.seen_ms - mark.grew_ms < QUIET_MS and mark.grew_ms > 0
    maybe_behind = mark.offset < mark.end or (replaced and checked_offset < checked_end)
    return Verdict(doubtful=maybe_behind or (in_use and not watched))


def findings(
    marks: Iterable[tuple[Bookmark, int]], topics: InputTopics, sights: Sights
) -> tuple[list[str], list[str]]:
    """Losses and doubts in words, for orphans and the times at which they were first missed."""
    verdicts = defaultdict(list)
    for mark, missed_ms in marks:
        sight = sights.get((mark.place, mark.topic_id))
        verdicts[mark.topic].append(judge(mark, mark.topic in topics, missed_ms, sight))
    losses, doubts = [], []
    for topic, found in verdicts.items():
        what = (
            f"The input topic {topic} has been {'replaced' if topic in topics else 'deleted or closed to us'}"
        )
        if lost := sum(verdict.lost for verdict in found):
            losses.append(f"{what}, with at least {lost:,} messages that had not been read")
        elif any(verdict.doubtful for verdict in found):
            doubts.append(f"{what} while it was still in use, and no worker saw how far it went")
    return losses, doubts


def absence(source: Cluster, wanted: Input, ledger: Ledger, topics: InputTopics, seen_ms: int) -> str:
    """A doubt in words, if workers were away for so long that input could come and go without a trace."""
    away_ms = seen_ms - ledger.watch.seen_ms if ledger.watch else 0
    marked = all(ledger.bookmark(place, topics[place[0]].id) for place in all_places(topics))
    if away_ms <= WATCHED_MS or (marked and not wanted.patterns and topics.keys() >= set(wanted.names)):
        return ""
    kept_ms = _retention_ms(source, topics)
    if kept_ms < 0 or away_ms <= kept_ms:
        return ""
    return (
        f"No worker has watched the input for {away_ms / HOUR_MS:,.1f} hours, and its cluster keeps "
        f"messages for {kept_ms / HOUR_MS:,.1f}"
    )


def _retention_ms(source: Cluster, topics: InputTopics) -> int:
    """Of the last topic by name, which is the newest night. Surveys seldom let readers ask."""
    with suppress(KafkaException, TopicGone):
        if topics:
            return int(source.settings(max(topics)).get("retention.ms", _USUAL_RETENTION_MS))
    return _USUAL_RETENTION_MS


class Auditor:
    """Every worker audits every bookmark, since a vanished topic is nobody's."""

    def __init__(
        self, source: Cluster, own: Cluster, writer: Writer, config: Config, on_doubt: Callable[[], None]
    ) -> None:
        self._source, self._own, self._writer = source, own, writer
        self._config, self._on_doubt = config, on_doubt
        self._missed_ms: dict[str, int] = {}
        self._accepted: set[str] = set()

    @property
    def is_waiting(self) -> bool:
        """Whether a topic has gone whose audit is still to come."""
        return bool(self._missed_ms)

    def accept_loss(self, ledger: Ledger, topics: InputTopics) -> None:
        self._accepted = {mark.key for mark in orphans(ledger, topics, self._config.input)}

    def audit(self, topics: InputTopics, seen_ms: int, sights: Sights) -> None:
        """Raises BrokerError for a loss, whose bookmarks stay until a worker accepts it."""
        config, ledger = self._config, read_ledger(self._own, self._config.ledger)
        if doubt := absence(self._source, config.input, ledger, topics, seen_ms):
            self._doubt(doubt)
        marks = orphans(ledger, topics, config.input)
        missed = {mark.key: self._missed_ms.get(mark.key, seen_ms) for mark in marks}
        tended = [mark for mark in marks if mark.seen_ms]  # version 0.1.0 noted no time, and no end
        early = {mark.topic for mark in tended if seen_ms - missed[mark.key] < GRACE_MS[mark.reader]}
        due = [mark for mark in marks if mark.topic not in early]
        for topic in sorted({mark.topic for mark in due}):
            own = [(mark, missed[mark.key]) for mark in due if mark.topic == topic]
            losses, doubts = findings(own, topics, sights)
            for loss in losses:
                declare_loss(loss, accepted=all(mark.key in self._accepted for mark, _ in own))
            for doubt in doubts:
                self._doubt(doubt)
        write_ledger(self._writer, config.ledger, [Watch(seen_ms)], removed=due)
        self._missed_ms = {mark.key: missed[mark.key] for mark in marks if mark.topic in early}
        self._accepted &= self._missed_ms.keys()

    def _doubt(self, what: str) -> None:
        log.error("Alerts may have been lost. %s.", what)
        self._on_doubt()
