"""The named tokens that open the admin API."""

import hmac
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

_NAME = re.compile(r"[\w.@-]{1,64}")
_SECRET = re.compile(r"[!-~]+")


@dataclass(frozen=True)
class Token:
    name: str
    secret: str = field(repr=False)
    may_write: bool = True


def read_tokens(environ: Mapping[str, str]) -> tuple[Token, ...]:
    """Raises ValueError, whose message never quotes a token."""
    tokens = []
    if secret := environ.get("TOKENBRAKE_ADMIN_TOKEN", "").strip():
        if not _SECRET.fullmatch(secret):
            raise ValueError("TOKENBRAKE_ADMIN_TOKEN must be printable ASCII without spaces")
        tokens.append(Token("admin", secret))
    entries = filter(str.strip, re.split(r"[,\n]", environ.get("TOKENBRAKE_ADMIN_TOKENS", "")))
    for position, entry in enumerate(entries, 1):
        try:
            tokens.append(_read_entry(entry, tokens))
        except ValueError as error:
            raise ValueError(f"TOKENBRAKE_ADMIN_TOKENS, entry {position}: {error}") from None
    return tuple(tokens)


def _read_entry(entry: str, earlier: list[Token]) -> Token:
    name, *rest = (part.strip() for part in entry.split(":"))
    if not rest or [part.lower() for part in rest[1:]] not in ([], ["read"]):
        raise ValueError("expected name:token or name:token:read, with no colon or comma in the token")
    if not _NAME.fullmatch(name):
        raise ValueError("a name has 1 to 64 letters, digits or any of . _ @ -")
    if not _SECRET.fullmatch(rest[0]):
        raise ValueError("a token is printable ASCII without spaces")
    if rest[0].lower() == "read":
        raise ValueError("the token is missing; expected name:token:read")
    if any(token.secret == rest[0] for token in earlier):
        raise ValueError("this token is given twice, so the audit log could not tell who used it")
    return Token(name, rest[0], may_write=len(rest) == 1)


def find_token(tokens: Sequence[Token], authorization: str) -> Token | None:
    scheme, _, secret = authorization.partition(" ")
    if scheme.lower() != "bearer" or not secret.isascii():
        return None
    return next((token for token in tokens if hmac.compare_digest(token.secret, secret.strip())), None)
