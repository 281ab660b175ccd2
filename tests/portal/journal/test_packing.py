import numpy as np

from broker import history
from broker.core.batch import concatenate_alerts
from broker.portal.archive.objects import read_passes, read_points
from broker.portal.journal import packing
from tests.portal.rig import made_supernova
from tests.synthetic import alerts_of, point


def test_a_batch_too_large_for_one_message_arrives_whole(make_rig, monkeypatch):
    monkeypatch.setattr(packing, "MAX_INTERNAL_BYTES", 5000)
    rig = make_rig(
        filters=[{"name": "late", "topic": "late", "where": "revision in (9, 12)", "explain": True}]
    )
    rig.take(concatenate_alerts([made_supernova(f"SN{n}", n) for n in range(30)]))
    assert len(rig.journal) > 20 and max(len(each.value) for each in rig.journal) <= 5000
    for name in ("SN0", "SN17", "SN29"):
        assert history(name, rig.path).to_dicts() == [
            each for each in rig.records() if each["object_id"] == name
        ]
        first, last = (each for each in rig.records("late") if each["object_id"] == name)
        with rig.database.reading() as connection:
            assert len(read_points(connection, name)) == 12
            assert read_passes(connection, name) == [
                {"filter": "late", "first_mjd": first["mjd"], "last_mjd": last["mjd"], "count": 2}
                | {field: last[field] for field in ("explanation", "why")}
            ]


def test_alerts_that_repeat_their_history_cost_no_more_as_the_curve_grows(make_rig):
    rig, points, sizes = make_rig(), [point(60000 + day) for day in range(300)], []
    for length in range(1, len(points)):
        before = len(rig.journal)
        rig.score(alerts_of(("SN", length, points[:length])))
        sizes.append(sum(len(each.value) for each in rig.journal[before:]))
    assert np.ptp(sizes[1:]) < 22
