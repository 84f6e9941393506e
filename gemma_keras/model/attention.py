"""Attention, from the queries' products with the keys to the heads' joined results."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gemma_keras.data.packing import SHARED
from gemma_keras.model.families import Architecture, Rope, soft_cap
from gemma_keras.model.kernels import Kernels, kept, wide_product

KeysValues = tuple[jax.Array, jax.Array]  # Each [batch, keys, key_value_heads, head_dim].
Array = Any  # On the host or on a device.
_SHORTEST_HALVED = 256
_HIDDEN = -1e30  # The score of a masked key.


class Rotation(NamedTuple):
    """The rotary embedding of each token, for each half of a head."""

    cos: jax.Array
    sin: jax.Array


class Mask(NamedTuple):
    """A causal mask, as arrays by token. A token attends to earlier ones of its own segment and of the shared prefix.

    Attributes:
        segment_ids: `[batch, length]`, with `SHARED` for the prefix.
        is_token: `[batch, length]`, false for padding.
    """

    segment_ids: jax.Array
    is_token: jax.Array

    def dense(self) -> jax.Array:
        """`[batch, length, length]`: whether each query attends to each key."""
        return self.rows(jnp.arange(self.segment_ids.shape[1])[None], self.segment_ids)

    def rows(self, places: jax.Array, segment_ids: jax.Array) -> jax.Array:
        """`[batch, queries, length]`, for the queries at these `[batch, queries]` places and in these segments."""
        keys = self.segment_ids[:, None, :]
        same = (keys == segment_ids[:, :, None]) | (keys == SHARED)
        return (places[:, :, None] >= jnp.arange(keys.shape[2])) & self.is_token[:, None, :] & same


class View(NamedTuple):
    """The dense mask and the rotation that all blocks of one kind share, where tokens attend within their row."""

    mask: jax.Array
    rotation: Rotation

    def store(self, _: None, new: KeysValues) -> KeysValues:
        return new

    def attend(self, kernels: Kernels, architecture: Architecture, query: jax.Array, own: KeysValues) -> jax.Array:
        """A row's first half attends to that half only, which spares a quarter of the work."""
        key, value = own
        length = self.mask.shape[1]
        spans = [(0, length)] if length < _SHORTEST_HALVED else _halves(length)
        results = []
        for start, end in spans:
            scores = kept(_scores(query[:, start:end], key[:, :end]))
            scores = _masked(architecture, scores, self.mask[:, start:end, :end])
            results.append(_mixed(kernels, scores, value[:, :end]))
        return jnp.concatenate(results, axis=1)


class LongView(NamedTuple):
    """A `View` for long rows. It never makes the whole dense mask, so memory is linear in their length."""

    mask: Mask
    positions: jax.Array
    window: jax.Array
    rotation: Rotation

    def store(self, _: None, new: KeysValues) -> KeysValues:
        return new

    def attend(self, kernels: Kernels, architecture: Architecture, query: jax.Array, own: KeysValues) -> jax.Array:
        def block(
            end: int, query: jax.Array, places: jax.Array, segments: jax.Array, positions: jax.Array
        ) -> jax.Array:
            mask = self.mask.rows(places, segments) & (positions[:, :, None] - self.positions[:, None, :] < self.window)
            key, value = (array[:, :end] for array in own)
            mask = mask[:, :, :end]
            if (fused := kernels.fused_attention(architecture, query, key, value, mask)) is not None:
                return fused
            return _mixed(kernels, _masked(architecture, _scores(query, key), mask), value)

        length = self.positions.shape[1]
        places = jnp.broadcast_to(jnp.arange(length), self.positions.shape)
        queries = query, places, self.mask.segment_ids, self.positions
        halves = (
            kernels.by_query_blocks(functools.partial(block, end), *(array[:, start:end] for array in queries))
            for start, end in _halves(length)
        )
        return jnp.concatenate(list(halves), axis=1)


class CacheAccess(NamedTuple):
    """Where a pass's tokens go in a KV cache of `[slots, key_value_heads, head_dim]`, and what they read from it.

    Attributes:
        writes: `[batch, length]`, each token's slot. One past the cache's end is not written.
        reads: `[batch, keys]`, the slots that a row's tokens may attend to, their own among them.
        positions: `[batch, keys]`, the position of the token in each of those.
        mask: `[batch, length, keys]`, whether each token attends to each.
        count: how many of the keys any token attends to. A loop over the keys stops there.
    """

    writes: Array
    reads: Array
    positions: Array
    mask: Array
    count: Array


