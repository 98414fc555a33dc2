"""Which parts of a policy apply to a call."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TypeVar

from tokenbrake.config.overrides import When
from tokenbrake.policy.identity import Caller

Value = TypeVar("Value")
_LONGEST_NAME = 512


def selects(when: When, caller: Caller, model: str, headers: Mapping[str, str]) -> bool:
    conditions = [(patterns, caller.id_for(scope)) for scope, patterns in when.scopes.items()]
    conditions += [(patterns, headers.get(name, "")) for name, patterns in when.header.items()]
    conditions += [(when.model, model)] if when.model else []
    return all(value and _matches_any(patterns, value) for patterns, value in conditions)


def look_up(table: Mapping[str, Value], name: str) -> Value | None:
    """The entry for this very name, else the first whose pattern matches it."""
    if not table or name in table:
        return table.get(name)
    return next((value for pattern, value in table.items() if _matches_any((pattern,), name)), None)


def _matches_any(patterns: Iterable[str], value: str) -> bool:
    return len(value) <= _LONGEST_NAME and any(_compiled(pattern).fullmatch(value) for pattern in patterns)


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, pattern.split("*"))))
