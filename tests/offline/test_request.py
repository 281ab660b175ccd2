import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from click.testing import CliRunner
from polars.testing import assert_frame_equal

from broker import InputError, Pipeline, classify
from broker.alerts.native import encode_native
from broker.cli import main
from broker.surveys import DES
from tests.alerts.made import ztf_packet
from tests.kafka.sky import Sky

SKY = Sky(objects=6)
PLACES = pl.DataFrame({"object_id": ["SN0", "SN1"], "ra": [10.0, 20.0], "dec": 5.0})
CONFIG = {
    "model": "spcc",
    "catalogues": [{"name": "hosts", "file": "hosts.csv", "radius_arcsec": 30, "redshift": "z"}],
    "filters": [
        {"name": "fading", "topic": "t", "where": "mag_rate > 0", "once": True},
        {"name": "hosted", "topic": "t", "where": "hosts_id == '=cmd'", "notify": ["${NOT_SET}"]},
    ],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SKY.table.join(PLACES, on="object_id", how="left").write_csv("curves.csv")
    (tmp_path / "hosts.csv").write_text("name,ra,dec,z\n=cmd,10,5.001,0.4\n")
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(CONFIG))


def command(*arguments):
    return CliRunner().invoke(main, ["classify", "curves.csv", *arguments], catch_exceptions=False)


def test_where_keeps_the_same_rows_in_python_on_the_command_line_and_in_a_pipeline():
    where = ["mag < 23 or p_Ia > 0.9", "band in (g, r)"]
    everything = classify("curves.csv", "spcc", every_epoch=True, explain=True)
    expected = everything.filter(
        (pl.col("mag") < 23) | (pl.col("p_Ia") > 0.9), pl.col("band").is_in(["g", "r"]), status="classified"
    )
    assert 0 < expected.height < everything.height / 2
    assert_frame_equal(classify("curves.csv", "spcc", every_epoch=True, explain=True, where=where), expected)
    result = command(
        "-m",
        "spcc",
        "--every-epoch",
        "--explain",
        "--where",
        where[0],
        "--where",
        where[1],
        "-o",
        "o.parquet",
    )
    assert f"Wrote {expected.height} of 120 rows" in result.stderr
    assert_frame_equal(pl.read_parquet("o.parquet"), expected)
    records = map(json.loads, Pipeline("spcc", where=where).process(SKY.payloads))
    assert sorted(record["mjd"] for record in records) == sorted(expected["mjd"])


def test_rows_that_were_not_classified_are_kept_only_when_asked_for():
    def statuses(where):
        return set(classify("curves.csv", "spcc", every_epoch=True, where=where)["status"])

    assert statuses("object_id == SN0") == {"classified"}
    assert statuses("reason is not null") == {"skipped"}


def test_nothing_passing_leaves_the_header():
    assert command("-m", "spcc", "--where", "mag < 5", "-o", "o.csv").exit_code == 0
    assert pl.read_csv("o.csv").is_empty() and "mag" in pl.read_csv("o.csv")


def test_a_catalogues_redshift_is_as_good_as_the_tables_own():
    matched = classify("curves.csv", config="config.yaml")
    given = classify("curves.csv", "spcc", metadata=pl.DataFrame({"object_id": ["SN0"], "redshift": [0.4]}))
    assert (
        matched.row(0, named=True).items()
        >= {"hosts_arcsec": 3.6, "hosts_id": "=cmd", "redshift": 0.4}.items()
    )
    assert_frame_equal(matched.select(given.columns), given)
    assert matched["p_Ia"][0] != classify("curves.csv", "spcc")["p_Ia"][0]


def test_a_configurations_filters_are_tried_with_their_once():
    table = classify("curves.csv", config="config.yaml", every_epoch=True)
    firsts = table.filter(pl.col("mag_rate") > 0).unique("object_id", keep="first", maintain_order=True)
    assert firsts.height == 6 and firsts["filters"][0] == "fading,hosted"
    assert_frame_equal(
        classify("curves.csv", config="config.yaml", every_epoch=True, filter="fading"), firsts
    )
    assert "filter fading: 6 passed" in command("-c", "config.yaml", "--every-epoch", "-o", "o.csv").stderr
    assert pl.read_csv("o.csv")["hosts_id"][0] == "'=cmd"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-m spcc --where mg<1 -o o.csv", "Did you mean 'mag'"),
        ("-m spcc --filter fading -o o.csv", "of a configuration"),
        ("-c config.yaml --filter faded -o o.csv", "Did you mean 'fading'"),
        ("-c config.yaml -o hosts.csv", "is an input"),
        ("-o o.csv", "Missing option '--model'"),
    ],
)
def test_mistakes(arguments, message):
    result = command(*arguments.split())
    assert result.exit_code == 2 and message in result.stderr


