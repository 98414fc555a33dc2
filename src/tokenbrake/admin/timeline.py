"""Reads a session's calls as a story: who called whom, where a loop began, and where we stepped in."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from tokenbrake.model import to_usd
from tokenbrake.policy.graph import find_cycle
from tokenbrake.report import CallRecord

Calls = Mapping[int, CallRecord]
"""By step."""
Edge = tuple[str, str]

_MOST_EDGES = 128
_LOOP_REASONS = ("loop_", "same_call", "any_two", "agent_cycle", "stream_repetition")


class Loop(Struct):
    onset: int
    """The step at which it began; the same as `detected` where the rule does not tell."""
    detected: int
    reason: str
    node: str
    steps: list[int]
    tools: list[str]
    tokens: int
    usd: float


def is_loop(reason: str) -> bool:
    return reason.startswith(_LOOP_REASONS)


def describe_timeline(calls: Calls) -> dict[str, Any]:
    depths = _depths(calls)
    edges = dict(Counter((call.parent, call.node) for call in calls.values() if call.parent).most_common(_MOST_EDGES))
    cyclic = {edge for edge in edges if find_cycle(edges, *edge, rounds=1)}
    return {
        "calls": [_describe_call(step, call, depths[call.node]) for step, call in calls.items()],
        "loops": find_loops(calls, cyclic),
        "graph": {
            "nodes": _nodes(calls, depths),
            "edges": [
                {"parent": parent, "node": node, "calls": count, "in_cycle": (parent, node) in cyclic}
                for (parent, node), count in edges.items()
            ],
        },
    }


def find_loops(calls: Calls, cyclic: set[Edge]) -> list[Loop]:
    threads = defaultdict[str, list[int]](list)
    for step, call in calls.items():
        # A call that a budget or a rate refused was never judged, and has no turn.
        if call.turn:
            threads[call.thread].append(step)
    loops = [loop for steps in threads.values() for loop in _loops_of_thread(calls, steps)]
    return sorted([*loops, *_resent(calls), *_circling(calls, cyclic)], key=lambda loop: loop.onset)


def _loops_of_thread(calls: Calls, steps: Sequence[int]) -> Iterator[Loop]:
    """From the last call back, so that each loop is read once and at its full length."""
    found: list[int] = []
    began = 0
    for step in reversed(steps):
        call = calls[step]
        is_looping = call.looping_for or _loop_reason(call) not in ("", "agent_cycle", "loop_resend")
        # Retries share a turn, so the way back is counted in turns. A higher turn is of an earlier task.
        if found and (call.turn > calls[found[-1]].turn or (call.turn < began and not is_looping)):
            yield _loop(calls, found[::-1])
            found = []
        if is_looping:
            began = min(began if found else call.turn, call.turn - call.looping_for)
        if is_looping or found:
            found.append(step)
    if found:
        yield _loop(calls, found[::-1])


def _resent(calls: Calls) -> Iterator[Loop]:
    for history in {call.history_hash for call in calls.values() if _loop_reason(call) == "loop_resend"}:
        yield _loop(calls, [step for step, call in calls.items() if call.history_hash == history])


def _circling(calls: Calls, cyclic: set[Edge]) -> Iterator[Loop]:
    """A circle begins with the delegation that first closes it."""
    if not any(_loop_reason(call) == "agent_cycle" for call in calls.values()):
        return
    steps = [step for step, call in calls.items() if (call.parent, call.node) in cyclic]
    taken: dict[Edge, int] = {}

    def leaves_it_open(step: int) -> bool:
        edge = calls[step].parent, calls[step].node
        is_new, taken[edge] = edge not in taken, 1
        return not (is_new and find_cycle(taken, *edge, rounds=1))

    if circling := steps[len(list(takewhile(leaves_it_open, steps))) :]:
        yield _loop(calls, circling)


def _loop(calls: Calls, steps: Sequence[int]) -> Loop:
    members = [calls[step] for step in steps]
    detected = next((step for step in steps if _loop_reason(calls[step])), steps[-1])
    return Loop(
        onset=steps[0],
        detected=detected,
        reason=_loop_reason(calls[detected]),
        node=members[0].node,
        steps=list(steps),
        tools=[name for name, _ in Counter(name for call in members for name in call.tools).most_common(3)],
        tokens=sum(call.input + call.output for call in members),
        usd=to_usd(sum(call.cost for call in members)),
    )


def _loop_reason(call: CallRecord) -> str:
    return next(filter(is_loop, (call.reason, call.shadow_reason)), "")


def _depths(calls: Calls) -> dict[str, int]:
    """How many delegations below a root each agent stood when it first called."""
    depths: dict[str, int] = {}
    for call in sorted(calls.values(), key=lambda call: call.at):
        if call.node not in depths:
            is_delegate = call.parent not in ("", call.node)
            depths[call.node] = depths.setdefault(call.parent, 0) + 1 if is_delegate else 0
    return depths


def _nodes(calls: Calls, depths: Mapping[str, int]) -> list[dict[str, Any]]:
    made: dict[str, list[CallRecord]] = {node: [] for node in depths}
    for call in calls.values():
        made[call.node].append(call)
        if call.parent:
            made.setdefault(call.parent, [])
    return [
        {
            "node": node,
            "depth": depths.get(node, 0),
            "calls": len(own),
            "tokens": sum(call.input + call.output for call in own),
            "usd": to_usd(sum(call.cost for call in own)),
        }
        for node, own in made.items()
    ]


def _describe_call(step: int, call: CallRecord, depth: int) -> dict[str, Any]:
    fields = asdict(call)
    fields.update(degrade_step=call.step, step=step, depth=depth, usd=to_usd(fields.pop("cost")))
    return fields
