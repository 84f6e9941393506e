"""Attention, from the queries' products with the keys to the heads' joined results."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gemma_keras.data.packing import SHARED
from gemma_keras.model.families import Architecture, Rope, soft_cap
from gemma_keras.model.kernels import Kernels

KeysValues = tuple[jax.Array, jax.Array]  # Each [batch, keys, key_value_heads, head_dim].
_SHORTEST_HALVED = 256


class Rotation(NamedTuple):
    """The rotary embedding of each token, for each half of a head."""

    cos: jax.Array
    sin: jax.Array


class Mask(NamedTuple):
    """A causal mask as structure. A token attends to earlier ones of its own segment and of the shared prefix.

    Attributes:
        segment_ids: `[batch, length]`, with `SHARED` for the prefix.
        is_token: `[batch, length]`, false for padding.
    """

    segment_ids: jax.Array
    is_token: jax.Array

    def dense(self) -> jax.Array:
        """`[batch, length, length]`: whether each query attends to each key."""
        index, keys = jnp.arange(self.segment_ids.shape[1]), self.segment_ids[:, None, :]
        same = (keys == self.segment_ids[:, :, None]) | (keys == SHARED)
        return (index[:, None] >= index) & self.is_token[:, None, :] & same


class View(NamedTuple):
    """The dense mask and the rotation that all blocks of one kind share."""

    mask: jax.Array
    rotation: Rotation


def view(window: int | None, rope: Rope, positions: jax.Array, mask: jax.Array, key_positions: jax.Array) -> View:
    # Windows count by position, not by place in the row.
    near = mask if window is None else mask & (positions[:, :, None] - key_positions[:, None, :] < window)
    exponents = np.arange(0, rope.head_dim, 2)
    frequencies = np.where(exponents < rope.rotary_dim, rope.wavelength ** (-exponents / rope.head_dim), 0)
    angles = positions[:, :, None, None, None].astype(jnp.float32) * (frequencies / rope.scaling).astype(np.float32)
    shape = (*positions.shape, key_positions.shape[1])
    rotation = Rotation(jnp.cos(angles), jnp.sin(angles) * jnp.array([[-1.0], [1.0]]))
    return View(jnp.broadcast_to(near, shape), rotation)


def rotate(x: jax.Array, rotation: Rotation) -> jax.Array:
    # With the halves on an axis of their own, swapping them is a flip, and XLA fuses it all into one loop.
    halves = x.reshape(*x.shape[:-1], 2, -1)
    return (halves * rotation.cos + jnp.flip(halves, -2) * rotation.sin).astype(x.dtype).reshape(x.shape)


def attend(
    architecture: Architecture, query: jax.Array, own: KeysValues, shared: KeysValues | None, mask: jax.Array
) -> jax.Array:
    """`[batch, length, heads, head_dim]` queries to `[batch, length, heads * head_dim]`."""
    scores = _scores(query, own[0])
    if shared is None:
        return _mix(_probs(architecture, scores, mask, query.dtype), own[1])
    grouped = query.reshape(*query.shape[:2], own[0].shape[2], -1, query.shape[-1])
    first = jnp.einsum("btkgh,skh->bktgs", grouped, shared[0][0], preferred_element_type=jnp.float32)
    probs = _probs(architecture, jnp.concatenate([first, scores], axis=-1), mask, query.dtype)
    split = first.shape[-1]
    result = _mix(probs[..., split:], own[1])
    return result + jnp.einsum("bktgs,skh->btkgh", probs[..., :split], shared[1][0]).reshape(result.shape)


def attend_causally(
    kernels: Kernels,
    architecture: Architecture,
    make_query: Callable[..., jax.Array],
    parts: tuple[Any, ...],
    own: KeysValues,
    mask: jax.Array,
) -> jax.Array:
    """Attention within each row. Its first half attends to that half only, which spares a quarter of the work.

    The queries are `make_query(*parts)`. The backward pass needs the parts anyway, and makes the queries again.
    """
    length = mask.shape[1]
    spans = [(0, length)] if length < _SHORTEST_HALVED else [(0, length // 2), (length // 2, length)]

    def all_scores(*arguments: jax.Array) -> list[jax.Array]:
        query, key = make_query(*arguments[:-1]), arguments[-1]
        return [_scores(query[:, start:end], key[:, :end]) for start, end in spans]

    results = [
        _mix(_probs(architecture, scores, mask[:, start:end, :end], own[1].dtype), own[1][:, :end])
        for scores, (start, end) in zip(kernels.recomputed(all_scores, *parts, own[0]), spans, strict=True)
    ]
    return jnp.concatenate(results, axis=1)


def _scores(query: jax.Array, key: jax.Array) -> jax.Array:
    grouped = query.reshape(*query.shape[:2], key.shape[2], -1, query.shape[-1])
    return jnp.einsum("btkgh,bskh->bktgs", grouped, key, preferred_element_type=jnp.float32)


def _probs(architecture: Architecture, scores: jax.Array, mask: jax.Array, dtype: jnp.dtype) -> jax.Array:
    scores = soft_cap(scores * architecture.query_scale, architecture.attention_cap)
    return jax.nn.softmax(jnp.where(mask[:, None, :, None, :], scores, -1e30)).astype(dtype)


def _mix(probs: jax.Array, value: jax.Array) -> jax.Array:
    result = jnp.einsum("bktgs,bskh->btkgh", probs, value)
    return result.reshape(*result.shape[:2], -1)
