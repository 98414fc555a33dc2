"""The words of each intervention."""

import re

from tokenbrake.model import Action, Decision

REFUSAL_OPENING = "tokenbrake stopped this agent"
"""By this, a scaffold that hands a refusal back to its model is not taken for a person."""
_UNSAFE = re.compile(r"[^\w.-]")
_LONGEST_NAME = 48
_HUMAN_OR_OPERATOR = "Send a new message with other instructions, or ask an operator to resume the session."


def inert(name: str) -> str:
    """A client's name for something, with nothing left that could be markup, a mention or a sentence."""
    return f"'{_UNSAFE.sub('_', name[:_LONGEST_NAME])}'"


def tool(name: str) -> str:
    return f"the tool {inert(name)}" if name else "an action"


def nudge(reason: str, what: str) -> Decision:
    advice = "Doing it again will not help. Take a different approach, or stop and tell the user what is in the way."
    return Decision(Action.NUDGE, reason, f"[tokenbrake] You may be in a loop: {what}. {advice}")


def wrap_up(reason: str, what: str) -> Decision:
    advice = "Call no more tools. Tell the user what is done, what is not, and what is in the way."
    return Decision(Action.WRAP_UP, reason, f"[tokenbrake] This is your last turn: {what}. {advice}")


def refuse(reason: str, what: str, way_out: str = _HUMAN_OR_OPERATOR) -> Decision:
    return Decision(Action.REFUSE, reason, f"{REFUSAL_OPENING}: {what}. {way_out}")
