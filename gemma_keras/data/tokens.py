"""Tokenised pairs in memory, as flat arrays."""

import dataclasses
import hashlib
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import numpy as np
import tensorflow as tf

from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.encoder import Encoder

# A batch tokenises each distinct word once, so larger ones are faster.
_CHARACTERS_A_BATCH = 2_000_000
_PAIRS_A_BATCH = 16_384


@dataclasses.dataclass(frozen=True)
class Tokens:
    """Pair `i` is `ids[offsets[i] : offsets[i + 1]]`, and `mask` is not 0 on its target."""

    ids: np.ndarray
    mask: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_lengths(cls, ids: np.ndarray, mask: np.ndarray, lengths: np.ndarray) -> Self:
        return cls(
            np.asarray(ids, np.int32), np.asarray(mask), np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        )

    @classmethod
    def join(cls, parts: Sequence["Tokens"]) -> Self:
        columns = zip(*((part.ids, part.mask, part.lengths) for part in parts), strict=True)
        return cls.from_lengths(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def select(self, indices: np.ndarray) -> Self:
        lengths = self.lengths[indices]
        places = np.repeat(self.offsets[indices] - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
        return self.from_lengths(self.ids[places], self.mask[places], lengths)

    def shared_length(self) -> int:
        """How many tokens every prompt begins with. A prompt's last is never one: it predicts that pair's target."""
        starts, shortest = self.offsets[:-1], int(self.lengths.min())
        for place in range(shortest - 1):
            if self.mask[starts + place + 1].any() or (self.ids[starts + place] != self.ids[place]).any():
                return place
        return max(shortest - 2, 0)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for array in (self.offsets, self.ids, self.mask):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def tokenise(
    pairs: Iterable[Pair], encoder: Encoder, render: Callable[[Pair], str] = operator.attrgetter("source")
) -> Iterator[tuple[list[Pair], Tokens]]:
    """Streams batches of pairs with their tokens, in order. `render` gives what stands for a source in its prompt."""
    waiting: list[list[Pair]] = []

    def texts() -> Iterator[tuple[tf.Tensor, ...]]:
        for batch in _batches(pairs):
            waiting.append(batch)
            prefixes = {key: encoder.template.prefix_for(Pair("", "", "", *key)) for key in {p[3:5] for p in batch}}
            columns = (list(map(render, batch)), [p.target for p in batch], [prefixes[p[3:5]] for p in batch])
            yield tuple(tf.constant(column) for column in columns)

    def encode(sources: tf.Tensor, targets: tf.Tensor, prefixes: tf.Tensor) -> tuple[tf.Tensor, ...]:
        tokens, mask = encoder.pairs(sources, targets, prefixes)
        return tokens.values, mask.values, tokens.row_lengths()

    batches = tf.data.Dataset.from_generator(texts, output_signature=(tf.TensorSpec([None], tf.string),) * 3)
    for arrays in batches.map(
        tf.autograph.experimental.do_not_convert(encode), num_parallel_calls=2
    ).as_numpy_iterator():
        yield waiting.pop(0), Tokens.from_lengths(*arrays)


def _batches(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    batch, characters = [], 0
    for pair in pairs:
        batch.append(pair)
        characters += len(pair.source) + len(pair.target)
        if characters >= _CHARACTERS_A_BATCH or len(batch) == _PAIRS_A_BATCH:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
