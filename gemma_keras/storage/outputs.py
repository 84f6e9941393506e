"""The one rule for writing: a command replaces only what it wrote itself and can recognise, and never an input.

A hidden receipt lists an output's files with their fingerprints, so a file that was edited counts as the user's.
"""

import contextlib
import dataclasses
import glob
import hashlib
import json
import os
import posixpath
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.secrets import redact
from gemma_keras.storage import disk, receipts
from gemma_keras.storage.receipts import Written

Inputs = Iterable[str | None]
STDIN, STDOUT = "/dev/stdin", "/dev/stdout"
_LARGEST_OBJECT = 2**24
_WAYS_PAST = "Move it, write elsewhere, or pass --overwrite."


@dataclasses.dataclass(frozen=True, kw_only=True)
class OwnedFiles:
    """The files that one command writes in a folder. Any others there are left alone.

    Attributes:
        kind: tells this output's receipt from others in the folder.
        names: the files that it may write, relative to the folder. The first is its marker, which arrives last.
        recognise: gives the files that are known by their content to be such an output's, if there is no receipt.
        read_whole: whether a command that is given their folder reads them, as it does a model or a prepared set.
        overwrite: whether the user has asked to replace files that are not ours, or were edited.
        receipt_on_top: whether the receipt lies in `folder` itself, and not beside the marker.
    """

    folder: str
    kind: str
    names: list[str]
    recognise: Callable[[], Iterable[str]]
    read_whole: bool = False
    overwrite: bool = False
    receipt_on_top: bool = False

    def check(self, inputs: Inputs = ()) -> list[str]:
        """Gives the earlier output's unchanged files. Refuses to replace an input, an edited file or another's."""
        if storage.is_file(self.folder):
            raise UserError(f"Cannot write the folder {redact(self.folder)}: a file has that name.")
        receipt = receipts.read(self._file(self._last_receipt()))
        ours = {name for name in receipt or self.recognise() if ".." not in name.split("/") and name[:1] != "/"}
        found = {self._file(name): name for name in (*self.names, *sorted(ours)) if storage.exists(self._file(name))}
        folders = {posixpath.dirname(location) for location in found if self.read_whole}
        check_not_inputs([*found, *folders], inputs)
        replaced = []
        for location, name in found.items():
            unchanged = name in ours and (not receipt or receipt[name].is_unedited(location))
            if unchanged:
                replaced.append(name)
            elif not storage.is_file(location):
                raise _refusal(location, "was not written by this command and is not a file")
            elif not self.overwrite:
                raise _not_ours(location, edited=name in ours)
        return replaced

    @contextlib.contextmanager
    def publish(self, texts: Mapping[str, Written] | None = None) -> Iterator[Path]:
        """Yields an empty local folder, whose files replace the earlier output if the block succeeds.

        The block fills `texts`, by file name, for the receipt.
        """
        stale = [*self.check(), self._last_receipt()]
        with storage.publish_files(self.folder, marker=self.names[0], stale=stale) as staged:
            yield staged
            files = {str(file.relative_to(staged)): file for file in disk.files_under(staged)}
            written = {name: (texts or {}).get(name, Written()) for name in files}
            for name, file in files.items():
                written[name].fingerprint = receipts.fingerprint(str(file))
            dataclasses.replace(self, names=[self.names[0], *written]).check()  # The block may have taken hours.
            receipts.write(str(staged / self._receipt), written)

    def remove(self) -> None:
        for name in (*reversed(self.check()), self._last_receipt()):
            storage.remove(self._file(name))

    @property
    def _receipt(self) -> str:
        return receipts.name_of(self.kind) if self.receipt_on_top else self._beside_marker

    @property
    def _beside_marker(self) -> str:
        return storage.join(posixpath.dirname(self.names[0]), receipts.name_of(self.kind))

    def _last_receipt(self) -> str:
        """Where the earlier output's receipt is. Older releases put every receipt beside the marker."""
        if self._receipt != self._beside_marker and self.names[0] in receipts.read(self._file(self._beside_marker)):
            return self._beside_marker
        return self._receipt

    def _file(self, name: str) -> str:
        return storage.join(self.folder, name)


