"""How ids that clients choose become parts of keys and of URLs."""

from functools import lru_cache
from urllib.parse import quote, unquote

FORMAT_VERSION = "tb1"
TENANTS_KEY = f"{FORMAT_VERSION}:tenants"


@lru_cache(maxsize=4096)
def escape(name: str) -> str:
    escaped = quote(name, safe="@")
    # A path segment of dots alone would be normalised away in a URL.
    return escaped if escaped.strip(".") else escaped.replace(".", "%2E")


def tenant_prefix(tenant: str) -> str:
    return f"{FORMAT_VERSION}:{{t{escape(tenant)}}}:"


def public_id(tenant: str, session: str) -> str:
    """The id in headers and in the admin API, from a tenant and an escaped session id."""
    return f"{escape(tenant)}:{session}" if tenant else session


def split_public_id(name: str) -> tuple[str, str]:
    tenant, _, session = name.rpartition(":")
    return unquote(tenant), escape(unquote(session))
