import subprocess
import sys

from click.testing import CliRunner

from broker.cli import main


def test_lists_the_shipped_models():
    output = CliRunner().invoke(main, ["models"]).output
    assert {"spcc", "spcc-compact", "plasticc", "plasticc-forest", "ztf"} <= set(output.split())


def test_describes_one():
    output = CliRunner().invoke(main, ["models", "ztf"]).output
    assert "ztf@" in output
    assert "bands g r" in output


def test_a_misspelt_model_is_a_wrong_call():
    result = CliRunner().invoke(main, ["models", "plastic"])
    assert result.exit_code == 2
    assert "Did you mean 'plasticc'" in result.output


def test_help_imports_nothing_heavy():
    script = "import sys, broker.cli; broker.cli.main(['--help'], standalone_mode=False); print(*sys.modules)"
    words = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "classify" in words
    assert not {"numpy", "numba", "polars", "confluent_kafka"} & set(words)
