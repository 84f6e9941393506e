"""The arrays of an Orbax checkpoint by name, in any form that Orbax has written, as NumPy arrays on the host.

Orbax itself restores whole trees, onto the devices that they were saved from. TensorStore, which it writes with,
reads one array and needs none of Orbax's metadata, whose format has changed several times.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tensorstore

from gemma_keras.formats.files import damage_explained

_AGGREGATE, _DATABASE = "checkpoint", "manifest.ocdbt"
_DRIVERS = {".zarray": "zarr", "zarr.json": "zarr3"}


def is_checkpoint(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("_METADATA", _DATABASE, _AGGREGATE))


class Arrays:
    """Names are as `layer_0/attn/q_einsum`, whether the tree was flat or nested."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with damage_explained(self.folder):
            found = (*_msgpack_arrays(folder), *_zarr_arrays(folder))
            self._arrays: dict[str, Any] = {_short_name(key): array for key, array in found}
            if not self._arrays:
                raise ValueError("it holds no arrays")
        self.shapes: dict[str, tuple[int, ...]] = {name: tuple(array.shape) for name, array in self._arrays.items()}

    def read(self, name: str, part: Any = ...) -> np.ndarray:
        with damage_explained(self.folder):
            array = self._arrays[name][part]
            return array if isinstance(array, np.ndarray) else array.read().result()


def _short_name(key: str) -> str:
    return re.sub(r"^(params/)?(transformer/)?|/(w|scale)$", "", key.replace(".", "/"))


def _zarr_arrays(folder: Path) -> Iterator[tuple[str, tensorstore.TensorStore]]:
    """The Zarr arrays, which are in one database, or else in a folder each."""
    files = {"driver": "file", "path": f"{folder.absolute()}/"}
    in_database = (folder / _DATABASE).exists()
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": files} if in_database else files).result()
    if in_database:
        keys = [key.decode() for key in store.list().result()]
    else:
        keys = [path.relative_to(folder).as_posix() for path in folder.rglob("*")]
    for key in keys:
        name, _, file = key.rpartition("/")
        if file in _DRIVERS:
            # Zarr would take a chunk that was never downloaded for zeros.
            spec = {"driver": _DRIVERS[file], "fill_missing_data_reads": False}
            yield name, tensorstore.open(spec, kvstore=store / f"{name}/", read=True, write=False).result()


def _msgpack_arrays(folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Until 2024 Orbax also wrote the tree as one msgpack file, whose leaves are arrays or pointers to Zarr arrays."""
    if (folder / _AGGREGATE).is_file():
        from orbax.checkpoint.msgpack_utils import msgpack_restore

        for path, leaf in jax.tree.leaves_with_path(msgpack_restore((folder / _AGGREGATE).read_bytes())):
            if isinstance(leaf, np.ndarray):
                yield jax.tree_util.keystr(path, simple=True, separator="/"), leaf
