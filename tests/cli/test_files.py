import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

from broker import Pipeline, classify, offline
from broker.alerts.native import encode_native
from broker.cli import main
from broker.files import table_light_curves
from broker.files.packets import read_packets
from broker.surveys import DES
from tests.alerts import made
from tests.alerts.made import ztf_packet
from tests.files.samples import observations

TABLE = observations(n_points=20)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("curves.csv")


@pytest.fixture
def packets(tmp_path):
    """A file for each observation, with the objects interleaved. Gives the rows of TABLE in that order."""
    (light_curves,) = table_light_curves(TABLE, DES)
    payloads, order = encode_native(light_curves.epoch_alerts(), DES), TABLE["mjd"].arg_sort()
    (tmp_path / "alerts").mkdir()
    for index, row in enumerate(order):
        (tmp_path / f"alerts/{index:03}.avro").write_bytes(payloads[row])
    return order


def run(command, status=0):
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_classify_writes_what_the_api_gives_in_each_format():
    expected = classify(TABLE, "spcc", every_epoch=True, explain=True)
    for suffix in ("csv", "jsonl", "parquet"):
        result = run(f"classify curves.csv --model spcc --every-epoch --explain --output out.{suffix}")
        assert "Wrote 60 rows" in result.stderr
    assert_frame_equal(pl.read_parquet("out.parquet"), expected)
    from_csv = pl.read_csv("out.csv", schema={**expected.schema, "explanation": pl.String})
    assert_frame_equal(
        from_csv.with_columns(pl.col("explanation").str.json_decode(expected["explanation"].dtype)), expected
    )
    records = pl.read_ndjson("out.jsonl")
    assert records["probabilities"].struct.field("Ia").equals(expected["p_Ia"])
    assert records["explanation"].to_list() == expected["explanation"].to_list()


def test_metadata_zero_point_and_standard_output():
    (hosts := pl.DataFrame({"object_id": ["12"], "redshift": [0.2]})).write_csv("hosts.csv")
    printed = run("classify curves.csv -m spcc --metadata hosts.csv --zero-point 26 -o -").stdout
    assert printed == classify(TABLE, "spcc", metadata=hosts, zero_point=26).write_csv()
    assert printed != classify(TABLE, "spcc", metadata=hosts).write_csv()


def test_packets_give_a_row_each_in_order_whatever_their_fate(tmp_path, packets, monkeypatch, caplog):
    monkeypatch.setattr(offline.alerts, "_PAYLOADS_PER_BATCH", 31)
    monkeypatch.setattr(offline.batches, "_THREADS", 3)
    (tmp_path / "alerts/009x.avro").write_bytes(b"garbled")
    (tmp_path / "alerts/999.avro").write_bytes((tmp_path / "alerts/000.avro").read_bytes())
    (tmp_path / "alerts/index.csv").write_text("file,type\n")
    run("classify alerts -m spcc --explain -o out.parquet")
    rows = pl.read_parquet("out.parquet")
    assert (rows.height, rows["status"][10], rows["status"][-1]) == (62, "invalid", "duplicate")
    assert "009x.avro" in caplog.text
    expected = classify(TABLE, "spcc", every_epoch=True, explain=True)[packets]
    assert_frame_equal(pl.concat([rows[:10], rows[11:-1]]), expected)


def test_features_of_light_curves_and_of_their_packets_agree(packets):
    run("features curves.csv --survey des --set compact16 --output curves.parquet")
    run("features alerts --survey des --set compact16 --output alerts.parquet")
    features = pl.read_parquet("curves.parquet")
    assert features.shape == (3, 17)
    spans = TABLE.group_by("object_id", maintain_order=True).agg(time_span=pl.max("mjd") - pl.min("mjd"))
    assert_frame_equal(features.select(spans.columns), spans, check_dtypes=False)
    assert_frame_equal(pl.read_parquet("alerts.parquet"), features)


def test_features_of_a_model_are_those_that_it_explains_by():
    run("features curves.csv --model spcc -o out.parquet")
    features = pl.read_parquet("out.parquet").row(0, named=True)
    for driver in classify(TABLE, "spcc", explain=True)["explanation"][0]:
        assert features[driver["feature"]] == pytest.approx(driver["value"], rel=1e-5)


