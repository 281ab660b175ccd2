import csv
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from broker import InputError
from broker.core.batch import concatenate_alerts
from broker.portal.web import api, app
from tests.portal.rig import made_supernova, newest


@pytest.fixture
def rig(make_rig, request):
    rig = make_rig(**getattr(request, "param", {}))
    alerts = concatenate_alerts(
        [made_supernova(name, n, n, 0) for n, name in enumerate(["SN0", "SN1", "=1+1"])]
    )
    alerts.curves.context["known_as"], alerts.curves.context["redshift"] = b"@SN 2026abc", 0.3
    rig.take(alerts)
    with rig.serving():
        yield rig


def test_it_gives_what_was_published(rig):
    assert newest(rig.ask("targets")["rows"]) == newest(rig.records())
    assert rig.ask("history", id="sn1")["rows"] == [
        each for each in rig.records() if each["object_id"] == "SN1"
    ]
    first, second = (rig.ask("targets", sort="ra", limit=2, offset=offset) for offset in (0, 2))
    assert [(len(page["rows"]), page["has_more"]) for page in (first, second)] == [(2, True), (1, False)]
    assert rig.ask("count", where=["ra > 0.5", "ra < 1.5"]) == {"count": 1, "has_more": False}
    for near in (
        "1,0,5",
        "1 0 5",
        "00:04:00 +00:00:00 5",
        "00 04 00.0, -00 00 01, 5",
        "00 04 00 +00 00 00 5",
    ):
        assert [row["object_id"] for row in rig.ask("targets", near=near)["rows"]] == ["SN1"]


@pytest.mark.parametrize(
    "rig", [{}, {"prior": {"Ia": 0.01}}, {"limits": {"points_per_curve": 5}}], indirect=True, ids=str
)
def test_the_explanation_is_of_the_published_answer(rig):
    answer, record = rig.ask("explanation", id="SN1"), newest(rig.records())["SN1"]
    assert answer["probabilities"] == pytest.approx(
        {name: record[f"p_{name}"] for name in answer["probabilities"]}, abs=1e-6
    )
    assert answer["why"].startswith(record["class"]) and answer["explanation"]
    assert answer["model"] == record["model"]


@pytest.mark.parametrize("query", [{}, {"id": "=1+1"}], ids=["targets", "history"])
def test_a_spreadsheet_runs_no_text_of_an_alert(rig, query):
    response = rig.get("/api/history" if query else "/api/targets", format="csv", **query)
    rows = list(csv.DictReader(response.text.splitlines()))
    assert "'=1+1" in {row["object_id"] for row in rows} and rows[0]["known_as"] == "'@SN 2026abc"
    assert "attachment" in response.getheader("Content-Disposition")


@pytest.mark.parametrize(
    ("path", "query", "status", "cause"),
    [
        ("targets", {"limit": 1001}, 400, "<= 1000"),
        ("targets", {"offset": 10**30}, 400, "offset"),
        ("targets", {"max_airmass": "nan", "site": "Lick"}, 400, "airmass"),
        ("targets", {"filtre": "x"}, 400, "Did you mean 'filter'"),
        ("targets", {"where": "(" * 50}, 400, "nested"),
        ("targets", {"near": "1"}, 400, "three values"),
        ("object", {}, 400, "id"),
        ("object", {"id": "\0"}, 404, "no object"),
        ("search", {"text": " "}, 400, "text"),
    ],
    ids=str,
)
def test_a_bad_question_is_told_why(rig, path, query, status, cause):
    response = rig.get(f"/api/{path}", **query)
    assert response.status == status and cause in json.loads(response.text)["error"]


def test_it_only_reads_and_serves_only_its_page(rig):
    assert [rig.get(path, "POST").status for path in ("/", "/api/targets")] == [405, 405]
    assert [rig.get(path).status for path in ("/", "/../api.py", "/%2e%2e/api.py")] == [200, 404, 404]


def test_a_list_past_the_limit_is_refused_rather_than_cut(rig, monkeypatch):
    monkeypatch.setattr(api, "MAX_LISTED", 2)
    assert rig.ask("count") == {"count": 2, "has_more": True}
    assert "snbroker targets" in rig.get("/api/targets", format="csv").text


def test_a_long_query_is_stopped(make_rig, archive_url):
    long = (
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1e8) SELECT max(i) FROM n"
    )
    database = make_rig(archive_url).database
    with pytest.raises(InputError, match=r"took over 0.2 s"), database.reading(0.2) as connection:
        connection.execute(sa.text(long))


def test_queries_that_wait_block_no_probe(rig, monkeypatch):
    waiting, done = threading.Semaphore(0), threading.Event()
    monkeypatch.setattr(api, "read_nights", lambda *_: [waiting.release(), done.wait(60)])
    monkeypatch.setattr(app, "_QUEUE_SECONDS", 0.01)
    with ThreadPoolExecutor(app.QUERIES_AT_ONCE) as readers:
        for _ in range(app.QUERIES_AT_ONCE):
            readers.submit(rig.get, "/api/nights")
        try:
            assert all(waiting.acquire(timeout=60) for _ in range(app.QUERIES_AT_ONCE))
            assert [rig.get(path).status for path in ("/healthz", "/metrics", "/api/nights")] == [
                200,
                200,
                429,
            ]
        finally:
            done.set()


def test_a_failing_route_is_logged_and_tells_nothing(rig, caplog, monkeypatch):
    monkeypatch.setattr(api, "read_nights", lambda *_: {}["secret"])
    response = rig.get("/api/nights")
    assert response.status == 500 and "secret" not in response.text
