"""Records alerts, once across replicas."""

from collections.abc import Sequence

import structlog
from msgspec import Struct
from msgspec.msgpack import encode

from tokenbrake.config.alerts import SEVERITIES, Notify
from tokenbrake.model import to_usd
from tokenbrake.store.names import escape
from tokenbrake.store.outbox import Envelope, Outbox
from tokenbrake.telemetry import metrics
from tokenbrake.telemetry.alerts import Alert
from tokenbrake.telemetry.receivers import receivers_of

log = structlog.get_logger()


class Notice(Struct):
    """An alert, with what tells it from one that has been given."""

    alert: Alert
    subject: str
    quiet: float
    """Seconds in which its kind is not said again about its subject, unless it grows more severe."""
    clears: str | None = None


def trips_of_session(session: str) -> str:
    """The subject of limits that trip. An operator's action clears it, so that the next trip is news."""
    return f"trip:session:{session}"


def trips_of_budget(tenant: str, scope: str, owner: str) -> str:
    return f"trip:budget:{escape(tenant)}:{scope}:{escape(owner)}"


async def post(outbox: Outbox, notify: Notify, notices: Sequence[Notice]) -> None:
    """Safe to repeat after StoreUnavailableError."""
    added = await outbox.add([(_envelope(notice, notify), encode(notice.alert)) for notice in notices])
    for notice, is_new in zip(notices, added, strict=True):
        if is_new:
            _tell_locally(notice.alert)


def _envelope(notice: Notice, notify: Notify) -> Envelope:
    alert = notice.alert
    return Envelope(
        subject=notice.subject,
        kind=alert.kind,
        rank=SEVERITIES.index(alert.severity),
        quiet=round(notice.quiet * 1000),
        severity=alert.severity,
        receivers=[receiver.id for receiver in receivers_of(notify) if receiver.severity == alert.severity],
        # Heartbeats would give most sessions a history, and crowd it.
        session=alert.session if alert.session and alert.kind != "heartbeat" else None,
        clears=notice.clears,
    )


def _tell_locally(alert: Alert) -> None:
    metrics.ALERTS.labels(alert.severity, alert.kind).inc()
    write = log.warning if alert.severity in ("p1", "p2") else log.info
    about = {"session": alert.session, "tenant": alert.tenant, "usd": to_usd(alert.cost)}
    write("alert", severity=alert.severity, kind=alert.kind, title=alert.title, **about)
