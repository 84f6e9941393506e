"""The lock of `sync`: for each output and key, the source and the translation as last seen, and whose that is.

It is sorted text with a record a line, so that two branches' changes merge. It also lists the machine's texts that have
left their files, since version control can bring those back. While files are being replaced it has their coming
records too, on lines that begin with `+`, and `read` works out which of the two hold.
"""

import dataclasses
import enum
import functools
import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gemma_keras.errors import UserError
from gemma_keras.storage import disk, receipts

NAME, FORMAT_VERSION = "gemma-keras.lock", 1
# Lies beside outputs whose lock would not be found by looking upward from them, and lists such locks.
POINTER = receipts.name_of("locks")
# A merge can leave several records of one key. In memory, each further one has this after the key once more.
RIVAL = "\0"
# A file that holds every language is one output for each. Such an output's name ends with this and its language.
LANGUAGE_MARK = "//"
_FIRST_LINE, _LAST_LINE = "# gemma-keras lock, format version ", "end"
_CONFLICT = re.compile(r"(?m)^(?:<{7}|={7}|>{7}|\|{7})")
_encode = json.JSONEncoder(ensure_ascii=False).encode
_RESTORE = "Restore it from version control: without it, the machine's text would be taken for a person's."


class Owner(enum.StrEnum):
    """Whose a translation is. A draft is never thrown away, and never learnt: no person has confirmed its words."""

    MACHINE = enum.auto()
    PERSON = enum.auto()
    DRAFT = enum.auto()


class Original(NamedTuple):
    """A source: its texts, such as a singular and a plural, and a hash of any markup in and around them."""

    parts: tuple[str, ...] = ()
    markup: str = ""


class Place(NamedTuple):
    """Where a passage stands in a document with no keys.

    Attributes:
        after: the key of the passage before it.
        gap: a digest of what the source has between the two.
        notes: the digests of the passages that a person has added there, parted by spaces.
    """

    after: str
    gap: str
    notes: str = ""


class Fingerprint(NamedTuple):
    """A translation's context, and the hash of its words."""

    context: str
    words: str


class Record(NamedTuple):
    """`digest` stands for the translation. A `context` that is None is the same as the key."""

    owner: Owner
    source: Original
    digest: str
    context: str | None = None
    place: Place | None = None

    def fingerprint(self, key: str) -> Fingerprint:
        context = key.rstrip(RIVAL) if self.context is None else self.context
        return Fingerprint("" if self.place else context, words_of(self.digest))


class Synced(NamedTuple):
    """What the lock has on one output. `input` is relative to the lock, and `language` is the tag as typed."""

    input: str
    source_lang: str
    language: str
    records: dict[str, Record]
    has_marks: bool = False


class Pending(NamedTuple):
    """An output that is about to be replaced: the `content_hash` of both versions, and its coming records."""

    before: str
    after: str
    synced: Synced


@dataclasses.dataclass
class LockFile:
    """`outputs` are by their paths relative to the lock. `content` is what the file held when last read or written."""

    path: Path
    outputs: dict[str, Synced] = dataclasses.field(default_factory=dict)
    content: bytes | None = None
    interrupted: list[str] = dataclasses.field(default_factory=list)
    """The outputs that a killed sync was replacing."""
    unconfirmed: dict[str, set[Fingerprint]] = dataclasses.field(default_factory=dict)
    """By `language_of` its tag, each text that a file with no marks has or once had, and that was not a person's."""

    def name_of(self, path: Path) -> str:
        return os.path.relpath(os.path.realpath(path), self.path.parent)

    def path_of(self, name: str) -> Path:
        return Path(os.path.normpath(self.path.parent / name.partition(LANGUAGE_MARK)[0]))

    def write(self, pending: Mapping[str, Pending] = {}) -> None:
        lines = [line for name, synced in self.outputs.items() for line in _lines(name, synced)]
        present = self.note_unconfirmed()
        for language, fingerprints in self.unconfirmed.items():
            lines += [_encode([language, *fingerprint]) for fingerprint in fingerprints - present.get(language, set())]
        for name, each in pending.items():
            lines += [f"+{line}" for line in _lines(name, each.synced, before=each.before, after=each.after)]
        text = "\n".join([f"{_FIRST_LINE}{FORMAT_VERSION}", *sorted(lines), f"{_LAST_LINE}\n"])
        content = text.encode(errors="backslashreplace")
        disk.Disk(self.path).write(content)
        self.content = content

    def note_unconfirmed(self) -> dict[str, set[Fingerprint]]:
        """Adds to `unconfirmed` what the outputs have now, and gives that part."""
        present: dict[str, set[Fingerprint]] = {}
        for synced in self.outputs.values():
            if not synced.has_marks:
                present.setdefault(language_of(synced.language), set()).update(
                    record.fingerprint(key)
                    for key, record in synced.records.items()
                    if record.owner is not Owner.PERSON
                )
        for language, fingerprints in present.items():
            self.unconfirmed.setdefault(language, set()).update(fingerprints)
        return present


