"""Keeps one connection from taking the event loop's time, or from being held open for ever."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

STALLED_SECONDS = 120.0
_LEAST_BYTES, _FIRST_BYTES, _MOST_BYTES = 1_024, 8_192, 16_384
_MANY_LINES = 64


class FairConnection(H11Protocol, asyncio.BufferedProtocol):
    """Reads a little at a time, and less still of a body that comes in tiny chunks, since each chunk is costly."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._next_bytes = _FIRST_BYTES
        self._watch = self.loop.call_later(STALLED_SECONDS, self._close_if_stalled, self._stage())

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def get_buffer(self, sizehint: int) -> bytearray:
        self._received = bytearray(self._next_bytes)
        return self._received

    def buffer_updated(self, nbytes: int) -> None:
        data = bytes(self._received[:nbytes])
        is_costly = data.count(b"\r\n") > _MANY_LINES
        self._next_bytes = _LEAST_BYTES if is_costly else min(2 * self._next_bytes, _MOST_BYTES)
        self.data_received(data)

    def _stage(self) -> tuple[Any, ...] | None:
        """How far the client has come, or None while it waits for the service."""
        cycle = self.cycle
        if cycle is None:
            return ()
        is_waiting = not (cycle.more_body or cycle.response_started)
        return None if is_waiting else (cycle, cycle.response_started, cycle.response_complete)

    def _close_if_stalled(self, before: tuple[Any, ...] | None) -> None:
        stage = self._stage()
        if stage is not None and stage == before:
            self.transport.abort()
        else:
            self._watch = self.loop.call_later(STALLED_SECONDS, self._close_if_stalled, stage)
