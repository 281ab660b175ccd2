"""Runs the commands of the README and the tutorial as a reader would. As a program, it updates their output.

    python -m tests.manual.transcripts

In a `console` block each command follows `$ `, and what it prints follows the command. The command of an `sh`
block must only succeed. Indented blocks, which are for installing and for the network, are not run.
"""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.kafka.server import QUICK_JVM, START_SECONDS, free_port

ROOT = Path(__file__).parents[2]
PAGES = ("README.md", "docs/records.md", "docs/tutorial.md")

_BLOCK = re.compile(r"^```(console|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_SERVERS = {"kafka/run-local": "9092", "python3 inbox.py": "8099"}  # and the port on which each listens
_UNATTENDED = {"snbroker demo": "snbroker demo --exit"}
_FIRST_RUN = re.compile(r"^Compiling .*\n", re.MULTILINE)
_OF_THE_RUN = re.compile(r"(?<=Key: )\w{16}|(?<=@)\w{12}|(?<= in )[\d.]+(?= s$)", re.MULTILINE)
_NUMBER = re.compile(r"((?<![\w.-])-?\d+\.\d+(?:e-\d+)?(?![\w.])|(?<= in )\d+(?= days))")


class Terminal:
    """An empty folder, in which free ports stand for those of the manual."""

    def __init__(self, stack):
        self._stack, self._folder = stack, Path(stack.enter_context(TemporaryDirectory()))
        self._ports = {shown: str(free_port()) for shown in (*_SERVERS.values(), "9108", "10108")}
        self._environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "KAFKA_JAVA_OPTIONS": QUICK_JVM,
        }

    def run(self, command):
        """What it prints."""
        if command.startswith("cd "):
            self._folder /= command.removeprefix("cd ")
            return ""
        if port := next((port for start, port in _SERVERS.items() if command.startswith(start)), None):
            return self._serve(command, port)
        process = self._start(_UNATTENDED.get(command, command), subprocess.PIPE)
        output = process.communicate(timeout=START_SECONDS)[0]
        assert process.returncode == 0, f"$ {command}\n{output}"
        if command == "cat tutorial.yaml":  # once shown as it is shipped
            self._move_ports()
        return _swapped(_FIRST_RUN.sub("", output), {used: shown for shown, used in self._ports.items()})

    def _move_ports(self):
        config = self._folder / "tutorial.yaml"
        pages = "http: {port: 9108}\nportal: {port: 10108}\n"
        config.write_text(_swapped(config.read_text() + pages, self._ports))

    def _start(self, command, output):
        process = subprocess.Popen(
            ["bash", "-c", f"exec {command}"],
            cwd=self._folder,
            env=self._environment,
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def _serve(self, command, port):
        inbox = self._folder / "inbox.py"
        inbox.write_text(_swapped(inbox.read_text(), self._ports))
        process = self._start(_swapped(command, self._ports), sys.stderr)
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", int(self._ports[port]))) == 0:
                    return ""
            time.sleep(0.1)
        raise AssertionError(f"`{command}` did not start")


def _swapped(text, ports):
    return re.sub(r"(?<=[: ])\d{4,5}\b(?!\.)", lambda number: ports.get(number[0], number[0]), text)


def performed(page):
    """The page, with what its commands print now."""
    with ExitStack() as stack:
        terminal = Terminal(stack)

        def perform(block):
            if block[1] == "sh":
                terminal.run(block[2].strip())
                return block[0]
            commands = re.findall(r"^\$ (.*)", block[2], re.MULTILINE)
            return "```console\n" + "".join(f"$ {each}\n{terminal.run(each)}" for each in commands) + "```"

        return _BLOCK.sub(perform, page)


def differences(shown, printed):
    """The pairs of lines that differ by more than another processor's rounding could explain."""
    lines = (_OF_THE_RUN.sub("", text).splitlines() for text in (shown, printed))
    return [pair for pair in zip_longest(*lines, fillvalue="") if not _alike(*pair)]


def _alike(shown, printed):
    """Words and counts must be equal. A fraction may move by 0.1, and a larger measurement by 1."""
    ours, theirs = (_NUMBER.split(" ".join(line.split())) for line in (shown, printed))
    return ours[::2] == theirs[::2] and all(
        abs(a - b) <= (0.1 if abs(a) <= 1 else 1)
        for a, b in zip(map(float, ours[1::2]), map(float, theirs[1::2]), strict=True)
    )


if __name__ == "__main__":
    for name in PAGES:
        (ROOT / name).write_text(performed((ROOT / name).read_text("utf-8")), "utf-8")
