"""Files and folders on a store that writes one whole object at a time, and has no rename, append or lock.

Several files change together in the three steps that `disk` describes. Copying them into place takes long here, so
until it is done our readers see the committed files in place of the old ones.
"""

import contextlib
import json
import posixpath
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gemma_keras.errors import UserError
from gemma_keras.secrets import redact
from gemma_keras.storage import disk
from gemma_keras.storage.cache import cache_folder, cache_key
from gemma_keras.storage.disk import BOOKKEEPING, INCOMING, READY

Info = dict[str, Any]


class Bucket:
    """One location on an fsspec filesystem. `opened` makes one."""

    def __init__(self, location: str) -> None:
        import fsspec

        self.location = location
        self.fs, path = fsspec.core.url_to_fs(location)
        self.path: str = path.rstrip("/")
        # Other machines write here too, so a remembered listing may be wrong.
        self.fs.invalidate_cache()

    def exists(self) -> bool:
        return bool(self._file() or self._files())

    def size(self) -> int | None:
        info = self._file()
        return info["size"] if info else None

    def names(self) -> set[str]:
        return {name.split("/")[0] for name in self._files()}

    def open(self) -> Any:
        return self.fs.open(self._stored_name(), "rb")

    def read(self, count: int | None = None) -> bytes:
        return self.fs.cat_file(self._stored_name(), end=count)

    def copy_to(self, path: Path) -> None:
        single = self._file()
        for name, info in ({"": single} if single else self._files()).items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            self.fs.get_file(info["name"], str(path / name))

    def write(self, data: bytes) -> None:
        self._finish_commit(self._committing_parent())
        self.fs.pipe_file(self.path, data)

    def upload(self, file: Path) -> None:
        self._finish_commit(self._committing_parent())
        self.fs.put_file(str(file), self.path)

    def remove(self) -> None:
        self._finish_commit(self._committing_parent())
        self._remove(self.path, *self._stored(self.path))

    def commit(self, staged: Path, leaving: list[str], check_lock: Callable[[], None]) -> None:
        check_lock()
        self._finish_commit(self._committing_parent())
        self._finish_commit(self.path)
        self._remove(*self._stored(f"{self.path}/{INCOMING}"))
        for file in disk.files_under(staged):
            self.fs.put_file(str(file), f"{self.path}/{INCOMING}/{file.relative_to(staged)}")
            check_lock()  # An upload can take longer than a lease lasts.
        self.fs.pipe_file(f"{self.path}/{READY}", "\0".join(leaving).encode())
        self._finish_commit(self.path)

    def download(self, choose: Callable[[list[str]], list[str]] | None) -> Path:
        """Brings the cached copy up to date, fetching only the files that changed."""
        from filelock import FileLock

        home = cache_folder("downloads", cache_key(self.location.rstrip("/")))
        index, copy = home / "index.json", home / "copy" / posixpath.basename(self.path.partition("?")[0])
        single = self._file()
        files = {"": single} if single else self._files()
        if not files:
            raise FileNotFoundError(self.location)
        stamps = {name: cache_key(repr(sorted(info.items()))) for name, info in files.items()}
        with FileLock(home / "lock"):
            held = dict(json.loads(index.read_bytes()).items() & stamps.items()) if index.exists() else {}
            current = {copy / name for name in held}
            for path in sorted(copy.parent.rglob("*"), reverse=True):
                if path not in current and not (path.is_dir() and any(path.iterdir())):
                    disk.Disk(path).remove()
            (copy.parent if single else copy).mkdir(parents=True, exist_ok=True)
            for name in choose(sorted(files)) if choose and not single else files:
                if not (copy / name).exists():
                    with disk.replacing_file(copy / name) as partial:
                        self.fs.get_file(files[name]["name"], str(partial))
                    held[name] = stamps[name]
                    disk.Disk(index).write(json.dumps(held).encode())
        return copy

    def _stored_name(self) -> str:
        if not (info := self._file()):
            raise FileNotFoundError(self.location)
        return info["name"]

    def _file(self) -> Info | None:
        folder = self._committing_parent()
        return self._visible(folder).get(self.path) if folder else self._info(self.path)

    def _files(self) -> dict[str, Info]:
        """The files under this folder, by relative name."""
        found = self._visible(self._committing_parent() or self.path)
        inside = {path[len(self.path) + 1 :]: found[path] for path in found if path.startswith(f"{self.path}/")}
        return {name: info for name, info in inside.items() if not any(map(BOOKKEEPING.fullmatch, name.split("/")))}

    def _visible(self, folder: str) -> dict[str, Info]:
        """The files under `folder` as they will be when each commit there is finished."""
        found = self._stored(folder)
        for home in [posixpath.dirname(path) for path in found if posixpath.basename(path) == READY]:
            leaving, moves = self._plan(home, found)
            found = {path: info for path, info in found.items() if path not in leaving}
            found |= {target: found[source] for target, source in moves.items()}
        return found

    def _plan(self, folder: str, found: dict[str, Info]) -> tuple[list[str], dict[str, str]]:
        """What the commit in `folder` deletes, with its marker first, and the source of each file that it adds."""
        leaving = [f"{folder}/{name}" for name in self.fs.cat_file(f"{folder}/{READY}").decode().split("\0")]
        staged = f"{folder}/{INCOMING}/"
        return leaving, {f"{folder}/{path.removeprefix(staged)}": path for path in found if path.startswith(staged)}

    def _finish_commit(self, folder: str | None) -> None:
        """Copies committed files into place. It can be killed and repeated at any point."""
        if folder and self._info(f"{folder}/{READY}"):
            leaving, moves = self._plan(folder, self._stored(f"{folder}/{INCOMING}"))
            self._remove(*leaving)
            for target in sorted(moves, key=lambda target: target == leaving[0]):
                self.fs.cp_file(moves[target], target)
            self._remove(f"{folder}/{READY}", *moves.values())

    def _committing_parent(self) -> str | None:
        """The folder above this location whose committed files are not yet in place, if any."""
        folder = self.path
        # A web address keeps its scheme, and has no folders to look into.
        while "://" not in folder and posixpath.dirname(folder).strip("/"):
            folder = posixpath.dirname(folder)
            # Access may be granted on a prefix only.
            with contextlib.suppress(OSError):
                if self._info(f"{folder}/{READY}"):
                    return folder
        return None

    def _info(self, path: str) -> Info | None:
        try:
            info = self.fs.info(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return info if info["type"] == "file" else None

    def _stored(self, folder: str) -> dict[str, Info]:
        try:
            # By default fsspec passes over a listing that fails, and an outage would look like an empty folder.
            found = self.fs.find(folder, detail=True, on_error="raise")
        except (FileNotFoundError, NotADirectoryError):
            return {}
        # Consoles and FUSE mounts leave empty objects named `folder/` to stand for folders.
        return {path: info for path, info in found.items() if path.startswith(f"{folder}/") and path[-1] != "/"}

    def _remove(self, *paths: str) -> None:
        # A commit goes first, or it would vouch for files that are half deleted.
        for path in sorted(paths, key=lambda path: posixpath.basename(path) != READY):
            with contextlib.suppress(FileNotFoundError):
                self.fs.rm_file(path)


@contextlib.contextmanager
def opened(location: str, action: str) -> Iterator[Bucket]:
    """The bucket at `location`. Whatever goes wrong in the block is a UserError that names `action`."""
    try:
        yield Bucket(location)
    except UserError:
        raise
    except FileNotFoundError as error:
        raise UserError(redact(f"Cannot {action} {location}: it does not exist.")) from error
    except ImportError as error:
        raise UserError(redact(f"Cannot {action} {location}: {error}")) from error
    except Exception as error:
        # Each fsspec backend raises its own client's errors, and they share no base class.
        fix = " Check the address, the network and your access"
        fix += " (`gcloud auth application-default login`)." if location.startswith(("gs://", "gcs://")) else "."
        raise UserError(redact(f"Cannot {action} {location}: {str(error).rstrip('.')}.{fix}")) from error


@contextlib.contextmanager
def staging() -> Iterator[Path]:
    """An empty folder for files on their way up. The system's temporary folder is often too small for weights."""
    home = cache_folder("uploads")
    with disk.explained_if_full("write", home, "set GEMMA_KERAS_CACHE"), tempfile.TemporaryDirectory(dir=home) as path:
        yield Path(path)
