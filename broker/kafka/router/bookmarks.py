"""Keeping the ledger told how far this worker's input partitions are read, and how far they reach."""

import time
from collections.abc import Mapping
from typing import Literal

from msgspec.structs import replace

from broker.config.deployment import Config
from broker.kafka.client.offsets import Place
from broker.kafka.client.streams import Writer
from broker.kafka.topics.ledger import Bookmark, Ledger, Watch, write_ledger
from broker.portal.dates import now_ms


class Bookkeeper:
    def __init__(self, writer: Writer, config: Config) -> None:
        self._writer, self._config = writer, config
        self.marks: dict[Place, Bookmark] = {}  # replaced and never changed, so any thread may read it
        self._saved: dict[Place, tuple[int, int]] = {}
        self._save_at = 0.0
        self._seen_ms = 0

    def take_over(
        self, spans: Mapping[Place, range], ids: Mapping[Place, str], growing: set[Place], ledger: Ledger
    ) -> None:
        """Of partitions that have no history in the ledger, those in `growing` count as in use."""
        now, marks, outdated = now_ms(), {}, []
        for place, span in spans.items():
            old = ledger.bookmark(place, ids[place])
            if old and old.seen_ms:
                grew_ms = now if span.stop > old.end else old.grew_ms
            else:
                grew_ms = now if place in growing else 0
            extent = span.start, span.stop
            marks[place] = Bookmark(*place, span.start, ids[place], span.stop, extent, now, grew_ms)
            if old and old.key != marks[place].key:
                outdated.append(old)
        self.marks = marks
        self._write(list(marks.values()), outdated)

    def advance(self, offsets: Mapping[Place, int], ends: Mapping[Place, int]) -> None:
        self.marks = {
            place: _advanced(mark, offsets.get(place, mark.offset), ends.get(place, 0))
            for place, mark in self.marks.items()
        }

    def confirm(self, seen: Mapping[Place, Bookmark], seen_ms: int) -> None:
        """These bookmarks were true of topics that still had their ids afterwards."""
        marks, self._seen_ms = dict(self.marks), seen_ms
        for place, then in seen.items():
            if (mark := marks.get(place)) and mark.topic_id == then.topic_id:
                mark = _advanced(mark, mark.offset, then.end)
                marks[place] = replace(mark, checked=(then.offset, then.end), seen_ms=seen_ms)
        self.marks = marks

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._save_at

    def save(self) -> None:
        marks = self.marks.values()
        self._write([mark for mark in marks if self._saved.get(mark.place) != (mark.offset, mark.end)], [])

    def release(self, how: Literal["released", "stopped"]) -> None:
        marks, self.marks = self.marks, {}
        self._write([replace(mark, reader=how) for mark in marks.values()], [])

    def _write(self, marks: list[Bookmark], removed: list[Bookmark]) -> None:
        watch = [Watch(self._seen_ms)] if self._seen_ms else []
        write_ledger(self._writer, self._config.ledger, [*marks, *watch], removed)
        self._saved = {place: (mark.offset, mark.end) for place, mark in self.marks.items()}
        self._save_at = time.monotonic() + self._config.checkpoint_seconds


def _advanced(mark: Bookmark, offset: int, end: int) -> Bookmark:
    if (end := max(end, offset)) > mark.end:
        return replace(mark, offset=offset, end=end, grew_ms=now_ms())
    return mark if offset == mark.offset else replace(mark, offset=offset)
