"""The table of context fields, through every way in: alerts, tables, snapshots and routed messages."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker import Pipeline, classify
from broker.alerts import native
from broker.alerts.native import encode_native
from broker.core.context import CONTEXT_FIELDS
from broker.curves import CurveStore
from broker.files import table_light_curves
from broker.kafka.topics.messages import Formats
from broker.surveys import DES
from tests.alerts import made
from tests.synthetic import alerts_of, point

NAN = float("nan")
NAMES = ["ra", "dec", "redshift", "redshift_err", "mwebv"]
REPORTS = st.lists(
    st.tuples(
        st.sampled_from([60000.0, 60001.0, 60002.0]),
        st.sampled_from([NAN, -999.0, -10.0, 10.0, 361.0]),
        st.sampled_from([NAN, -999.0, 5.0, 6.0]),
        st.sampled_from([NAN, -9.0, 0.0, 0.125, 0.5]),
        st.sampled_from([NAN, 9.0, 0.25, 0.5]),
        st.sampled_from([NAN, 99.0, 0.25, 0.5]),
    ),
    min_size=1,
    max_size=6,
)


def payloads(reports):
    alerts = alerts_of(*(("a", number, [point(report[0])]) for number, report in enumerate(reports)))
    for name, values in zip(NAMES, np.transpose(reports)[1:], strict=True):
        alerts.curves.context[name] = values
    return encode_native(alerts, DES)


def reference(reports):
    def newest(column, low, high):
        values = [(-r[0], 350.0 if r[column] == -10 else r[column]) for r in reports]
        return min((pair for pair in values if low <= pair[1] <= high), default=(0, NAN))[1]

    redshifts = [(error if error <= 8 else np.inf, -mjd, z) for mjd, _, _, z, error, _ in reports if z >= 0]
    error, _, redshift = min(redshifts, default=(np.inf, 0, NAN))
    return [
        newest(1, 0, 360),
        newest(2, -90, 90),
        redshift,
        error if error < np.inf else NAN,
        newest(5, 0, 90),
    ]


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline("spcc")


@given(REPORTS, st.randoms())
def test_alerts_in_any_order_and_a_table_give_the_reference_context(pipeline, reports, random):
    store = CurveStore()
    for payload in random.sample(payloads(reports), len(reports)):
        store, before = CurveStore(), store
        store.load(before.snapshots)
        store.merge(pipeline.decode([payload]).alerts)
    table = pl.DataFrame(reports, ["mjd", *NAMES], orient="row")
    (read,) = table_light_curves(table.with_columns(id=1, band=pl.lit("g"), flux=9.0, flux_err=1.0), DES)
    for context in (store.curve(b"a").context, read.curves.context):
        np.testing.assert_array_equal(context[NAMES].tolist()[0], reference(reports))


def test_a_record_has_the_position_of_its_object_and_a_redshift_can_be_corrected_upwards():
    pipeline = Pipeline("spcc")
    reports = [(60000.0, 10.0, 5.0, 0.125, NAN, NAN), (60001.0, NAN, NAN, 0.5, NAN, NAN)]
    records = list(map(json.loads, pipeline.process(payloads(reports))))
    assert [(record["ra"], record["dec"]) for record in records] == [(10, 5), (10, 5)]
    assert pipeline.store.curve(b"a").context["redshift"] == 0.5


def test_metadata_overrides_a_redshift_together_with_its_error():
    curve = {"id": [1], "mjd": [60000.0], "band": ["g"], "flux": [9.0], "flux_err": [1.0]}
    own = pl.DataFrame(curve).with_columns(redshift=0.25, redshift_err=0.125, dec=3.0)
    metadata = pl.DataFrame({"id": [1], "redshift": [0.5]})
    (read,) = table_light_curves(own, DES, metadata)
    np.testing.assert_array_equal(read.curves.context[NAMES].tolist()[0], [NAN, 3, 0.5, NAN, NAN])
    assert classify(own, "spcc", metadata=metadata)["dec"].to_list() == [3]


def test_every_field_survives_an_alert_a_routed_message_a_snapshot_and_a_table(pipeline):
    values = {
        field.name: f"Ω {field.name}, a long text"[:24]
        if field.type == "string"
        else float(np.float32(np.mean(field.valid)))
        for field in CONTEXT_FIELDS
    }
    alerts = alerts_of(("a", 1, [point(60000.0)]), ("a", 2, [point(60001.0)]))
    for name, value in values.items():
        alerts.curves.context[name][0] = value.encode() if isinstance(value, str) else value
    (routed,) = Formats(DES).pack_alerts(pipeline.decode(encode_native(alerts, DES)).alerts)
    store, restored = CurveStore(), CurveStore()
    store.merge(Formats(DES).unpack_alerts(routed))
    restored.load(store.snapshots)
    assert restored.curve(b"a").context.tobytes() == alerts.curves.context[:1].tobytes()

    table = pl.DataFrame([{"id": 1, "mjd": 60000.0, "band": "g", "flux": 9.0, "flux_err": 1.0, **values}])
    (read,) = table_light_curves(table, DES)
    for field in CONTEXT_FIELDS:
        if field.columns:
            assert read.curves.context[field.name] == alerts.curves.context[field.name][0]


def test_native_alerts_of_the_first_schema_are_still_read(pipeline):
    schema = json.loads(native.schema())
    del schema["fields"][[field["name"] for field in schema["fields"]].index("points") + 1 :]
    points = [{"mjd": 60000.0, "band": "g", "flux": 9.0, "flux_err": 1.0}]
    body = made.bare(schema, {"survey": "des", "object_id": "a", "alert_id": 1, "dec": 3.0, "points": points})
    assert pipeline.decode([bytes.fromhex("c301bb5bd124e5a1ea1e") + body]).alerts.curves.context["dec"] == 3
