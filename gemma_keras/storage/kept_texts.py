"""The memory file beside the lock of `sync`: people's text that has left a file, a JSON object a line."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gemma_keras.errors import UserError
from gemma_keras.storage import disk, sync_lock


class KeptText(NamedTuple):
    """A translation with its source, each in as many parts or plural forms as it has.

    Attributes:
        by: only a "person"'s is memory. A "draft" can return to a file. What is "unknown" is only kept.
        markup: how the file spelt it, if it had tags or links.
    """

    source: tuple[str, ...]
    target: tuple[str, ...]
    source_lang: str
    target_lang: str
    context: str
    kept_from: str
    by: Literal["person", "draft", "unknown"]
    markup: str = ""

    def pairs(self) -> list[tuple[str, str]]:
        """Each source with its translation, where that is certain."""
        if self.by != "person" or len(self.source) != len(self.target):
            return []
        return [(one, other) for one, other in zip(self.source, self.target, strict=True) if one and other]


def beside(lock: Path) -> Path:
    return lock.with_name(f"{lock.name.removesuffix('.lock')}.memory.jsonl")


def is_one(record: Any) -> bool:
    return isinstance(record, dict) and "kept_from" in record


def parsed(record: Any, origin: str) -> KeptText:
    try:
        source, target = ([side] if isinstance(side, str) else side for side in (record["source"], record["target"]))
        kept = KeptText(**record | {"source": tuple(source), "target": tuple(target)})
        texts = (*source, *target, kept.source_lang, kept.target_lang, kept.context, kept.markup)
        if all(isinstance(text, str) for text in texts):
            return kept
    except (TypeError, KeyError):
        pass
    raise UserError(
        f"{origin}: this line of the memory file is damaged. Mend it. After a merge, keep the lines of both sides."
    )


def from_line(line: str | bytes, origin: str) -> KeptText:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    return parsed(record, origin)


def read(path: Path) -> list[KeptText]:
    lines = enumerate((sync_lock.content_of(path) or b"").split(b"\n"), 1)
    return [from_line(line, f"{path}:{number}") for number, line in lines if line.strip()]


def add(path: Path, texts: Iterable[KeptText]) -> None:
    """Appends those texts that are not yet the latest of their source and context, so that it can be repeated."""
    texts = list(dict.fromkeys(texts))
    if not texts:
        return
    present = read(path)
    latest = {(each.source, each.target_lang, each.context): each for each in present}
    never_used = {each for each in present if each.by == "unknown"}
    new = [
        each
        for each in texts
        if each not in never_used and latest.get((each.source, each.target_lang, each.context)) != each
    ]
    if new:
        old = (sync_lock.content_of(path) or b"").rstrip()
        disk.Disk(path).write(b"\n".join([*filter(None, [old]), *map(as_line, new), b""]))


def as_line(kept: KeptText, first: str = "source") -> bytes:
    """The record as JSON, which starts with the field `first`."""
    fields: dict[str, Any] = {first: None} | kept._asdict()
    for side in ("source", "target"):
        if len(fields[side]) == 1:
            fields[side] = fields[side][0]
    if not kept.markup:
        del fields["markup"]
    return json.dumps(fields, ensure_ascii=False).encode(errors="backslashreplace")
