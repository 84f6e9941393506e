"""The file of `serve --suggestions`: people's corrections in the order they came, as lines of `sync`'s memory file."""

import contextlib
import json
import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path

from gemma_keras import plaintext
from gemma_keras.errors import UserError
from gemma_keras.storage import disk, kept_texts, sync_lock
from gemma_keras.storage.kept_texts import KeptText

logger = logging.getLogger(__name__)
_MARK = "/suggest"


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


def opened(path: Path) -> dict[str, KeptText]:
    """Makes the file ready for `append`, and returns its corrections."""
    if path.suffix != ".jsonl":
        raise UserError(f"--suggestions names a .jsonl file, such as corrections.jsonl, and not {path}.")
    content = sync_lock.content_of(path) or b""
    text = content.removesuffix(_torn_line(content)).decode(plaintext.choose_encoding(content, None), "replace")
    if text.strip("\ufeff \r\n") and not is_one(text.removeprefix("\ufeff")):
        raise UserError(f"{path} holds something other than corrections. Name another file for --suggestions.")
    found = parsed(content, str(path))
    with disk.explained("write", path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if content != (whole := b"".join(map(_line, found.values()))):
            disk.Disk(path).write(whole)
    append(path, [])
    return found


def correction(source: str, target: str, source_lang: str, target_lang: str) -> KeptText:
    return KeptText((source,), (target,), source_lang, target_lang, "", _MARK, "person")


def append(path: Path, corrections: Iterable[KeptText]) -> None:
    """Adds all of them or none. They are on the disk when it returns."""
    with disk.explained("write", path):
        size = path.stat().st_size if path.exists() else 0
        try:
            with path.open("a+b") as file:
                file.seek(max(size - 1, 0))
                if file.read(1) not in (b"", b"\n"):  # Someone has edited it since it was opened.
                    file.write(b"\n")
                file.write(b"".join(map(_line, corrections)))
            disk.sync(path, path.resolve().parent)
        except OSError:
            with contextlib.suppress(OSError):
                os.truncate(path, size)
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
