"""What an AWS signature forbids us to touch."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

_SIGNED_HEADERS = re.compile(r"SignedHeaders=([^,&\s]*)", re.IGNORECASE)


def signed_headers(headers: Mapping[str, str]) -> frozenset[str] | None:
    """None for a request without SigV4. With it, the body and the path are signed as well."""
    authorization, path = headers.get("authorization", ""), headers.get(":path", "")
    if not (authorization.startswith("AWS4-") or "X-Amz-Signature=" in path):
        return None
    listed = _SIGNED_HEADERS.search(authorization) or _SIGNED_HEADERS.search(path)
    return frozenset(unquote(listed[1]).lower().split(";")) if listed else frozenset()
