"""The pipeline that snbroker is measured against: the best of off-the-shelf parts, batched, on one thread.

fastavro with cached schemas that leave out what is not needed, a dict of curves, the Rust `light-curve`
package for 15 statistics a band, XGBoost's `inplace_predict` on 400 trees of depth 6, and JSON by msgspec.
"""

import io
import json
from functools import cache, partial
from itertools import repeat

import fastavro
import light_curve as lc
import msgspec
import numpy as np
import xgboost

from broker.core.resources import SCHEMAS
from tests.benchmarks.timing import best_cpu_seconds

N_TREES, DEPTH = 400, 6
STATISTICS = lc.Extractor(
    lc.Amplitude(), lc.BeyondNStd(1), lc.InterPercentileRange(0.25), lc.Kurtosis(), lc.LinearTrend(),
    lc.MagnitudePercentageRatio(0.4, 0.05), lc.MaximumSlope(), lc.MedianAbsoluteDeviation(),
    lc.MedianBufferRangePercentage(0.1), lc.PercentAmplitude(), lc.Skew(), lc.StandardDeviation(),
    lc.WeightedMean(),
)  # fmt: skip
assert len(STATISTICS.names) == 15
_SINGLE_OBJECT_HEADER, _SYNC = 10, 16
USED = {
    "objectId",
    "candid",
    "candidate",
    "prv_candidates",
    "jd",
    "fid",
    "magpsf",
    "sigmapsf",
    "isdiffpos",
    "band",
    "diaSource",
    "prvDiaSources",
    "prvDiaForcedSources",
    "diaObjectId",
    "diaSourceId",
    "midpointMjdTai",
    "psfFlux",
    "psfFluxErr",
}


@cache
def booster(n_features, n_classes):
    """Trees of the stated size. What they predict does not matter, so they are grown on noise."""
    rng = np.random.default_rng(0)
    rows = xgboost.DMatrix(rng.normal(size=(4000, n_features)), rng.integers(n_classes, size=4000))
    params = {"max_depth": DEPTH, "eta": 0.03, "nthread": 1, "max_bin": 32, "colsample_bytree": 0.3}
    if n_classes == 2:
        return xgboost.train({**params, "objective": "binary:logistic"}, rows, N_TREES)
    params |= {"objective": "multi:softprob", "num_class": n_classes}
    return xgboost.train(params, rows, round(N_TREES / n_classes))


def projected(schema):
    """The schema without the fields that nothing reads. fastavro then skips their values."""
    if isinstance(schema, list):
        return list(map(projected, schema))
    if isinstance(schema, dict) and schema["type"] == "array":
        return schema | {"items": projected(schema["items"])}
    if isinstance(schema, dict) and schema["type"] == "record":
        fields = [
            field | {"type": projected(field["type"])} for field in schema["fields"] if field["name"] in USED
        ]
        return schema | {"fields": fields}
    return schema


def quickest_schemas(text, record):
    """The writer's and the reader's. Matching two has a cost, which for some outweighs the skipping."""
    whole, needed = map(fastavro.parse_schema, (json.loads(text), projected(json.loads(text))))

    def read(reader_schema):
        return fastavro.schemaless_reader(io.BytesIO(record), whole, reader_schema)

    skipping, reading = best_cpu_seconds(partial(read, needed), partial(read, None), rounds=5)
    return whole, needed if skipping < reading else None


class Band:
    """Growing arrays of one band. A view that was handed out stays as it was."""

    __slots__ = ("columns", "last", "seen", "view")

    def __init__(self):
        self.columns, self.seen, self.last = np.empty((3, 32)), set(), -np.inf
        self.view = tuple(self.columns[:, :0])

    def add(self, points):
        start, ordered = len(self.seen), True
        for point in points:
            if point[0] not in self.seen:
                count = len(self.seen)
                if count == self.columns.shape[1]:
                    self.columns = np.hstack([self.columns, self.columns])
                self.columns[:, count] = point
                self.seen.add(point[0])
                ordered, self.last = ordered and point[0] > self.last, max(self.last, point[0])
        count = len(self.seen)
        if not ordered:
            self.columns = self.columns.copy()
            self.columns[:, :count] = self.columns[:, self.columns[0, :count].argsort()]
        if count > start:
            self.view = (self.columns[0, :count], self.columns[1, :count], self.columns[2, :count])


