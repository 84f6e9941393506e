"""The one storage layer. A location is a local path, or a URL that fsspec opens, such as gs://bucket/folder."""

import contextlib
import logging
import os
import posixpath
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from gemma_keras.errors import UserError
from gemma_keras.secrets import redact
from gemma_keras.storage import bucket, disk, locks
from gemma_keras.storage.cache import cache_folder

logger = logging.getLogger(__name__)

_URL = re.compile(r"(?!file://)[A-Za-z][A-Za-z0-9+.-]*://")


def is_remote(location: str) -> bool:
    return _URL.match(location) is not None


def join(location: str, *names: str) -> str:
    return posixpath.join(location, *names)


def absolute(location: str) -> str:
    """The location in a form that means the same from any working directory."""
    return location.rstrip("/") if is_remote(location) else os.path.abspath(_path(location))


def exists(location: str) -> bool:
    if not is_remote(location):
        return os.path.exists(_path(location))
    with bucket.opened(location, "read") as remote:
        return remote.exists()


def list_names(folder: str) -> list[str]:
    """The sorted names directly under `folder`, without this layer's own files. Empty if there is no such folder."""
    if is_remote(folder):
        with bucket.opened(folder, "list") as remote:
            return sorted({name.split("/")[0] for name in remote.files()})
    path = _path(folder)
    with disk.explained("list", path):
        names = os.listdir(path) if path.is_dir() else []
    return sorted(name for name in names if name not in bucket.BOOKKEEPING and not re.match(r"\..+\.incoming$", name))


def read_bytes(location: str) -> bytes:
    if is_remote(location):
        with bucket.opened(location, "read") as remote:
            return remote.read()
    with disk.explained("read", _path(location)):
        return _path(location).read_bytes()


def write_bytes(location: str, data: bytes) -> None:
    """Writes all of `data` or leaves the old file as it was. Missing parents are made."""
    if is_remote(location):
        with bucket.opened(location, "write") as remote:
            remote.write(data)
    else:
        with disk.explained("write", _path(location)):
            disk.write(_path(location), data)


def remove(location: str) -> None:
    """Deletes a file or a whole folder, if it is there."""
    if is_remote(location):
        with bucket.opened(location, "delete") as remote:
            remote.remove()
    else:
        with disk.explained("delete", _path(location)):
            disk.remove(_path(location))


def clear_unfinished(folder: str) -> None:
    """Deletes what killed writes left directly under `folder`. In a bucket that shows in `list_names` instead."""
    if not is_remote(folder):
        disk.clear_unfinished(_path(folder))


def local_copy(location: str, *, choose: Callable[[list[str]], list[str]] | None = None) -> Path:
    """A local path as it is, or a cached copy of a remote file or folder, brought up to date.

    `choose` picks, from the relative names of a remote folder's files, those to fetch.
    """
    if is_remote(location):
        with bucket.opened(location, "read") as remote:
            return remote.download(choose)
    path = _path(location)
    with disk.explained("read", path):
        if not path.exists():
            raise UserError(f"{location} does not exist.")
    return path


@contextlib.contextmanager
def publish_folder(location: str, *, marker: str) -> Iterator[Path]:
    """Yields an empty local folder, which replaces `location` whole if the block succeeds.

    `marker` is the relative name of the file that marks a folder as ours. A folder that holds other files but no
    marker is somebody's own, and is refused before the block runs.
    """
    if is_remote(location):
        with bucket.opened(location, "read") as remote:
            is_file = remote.exists() and not remote.files()
        in_place = True
    else:
        with disk.explained("write", _path(location)):
            path = _path(location).resolve()
            location, is_file = str(path), path.exists() and not path.is_dir()
            in_place = path.is_dir() and not _can_rename(path)
    if is_file:
        raise UserError(f"Cannot write the folder {redact(location)}: a file has that name.")
    _refuse_foreign(location, marker)
    with _scratch() if in_place else disk.replacing_folder(Path(location)) as folder:
        yield folder
        if not (folder / marker).is_file():
            raise RuntimeError(f"The folder for {redact(location)} was written without its marker, {marker}.")
        # The block may have taken hours.
        _refuse_foreign(location, marker)
        if in_place:
            with bucket.opened(location, "write") as remote:
                remote.replace_folder(folder, marker)


