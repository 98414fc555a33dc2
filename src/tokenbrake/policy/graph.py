"""Cycles in a session's delegation graph."""

from collections import defaultdict, deque
from collections.abc import Mapping

from tokenbrake.config.loops import Loops
from tokenbrake.model import Decision
from tokenbrake.policy.loops import notices

Edges = Mapping[tuple[str, str], int]
"""How many times each parent has delegated to each agent."""

_MOST_NAMED = 8


def find_cycle(edges: Edges, parent: str, agent: str, rounds: int) -> list[str] | None:
    """The shortest cycle through parent -> agent whose every edge was taken `rounds` times, from parent to parent.

    An agent that delegates to its own name is no cycle: workers often share the name of whoever started them.
    """
    if parent == agent or edges.get((parent, agent), 0) < rounds:
        return None
    delegates = defaultdict(list)
    for (source, target), times in edges.items():
        if times >= rounds:
            delegates[source].append(target)
    paths = {agent: [parent, agent]}
    queue = deque([agent])
    while queue and parent not in paths:
        source = queue.popleft()
        for target in sorted(delegates[source]):
            if target not in paths:
                paths[target] = [*paths[source], target]
                queue.append(target)
    return paths.get(parent)


def judge_cycle(edges: Edges, parent: str, agent: str, rules: Loops) -> Decision:
    """The verdict on this delegation. The caller asks `rules.in_shadow("cycle")` whether to enforce it."""
    cycle = find_cycle(edges, parent, agent, rules.cycle_rounds) if rules.cycle_rounds else None
    if cycle is None:
        return Decision()
    names = [notices.inert(name) for name in cycle]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 2 : -1] = ["..."]
    what = f"agents are delegating in a circle, {' to '.join(names)} (loops.cycle_rounds is {rules.cycle_rounds})"
    return notices.refuse("agent_cycle", what, "Start a new session, or ask an operator to resume this one.")
