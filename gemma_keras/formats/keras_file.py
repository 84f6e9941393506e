"""A `.keras` file of ours: Keras's zip, whose assets are a run folder and the optimizer's state."""

import atexit
import functools
import json
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

from gemma_keras import runs, storage
from gemma_keras.errors import UserError
from gemma_keras.storage import disk

SUFFIX, OPTIMIZER = ".keras", "optimizer.safetensors"
_ASSETS, _CONFIG = "assets", "config.json"


def is_one(location: str) -> bool:
    """A folder can have such a name too, and is then a plain run folder."""
    return location.endswith(SUFFIX) and storage.is_file(location)


def unpacked(location: str) -> runs.Run:
    """The file's run, in a folder that lasts as long as the process."""
    path = storage.local_copy(location)
    return _unpack(path, path.stat().st_mtime_ns, path.stat().st_size)


def kept(assets: str) -> runs.Run:
    """A copy of the assets that Keras has unpacked, and is about to delete."""
    return runs.Run(shutil.copytree(assets, tempfile.mkdtemp(dir=_home()), dirs_exist_ok=True))


def compile_config(run: runs.Run) -> dict[str, Any] | None:
    """How the model of an `unpacked` file was compiled, if it was."""
    config = Path(run.location).with_name(_CONFIG)
    return json.loads(config.read_bytes()).get("compile_config") if is_unpacked(run) and config.exists() else None


def is_unpacked(run: runs.Run) -> bool:
    return run.location.startswith(f"{_home()}/")


@functools.cache
def _home() -> str:
    folder = tempfile.mkdtemp(prefix="gemma-keras-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@functools.cache
def _unpack(path: Path, *_: int) -> runs.Run:
    folder = tempfile.mkdtemp(dir=_home())
    try:
        with disk.writing_temporary_files(), zipfile.ZipFile(path) as archive:
            if f"{_ASSETS}/{runs.RECORD}" not in archive.namelist():
                raise UserError(f"{path} was not saved by gemma-keras. Save a stock model with save_to_preset().")
            archive.extractall(
                folder, [name for name in archive.namelist() if name.startswith((f"{_ASSETS}/", _CONFIG))]
            )
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise UserError(f"{path} is damaged or cut short ({error}). Copy it again.") from None
    return runs.Run(f"{folder}/{_ASSETS}")
