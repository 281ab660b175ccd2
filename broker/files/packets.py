"""Alert packets in files, folders and archives, as the messages that a topic would carry."""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any

from broker.alerts import native
from broker.alerts.avro.container import (
    Block,
    ContainerHeader,
    container_header,
    decompress,
    is_one_record,
    plain_header,
    split_blocks,
)
from broker.alerts.avro.faults import MAX_MESSAGE_BYTES, UnreadableError
from broker.alerts.avro.framing import CONTAINER_MAGIC, SYNC_BYTES
from broker.alerts.avro.layout import Layout
from broker.alerts.avro.reader import Reader
from broker.alerts.forms import Form, form_of_schema, names_a_schema
from broker.alerts.nested.dicts import as_text
from broker.alerts.schemas import Schemas
from broker.errors import InputError
from broker.files.archives import OpenFile, list_files, open_files
from broker.files.formats.json_text import is_json
from broker.files.formats.parquet import PARQUET_MAGIC
from broker.files.nested_alerts import (
    json_alerts,
    json_form,
    looks_like_json_alerts,
    parquet_alerts,
    parquet_form,
)
from broker.kernels.memory import address_of

_CHUNK_BYTES = 64 << 10
_MEMBERS_TRIED = 100  # of an archive, before it counts as one of something else
_NO_FIELDS = Layout("Avro", alert={}, point={}, origins={}, required=())


def packet_form(path: str | Path, likely: Form | None = None) -> Form | None:
    """The form of the alerts in a file, archive or folder. None if it holds no recognisable one.

    Parquet, and JSON that looks like alerts, are not opened if the `likely` form is known.
    """
    for file_path, named in list_files([path]).items():
        with open_files(file_path, named) as (opened, _):
            for file in islice(opened, _MEMBERS_TRIED):
                if file.head.startswith(PARQUET_MAGIC):
                    found = likely or parquet_form(file)
                elif looks_like_json_alerts(file.head):
                    found = likely or json_form(file)
                else:
                    found = json_form(file) if _may_hide_alerts(file) else _form_of(file.head)
                if found:
                    return found
    return None


def read_alerts(paths: Iterable[str | Path]) -> Iterator[Any]:
    """In bounded memory: bytes or a dict for each alert, or an Arrow record batch for several.

    A container of several alerts becomes several of one. What is damaged is passed on as it is, to end as
    a dead letter with its cause. In folders and archives a file is left out only if neither its content
    nor its name (.avro) is that of a packet.
    """
    splitter = _Splitter()
    for file_path, named in list_files(paths).items():
        with open_files(file_path, named) as (opened, _):
            for file in opened:
                if header := container_header(file.head):
                    yield from splitter.messages(header, file)
                elif file.head.startswith(PARQUET_MAGIC):
                    yield from parquet_alerts(file)
                elif looks_like_json_alerts(file.head) or _may_hide_alerts(file):
                    yield from json_alerts(file)
                elif file.named or _form_of(file.head) or is_packet_name(file.name):
                    yield file.head + file.stream.read(MAX_MESSAGE_BYTES)


def read_packets(paths: Iterable[str | Path]) -> Iterator[bytes]:
    """`read_alerts`, with a message for each alert. Those of Parquet and JSON files are JSON."""
    for item in read_alerts(paths):
        if isinstance(item, bytes):
            yield item
        else:
            for alert in [item] if isinstance(item, dict) else item.to_pylist():
                yield json.dumps(alert, separators=(",", ":"), default=as_text).encode()


def is_packet_name(name: str | Path) -> bool:
    return str(name).lower().endswith((".avro", ".avro.gz"))


def _may_hide_alerts(file: OpenFile) -> bool:
    """Images can fill the head of a JSON file."""
    return file.named and not file.is_small and is_json(file.head)


def _form_of(head: bytes) -> Form | None:
    if header := container_header(head):
        return form_of_schema(header.schema)
    if head.startswith(tuple(native.schemas_by_prefix())):
        return Form("native")
    return Form("rubin") if names_a_schema(head) else None


class _Splitter:
    """Cuts containers at the ends of their records, which only a walk through them can find."""

    @cached_property
    def _reader(self) -> Reader:
        return Reader(_NO_FIELDS, Schemas(None, native.FORMAT).find)

    def messages(self, header: ContainerHeader, file: OpenFile) -> Iterator[bytes]:
        if file.is_small and is_one_record(file.head, len(header.encoding), header.sync):
            yield file.head
            return
        rest = iter(partial(file.stream.read, _CHUNK_BYTES), b"")
        body = chain(filter(None, [file.head[len(header.encoding) :]]), rest)
        for block in split_blocks(body, header.sync):
            if isinstance(block, bytes):
                if block.startswith(CONTAINER_MAGIC):  # or all the others would count as one damaged block
                    raise InputError(
                        f"{file.name} is several Avro files joined. Give them apart, or in a tar."
                    )
                yield header.encoding + block
            elif block.records or block.data:
                singles = self._singles(header, block) if block.records > 1 else None
                yield from singles or [header.encoding + block.framed(header.sync)]

    def _singles(self, header: ContainerHeader, block: Block) -> Iterator[bytes] | None:
        """None for a block that cannot be read."""
        try:
            block = decompress(block, header.codec)
        except UnreadableError:
            return None
        sync, start = header.sync, plain_header(header.schema, header.sync)
        whole = start + block.framed(sync)
        rows = next(self._reader.read([whole]))
        if rows.causes:
            return None
        data_address = address_of(whole) + len(whole) - SYNC_BYTES - len(block.data)
        ends = (rows.alerts["record_end"] - data_address).tolist()
        return (start + Block(1, block.data[first:stop]).framed(sync) for first, stop in pairwise([0, *ends]))