class CachedView(NamedTuple):
    """A `View` for tokens that attend to a KV cache."""

    access: CacheAccess
    rotation: Rotation

    def store(self, kv_cache: KeysValues, new: KeysValues) -> KeysValues:
        return jax.tree.map(lambda old, part: old.at[self.access.writes].set(part, mode="drop"), kv_cache, new)

    def attend(self, kernels: Kernels, architecture: Architecture, query: jax.Array, own: KeysValues) -> jax.Array:
        """Walks the keys in chunks with a running softmax, so that one compiled shape serves every length.

        Where the kernels read all the keys at a time, there is no loop.
        """
        access = self.access
        batch, length, heads, head_dim = query.shape
        keys = access.reads.shape[1]
        size = kernels.keys_at_a_time(batch, length, keys)

        def visit(index: jax.Array | int, carry: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
            largest, total, mixed = carry
            slots = jax.lax.dynamic_slice_in_dim(access.reads, index * size, size, axis=1)
            mask = jax.lax.dynamic_slice_in_dim(access.mask, index * size, size, axis=2)
            key, value = (jnp.take(part, slots, axis=0, mode="clip") for part in own)
            scores = _masked(architecture, _scores(query, key), mask)
            new_largest = jnp.maximum(largest, scores.max(axis=-1, keepdims=True))
            decay, terms = jnp.exp(largest - new_largest), jnp.exp(scores - new_largest)
            part = jnp.einsum("bktgs,bskh->bktgh", terms.astype(value.dtype), value, preferred_element_type=jnp.float32)
            return new_largest, total * decay + terms.sum(axis=-1, keepdims=True), mixed * decay + part

        shape = (batch, own[0].shape[1], length, heads // own[0].shape[1])
        start = jnp.full((*shape, 1), _HIDDEN), jnp.ones((*shape, 1)), jnp.zeros((*shape, head_dim))
        if size == keys:
            _, total, mixed = visit(0, start)
        else:
            _, total, mixed = jax.lax.fori_loop(0, (access.count + size - 1) // size, visit, start)
        return (mixed / total).astype(query.dtype).swapaxes(1, 2).reshape(batch, length, -1)


def view(window: int | None, rope: Rope, positions: jax.Array, mask: jax.Array, key_positions: jax.Array) -> View:
    # Windows count by position, not by place in the row.
    near = mask if window is None else mask & (positions[:, :, None] - key_positions[:, None, :] < window)
    shape = (*positions.shape, key_positions.shape[1])
    return View(jnp.broadcast_to(near, shape), _rotation(rope, positions))


def long_view(window: int | None, rope: Rope, positions: jax.Array, mask: Mask) -> LongView:
    return LongView(mask, positions, jnp.asarray(window or np.iinfo(np.int32).max), _rotation(rope, positions))


def _halves(length: int) -> list[tuple[int, int]]:
    return [(0, length // 2), (length // 2, length)]


def _rotation(rope: Rope, positions: jax.Array) -> Rotation:
    exponents = np.arange(0, rope.head_dim, 2)
    frequencies = np.where(exponents < rope.rotary_dim, rope.wavelength ** (-exponents / rope.head_dim), 0)
    angles = positions[:, :, None, None, None].astype(jnp.float32) * (frequencies / rope.scaling).astype(np.float32)
    return Rotation(jnp.cos(angles), jnp.sin(angles) * jnp.array([[-1.0], [1.0]]))


def rotate(x: jax.Array, rotation: Rotation) -> jax.Array:
    # With the halves on an axis of their own, swapping them is a flip, and XLA fuses it all into one loop.
    halves = x.reshape(*x.shape[:-1], 2, -1)
    return (halves * rotation.cos + jnp.flip(halves, -2) * rotation.sin).astype(x.dtype).reshape(x.shape)


def _scores(query: jax.Array, key: jax.Array) -> jax.Array:
    grouped = query.reshape(*query.shape[:2], key.shape[2], -1, query.shape[-1])
    return wide_product("btkgh,bskh->bktgs", grouped, key)


def _mixed(kernels: Kernels, scores: jax.Array, value: jax.Array) -> jax.Array:
    mixed = kernels.product("bktgs,bskh->btkgh", jax.nn.softmax(scores).astype(value.dtype), value)
    return mixed.reshape(*mixed.shape[:2], -1)


def _masked(architecture: Architecture, scores: jax.Array, mask: jax.Array) -> jax.Array:
    scores = soft_cap(scores * architecture.query_scale, architecture.attention_cap)
    return jnp.where(mask[:, None, :, None, :], scores, _HIDDEN)
