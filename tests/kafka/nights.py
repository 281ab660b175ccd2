"""Nights of ZTF packets for many objects, and an audit of what a deployment published of them.

Each object starts as a copy of one packet, images and all: a real one where SNBROKER_DATA is set. Its later
packets have new dates and magnitudes, and carry the last 30 days of its history, as ZTF's do.
"""

import io
import json
import os
import random
from collections import Counter, defaultdict
from functools import cache
from itertools import count, pairwise
from pathlib import Path

import fastavro

from broker import Pipeline
from tests.alerts import made
from tests.kafka.sky import Audit

MODEL = "ztf"
FIRST_JD, DAYS_BETWEEN_NIGHTS, HISTORY_DAYS = 2_460_700.7, 8, 30
VISITS = 2  # of each object in a night


class _Pattern:
    """A packet, and a quick way to write others in its schema."""

    def __init__(self, payload):
        reader = fastavro.reader(io.BytesIO(payload))
        self.alert, self._schema = next(reader), fastavro.parse_schema(reader.writer_schema)
        self._header = made.raw_container(reader.metadata["avro.schema"].encode())

    def packet(self, alert):
        data = made.bare(self._schema, alert)
        return b"".join([self._header, made.bare("long", 1), made.bare("bytes", data), made.SYNC])


def _patterns():
    """Those that are classified alone, so that no order of arrival skips one, and a few that are cut."""
    if data := os.environ.get("SNBROKER_DATA"):
        payloads = [path.read_bytes() for path in sorted(Path(data, "ztf_alerts/wire").glob("*.avro"))]
    else:
        history = [made.ztf_limit(59_990), made.ztf_source(59_996, magpsf=19.5)]
        payloads = [made.ztf_packet("ZTF26aaaaaaa", history, rb=rb) for rb in [0.9] * 10 + [0.1]]
    by_outcome = defaultdict(list)
    for payload in payloads:
        pipeline = Pipeline(_model(), "ztf")
        pipeline.process([payload])
        by_outcome[next(iter(pipeline.outcomes))].append(payload)
    classified = by_outcome["classified"]
    return list(map(_Pattern, classified + by_outcome["bogus"][: len(classified) // 10]))


@cache
def _model():
    return Pipeline(MODEL, "ztf").model


class _Source:
    def __init__(self, name, pattern, rng):
        self._pattern, self._fading = pattern, rng.uniform(-0.01, 0.03)
        alert = pattern.alert
        shift = FIRST_JD + rng.random() / 10 - alert["candidate"]["jd"]
        self._first = _shifted(alert["candidate"], shift)
        self._alert = alert | {"objectId": name}
        for name in ("prv_candidates", "fp_hists"):
            self._alert[name] = [_shifted(point, shift) for point in alert.get(name) or []]

    def observed(self, days, band, alert_id, rng):
        """The packet of a detection so long after the first."""
        first, alert = self._first, self._alert
        magnitude = first["magpsf"] + self._fading * days + rng.gauss(0, 0.05)
        candidate = first | {"jd": first["jd"] + days, "fid": band, "candid": alert_id, "magpsf": magnitude}
        for name in ("prv_candidates", "fp_hists") if days else ():
            alert[name] = [point for point in alert[name] if point["jd"] > candidate["jd"] - HISTORY_DAYS]
        packet = self._pattern.packet(alert | {"candid": alert_id, "candidate": candidate})
        alert["prv_candidates"].append(candidate)
        return packet


def _shifted(point, days):
    dates = ("jd", "jdstarthist", "jdendhist")
    return point | {name: point[name] + days for name in dates if point.get(name)}


class MadeNights:
    def __init__(self, objects, seed):
        self._random, patterns = random.Random(seed), _patterns()
        self._sources = [
            _Source(f"ZTF25{number:07}", self._random.choice(patterns), self._random)
            for number in range(objects)
        ]
        self._nights, self._alert_ids = count(), count(10**18 + 15_015_001, 10**8)
        self._reference, self._expected = Pipeline(_model(), "ztf"), []

    def next_night(self):
        """Its packets in time order."""
        start = next(self._nights) * DAYS_BETWEEN_NIGHTS
        payloads = [
            source.observed(start + visit / 10, 1 + visit % 2, next(self._alert_ids), self._random)
            for visit in range(VISITS)
            for source in self._sources
        ]
        self._expected += map(json.loads, self._reference.process(payloads))
        assert not self._reference.outcomes.keys() & {"unreadable", "too_few_detections"}
        return payloads

    def audit(self, records):
        """Against one pipeline that took every packet once and in order, away from Kafka."""
        wanted, found = (
            Counter((record["object_id"], record["alert_id"]) for record in each)
            for each in (self._expected, records)
        )
        right, last = (
            {record["object_id"]: _answer(record) for record in each} for each in (self._expected, records)
        )
        revisions = defaultdict(list)
        for record in records:
            revisions[record["object_id"]].append(record["revision"])
        return Audit(
            lost=(wanted - found).total(),
            repeated=(found - wanted).total(),
            out_of_order=sum(any(a >= b for a, b in pairwise(seen)) for seen in revisions.values()),
            wrong=sum(last.get(key) != answer for key, answer in right.items()),
        )


def _answer(record):
    return [record[name] for name in ("revision", "n_points", "n_detections", "last_mjd", "probabilities")]