def test_a_filter_that_explains_does_so_on_files_too():
    explained = CONFIG["filters"][0] | {"explain": True}
    Path("config.yaml").write_text(yaml.safe_dump(CONFIG | {"filters": [explained]}))
    table = classify("curves.csv", config="config.yaml", filter="fading")
    assert table.height and table["why"].str.contains("rather than").all()
    assert "why" not in classify("curves.csv", config="config.yaml")


def test_a_catalogue_with_a_hyphen_in_its_name_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    hosts = {"name": "my-hosts", "file": "~/hosts.csv", "radius_arcsec": np.float64(30)}
    alerts = SKY.light_curves.epoch_alerts()
    alerts.curves.context["ra"], alerts.curves.context["dec"] = 10, 5
    pipeline = Pipeline("spcc", catalogues=hosts, where="my-hosts_arcsec < 4")
    assert json.loads(pipeline.process(encode_native(alerts, DES))[0])["my-hosts_arcsec"] == 3.6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filters: [{name: a, topic: a, where: [n_points in (1, 2, 3)]}]", "put it in quotes"),
        ("filters: [{name: a, topic: a, where: mag < 1, once: night}]", "true, false or nightly"),
        ("catalogues: [{name: a, file: hosts.csv, radius: 2}]", "Did you mean 'catalogues.radius_arcsec'"),
    ],
)
def test_mistakes_in_a_configuration(text, message):
    Path("config.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        classify("curves.csv", "spcc", config="config.yaml")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Pipeline("spcc", catalogues=["hosts.csv"]), "is a dict, such as"),
        (lambda: Pipeline("spcc", catalogues=[{"name": "a", "file": PLACES}]), "Save a table"),
        (lambda: Pipeline("spcc", more_models=[{"model": "spcc"}]), "A model is"),
        (lambda: Pipeline("spcc", more_models="plasticc"), "same survey"),
        (lambda: Pipeline("spcc", where="mg < 1"), "^Unknown field 'mg'"),
        (lambda: classify("curves.csv", "spcc", where=pl.col("mag") < 19), "`where` is a text"),
        (lambda: classify("curves.csv", config=CONFIG), "path of a YAML file"),
    ],
)
def test_mistakes_in_python(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_packets_for_a_pipeline_without_a_format_are_told_which_fits(caplog):
    assert Pipeline("ztf").process([ztf_packet()]) == []
    assert "It fits the format 'ztf'" in caplog.text


def test_more_models_answer_as_each_would_alone():
    names = "spcc", "spcc-compact"
    together = Pipeline(names[0], more_models=names[1:]).process(SKY.payloads)
    assert together == [record for name in names for record in Pipeline(name).process(SKY.payloads)]
    with pytest.raises(InputError, match="same survey"):
        Pipeline("spcc", more_models=["plasticc"])


def test_a_large_batch_gives_the_records_of_small_ones():
    sky = Sky(objects=60)
    alerts = sky.light_curves.epoch_alerts()
    alerts.curves.context["ra"], alerts.curves.context["dec"] = 10, np.linspace(4.98, 5.005, alerts.size)
    payloads = encode_native(alerts, DES)
    large, small = (Pipeline("spcc", catalogues=CONFIG["catalogues"]) for _ in range(2))
    records = large.process(payloads)
    assert records == [
        record for at in range(0, 1200, 100) for record in small.process(payloads[at : at + 100])
    ]
    assert [json.loads(records[at])["hosts_id"] for at in (0, -1)] == [None, "=cmd"]


def test_a_further_models_filter_is_tried_behind_the_main_models_cuts():
    shutil.copytree(Path(__file__).parents[1] / "scoring/golden/bundle-1", "narrow")
    shutil.copytree("narrow", "wide")
    manifest = json.loads(Path("wide/manifest.json").read_text())
    Path("wide/manifest.json").write_text(
        json.dumps(manifest | {"supernovae_only": False, "min_detections": 1})
    )
    Path("alert.avro").write_bytes(ztf_packet(isdiffpos="f"))
    every = {"name": "every", "topic": "t", "where": "n_points > 0", "model": "wide"}
    config = {"model": "narrow", "more_models": [{"model": "wide", "topic": "w"}], "filters": [every]}
    Path("config.yaml").write_text(yaml.safe_dump(config))
    assert classify("alert.avro", "wide")["status"].to_list() == ["classified"]
    assert classify("alert.avro", "wide", config="config.yaml")["reason"].to_list() == ["negative"]
    assert classify("alert.avro", config="config.yaml", filter="every").is_empty()
