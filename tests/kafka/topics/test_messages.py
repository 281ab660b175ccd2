from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker.core.batch import concatenate_alerts
from broker.core.context import CONTEXT_1, TAGS
from broker.core.photometry import FORCED
from broker.curves import CurveStore, Limits
from broker.curves.clock import EventClock
from broker.errors import BrokerError
from broker.kafka.topics.messages import MAX_POINTS_PER_ALERT, Formats, partitions_of
from broker.portal.journal.entries import MAX_INTERNAL_BYTES
from broker.surveys import DES, LSST
from tests.synthetic import alerts_of, point

# Written once by format version 1. Every later release must still open them, so they are never rewritten.
GOLDEN = Path(__file__).parent / "golden"
FORMATS = Formats(DES)
POINTS = [point(60000.5, 1200.0, 50.0, band=1), point(60003.25, -80.0, 40.0, band=3, kind=FORCED, rank=6)]


def two_alerts():
    alerts = alerts_of(("SN1", 2**62 + 1, POINTS), ("Ω 2", 7, POINTS[:1]))
    alerts.heads["published_ms"], alerts.heads["received_ms"] = 1000, 2000
    alerts.curves.context[list(CONTEXT_1.names)] = (10.5, -20.25, 0.5, 0.125, 0.0625)
    return alerts


def as_lists(alerts):
    return [column.tobytes() for column in (alerts.heads, *alerts.curves)] + alerts.object_ids.tolist()


def test_a_routed_message_of_version_1_opens():
    assert as_lists(FORMATS.unpack_alerts((GOLDEN / "routed-1.bin").read_bytes())) == as_lists(two_alerts())


def test_a_snapshot_of_version_1_opens_and_goes_on():
    offset, state = FORMATS.unpack_snapshot((GOLDEN / "snapshot-1.bin").read_bytes())
    store = CurveStore()
    store.load({b"SN1": state})
    assert offset == 17
    assert store.curve(b"SN1").points.tolist() == POINTS
    assert store.curve(b"SN1").context[list(CONTEXT_1.names)].tolist() == [(10.5, -20.25, 0.5, 0.125, 0.0625)]
    assert not store.first_time(b"SN1", "young") and store.first_time(b"SN1", "old")
    again = alerts_of(("SN1", 2**62 + 1, POINTS), ("SN1", 9, [point(60005.0)]))
    assert store.merge(again).summaries[["revision", "reason"]].tolist() == [(1, 1), (2, 0)]


def test_a_checkpoint_of_version_1_opens():
    progress = FORMATS.unpack_progress((GOLDEN / "progress-1.bin").read_bytes())
    assert (progress.checkpoint, progress.position, progress.stopped) == (12, 17, True)
    clock = EventClock(400)
    clock.load(progress.clock)
    assert clock.mark == 60000.0


def test_an_object_keeps_its_partition_for_ever():
    # The first is CRC-32's published check value, 0xCBF43926.
    assert partitions_of([b"123456789", b"a"], 1000).tolist() == [0xCBF43926 % 1000, 0xE8B7BE43 % 1000]


def test_a_large_batch_is_split_in_order_under_the_size_limit():
    longest = [point(60000.0 + index) for index in range(MAX_POINTS_PER_ALERT)]
    small = [(f"SN{index}", index, POINTS) for index in range(9000)]
    alerts = alerts_of(("x" * 64, -1, longest), ("y", -2, longest), *small)
    alerts.curves.context["dec"][::3] = 1
    messages = list(FORMATS.pack_alerts(alerts))
    assert max(map(len, messages)) <= MAX_INTERNAL_BYTES
    assert as_lists(concatenate_alerts(list(map(FORMATS.unpack_alerts, messages)))) == as_lists(alerts)


def test_the_largest_snapshot_fits_in_a_message():
    most = 30_000
    store = CurveStore(Limits(most, most))
    store.merge(alerts_of(*(("SN", index, [point(60000.0 + index / 100)]) for index in range(most + 5))))
    assert len(FORMATS.snapshot_prefix(0) + store.snapshots[b"SN"]) < MAX_INTERNAL_BYTES


def test_another_version_or_survey_is_refused_with_the_way_out():
    (message,) = FORMATS.pack_alerts(two_alerts())
    with pytest.raises(BrokerError, match=r"format version 9.*Run the release that wrote it"):
        FORMATS.unpack_alerts(message[:2] + b"\x09" + message[3:])
    with pytest.raises(BrokerError, match=r"survey 'des', and the model is for 'lsst'.*another `name`"):
        Formats(LSST).unpack_alerts(message)


@given(st.data())
def test_a_damaged_message_is_refused_or_safe_to_merge(data):
    (message,) = FORMATS.pack_alerts(two_alerts())
    damaged = bytearray(message)
    damaged[data.draw(st.integers(0, len(message) - 1))] = data.draw(st.integers(0, 255))
    try:
        alerts = FORMATS.unpack_alerts(bytes(damaged[: data.draw(st.sampled_from([None, None, 10, 30, -1]))]))
    except BrokerError:
        return
    assert alerts.curves.lengths.tolist() == [2, 1] and np.all(alerts.curves.points["band"] < len(DES.bands))


def test_a_routed_message_with_a_field_of_a_later_release_opens_without_it():
    (message,) = FORMATS.pack_alerts(two_alerts())
    context = FORMATS.unpack_alerts(message.replace(TAGS[0].tobytes(), b"else")).curves.context
    assert np.isnan(context["ra"]).all() and context["dec"].tolist() == [-20.25] * 2
