"""How one turn of a conversation finds the turn before it, with no help from the client.

When a call is answered, its thread is filed under a few names, each a hash of something that the next request will
show. The next request computes the same names from its own history and looks them up, the surest first.
"""

from collections.abc import Sequence

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from tokenbrake.formats.base import Request
from tokenbrake.model import Turn
from tokenbrake.policy.history import History

_UNIQUE_ID_LENGTH = 8
_SECRET_ID_LENGTH = 24
_UNIQUE_TEXT_LENGTH = 200
_COMPARED_TEXT_LENGTH = 2000


class Position(Struct, array_like=True):
    """Where a request stands in its conversation."""

    owner: bytes
    """The named session, or else the key and the user."""
    api_key: bytes
    request: str
    """A hash of the whole request."""
    history: bytes
    last_turn: bytes
    reply: bytes
    """The signature of the last reply in the history; empty if there is none."""
    conversation: str
    lookup: list[str]
    """The names to look up. The first is the request's own, under which a call that failed is filed for its retry."""

    def links_after(self, reply: Turn, said: bytes, response_id: str) -> list[str]:
        links = [_name(b"response", self.api_key, response_id.encode())] if response_id else []
        if self.conversation:
            return [*links, _name(b"conversation", self.api_key, self.conversation.encode())]
        names = _content_links(self.owner, self.history, self.last_turn, [reply], said)
        # A client that cuts its history needs only one of the two links that do not depend on all of it.
        return links + (names[:2] + names[3:] if len(names) == 4 else names)


def locate(request: Request, history: History, session: str, api_key: str, user: str) -> Position:
    owner = (f"session {session}" if session else f"key {api_key} {user}").encode()
    whole = history.fingerprints(0, len(history))
    chain = f"{request.model} {request.previous_response_id} {request.conversation_id} {request.variant}".encode()
    request_hash = _name(chain, owner, history.preamble_fingerprint + whole)
    lookup, reply, end = [request_hash], b"", history.before_prefill
    if request.previous_response_id:
        lookup.append(_name(b"response", api_key.encode(), request.previous_response_id.encode()))
    elif request.conversation_id:
        lookup.append(_name(b"conversation", api_key.encode(), request.conversation_id.encode()))
    else:
        if end < len(history):
            # A paused reply is sent back for the model to go on with.
            lookup.append(_name(b"history", owner, history.hash_of(end)))
        if step := history.step_before(end):
            start, stop = step
            turns = history.turns(start, stop)
            reply = signature(turns)
            lookup += _content_links(
                owner, history.hash_of(start), history.fingerprints(start - 1, start), turns, reply
            )
    last_turn = history.fingerprints(end - 1, end)
    return Position(
        owner, api_key.encode(), request_hash, history.hash_of(end), last_turn, reply, request.conversation_id, lookup
    )


def job_name(response_id: str) -> str:
    return _name(b"job", b"", response_id.encode())


def signature(reply: Sequence[Turn]) -> bytes:
    """What a reply keeps when a client stores it and sends it back: its calls or, without any, its words."""
    calls = [f"{call.name}({_canonical(call.arguments)})" for turn in reply for call in turn.calls]
    words = "".join(turn.text for turn in reply)[: 2 * _COMPARED_TEXT_LENGTH]
    return xxh3_64_digest(("".join(calls) or "".join(words.split())[:_COMPARED_TEXT_LENGTH]).encode())


def _content_links(owner: bytes, history: bytes, last_turn: bytes, reply: Sequence[Turn], said: bytes) -> list[str]:
    call = next((turn.calls[0] for turn in reply if turn.calls), None)
    # Some providers' ids are the tool's name and a counter.
    ids = call.id if call and call.name not in call.id.replace(":", ".").split(".") else ""
    # An id that nobody could guess also follows a client whose token rotates, or that draws from a pool of keys.
    id_owner = b"" if len(ids) >= _SECRET_ID_LENGTH and owner.startswith(b"key ") else owner
    is_unique = not any(turn.calls for turn in reply) and sum(len(turn.text) for turn in reply) >= _UNIQUE_TEXT_LENGTH
    links = [_name(b"call", id_owner, said + ids.encode())] if len(ids) >= _UNIQUE_ID_LENGTH else []
    return [
        *links,
        _name(b"history and reply", owner, history + said),
        _name(b"tail", owner, said if is_unique else last_turn + said),
        # For a client that rewrites replies, as text scaffolds do.
        _name(b"history", owner, history),
    ]


def _canonical(arguments: str) -> str:
    try:
        return msgspec.json.encode(msgspec.json.decode(arguments or "{}"), order="sorted").decode()
    except (ValueError, RecursionError):
        return arguments


def _name(kind: bytes, owner: bytes, content: bytes) -> str:
    return xxh3_64_hexdigest(b"%b\0%b\0%b" % (kind, owner, content))
