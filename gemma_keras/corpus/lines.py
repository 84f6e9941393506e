"""Text a line at a time, in and out."""

import contextlib
import functools
import queue
import sys
import threading
from collections.abc import Iterator
from typing import BinaryIO, TypeVar

from gemma_keras import plaintext, storage
from gemma_keras.documents import limits

_PATIENCE_SECONDS = 0.25
_BYTES_A_READ = 1 << 16
_Line = TypeVar("_Line")


def open_input(location: str) -> BinaryIO:
    """Opens a file or standard input, unbuffered, so that a read returns what has arrived."""
    if location in ("", "-"):
        return open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)
    return storage.local_copy(location).open("rb", buffering=0)


def read_lines(stream: BinaryIO, encoding: str | None, name: str) -> Iterator[str]:
    """The lines of `stream`, each as soon as it has arrived."""
    chunks = iter(functools.partial(stream.read, _BYTES_A_READ), b"")
    return plaintext.read_lines(chunks, name, encoding, limits.SEGMENT_CHARACTERS)


def in_windows(lines: Iterator[_Line], size: int) -> Iterator[list[_Line]]:
    """Up to `size` lines at a time, and fewer when the input pauses, so that a pipe or a person gets an answer."""
    arrived: queue.Queue[_Line | Exception | None] = queue.Queue(size)

    def read() -> None:
        try:
            for line in lines:
                arrived.put(line)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    window: list[_Line] = []
    while True:
        with contextlib.suppress(queue.Empty):
            item = arrived.get(timeout=_PATIENCE_SECONDS if window else None)
            if item is None or isinstance(item, Exception):
                break
            window.append(item)
            if len(window) < size:
                continue
        yield window
        window = []
    if window:
        yield window
    if isinstance(item, Exception):
        raise item
