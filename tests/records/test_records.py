import io
import json
from pathlib import Path
from types import SimpleNamespace

import fastavro
import numpy as np
import pytest

from broker.core.batch import SUMMARY, Matches, Reason, Records, Scores
from broker.core.resources import SCHEMAS
from broker.errors import InputError
from broker.records import OUTPUT_FORMATS, Filter, Matcher, make_encoder
from broker.records.fields import record_fields
from broker.records.table import record_table
from broker.scoring.forecast import no_forecast
from broker.surveys import ZTF
from tests.synthetic import alerts_of, point

MODEL = SimpleNamespace(label="toy@0123", classes=("Ia", "II", "IIn", "Ib/c ?"), survey=ZTF)
CATALOGUES = [SimpleNamespace(name="watch", has_ids=True), SimpleNamespace(name="hosts", has_ids=False)]
BIG_ID, ODD_NAME = 2**63 - 1, '<b>"é"\n'
DRIVER = {"feature": "rise", "value": None, "unit": "d", "meaning": "Rise time", "contribution": 0.5}
FIRST = {
    "object_id": ODD_NAME,
    "alert_id": str(BIG_ID),
    "mjd": 60003.0,
    "last_mjd": 60004.0,
    "revision": 3,
    "status": "classified",
    "reason": None,
    "class": "Ia",
    "probabilities": {"Ia": 0.8, "II": 0.1, "IIn": 0.06, "Ib/c ?": 0.04},
    "n_points": 5,
    "n_detections": 2,
    "age_days": 4.0,
    "ra": None,
    "dec": None,
    "novelty": 0.25,
    "model": "toy@0123",
    "peak_mjd": 60010.5,
    "peak_mjd_err": 2.0,
    "peak_mag": 18.25,
    "peak_mag_err": 0.125,
    "phase_days": -6.5,
    "mag": 19.0,
    "mag_err": 0.1,
    "band": "r",
    "mag_rate": -0.2,
    "colour": 0.0,
    "last_limit_mjd": 59999.0,
    "last_limit_mag": 20.5,
    "gal_lat": None,
    "mwebv": None,
    "redshift": 0.05,
    "host_arcsec": None,
    "star_score": None,
    "known_as": "SN é",
    "known_type": None,
}


@pytest.fixture
def records():
    alerts = alerts_of(
        (ODD_NAME, BIG_ID, [point(60003.0)]), ("b", 2, [point(60005.0)]), ("c", 3, [point(60020.0)])
    )
    alerts.curves.context["dec"][2] = -40
    alerts.heads["published_ms"] = 1000
    summaries = [(60004, 4, 3, 5, 2, 0), (np.nan, np.nan, 0, 0, 0, Reason.BOGUS), (60020, 12, 1, 9, 9, 0)]
    probabilities = np.array([[0.8, 0.1, 0.06, 0.04], [0.1, 0.9, 0, 0]], np.float32)
    scores = Scores(
        probabilities, np.array([0.25, 0.5], np.float32), np.zeros((2, 1), np.float32), no_forecast(2)
    )
    scores.peak[0] = 60010.5, 2, 18.25, 0.125
    context, appearance = alerts.curves.context, np.full((9, 3), np.nan)
    context["redshift"][0], context["known_as"][0] = np.float32(0.05), "SN é".encode()
    appearance[:7, 0] = 19, 0.1, 1, -0.2, 0, 59999, 20.5
    return Records(alerts, context, np.array(summaries, SUMMARY), np.array([0, 2]), scores, appearance)


@pytest.fixture
def matched(records):
    watch = Matches(np.array([1.5, np.nan, np.nan]), np.array([b"M 31", b"", b""]))
    return records._replace(matches=(watch, Matches(np.array([20.0, 1, np.nan]), np.zeros(3, "S1"))))


def read_avro(message, schema_path):
    return fastavro.schemaless_reader(io.BytesIO(message), json.loads(schema_path.read_text()), None)


def test_json(records):
    first, second = map(json.loads, make_encoder("json", MODEL)(records))
    assert first == FIRST
    assert (second["object_id"], second["class"], second["dec"]) == ("c", "II", -40)
    assert second["peak_mjd"] is second["phase_days"] is None


@pytest.mark.parametrize("explanation", [None, [DRIVER]])
def test_avro_holds_what_json_does(records, explanation):
    explanations = explanation and {"explanation": [explanation] * 2, "why": ["Because. " * 100] * 2}
    message = make_encoder("avro", MODEL)(records, explanations)[0]
    added = {"explanation": explanation, "why": explanation and "Because. " * 100, "matches": None}
    assert read_avro(message, SCHEMAS / "classification.avsc") == FIRST | added
    assert json.loads(make_encoder("json", MODEL)(records, explanations)[0]).get("explanation") == explanation


@pytest.mark.parametrize("explanation", [None, [DRIVER]])
def test_a_reader_with_the_first_releases_schema_reads_every_field_that_it_knows(matched, explanation):
    explanations = explanation and {"explanation": [explanation] * 2, "why": ["Because."] * 2}
    message = make_encoder("avro", MODEL, CATALOGUES)(matched, explanations)[0]
    read = read_avro(message, Path(__file__).with_name("golden") / "classification-1.avsc")
    assert read == dict(list(FIRST.items())[:16], explanation=explanation)


