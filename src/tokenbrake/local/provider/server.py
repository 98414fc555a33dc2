"""The HTTP server: it counts the input, asks the script, sends the reply with its faults, and keeps the bill."""

import asyncio
import contextlib
import gzip
import io
import secrets
import threading
import zlib
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from ssl import SSLContext

import zstandard
from aiohttp import web
from cachetools import LRUCache, cached

from tokenbrake.local.provider import models, rules
from tokenbrake.local.provider.dialect import Dialect, Event, Prompt, RejectedError, dump, encode
from tokenbrake.local.provider.reply import Reply
from tokenbrake.local.provider.responses import Chain, Responses, Store, unfinished
from tokenbrake.local.provider.script import Answer, Call, Json
from tokenbrake.tokens import count_tokens, load_vocabulary

_PER_REQUEST = 3
_PER_MESSAGE = 4
_PER_MEDIUM = 85

# Agents resend their history, and a benchmark should not spend its cores on counting it again.
_count = cached(LRUCache[int, int](65_536), key=hash)(count_tokens)


@dataclass
class Bill:
    input: int = 0
    output: int = 0
    calls: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output


class Provider:
    def __init__(self, script: Callable[[Call], Answer] | None = None, *, keep_calls: bool = True) -> None:
        load_vocabulary()
        self.script = script or (lambda _: Answer())
        self.keep_calls = keep_calls
        self.calls: list[Call] = []
        """The calls that reached the script."""
        self.rejections: list[str] = []
        """The reason for each 400."""
        self.bill = Bill()
        self.in_flight = 0
        self._store = Store()

    @contextlib.asynccontextmanager
    async def serve(self, port: int = 0, ssl: SSLContext | None = None) -> AsyncIterator[str]:
        server = web.Server(self._handle, handler_cancellation=True, auto_decompress=False, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port, ssl_context=ssl, backlog=4096).start()
            yield f"{'https' if ssl else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()

    @contextlib.contextmanager
    def serve_in_thread(self, port: int = 0, ssl: SSLContext | None = None) -> Iterator[str]:
        """For callers that block, as the SDKs' plain clients do."""
        loop, serving = asyncio.new_event_loop(), self.serve(port, ssl)
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        url = loop.run_until_complete(serving.__aenter__())
        thread.start()
        try:
            yield url
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.run_until_complete(serving.__aexit__(None, None, None))
            loop.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        raw = await request.content.read()
        dialect = next((each for each in rules.DIALECTS.values() if each.path.search(request.path)), None)
        if dialect is None or request.method != "POST":
            found = self._free_reply(request)
            return web.json_response(found) if found else _error(Responses(), 404, f"nothing at {request.path}")
        self.in_flight += 1
        try:
            return await self._serve_call(request, dialect, raw)
        except RejectedError as error:
            if self.keep_calls:
                self.rejections.append(str(error))
            return _error(dialect, 400, str(error))
        finally:
            self.in_flight -= 1

    def _free_reply(self, request: web.BaseRequest) -> Json | None:
        last = request.path.rpartition("/")[2]
        if last == "models":
            return {
                "object": "list",
                "data": [{"id": name, "object": "model", "created": 0, "owned_by": "system"} for name in models.LISTED],
                "models": [{"name": f"models/{name}"} for name in models.LISTED],
            }
        if last == "conversations":
            return {"id": f"conv_{secrets.token_hex(12)}", "object": "conversation", "created_at": 0, "metadata": {}}
        return self._store.fetch(last)

    async def _serve_call(self, request: web.BaseRequest, dialect: Dialect, raw: bytes) -> web.StreamResponse:
        body, prompt = rules.read(dialect, request.raw_path, _decoded(raw, request.headers.get("content-encoding")))
        is_stored = isinstance(dialect, Responses)
        chain = self._store.chain(body, prompt) if is_stored else Chain()
        preamble = sum(_count(part if isinstance(part, str) else dump(part)) for part in prompt.preamble if part)
        input_tokens = chain.tokens + preamble + _history_tokens(prompt)
        if count := dialect.token_count(request.path, input_tokens):
            return web.json_response(count)

        said = (entry.text for entry in reversed(prompt.entries) if entry.role in ("user", "tool") and entry.text)
        call = Call(
            format=dialect.name,
            path=request.raw_path,
            headers=request.headers,
            raw=raw,
            body=body,
            model=prompt.model,
            stream=prompt.stream,
            output_cap=prompt.output_cap,
            choices=prompt.choices,
            tools_on=prompt.tools_on,
            turns=chain.turns + sum(role == "assistant" for role, _ in groupby(entry.role for entry in prompt.entries)),
            last_text=next(said, ""),
            input_tokens=input_tokens,
        )
        if self.keep_calls:
            self.calls.append(call)
        answer = self.script(call)

        resets_at_once = answer.reset_after is not None and not (call.stream and answer.reset_after)
        if answer.status != 200 or resets_at_once:
            await asyncio.sleep(answer.latency)
            if resets_at_once:
                _reset(request)
            return _error(dialect, answer.status, "simulated failure")

        reply = Reply(call, answer, generates=dialect.generates)
        self.bill.calls += 1
        self.bill.input += reply.input
        if is_stored:
            self._store.keep(reply, preamble)
            if body.get("background") and not call.stream:
                self.bill.output += reply.output
                return web.json_response(unfinished(reply, "queued"))
        return await self._send(request, dialect, reply)

    async def _send(self, request: web.BaseRequest, dialect: Dialect, reply: Reply) -> web.StreamResponse:
        answer = reply.answer
        await asyncio.sleep(answer.latency)
        headers = {**dialect.headers(reply), **({"content-encoding": "gzip"} if answer.gzip else {}), **answer.headers}
        if answer.stall_after is not None and not (reply.call.stream and answer.stall_after):
            await asyncio.Event().wait()
        if not (reply.call.stream or answer.verbatim):
            self.bill.output += reply.output
            body = encode(dialect.whole(reply))
            return web.Response(body=gzip.compress(body) if answer.gzip else body, headers=headers)

        response = web.StreamResponse(headers=headers)
        events = map(Event, answer.verbatim) if answer.verbatim else dialect.events(reply)
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            await self._stream(request, response, events, answer)
        return response

    async def _stream(
        self, request: web.BaseRequest, response: web.StreamResponse, events: Iterator[Event], answer: Answer
    ) -> None:
        packer = zlib.compressobj(wbits=31) if answer.gzip else None
        for sent, (data, tokens) in enumerate(events):
            if sent and answer.gap:
                await asyncio.sleep(answer.gap)
            if sent == answer.reset_after:
                _reset(request)
                return
            if sent == answer.stall_after:
                await asyncio.Event().wait()
            await response.write(packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH) if packer else data)
            self.bill.output += tokens
        await response.write_eof(packer.flush() if packer else b"")


def _decoded(raw: bytes, encoding: str | None) -> bytes:
    if encoding == "zstd":
        return zstandard.ZstdDecompressor().stream_reader(io.BytesIO(raw)).read()
    return gzip.decompress(raw) if encoding == "gzip" else raw


def _history_tokens(prompt: Prompt) -> int:
    if not prompt.entries:
        return 0
    content = sum(_PER_MEDIUM if entry.kind == "media" else _count(entry.text) for entry in prompt.entries)
    return _PER_REQUEST + _PER_MESSAGE * len({entry.message for entry in prompt.entries}) + content


def _reset(request: web.BaseRequest) -> None:
    if request.transport:
        request.transport.close()


def _error(dialect: Dialect, status: int, message: str) -> web.Response:
    headers, body = dialect.error(status, message)
    return web.json_response(body, status=status, headers=headers)
