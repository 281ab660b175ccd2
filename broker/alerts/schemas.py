"""Where the schema comes from when a message only names it: a folder, or a schema registry."""

import json
from base64 import b64encode
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import fastavro.schema
from fastavro.repository import AbstractSchemaRepository

from broker.alerts import native
from broker.alerts.avro.compiler import parse_json
from broker.alerts.avro.faults import MAX_SCHEMA_BYTES, UnreadableError
from broker.alerts.avro.framing import CONFLUENT_MAGIC, Framing
from broker.errors import BrokerError, InputError

_TIMEOUT_SECONDS = 5.0
_SCHEMA_NOT_FOUND = 40403  # the registry's own error code
_RUBIN_IDS = range(700, 10_000)  # 100 times the major version, plus the minor
_ELASTICC_FILE = "elasticc.v0_9_1.alert.avsc"


class RegistryDown(BrokerError):
    """The schema registry gave no answer. No alert was consumed: decode the same payloads again later."""


class Schemas:
    """The `schemas` setting of a decoder."""

    def __init__(self, place: str | Path | None, format: str) -> None:
        self._format = format
        self._source: Registry | Folder | None = None
        if place is not None:
            self._source = Registry(str(place)) if "://" in str(place) else Folder(Path(place).expanduser())

    def find(self, framing: Framing, key: bytes) -> bytes:
        if framing is Framing.SINGLE_OBJECT:
            if key != native.prefix():
                raise UnreadableError(f"the schema fingerprint {key[2:].hex()} is not that of a native alert")
            return native.schema()
        if framing is Framing.CONFLUENT:
            schema_id = int.from_bytes(key.removeprefix(CONFLUENT_MAGIC), "big")
            if self._source:
                return self._source.by_id(schema_id)
            if self._format == "rubin" and schema_id in _RUBIN_IDS:
                # The setup is at fault: as dead letters, the whole stream would go unclassified.
                raise InputError(
                    f"These Rubin alerts only name their schema ({schema_id}). Give a folder of schemas or "
                    "the URL of a registry with --schemas, or with `input.schemas` in the configuration."
                )
        if self._format == "elasticc" and isinstance(self._source, Folder):
            return self._source.by_name(_ELASTICC_FILE)  # its stream sent records with no framing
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
            schema = fastavro.schema.load_schema(name.removesuffix(".avsc"), repo=self, _write_hint=False)
        except Exception as error:  # the file is at fault, not the alert, so this is no dead letter
            raise InputError(f"{self._files[name]}: not a usable Avro schema: {error}") from None
        return json.dumps(schema).encode()

    def load(self, name: str) -> Any:
        """For fastavro, which asks for each type that a schema names and does not define."""
        return parse_json(self._files[f"{name}.avsc"].read_bytes())

    def _scan(self) -> None:
        self._files = {file.name: file for file in sorted(self._path.rglob("*.avsc"))}


class Registry:
    """A Confluent schema registry. A user and password in the URL are sent as basic authentication."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError("The address of a schema registry has the form http(s)://host[:port][/path]")
        self._url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else ""
        self._served_id: int | None = None

    def by_id(self, schema_id: int) -> bytes:
        status, answer = self._get(schema_id)
        if status == HTTPStatus.OK and isinstance(answer.get("schema"), str):
            self._served_id = schema_id
            return str(answer["schema"]).encode(errors="replace")
        if status == HTTPStatus.NOT_FOUND and (
            answer.get("error_code") == _SCHEMA_NOT_FOUND or self._is_up()
        ):
            raise UnreadableError(f"the schema registry has no schema {schema_id}")
        raise RegistryDown(f"The schema registry at {self._url} answered HTTP {status} with no schema")

    def _is_up(self) -> bool:
        """A wrong URL, or a proxy without its registry, says 404 too. That must not cost alerts."""
        return self._served_id is not None and self._get(self._served_id)[0] == HTTPStatus.OK

    def _get(self, schema_id: int) -> tuple[int, dict[str, Any]]:
        from http.client import HTTPException
        from urllib.request import HTTPError, Request, urlopen

        request = Request(f"{self._url}/schemas/ids/{schema_id}")
        if self._login:
            request.add_unredirected_header(
                "Authorization", "Basic " + b64encode(self._login.encode()).decode()
            )
        try:
            try:
                response = urlopen(request, timeout=_TIMEOUT_SECONDS)
            except HTTPError as refusal:
                response = refusal
            with response:
                body = response.read(4 * MAX_SCHEMA_BYTES)
        except (OSError, HTTPException) as error:
            raise RegistryDown(f"The schema registry at {self._url} cannot be reached: {error}") from None
        try:
            return response.status, dict(json.loads(body))
        except (ValueError, TypeError, RecursionError):
            return response.status, {}
