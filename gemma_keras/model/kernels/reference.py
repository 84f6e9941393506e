"""The kernels in plain JAX. Accelerators run these, and every faster one is tested against them."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from gemma_keras.model.head import Tiles


class DecodingSizes(NamedTuple):
    """The shapes that the decoding engine runs at.

    Attributes:
        rows: the batch beyond which a row gets no cheaper.
        pack: prompt tokens in one pass.
        keys: cached tokens that attention reads at a time.
        slots_a_row: tokens of KV cache to keep for each row, if memory allows.
        steps: steps between visits to the host.
        screens: whether the vocabulary is screened in int8 before its likeliest tokens are scored exactly.
    """

    rows: int
    pack: int
    keys: int
    slots_a_row: int
    steps: int
    screens: bool


@dataclasses.dataclass(frozen=True)
class Kernels:
    accelerated: ClassVar[bool] = True
    default_dtype: ClassVar[str] = "bfloat16"
    head_tiles: ClassVar[Tiles] = Tiles(columns=8192, tokens=2048, step=512)
    decoding: ClassVar = DecodingSizes(rows=4096, pack=2048, keys=256, slots_a_row=1024, steps=8, screens=False)
    # Rows of this length or more attend by blocks of so many queries.
    long_row, query_block = 2048, 512
    matrix_size = 8192  # A square product of this size runs at the device's full rate.
    training_compiler_options: ClassVar[dict[str, str]] = {}

    def recomputed(self, function: Callable[..., Any], x: Any, *others: Any) -> Any:
        """`function(x, *others)`, of which the backward pass keeps only the arguments. `x` holds float arrays."""
        return jax.checkpoint(function)(x, *others)

    def by_query_blocks(self, attend: Callable[..., jax.Array], *queries: jax.Array) -> jax.Array:
        """`attend(*queries)` for arrays of `[batch, length, ...]`, holding one block's scores at a time."""
        length, size = queries[0].shape[1], self.query_block

        def blocks(array: jax.Array) -> jax.Array:
            padded = jnp.pad(array, [(0, 0), (0, -length % size), *[(0, 0)] * (array.ndim - 2)], mode="edge")
            return padded.reshape(len(array), -1, size, *array.shape[2:]).swapaxes(0, 1)

        results = jax.lax.map(jax.checkpoint(lambda block: attend(*block)), tuple(map(blocks, queries)))
        return results.swapaxes(0, 1).reshape(len(queries[0]), -1, results.shape[-1])[:, :length]

    def materialised(self, function: Callable[[], Any], unknown: jax.Array) -> Any:
        """`function()`, computed once however often it is read. `unknown` is any array that is not a constant."""
        return function()

    def stored_sum(self, a: jax.Array, b: jax.Array) -> jax.Array:
        """`a + b`, where the backward pass should keep the sum and not its terms."""
        return a + b

    def not_before(self, x: jax.Array, weights: Any) -> Any:
        """The weights, which should not be gathered or widened until `x` has been computed."""
        return weights

    def weight_gradients_first(self, x: jax.Array, weights: Any) -> tuple[jax.Array, Any]:
        """Its arguments, where the gradient of `x` should wait for those of `weights`."""
        return x, weights

    def low_rank_product(self, x: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
        """`[tokens, in]`, `[in, rank]` and `[rank, out]` to `[tokens, out]`."""
        return x @ a @ b

    def narrow_product(self, matrix: jax.Array, x: jax.Array) -> jax.Array:
        """`[out, in]` and `[tokens, in]` to `[tokens, out]`, for as few tokens as a decoding step has."""
        return x @ matrix.T

    def int8_product(self, product: Callable[..., jax.Array], x: jax.Array, kernel: jax.Array) -> jax.Array:
        """`product(x, kernel)` for an int8 kernel, whose float copy is made for each pass and never kept."""
        return jax.checkpoint(lambda x, kernel: product(x, kernel.astype(x.dtype)))(x, kernel)
