"""Changes to a local disk that a kill, a power cut or a full disk cannot leave half done."""

import contextlib
import ctypes
import errno
import fcntl
import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from gemma_keras.errors import UserError

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextlib.contextmanager
def explained(action: str, path: Path, *, only_if_full: bool = False) -> Iterator[None]:
    """Turns the block's OSError into a UserError."""
    try:
        yield
    except OSError as error:
        if error.errno in _FULL:
            raise UserError(f"Cannot {action} {path}: the disk is full. Free some space, or use another.") from error
        if only_if_full:
            raise
        raise UserError(f"Cannot {action} {path}: {(error.strerror or str(error)).lower()}.") from error


def files_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()


def prune(folder: Path, keep: Collection[str]) -> None:
    """Deletes all under `folder` but the files with these relative names."""
    for path in sorted(folder.rglob("*"), reverse=True):
        if path.is_dir():
            if not any(path.iterdir()):
                path.rmdir()
        elif path.relative_to(folder).as_posix() not in keep:
            path.unlink()


def write(path: Path, data: bytes) -> None:
    with replacing_file(path) as partial:
        partial.write_bytes(data)


@contextlib.contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yields a path to write, which takes the place of `path` if the block succeeds."""
    if path.is_dir():
        raise UserError(f"Cannot write the file {path}: a folder has that name.")
    if path.exists() and not path.is_file():
        # A device or a pipe, such as /dev/stdout, must not be replaced.
        yield path
        return
    path = path.resolve()
    with _workspace(path) as workspace:
        partial = workspace / path.name
        with explained("write", path, only_if_full=True):
            yield partial
        with explained("write", path):
            _sync(partial)
            partial.replace(path)
            _sync(path.parent)


@contextlib.contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder, which takes the place of `path` if the block succeeds."""
    with _workspace(path) as workspace:
        new = workspace / "new"
        with explained("write", path):
            new.mkdir()
        with explained("write", path, only_if_full=True):
            yield new
        with explained("write", path):
            for written in (*new.rglob("*"), new):
                _sync(written)
            if not path.exists():
                new.rename(path)
            elif not _exchange(new, path):
                path.rename(_set_aside(path))
                new.rename(path)
            _sync(path.parent)


def recover(path: Path) -> None:
    """Puts back a folder whose replacement was killed between its two renames."""
    if path.name and not os.path.exists(path) and os.path.exists(_set_aside(path)):
        # Taking the workspace waits for a writer that is alive, and does the rest.
        with _workspace(path):
            pass


def clear_unfinished(folder: Path) -> None:
    for workspace in folder.glob(".*.incoming"):
        with _workspace(folder / workspace.name[1:].removesuffix(".incoming")):
            pass


def _put_back(path: Path) -> None:
    if not path.exists() and _set_aside(path).exists():
        _set_aside(path).rename(path)


def _workspace_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.incoming")


def _set_aside(path: Path) -> Path:
    return _workspace_of(path) / ".previous"


@contextlib.contextmanager
def _workspace(path: Path) -> Iterator[Path]:
    """An empty hidden folder beside `path`. Its name is fixed, so each write clears what a killed one left."""
    workspace = _workspace_of(path)
    with explained("write", path):
        descriptor = _claim(workspace)
    try:
        with explained("write", path):
            _put_back(path)
            for leftover in workspace.iterdir():
                remove(leftover)
        yield workspace
    finally:
        with contextlib.suppress(OSError):
            _put_back(path)
            shutil.rmtree(workspace)
        os.close(descriptor)


def _claim(folder: Path) -> int:
    """Makes and locks `folder`, waiting for any other writer of the same path."""
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(folder, os.O_RDONLY)
        except FileNotFoundError:
            continue
        # Some network disks cannot lock a folder. One writer at a time is then the caller's care.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        # The writer before us deletes the folder as it leaves.
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), folder.stat()):
                return descriptor
        os.close(descriptor)


def _exchange(first: Path, second: Path) -> bool:
    """Swaps two folders in one step where the system can. Python's `os` has no call for it."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None)
    return swap is not None and swap(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise
    finally:
        os.close(descriptor)
