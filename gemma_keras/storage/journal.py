"""Results that are kept as they come, so that a command that was stopped can go on from where it was."""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.storage import disk
from gemma_keras.storage.cache import cache_folder, cache_key

_MARK = b"gemma-keras keeps unfinished work here: "


class Journal:
    """A line for each result, with a hash of its input. Results are recalled in order, until an input differs."""

    def __init__(self, file: BinaryIO | None = None) -> None:
        """With no `file`, nothing is kept."""
        self._file, self._recalling = file, file is not None

    def recall(self, given: str) -> Any:
        """The next result, or None once there is none for its input."""
        if self._file and self._recalling:
            start, line = self._file.tell(), self._file.readline()
            with contextlib.suppress(ValueError):
                digest, result = json.loads(line)
                if digest == cache_key(given) and line.endswith(b"\n"):
                    return result
            self._recalling = False
            self._file.truncate(self._file.seek(start))
        return None

    def add(self, given: str, result: Any) -> None:
        if self._file:
            self._file.write(json.dumps([cache_key(given), result]).encode() + b"\n")
            self._file.flush()


@contextlib.contextmanager
def beside(output: str, settings: str) -> Iterator[Journal]:
    """The journal of a file that is being made. It starts anew under other `settings`, and goes once all is done."""
    if storage.is_remote(output):
        path = cache_folder("unfinished") / cache_key(output)
    else:
        target = disk.path_of(output)
        path = target.with_name(f".{target.name[:200]}.unfinished")
    header = _MARK + cache_key(settings).encode() + b"\n"
    with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b") as file:
        first = file.readline(len(header))
        if first and not first.startswith(_MARK):
            raise UserError(f"{path} was not written by this command, so it will not be replaced. Move it.")
        if first != header:
            file.truncate(file.seek(0))
            file.write(header)
        try:
            yield Journal(file)
        except BaseException:
            if file.seek(0, os.SEEK_END) == len(header):
                path.unlink()
            raise
    path.unlink(missing_ok=True)
