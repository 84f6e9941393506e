"""The cache loop: rows of text that grow a token at a time, each at its own position.

The loop runs in Python, and compiled shapes are powers of two. So a finished row stops costing work as soon as the
rest fit in a smaller shape, and few shapes are ever compiled.
"""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from gemma_keras.model.attention import KeysValues
from gemma_keras.model.decoder import Cache, Decoder, Weights
from gemma_keras.model.families import soft_cap

Stores = list[KeysValues | None]
_FEWEST_ROWS, _SMALLEST_STORE, _PREFILL_TOKENS, _WORDS_A_GROUP = 4, 32, 256, 128


def bucket(size: int, least: int) -> int:
    return max(least, 1 << (int(size) - 1).bit_length())


def bytes_a_token(decoder: Decoder) -> int:
    own = (block for block in decoder.architecture.blocks if block.keys_from is None)
    return sum(2 * block.key_value_heads * block.rope.head_dim for block in own) * jnp.dtype(decoder.dtype).itemsize


@dataclasses.dataclass(frozen=True)
class Prefix:
    """The tokens that all prompts begin with, computed once. `stores` has room for `capacity` of them."""

    decoder: Decoder
    weights: Weights
    length: int
    capacity: int
    stores: Stores

    @classmethod
    def compute(cls, decoder: Decoder, weights: Weights, tokens: Sequence[int]) -> "Prefix":
        capacity = bucket(len(tokens), 16)
        nothing = cls(decoder, weights, 0, capacity, _empty(decoder, 1, capacity))
        return cls(decoder, weights, len(tokens), capacity, nothing.prefill([tokens], 1, capacity))

    def run(
        self, tokens: np.ndarray, places: np.ndarray, mask: np.ndarray, own: Stores | None
    ) -> tuple[jax.Array, Stores]:
        """The decoder pass on tokens that follow this prefix. `places` count from its end; `mask` leaves it out."""
        rows, length = tokens.shape
        key_places = places if own is None else np.broadcast_to(np.arange(mask.shape[2]), (rows, mask.shape[2]))
        first = np.broadcast_to(np.arange(self.capacity), (rows, self.capacity))
        sees_first = np.broadcast_to((first < self.length)[:, None], (rows, length, self.capacity))
        key_positions = np.concatenate([first, key_places + self.length], axis=1, dtype=np.int32)
        cache = Cache(self.stores, own, None if own is None else places, key_positions)
        return self.decoder(self.weights, tokens, places + self.length, np.concatenate([sees_first, mask], 2), cache)

    def prefill(self, prompts: Sequence[Sequence[int]], rows: int, capacity: int) -> Stores:
        """A store with a row for each prompt. They are packed as in training, so no work goes into padding."""
        stores = _empty(self.decoder, rows, capacity)
        width = bucket(max(map(len, prompts)), _PREFILL_TOKENS)
        packs: list[list[tuple[int, int, int]]] = [[]]
        for row, prompt in enumerate(prompts):
            if len(packs[-1]) + len(prompt) > width:
                packs.append([])
            packs[-1] += [(token, row, place) for place, token in enumerate(prompt)]
        for pack in filter(None, packs):
            tokens, owners, places = np.array(pack + [(0, rows, 0)] * (width - len(pack)), np.int32).T
            mask = (owners[:, None] == owners) & (places[:, None] >= places)
            _, new = self.run(tokens[None], places[None], mask[None], None)
            stores = [old and _scatter(old, part, owners, places) for old, part in zip(stores, new, strict=True)]
        return stores


