"""A block's matrices as decoding wants them: adapters merged in, and those that share an input joined into one."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from gemma_keras.config import LORA_TARGETS
from gemma_keras.model import matrices
from gemma_keras.model.int8 import Int8Projection
from gemma_keras.model.kernels import Kernels

_SAME_INPUT = (("query", "key", "value"), ("output",), ("gate", "up"), ("down",))
_APART = tuple((part,) for part in LORA_TARGETS)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Fused:
    """Several projections of one input as an `[out, in]` matrix. `parts` has each one's name and output shape."""

    matrix: jax.Array | Int8Projection
    parts: tuple[tuple[str, tuple[int, ...]], ...] = dataclasses.field(metadata={"static": True})

    def __call__(self, kernels: Kernels, x: jax.Array) -> dict[str, jax.Array]:
        tokens = x.reshape(-1, x.shape[-1])
        if isinstance(self.matrix, Int8Projection):
            joined = self.matrix(kernels, tokens)
        else:
            joined = kernels.narrow_product(self.matrix, tokens)
        results = {}
        start = 0
        for part, shape in self.parts:
            end = start + math.prod(shape)
            results[part] = joined[:, start:end].reshape(*x.shape[:-1], *shape)
            start = end
        return results


def copied_bytes(weights: Mapping[str, jax.Array], dtype: str) -> int:
    """The memory that `fuse` takes on each device."""
    projections = (weight for name, weight in weights.items() if matrices.is_projection(name))
    sizes = (math.prod(weight.sharding.shard_shape(weight.shape)) for weight in projections)
    return sum(sizes) * jnp.dtype(dtype).itemsize


def fuse(weights: Mapping[str, jax.Array], lora_scale: float, dtype: str, *, joins: bool = True) -> dict[str, Any]:
    """The weights, with each group of projections as a `Fused` under the name of its first.

    Args:
        dtype: that of the matrices, which may be int8.
        joins: if not, each projection is a group of its own. Joining would undo their split over devices.
    """
    fused: dict[str, Any] = dict(weights)
    for block in (name.removesuffix("query") for name in weights if name.endswith(".query")):
        names = [name for name in weights if name.startswith(block) and matrices.part_of(name) in LORA_TARGETS]
        own = {name.removeprefix(block): fused.pop(name) for name in names}
        fused |= {block + part: group for part, group in _fuse_block(own, lora_scale, dtype, joins).items()}
    return fused


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _fuse_block(weights: Mapping[str, jax.Array], lora_scale: float, dtype: str, joins: bool) -> dict[str, Fused]:
    def merged(part: str) -> jax.Array:
        kernel = weights[part].astype(jnp.float32)
        if part in matrices.BY_HEAD:
            matrix = kernel.swapaxes(1, 2).reshape(-1, kernel.shape[1])
        else:
            matrix = kernel.reshape(-1, kernel.shape[-1]).T
        if f"{part}.scale" in weights:
            matrix /= weights[f"{part}.scale"].reshape(-1, 1)
        if f"{part}.lora_a" in weights:
            a, b = weights[f"{part}.lora_a"], weights[f"{part}.lora_b"]
            matrix += jnp.matmul(b.T, a.T * lora_scale, precision="highest")
        return matrix

    def output_shape(part: str) -> tuple[int, ...]:
        return weights[part].shape[::2] if part in matrices.BY_HEAD else weights[part].shape[-1:]

    def joined(parts: list[str]) -> Fused:
        matrix = jnp.concatenate(list(map(merged, parts)))
        stored = Int8Projection.of(matrix) if dtype == "int8" else matrix.astype(dtype)
        return Fused(stored, tuple((part, output_shape(part)) for part in parts))

    groups = ([part for part in group if part in weights] for group in (_SAME_INPUT if joins else _APART))
    return {parts[0]: joined(parts) for parts in groups if parts}