def test_catalogue_fields_in_every_form(matched):
    flat = {"watch_arcsec": 1.5, "watch_id": "M 31", "hosts_arcsec": 20}
    first, second = map(json.loads, make_encoder("json", MODEL, CATALOGUES)(matched))
    assert first == FIRST | flat
    assert second.items() >= dict.fromkeys(flat).items()
    assert record_table(matched, MODEL, CATALOGUES).row(0, named=True).items() >= flat.items()
    messages = make_encoder("avro", MODEL, CATALOGUES)(matched)
    assert [read_avro(message, SCHEMAS / "classification.avsc")["matches"] for message in messages] == [
        {"watch": {"arcsec": 1.5, "id": "M 31"}, "hosts": {"arcsec": 20, "id": None}},
        {},
    ]


@pytest.mark.parametrize("seed", range(3))
def test_avro_is_byte_for_byte_what_a_library_writes(records, seed):
    rng, schema = np.random.default_rng(seed), json.loads((SCHEMAS / "classification.avsc").read_text())
    many = records.pick(rng.integers(2, size=50))
    many = many._replace(
        alerts=many.alerts._replace(object_ids=np.array([b"\xff" * n for n in range(15, 65)]))
    )
    many.appearance[3:] = np.where(rng.random((6, 50)) < 0.5, np.nan, rng.normal(size=(6, 50)))
    many.summaries["revision"] = rng.integers(2**32, size=50)
    for message, text in zip(*(make_encoder(name, MODEL)(many) for name in ("avro", "json")), strict=True):
        fastavro.schemaless_writer(expected := io.BytesIO(), schema, json.loads(text))
        assert message == expected.getvalue()


def test_elasticc_adds_up_classes_of_one_taxonomy_id(records):
    reply = read_avro(make_encoder("elasticc", MODEL)(records)[0], SCHEMAS / "elasticc_classification.avsc")
    found = {entry["classId"]: entry["probability"] for entry in reply["classifications"]}
    assert found == pytest.approx({2222: 0.8, 2224: 0.16, 100: 0.04})
    assert (reply["alertId"], reply["elasticcPublishTimestamp"].timestamp()) == (BIG_ID, 1)


def test_elasticc_reads_with_the_upstream_schema(records, data):
    message = make_encoder("elasticc", MODEL)(records)[0]
    upstream = data / "elasticc/schemas/elasticc.v0_9_1.brokerClassification.avsc"
    assert read_avro(message, upstream) == read_avro(message, SCHEMAS / "elasticc_classification.avsc")


@pytest.mark.parametrize("output_format", OUTPUT_FORMATS)
def test_picked_records_encode_the_same(records, output_format):
    encode = make_encoder(output_format, MODEL)
    assert encode(records.pick(np.array([1]))) == encode(records)[1:]
    assert encode(records.pick(np.array([], int))) == []


def test_table_never_writes_zero_for_not_scored(records):
    first, skipped, _ = record_table(records, MODEL).to_dicts()
    flat = {f"p_{name}": value for name, value in FIRST["probabilities"].items()}
    assert first | {"probabilities": FIRST["probabilities"]} == FIRST | flat
    assert [skipped[name] for name in ("status", "reason", "class", "p_Ia")] == [
        "skipped",
        "bogus",
        None,
        None,
    ]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("p_Ia >= 0.8", [0]),
        ("p_Ia > 0.8", []),  # as the record shows it, though the float32 is a little more
        (("class != Ia", "age_days<20"), [1]),
        ("class == 'II' and n_detections > 9", []),
        ("dec > -50", [1]),
        ("dec != 0", [1]),
        ("dec is null or p_II > 0.5", [0, 1]),
        ("band not in (g, i)", [0]),
        ("known_as == SN é", [0]),
        (f"alert_id == {BIG_ID}", [0]),
        ("object_id in (b, c)", [1]),
        ("watch_id == M 31 and hosts_arcsec < 30", [0]),
        ("watch_arcsec is null", [1]),
    ],
)
def test_filters(matched, where, expected):
    assert Matcher(Filter("f", "t", where), MODEL, record_fields(CATALOGUES))(matched).tolist() == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("p_1a > 0.8", "Did you mean 'p_Ia'"),
        ("band == V", "Unknown band"),
        ((), "at least one"),
    ],
)
def test_bad_filters_are_refused_by_name(where, message):
    with pytest.raises(InputError, match=f"Filter 'young'.*{message}"):
        Matcher(Filter("young", "t", where), MODEL)


def test_a_filter_never_shows_where_it_notifies():
    settings = Filter("f", "t", "mag < 19", notify="json://secret@localhost")
    assert "secret" not in repr(settings) and settings.notify_urls == ("json://secret@localhost",)


def test_a_class_name_that_cannot_be_a_key_is_refused():
    with pytest.raises(InputError, match="Rename a class"):
        make_encoder("json", SimpleNamespace(label="toy", classes=('"Ia"', "II")))
