"""Which files gemma-keras wrote itself, so that a folder of data can also hold what was made from it."""

import dataclasses
import functools
import os
from collections.abc import Container
from pathlib import Path

from gemma_keras import runs
from gemma_keras.storage import receipts

_RUN_FILES = (
    *runs.MODEL_FILES,
    *runs.VERDICT_FILES,
    runs.MEMORY,
    runs.GLOSSARY,
    runs.CHECKPOINTS,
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


def without_own_output(paths: list[Path]) -> list[Path]:
    """`paths` without the files of our runs, evaluations, prepared sets and exports."""

    @functools.cache
    def is_ours(path: Path) -> bool:
        marked = any(names is None or path.name in names for names in marked_in(path.parent))
        return marked or (path.parent != path and is_ours(path.parent))

    @functools.cache
    def marked_in(folder: Path) -> list[tuple[str, ...] | None]:
        return [names for marker, keys, names in _MARKERS if _has_keys(folder / marker, keys)]

    return [path for path in paths if not is_ours(path)]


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
        return self.unedited or any(digest in written.by_model for written in self.entries)


def _has_keys(path: Path, keys: tuple[str, ...]) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        start = file.read(2**14)
    return all(f'"{key}":'.encode() in start for key in keys)
