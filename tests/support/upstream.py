"""A bare upstream that records what reached it, and a bare client, for tests of routing and deployment."""

import json
import ssl
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

CHAT = json.dumps({"model": "gpt-4o", "max_tokens": 50, "messages": [{"role": "user", "content": "Hello"}]}).encode()
COMPLETION = {
    "object": "chat.completion",
    "model": "gpt-4o",
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Hi"}}],
    "usage": {"prompt_tokens": 9, "completion_tokens": 2},
}


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.calls.append(Received(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        self.server.may_answer.wait(30)
        reply = json.dumps(COMPLETION).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    def handle_error(self, *_):
        """Tests cut connections on purpose."""


@contextmanager
def recording_upstream(certificate=None):
    """Has `url`, `calls` and the event `may_answer`. With a trustme certificate it speaks TLS, as `localhost`."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.calls, server.may_answer = [], threading.Event()
        server.may_answer.set()
        server.url = f"{'https://localhost' if certificate else 'http://127.0.0.1'}:{server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.may_answer.set()
            server.shutdown()


def call(url, body=CHAT, headers=None):
    """A POST, or a GET if `body` is None."""
    parts = urlsplit(url)
    with closing(HTTPConnection(parts.netloc, timeout=30)) as connection:
        method, path = "GET" if body is None else "POST", url.removeprefix(f"http://{parts.netloc}")
        connection.request(method, path, body, {"content-type": "application/json", **(headers or {})})
        reply = connection.getresponse()
        return Reply(reply.status, {k.lower(): v for k, v in reply.getheaders()}, reply.read())
