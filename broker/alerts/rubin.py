"""Rubin alert packets, schemas 7.0 to 11.1, and ELAsTiCC's, which are an older form of them."""

from typing import Any

import numpy as np

from broker.alerts.avro.binary import NOT_FOUND, look_up
from broker.alerts.avro.layout import Layout, flag, integer, number, text
from broker.alerts.convert import (
    EARLIER,
    FORCED_ONLY,
    TRIGGERING,
    Draft,
    Flaw,
    Format,
    Rules,
    rank_of,
    reason_of,
    reject,
    set_alert_ids,
)
from broker.alerts.matches import set_known, set_photoz
from broker.core.arrays import Array
from broker.core.batch import Reason
from broker.core.photometry import DETECTION, FORCED, HISTORY, TRIGGER, WITHDRAWN
from broker.core.quality import RUBIN_FLAGS, RUBIN_NUMBERS, Defect, rubin_defect
from broker.core.sources import EARLIEST_MJD, LATEST_MJD, NO_BAND, TAI_MINUS_UTC_DAYS, is_measured, set_flux
from broker.kernels.jit import inline, kernel
from broker.surveys import LSST


def _of_trigger(*fields: str) -> tuple[str, ...]:
    return tuple(f"diaSource.{field}" for field in fields)


_GOOD_PHOTOZ, _LIKELY_STAR = 1, 0.5
# Real packets leave the first date null, and their history reaches back a year. A source in its oldest month
# is therefore the only sign of an object that is older.
_HISTORY_DAYS, _OLDEST_MONTH_DAYS = 366.0, 335.0

# Where a column has two fields, the second is ELAsTiCC's name.
LAYOUT = Layout(
    title="a Rubin alert",
    alert={
        "alert_id": integer("diaSourceId", "alertId"),
        "object_id": integer("diaSource.diaObjectId"),
        "asteroid_id": integer("diaSource.ssObjectId", "ssSource.ssObjectId", "ssObject.ssObjectId"),
        "ra": number("diaSource.ra"),
        "dec": number("diaSource.dec", "diaSource.decl"),
        "first_mjd": number("diaObject.firstDiaSourceMjdTai"),
        "negative": flag(*_of_trigger("isNegative", "is_negative")),
        **dict.fromkeys(("template_flux", "reliability", "extendedness"), number()),  # from the sources
        # ELAsTiCC alone has these. Its `z_final` can be spectroscopic, and so is not read.
        "redshift": number("diaObject.hostgal_zphot"),
        "redshift_err": number("diaObject.hostgal_zphot_err"),
        "mwebv": number("diaObject.mwebv"),
        # Fink's additions. The redshift is from the Legacy Surveys' DR8 (Duncan 2022).
        "known_as": text("xm.tns_fullname"),
        "known_type": text("xm.tns_type"),
        "simbad_type": text("xm.simbad_otype"),
        "photoz": number("xm.legacydr8_zphot"),
        "photoz_err": number("xm.legacydr8_e_zphot"),
        "photoz_quality": number("xm.legacydr8_fqual"),
        "p_star": number("xm.legacydr8_pstar"),
    },
    point={
        "source_id": integer("diaSourceId", "diaForcedSourceId"),
        "mjd_tai": number("midpointMjdTai", "midPointTai"),
        "band": text("band", "filterName"),
        "flux": number("psfFlux", "psFlux"),
        "flux_err": number("psfFluxErr", "psFluxErr"),
        "template_flux": number("templateFlux"),
        "science_flux": number("scienceFlux"),
        **{field: number(field) for field in (*RUBIN_NUMBERS, "extendedness")},
        **{name: flag(*fields) for name, fields in RUBIN_FLAGS.items()},
    },
    origins={"diaSource": TRIGGERING, "prvDiaSources": EARLIER, "prvDiaForcedSources": FORCED_ONLY},
    required=_of_trigger("midpointMjdTai", "band", "psfFlux", "psfFluxErr"),
)
ELASTICC_LAYOUT = LAYOUT._replace(
    title="an ELAsTiCC alert", required=_of_trigger("midPointTai", "filterName", "psFlux", "psFluxErr")
)


def convert(alerts: Array, rows: Array, rules: Rules, draft: Draft) -> None:
    _convert(alerts, rows, rules, draft, False)


def _convert_elasticc(alerts: Array, rows: Array, rules: Rules, draft: Draft) -> None:
    _convert(alerts, rows, rules, draft, True)


