"""Writes what is declared elsewhere: the Avro schemas, the docs' tables of fields, and the README's figures.

python -m tests.generate
"""

import json
import re
from pathlib import Path

from broker.alerts.native import FIELDS_BEFORE_POINTS
from broker.core.context import CONTEXT_FIELDS, Merge
from broker.records.fields import RECORD_FIELDS
from tests.manual.figures import with_current_figures

ROOT = Path(__file__).parents[1]
DRIVER = {
    "feature": "string",
    "value": ["null", "double"],
    "unit": "string",
    "meaning": "string",
    "contribution": "double",
}
COMPOUND_TYPES = {
    "probabilities": {"type": "map", "values": "double"},
    "matches": {
        "type": "map",
        "values": {
            "type": "record",
            "name": "Match",
            "fields": [{"name": "arcsec", "type": "double"}, {"name": "id", "type": ["null", "string"]}],
        },
    },
    "explanation": {
        "type": "array",
        "items": {
            "type": "record",
            "name": "Driver",
            "fields": [{"name": k, "type": t} for k, t in DRIVER.items()],
        },
    },
}
KEPT = {
    Merge.NEWEST: "The newest value",
    Merge.SUREST: "The value with the smallest error, or the newest if errors are equal",
    Merge.LEAST: "The least value",
    Merge.GREATEST: "The greatest value",
    Merge.FOLLOWS: "The value from the same alert as the field in the row above",
}


def avro_field(field, name, nullable):
    kind = COMPOUND_TYPES.get(field.type, field.type)
    doc = field.meaning + (f" ({field.unit})" if field.unit else "") + "."
    typed = {"type": ["null", kind], "default": None} if nullable else {"type": kind}
    return {"name": name, **typed, "doc": doc}


def with_fields(text, fields):
    """A schema with these fields, one to a line."""
    rest = {key: value for key, value in json.loads(text).items() if key != "fields"}
    lines = ",\n".join(f"    {json.dumps(field)}" for field in fields)
    return json.dumps(rest, indent=2)[:-2] + f',\n  "fields": [\n{lines}\n  ]\n}}\n'


def alert_schema(text):
    own = {field["name"]: field for field in json.loads(text)["fields"]}
    context = [avro_field(field, field.native_name or field.name, True) for field in CONTEXT_FIELDS]
    first = [own[name] for name in ("survey", "object_id", "alert_id", "mjd")]
    return with_fields(
        text, [*first, *context[:FIELDS_BEFORE_POINTS], own["points"], *context[FIELDS_BEFORE_POINTS:]]
    )


def record_schema(text):
    return with_fields(text, [avro_field(field, field.name, field.nullable) for field in RECORD_FIELDS])


def span(field):
    return "{:g} to {:g}".format(*field.valid) if field.valid and field.type != "string" else ""


def records_page(text):
    tables = {
        "record fields": [
            ("Field", "Unit", "Range", "Meaning"),
            *((f"`{field.name}`", field.unit, span(field), field.meaning) for field in RECORD_FIELDS),
        ],
        "context fields": [
            ("Field", "Unit", "Range", "Meaning", "If alerts disagree, the object keeps"),
            *((f"`{f.name}`", f.unit, span(f), f.meaning, KEPT[f.merge]) for f in CONTEXT_FIELDS),
        ],
    }
    for name, (header, *rows) in tables.items():
        table = "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
        marker = f"<!-- {name}: written by `make generate` -->\n\n"
        before, after = text.split(marker)
        text = before + marker + table + re.sub(r"\A(\|.*\n)*", "", after)
    return text


GENERATED = {
    "schemas/alert.avsc": alert_schema,
    "schemas/classification.avsc": record_schema,
    "docs/records.md": records_page,
    "README.md": with_current_figures,
}

if __name__ == "__main__":
    for name, rewrite in GENERATED.items():
        (ROOT / name).write_text(rewrite((ROOT / name).read_text("utf-8")), "utf-8")
