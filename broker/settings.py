"""YAML files read into typed settings, with errors that name the key."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from broker.errors import InputError, unknown

T = TypeVar("T")


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base of every section that a user writes."""


def load_settings(path: Path, kind: type[T]) -> T:
    """Read a YAML file. Errors never quote a line of it, which may hold a secret."""
    try:
        with path.open("rb") as file:
            return parse_settings(yaml.safe_load(file) or {}, kind)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply to be a settings file") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (InputError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {error}") from None


def parse_settings(tree: object, kind: type[T]) -> T:
    """Check plain dicts and lists against a settings type."""
    _reject_unknown_keys(tree, inspect.type_info(kind), "")
    try:
        return msgspec.convert(tree, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("`$.", "`")) from None


def _reject_unknown_keys(tree: Any, expected: inspect.Type, where: str) -> None:
    if isinstance(expected, inspect.UnionType):
        for member in expected.types:
            _reject_unknown_keys(tree, member, where)
    elif isinstance(expected, inspect.StructType) and isinstance(tree, dict):
        fields = {field.encode_name: field.type for field in expected.fields}
        for key, value in tree.items():
            if key not in fields:
                raise unknown("key", f"{where}{key}", (where + name for name in fields))
            _reject_unknown_keys(value, fields[key], f"{where}{key}.")
    elif isinstance(expected, inspect.CollectionType) and isinstance(tree, list):
        for item in tree:
            _reject_unknown_keys(item, expected.item_type, where)
