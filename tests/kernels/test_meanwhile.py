import os
import time

import pytest

from broker.kernels.jit import inline
from broker.kernels.meanwhile import compiling_meanwhile

CHILD = """
import os, pathlib, sys, time
with open(sys.argv[1], "a") as file:
    print(os.getpid(), file=file)
time.sleep(60)
"""


def test_one_process_starts_when_something_is_compiled_and_ends_with_the_block(tmp_path, monkeypatch):
    (tmp_path / "child.py").write_text(CHILD)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (started := tmp_path / "started").touch()
    with compiling_meanwhile("child", str(started)):
        assert inline(lambda x: x + 1)(1) == inline(lambda x: x - 1)(3)
        deadline = time.monotonic() + 30
        while not started.read_text() and time.monotonic() < deadline:
            time.sleep(0.01)
    with pytest.raises(ProcessLookupError):
        os.kill(int(started.read_text()), 0)


def test_no_process_starts_if_nothing_is_compiled(monkeypatch):
    add_one = inline(lambda x: x + 1)
    add_one(1)
    monkeypatch.setattr("subprocess.Popen", lambda *_, **__: pytest.fail("started"))
    with compiling_meanwhile("child"):
        assert add_one(2) == 3
