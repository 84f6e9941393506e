"""Files and folders on a store that writes one whole object at a time, and has no rename, append or lock.

A folder is replaced in three steps. The new files go to `FOLDER/.incoming/`. Then one small object,
`FOLDER/.incoming.ready`, commits them: from then on our readers see those files as the folder. Last they are
copied into place, with the marker gone first and back last for the sake of other readers, and both are deleted.
So at every moment we read either the old folder whole or the new one whole.
"""

import contextlib
import json
import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gemma_keras.errors import UserError
from gemma_keras.secrets import redact
from gemma_keras.storage import disk
from gemma_keras.storage.cache import cache_folder, cache_key

INCOMING = ".incoming"
READY = ".incoming.ready"
LEASE = ".lease"
BOOKKEEPING = frozenset({INCOMING, READY, LEASE})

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
        return self._file(self._source()) is not None or bool(self.files())

    def read(self) -> bytes:
        return self.fs.cat_file(self._source())

    def write(self, data: bytes) -> None:
        self._settle()
        self.fs.pipe_file(self.path, data)

    def upload(self, file: Path) -> None:
        self._settle()
        self.fs.put_file(str(file), self.path)

    def remove(self) -> None:
        self._settle()
        if self._file(self.path):
            self.fs.rm_file(self.path)
        self._remove_tree(self.path)

    def files(self) -> dict[str, Info]:
        """The files under this folder by relative name, with each committed replacement in its folder's place."""
        found = self._stored(self._source())
        for folder in [name.removesuffix(READY) for name in found if posixpath.basename(name) == READY]:
            staged = f"{folder}{INCOMING}/"
            new = {folder + name.removeprefix(staged): info for name, info in found.items() if name.startswith(staged)}
            found = {name: info for name, info in found.items() if not name.startswith(folder)} | new
        return {name: info for name, info in found.items() if BOOKKEEPING.isdisjoint(name.split("/"))}

    def download(self, choose: Callable[[list[str]], list[str]] | None = None) -> Path:
        """Brings the cached copy up to date, fetching only the files that changed."""
        from filelock import FileLock

        home = cache_folder("downloads", cache_key(self.location.rstrip("/")))
        top = posixpath.basename(self.path.partition("?")[0])
        if single := self._file(self._source()):
            files = {top: single}
            wanted = [top]
        else:
            inside = self.files()
            if not inside:
                raise FileNotFoundError(self.location)
            files = {f"{top}/{name}": info for name, info in inside.items()}
            wanted = [f"{top}/{name}" for name in (choose(sorted(inside)) if choose else inside)]
        stamps = {name: cache_key(repr(sorted(info.items()))) for name, info in files.items()}
        copy, index = home / "copy", home / "index.json"
        with FileLock(home / "lock"):
            held = json.loads(index.read_bytes()) if index.exists() else {}
            held = {name: stamp for name, stamp in held.items() if stamps.get(name) == stamp and (copy / name).exists()}
            disk.prune(copy, keep=held)
            for name in wanted:
                if name not in held:
                    with disk.replacing_file(copy / name) as partial:
                        self.fs.get_file(files[name]["name"], str(partial))
                    held[name] = stamps[name]
                    disk.write(index, json.dumps(held).encode())
            if not single:
                (copy / top).mkdir(parents=True, exist_ok=True)
        return copy / top

    def replace_folder(self, folder: Path, marker: str) -> None:
        self._settle()
        self._finish_replacing(self.path)
        staging = f"{self.path}/{INCOMING}"
        self._remove_tree(staging)
        for file in disk.files_under(folder):
            self.fs.put_file(str(file), self._with_parent(f"{staging}/{file.relative_to(folder).as_posix()}"))
        self.fs.pipe_file(f"{self.path}/{READY}", marker.encode())
        self._finish_replacing(self.path)

    def _finish_replacing(self, folder: str) -> None:
        """Moves committed files into place. It can be killed and repeated at any point."""
        if not self._file(f"{folder}/{READY}"):
            return
        marker = self.fs.cat_file(f"{folder}/{READY}").decode()
        old = [name for name in self._stored(folder) if name.split("/")[0] not in BOOKKEEPING]
        for name in sorted(old, key=lambda name: name != marker):
            self.fs.rm_file(f"{folder}/{name}")
        for name in sorted(self._stored(f"{folder}/{INCOMING}"), key=lambda name: name == marker):
            self.fs.cp_file(f"{folder}/{INCOMING}/{name}", self._with_parent(f"{folder}/{name}"))
        self.fs.rm_file(f"{folder}/{READY}")
        self._remove_tree(f"{folder}/{INCOMING}")

    def _folder_in_replacement(self) -> str | None:
        """The folder above this location whose committed files are not yet in place, if any."""
        if "://" in self.path:  # A web address, which has no folders to look into.
            return None
        folder = self.path
        while (folder := posixpath.dirname(folder)).strip("/"):
            # Access may be granted on a prefix only.
            with contextlib.suppress(OSError):
                if self._file(f"{folder}/{READY}"):
                    return folder
        return None

    def _source(self) -> str:
        folder = self._folder_in_replacement()
        return f"{folder}/{INCOMING}{self.path.removeprefix(folder)}" if folder else self.path

    def _settle(self) -> None:
        """Finishes a killed replacement above this location, which would otherwise undo our change later."""
        if folder := self._folder_in_replacement():
            self._finish_replacing(folder)

    def _file(self, path: str) -> Info | None:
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
        return {
            path.removeprefix(f"{folder}/"): info
            for path, info in found.items()
            if path.startswith(f"{folder}/") and not path.endswith("/")
        }

    def _remove_tree(self, folder: str) -> None:
        # A commit goes first, or it would vouch for a folder that is half deleted.
        for name in sorted(self._stored(folder), key=lambda name: posixpath.basename(name) != READY):
            self.fs.rm_file(f"{folder}/{name}")
        if getattr(self.fs, "local_file", False):
            disk.remove(Path(folder))

    def _with_parent(self, path: str) -> str:
        # Only on a disk: on a bucket, `makedirs` may try to create the bucket itself.
        if getattr(self.fs, "local_file", False):
            self.fs.makedirs(posixpath.dirname(path), exist_ok=True)
        return path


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
