import json
import logging
import subprocess
import sys

from broker.monitor.logs import MAX_KINDS, MAX_TEXT, REPEATS_SHOWN, WINDOW_SECONDS, PlainLines, RepeatLimit

AWKWARD = 'a\n{"level": "error"}\x1b[2J\u2028\u202e%s'


def record(message, *args, level=logging.WARNING):
    return logging.LogRecord("broker", level, "file.py", 1, message, args, None)


def test_a_process_writes_one_json_object_a_line():
    program = f"""
import logging
from broker.monitor.logs import configure_logging
configure_logging(worker=3)
log = logging.getLogger("broker.kafka")
log.info("Started", extra={{"rate": float("inf")}})
for offset in range(1000):
    log.warning("Dead letter: %s", {AWKWARD!r}, extra={{"offset": offset, "key": b"\\xff" * 9999}})
log.error("Failed", exc_info=KeyError("why"))
"""
    text = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stderr
    started, *letters, failed = map(json.loads, text.splitlines())
    assert (started["level"], started["worker"], started["message"]) == ("info", 3, "Started")
    assert started["rate"] == "inf"  # JSON has no such number
    assert [letter["offset"] for letter in letters] == list(range(REPEATS_SHOWN))
    assert letters[0]["message"] == f"Dead letter: {AWKWARD}"
    assert len(letters[0]["key"]) == MAX_TEXT + len("...")
    assert "KeyError" in failed["traceback"]


def test_a_terminal_gets_no_control_characters():
    line = PlainLines(0).format(record("Dead letter: %s", AWKWARD))
    assert line.isprintable()
    assert r"\x1b[2J" in line


def test_hidden_repeats_are_counted_in_the_next_window(clock):
    limit = RepeatLimit(clock)
    assert sum(limit.filter(record("Fault %d", number)) for number in range(100)) == REPEATS_SHOWN
    assert limit.filter(record("Another fault"))
    assert limit.filter(record("Fault %d", 0, level=logging.CRITICAL))
    clock.now += WINDOW_SECONDS
    later = record("Fault %d", 100)
    assert limit.filter(later)
    assert later.suppressed == 100 - REPEATS_SHOWN


def test_only_the_latest_kinds_are_remembered(clock):
    limit = RepeatLimit(clock)
    for _ in range(REPEATS_SHOWN):
        limit.filter(record("Old"))
    for number in range(MAX_KINDS):
        limit.filter(record(f"Kind {number}"))
    assert limit.filter(record("Old"))
