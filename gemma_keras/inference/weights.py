"""The weights in the form that decodes fastest. That takes copies, so each is made only if it fits."""

import contextlib
import dataclasses
from pathlib import Path

import jax
import psutil

from gemma_keras.inference import logits
from gemma_keras.model import fusing
from gemma_keras.model.decoder import Decoder, Weights
from gemma_keras.model.int8 import Int8Rows

# The share of an accelerator's memory that copies leave free, for the KV caches and a step's own arrays.
_KEPT_FREE = 1 / 4
# A container's limit, under cgroup v2 and v1. psutil sees only the whole machine's memory.
_CONTAINER_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")
_to_int8 = jax.jit(Int8Rows.of)


def prepared(decoder: Decoder, weights: Weights, *, screens: bool, int8: bool = False) -> tuple[Decoder, Weights]:
    """The weights, and the decoder that is to run them.

    With `screens`, the head gets an int8 copy of the embedding. With `int8`, the blocks multiply in int8.
    """
    if jax.process_count() > 1:  # Hosts have to run the same program, and their free memory may differ.
        return decoder, weights
    placement = decoder.placement
    room, result = room_for_copies(), dict(weights)
    fastest = decoder.kernels.decoding_dtype(decoder.dtype)
    dtype = "int8" if int8 else fastest
    size = fusing.copied_bytes(weights, dtype)
    if int8 or size <= room:
        is_split = placement.shard_weights or placement.size(placement.model) > 1
        result = fusing.fuse(weights, decoder.lora_scale, dtype, joins=not is_split)
        decoder = dataclasses.replace(decoder, dtype=fastest)
        room -= size
    if screens and placement.mesh is None and weights["embedding"].size <= room:
        result[logits.SCREEN] = _to_int8(weights["embedding"])
    return decoder, result


def room_for_copies() -> float:
    """The bytes that copies may take on each device. On a CPU, other programs need memory too."""
    device = jax.local_devices()[0]
    stats = device.memory_stats() or {}
    if "bytes_limit" in stats:
        return stats["bytes_limit"] * (1 - _KEPT_FREE) - stats["bytes_in_use"]
    if device.platform != "cpu":  # With XLA_PYTHON_CLIENT_ALLOCATOR=platform, a GPU gives no figures.
        return 0
    free = psutil.virtual_memory().available
    for limit in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # There is no such file, or it says "max".
            free = min(free, int(limit.read_text()) - psutil.Process().memory_info().rss)
    return free / 2 / jax.local_device_count()
