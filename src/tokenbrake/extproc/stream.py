"""One RPC, which is one HTTP exchange: each message from Envoy gets one reply."""

import asyncio

import grpc
import structlog

from tokenbrake.engine.aside import aside_if_huge
from tokenbrake.engine.commands import UNCHANGED, Cut, Exchange, Proceed, Respond
from tokenbrake.engine.gate import PASSING, open_exchange
from tokenbrake.engine.services import Services
from tokenbrake.extproc import messages
from tokenbrake.extproc.ext_proc_pb2 import ProcessingRequest

log = structlog.get_logger()


class Stream:
    def __init__(self, services: Services, context: grpc.aio.ServicerContext[bytes, bytes]) -> None:
        self._services, self._context = services, context
        self._exchange: Exchange = PASSING
        self._task = asyncio.current_task()
        self._is_reading = False
        self._last_word: Respond | None = None

    async def run(self) -> None:
        try:
            while not self._last_word and await self._answer_next():
                pass
            if self._last_word:
                await self._context.write(messages.write_respond(self._last_word))
        except grpc.aio.BaseError:
            # Envoy resets the RPC when the client hangs up, also in the middle of our write.
            pass
        except Exception:
            log.exception("call failed")
            # A clean end of the RPC lets the call through, and an error leaves that to Envoy's failure mode.
            if not self._services.rules.shadow:
                await self._context.abort(grpc.StatusCode.INTERNAL, "tokenbrake failed; see its log")
        finally:
            self._exchange.close()
            # It refers back to us, and the cycle would keep the call's memory until the next collection.
            self._exchange, self._task = PASSING, None

    async def _answer_next(self) -> bool:
        """False once nothing more is to be said."""
        self._is_reading = True
        try:
            data = await self._context.read()
        except asyncio.CancelledError:
            if self._last_word:
                return False
            raise
        finally:
            self._is_reading = False
        if not isinstance(data, bytes):
            return False

        message = await aside_if_huge(len(data), ProcessingRequest.FromString, data)
        del data
        phase, is_last = message.WhichOneof("request") or "", False
        command: Proceed | Respond | Cut
        if phase == "response_body":
            chunk = message.response_body
            is_last = chunk.end_of_stream
            command = await self._exchange.on_response_body(chunk.body, is_last)
        else:
            command = await self._dispatch(phase, message)
        if isinstance(command, Proceed):
            reply = await aside_if_huge(len(command.body or b""), messages.write_proceed, phase, command)
            await self._context.write(reply)
            return not is_last
        if isinstance(command, Cut):
            await self._context.write(messages.write_proceed(phase, Proceed(body=command.body)))
            await self._context.write(messages.RESET)
            self._last_word = None
        else:
            self._last_word = command
        return False

    async def _dispatch(self, phase: str, message: ProcessingRequest) -> Proceed | Respond:
        if phase == "request_body":
            return await self._exchange.on_request_body(message.request_body.body)
        if phase == "response_headers":
            head = message.response_headers
            return await self._exchange.on_response_headers(messages.read_headers(head), head.end_of_stream)
        if phase != "request_headers":
            return UNCHANGED
        head, peer, modes = message.request_headers, messages.read_peer(message), messages.read_modes(message)
        headers, has_body = messages.read_headers(head), not head.end_of_stream
        command, self._exchange = await open_exchange(self._services, headers, peer, has_body, modes, self._abort)
        return command

    def _abort(self, command: Respond) -> None:
        self._last_word = command
        if self._is_reading and self._task:
            self._task.cancel()