class TranslatedOutput:
    """The single file that `translate` writes. Its receipt lies beside it, or beside the file that a link leads to."""

    def __init__(self, location: str, *, overwrite: bool = False) -> None:
        self._location, self._overwrite = location, overwrite
        self._remote = storage.is_remote(location)
        self._real = storage.absolute(location) if self._remote else os.path.realpath(disk.path_of(location))
        folder, self._name = posixpath.split(self._real)
        digest = hashlib.sha256(os.fsencode(self._name)).hexdigest()[:12]
        self._receipt = storage.join(folder, receipts.name_of(f"{receipts.TRANSLATE}-{digest}"))

    def check(self) -> str:
        """Refuses to replace a person's file. Gives the fingerprint of our own earlier file, if that is in place."""
        if not storage.size(self._real):  # An empty file, as `mktemp` makes, has nothing to lose.
            return ""
        if self._remote:
            entries = list(receipts.read(self._receipt).values())
        else:
            entries = receipts.of_translation(Path(self._real))
        if any(written.is_unedited(self._real) for written in entries):
            return receipts.fingerprint(self._real)
        if not self._overwrite:
            raise _not_ours(self._location, edited=bool(entries))
        return ""

    @contextlib.contextmanager
    def publish(self, texts: Written) -> Iterator[Path]:
        """Yields a local path to write, which replaces the file if the block succeeds. The block fills `texts`."""
        self.check()
        with storage.publish_file(self._location) as staged:
            yield staged
            texts.replaces = self.check()  # The block may have taken hours.
            texts.fingerprint = receipts.fingerprint(str(staged))
            # The receipt goes first and vouches for both files, so a kill leaves no file of ours unlisted.
            receipts.write(self._receipt, {self._name: texts})
            if not self._remote:
                with contextlib.suppress(OSError):  # A short text can be guessed from its hash.
                    shutil.copymode(self._real, self._receipt)


def check_not_inputs(locations: Iterable[str], inputs: Inputs, *, recognised: bool = True) -> None:
    """Refuses to write a file or folder that one of `inputs`, each as a flag gives it, leads to by whatever name.

    `recognised` says that the reader of a folder or a glob knows these files for our own output, and passes over them.
    """
    written = {_identity(location): location for location in locations}
    written.pop(None, None)
    if written:
        for text in filter(None, inputs):
            for identity in written.keys() & map(_identity, named_by(text, only_links=recognised)):
                raise _refusal(written[identity], f"is an input of this command ({redact(text)})")


def read_object(location: str) -> dict:
    """The JSON object in a file, for telling whose it is. Empty if there is no such file, or it holds anything else."""
    start, _ = storage.read_start(location, _LARGEST_OBJECT)
    try:
        content = json.loads(start)
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def _refusal(location: str, reason: str, fix: str = "Move it, or write elsewhere.") -> UserError:
    return UserError(f"{redact(location)} {reason}, so it will not be replaced. {fix}")


def _not_ours(location: str, *, edited: bool) -> UserError:
    reason = "has changed since gemma-keras wrote it" if edited else "was not written by this command"
    return _refusal(location, reason, _WAYS_PAST)


def named_by(text: str, *, only_links: bool = False) -> Iterator[str]:
    """The places that a flag may name: itself or a list, each with or without a `:selection`, and its files."""
    pieces = {text, *map(str.strip, text.split(","))}
    for name in filter(None, pieces | {piece.rpartition(":")[0] for piece in pieces if not storage.is_remote(piece)}):
        yield name
        if not storage.is_remote(name):
            path = disk.path_of(name)
            matches = path.rglob("*") if os.path.isdir(path) else glob.iglob(str(path), recursive=True)
            files = filter(os.path.isfile, map(str, matches))
            yield from filter(os.path.islink, files) if only_links else files


def _identity(location: str) -> object:
    """Equal for two names of one file or folder. None for a pipe, a device or nothing."""
    if storage.is_remote(location):
        return location.rstrip("/").replace("gcs://", "gs://")
    try:
        found = os.stat({STDIN: 0, STDOUT: 1}.get(location, disk.path_of(location)))
    except (OSError, ValueError):
        return None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode) else None
