"""The README's figures, each of which links to the cell of a table that it copies.

[0.63][ztf-f1]
[ztf-f1]: docs/models.md#real-ztf-alerts "the start of the row | the start of the column's heading"
"""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
COPY = re.compile(r"\[[^\]\n]*\]\[([\w-]+)\]")
_SOURCE = re.compile(r'^\[([\w-]+)\]: (\S+) "(.*) \| (.*)"$', re.MULTILINE)
_TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)


def anchor_of(heading):
    return re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")


def sections(path):
    """The text under each heading, by its anchor."""
    _, *parts = re.split(r"^#+ (.*)\n", path.read_text("utf-8"), flags=re.MULTILINE)
    return dict(zip(map(anchor_of, parts[::2]), parts[1::2], strict=True))


def cell(link, row, column):
    page, anchor = link.split("#")
    found = []
    for table in _TABLE.findall(sections(ROOT / page).get(anchor, "")):
        lines = re.sub(r"[*`]", "", table).splitlines()
        headings, _, *rows = ([text.strip() for text in line.split("|")[1:-1]] for line in lines)
        found += [
            text
            for cells in rows
            for heading, text in zip(headings, cells, strict=True)
            if cells[0].startswith(row) and heading.startswith(column)
        ]
    assert len(found) == 1, f"{link} has {len(found)} cells in a row '{row}...' and a column '{column}...'"
    return found[0]


def with_current_figures(readme):
    """An interval in brackets, or a remark after a comma, is left out."""
    figures = {name: re.sub(r" \(.*?\)|, .*", "", cell(*source)) for name, *source in _SOURCE.findall(readme)}
    return COPY.sub(lambda copy: f"[{figures[copy[1]]}][{copy[1]}]", readme)
