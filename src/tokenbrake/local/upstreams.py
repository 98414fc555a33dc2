"""Where a local gateway sends calls."""

import os
import re
import socket
import ssl
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

import certifi

_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Upstream:
    tls: bool
    host: str
    port: int
    authority: str
    """The host as a Host header names it."""
    path: str
    """Empty, or such as `/v1`."""

    @classmethod
    def parse(cls, url: str) -> Self:
        """Raises ValueError, whose message never repeats the URL: it may hold a key."""
        parts = urlsplit(url.strip())
        if parts.scheme not in _DEFAULT_PORTS or not re.fullmatch(r"[\w.:-]+", parts.hostname or "", re.ASCII):
            raise ValueError("expected a URL such as https://api.openai.com or http://127.0.0.1:8000/v1")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("the URL cannot hold credentials, a query or a fragment; those come from the caller")
        if not re.fullmatch(r"[!-~]*", parts.path):
            raise ValueError("the URL's path has a space or another character that needs percent-encoding")
        assert parts.hostname
        default_port = _DEFAULT_PORTS[parts.scheme]
        port = parts.netloc.rpartition("]")[2].partition(":")[2] or str(default_port)
        if not (port.isdecimal() and 0 < int(port) < 65536):
            raise ValueError("the URL's port is not a number from 1 to 65535")
        authority = parts.netloc.lower().removesuffix(f":{default_port}")
        return cls(parts.scheme == "https", parts.hostname, int(port), authority, parts.path.rstrip("/"))

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{self.authority}{self.path}"

    def connection_problem(self) -> OSError | UnicodeError | None:
        """Connects, and sends no request."""
        try:
            with socket.create_connection((self.host, self.port), timeout=3) as connection:
                if self.tls:
                    context = ssl.create_default_context(cafile=trusted_certificates())
                    context.wrap_socket(connection, server_hostname=self.host).close()
        except (OSError, UnicodeError) as error:
            return error
        return None


def trusted_certificates() -> str:
    """The file that SSL_CERT_FILE names, else the system's, else Mozilla's."""
    return ssl.get_default_verify_paths().cafile or certifi.where()


def known_providers() -> dict[str, Upstream]:
    """By path prefix. Each path is the one that the provider tells SDK users to put in their base URL."""
    urls = {
        "openai": "https://api.openai.com/v1",
        "anthropic": "https://api.anthropic.com",
        "gemini": "https://generativelanguage.googleapis.com",
        "bedrock": f"https://bedrock-runtime.{os.environ.get('AWS_REGION') or 'us-east-1'}.amazonaws.com",
        "deepseek": "https://api.deepseek.com",
        "qwen": "https://dashscope.aliyuncs.com/compatible-mode/v1",
        "qwen-intl": "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "mistral": "https://api.mistral.ai/v1",
        "groq": "https://api.groq.com/openai/v1",
        "xai": "https://api.x.ai/v1",
        "openrouter": "https://openrouter.ai/api/v1",
    }
    return {prefix: Upstream.parse(url) for prefix, url in urls.items()}
