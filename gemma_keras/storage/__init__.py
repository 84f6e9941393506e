"""The one storage layer. A location is a local path, or a URL that fsspec opens, such as gs://bucket/folder."""

import contextlib
import functools
import hashlib
import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from gemma_keras.errors import UserError
from gemma_keras.secrets import redact
from gemma_keras.storage import bucket, disk, locks

_URL = re.compile(r"(?!file://)[A-Za-z][A-Za-z0-9+.-]*://")
join = posixpath.join


def is_remote(location: str) -> bool:
    return _URL.match(location) is not None


def absolute(location: str) -> str:
    """The location in a form that means the same from any working directory."""
    return location.rstrip("/") if is_remote(location) else os.path.abspath(disk.path_of(location))


def exists(location: str) -> bool:
    with _opened(location, "read") as place:
        return place.exists()


def is_file(location: str) -> bool:
    return size(location) is not None


def size(location: str) -> int | None:
    """A file's bytes, or None if there is no such file."""
    with _opened(location, "read") as place:
        return place.size()


def sha256(location: str) -> str:
    """The hash of a whole file, which need not fit in memory."""
    with _opened(location, "read") as place, place.open() as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def list_names(folder: str) -> list[str]:
    """The sorted names directly under `folder`, without this layer's own files. Empty if there is no such folder."""
    with _opened(folder, "list") as place:
        return sorted(name for name in place.names() if not disk.BOOKKEEPING.fullmatch(name))


def read_bytes(location: str) -> bytes:
    with _opened(location, "read") as place:
        return place.read()


def read_start(location: str, count: int) -> tuple[bytes, int | None]:
    """The first `count` bytes of a file, and its size, which is None if there is no such file."""
    with _opened(location, "read") as place:
        length = place.size()
        return place.read(min(count, length)) if length else b"", length


def write_bytes(location: str, data: bytes) -> None:
    """Writes all of `data` or leaves the old file as it was. Missing parents are made."""
    check_lock(location)
    with _opened(location, "write") as place:
        place.write(data)


def remove(location: str) -> None:
    """Deletes a file or a whole folder, if it is there."""
    check_lock(location)
    with _opened(location, "delete") as place:
        place.remove()


def clear_unfinished(folder: str) -> None:
    """Deletes what killed writes left directly under `folder`. In a bucket the next write of each does so."""
    if not is_remote(folder):
        disk.clear_unfinished(disk.path_of(folder))


def local_copy(location: str, *, choose: Callable[[list[str]], list[str]] | None = None) -> Path:
    """A local path as it is, or a cached copy of a remote file or folder, brought up to date.

    `choose` picks, from the relative names of a remote folder's files, those to fetch.
    """
    if is_remote(location):
        with bucket.opened(location, "read") as remote:
            return remote.download(choose)
    if not exists(location):
        raise UserError(f"{location} does not exist.")
    return disk.path_of(location)


def copy_to(location: str, path: Path) -> None:
    """Copies a file, or a bucket's folder, to a path of the caller's own. Unlike `local_copy`, it takes no lock."""
    with _opened(location, "copy") as place:
        place.copy_to(path)


@contextlib.contextmanager
def publish_file(location: str) -> Iterator[Path]:
    """Yields a local path of the same name to write, which replaces `location` if the block succeeds."""
    if not is_remote(location):
        with disk.replacing_file(disk.path_of(location)) as file:
            yield file
            check_lock(location)
        return
    if list_names(location):
        raise UserError(f"Cannot write the file {redact(location)}: a folder has that name.")
    with bucket.staging() as folder:
        file = folder / posixpath.basename(location.rstrip("/"))
        yield file
        check_lock(location)
        with bucket.opened(location, "write") as remote:
            remote.upload(file)


@contextlib.contextmanager
def publish_files(folder: str, *, marker: str, stale: Collection[str] = ()) -> Iterator[Path]:
    """Yields an empty local folder. If the block succeeds, its files enter `folder` together, and those `stale` leave.

    `marker` names the file that arrives last, so that other programs can wait for it.
    """
    with bucket.staging() if is_remote(folder) else disk.staging(disk.path_of(folder)) as staged:
        yield staged
        if not (staged / marker).is_file():
            raise RuntimeError(f"The files for {redact(folder)} were written without their marker, {marker}.")
        leaving = [marker, *(name for name in stale if not (staged / name).exists())]
        with _opened(folder, "write") as place:
            place.commit(staged, leaving, functools.partial(check_lock, folder))


def lock(folder: str) -> contextlib.AbstractContextManager[None]:
    """Keeps other live runs out of `folder`, which is made if it is absent."""
    return locks.lease(folder) if is_remote(folder) else locks.on_disk(disk.path_of(folder))


def check_lock(location: str) -> None:
    """Raises if another run has taken over a locked folder that holds `location`. Every write here begins with it."""
    locks.check_held(absolute(location))


def _opened(location: str, action: str) -> contextlib.AbstractContextManager[bucket.Bucket | disk.Disk]:
    return bucket.opened(location, action) if is_remote(location) else disk.opened(location, action)
