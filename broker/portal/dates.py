"""Dates as people type and read them, and as MJDs. All are in UTC."""

import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from broker.core.sources import EARLIEST_MJD, JD_OF_MJD_ZERO, LATEST_MJD, UNIX_EPOCH_MJD
from broker.errors import InputError

DAY_SECONDS = 86_400
HOUR_MS, DAY_MS = 3_600_000, 1000 * DAY_SECONDS
_MJD_ZERO = datetime(1858, 11, 17, tzinfo=UTC)

Date = str | float | date


def now_ms() -> int:
    return int(time.time() * 1000)


def mjd_of_unix(seconds: float) -> float:
    return UNIX_EPOCH_MJD + seconds / DAY_SECONDS


def mjd_of(moment: datetime) -> float:
    """A time without a zone is in UTC."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _MJD_ZERO) / timedelta(days=1)


def moment_of(mjd: float) -> datetime:
    return _MJD_ZERO + timedelta(days=mjd)


def parse_date(given: Date, what: str) -> float:
    """The MJD of a date or time in ISO 8601, an MJD, a JD, or so many days or hours ago: `3d`, `12h`."""
    text, mjd = str(given).strip(), float("nan")
    with suppress(ValueError):
        if text[-1:] in ("d", "h"):
            mjd = mjd_of_unix(time.time()) - abs(float(text[:-1])) / (24 if text[-1] == "h" else 1)
        else:
            mjd = float(text) - JD_OF_MJD_ZERO * (float(text) > JD_OF_MJD_ZERO)
    if not EARLIEST_MJD <= mjd <= LATEST_MJD:
        with suppress(ValueError):
            mjd = mjd_of(datetime.fromisoformat(text))
    if not EARLIEST_MJD <= mjd <= LATEST_MJD:
        raise InputError(
            f"`{what}` is a date between 1900 and 2100, not {text[:40]!r}. "
            "Write 2026-03-01, 2026-03-01T18:00 (UTC), an MJD, or 3d for three days ago."
        )
    return mjd
