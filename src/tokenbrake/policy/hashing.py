"""Hashes text of any length without holding up other threads."""

from xxhash import xxh3_64, xxh3_64_digest

_SLICE = 1 << 16


def hash_text(text: str, salt: bytes = b"") -> bytes:
    if len(text) <= _SLICE:
        return xxh3_64_digest(salt + text.encode(errors="surrogatepass"))
    running = xxh3_64(salt)
    for start in range(0, len(text), _SLICE):
        running.update(text[start : start + _SLICE].encode(errors="surrogatepass"))
    return running.digest()
