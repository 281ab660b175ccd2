"""Runs the parts of a study, and gathers them into results.json and report.html."""

import logging
import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from broker.errors import unknown
from training.metrics import Estimate
from training.report import page

log = logging.getLogger(__name__)

T = TypeVar("T")
PART_FORMAT = 1
_TINY_WARNING = "This is the tiny form, on few objects and few trees. Its figures compare with nothing."


class Result(msgspec.Struct, frozen=True):
    part: str
    name: str
    ours: float
    paper: float | None


class Findings(msgspec.Struct):
    """What one part found. It is kept in the output folder, so that a run of another part can show it too."""

    part: str
    origin: str  # the data and the form; findings of different origins never share a report
    format_version: int = PART_FORMAT
    results: list[Result] = []
    blocks: list[page.Html] = []

    def record(self, name: str, ours: float | Estimate, paper: float | None = None) -> None:
        """Add a row to results.json, unless the sample leaves the score undefined."""
        value = ours.value if isinstance(ours, Estimate) else float(ours)
        if not math.isnan(value):
            self.results.append(Result(self.part, name, round(value, 6), paper))

    def say(self, text: str) -> None:
        self.blocks.append(page.paragraph(text))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[page.Cell]], caption: str = "") -> None:
        self.blocks.append(page.table(header, rows, caption))

    def figure(self, png: bytes, caption: str) -> None:
        self.blocks.append(page.figure(png, caption))

    def steps(self, named: Mapping[str, T]) -> Iterator[tuple[str, T]]:
        """The items, with a line of progress as each is taken up."""
        for number, (name, item) in enumerate(named.items(), 1):
            log.info("  %s %d/%d: %s", self.part, number, len(named), name)
            yield name, item


class Study(NamedTuple):
    title: str
    introduction: Sequence[str]  # paragraphs
    parts: Mapping[str, Callable[[Findings], None]]


def run_study(study: Study, data: Path, output: Path, only: Collection[str] = (), tiny: bool = False) -> None:
    """Both files are written again after each part, so an interrupted run keeps what it finished."""
    for name in only:
        if name not in study.parts:
            raise unknown("part", name, study.parts)
    chosen = [name for name in study.parts if name in only or not only]
    origin = f"{'tiny' if tiny else 'full'} {data.resolve()}"
    (output / "parts").mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(chosen, 1):
        log.info("Part %d of %d: %s", number, len(chosen), name)
        start, findings = time.monotonic(), Findings(name, origin)
        study.parts[name](findings)
        (output / "parts" / f"{name}.json").write_bytes(msgspec.json.encode(findings))
        _write_up(study, list(_kept_findings(study, output, origin)), output, tiny)
        log.info("  %s took %.0f s", name, time.monotonic() - start)
    log.info("Wrote report.html and results.json to %s.", output)


def _kept_findings(study: Study, output: Path, origin: str) -> Iterator[Findings]:
    for name in study.parts:
        try:
            findings = msgspec.json.decode((output / "parts" / f"{name}.json").read_bytes(), type=Findings)
        except (FileNotFoundError, msgspec.DecodeError):
            continue  # the report lists it as not run
        if (findings.format_version, findings.origin) == (PART_FORMAT, origin):
            yield findings


def _write_up(study: Study, done: Sequence[Findings], output: Path, tiny: bool) -> None:
    results = [result for findings in done for result in findings.results]
    (output / "results.json").write_bytes(msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    notes = [_TINY_WARNING] * tiny + list(study.introduction)
    if missing := [name for name in study.parts if name not in {findings.part for findings in done}]:
        notes.append(f"Parts not run on this data: {', '.join(missing)}.")
    blocks = [page.paragraph(note) for note in notes]
    for findings in done:
        blocks += [page.heading(findings.part), *findings.blocks]
    (output / "report.html").write_text(page.document(study.title, blocks), "utf-8")
