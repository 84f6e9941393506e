"""Which files gemma-keras wrote itself, so that a folder of data can also hold what was made from it."""

import dataclasses
import functools
import os
import re
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

from gemma_keras import runs
from gemma_keras.documents.marked import Marked, Speller
from gemma_keras.documents.updating import units
from gemma_keras.storage import receipts, sync_lock
from gemma_keras.storage.sync_lock import Fingerprint, Owner

_RUN_FILES = (
    *runs.MODEL_FILES,
    *runs.VERDICT_FILES,
    runs.MEMORY,
    runs.GLOSSARY,
    runs.CHECKPOINTS,
    runs.TENSORBOARD,
    runs.UPLOAD_PENDING,
    "wandb",
)
# Each marker file, the JSON keys near its start that tell it from a user's file of that name, and what it marks in
# its folder. None marks everything: a run or an evaluation may share its folder with the data, and the others do not.
_MARKERS = (
    (runs.RECORD, ("format_version", "base_fingerprint"), _RUN_FILES),
    (runs.SCORES, ("verdict", "outcome", "tuned"), runs.VERDICT_FILES),
    (runs.DROPPED, ("reason", "origin", "source"), (runs.DROPPED,)),
    ("manifest.json", ("format_version", "tokenizer_sha256"), None),
    ("gemma_keras_export.json", (), None),
)
# How a review list begins, in each of its forms.
_REVIEW_LISTS = {
    ".jsonl": rb'\{"file": .*"key": .*"source": .*"translation": ',
    ".csv": rb"\W*file\W+key\W+source\W+translation\W+confidence",
    ".html": rb'(?s).{0,200}<meta name="generator" content="gemma-keras review list">',
}


def without_own_output(paths: list[Path]) -> list[Path]:
    """`paths` without the files of our runs, evaluations, prepared sets and exports, and our locks and review lists."""

    @functools.cache
    def is_ours(path: Path) -> bool:
        marked = any(names is None or path.name in names for names in marked_in(path.parent))
        return marked or (path.parent != path and is_ours(path.parent))

    @functools.cache
    def marked_in(folder: Path) -> list[tuple[str, ...] | None]:
        return [names for marker, keys, names in _MARKERS if _has_keys(folder / marker, keys)]

    return [path for path in paths if not (is_ours(path) or is_review_list(path) or _is_lock(path))]


def is_review_list(path: Path) -> bool:
    beginning = _REVIEW_LISTS.get(path.suffix.lower())
    if beginning is None or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return re.match(beginning, file.read(2**14)) is not None


def _is_lock(path: Path) -> bool:
    return path.suffix == ".lock" and sync_lock.is_lock(path)


class Unconfirmed:
    """Tells which texts in a local file no person has written or approved, by a lock of `sync` or by receipts."""

    def __init__(self, path: Path | None) -> None:
        """With no `path`, nothing is known."""
        self.is_synced = False
        self._words: set[str] = set()
        self._sources: dict[Fingerprint, set[tuple[str, ...]]] = {}
        self._elsewhere: list[set[Fingerprint]] = []
        if path and not is_as_translated(path):
            self._read_locks(path)
        self._suggestions = suggestions(path) if path and not self.is_synced else ()

    def _read_locks(self, path: Path) -> None:
        for lock in sync_lock.around(path):
            name = lock.name_of(path)
            if synced := lock.outputs.get(name):
                self.is_synced = True
                self._elsewhere = [lock.unconfirmed.get(sync_lock.language_of(synced.language), set())]
                self._take(synced.records)
                return
            if all(synced.input != name for synced in lock.outputs.values()):
                # It may be an output that was moved or copied since the last sync.
                self._elsewhere += lock.unconfirmed.values()

    def _take(self, records: Mapping[str, sync_lock.Record]) -> None:
        for key, record in records.items():
            fingerprint = record.fingerprint(key)
            if record.owner is Owner.PERSON:
                self._sources.setdefault(fingerprint, set()).add(record.source.parts)
            else:
                self._words.add(fingerprint.words)

    def __bool__(self) -> bool:
        return bool(self.is_synced or self._elsewhere or self._suggestions)

    def holds(self, text: Marked, context: str = "", passages: Sequence[Marked] = ()) -> bool:
        """`passages` are the text's parts, if the lock has a record for each."""
        for each in (passages or [text]) if self.is_synced or self._elsewhere else ():
            fingerprint = Fingerprint(context, units.words_hash([each]))
            is_listed = fingerprint.words in self._words or any(fingerprint in listed for listed in self._elsewhere)
            if is_listed and fingerprint not in self._sources:
                return True
        return bool(self._suggestions) and Speller().text(text).strip() in self._suggestions

    def is_outdated(self, source: Marked, text: Marked, context: str) -> bool:
        """Whether a person's text translates an earlier version of the source under this key."""
        sources = (
            self._sources.get(Fingerprint(context, units.words_hash([text]))) if context and self._sources else None
        )
        return sources is not None and (units.spelling(source),) not in sources


def is_as_translated(path: Path) -> bool:
    """Whether a local file is just as `translate` wrote it."""
    return any(written.is_unedited(str(path)) for written in receipts.of_translation(path))


def suggestions(path: str | Path) -> Container[str]:
    """The texts that the model wrote in a local file, by the receipts of `translate`. Empty if it has no receipt.

    This is for formats that have no mark for a suggestion. A file with marks may also hold earlier translations, and a
    person approves a suggestion there without changing its text.
    """
    entries = receipts.of_translation(Path(path))
    for written in entries:
        if written.is_unedited(str(path)):
            return _Suggestions([written], unedited=True)
    return _Suggestions(entries, unedited=False) if entries else ()


@dataclasses.dataclass(frozen=True)
class _Suggestions:
    """In an unedited file, all texts but the memory's exact matches. In an edited one, those that are listed."""

    entries: list[receipts.Written]
    unedited: bool

    def __contains__(self, text: object) -> bool:
        digest = receipts.text_hash(str(text))
        if any(digest in written.by_people for written in self.entries):
            return False
        # A format string doubles a stray sign after the receipt has taken the model's text.
        as_written = {digest, receipts.text_hash(re.sub(r"([%{}])\1", r"\1", str(text)))}
        return self.unedited or any(each in written.by_model for written in self.entries for each in as_written)


def _has_keys(path: Path, keys: tuple[str, ...]) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        start = file.read(2**14)
    return all(f'"{key}":'.encode() in start for key in keys)
