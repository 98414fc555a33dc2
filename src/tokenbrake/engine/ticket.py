"""What is kept of a call between its admission and its settlement. The request itself is let go."""

from msgspec import Struct

from tokenbrake.model import Money
from tokenbrake.policy.links import Position
from tokenbrake.policy.memo import Memo, Notice
from tokenbrake.report import CallRecord
from tokenbrake.store.messages import Account


class Ticket(Struct):
    call: str
    tenant: str
    host: str
    provider: str | None
    account: Account
    position: Position
    thread: str
    record: CallRecord
    model: str
    """The model that the provider is asked for."""
    input: int
    """The input estimate, resting on the provider's last report."""
    own_input: int
    """The input estimate from the request alone."""
    held_output: int = 0
    hidden_output: int = 0
    has_server_tools: bool = False
    memo: Memo | None = None
    """None when loop detection did not get to see the request."""
    objected: bool = False
    notice: Notice | None = None
    rewritten_entries: int = 0
    """The length of the history, if we rewrote it."""
    outage_hold: Money | None = None
    """Set when the store was away at admission."""
