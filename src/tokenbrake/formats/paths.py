"""Request paths, read the way the most forgiving server would."""

import re
from functools import lru_cache
from urllib.parse import quote, unquote

_DECODINGS = 3
_SLASHES = re.compile(r"[/\\]")
_BLANKS = "".join(map(chr, range(0x21)))
_PATH_CHARACTERS = "/:@!$&'()*+,="


def _resolved(path: str) -> str:
    kept: list[str] = []
    for segment in _SLASHES.split(path):
        name = segment.partition(";")[0].strip(_BLANKS)
        if name == "..":
            del kept[-1:]
        elif name not in ("", "."):
            kept.append(name)
    return "/" + "/".join(kept)


def readings(path: str) -> list[str]:
    """What servers may take a path to mean, the likeliest first. They differ in how often they decode it."""
    path = path.partition("?")[0]
    found = []
    for _ in range(_DECODINGS):
        found += [unquote(_resolved(path.partition("#")[0])), _resolved(unquote(path))]
        path, before = unquote(path), path
        found.append(_resolved(re.split(r"[?#\0]", path, maxsplit=1)[0]))
        if path == before:
            break
    return list(dict.fromkeys(found))


class ModelInPath:
    """A place in a path that names the model. The pattern's group `model` marks it."""

    def __init__(self, pattern: str, safe: str = "") -> None:
        self._pattern = re.compile(pattern, re.IGNORECASE | re.DOTALL)
        self._safe = safe
        self._match = lru_cache(maxsize=256)(self._search)

    def _search(self, path: str) -> re.Match[str] | None:
        return next(filter(None, map(self._pattern.search, readings(path))), None)

    def match(self, path: str) -> re.Match[str] | None:
        return self._match(path.partition("?")[0])  # the query may hold an API key

    def read(self, path: str) -> str:
        found = self.match(path)
        return found["model"] if found else ""

    def replace(self, path: str, model: str) -> str:
        found = self.match(path)
        if not found:
            return path
        before, after = found.string[: found.start("model")], found.string[found.end("model") :]
        _, mark, query = path.partition("?")
        return (
            quote(before, _PATH_CHARACTERS) + quote(model, self._safe) + quote(after, _PATH_CHARACTERS) + mark + query
        )