@contextlib.contextmanager
def publish_file(location: str) -> Iterator[Path]:
    """Yields a local path of the same name to write, which replaces `location` if the block succeeds."""
    if not is_remote(location):
        with disk.replacing_file(_path(location)) as file:
            yield file
        return
    if list_names(location):
        raise UserError(f"Cannot write the file {redact(location)}: a folder has that name.")
    with _scratch() as folder:
        file = folder / posixpath.basename(location.rstrip("/"))
        yield file
        with bucket.opened(location, "write") as remote:
            remote.upload(file)


def lock(folder: str) -> contextlib.AbstractContextManager[None]:
    """Keeps other live runs out of `folder`, which is made if it is absent."""
    return locks.lease(folder) if is_remote(folder) else locks.on_disk(_path(folder))


class LineLog:
    """A text file that grows by lines, after any that it already has.

    On a disk each line is visible at once. A bucket cannot append, so there the whole file is uploaded at `flush`,
    and by `append` at most every `upload_seconds`.
    """

    def __init__(self, location: str, *, upload_seconds: float = 30.0) -> None:
        self._location = location
        self._upload_seconds = upload_seconds
        self._uploaded_at = time.monotonic()
        self._content: bytearray | None = None
        self._descriptor: int | None = None
        self._pending = False

    def append(self, line: str) -> None:
        data = (line.removesuffix("\n") + "\n").encode()
        if not is_remote(self._location):
            self._append_to_disk(data)
            return
        if self._content is None:
            self._content = bytearray(self._whole_lines())
        self._content += data
        self._pending = True
        if time.monotonic() - self._uploaded_at >= self._upload_seconds:
            try:
                self.flush()
            except UserError as error:
                logger.warning("%s The lines are kept for the next try.", error)

    def flush(self) -> None:
        """Makes the lines so far outlive the machine."""
        if self._descriptor is not None:
            with disk.explained("write", _path(self._location)):
                os.fsync(self._descriptor)
        elif self._pending and self._content is not None:
            self._uploaded_at = time.monotonic()
            write_bytes(self._location, bytes(self._content))
            self._pending = False

    def close(self) -> None:
        try:
            self.flush()
        finally:
            if self._descriptor is not None:
                os.close(self._descriptor)
                self._descriptor = None

    def _whole_lines(self) -> bytes:
        """What the file holds, without a last line that a crash cut short."""
        content = read_bytes(self._location) if exists(self._location) else b""
        return content[: content.rfind(b"\n") + 1]

    def _append_to_disk(self, data: bytes) -> None:
        path = _path(self._location)
        with disk.explained("write", path):
            if self._descriptor is None:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
                os.ftruncate(self._descriptor, len(self._whole_lines()))
            size = os.fstat(self._descriptor).st_size
            try:
                while data:
                    data = data[os.write(self._descriptor, data) :]
            except OSError:
                os.ftruncate(self._descriptor, size)
                raise


def _path(location: str) -> Path:
    path = Path(os.path.expanduser(location.removeprefix("file://")))
    disk.recover(path)
    return path


def _can_rename(folder: Path) -> bool:
    """False for a mounted volume, a folder in a read-only parent, and the folder that the user's shell is in."""
    return not os.path.ismount(folder) and os.access(folder.parent, os.W_OK) and folder != Path.cwd()


def _refuse_foreign(location: str, marker: str) -> None:
    if list_names(location) and not any(exists(join(location, name)) for name in (marker, bucket.READY)):
        raise UserError(
            f"{redact(location)} holds other files and no {marker}, so it will not be replaced. "
            "Choose a new or empty folder."
        )


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    # Not the system's temporary folder, which is often held in memory and too small for weights.
    home = cache_folder("uploads")
    with disk.explained("write", home, only_if_full=True), tempfile.TemporaryDirectory(dir=home) as folder:
        yield Path(folder)
