import json

from tokenbrake.formats.openai_chat import Chat
from tokenbrake.policy.history import DigestCache, History
from tokenbrake.policy.links import locate

CALL = {"id": "call_12345678", "function": {"name": "read", "arguments": '{"page": 1}'}}
MESSAGES = [
    {"role": "user", "content": "Read the report."},
    {"role": "assistant", "content": "Reading.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": CALL["id"], "content": "Page one."},
]


def test_the_names_that_are_stored_in_redis_stay_as_they_are():
    """Were they to change, a rollout would give every inferred session a fresh budget."""
    request = Chat().parse("/v1/chat/completions", json.dumps({"model": "gpt-4o", "messages": MESSAGES}).encode())
    history = History(request, "openai-chat", DigestCache(seed=1))
    history.digest()

    assert locate(request, history, "", "key", "user").lookup == [
        "3414348d2d44211a",
        "ed007a4595f1d373",
        "399a3680597b773c",
        "61b1d469e4dcb755",
        "38b2260dc29d82ca",
    ]