def language_of(tag: str) -> str:
    """A tag as it was typed, without its script or region."""
    return re.split("[-_]", tag)[0].lower()


def words_of(digest: str) -> str:
    return digest.partition(".")[0]


def read(path: Path) -> LockFile:
    """The lock at `path`, which is empty if there is no such file. Any damage is an error."""
    lock = LockFile(Path(os.path.realpath(path)), content=content_of(path))
    if lock.content is None:
        return lock
    lines = _checked_lines(lock.content, path)
    lock.outputs = {name: synced for name, synced, _ in _parsed(lines, "[", lock)}
    lock.note_unconfirmed()
    for name, synced, fields in _parsed(lines, "+", lock):
        lock.interrupted.append(name)
        output = lock.path_of(name)
        now = content_hash(content_of(output))
        # A file that is neither version was edited after the kill. Its staged copy is gone if it had been replaced.
        if now == fields.get("after") or (now != fields.get("before") and not staged_for(output).exists()):
            lock.outputs[name] = synced
    if lock.interrupted:
        lock.note_unconfirmed()
    return lock


def content_of(path: Path) -> bytes | None:
    with disk.explained("read", path):
        return path.read_bytes() if path.exists() else None


def content_hash(content: bytes | None) -> str:
    return "" if content is None else hashlib.sha256(content).hexdigest()


def staged_for(output: Path) -> Path:
    """Where an output's next version waits."""
    return output.with_name(f".{output.name[:200]}.synced")


def around(file: Path) -> list[LockFile]:
    """The locks that a pointer beside the file names, and those in its folder or above it. Do not change them."""
    file = Path(os.path.realpath(file))
    candidates = [file.parent / name for name in pointers_in(file.parent)]
    for folder in file.parents:
        if os.access(folder, os.R_OK):
            candidates += _locks_in(folder, folder.stat().st_mtime_ns)
    versions = ((path, path.stat()) for path in filter(is_lock, candidates))
    locks = (_cached(path, stat.st_mtime_ns, stat.st_ino, stat.st_size) for path, stat in versions)
    return [read(lock.path) if lock.interrupted else lock for lock in locks]


def pointers_in(folder: Path) -> list[str]:
    try:
        return [str(name) for name in json.loads(content_of(folder / POINTER) or "[]")]
    except (ValueError, TypeError):
        raise UserError(f"{folder / POINTER} is damaged. Delete it, and run sync again.") from None


