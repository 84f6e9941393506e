"""The kernels in plain JAX. Each device changes a few of them, and every change is tested against these."""

import dataclasses
import functools
import re
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from gemma_keras.model.families import Architecture
from gemma_keras.model.head import Tiles

KEPT = "kept"


class DecodingSizes(NamedTuple):
    """The shapes that the decoding engine runs at.

    Attributes:
        rows: the batch beyond which a row gets no cheaper.
        pack: prompt tokens in one pass.
        keys: cached tokens that attention reads at a time.
        slots_a_row: tokens of KV cache to keep for each row, if memory allows.
        steps: steps between visits to the host.
        screens: whether the vocabulary is screened in int8 before its likeliest tokens are scored exactly.
        spans: the counts of keys for which a step has a program of its own, besides the one for any count.
    """

    rows: int
    pack: int
    keys: int
    slots_a_row: int
    steps: int
    screens: bool
    spans: tuple[int, ...] = ()


class Work(NamedTuple):
    """What a device is to do with a model.

    Attributes:
        training: whether it trains the model. If not, it decodes.
        weights: how many the model has.
        float32_bytes: an estimate of the memory that the work takes on each device in float32.
    """

    training: bool
    weights: int
    float32_bytes: float


@dataclasses.dataclass(frozen=True)
class Kernels:
    accelerated: ClassVar[bool] = True
    head_tiles: ClassVar[Tiles] = Tiles(columns=8192, tokens=2048, step=512)
    decoding: ClassVar = DecodingSizes(rows=4096, pack=2048, keys=256, slots_a_row=1024, steps=8, screens=False)
    # Rows of `long_row` tokens or more attend in blocks of `query_block` queries.
    long_row, query_block = 2048, 512
    training_compiler_options: ClassVar[dict[str, Any]] = {}
    decoding_compiler_options: ClassVar[dict[str, Any]] = {}

    def default_dtype(self, work: Work) -> str:
        """The dtype to use where neither the user nor a resumed run names one."""
        return "bfloat16"

    def decoding_dtype(self, dtype: str) -> str:
        """The dtype to decode weights of `dtype` in, where a copy of them fits."""
        return dtype

    def keys_at_a_time(self, batch: int, length: int, keys: int) -> int:
        """How many of each row's cached `keys` attention reads in one go, for `[batch, length]` queries."""
        return min(max(self.decoding.keys, length), keys)

    def loops(self, depth: int, saves_memory: bool) -> bool:
        """Whether the blocks run as a loop. That compiles one block, but copies each one's weights and activations.

        Gemma 2 2B and Gemma 3 1B have 26 blocks. `saves_memory` says that remat or int8 was asked for.
        """
        return depth > 26

    def checkpoint(self, block: Callable[..., Any], policy: Callable[..., bool], saves_memory: bool) -> Any:
        """`jax.checkpoint`, for a block outside a loop."""
        return jax.checkpoint(block, policy=policy)

    def product(self, equation: str, left: jax.Array, right: jax.Array) -> jax.Array:
        """`jnp.einsum` of two arrays of one dtype."""
        return jnp.einsum(equation, left, right)

    def product_by_head(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        """`[batch, length, in]` and `[heads, in, head_dim]` to `[batch, length, heads, head_dim]`."""
        return self.product("btd,ndh->btnh", x, kernel)

    def vocabulary_product(self, embedding: jax.Array, hidden: jax.Array, *, is_split: bool = False) -> jax.Array:
        """`[vocabulary, hidden]` and `[rows, hidden]` to float32 `[vocabulary, rows]`, for a decoding step.

        `is_split` says that the vocabulary is split over devices.
        """
        return jnp.einsum("vd,bd->vb", embedding.astype(hidden.dtype), hidden, preferred_element_type=jnp.float32)

    def by_query_blocks(self, attend: Callable[..., jax.Array], *queries: jax.Array) -> jax.Array:
        """`attend(*queries)` for arrays of `[batch, length, ...]`, holding one block's scores at a time."""
        length, size = queries[0].shape[1], self.query_block

        def blocks(array: jax.Array) -> jax.Array:
            padded = jnp.pad(array, [(0, 0), (0, -length % size), *[(0, 0)] * (array.ndim - 2)], mode="edge")
            return padded.reshape(len(array), -1, size, *array.shape[2:]).swapaxes(0, 1)

        results = jax.lax.map(jax.checkpoint(lambda block: attend(*block)), tuple(map(blocks, queries)))
        return results.swapaxes(0, 1).reshape(len(queries[0]), -1, results.shape[-1])[:, :length]

    def fused_attention(
        self, architecture: Architecture, query: jax.Array, key: jax.Array, value: jax.Array, mask: jax.Array
    ) -> jax.Array | None:
        """A block of queries' attention in one kernel, or None where the device has no such kernel.

        Of JAX's kernels for a GPU, Pallas's takes no shared prefix, and cuDNN's has no interpret mode to test it in.
        """
        return None

    def materialised(self, function: Callable[[], Any], unknown: jax.Array) -> Any:
        """`function()`, computed once however often it is read. `unknown` is any array that is not a constant."""
        return function()

    def not_before(self, x: jax.Array, weight: jax.Array) -> jax.Array:
        """Returns the int8 weight. An override keeps XLA from widening it before `x` has been computed."""
        return weight

    def weight_gradients_first(self, x: jax.Array, weights: Any) -> tuple[jax.Array, Any]:
        """Returns its arguments. An override makes the gradient of `x` wait for those of `weights`."""
        return x, weights

    def low_rank_product(self, x: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
        """`[tokens, in]`, `[in, rank]` and `[rank, out]` to `[tokens, out]`."""
        return kept(x @ a) @ b

    def narrow_product(self, matrix: jax.Array, x: jax.Array) -> jax.Array:
        """`[out, in]` and `[tokens, in]` to `[tokens, out]`, for as few tokens as a decoding step has."""
        return x @ matrix.T

    def integer_product(self, matrix: jax.Array, x: jax.Array) -> jax.Array:
        """int8 `[out, in]` and `[tokens, in]` to int32 `[out, tokens]`."""
        return jnp.einsum("oi,ti->ot", matrix, x, preferred_element_type=jnp.int32)


def kept(array: jax.Array) -> jax.Array:
    """Marks an array that `Decoder.policy` keeps for the backward pass. The rest is cheaper to compute again."""
    return checkpoint_name(array, KEPT)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def wide_product(equation: str, left: jax.Array, right: jax.Array) -> jax.Array:
    """An einsum with a float32 result. The gradient's products take bfloat16 too, where JAX's own would not.

    The equation needs its `->`, and each index in at least two of its three terms.
    """
    return jnp.einsum(equation, left, right, preferred_element_type=jnp.float32)


def _wide_backward(equation: str, saved: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    left, right = saved
    first, second, result = re.split(",|->", equation)
    gradient = gradient.astype(left.dtype)
    of_left = wide_product(f"{result},{second}->{first}", gradient, right)
    of_right = wide_product(f"{first},{result}->{second}", left, gradient)
    return of_left.astype(left.dtype), of_right.astype(right.dtype)


wide_product.defvjp(lambda equation, *sides: (wide_product(equation, *sides), sides), _wide_backward)
