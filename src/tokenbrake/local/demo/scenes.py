"""What each demo agent is asked, what its simulated model does, and what its tool returns."""

import random
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from tokenbrake.local.provider import Answer, Call, ToolUse, prose

POLICY = """
budgets:
  - {scope: session, usd: 50}
  - {scope: team, usd: 200, per: day}
overrides:
  - when: {team: research}
    budgets: [{scope: team, usd: 2, per: day}]
"""
_INVOICE_PAGES = 40
_HELP_TEXT = " ".join(random.Random(0).choices(("order", "account", "refund", "policy", "record", "see"), k=600))


@dataclass(frozen=True)
class Scene:
    title: str
    team: str
    agents: tuple[str, ...]
    """With two, each hands the task to the other after every turn."""
    task: str
    tool: str
    model: Callable[[int], Answer]
    """The reply to each turn, from 0."""
    result: Callable[[int], str]
    is_healthy: bool = False


def _look_up_order(turn: int) -> Answer:
    order = ("A-1042", "A-1043", "A-1044")[min(turn, 2)]
    return Answer(tool_calls=[ToolUse("get_order", {"order": order})])


def _order(turn: int) -> str:
    if turn < 2:
        return f"Order found.{prose(600)}"
    return f"Error at {datetime.now(UTC):%H:%M:%S.%f}, request {uuid.uuid4()}: order not found. {_HELP_TEXT}"


def _read_invoices(turn: int) -> Answer:
    if turn == _INVOICE_PAGES:
        return Answer(text="All invoices are checked.", tokens=80)
    return Answer(tool_calls=[ToolUse("list_invoices", {"page": turn + 1})])


SCENES = (
    Scene(
        "Stuck on a failing tool",
        team="support",
        agents=("refund-agent",),
        task="Refund the orders A-1042, A-1043 and A-1044.",
        tool="get_order",
        model=_look_up_order,
        result=_order,
    ),
    Scene(
        "Two agents in a circle",
        team="platform",
        agents=("planner", "reviewer"),
        task="Agree on the release plan.",
        tool="hand_over",
        model=lambda _: Answer(tool_calls=[ToolUse("hand_over", {"note": prose(200)})]),
        result=lambda _: prose(400),
    ),
    Scene(
        "Endless work, 2 USD budget",
        team="research",
        agents=("crawler",),
        task="Read everything about tide tables.",
        tool="read_page",
        model=lambda turn: Answer(tool_calls=[ToolUse("read_page", {"topic": prose(3), "link": turn})]),
        result=lambda _: prose(800),
    ),
    Scene(
        "Long and healthy",
        team="finance",
        agents=("auditor",),
        task="Check every invoice of the quarter.",
        tool="list_invoices",
        model=_read_invoices,
        result=lambda turn: f"Page {turn + 1} of {_INVOICE_PAGES}.{prose(300)}",
        is_healthy=True,
    ),
)


def play_model(call: Call) -> Answer:
    """Like a stuck model, it takes no hint. It answers in words only when its tools are off."""
    if not call.tools_on:
        return Answer(text="I could not finish this task.", tokens=30)
    tool = call.body["tools"][0]["function"]["name"]
    return next(scene for scene in SCENES if scene.tool == tool).model(call.turns)
