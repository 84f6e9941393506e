"""Stopping the server without waiting for callers who have stalled."""

import asyncio
import socket
from typing import Any

import uvicorn

_GRACE_SECONDS = 3


class Server(uvicorn.Server):
    """uvicorn waits for every connection to end. This one waits for translations, but only briefly for callers."""

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        dropping = asyncio.ensure_future(self._drop_stalled())
        try:
            await super().shutdown(sockets)
        finally:
            dropping.cancel()

    async def _drop_stalled(self) -> None:
        """Drops each caller who is still uploading after the grace, or has read none of its answer in that time."""
        while True:
            unread: dict[Any, int] = {
                each: each.transport.get_write_buffer_size() for each in self.server_state.connections
            }
            await asyncio.sleep(_GRACE_SECONDS)
            for connection, size in unread.items():
                if connection in self.server_state.connections:
                    is_uploading = connection.cycle is not None and connection.cycle.more_body
                    if is_uploading or 0 < size <= connection.transport.get_write_buffer_size():
                        connection.transport.abort()
