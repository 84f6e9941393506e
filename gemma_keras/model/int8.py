"""Products in int8 for decoding, where both the weights and the activations are rounded."""

import dataclasses
import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from gemma_keras.model.kernels import Kernels

_CHANNELS_MIXED = 32


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Int8Rows:
    """A matrix whose row `i` is about `values[i] * steps[i]`."""

    values: jax.Array
    steps: jax.Array

    @classmethod
    def of(cls, rows: jax.Array) -> Self:
        rows = rows.astype(jnp.float32)
        steps = jnp.maximum(jnp.abs(rows).max(axis=1), 1e-12) / 127
        return cls(jnp.rint(rows / steps[:, None]).astype(jnp.int8), steps)

    def times(self, kernels: Kernels, x: jax.Array) -> jax.Array:
        """This `[out, in]` matrix and `[tokens, in]` to float32 `[out, tokens]`."""
        rounded = Int8Rows.of(x)
        return kernels.integer_product(self.values, rounded.values) * self.steps[:, None] * rounded.steps


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Int8Projection:
    """A block's `[out, in]` matrix, for inputs with outliers.

    A few channels of Gemma's activations are far larger than the rest, which would then round to nothing. So before
    the rounding, each channel is scaled by the size of its weights, as in SmoothQuant, and groups of channels are mixed
    by a Hadamard matrix, as in QuaRot. The matrix undoes both.
    """

    rows: Int8Rows
    channel_scales: jax.Array

    @classmethod
    def of(cls, matrix: jax.Array) -> Self:
        scales = jnp.maximum(jnp.sqrt(jnp.square(matrix).mean(axis=0)), 1e-12)
        return cls(Int8Rows.of(_mixed(matrix / scales)), scales)

    def __call__(self, kernels: Kernels, x: jax.Array) -> jax.Array:
        """`[tokens, in]` to `[tokens, out]`."""
        return self.rows.times(kernels, _mixed(x * self.channel_scales)).T.astype(x.dtype)


def _mixed(rows: jax.Array) -> jax.Array:
    """Rotates each group of channels, which leaves the product of two rows as it is."""
    size = math.gcd(rows.shape[1], _CHANNELS_MIXED)
    signs = (-1.0) ** np.bitwise_count(np.arange(size)[:, None] & np.arange(size))
    return (rows.reshape(-1, size) @ (signs / math.sqrt(size)).astype(np.float32)).reshape(rows.shape)