@kernel
def _convert(alerts: Array, rows: Array, rules: Rules, draft: Draft, faint_detections: bool) -> None:
    """Rubin detects at five errors, as a table's flux must. ELAsTiCC's simulation goes fainter."""
    cuts, bands, points, defects = rules.cuts[0], rules.bands, draft.points, draft.defects
    start = 0
    for index in range(len(alerts)):
        alert, head = alerts[index], draft.heads[index]
        trigger, oldest, oldest_good = NOT_FOUND, np.inf, np.inf
        for row in range(start, alert.points_stop):
            source, defect = rows[row], rubin_defect(rows[row], cuts)
            _set_point(points[row], source, bands, faint_detections)
            defects[row] = defect
            if defect != Defect.NONE and defect != Defect.WITHDRAWN:
                reject(points[row])
            if source.origin != FORCED_ONLY and source.mjd_tai > EARLIEST_MJD:
                oldest = min(oldest, source.mjd_tai)
                oldest_good = min(oldest_good, source.mjd_tai) if defect == Defect.NONE else oldest_good
            trigger = row if source.origin == TRIGGERING else trigger
        _set_means(alert, rows[start : alert.points_stop])
        start = alert.points_stop

        # A stated first source that the history has too may be a bad one.
        first_mjd = alert.first_mjd if EARLIEST_MJD < alert.first_mjd < oldest - 1 else oldest_good
        alert.first_mjd = first_mjd - TAI_MINUS_UTC_DAYS if alert.first_mjd > EARLIEST_MJD else np.nan
        _set_matches(alert)
        _write_decimal(alert.object_id, draft.ids, index)
        if trigger == NOT_FOUND:
            head.reason = Flaw.NO_TRIGGER
            continue
        set_alert_ids(head, alert.alert_id, rows[trigger].source_id, points[trigger])
        if cuts.asteroid and alert.asteroid_id != 0:
            head.reason = Reason.ASTEROID
            defects[trigger] = Defect.ASTEROID
            reject(points[trigger])
        elif alert.object_id == 0:
            head.reason = Reason.NO_OBJECT_ID
        else:
            head.reason = _failed_cut(alert, rows[trigger], defects[trigger], first_mjd, cuts)


@inline
def _set_means(alert: Any, sources: Array) -> None:
    """Over all sources, the rejected too, since one is a noisy witness. Early schemas lack `templateFlux`."""
    template = templates = reliability = reliabilities = extendedness = extents = 0.0
    for source in sources:
        if source.origin != FORCED_ONLY:
            flux = source.template_flux
            flux = flux if np.isfinite(flux) else source.science_flux - source.flux
            if np.isfinite(flux):
                template, templates = template + flux, templates + 1
            if source.reliability >= 0:
                reliability, reliabilities = reliability + source.reliability, reliabilities + 1
            if source.extendedness >= 0:
                extendedness, extents = extendedness + source.extendedness, extents + 1
    alert.template_flux, alert.reliability = template / templates, reliability / reliabilities
    alert.extendedness = extendedness / extents


@inline
def _set_matches(alert: Any) -> None:
    set_known(alert)
    alert.redshift = alert.redshift if alert.redshift > 0 else np.nan  # 0 would mean Galactic
    if alert.photoz_quality == _GOOD_PHOTOZ and not alert.p_star > _LIKELY_STAR:
        set_photoz(alert, alert.photoz, alert.photoz_err)


@inline
def _set_point(point: Any, source: Any, bands: Array, faint_detections: bool) -> None:
    band = look_up(bands, source.band)
    point.mjd = source.mjd_tai - TAI_MINUS_UTC_DAYS
    point.band = NO_BAND if band == NOT_FOUND else band
    set_flux(point, source.flux, source.flux_err, 1.0)
    if source.origin == FORCED_ONLY:
        point.kind = FORCED
    elif faint_detections or not is_measured(point):
        point.kind = DETECTION
    if source.timeWithdrawnMjdTai > 0:
        # It must reach the merge, to cancel the earlier report, even if its values were erased.
        point.flux, point.flux_err = 0, 1
        point.rank = rank_of(source.source_id, WITHDRAWN)
    else:
        point.rank = rank_of(source.source_id, TRIGGER if source.origin == TRIGGERING else HISTORY)


@inline
def _write_decimal(value: int, ids: Array, alert: int) -> None:
    """Nothing for 0, which stands for no id."""
    ten, magnitude = np.uint64(10), np.uint64(abs(value))
    size, rest = int(value < 0), magnitude
    while rest:
        size, rest = size + 1, rest // ten
    while magnitude:
        size -= 1
        ids[alert, size] = np.uint64(ord("0")) + magnitude % ten
        magnitude //= ten
    if value < 0:
        ids[alert, 0] = ord("-")


@inline
def _failed_cut(alert: Any, trigger: Any, defect: int, first_mjd: float, cuts: Any) -> Reason:
    """The packets name no stars, so there is no cut for them."""
    if reason_of(defect) != Reason.NONE:
        return reason_of(defect)
    if cuts.negative and (alert.negative != 0 or trigger.flux < 0):
        return Reason.NEGATIVE
    days = cuts.variable_days
    days = min(days, _OLDEST_MONTH_DAYS) if np.isnan(alert.first_mjd) and days <= _HISTORY_DAYS else days
    if cuts.variable and first_mjd + days < trigger.mjd_tai < LATEST_MJD:
        return Reason.VARIABLE
    return Reason.NONE


# A schema's id is 100 times its major version, plus its minor one.
FORMAT = Format(LAYOUT, LSST, convert, schema_ids=range(700, 10_000))
ELASTICC_FORMAT = Format(ELASTICC_LAYOUT, LSST, _convert_elasticc, bare_schema="elasticc.v0_9_1.alert.avsc")
