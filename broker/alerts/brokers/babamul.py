"""Babamul's alerts, for ZTF and Rubin. An earlier point has a date, a band and a flux, and no id or flag."""

import math
from typing import Any

import numpy as np

from broker.alerts import rubin, ztf
from broker.alerts.avro.binary import encode_bytes, look_up, text_span
from broker.alerts.avro.layout import flag, integer, number, text
from broker.alerts.convert import EARLIER, FORCED_ONLY, TRIGGERING, Draft, Flaw, Format, Rules
from broker.core.arrays import Array
from broker.core.photometry import DETECTION_SNR, MAG_PER_LN_FLUX, NJY_ZERO_POINT, magnitude_of
from broker.core.sources import JD_OF_MJD_ZERO, TAI_MINUS_UTC_DAYS, mjd_of_jd
from broker.kernels.jit import inline, kernel
from broker.kernels.memory import address_of, load_byte
from broker.surveys import LSST, ZTF

_ORIGINS = {
    "candidate": TRIGGERING,
    "prv_candidates": EARLIER,
    "prv_nondetections": EARLIER,
    "fp_hists": FORCED_ONLY,
}
_REQUIRED = ("objectId", *(f"candidate.{field}" for field in ("jd", "band", "psfFlux", "psfFluxErr")))

# The trigger's id is not read with its point, which must pass for the same one in later histories.
_ZTF_LAYOUT = ztf.LAYOUT.changed(
    title="a ZTF alert of Babamul",
    alert={},
    point={
        "is_positive": flag("isdiffpos"),
        "isdiffpos": text(),
        "candid": integer(),
        "band": text("band"),
        "flux": number("psfFlux"),
        "flux_err": number("psfFluxErr"),
    },
)._replace(
    origins=_ORIGINS, required=(*_REQUIRED, "candidate.fid", "candidate.magpsf", "candidate.isdiffpos")
)
_RUBIN_LAYOUT = rubin.LAYOUT.changed(
    title="a Rubin alert of Babamul",
    alert={
        "name": text("objectId"),
        "alert_id": integer("candid"),
        "asteroid_id": integer("candidate.ssObjectId"),
        "ra": number("candidate.ra"),
        "dec": number("candidate.dec"),
    },
    point={"jd": number("jd"), "magpsf": number("magpsf"), "source_id": integer()},
)._replace(origins=_ORIGINS, required=(*_REQUIRED, "candidate.midpointMjdTai"))

_SIGN_WORDS = encode_bytes(b"f"), encode_bytes(b"t")
# No error of ZTF's lies outside, in nJy. The range is as wide as Babamul's unit is off.
_LEAST_ZTF_ERROR, _UNIT_SLIP = 100.0, 1e6
_ASTEROID_PREFIX = tuple(b"sso")
_ZERO = ord("0")
_MOST_TENS = (2**63 - 1) // 10


@inline
def _trigger_of(rows: Array, start: int, stop: int) -> int:
    for row in range(start, stop):
        if rows[row].origin == TRIGGERING:
            return row
    return -1


@inline
def _njy_per_unit(trigger: Any) -> float:
    """From the one point that has both a flux and a magnitude, whatever unit the stream claims."""
    zero_point = np.rint(1000 * (trigger.magpsf + 2.5 * np.log10(abs(trigger.flux)))) / 1000
    return float(10 ** (0.4 * (NJY_ZERO_POINT - zero_point))) if abs(zero_point) < 100 else np.nan


@inline
def _magnitude(njy: float) -> float:
    return float(magnitude_of(abs(njy)))


@kernel
def _as_ztf(alerts: Array, rows: Array, bands: Array, negative: int, positive: int) -> Array:
    """Returns which alerts have no unit."""
    start, no_unit = 0, np.zeros(len(alerts), np.bool_)
    for index in range(len(alerts)):
        stop = alerts[index].points_stop
        trigger = _trigger_of(rows, start, stop)
        unit = _njy_per_unit(rows[trigger]) if trigger >= 0 else 1.0
        no_unit[index] = math.isnan(unit)
        for row in rows[start:stop]:
            if row.origin == TRIGGERING:
                row.isdiffpos = positive if row.is_positive else negative
                continue
            # A history may outlast a change of the unit.
            error = row.flux_err * unit
            slip = (
                _UNIT_SLIP
                if error < _LEAST_ZTF_ERROR
                else 1 / _UNIT_SLIP
                if error > _LEAST_ZTF_ERROR * _UNIT_SLIP
                else 1.0
            )
            flux, error = row.flux * unit * slip, error * slip
            row.fid = look_up(bands, row.band) + 1
            row.forcediffimflux, row.forcediffimfluxunc, row.magzpsci = flux, error, NJY_ZERO_POINT
            row.magpsf, row.sigmapsf = _magnitude(flux), MAG_PER_LN_FLUX * error / abs(flux)
            row.isdiffpos = negative if flux < 0 else positive
            row.diffmaglim = _magnitude(DETECTION_SNR * error) if error > 0 else np.nan
        start = stop
    return no_unit


def _convert_ztf(alerts: Array, rows: Array, rules: Rules, draft: Draft) -> None:
    no_unit = _as_ztf(alerts, rows, rules.bands, *map(address_of, _SIGN_WORDS))
    ztf.convert(alerts, rows, rules, draft)
    draft.heads["reason"][no_unit] = Flaw.NO_FLUX_UNIT.value


@inline
def _read_name(alert: Any) -> None:
    """The object's id in digits, after "sso" for an asteroid. Anything else is no id."""
    start, stop = text_span(alert.name)
    same = value = 0
    while (
        same < min(len(_ASTEROID_PREFIX), stop - start) and load_byte(start + same) == _ASTEROID_PREFIX[same]
    ):
        same += 1
    if same == len(_ASTEROID_PREFIX):
        alert.asteroid_id = alert.asteroid_id or 1
        return
    for at in range(start, stop):
        digit = load_byte(at) - _ZERO
        if not 0 <= digit <= 9 or value > _MOST_TENS:
            return
        value = 10 * value + digit
    alert.object_id = max(value, 0)


@kernel
def _as_rubin(alerts: Array, rows: Array) -> None:
    start = 0
    for alert in alerts:
        _read_name(alert)
        trigger = _trigger_of(rows, start, alert.points_stop)
        if trigger >= 0:
            unit = _njy_per_unit(rows[trigger])
            unit = 1.0 if math.isnan(unit) else unit
            # `jd` is in UTC, unless the trigger shows it to be in TAI.
            lag = rows[trigger].mjd_tai - (rows[trigger].jd - JD_OF_MJD_ZERO)
            to_tai = 0.0 if abs(lag) < TAI_MINUS_UTC_DAYS / 2 else TAI_MINUS_UTC_DAYS
            for row in rows[start : alert.points_stop]:
                row.mjd_tai = mjd_of_jd(row.jd) + to_tai
                row.flux, row.flux_err = row.flux * unit, row.flux_err * unit
        start = alert.points_stop


def _convert_rubin(alerts: Array, rows: Array, rules: Rules, draft: Draft) -> None:
    _as_rubin(alerts, rows)
    rubin.convert(alerts, rows, rules, draft)


ZTF_FORMAT = Format(_ZTF_LAYOUT, ZTF, _convert_ztf)
RUBIN_FORMAT = Format(_RUBIN_LAYOUT, LSST, _convert_rubin)
