"""What one call of `translate` leaves for the next, so that calls in a loop repeat no work."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from gemma_keras.config import DecodeConfig
from gemma_keras.data.resources import Entries, Resources
from gemma_keras.inference.translation import Pipeline
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.storage import disk, outputs
from gemma_keras.text.languages import Direction


class _IdlePipeline(NamedTuple):
    pipeline: Pipeline
    config: DecodeConfig
    weights: list[Any]


class Kept:
    """The last call's resources and pipeline. A pipeline holds a KV cache and copies of weights."""

    def __init__(self) -> None:
        self._resources: dict[str, tuple[object, Resources]] = {}
        self._idle: dict[str, _IdlePipeline] = {}
        self._training = False

    def resources(
        self, own: Resources, direction: Direction, memory: Entries, glossary: Entries, force: bool
    ) -> Resources:
        """The model's `own` with a call's memory and glossary. Each is read again only once it has changed."""
        extended = self._unless_changed("memory", own, direction, memory, force)
        return self._unless_changed("glossary", extended, direction, glossary, force)

    def _unless_changed(
        self, name: str, own: Resources, direction: Direction, entries: Entries, force: bool
    ) -> Resources:
        if entries is None:
            return own
        key = own, direction, force, _stamp(entries)
        last_key, resources = self._resources.get(name, (None, own))
        if key != last_key:
            resources = own.extended(direction, force=force, **{name: entries})
            self._resources[name] = key, resources
        return resources

    @contextlib.contextmanager
    def pipeline(self, model: LoadedModel, config: DecodeConfig) -> Iterator[Pipeline]:
        """Lends the last pipeline if it still serves. Another thread gets its own, and a failed one is dropped."""
        weights = list(model.weights().values())
        idle = self._idle.pop("last", None)
        if not (idle and (idle.pipeline.model, idle.config) == (model, config) and _same(idle.weights, weights)):
            del idle  # The old cache has to go first, or both might not fit.
            idle = _IdlePipeline(Pipeline(model, config), config, weights)
        yield idle.pipeline
        if not self._training:
            self._idle["last"] = idle

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        """Keeps no pipeline meanwhile, since training needs the device's memory."""
        self._idle.clear()
        self._training = True
        try:
            yield
        finally:
            self._training = False


def _same(old: list[Any], new: list[Any]) -> bool:
    """JAX's arrays never change, so a weight that was trained or assigned is another array."""
    return all(first is second for first, second in zip(old, new, strict=True))


def _stamp(entries: Entries) -> object:
    """Equal for the same entries. It equals nothing where that cannot be told cheaply."""
    if type(entries) in (dict, list, tuple):
        return repr(entries)
    if not isinstance(entries, str | os.PathLike) or "://" in os.fspath(entries):
        return object()
    paths = sorted(filter(os.path.isfile, map(disk.path_of, outputs.named_by(os.fspath(entries)))))
    facts = ((path, path.stat()) for path in paths)
    return entries, [(path, each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for path, each in facts]