class DecodeBatch:
    """Prompts being continued. Each call of `step` says which rows go on, and with which token."""

    def __init__(self, prefix: Prefix, prompts: Sequence[Sequence[int]]) -> None:
        self._prefix = prefix
        # A prompt's last token is left for the first step, so that prefilling needs no logits.
        self._last = np.array([prompt[-1] for prompt in prompts], np.int32)
        known = [prompt[prefix.length : -1] for prompt in prompts]
        self._places = np.array([len(tokens) for tokens in known], np.int32)
        self._size = bucket(len(prompts), _FEWEST_ROWS)
        self._capacity = bucket(2 * self._places.max() + 1, _SMALLEST_STORE)
        self._slots = np.arange(len(prompts))
        self._stores = prefix.prefill(known, self._size, self._capacity)

    def step(
        self, parents: np.ndarray, tokens: np.ndarray | None, count: int, *, normalise: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The `count` likeliest next tokens of each new row, best first: `[rows, count]` scores and ids.

        New row `i` is row `parents[i]` of the step before (at first: that prompt, with `tokens` None) and
        `tokens[i]`. Scores are logits, or log-probabilities with `normalise`.
        """
        decoder, weights = self._prefix.decoder, self._prefix.weights
        slots, places = self._slots[parents], self._places[parents]
        size, capacity = bucket(len(slots), _FEWEST_ROWS), bucket(places.max() + 1, self._capacity)
        if (size, capacity) != (self._size, self._capacity) or len(np.unique(slots)) < len(slots):
            chosen = np.pad(slots, (0, size - len(slots))).astype(np.int32)
            for index, store in enumerate(self._stores):
                self._stores[index] = store and _select(decoder, store, chosen, capacity)
            slots, self._size, self._capacity = np.arange(len(slots)), size, capacity

        all_tokens, all_places = np.zeros((2, size, 1), np.int32)
        all_tokens[slots, 0], all_places[slots, 0] = self._last[parents] if tokens is None else tokens, places
        mask = np.arange(capacity) <= all_places[:, :, None]
        hidden, self._stores = self._prefix.run(all_tokens, all_places, mask, self._stores)
        self._slots, self._places = slots, places + 1
        scores, ids = _likeliest(decoder, weights["embedding"], hidden, count, normalise)
        return np.asarray(scores)[slots], np.asarray(ids)[slots]


def _empty(decoder: Decoder, rows: int, capacity: int) -> Stores:
    return [
        _zeros(decoder, (rows, capacity, block.key_value_heads, block.rope.head_dim))
        if block.keys_from is None
        else None
        for block in decoder.architecture.blocks
    ]


@functools.partial(jax.jit, static_argnums=(0, 1))
def _zeros(decoder: Decoder, shape: tuple[int, ...]) -> KeysValues:
    zeros = decoder.placement.by_rows_and_heads(jnp.zeros(shape, decoder.dtype))
    return zeros, zeros


@functools.partial(jax.jit, donate_argnums=0)
def _scatter(store: KeysValues, new: KeysValues, rows: jax.Array, places: jax.Array) -> KeysValues:
    return jax.tree.map(lambda old, part: old.at[rows, places].set(part[0], mode="drop"), store, new)


@functools.partial(jax.jit, static_argnums=(0, 3))
def _select(decoder: Decoder, store: KeysValues, rows: jax.Array, capacity: int) -> KeysValues:
    def select(old: jax.Array) -> jax.Array:
        grown = jnp.pad(old[rows], ((0, 0), (0, capacity - old.shape[1]), (0, 0), (0, 0)))
        return decoder.placement.by_rows_and_heads(grown)

    return jax.tree.map(select, store)


@functools.partial(jax.jit, static_argnums=(0, 3, 4))
def _likeliest(
    decoder: Decoder, embedding: jax.Array, hidden: jax.Array, count: int, normalise: bool
) -> tuple[jax.Array, jax.Array]:
    # Words first: with few rows, XLA's product is twice as fast this way round.
    logits = jnp.einsum("vd,bd->vb", embedding.astype(hidden.dtype), hidden[:, 0], preferred_element_type=jnp.float32)
    words, rows = logits.shape
    count, cap = min(count, words), decoder.architecture.logit_cap
    if words % _WORDS_A_GROUP or words // _WORDS_A_GROUP < count:
        scores, ids = jax.lax.top_k(logits.T, count)
    else:
        # The best words lie in the groups with the best maxima, and a maximum is far cheaper than a search.
        grouped = logits.reshape(-1, _WORDS_A_GROUP, rows)
        groups = jnp.sort(jax.lax.top_k(grouped.max(axis=1).T, count)[1])
        scores, within = jax.lax.top_k(grouped[groups, :, jnp.arange(rows)[:, None]].reshape(rows, -1), count)
        ids = jnp.take_along_axis(groups, within // _WORDS_A_GROUP, axis=1) * _WORDS_A_GROUP + within % _WORDS_A_GROUP
    scores = soft_cap(scores, cap)
    if normalise:
        best = scores[:, 0]
        scores -= (best + jnp.log(jnp.exp(soft_cap(logits, cap) - best).sum(axis=0)))[:, None]
    return decoder.placement.replicated((scores, ids))
