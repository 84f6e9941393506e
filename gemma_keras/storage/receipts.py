"""Receipts: hidden files that list what a command wrote, so that its own files can be told from a person's.

A receipt maps each file's name to its fingerprint. `translate` adds hashes of the texts in the file, but no text.
"""

import dataclasses
import functools
import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gemma_keras import storage

TRANSLATE = "translate"
# Older receipts have a short hash, of a file's first 16 MiB only.
_SHORT_HASH_DIGITS, _SHORT_HASH_BYTES = 16, 2**24


@dataclasses.dataclass
class Written:
    """What a receipt says about one file.

    Attributes:
        by_model, by_people: the `text_hash` of each text that the model wrote, and of each that the memory gave.
        replaces: the fingerprint of our earlier file, which is still in place if the command was killed.
    """

    fingerprint: str = ""
    by_model: set[str] = dataclasses.field(default_factory=set)
    by_people: set[str] = dataclasses.field(default_factory=set)
    replaces: str = ""

    @property
    def size(self) -> int:
        size = self.fingerprint.partition(" ")[0]
        return int(size) if size.isdecimal() else -1

    def add(self, text: str, *, by_model: bool) -> None:
        (self.by_model if by_model else self.by_people).add(text_hash(text))

    def is_unedited(self, location: str) -> bool:
        return _has_fingerprint(location, self.fingerprint) or _has_fingerprint(location, self.replaces)


def name_of(kind: str) -> str:
    return f".gemma-keras.{kind}.json"


def fingerprint(location: str) -> str:
    return f"{storage.size(location)} {storage.sha256(location)}"


def text_hash(text: str) -> str:
    """Ignores white space and tags, which a file's format may change."""
    return hashlib.sha256(re.sub(r"\s|<[^<>]*>", "", text).encode(errors="surrogatepass")).hexdigest()[:12]


def read(location: str) -> dict[str, Written]:
    """A receipt's entries, by file name. Empty if there is no such file, or it is damaged."""
    if not storage.is_file(location):
        return {}
    try:
        return {name: _written(entry) for name, entry in json.loads(storage.read_bytes(location)).items()}
    except (ValueError, TypeError, AttributeError, KeyError):
        return {}


def write(location: str, files: Mapping[str, Written]) -> None:
    storage.write_bytes(location, json.dumps({name: _entry(each) for name, each in files.items()}, indent=1).encode())


def of_translation(path: Path) -> list[Written]:
    """What the receipts of `translate`, in a local file's folder or above it, say about the file."""
    path = Path(os.path.realpath(path))
    found = []
    for folder in path.parents:
        if os.access(folder, os.R_OK) and folder.is_dir():
            found += _translations_in(folder, folder.stat().st_mtime_ns).get(str(path.relative_to(folder)), [])
    return found


@functools.lru_cache(maxsize=64)
def _translations_in(folder: Path, _changed_at: int) -> dict[str, list[Written]]:
    """A receipt arrives by a rename, which changes its folder's time and so ends this cache entry."""
    found: dict[str, list[Written]] = {}
    for receipt in folder.glob(name_of(f"{TRANSLATE}-*")):
        if os.access(receipt, os.R_OK):
            for name, written in read(str(receipt)).items():
                found.setdefault(name, []).append(written)
    return found


def _has_fingerprint(location: str, expected: str) -> bool:
    size, _, digest = expected.partition(" ")
    if size != str(storage.size(location)):
        return False
    if len(digest) == _SHORT_HASH_DIGITS:
        start, _ = storage.read_start(location, _SHORT_HASH_BYTES)
        return hashlib.sha256(start).hexdigest().startswith(digest)
    return storage.sha256(location) == digest


def _written(entry: Any) -> Written:
    if isinstance(entry, str):
        return Written(entry)
    by_model, by_people = set(entry["by_model"].split()), set(entry["by_people"].split())
    return Written(str(entry["fingerprint"]), by_model, by_people, str(entry["replaces"]))


def _entry(written: Written) -> str | dict[str, str]:
    if not (written.by_model or written.by_people or written.replaces):
        return written.fingerprint
    return {
        "fingerprint": written.fingerprint,
        "replaces": written.replaces,
        "by_model": " ".join(sorted(written.by_model)),
        "by_people": " ".join(sorted(written.by_people)),
    }