def is_lock(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return path.name == NAME or _FIRST_LINE.encode() in file.read(256)


@functools.lru_cache(maxsize=64)
def _locks_in(folder: Path, _changed_at: int) -> list[Path]:
    return sorted(folder.glob("*.lock"))


@functools.lru_cache(maxsize=8)
def _cached(path: Path, *_version: int) -> LockFile:
    return read(path)


def _checked_lines(content: bytes, path: Path) -> list[str]:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError:
        raise _damaged(path, "it is not UTF-8 text") from None
    if conflict := _CONFLICT.search(text):
        line = text.count("\n", 0, conflict.start()) + 1
        raise UserError(f"{path}:{line}: the lock has conflict markers. Remove them, and keep the lines of both sides.")
    lines = [line.strip() for line in text.rstrip().split("\n")]
    version = lines[0].removeprefix(_FIRST_LINE)
    if not lines[0].startswith(_FIRST_LINE) or not version.isdecimal():
        raise _damaged(path, "it does not begin as a lock of gemma-keras does")
    if int(version) > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this gemma-keras reads up to {FORMAT_VERSION}. "
            "Upgrade gemma-keras."
        )
    if lines[-1] != _LAST_LINE:
        raise _damaged(path, f"its last line is not `{_LAST_LINE}`")
    for number, each in enumerate(lines[1:-1], 2):
        if each and not each.startswith(("[", "+")):
            raise _damaged(path, f"line {number} is not a record")
    return lines


def _parsed(lines: list[str], start: str, lock: LockFile) -> Iterator[tuple[str, Synced, dict[str, Any]]]:
    """Each output of the lines that begin with `start`, with the fields of its own line. Fills `lock.unconfirmed`."""
    records: dict[str, dict[str, Record]] = {}
    outputs: dict[str, dict[str, Any]] = {}
    for number, line in enumerate(lines, 1):
        if not line.startswith(start):
            continue
        try:
            match json.loads(line.removeprefix("+")):
                case [str(name), str(key), dict(fields)]:
                    record, own_records = _record(key, fields), records.setdefault(name, {})
                    while own_records.setdefault(key, record) != record:
                        key += RIVAL
                case [str(language), str(context), str(words)]:
                    lock.unconfirmed.setdefault(language, set()).add(Fingerprint(context, words))
                case [str(name), {"input": str(), "source_lang": str(), "target_lang": str()} as fields]:
                    outputs[name] = fields
                case _:
                    raise ValueError(line)
        except (ValueError, TypeError, KeyError, RecursionError):
            raise _damaged(lock.path, f"line {number} is not a record") from None
    if headless := records.keys() - outputs.keys():
        raise _damaged(lock.path, f"it does not say what {min(headless)} is a translation of")
    for name, own in outputs.items():
        synced = Synced(own["input"], own["source_lang"], own["target_lang"], records.get(name, {}), "marks" in own)
        yield name, synced, own


def _record(key: str, fields: dict[str, Any]) -> Record:
    source, digest, context = fields.get("source", key), fields["translation"], fields.get("context")
    parts = (source,) if isinstance(source, str) else tuple(source)
    place = Place(fields["after"], fields["gap"], fields.get("notes", "")) if "gap" in fields else None
    if set(map(type, (*parts, digest, context or "", *(place or ())))) != {str}:
        raise TypeError(fields)
    return Record(Owner(fields["by"]), Original(parts, fields.get("markup", "")), digest, context, place)


def _lines(name: str, synced: Synced, **more: str) -> Iterator[str]:
    own = {"input": synced.input, "source_lang": synced.source_lang, "target_lang": synced.language}
    yield _encode([name, own | ({"marks": True} if synced.has_marks else {}) | more])
    for held_as, record in synced.records.items():
        key = held_as.rstrip(RIVAL)
        fields: dict[str, Any] = {"by": record.owner, "translation": record.digest}
        parts = record.source.parts
        if parts != (key,):
            fields["source"] = parts[0] if len(parts) == 1 else parts
        if record.source.markup:
            fields["markup"] = record.source.markup
        if record.context is not None:
            fields["context"] = record.context
        if record.place:
            fields |= {"after": record.place.after, "gap": record.place.gap}
        if record.place and record.place.notes:
            fields["notes"] = record.place.notes
        yield _encode([name, key, fields])


def _damaged(path: Path, reason: str) -> UserError:
    return UserError(f"The lock {path} is damaged: {reason}. {_RESTORE}")
