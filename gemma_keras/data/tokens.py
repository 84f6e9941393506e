"""Tokenised pairs in memory, as flat arrays."""

import dataclasses
import hashlib
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.encoder import Encoder, Frame
from gemma_keras.data.template import Template

# A batch tokenises each distinct word once, so larger ones are faster.
_CHARACTERS_A_BATCH = 2_000_000
_PAIRS_A_BATCH = 16_384


@dataclasses.dataclass(frozen=True)
class Tokens:
    """Pair `i` is `ids[offsets[i] : offsets[i + 1]]`, and `mask` is not 0 on its target.

    Attributes:
        directions: for each pair, the index of its direction among the template's.
        weights: for each pair, how often it is to be seen in an epoch.
    """

    ids: np.ndarray
    mask: np.ndarray
    offsets: np.ndarray
    directions: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_lengths(
        cls, ids: np.ndarray, mask: np.ndarray, lengths: np.ndarray, directions: ArrayLike = 0, weights: ArrayLike = 1
    ) -> Self:
        offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        labels = np.full(len(lengths), directions, np.int16), np.full(len(lengths), weights, np.float32)
        return cls(np.asarray(ids, np.int32), np.asarray(mask), offsets, *labels)

    @classmethod
    def join(cls, parts: Sequence["Tokens"]) -> Self:
        columns = zip(*((p.ids, p.mask, p.lengths, p.directions, p.weights) for p in parts), strict=True)
        return cls.from_lengths(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def select(self, indices: np.ndarray) -> Self:
        lengths = self.lengths[indices]
        places = np.repeat(self.offsets[indices] - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
        return self.from_lengths(
            self.ids[places], self.mask[places], lengths, self.directions[indices], self.weights[indices]
        )

    def shared_length(self, direction: int = 0) -> int:
        """How many tokens a direction's prompts all begin with. A prompt's last is never one: it predicts a target."""
        chosen = self.directions == direction
        if not chosen.any():
            return 0
        starts, shortest = self.offsets[:-1][chosen], int(self.lengths[chosen].min())
        for place in range(shortest - 1):
            if self.mask[starts + place + 1].any() or (self.ids[starts + place] != self.ids[starts[0] + place]).any():
                return place
        return max(shortest - 2, 0)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        labels = (self.directions, self.weights) if self.directions.any() or (self.weights != 1).any() else ()
        for array in (self.offsets, self.ids, self.mask, *labels):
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
            kinds, places = _kinds(batch)
            frames = (part[places] for part in encoder.stacked(list(map(encoder.template.for_pair, kinds))))
            yield tuple(map(tf.constant, (list(map(render, batch)), [pair.target for pair in batch], *frames)))

    def encode(sources: tf.Tensor, targets: tf.Tensor, *frames: tf.Tensor) -> tuple[tf.Tensor, ...]:
        tokens, mask = encoder.pairs(sources, targets, Frame(*frames))
        return tokens.values, mask.values, tokens.row_lengths()

    text, ids = tf.TensorSpec([None], tf.string), tf.TensorSpec([None, None], tf.int32)
    batches = tf.data.Dataset.from_generator(texts, output_signature=(text, text, ids, text, text, ids))
    for tokens, mask, lengths in batches.map(
        tf.autograph.experimental.do_not_convert(encode), num_parallel_calls=2
    ).as_numpy_iterator():
        batch = waiting.pop(0)
        yield batch, Tokens.from_lengths(tokens, mask, lengths, direction_indices(batch, encoder.template))


def direction_indices(pairs: Sequence[Pair], template: Template) -> np.ndarray:
    """Each pair's place among the template's directions. One in other languages goes with the first."""
    kinds, places = _kinds(pairs)
    indices = {direction: index for index, direction in enumerate(template.directions)}
    return np.array([indices.get(template.direction_of(kind), 0) for kind in kinds], np.int16)[places]


def _kinds(pairs: Sequence[Pair]) -> tuple[list[Pair], list[int]]:
    """An empty pair for each way of prompting that the pairs call for, and each pair's index among those."""
    indices: dict[tuple[str, str, bool], int] = {}
    places = [indices.setdefault(pair[2:5], len(indices)) for pair in pairs]
    return [Pair("", "", *kind) for kind in indices], places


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