def test_plot(tmp_path, packets):
    run("plot curves.csv -m spcc --object 007 -o a.png")
    run("plot alerts -m spcc --object 007 -o a.pdf")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("classify absent.csv -m spcc -o out.csv", "no such file"),
        ("classify curves.csv -m spc -o out.csv", "Did you mean 'spcc'"),
        ("classify curves.csv -m ztf -o out.csv", "not a band of the survey ztf"),
        ("classify curves.csv -m spcc -o out.txt", "must end in"),
        ("classify curves.csv -m spcc -o curves.csv", "is an input"),
        ("classify . -m spcc -o curves.csv", "is an input"),
        ("classify curves.csv -m spcc --metadata absent.csv -o out.csv", "no such file"),
        ("classify curves.csv alerts -m spcc -o out.csv", "one kind at a time"),
        ("classify alerts -m spcc --zero-point 25 -o out.csv", "are for light-curve files"),
        ("features curves.csv --survey des -o out.csv", "either --survey and --set"),
        ("features curves.csv --survey des --set shap -o out.csv", "Did you mean 'shape'"),
        ("plot curves.csv -m spcc -o out.png", "Choose one with --object"),
        ("plot curves.csv -m spcc --object 7 -o out.png", "None is '7'"),
        ("plot curves.csv -m spcc --object 12 -o out.csv", "must end in"),
    ],
)
def test_a_mistake_exits_with_2_and_changes_no_file(tmp_path, packets, command, cause):
    (tmp_path / "out.csv").write_text("old")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()}
    assert cause in run(command, status=2).stderr
    assert before == {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()}


def test_an_input_behind_a_link_to_a_folder_is_not_replaced(tmp_path):
    for name in ("given", "elsewhere"):
        (tmp_path / name).mkdir()
    TABLE.write_csv("elsewhere/curves.csv")
    (tmp_path / "given/link").symlink_to(tmp_path / "elsewhere")
    assert "is an input" in run("classify given -m spcc -o given/link/curves.csv", 2).stderr


def test_results_may_be_written_into_the_input_folder_again_and_again(tmp_path):
    for _ in range(2):
        run("classify . -m spcc -o out.csv")
        run("features . -m spcc -o features.csv")
    assert (tmp_path / "out.csv").read_text() == classify(TABLE, "spcc").write_csv()


def test_help_imports_nothing_heavy():
    code = "import sys, broker.cli.files; assert not {'numpy', 'polars', 'numba', 'rich'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("cuts", [True, False])
def test_real_packets_get_the_answers_of_the_stream(data, cuts):
    run(f"classify {data}/ztf_alerts -m ztf -o out.parquet" + " --no-cuts" * (not cuts))
    payloads, rows = list(read_packets([data / "ztf_alerts"])), pl.read_parquet("out.parquet")
    records = map(json.loads, Pipeline("ztf", "ztf", cuts, limits=offline.FILE_LIMITS).process(payloads))
    assert rows.height == len(payloads)
    assert rows.filter(status="classified").select("alert_id", "p_Ia").rows() == [
        (record["alert_id"], record["probabilities"]["Ia"]) for record in records
    ]


def test_files_without_ids_are_named_after_themselves(tmp_path):
    (tmp_path / "each/again").mkdir(parents=True)
    for (object_id,), rows in TABLE.partition_by("object_id", as_dict=True, include_key=False).items():
        rows.write_csv(f"each/{object_id}.csv")
    command = "classify each --model spcc --output out.parquet"
    run(command)
    assert_frame_equal(pl.read_parquet("out.parquet"), classify(TABLE, "spcc"))
    rows.write_csv("each/again/12.csv")
    assert "gives the id '12'" in run(f"{command} --ids-from-names", 2).stderr


def test_metadata_without_a_redshift_is_pointed_out(tmp_path, caplog):
    (tmp_path / "hosts.csv").write_text("object_id,z_helio\n12,0.1\n")
    run("classify curves.csv --metadata hosts.csv --model spcc --output out.csv")
    assert "hosts.csv has no column redshift" in caplog.text


def test_joined_containers_are_not_taken_for_one_damaged_alert(tmp_path):
    (tmp_path / "all.avro").write_bytes(ztf_packet() * 3)
    assert "several Avro files joined" in run("classify all.avro --model ztf --output out.csv", 2).stderr


def test_an_input_without_objects_cannot_be_drawn():
    TABLE.clear().write_csv("none.csv")
    assert "no object to draw" in run("plot none.csv --model spcc --output out.png", 2).stderr


def test_the_features_of_a_model_follow_its_cuts(tmp_path):
    for name, sign in (("up", "t"), ("down", "f")):
        (tmp_path / f"{name}.avro").write_bytes(made.ztf_packet(name, isdiffpos=sign))
    bundle = Path(__file__).parents[1] / "scoring/golden/bundle-1"
    for choice, ids in (
        (["--model", bundle], ["up"]),
        (["--survey", "ztf", "--set", "shape"], ["down", "up"]),
    ):
        result = CliRunner().invoke(main, list(map(str, ["features", tmp_path, *choice, "-o", "-"])))
        assert pl.read_csv(result.stdout_bytes)["object_id"].to_list() == ids


def test_only_a_model_of_the_real_sky_asks_for_the_unit_of_a_bare_flux():
    observations(bands="gr").write_csv("bare.csv")
    command = "classify bare.csv --output out.csv --model"
    assert "'flux' has no unit" in run(f"{command} ztf", 2).stderr
    run(f"{command} ztf --zero-point 27.5")
    run(f"{command} plasticc")