class Baseline:
    def __init__(self, format, bands, n_classes=2, schemas=None):
        self._read = getattr(self, f"_read_{format}")
        self._bands, self._schema_folder = tuple(bands), schemas
        self._classes = [f"class {index}" for index in range(n_classes)]
        self._booster = booster(len(bands) * len(STATISTICS.names), n_classes)
        self._curves, self._schemas = {}, {}
        self._encode = msgspec.json.Encoder().encode

    def forget(self):
        self._curves = {}

    def process(self, payloads, keys=None):
        """`keys` are Fink's schemas."""
        messages = zip(payloads, keys or repeat(None), strict=False)
        return self.score([alert for message in messages for alert in self._read(*message)])

    def score(self, alerts):
        """Alerts are (object id, alert id, mjd, {band: [(mjd, flux, flux_err), ...]})."""
        if not alerts:
            return []
        views = []
        for object_id, _, _, points in alerts:
            curve = self._curves.get(object_id)
            if curve is None:
                curve = self._curves[object_id] = {band: Band() for band in self._bands}
            for band, new in points.items():
                if band in curve:
                    curve[band].add(new)
            views += [band.view for band in curve.values()]
        features = STATISTICS.many(views, fill_value=np.nan, sorted=True, check=False, n_jobs=1)
        scores = self._booster.inplace_predict(features.clip(-1e30, 1e30).reshape(len(alerts), -1))
        if scores.ndim == 1:
            scores = np.column_stack([1 - scores, scores])
        return [
            self._encode(
                {
                    "object_id": str(object_id),
                    "alert_id": str(alert_id),
                    "mjd": mjd,
                    "probabilities": dict(zip(self._classes, row, strict=False)),
                }
            )
            for (object_id, alert_id, mjd, _), row in zip(alerts, scores.tolist(), strict=True)
        ]

    def _records(self, payload, key):
        """Those of Fink's message, a Confluent frame or a container. Each schema is parsed only once."""
        stream, count = io.BytesIO(payload), 1
        if not key and payload[0] == 0:
            key = int.from_bytes(stream.read(5))
        elif not key:
            key = payload[: payload.find(payload[-_SYNC:])]
            stream.seek(len(key) + _SYNC)
            count, _ = (fastavro.schemaless_reader(stream, "long", None) for _ in range(2))
        if key not in self._schemas:
            self._schemas[key] = quickest_schemas(self._schema_text(key, payload), payload[stream.tell() :])
        return [fastavro.schemaless_reader(stream, *self._schemas[key]) for _ in range(count)]

    def _schema_text(self, key, payload):
        if isinstance(key, int):
            return (self._schema_folder / f"{key}.avsc").read_text()
        return (
            fastavro.reader(io.BytesIO(payload)).metadata["avro.schema"] if payload.startswith(key) else key
        )

    def _read_ztf(self, payload, key):
        for alert in self._records(payload, key):
            points, trigger = {}, alert["candidate"]
            for row in [*(alert["prv_candidates"] or ()), trigger]:
                if row["magpsf"] is not None:
                    flux = 10 ** (-0.4 * (row["magpsf"] - 31.4))
                    signed = flux if row["isdiffpos"] in ("t", "1") else -flux
                    point = (row["jd"] - 2400000.5, signed, 0.921 * flux * row["sigmapsf"])
                    points.setdefault("gri"[row["fid"] - 1], []).append(point)
            yield alert["objectId"], trigger["candid"], trigger["jd"] - 2400000.5, points

    def _read_babamul(self, payload, key):
        for alert in self._records(payload, key):
            points = {}
            for row in alert["prv_candidates"]:
                point = (row["jd"] - 2400000.5, row["psfFlux"], row["psfFluxErr"])
                points.setdefault(row["band"], []).append(point)
            yield alert["objectId"], alert["candid"], alert["candidate"]["jd"] - 2400000.5, points

    def _read_rubin(self, payload, key):
        for alert in self._records(payload, key):
            points, trigger = {}, alert["diaSource"]
            for row in [*(alert["prvDiaSources"] or ()), trigger, *(alert["prvDiaForcedSources"] or ())]:
                if row["psfFlux"] is not None and row["psfFluxErr"] is not None:
                    point = (row["midpointMjdTai"], row["psfFlux"], row["psfFluxErr"])
                    points.setdefault(row["band"], []).append(point)
            yield trigger["diaObjectId"], trigger["diaSourceId"], trigger["midpointMjdTai"], points

    def _read_native(self, payload, _):
        if "native" not in self._schemas:
            self._schemas["native"] = fastavro.parse_schema(json.loads((SCHEMAS / "alert.avsc").read_text()))
        stream = io.BytesIO(payload[_SINGLE_OBJECT_HEADER:])
        alert = fastavro.schemaless_reader(stream, self._schemas["native"], None)
        points = {}
        for row in alert["points"]:
            points.setdefault(row["band"], []).append((row["mjd"], row["flux"], row["flux_err"]))
        return [(alert["object_id"], alert["alert_id"], alert["mjd"], points)]
