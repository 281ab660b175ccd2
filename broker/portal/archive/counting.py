"""Each night's outcomes, and why objects have no record."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from sqlalchemy import Connection

from broker.core.arrays import Array
from broker.core.batch import Reason
from broker.core.sky import night_of
from broker.portal.archive.database import upsert
from broker.portal.archive.schema import NIGHTS, SKIPS, search_key
from broker.portal.dates import DAY_MS
from broker.portal.journal.entries import OutcomesEntry
from broker.records.fields import as_text

CLASSIFIED, ROUTED = "classified", "routed"
ARRIVAL_SECONDS = 60
_INPUT_MEMORY_MS = 60 * DAY_MS  # surveys make new topics every night
_NAMES = {int(reason): reason.name.lower() for reason in Reason}


class OutcomeCounts:
    """Counts each input message once, however often the routers have read it."""

    def __init__(self, inputs: Mapping[str, list[int]], arrivals: Mapping[str, int]) -> None:
        self._inputs = dict(inputs)
        self._arrivals = Counter(arrivals)
        self._nights: Counter[tuple[int, str]] = Counter()
        self._skips: dict[str, tuple[float, str, int]] = {}

    def add(self, entry: OutcomesEntry, published_ms: int) -> None:
        reasons, mjds = entry.reasons.array, entry.mjds.array
        is_new = self._first_times(entry, published_ms)
        if entry.inputs is not None:
            self._arrivals[str(published_ms // 1000)] += int(is_new.sum())
        names = _NAMES | {0: CLASSIFIED if entry.inputs is None else ROUTED}
        keys, counts = np.unique((night_of(mjds) << 8 | reasons)[is_new], return_counts=True)
        for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
            self._nights[key >> 8, names.get(key & 255, "other")] += count

        skipped = reasons != 0
        columns = (column[skipped].tolist() for column in (mjds, reasons, is_new))
        for object_id, mjd, reason, new in zip(as_text(entry.skipped_ids.array), *columns, strict=True):
            if object_id and new and reason != Reason.DUPLICATE:
                skip = mjd, names.get(reason, "other"), published_ms
                self._skips[object_id] = max(skip, self._skips.get(object_id, skip))

    def store(self, connection: Connection, published_ms: int) -> dict[str, Any]:
        """Returns what the progress row is to remember."""
        if self._nights:
            add = upsert(connection, NIGHTS)
            more = {"alerts": NIGHTS.c.alerts + add.excluded.alerts}
            rows = [dict(zip(NIGHTS.c.keys(), (*key, n), strict=True)) for key, n in self._nights.items()]
            connection.execute(add.on_conflict_do_update(index_elements=NIGHTS.primary_key, set_=more), rows)
        if self._skips:
            add = upsert(connection, SKIPS)
            newer = add.on_conflict_do_update(
                index_elements=SKIPS.primary_key,
                set_={name: add.excluded[name] for name in ("reason", "mjd", "published_ms")},
                where=add.excluded.mjd >= SKIPS.c.mjd,
            )
            skips = [
                {
                    "search_key": search_key(key),
                    "object_id": key,
                    "reason": why,
                    "mjd": mjd,
                    "published_ms": ms,
                }
                for key, (mjd, why, ms) in sorted(self._skips.items())
            ]
            connection.execute(newer, skips)
        first_second = published_ms // 1000 - ARRIVAL_SECONDS
        return {
            "inputs": {
                key: at for key, at in self._inputs.items() if at[1] > published_ms - _INPUT_MEMORY_MS
            },
            "arrivals": {second: n for second, n in self._arrivals.items() if int(second) >= first_second},
        }

    def _first_times(self, entry: OutcomesEntry, published_ms: int) -> Array:
        """A router starts at a committed offset, all before which is in the journal, so none is skipped."""
        is_new = np.ones(len(entry.reasons.array), bool)
        if entry.inputs and entry.input_indices and entry.positions:
            for index, name in enumerate(entry.inputs):
                own = entry.input_indices.array == index
                positions = entry.positions.array[own]
                reached = np.maximum.accumulate(np.append(self._inputs.get(name, [0])[0], positions + 1))
                is_new[own] = positions >= reached[:-1]
                self._inputs[name] = [int(reached[-1]), published_ms]
        return is_new
