"""Sending a receiver its filter's passes, at least once and never in a flood.

The archive has how far each receiver has been told. A courier first writes down which passes it is about
to send, so that a repeat, by any portal, is the same message.
"""

import logging
from collections.abc import Callable, Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from broker.portal.archive.database import Database
from broker.portal.archive.schema import DELIVERIES, PASSES, PROGRESS
from broker.portal.dates import now_ms
from broker.portal.notify.messages import notice_of
from broker.portal.notify.receivers import Receiver
from broker.portal.vitals import Vitals

log = logging.getLogger(__name__)

MOST_SINGLY = 10  # more passes than this, waiting at once, become a digest
BURST_MESSAGES, MESSAGE_MS = 20, 60_000  # so many at once, and then one a minute
DIGEST_PAUSE_MS = 15_000
SENDING_MS = 20_000  # after this another portal takes the sender for dead
LONGEST_RETRY_MS = 300_000


def enrol(database: Database, receivers: Sequence[Receiver]) -> None:
    """A new receiver hears of new passes only, unless it replaces one that was still owed some."""
    c = DELIVERIES.c
    with database.writing() as connection:
        # A restart is what follows a repair, so failures are tried again at once.
        connection.execute(sa.update(DELIVERIES).where(c.failures > 0).values(due_ms=0, failures=0))
        newest = connection.scalar(sa.select(PROGRESS.c.last_id))
        for name in {each.filter for each in receivers}:
            wanted = {each.name for each in receivers if each.filter == name}
            stale = sa.delete(DELIVERIES).where(c.filter == name, c.receiver.not_in(wanted))
            start = min(connection.scalars(stale.returning(c.sent_to)), default=newest)
            for receiver in wanted - set(connection.scalars(sa.select(c.receiver).filter_by(filter=name))):
                connection.execute(
                    sa.insert(DELIVERIES).values(filter=name, receiver=receiver, sent_to=start)
                )


class Courier:
    def __init__(
        self,
        database: Database,
        receiver: Receiver,
        page: str,
        vitals: Vitals,
        clock: Callable[[], int] = now_ms,
    ) -> None:
        self._database, self._receiver, self._page = database, receiver, page
        self._vitals, self._clock = vitals, clock
        self._own = (DELIVERIES.c.filter == receiver.filter) & (DELIVERIES.c.receiver == receiver.name)
        for result in ("sent", "failed"):
            vitals.notifications[receiver.filter, result] += 0
        vitals.failing_receivers[receiver.filter, receiver.number] = False

    def owes(self) -> bool:
        with self._database.reading() as connection:
            sent_to = connection.scalar(sa.select(DELIVERIES.c.sent_to).where(self._own))
            return sent_to is not None and bool(self._waiting(connection, sent_to))

    def step(self, hurry: bool = False) -> bool:
        """Send a message if one is due, and say whether it arrived. In a hurry, no pause for pace is kept."""
        with self._database.reading() as connection:
            if not self._due(connection, hurry):
                return False
        with self._database.writing() as connection:
            if not (due := self._due(connection, hurry)):
                return False
            after, last, is_digest = due
            lease = {"sending_to": last, "due_ms": self._clock() + SENDING_MS}
            connection.execute(sa.update(DELIVERIES).where(self._own).values(lease))
        with self._database.reading() as connection:
            notice = notice_of(connection, self._receiver.filter, after, last, self._page)
        arrived = notice is None or self._receiver.send(*notice)
        self._note(last, arrived, is_digest)
        return arrived

    def _due(self, connection: Connection, hurry: bool) -> tuple[int, int, bool] | None:
        """The ids after which and up to which to send, and whether that is a digest."""
        row = connection.execute(sa.select(DELIVERIES).where(self._own)).first()
        now = self._clock()
        if row is None or (now < row.due_ms and (row.sending_to or not hurry)):
            return None
        if row.sending_to:
            return row.sent_to, row.sending_to, False
        waiting = self._waiting(connection, row.sent_to)
        credit = BURST_MESSAGES - max(row.paid_until_ms - now, 0) / MESSAGE_MS
        if not waiting or (credit < 1 and not hurry):
            return None
        if len(waiting) <= min(MOST_SINGLY, credit):
            return row.sent_to, waiting[0], False
        last = connection.scalar(sa.select(sa.func.max(PASSES.c.id)).filter_by(filter=self._receiver.filter))
        return row.sent_to, last or 0, True

    def _waiting(self, connection: Connection, after: int) -> list[int]:
        c = PASSES.c
        later = sa.select(c.id).where(c.filter == self._receiver.filter, c.id > after)
        return list(connection.scalars(later.order_by(c.id).limit(MOST_SINGLY + 1)))

    def _note(self, last: int, arrived: bool, is_digest: bool) -> None:
        name, number, now = self._receiver.filter, self._receiver.number, self._clock()
        self._vitals.notifications[name, "sent" if arrived else "failed"] += 1
        self._vitals.failing_receivers[name, number] = not arrived
        if not arrived:
            log.warning("URL %d in `notify` of filter %r did not take a message; it is kept", number, name)
        unchanged = self._own & (DELIVERIES.c.sending_to == last)
        with self._database.writing() as connection:
            for row in connection.execute(sa.select(DELIVERIES).where(unchanged)).all():
                if arrived:
                    changes = {"sent_to": last, "sending_to": None, "failures": 0}
                    changes["due_ms"] = now + DIGEST_PAUSE_MS * is_digest
                    changes["paid_until_ms"] = max(row.paid_until_ms, now) + MESSAGE_MS
                else:
                    pause = min(1000 * 2 ** min(row.failures, 20), LONGEST_RETRY_MS)
                    changes = {"due_ms": now + pause, "failures": row.failures + 1}
                connection.execute(sa.update(DELIVERIES).where(unchanged).values(changes))
