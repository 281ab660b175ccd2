import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import broker

KERNEL = """
from broker.constant import STEP
from broker.kernels.jit import kernel

@kernel
def advance(x):
    return x + STEP
"""
SCRIPT = (
    "import logging; logging.basicConfig(level='INFO'); from broker.use import advance; print(advance(1))"
)


@pytest.fixture
def run(tmp_path):
    package = tmp_path / "broker"
    package.mkdir()
    shutil.copytree(Path(broker.__file__).parent / "kernels", package / "kernels")
    (package / "__init__.py").touch()

    def run(step, kernel=KERNEL):
        (package / "use.py").write_text(kernel)
        (package / "constant.py").write_text(f"STEP = {step}")
        environment = os.environ | {
            "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        done = subprocess.run(
            [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, capture_output=True, check=True
        )
        return int(done.stdout), b"Compiling kernels" in done.stderr

    return run


def test_kernels_are_cached_until_a_file_that_they_import_changes(run):
    assert [run(1), run(1), run(10)] == [(2, True), (2, False), (11, True)]


def test_a_module_that_is_imported_whole_counts_too(run):
    kernel = KERNEL.replace(".constant import STEP", " import constant").replace("STEP", "constant.STEP")
    assert [run(1, kernel), run(10, kernel)] == [(2, True), (11, True)]


def test_without_a_cache_kernels_are_compiled_each_time_and_never_stale(run, tmp_path):
    for blocked in ("cache", "broker/__pycache__"):
        (tmp_path / blocked).touch()  # a file in the way stops root too
    assert [run(1), run(10)] == [(2, True), (11, True)]
