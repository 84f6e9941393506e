"""A text file that grows by lines, after any whole lines that it already has."""

import logging
import os
import time

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.storage import disk, locks

logger = logging.getLogger(__name__)
_UPLOAD_SECONDS = 30


class LineLog:
    """On a disk each line is visible at once.

    A bucket cannot append, so there the whole file is uploaded at `flush`, and by `append` now and then.
    """

    def __init__(self, location: str) -> None:
        self._location = location
        self._content: bytearray | None = None
        self._flushed_at, self._pending = time.monotonic(), False

    def append(self, line: str) -> None:
        if self._content is None:
            found = storage.read_bytes(self._location) if storage.exists(self._location) else b""
            self._content = bytearray(found[: found.rfind(b"\n") + 1])
        data, self._pending = (line.removesuffix("\n") + "\n").encode(), True
        if not storage.is_remote(self._location):
            self._write_to_disk(len(self._content), data)
        self._content += data
        if storage.is_remote(self._location) and time.monotonic() - self._flushed_at >= _UPLOAD_SECONDS:
            try:
                self.flush()
            except locks.LeaseLost:
                raise
            except UserError as error:
                logger.warning("%s The lines are kept for the next try.", error)

    def flush(self) -> None:
        """Makes the lines so far outlive the machine."""
        self._flushed_at = time.monotonic()
        if self._pending and storage.is_remote(self._location):
            storage.write_bytes(self._location, bytes(self._content or b""))
        elif self._pending:
            with disk.opened(self._location, "write") as place:
                disk.sync(place.path)
        self._pending = False

    def _write_to_disk(self, offset: int, data: bytes) -> None:
        storage.check_lock(self._location)
        with disk.opened(self._location, "write") as place:
            place.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with place.path.open("ab") as file:
                    file.truncate(offset)
                    file.write(data)
            except OSError:
                os.truncate(place.path, offset)
                raise
