"""The KV cache: one pool of slots, a token each, that all requests draw from and that prompts fill in packs."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from gemma_keras.inference import step
from gemma_keras.inference.requests import Request
from gemma_keras.inference.shapes import TOKENS, bucket, padded
from gemma_keras.model.attention import CacheAccess
from gemma_keras.model.decoder import Decoder, KvCache, Weights

# The parts of a device's memory that a cache may take. They are few, since each size of a cache is compiled apart.
_PARTS = (8, 16, 32, 64)


def room() -> int:
    """The bytes for a new cache. It leaves half of the free memory to the step's own arrays and to a second cache."""
    stats = jax.local_devices()[0].memory_stats() or {}
    limit = stats.get("bytes_limit", 16 << 30)
    # Hosts have to run the same program, and their free memory may differ.
    free = limit - stats.get("bytes_in_use", 0) if jax.process_count() == 1 else limit
    sizes = [limit // part for part in _PARTS]
    return next((size for size in sizes if size <= free / 2), min(sizes))


def bytes_a_slot(decoder: Decoder) -> int:
    own = (block for block in decoder.architecture.blocks if block.keys_from is None)
    return sum(2 * block.key_value_heads * block.rope.head_dim for block in own) * jnp.dtype(decoder.dtype).itemsize


@dataclasses.dataclass
class _Text:
    """Tokens on their way into `slots`. Those before `done` are there, or will be by the time that these are."""

    tokens: Sequence[int]
    slots: np.ndarray
    done: int
    request: Request | None = None


class Pool:
    """The cache's arrays, who holds which slots, and the prompt tokens that have yet to be computed.

    A request takes all its slots when it is admitted. A shared prefix keeps its own until they are needed.
    """

    def __init__(self, decoder: Decoder, weights: Weights, size: int) -> None:
        self._decoder, self._weights, self.size = decoder, weights, size
        self.arrays = _zeros(decoder, size)
        self._free = list(range(size))[::-1]
        self._prefixes: dict[tuple[int, ...], np.ndarray] = {}
        self._held: dict[Request, np.ndarray] = {}
        self._texts = collections.deque[_Text]()

    @property
    def tokens_waiting(self) -> int:
        return sum(len(text.tokens) - text.done for text in self._texts)

    def admit(self, request: Request, columns: int) -> np.ndarray | None:
        """The slots of a request's columns, the first of which are its prompt's; or None if there is no room now."""
        prefix = _prefix(request)
        if prefix not in self._prefixes or len(self._free) < columns - len(prefix):
            self._drop_prefixes(keep={prefix, *map(_prefix, self._held)})
        cached = len(prefix) if prefix in self._prefixes else 0
        if len(self._free) < columns - cached:
            return None
        if prefix not in self._prefixes:
            self._prefixes[prefix] = self._take(len(prefix))
            self._texts.append(_Text(prefix, self._prefixes[prefix], 0))
        self._held[request] = self._take(columns - len(prefix))
        slots = np.concatenate([self._prefixes[prefix], self._held[request]])
        # The last token is left for the first step, so that prefilling needs no logits.
        self._texts.append(_Text(request.prompt[:-1], slots, len(prefix), request))
        return slots

    def release(self, request: Request) -> None:
        self._free += self._held.pop(request)[::-1].tolist()
        self._texts = collections.deque(text for text in self._texts if text.request is not request)

    def prefill(self, size: int) -> list[Request]:
        """Computes the next `size` waiting tokens as one packed row. Returns the requests that can now be stepped."""
        parts, room = [], size
        for text in self._texts:
            end = min(len(text.tokens), text.done + room)
            if end > text.done:
                parts.append((text, end))
                room -= end - text.done
        if parts:
            self.arrays = step.prefill(self._decoder, self._weights, self.arrays, *_pack(parts, size))
        for text, end in parts:
            text.done = end
        whole = list(itertools.takewhile(lambda text: text.done == len(text.tokens), self._texts))
        return [request for request in (self._texts.popleft().request for _ in whole) if request]

    def _take(self, count: int) -> np.ndarray:
        return np.array([self._free.pop() for _ in range(count)], np.int32)

    def _drop_prefixes(self, keep: set[tuple[int, ...]]) -> None:
        for prefix in [prefix for prefix in self._prefixes if prefix not in keep]:
            slots = self._prefixes.pop(prefix)
            self._free += slots.tolist()
            self._texts = collections.deque(text for text in self._texts if text.slots is not slots)


def _prefix(request: Request) -> tuple[int, ...]:
    return tuple(request.prompt[: request.shared])


def _pack(parts: list[tuple[_Text, int]], size: int) -> tuple[np.ndarray, np.ndarray, CacheAccess]:
    """The tokens of each text up to its given end, their positions, and a mask by which each sees its own text."""
    used = np.unique(np.concatenate([text.slots[:end] for text, end in parts]))
    # A full pack also reads what came before it, so a large one has room for that from the start.
    keys = bucket(len(used), max(TOKENS, 2 * size))
    tokens, positions, writes = (
        np.zeros(size, np.int32),
        np.zeros(size, np.int32),
        np.full(size, step.NOWHERE, np.int32),
    )
    key_positions, mask, first = np.zeros(keys, np.int32), np.zeros((size, keys), bool), 0
    for text, end in parts:
        rows, columns = slice(first, first + end - text.done), np.searchsorted(used, text.slots[:end])
        tokens[rows], writes[rows] = text.tokens[text.done : end], text.slots[text.done : end]
        positions[rows], key_positions[columns] = np.arange(text.done, end), np.arange(end)
        mask[rows, columns] = positions[rows, None] >= np.arange(end)
        first = rows.stop
    reads = padded(used, keys)
    access = CacheAccess(writes[None], reads[None], key_positions[None], mask[None], np.int32(len(used)))
    return tokens[None], positions[None], access


@functools.partial(jax.jit, static_argnums=(0, 1))
def _zeros(decoder: Decoder, size: int) -> KvCache:
    def zeros(heads: int, head_dim: int) -> jax.Array:
        return jnp.zeros((size, heads, head_dim), decoder.dtype)

    blocks = decoder.architecture.blocks
    shapes = [(block.key_value_heads, block.rope.head_dim) if block.keys_from is None else None for block in blocks]
    return decoder.placement.by_heads([shape and (zeros(*shape), zeros(*shape)) for shape in shapes])
