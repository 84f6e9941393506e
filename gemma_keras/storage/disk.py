"""Changes to a local disk that a kill, a power cut or a full disk cannot leave half done.

Several files change together in three steps, here and in a bucket. They are put in `FOLDER/.incoming/`. Then one small
file, `FOLDER/.incoming.ready`, commits them: it names their marker and the files to delete. Last they are moved into
place, with the marker gone first and back last. After a kill, the next use of the folder finishes that step.
"""

import contextlib
import errno
import io
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from gemma_keras.errors import UserError

INCOMING, READY, LEASE = ".incoming", ".incoming.ready", ".lease"
BOOKKEEPING = re.compile(r"(\..+)?\.incoming(\.ready|\.lock)?|\.lease|\.gemma-keras\..+\.json")
# Libraries that write from C, C++ or Rust give the cause only in words. The last is NumPy's.
_FULL = re.compile(r"No space left on device|Disk quota exceeded|File too large|\d+ requested and \d+ written")


class Disk:
    """One local path, with the same methods as a `Bucket`. `opened` makes one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        for folder in (path, path.parent):
            if os.path.exists(folder / READY):
                with staging(folder):  # This waits for a writer that is alive, and finishes for one that was killed.
                    pass

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def size(self) -> int | None:
        return self.path.stat().st_size if os.path.isfile(self.path) else None

    def names(self) -> list[str]:
        return os.listdir(self.path) if self.path.is_dir() else []

    def open(self) -> io.BufferedReader:
        return self.path.open("rb")

    def read(self, count: int | None = None) -> bytes:
        with self.open() as file:
            return file.read(count)

    def copy_to(self, path: Path) -> None:
        shutil.copyfile(self.path, path)

    def write(self, data: bytes) -> None:
        with replacing_file(self.path) as partial:
            partial.write_bytes(data)

    def remove(self) -> None:
        _remove(self.path)

    def commit(self, staged: Path, leaving: list[str], check_lock: Callable[[], None]) -> None:
        for file in files_under(staged):
            _take_mode(file, self.path / file.relative_to(staged))
        sync(*staged.rglob("*"), staged)
        check_lock()
        if not self.exists():
            staged.rename(self.path.resolve())
            sync(self.path.resolve().parent)
            return
        _remove(self.path / INCOMING)
        staged.rename(self.path / INCOMING)
        staged.write_text("\0".join(leaving), encoding="utf-8")
        sync(staged)
        staged.rename(self.path / READY)
        sync(self.path)
        _finish_commit(self.path)


def path_of(location: str) -> Path:
    return Path(os.path.expanduser(location.removeprefix("file://")))


def files_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor such as /dev/stdout. Those are never replaced."""
    if path.is_dir() or not path.exists():
        return False
    if not path.is_file() or re.fullmatch(r"/dev/fd|/proc/\d+/fd", str(path.parent.resolve())):
        return True
    return path.is_symlink() and is_stream(path.parent / path.readlink())


@contextlib.contextmanager
def opened(location: str, action: str) -> Iterator[Disk]:
    path = path_of(location)
    with explained(action, path):
        yield Disk(path)


@contextlib.contextmanager
def explained(action: str, path: Path) -> Iterator[None]:
    """Turns the block's OSError into a UserError."""
    try:
        with explained_if_full(action, path):
            yield
    except OSError as error:
        raise UserError(f"Cannot {action} {path}: {(error.strerror or str(error)).lower()}.") from error


@contextlib.contextmanager
def explained_if_full(action: str, path: Path, fix: str = "use another") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError) or not _FULL.search(str(error)):
            raise
        raise UserError(f"Cannot {action} {path}: the disk is full. Free some space, or {fix}.") from error


def writing_temporary_files() -> contextlib.AbstractContextManager[None]:
    """Names the temporary folder if the block fills it."""
    return explained_if_full("write temporary files in", Path(tempfile.gettempdir()), "set TMPDIR to another folder")


@contextlib.contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Yields a path to write, which takes the place of `path`, and its mode, if the block succeeds."""
    if path.is_dir():
        raise UserError(f"Cannot write the file {path}: a folder has that name.")
    if is_stream(path):
        yield path
        return
    path = path.resolve()
    with _workspace(path, path) as folder:
        partial = folder / path.name
        yield partial
        with explained("write", path):
            _take_mode(partial, path)
            sync(partial)
            partial.replace(path)
            sync(path.parent)


@contextlib.contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """An empty folder on the same disk as `folder`: inside it if it is there, since it may be a mounted volume."""
    with _workspace(folder / "files" if os.path.isdir(folder) else folder.resolve(), folder) as staged:
        with explained("write", folder):
            _finish_commit(folder)
        yield staged


def clear_unfinished(folder: Path) -> None:
    """A writer that was killed as it began or ended has left only its lock."""
    for left in [*folder.glob(f".*{INCOMING}"), *folder.glob(f".*{INCOMING}.lock")]:
        with _workspace(folder / left.name[1:].rpartition(INCOMING)[0], folder):
            pass


@contextlib.contextmanager
def _workspace(beside: Path, target: Path) -> Iterator[Path]:
    """An empty hidden folder, for one writer at a time. Its name is fixed, so each clears what a killed one left."""
    from filelock import FileLock

    home = beside.with_name(f".{beside.name}{INCOMING}")
    with contextlib.ExitStack() as stack:
        with explained("write", target):
            lock = stack.enter_context(FileLock(f"{home}.lock"))
            # Whoever waits sees that the lock's file is gone, and makes another.
            stack.callback(_remove, Path(lock.lock_file))
            stack.callback(shutil.rmtree, home, ignore_errors=True)
            _remove(home)
            home.mkdir()
        with explained_if_full("write", target):
            yield home


def _finish_commit(folder: Path) -> None:
    """Moves committed files into place. It can be killed and repeated at any point."""
    if not os.path.exists(folder / READY):
        return
    marker, *stale = (folder / READY).read_text(encoding="utf-8").split("\0")
    incoming = folder / INCOMING
    if (incoming / marker).exists():  # It moves last, so without it all is done.
        for path in (folder / name for name in (marker, *stale)):
            if path.parent.resolve().is_relative_to(folder.resolve()):  # A folder from elsewhere may name anything.
                path.unlink(missing_ok=True)
        for file in sorted(files_under(incoming), key=lambda file: file == incoming / marker):
            target = folder / file.relative_to(incoming)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(file, target)
    for emptied in sorted({parent for name in stale for parent in Path(name).parents[:-1]}, reverse=True):
        with contextlib.suppress(OSError):
            (folder / emptied).rmdir()
    sync(folder)
    (folder / READY).unlink()
    _remove(incoming)


def _take_mode(new: Path, old: Path) -> None:
    """Gives `new` the mode of the file that it replaces, or else the usual one: safetensors makes its files private."""
    with contextlib.suppress(OSError):  # Some mounted volumes have no modes.
        new.chmod(old.stat().st_mode if old.exists() else new.parent.stat().st_mode & 0o666)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()


def sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
                raise
        finally:
            os.close(descriptor)
