"""Kernels for XLA on a CPU. Each one steers a compiler that would otherwise choose a wasteful way."""

import functools
import os
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from gemma_keras.model.head import Tiles
from gemma_keras.model.kernels import processor
from gemma_keras.model.kernels.reference import DecodingSizes, Kernels, Work, kept, wide_product

_FEW_TOKENS, _WEIGHTS_A_THREAD = 8, 2**20
# More threads than these only wait for the memory.
_MOST_THREADS = 8


class CpuKernels(Kernels):
    accelerated = False
    head_tiles = Tiles(columns=1024, tokens=768, step=32)  # A block of logits and its embeddings stay in the cache.
    decoding = DecodingSizes(rows=64, pack=128, keys=32, slots_a_row=192, steps=1, screens=True)
    query_block = 128
    # The default schedule holds a third more memory, and is no faster.
    training_compiler_options: ClassVar = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}

    def default_dtype(self, work: Work) -> str:
        return "float32"

    def decoding_dtype(self, dtype: str) -> str:
        """With few rows, a step in bfloat16 is slower even on a processor that trains faster in it."""
        return "float32"

    def loops(self, depth: int, saves_memory: bool) -> bool:
        """Outside a loop, XLA would do all that the backward pass recomputes early, and hold it all at once."""
        return saves_memory or super().loops(depth, saves_memory)

    def checkpoint(self, block: Callable[..., Any], policy: Callable[..., bool], saves_memory: bool) -> Any:
        return functools.partial(_recomputed, block) if saves_memory else super().checkpoint(block, policy, False)

    def product(self, equation: str, left: jax.Array, right: jax.Array) -> jax.Array:
        """XLA uses the processor's bfloat16 instructions only for a product whose result is float32."""
        return wide_product(equation, left, right).astype(left.dtype)

    def weight_gradients_first(self, x: jax.Array, weights: Any) -> tuple[jax.Array, Any]:
        """XLA would leave every weight's gradient to the end, and hold each block's activations until then."""
        return _weight_gradients_first(x, weights)

    def low_rank_product(self, x: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
        return _low_rank_product(x, a, b)

    def narrow_product(self, matrix: jax.Array, x: jax.Array) -> jax.Array:
        """XLA repacks a product's right side each time, so the weights go on the left. The barrier keeps them there."""
        return jax.lax.optimization_barrier(self.product("oi,ti->ot", matrix, x)).T

    def integer_product(self, matrix: jax.Array, x: jax.Array) -> jax.Array:
        """With AVX2 alone, XLA's own product for a few tokens is far slower than the memory that it reads.

        A reduction with one result for each token is not. Each such loop has one thread, so the rows are shared out.
        Where the processor has VNNI's int8 instructions, XLA's product is the faster.
        """
        if not 2 <= len(x) <= _FEW_TOKENS or not _has_avx2_without_vnni():
            return super().integer_product(matrix, x)
        wide = self.materialised(lambda: x.astype(jnp.int32), x)
        threads = max(min(_cores(), matrix.size // _WEIGHTS_A_THREAD), 1)
        return jnp.concatenate([_row_sums(rows, wide) for rows in jnp.array_split(matrix, threads)])

    def materialised(self, function: Callable[[], Any], unknown: jax.Array) -> Any:
        """XLA would redo cheap-looking work inside every loop that reads it, but it fuses nothing out of a branch."""
        return jax.lax.cond(unknown[(0,) * unknown.ndim] > 0, function, function)

    def not_before(self, x: jax.Array, weight: jax.Array) -> jax.Array:
        """XLA would widen every block's weights at the start of the step."""
        return jnp.where(jnp.isnan(x[(0,) * x.ndim]), 0, weight)


_product, _materialised = CpuKernels().product, CpuKernels().materialised


def _has_avx2_without_vnni() -> bool:
    return processor.has_any("avx2") and not processor.has_any("avx512_vnni", "avx_vnni")


def _cores() -> int:
    return min(os.cpu_count() or 1, _MOST_THREADS)


def _row_sums(matrix: jax.Array, x: jax.Array) -> jax.Array:
    """`matrix @ x.T` in int32, as one loop that reads each weight once."""
    terms = [matrix.astype(jnp.int32) * token for token in x]
    sums = jax.lax.reduce(terms, [0] * len(terms), functools.partial(jax.tree.map, jnp.add), [1])
    return jnp.stack(sums, axis=1)


def _after(earlier: Any, x: jax.Array) -> jax.Array:
    """`x` plus a zero that is known only once the `earlier` arrays are."""
    first = jnp.asarray(sum(array[(0,) * array.ndim] for array in jax.tree.leaves(earlier)))
    # Unless it is stored, every reader computes it anew, back through all the blocks, and keeps their arrays alive.
    return x + _materialised(lambda: 0 * first, first).astype(x.dtype)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recomputed(block: Callable[..., Any], x: jax.Array, *others: Any) -> Any:
    """XLA drops the barrier of `jax.checkpoint`. This second pass waits for the gradient of the block's result."""
    return block(x, *others)


def _recompute(block: Callable[..., Any], arguments: Any, gradients: Any) -> Any:
    x, *others = arguments
    return jax.vjp(block, _after(gradients[0], x), *others)[1](gradients)


@jax.custom_vjp
def _weight_gradients_first(x: jax.Array, weights: Any) -> tuple[jax.Array, Any]:
    return x, weights


@jax.custom_vjp
def _low_rank_product(x: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    """Its gradient transposes only arrays as narrow as the rank. JAX's own transposes one as wide as the layer."""
    return _product("tr,ro->to", _product("td,dr->tr", x, a), b)


def _low_rank_forward(x: jax.Array, a: jax.Array, b: jax.Array) -> tuple[jax.Array, Any]:
    narrow = kept(_product("rd,td->rt", a.T, x))
    return _product("tr,ro->to", narrow.T, b), (x, a, b, narrow)


def _low_rank_backward(saved: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    x, a, b, narrow = saved
    of_narrow = _product("ro,to->rt", b, gradient)
    of_a, of_b = _product("rt,td->rd", of_narrow, x).T, _product("rt,to->ro", narrow, gradient)
    return _product("tr,rd->td", of_narrow.T, a.T), of_a, of_b


def _ordered_gradients(_: None, gradients: tuple[jax.Array, Any]) -> tuple[jax.Array, Any]:
    of_x, of_weights = gradients
    return _after(of_weights, of_x), of_weights


_weight_gradients_first.defvjp(lambda *both: (both, None), _ordered_gradients)
_recomputed.defvjp(lambda block, *arguments: (block(*arguments), arguments), _recompute)
_low_rank_product.defvjp(_low_rank_forward, _low_rank_backward)
