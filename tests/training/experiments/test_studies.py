import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from broker.cli import main
from tests.training.made_up import labelled_set, observations, write_data_folder
from training.experiments import networks
from training.experiments.vicedomini2020 import TASKS, published

MANUAL = Path(__file__).parents[3] / "docs" / "papers.md"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_data_folder(tmp_path_factory.mktemp("data"))


def invoke(name, data, output, *options):
    return CliRunner().invoke(
        main, ["experiment", name, "--data", str(data), "--output", str(output), *options]
    )


def run(name, data, output, *options):
    """The results by part and name, and the report."""
    outcome = invoke(name, data, output, *options)
    assert outcome.exit_code == 0, outcome.output or outcome.exception
    rows = json.loads((output / "results.json").read_text())
    assert all(list(row) == ["part", "name", "ours", "paper"] and -1 <= row["ours"] <= 1 for row in rows)
    results = {(row["part"], row["name"]): row for row in rows}
    assert len(results) == len(rows)
    return results, (output / "report.html").read_text("utf-8")


def parts_of(results):
    return list(dict.fromkeys(part for part, _ in results))


def test_garg2026_in_its_tiny_form(folder, tmp_path):
    results, report = run("garg2026", folder, tmp_path, "--tiny")
    assert parts_of(results) == [
        "baseline",
        "feature-sets",
        "stability",
        "curves",
        "shap",
        "ablation",
        "robustness",
    ]
    baseline = {name: row for (part, name), row in results.items() if part == "baseline"}
    assert list(baseline) == ["f1", "pr_auc", "roc_auc", "accuracy", "precision", "recall"]
    assert baseline["f1"]["paper"] == 0.844
    assert baseline["roc_auc"]["ours"] > 0.9
    assert results["feature-sets", "16_features_f1"]["ours"] == baseline["f1"]["ours"]
    assert sum(row["ours"] for (part, _), row in results.items() if part == "shap") == pytest.approx(
        1, abs=1e-4
    )
    assert results["robustness", "shape_plasticc_one_season_pr_auc"]["paper"] is None
    assert "tiny form" in report
    assert set(re.findall(r'(?:src|href)="(\w+):', report)) == {"data"}


def test_vicedomini2020_in_its_tiny_form(folder, tmp_path):
    pytest.importorskip("torch", reason="the networks need the extra `neural`")
    results, _ = run("vicedomini2020", folder, tmp_path, "--tiny")
    assert parts_of(results) == ["negative-flux", "selection", *TASKS]
    for part in TASKS:
        ours, theirs = (results[part, f"{name}_accuracy"]["ours"] for name in ("shape", "forest"))
        assert results[part, "shape_lead"]["ours"] == pytest.approx(ours - theirs, abs=1e-5)
    assert results["spcc-ia-vs-ii", "forest_accuracy"]["paper"] == 0.96
    assert results["spcc-ia-vs-ii", "forest_accuracy"]["ours"] > 0.9
    # Every published figure finds its row. A barely trained network can leave a purity undefined.
    unmatched = [
        name for part in parts_of(results) for name in published(part) if (part, name) not in results
    ]
    assert [name for name in unmatched if "purity" not in name or "forest" in name] == []


def test_without_pytorch_the_report_says_what_is_missing(folder, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(networks, "available", lambda: False)
    results, report = run("vicedomini2020", folder, tmp_path, "--tiny", "--only", "ia-vs-slsn")
    assert {name.split("_")[0] for _, name in results} == {"forest", "shape"}
    assert "rows are left out" in report
    assert "[neural]" in caplog.text


def test_only_keeps_the_other_parts_of_the_same_run_and_repeats_itself(folder, tmp_path):
    first, _ = run("garg2026", folder, tmp_path, "--tiny", "--only", "stability")
    both, report = run("garg2026", folder, tmp_path, "--tiny", "--only", "baseline")
    assert parts_of(both) == ["baseline", "stability"]
    assert first.items() <= both.items()
    assert "Parts not run on this data: feature-sets, curves, shap, ablation, robustness." in report
    assert run("garg2026", folder, tmp_path, "--tiny", "--only", "stability")[0] == both

    in_full, _ = run("garg2026", folder, tmp_path, "--only", "baseline")
    assert parts_of(in_full) == ["baseline"]


def test_mistakes_are_named(folder, tmp_path):
    unknown = invoke("garg2026", folder, tmp_path, "--only", "ablations")
    assert (unknown.exit_code, "Did you mean 'ablation'" in unknown.output) == (2, True)
    no_data = invoke("garg2026", tmp_path, tmp_path / "out")
    assert (no_data.exit_code, "has no folder spcc/" in no_data.output) == (2, True)


def test_the_papers_headline_figures_come_back(data, tmp_path):
    results, _ = run("garg2026", data, tmp_path, "--only", "baseline")
    for (_, name), row in results.items():
        assert row["ours"] == pytest.approx(row["paper"], abs=0.003 if name == "pr_auc" else 0.007)


def test_the_manuals_example_runs_on_a_users_own_table(tmp_path, monkeypatch, capsys):
    (example,) = re.findall("```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    labelled = labelled_set(("faint", "bright"))
    classes = np.array(labelled.classes)[labelled.labels[labelled.curves.owners]]
    table = observations(labelled).rename({"passband": "band"}).with_columns(pl.Series("class", classes))
    table.with_columns(pl.col("band").replace_strict(range(4), list("griz"))).write_csv(
        tmp_path / "curves.csv"
    )
    recipe = "{name: mine, survey: des, features: compact16, columns: [g-r, r_peak_flux], trees: {rounds: 5}}"
    (tmp_path / "my-recipe.yaml").write_text(recipe)
    monkeypatch.chdir(tmp_path)

    exec(example, {})

    _, without_peak, thinned, relevant = capsys.readouterr().out.splitlines()
    assert without_peak.startswith("r_peak_flux Estimate(value=-0.")
    assert thinned.startswith("half the nights")
    assert relevant.startswith("['r_peak_flux'")
