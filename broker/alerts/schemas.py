"""Where the schema comes from when a message only names it: a folder, or a schema registry."""

import json
import re
from pathlib import Path
from typing import Any

import fastavro.schema
from fastavro.repository import AbstractSchemaRepository

from broker.alerts import native
from broker.alerts.avro.compiler import parse_schema_json
from broker.alerts.avro.faults import UnreadableError
from broker.alerts.avro.framing import CONFLUENT_MAGIC, Framing
from broker.alerts.convert import Format
from broker.alerts.registry import Registry
from broker.errors import InputError


class Schemas:
    """The `schemas` setting of a decoder."""

    def __init__(self, place: str | Path | None, format: Format, are_in_keys: bool = False) -> None:
        self._format, self._are_in_keys = format, are_in_keys
        self._source: Registry | Folder | None = None
        self.patient = False
        if place is not None:
            # An address that lacks its scheme must not be quoted as a folder: it can hold a password.
            is_address = re.search("://|:.*@", str(place)) and not Path(place).is_dir()
            self._source = Registry(str(place)) if is_address else Folder(Path(place).expanduser())

    def find(self, framing: Framing, key: bytes) -> bytes:
        if self._are_in_keys:
            raise UnreadableError(
                "the message's key is no Avro schema, as Fink's keys are. "
                "The survey's own packets need no `input.broker`"
            )
        if framing is Framing.SINGLE_OBJECT:
            if key not in native.schemas_by_prefix():
                raise UnreadableError(f"the schema fingerprint {key[2:].hex()} is not that of a native alert")
            return native.schemas_by_prefix()[key]
        if framing is Framing.CONFLUENT:
            schema_id = int.from_bytes(key.removeprefix(CONFLUENT_MAGIC), "big")
            if isinstance(self._source, Registry):
                return self._source.by_id(schema_id, self.patient)
            if self._source:
                return self._source.by_id(schema_id)
            if schema_id in self._format.schema_ids:
                # The setup is at fault: as dead letters, the whole stream would go unclassified.
                raise InputError(
                    f"These alerts only name their schema ({schema_id}). Give a folder of schemas or "
                    "the URL of a registry with --schemas, or with `input.schemas` in the configuration."
                )
        if self._format.bare_schema and isinstance(self._source, Folder):
            return self._source.by_name(self._format.bare_schema)
        raise UnreadableError("not Avro: it starts with no container header and names no known schema")


class Folder(AbstractSchemaRepository):
    """Holds `1100.avsc`, or the files of the lsst-alert-packet package, such as `lsst.v11_0.alert.avsc`."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise InputError(f"{path}: no such folder of schemas")
        self._path = path
        self._files: dict[str, Path] = {}
        self._scan()
        if not self._files:
            raise InputError(f"{path}: the folder holds no schema (*.avsc)")

    def by_id(self, schema_id: int) -> bytes:
        return self.by_name(f"{schema_id}.avsc", "lsst.v{}_{}.alert.avsc".format(*divmod(schema_id, 100)))

    def by_name(self, *names: str) -> bytes:
        self._scan()
        name = next((name for name in names if name in self._files), None)
        if name is None:
            raise UnreadableError(f"the folder of schemas has no {' or '.join(names)}")
        try:
            schema = fastavro.schema.load_schema(name.removesuffix(".avsc"), repo=self)
        except Exception as error:  # the file is at fault, not the alert, so this is no dead letter
            raise InputError(f"{self._files[name]}: not a usable Avro schema: {error}") from None
        # fastavro adds keys of its own, which begin with two underscores.
        return json.dumps({key: value for key, value in schema.items() if key[:2] != "__"}).encode()  # type: ignore[union-attr]

    def load(self, name: str) -> Any:
        """For fastavro, which asks for each type that a schema names and does not define."""
        return parse_schema_json(self._files[f"{name}.avsc"].read_bytes())

    def _scan(self) -> None:
        self._files = {file.name: file for file in sorted(self._path.rglob("*.avsc"))}
