"""Blocks of one shape as a loop, whose body is compiled once however many there are.

`jax.lax.scan` wants its inputs stacked, but each block's weights are arrays of their own, and a stacked copy would
double their memory. So only small arrays and gradients are stacked, and each turn picks one block's large arrays.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

_LARGEST_USUAL_RANK = 64


def loop(
    block: Callable[[jax.Array, Any], jax.Array], x: jax.Array, inputs: Sequence[Any], policy: Callable[..., bool]
) -> jax.Array:
    """`for each in inputs: x = block(x, each)`. `policy` says what the backward pass keeps, as in `jax.checkpoint`.

    The gradient of a pick would add zeros to all the other blocks' gradients. So a block's values arrive as constants,
    and their gradients leave through stacked slots that hold no values.
    """
    structure = jax.tree.structure(inputs[0])
    columns = list(zip(*map(jax.tree.leaves, inputs), strict=True))  # Each holds one array of every block.
    constants = jax.lax.stop_gradient(columns)
    stacked = [jnp.stack(column) if _is_small(column[0]) else None for column in constants]
    large = list(zip(*(column for column in constants if not _is_small(column[0])), strict=True))

    def turn(x: jax.Array, own: tuple[jax.Array, list[jax.Array | None], list[jax.Array]]) -> tuple[jax.Array, None]:
        index, small, slots = own
        picked = iter(_pick(index, large))
        arrays = (next(picked) if array is None else array for array in small)
        return block(x, jax.tree.unflatten(structure, map(_with_gradient_to, slots, arrays))), None

    indices = _hidden_indices(x, len(inputs))
    each = jnp.arange(len(inputs)), stacked, [_gradient_slots(indices, *column) for column in columns]
    return jax.lax.scan(jax.checkpoint(turn, policy=policy, prevent_cse=False), x, each)[0]


def _is_small(array: jax.Array) -> bool:
    """Whether it is a vector, or a matrix as narrow as an adapter. Stacking those is quicker to compile."""
    return array.ndim < 2 or (array.ndim == 2 and min(array.shape) <= _LARGEST_USUAL_RANK)


@jax.jit
def _pick(index: jax.Array, choices: list[Any]) -> Any:
    return jax.lax.switch(index, [functools.partial(lambda choice: choice, choice) for choice in choices])


def _hidden_indices(x: jax.Array, count: int) -> list[jax.Array]:
    """`range(count)`, hidden from XLA, which with constants would compile the optimizer anew for each block.

    There are three equal branches because XLA can turn a choice between two into a plain select.
    """
    unknown = jnp.isnan(x[(0,) * x.ndim]).astype(jnp.int32)
    return jax.lax.switch(unknown, [lambda: [jnp.uint32(index) for index in range(count)]] * 3)


@jax.custom_vjp
def _gradient_slots(indices: list[jax.Array], *arrays: jax.Array) -> jax.Array:
    """Stands for `jnp.stack(arrays)` in the gradient. Its value is never read, so it takes no memory."""
    return jnp.zeros((len(arrays), *arrays[0].shape), arrays[0].dtype)


def _unstack(indices: list[jax.Array], gradient: jax.Array) -> tuple[jax.Array | None, ...]:
    return None, *(jax.lax.dynamic_index_in_dim(gradient, index, keepdims=False) for index in indices)


@jax.custom_jvp
def _with_gradient_to(slot: jax.Array, value: jax.Array) -> jax.Array:
    """`value`, whose gradient goes to `slot`."""
    return value


_gradient_slots.defvjp(lambda indices, *arrays: (_gradient_slots(indices, *arrays), indices), _unstack)
_with_gradient_to.defjvp(lambda primals, tangents: (primals[1], tangents[0]))
