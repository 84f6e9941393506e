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
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.secrets import redact
from gemma_keras.storage import disk

Inputs = Iterable[str | None]
STDIN, STDOUT = "/dev/stdin", "/dev/stdout"
_FINGERPRINT_BYTES = 2**24


@dataclasses.dataclass(frozen=True, kw_only=True)
class OwnedFiles:
    """The files that one command writes in a folder. Any others there are left alone.

    Attributes:
        kind: tells this output's receipt from others in the folder.
        names: the files that it may write, relative to the folder. The first is its marker, which arrives last.
        recognise: gives the files that are known by their content to be such an output's, if there is no receipt.
        read_whole: whether a command that is given their folder reads them, as it does a model or a prepared set.
        overwrite: whether the user has asked to replace files that are not ours, or were edited.
    """

    folder: str
    kind: str
    names: list[str]
    recognise: Callable[[], Iterable[str]]
    read_whole: bool = False
    overwrite: bool = False

    def check(self, inputs: Inputs = ()) -> list[str]:
        """Gives the earlier output's unchanged files. Refuses to replace an input, an edited file or another's."""
        if storage.is_file(self.folder):
            raise UserError(f"Cannot write the folder {redact(self.folder)}: a file has that name.")
        receipt = read_object(self._file(self._receipt))
        ours = {name for name in receipt or self.recognise() if ".." not in name.split("/") and name[:1] != "/"}
        found = {self._file(name): name for name in (*self.names, *sorted(ours)) if storage.exists(self._file(name))}
        folders = {posixpath.dirname(location) for location in found if self.read_whole}
        check_not_inputs([*found, *folders], inputs)
        replaced = []
        for location, name in found.items():
            unchanged = name in ours and (not receipt or receipt[name] == _fingerprint(location))
            if not unchanged and not self.overwrite:
                reason = "has changed since gemma-keras wrote it" if name in ours else "was not written by this command"
                raise _refusal(location, reason, "Move it, write elsewhere, or pass --overwrite.")
            if unchanged:
                replaced.append(name)
        return replaced

    @contextlib.contextmanager
    def publish(self) -> Iterator[Path]:
        """Yields an empty local folder, whose files replace the earlier output if the block succeeds."""
        with storage.publish_files(self.folder, marker=self.names[0], stale=self.check()) as staged:
            yield staged
            written = {str(file.relative_to(staged)): _fingerprint(str(file)) for file in disk.files_under(staged)}
            dataclasses.replace(self, names=[self.names[0], *written]).check()  # The block may have taken hours.
            storage.write_bytes(str(staged / self._receipt), json.dumps(written, indent=1).encode())

    def remove(self) -> None:
        for name in (*reversed(self.check()), self._receipt):
            storage.remove(self._file(name))

    @property
    def _receipt(self) -> str:
        return storage.join(posixpath.dirname(self.names[0]), f".gemma-keras.{self.kind}.json")

    def _file(self, name: str) -> str:
        return storage.join(self.folder, name)


def check_not_inputs(locations: Iterable[str], inputs: Inputs, *, recognised: bool = True) -> None:
    """Refuses to write a file or folder that one of `inputs`, each as a flag gives it, leads to by whatever name.

    `recognised` says that the reader of a folder or a glob knows these files for our own output, and passes over them.
    """
    if written := {identity: location for location in locations if (identity := _identity(location))}:
        for text in filter(None, inputs):
            for identity in written.keys() & map(_identity, _named_by(text, recognised)):
                raise _refusal(written[identity], f"is an input of this command ({redact(text)})")


def read_object(location: str) -> dict:
    """The JSON object in a file, for telling whose it is. Empty if there is no such file, or it holds anything else."""
    start, _ = storage.read_start(location, _FINGERPRINT_BYTES)
    try:
        content = json.loads(start)
    except ValueError:
        return {}
    return content if isinstance(content, dict) else {}


def _refusal(location: str, reason: str, fix: str = "Move it, or write elsewhere.") -> UserError:
    return UserError(f"{redact(location)} {reason}, so it will not be replaced. {fix}")


def _fingerprint(location: str) -> str:
    start, size = storage.read_start(location, _FINGERPRINT_BYTES)
    return f"{size} {hashlib.sha256(start).hexdigest()[:16]}"


def _named_by(text: str, only_links: bool) -> Iterator[str]:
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
