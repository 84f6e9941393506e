"""The file of `serve --suggestions`: people's corrections in the order they came, as lines of `sync`'s memory file."""

import contextlib
import fcntl
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gemma_keras import plaintext
from gemma_keras.errors import UserError
from gemma_keras.storage import disk, kept_texts
from gemma_keras.storage.kept_texts import KeptText

logger = logging.getLogger(__name__)
_MARK = "/suggest"


class Log(NamedTuple):
    """The corrections by their place, oldest first, and the `version` of the file that had them."""

    corrections: dict[str, KeptText]
    version: tuple[int, ...]


def is_one(start: str) -> bool:
    """Whether a file that starts with this text holds corrections."""
    return re.match(rf'\s*\{{.*"kept_from":\s*"{_MARK}"', start) is not None


def parsed(content: bytes, name: str) -> dict[str, KeptText]:
    """The corrections by their place, oldest first. A torn last line was never acknowledged, and is left out."""
    if torn := _torn_line(content):
        logger.warning("Left out the last line of %s, which was cut short while it was being written.", name)
    found = {}
    lines = plaintext.read_lines([content.removesuffix(torn)], name, None, len(content), "Save it as UTF-8.")
    for number, line in enumerate(lines, 1):
        if line.strip():
            found[f"{name}:{number}"] = kept_texts.from_line(line, f"{name}:{number}")
    return found


def correction(source: str, target: str, source_lang: str, target_lang: str) -> KeptText:
    return KeptText((source,), (target,), source_lang, target_lang, "", _MARK, "person")


def version(path: Path) -> tuple[int, ...]:
    """It changes whenever the file does."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns


def read(path: Path) -> Log:
    with disk.explained("read", path), _locked(path) as file:
        before = version(path)
        return Log(_checked(file.read(), path), before)


def append(path: Path, corrections: Iterable[KeptText]) -> Log:
    """Adds all of them or none. They are on the disk when it returns. Several servers may add to one file."""
    with disk.explained("write", path), _locked(path) as file:
        content = file.read()
        old = list(_checked(content, path).values())
        every = [*old, *corrections]
        whole = b"".join(map(_line, every))
        if whole.startswith(content):
            _extend(file, path, whole.removeprefix(content))
            written = version(path)
        else:  # It is torn, or an editor has saved it in another way.
            disk.Disk(path).write(whole)
            written = ()  # The new file is not locked, so it may have changed already.
    return Log({f"{path}:{number}": kept for number, kept in enumerate(every, 1)}, written)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[BinaryIO]:
    """The file, which is made if need be, at its start."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with path.open("a+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):  # Or else the last holder has replaced it.
                file.seek(0)
                yield file
                return


def _checked(content: bytes, path: Path) -> dict[str, KeptText]:
    text = content.removesuffix(_torn_line(content)).decode(plaintext.choose_encoding(content, None), "replace")
    if text.strip("\ufeff \r\n") and not is_one(text.removeprefix("\ufeff")):
        raise UserError(f"{path} holds something other than corrections. Name another file for --suggestions.")
    return parsed(content, str(path))


def _extend(file: BinaryIO, path: Path, lines: bytes) -> None:
    size = file.tell()
    try:
        while lines:
            lines = lines[file.write(lines) :]
        disk.sync(path, path.resolve().parent)
    except OSError:
        with contextlib.suppress(OSError):
            file.truncate(size)
        raise


def _line(kept: KeptText) -> bytes:
    """The mark comes first, so that `is_one` needs only the start of a long line."""
    return kept_texts.as_line(kept, first="kept_from") + b"\n"


def _torn_line(content: bytes) -> bytes:
    """What follows the last line end, if it is the start of a record. A power cut can leave zeros in its place."""
    last = content.rpartition(b"\n")[2]
    if plaintext.choose_encoding(content, None) != "utf-8" or not last.startswith((b"{", b"\0")):
        return b""
    try:
        json.loads(last)
    except (ValueError, RecursionError):
        return last
    return b""
