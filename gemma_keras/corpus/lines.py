"""Text a line at a time, in and out."""

import codecs
import contextlib
import queue
import sys
import threading
from collections.abc import Iterator
from typing import BinaryIO

from gemma_keras import storage
from gemma_keras.errors import UserError

_PATIENCE_SECONDS = 0.25
_BYTES_A_READ = 1 << 16


def open_input(location: str) -> BinaryIO:
    """Unbuffered, so that a read returns what has arrived."""
    if location in ("", "-"):
        return open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)
    return storage.local_copy(location).open("rb", buffering=0)


def read_lines(stream: BinaryIO, encoding: str | None, name: str) -> Iterator[str]:
    """Lines as `wc -l` counts them: only a line feed ends one."""
    chunk = stream.read(_BYTES_A_READ)
    utf_16 = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        decoder = codecs.getincrementaldecoder(encoding or ("utf-16" if utf_16 else "utf-8-sig"))()
    except LookupError:
        raise UserError(f"--encoding={encoding} is not an encoding. Try utf-8, utf-16 or cp1252.") from None
    rest, count = "", 0
    while True:
        try:
            *lines, rest = (rest + decoder.decode(chunk, final=not chunk)).split("\n")
        except UnicodeError as error:
            line = count + 1 + chunk[: getattr(error, "start", 0)].count(b"\n")
            raise UserError(
                f"Line {line} of {name} is not {encoding or 'UTF-8'}. Name its encoding with --encoding."
            ) from None
        count += len(lines)
        yield from (line.removeprefix("\ufeff") for line in lines)
        if not chunk:
            yield from filter(None, [rest])
            return
        chunk = stream.read(_BYTES_A_READ)


def in_windows(lines: Iterator[str], size: int) -> Iterator[list[str]]:
    """Up to `size` lines at a time, and fewer when the input pauses, so that a pipe or a person gets an answer."""
    arrived: queue.Queue[str | Exception | None] = queue.Queue(size)

    def read() -> None:
        try:
            for line in lines:
                arrived.put(line)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    window: list[str] = []
    while True:
        with contextlib.suppress(queue.Empty):
            item = arrived.get(timeout=_PATIENCE_SECONDS if window else None)
            if not isinstance(item, str):
                break
            window.append(item)
            if len(window) < size:
                continue
        yield window
        window = []
    if window:
        yield window
    if item is not None:
        raise item
