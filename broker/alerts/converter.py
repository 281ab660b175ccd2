"""From rows, however they were read, to alerts in the internal units with the cuts applied."""

from typing import Any

import numpy as np

from broker.alerts.avro.binary import bytes_between, text_span
from broker.alerts.avro.reader import Rows
from broker.alerts.convert import FIRST_FLAW, Draft, Flaw, Format, Rules, any_case, context_columns, finish
from broker.alerts.cuts import Cuts, cuts_row
from broker.core.arrays import Array
from broker.core.batch import ALERT_HEADER, MAX_ID_BYTES, Alerts, Decoded, Unreadable, concatenate_alerts
from broker.core.context import CONTEXT, cells_of
from broker.core.photometry import POINT, Curves
from broker.core.quality import Defect
from broker.surveys import Survey

_CAUSES: dict[int, str] = {
    Flaw.NO_TRIGGER: "the alert has no triggering source",
    Flaw.BAD_OBJECT_ID: f"the object id is not UTF-8 text of at most {MAX_ID_BYTES} bytes",
    Flaw.NO_TIME: "the alert has no valid time and no valid point",
    Flaw.NO_FLUX_UNIT: "the candidate lacks a valid magpsf or psfFlux, so the unit of its fluxes is unknown",
}
_N_DEFECTS = len(Defect)


class Converter:
    def __init__(self, survey: Survey, cuts: Cuts | None, supernovae_only: bool) -> None:
        self._survey = survey
        self._rules = Rules(cuts_row(cuts, supernovae_only), any_case(survey.bands), any_case((survey.name,)))
        self._context_columns: dict[str, Array] = {}

    def takes(self, format: Format) -> bool:
        expected = format.survey or self._survey
        return (self._survey.name, self._survey.bands) == (expected.name, expected.bands)

    def refusal(self, name: str, format: Format) -> str:
        expected = format.survey or self._survey
        return (
            f"Alerts in the format {name!r} need a model for the survey {expected.name!r}, "
            f"but this one is for {self._survey.name!r}. `snbroker models` lists the models."
        )

    def convert(self, format: Format, rows: Rows, dropped: Array) -> Alerts:
        """The usable alerts. Adds to `rows.causes`, and to the counts of `dropped` points."""
        size, title = len(rows.alerts), format.layout.title
        if title not in self._context_columns:
            self._context_columns[title] = context_columns(format.layout)
        draft = Draft(
            np.zeros(size, ALERT_HEADER),
            np.zeros((size, MAX_ID_BYTES), np.uint8),
            np.empty(len(rows.points), POINT),
            np.zeros(len(rows.points), np.uint8),
        )
        format.convert(rows.alerts, rows.points, self._rules, draft)
        draft.heads["message"] = rows.alerts["message"]
        offsets, context = np.empty(size + 1, np.int64), np.empty(size, CONTEXT)
        cells = np.ndarray((size, rows.alerts.itemsize // 8), np.float64, rows.alerts)
        n_points, id_width, n_flawed = finish(
            cells, self._context_columns[title], draft, offsets, cells_of(context), dropped
        )
        id_width = max(id_width, 1)
        ids = np.ndarray(size, f"S{id_width}", draft.ids, strides=MAX_ID_BYTES).copy()
        alerts = Alerts(ids, draft.heads, Curves(offsets, draft.points[:n_points], context))
        return self._without_flawed(alerts, rows) if n_flawed or not ids.tobytes().isascii() else alerts

    def _without_flawed(self, alerts: Alerts, rows: Rows) -> Alerts:
        reasons = alerts.heads["reason"]
        reasons[[not _is_utf8(object_id) for object_id in alerts.object_ids.tolist()]] = Flaw.BAD_OBJECT_ID
        for index in np.flatnonzero(reasons >= FIRST_FLAW):
            row = rows.alerts[index]
            rows.causes.setdefault(int(row["message"]), self._cause(reasons[index], row))
        return alerts.take(np.flatnonzero(reasons < FIRST_FLAW))

    def _cause(self, flaw: int, row: Any) -> str:
        if flaw != Flaw.OTHER_SURVEY:
            return _CAUSES[flaw]
        name = bytes_between(*text_span(row["survey"]))[:MAX_ID_BYTES].decode(errors="replace")
        return f"an alert of the survey {name!r}, but the model is for {self._survey.name!r}"


class Harvest:
    """What one batch of payloads has given so far."""

    def __init__(self, converter: Converter) -> None:
        self.causes: dict[int, str] = {}
        self._converter = converter
        self._parts: list[Alerts] = []
        self._dropped = np.zeros(_N_DEFECTS, np.int64)
        self._in_order = True

    def add(self, format: Format, rows: Rows, in_order: bool = True) -> None:
        """`in_order` says that the rows' messages follow those of all earlier rows."""
        self._parts.append(self._converter.convert(format, rows, self._dropped))
        self.causes |= rows.causes
        self._in_order &= in_order

    def decoded(self) -> Decoded:
        alerts = self._parts[0] if len(self._parts) == 1 else concatenate_alerts(self._parts)
        if not self._in_order:
            alerts = alerts.take(alerts.heads["message"].argsort(kind="stable"))
        return Decoded(alerts, _dead_letters(self.causes, alerts) if self.causes else [], self._dropped)


def _dead_letters(causes: dict[int, str], alerts: Alerts) -> list[Unreadable]:
    saved = np.bincount(alerts.heads["message"], minlength=max(causes) + 1).tolist()
    return [
        Unreadable(
            message, cause + (f"; other alerts read from it: {saved[message]}" if saved[message] else "")
        )
        for message, cause in sorted(causes.items())
    ]


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="replace").encode() == data
