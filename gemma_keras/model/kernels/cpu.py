"""Kernels for XLA on a CPU. Most of them force an order of work on a compiler that would choose a wasteful one."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from gemma_keras.model.head import Tiles
from gemma_keras.model.kernels.reference import DecodingSizes, Kernels


def _materialised(function: Callable[[], Any], unknown: jax.Array) -> Any:
    """XLA would redo cheap-looking work inside every loop that reads it, but it fuses nothing out of a branch."""
    return jax.lax.cond(unknown[(0,) * unknown.ndim] > 0, function, function)


def _after(earlier: list[jax.Array], x: Any) -> Any:
    """`x` plus a zero that is known only once the `earlier` arrays are."""
    first = jnp.asarray(sum(array[(0,) * array.ndim] for array in earlier))
    # Unless it is stored, every reader computes it anew, back through all the blocks, and keeps their arrays alive.
    zero = _materialised(lambda: 0 * first, first)
    return jax.tree.map(lambda leaf: leaf + jnp.asarray(zero, leaf.dtype), x)


def _not_before(x: jax.Array, weights: Any) -> Any:
    """XLA would gather or widen every block's weights at the start of the step."""
    broken = jnp.isnan(x[(0,) * x.ndim])
    return jax.tree.map(lambda weight: jnp.where(broken, 0, weight), weights)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recomputed(function: Callable[..., Any], x: Any, *others: Any) -> Any:
    """XLA drops the barrier of `jax.checkpoint` and runs all second passes early. This one waits for its gradient."""
    return function(x, *others)


def _recompute(function: Callable[..., Any], arguments: Any, gradients: Any) -> Any:
    x, *others = arguments
    return jax.vjp(function, _after(jax.tree.leaves(gradients)[:1], x), *others)[1](gradients)


@jax.custom_jvp
def _stored_sum(a: jax.Array, b: jax.Array) -> jax.Array:
    return _materialised(lambda: a + b, b)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _int8_product(product: Callable[..., jax.Array], x: jax.Array, kernel: jax.Array) -> jax.Array:
    return product(x, _not_before(x, kernel).astype(x.dtype))


def _widen_again(product: Callable[..., jax.Array], saved: Any, gradient: jax.Array) -> tuple[jax.Array, None]:
    x, kernel = saved
    widened = _not_before(gradient, kernel).astype(x.dtype)
    return jax.linear_transpose(lambda x: product(x, widened), x)(gradient)[0], None


@jax.custom_vjp
def _weight_gradients_first(x: jax.Array, weights: Any) -> tuple[jax.Array, Any]:
    """XLA would leave every weight's gradient to the end, and hold each block's activations until then."""
    return x, weights


def _wait_for_weights(_: None, gradients: tuple[jax.Array, Any]) -> tuple[jax.Array, Any]:
    of_x, of_weights = gradients
    return _after(jax.tree.leaves(of_weights), of_x), of_weights


@jax.custom_vjp
def _low_rank_product(x: jax.Array, a: jax.Array, b: jax.Array) -> jax.Array:
    """Its gradient transposes only arrays as narrow as the rank. JAX's own transposes one as wide as the layer."""
    return x @ a @ b


def _low_rank_forward(x: jax.Array, a: jax.Array, b: jax.Array) -> tuple[jax.Array, Any]:
    narrow = jnp.einsum("rd,td->rt", a.T, x)
    return narrow.T @ b, (x, a, b, narrow)


def _low_rank_backward(saved: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    x, a, b, narrow = saved
    of_narrow = jnp.einsum("ro,to->rt", b, gradient)
    return of_narrow.T @ a.T, (of_narrow @ x).T, narrow @ gradient


def _narrow_product(matrix: jax.Array, x: jax.Array) -> jax.Array:
    """XLA repacks a product's right side each time, so the weights go on the left. The barrier keeps them there."""
    return jax.lax.optimization_barrier(matrix @ x.T).T


_recomputed.defvjp(lambda function, *arguments: (function(*arguments), arguments), _recompute)
_stored_sum.defjvp(lambda terms, tangents: (_stored_sum(*terms), tangents[0] + tangents[1]))
_int8_product.defvjp(lambda product, x, kernel: (_int8_product(product, x, kernel), (x, kernel)), _widen_again)
_weight_gradients_first.defvjp(lambda x, weights: ((x, weights), None), _wait_for_weights)
_low_rank_product.defvjp(_low_rank_forward, _low_rank_backward)


class CpuKernels(Kernels):
    accelerated = False
    default_dtype = "float32"
    head_tiles = Tiles(columns=1024, tokens=768, step=32)  # A block of logits and its embeddings stay in the cache.
    decoding = DecodingSizes(rows=64, pack=128, keys=32, slots_a_row=192, steps=1, screens=True)
    query_block, matrix_size = 128, 1024
    # The default schedule holds a third more memory, and is no faster.
    training_compiler_options: ClassVar = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}

    recomputed = staticmethod(_recomputed)
    materialised = staticmethod(_materialised)
    stored_sum = staticmethod(_stored_sum)
    not_before = staticmethod(_not_before)
    weight_gradients_first = staticmethod(_weight_gradients_first)
    low_rank_product = staticmethod(_low_rank_product)
    narrow_product = staticmethod(_narrow_product)
    int8_product = staticmethod(_int8_product)
