"""Alerts in Parquet and JSON files: a row or a value for each, with its history nested inside."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from broker.alerts.convert import Format
from broker.alerts.forms import Form, shape_of, shape_of_table
from broker.errors import InputError
from broker.files.archives import OpenFile
from broker.files.formats.json_text import is_json, json_values
from broker.files.formats.parquet import field_path, open_parquet

log = logging.getLogger(__name__)


_ALERT_PART = re.compile(rb'"(?:candidate|diaSource|diaSourcesList|lasairData)"\s*:\s*[\[{]')
_BATCH_POINTS, _BATCH_ALERTS = 1 << 15, 4096
_BUFFER_BYTES = 64 << 10


def looks_like_json_alerts(head: bytes) -> bool:
    return is_json(head) and bool(_ALERT_PART.search(head))


def json_form(file: OpenFile) -> Form | None:
    """By the first value. The reader of light curves reports a file that is damaged there."""
    with suppress(InputError):
        found = shape_of(next(json_values(file), None))
        if found and found[0].format != "native":
            return found[0]
    return None


def json_alerts(file: OpenFile) -> Iterator[dict[str, Any] | bytes]:
    """A small damaged file, such as one of many with an alert each, comes as bytes, to be reported as one."""
    try:
        for value in json_values(file):
            yield value if isinstance(value, dict) else {}
    except InputError:
        if not (file.is_small and file.head.lstrip().startswith(b"{")):
            raise
        yield file.head


def parquet_form(file: OpenFile) -> Form | None:
    with suppress(InputError), _parquet(file) as (_, found):
        return found[0] if found and found[0].format != "native" else None
    return None


def parquet_alerts(file: OpenFile) -> Iterator[Any]:
    """Arrow record batches of bounded size, with only the fields that are used: a tenth of them, or fewer."""
    with _parquet(file) as (parquet, found):
        if not found:
            log.warning("Left out %s, which holds no alerts.", file.name)
        if not found or not parquet.metadata.num_row_groups:
            return
        group = parquet.metadata.row_group(0)
        used = _used_leaves(found[1].layout.paths, tuple(map(".".join, parquet.reader.column_paths)))
        points = max((group.column(index).num_values for index in used), default=0)
        size = min(max(_BATCH_POINTS * group.num_rows // max(points, 1), 1), _BATCH_ALERTS)
        for number in range(parquet.metadata.num_row_groups):
            yield from parquet.reader.iter_batches(size, [number], column_indices=used, use_threads=False)


@lru_cache(8)
def _used_leaves(wanted: frozenset[str], leaves: tuple[str, ...]) -> list[int]:
    return [index for index, leaf in enumerate(leaves) if field_path(leaf) in wanted]


@contextmanager
def _parquet(file: OpenFile) -> Iterator[tuple[Any, tuple[Form, Format] | None]]:
    with file.on_disk() as path, open_parquet(path, file.name, _BUFFER_BYTES) as parquet:
        yield parquet, shape_of_table(parquet.schema_arrow)
