"""The live objects of one partition."""

import time
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from itertools import compress, pairwise
from types import MappingProxyType

import numpy as np

from broker.core.arrays import Array
from broker.core.batch import ALERT_HEADER, Alerts
from broker.core.context import CONTEXT, cells_of
from broker.core.photometry import Curves
from broker.curves.clock import EventClock
from broker.curves.limits import Limits
from broker.curves.merge import Arrivals, Bounds, merge_alerts
from broker.curves.selection import EVERYTHING, Merged, Selection, select
from broker.curves.state import (
    ID_BYTES,
    NEW_OBJECT,
    curve_of,
    flags_of,
    headers_of,
    read_states,
    with_flags,
    with_touched,
)

DEFAULT_LIMITS = Limits()
NIGHTS_REMEMBERED = 8
_NIGHT_BYTES = 3  # of a flag; the others are of the name
_SWEEPS_PER_LIFETIME = 20


def _bounds(limits: Limits) -> Bounds:
    return Bounds(limits.points_per_curve, limits.alert_ids_per_object, float(limits.lifetime_days))


class CurveStore:
    """One thread changes a store; any may read `snapshots` and call `curve`, as a state is immutable."""

    def __init__(self, limits: Limits = DEFAULT_LIMITS) -> None:
        self._states: dict[bytes, bytes] = {}
        self._unsaved: set[bytes] = set()
        self._clock = EventClock(limits.lifetime_days)
        self._bounds = _bounds(limits)
        self._swept_at = -np.inf
        self.snapshots: Mapping[bytes, bytes] = MappingProxyType(self._states)  # by object id

    def __len__(self) -> int:
        return len(self._states)

    def merge(self, alerts: Alerts, keep_curves: bool = True) -> Merged:
        """Take in the alerts in order. A restore, which scores nothing, need not keep their curves."""
        slot_of: dict[bytes, int] = {}
        slots = np.array(
            [slot_of.setdefault(key, len(slot_of)) for key in alerts.object_ids.tolist()], np.int64
        )
        before = [self._states.get(key, NEW_OBJECT) for key in slot_of]
        times = self._clock.advance(alerts.object_ids, alerts.heads)
        packed, offsets, merged = _merge(
            before, alerts.heads, alerts.curves, (slots, *times), self._bounds, keep_curves
        )
        joined = packed.tobytes()
        for key, old, (start, stop) in zip(slot_of, before, pairwise(offsets.tolist()), strict=True):
            state = joined[start:stop]
            if state != old:
                self._states[key] = state
                self._unsaved.add(key)
        return merged

    def load(self, snapshots: Mapping[bytes, bytes]) -> None:
        """Take in saved states. Raises BrokerError for one that is damaged or of an unknown format."""
        self._states.update(zip(snapshots, read_states(list(snapshots.values())), strict=True))

    def forget(self, object_ids: Iterable[bytes]) -> None:
        for key in object_ids:
            self._states.pop(key, None)
            self._unsaved.discard(key)

    def unsaved(self) -> list[bytes]:
        """The objects that have changed since `save` last gave them."""
        return list(self._unsaved)

    def mark_unsaved(self, object_ids: Iterable[bytes]) -> None:
        self._unsaved.update(object_ids)

    def save(self, object_ids: list[bytes]) -> list[bytes | None]:
        """The snapshots of these objects, which then count as saved. None for one that is gone."""
        self._unsaved.difference_update(object_ids)
        return list(map(self._states.get, object_ids))

    def save_clock(self) -> bytes:
        return self._clock.to_bytes()

    def load_clock(self, saved: bytes) -> None:
        self._clock.load(saved)

    def expire(self) -> list[bytes]:
        """Free the objects that have outlived their lifetime, and return their ids.

        Cheap enough to call after every batch. When it is called changes no result, since `merge`
        starts an overdue object afresh by itself.
        """
        mark, lifetime = self._clock.mark, self._bounds.lifetime_days
        if mark <= self._swept_at + lifetime / _SWEEPS_PER_LIFETIME:
            return []
        self._swept_at = mark
        touched = headers_of(list(self._states.values()))["touched"]
        # Version 1 of the clock took any date for a stamp, and an object stamped 2100 would never expire.
        ahead = (touched > mark + self._clock.reach) & (touched < np.inf)
        healed = mark + self._clock.bounded(touched[ahead] - mark)
        for key, stamp in zip(list(compress(self._states, ahead.tolist())), healed, strict=True):
            self._states[key] = with_touched(self._states[key], stamp)
            self._unsaved.add(key)
        expired = list(compress(self._states, (touched + lifetime < mark).tolist()))
        self.forget(expired)
        return expired

    def curve(self, object_id: bytes) -> Curves:
        """Every stored point of one object; `model_view` gives what a model sees. Raises KeyError."""
        return curve_of(self._states[object_id])

    def first_time(self, object_id: bytes, name: str, night: int | None = None) -> bool:
        """True the first time that this is asked for an object and a name, and for a night if one is given.

        Changes the object's state. That holds a name's latest nights, so any before those counts as asked.
        """
        state = self._states.get(object_id, NEW_OBJECT)
        flags, flag = flags_of(state), blake2b(name.encode(), digest_size=ID_BYTES).digest()
        if night is not None:
            mark = flag[_NIGHT_BYTES:]
            flag = mark + (night % 256**_NIGHT_BYTES).to_bytes(_NIGHT_BYTES, "big")
            nights = sorted(each for each in flags if each.startswith(mark))
            if len(nights) >= NIGHTS_REMEMBERED:
                if flag <= nights[0]:
                    return False
                flags.remove(nights[0])
        if flag in flags:
            return False
        self._states[object_id] = with_flags(state, [flag, *flags])
        self._unsaved.add(object_id)
        return True


def _merge(
    states: list[bytes],
    heads: Array,
    curves: Curves,
    slots_and_times: tuple[Array, ...],
    bounds: Bounds,
    keep: bool,
) -> tuple[Array, Array, Merged]:
    slots, marks, stamps = slots_and_times
    cells, now_ms = cells_of(curves.context), int(time.time() * 1000)
    arrivals = Arrivals(heads, curves.offsets, curves.points, cells, slots, marks, stamps, now_ms)
    joined = np.frombuffer(b"".join(states), np.uint8)
    packed, starts, summaries, spans, points, cells = merge_alerts(
        joined, len(states), arrivals, bounds, keep
    )
    return packed, starts, Merged(summaries, spans, points, np.frombuffer(cells, CONTEXT))


def merge_whole(curves: Curves, limits: Limits = DEFAULT_LIMITS) -> Merged:
    """What a store would give if each curve came in one alert, as a new object."""
    heads = np.zeros(curves.size, ALERT_HEADER)
    slots_and_times = (np.arange(curves.size), *np.zeros((2, curves.size)))
    return _merge([NEW_OBJECT] * curves.size, heads, curves, slots_and_times, _bounds(limits), True)[2]


def model_view(curves: Curves, selection: Selection = EVERYTHING) -> Curves:
    """Each curve as serving would show it to a model, however few its detections."""
    return select(merge_whole(curves), selection._replace(min_detections=0)).curves
