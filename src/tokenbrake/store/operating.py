"""What an operator does to a session or a budget. Each action is written in one step with its audit entry."""

from typing import Literal

from msgspec import Struct
from msgspec.msgpack import decode, encode

from tokenbrake.store.connection import Client
from tokenbrake.store.messages import BudgetRef
from tokenbrake.store.reading import READ
from tokenbrake.store.scripts import Script

# A runaway must be stoppable when it has filled Redis.
_OPERATE = Script("operate", ("sessions", "budgets", "statistics"), flags="allow-oom")


class Order(Struct, omit_defaults=True):
    by: str
    session: str | None = None
    """Escaped. None for a grant to a shared budget."""
    threads: list[str] | None = None
    """For a stop: the session's latest threads."""
    budgets: list[BudgetRef] | None = None
    amount: int | None = None


class AuditEntry(Struct, omit_defaults=True):
    at: float
    by: str
    action: Literal["stop", "resume", "grant"]
    tenant: str
    scope: str
    id: str
    tokens: int | None = None
    usd: float | None = None


async def operate(client: Client, order: Order, entry: AuditEntry) -> bool:
    """False if there is no such session."""
    return bool(await _OPERATE.run(client, entry.tenant, entry.action, encode(order), encode(entry)))


async def read_audit(client: Client, tenant: str, count: int) -> list[AuditEntry]:
    return [decode(entry, type=AuditEntry) for entry in await READ.run(client, tenant, "audit", count)]
