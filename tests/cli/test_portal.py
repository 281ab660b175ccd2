import json

import polars as pl
import pytest
from click.testing import CliRunner

from broker.cli import main
from broker.core.batch import concatenate_alerts
from tests.portal.rig import Rig, made_supernova


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rig")
    rig = Rig(folder, f"sqlite:///{folder}/archive.db")
    rig.take(
        concatenate_alerts([made_supernova(name, n, n, -30) for n, name in enumerate(["A", "B", "\x1b[2J"])])
    )
    return rig


def run(path, command, *arguments):
    return CliRunner().invoke(
        main, [command, "--config", str(path), *map(str, arguments)], catch_exceptions=False
    )


def test_targets_prints_a_table_and_says_what_it_left_out(rig):
    result = run(rig.path, "targets", "--where", "n_points > 2", "--sort", "-ra", "--limit", 2)
    heading, *rows = (line.split() for line in result.stdout.splitlines())
    assert heading[:4] == ["object_id", "class", "p", "mag"] and heading[-1] == "n_points"
    assert [row[0] for row in rows] == ["\\x1b[2J", "B"] and result.stderr.startswith("2 of 3 objects")


def test_a_sort_is_spelt_as_in_a_condition(rig):
    assert (
        run(rig.path, "targets", "--sort", "-Color").stdout
        == run(rig.path, "targets", "--sort", "-colour").stdout
        != ""
    )


@pytest.mark.parametrize("command", [["targets"], ["history", "A"]])
def test_an_output_does_not_replace_a_catalogue(rig, tmp_path, command):
    watch, config = tmp_path / "watch.csv", tmp_path / "config.yaml"
    watch.write_text("ra,dec\n1,2\n")
    config.write_text(f"{rig.path.read_text()}catalogues: [{{name: watch, file: {watch}}}]")
    assert "is an input" in run(config, *command, "--output", watch).stderr
    assert watch.read_text() == "ra,dec\n1,2\n"


def test_a_cone_takes_a_negative_declination_and_a_site_its_airmass(rig):
    result = run(
        rig.path, "targets", "--near", 1, "-30:00:00", 5, "--site", "-30.2,-70.7", "--night", "2026-09-20"
    )
    heading, row = result.stdout.splitlines()
    assert row.startswith("B ") and row[: heading.index("airmass") + 7].endswith(" 1.00")
    assert result.stderr.startswith("1 object up at -30.2,-70.7 from 2026-09-20 23:")


def test_history_as_jsonl_is_the_topic(rig, tmp_path):
    run(rig.path, "history", "A", "--output", tmp_path / "a.jsonl")
    published = [each for each in map(json.loads, rig.topics["classifications"]) if each["object_id"] == "A"]
    assert list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())) == published
    assert len(run(rig.path, "history", "A").stdout.splitlines()) == len(published) + 1


@pytest.mark.parametrize(("name", "read"), [("t.csv", pl.read_csv), ("t.parquet", pl.read_parquet)])
@pytest.mark.parametrize(("where", "rows"), [("ra < 1.5", 2), ("ra > 5", 0)])
def test_targets_writes_files(rig, tmp_path, name, read, where, rows):
    assert run(rig.path, "targets", "--where", where, "--output", tmp_path / name).exit_code == 0
    table = read(tmp_path / name)
    assert len(table) == rows and "p_Ia" in table


def test_no_match_prints_only_the_heading(rig):
    result = run(rig.path, "targets", "--where", "ra > 5")
    assert (len(result.stdout.splitlines()), result.stderr) == (1, "0 objects\n")


def test_a_missing_archive_is_named_and_not_made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yaml").write_text("name: night")
    result = run("c.yaml", "targets")
    assert result.exit_code == 1 and f"no archive at {tmp_path}/night.db" in result.stderr
    assert not (tmp_path / "night.db").exists()
