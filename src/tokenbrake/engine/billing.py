"""What a call is charged, however it ended."""

from msgspec.structs import replace

from tokenbrake.engine.output import OutputCount
from tokenbrake.engine.ticket import Ticket
from tokenbrake.formats.base import Meter
from tokenbrake.model import Usage


def usage_of(ticket: Ticket, meter: Meter | None, output: OutputCount | None) -> tuple[Usage, bool]:
    """The usage of a call that reached the provider and met no error, and whether it is our own estimate."""
    reported = meter.usage if meter else None
    if meter and reported and meter.usage_is_final:
        return reported, False
    # A reply that shows nothing has still generated its stop token.
    seen = max(output.so_far() if output else 0, min(ticket.held_output, 1) if meter and meter.finished else 0)
    # Thinking is billed though it is not shown, up to the cap.
    generated = max(seen, min(seen + ticket.hidden_output, ticket.held_output))
    if reported is None:
        return Usage(ticket.input, generated), True
    partial = replace(reported, input=reported.input or ticket.input, output=max(reported.output, generated))
    return replace(partial, reported_cost=None), True
