"""Tokenised pairs in memory, as flat arrays."""

import collections
import dataclasses
import hashlib
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.template import Template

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


Batch = tuple[list[Pair], Tokens]


def tokenise(
    pairs: Iterable[Pair], encoder: Encoder, render: Callable[[Pair], str] = operator.attrgetter("source")
) -> Iterator[Batch]:
    """Streams batches of pairs with their tokens, in order. `render` gives what stands for a source in its prompt."""
    for batch in _batches(pairs):
        prompts: dict[int, list[int]] = {}
        for kind, places in _by_kind(batch).items():
            sources = [render(batch[place]) for place in places]
            prompts.update(zip(places, encoder.prompt_lists(sources, encoder.template.for_pair(kind)), strict=True))
        targets = encoder.vocabulary.encode_all([pair.target for pair in batch])
        parts = [part for place, target in enumerate(targets) for part in (prompts[place], [*target, encoder.stop])]
        sizes = np.fromiter(map(len, parts), np.int64, len(parts))  # A prompt's and its target's, in turn.
        ids = np.fromiter(itertools.chain.from_iterable(parts), np.int32, sizes.sum())
        mask = np.repeat(np.tile(np.array([0, 1], np.int8), len(batch)), sizes)
        yield (
            batch,
            Tokens.from_lengths(ids, mask, sizes[::2] + sizes[1::2], direction_indices(batch, encoder.template)),
        )


def direction_indices(pairs: Sequence[Pair], template: Template) -> np.ndarray:
    """Each pair's place among the template's directions. One in other languages goes with the first."""
    numbers = {direction: number for number, direction in enumerate(template.directions)}
    indices = np.zeros(len(pairs), np.int16)
    for kind, places in _by_kind(pairs).items():
        indices[places] = numbers.get(template.direction_of(kind), 0)
    return indices


def _by_kind(pairs: Sequence[Pair]) -> dict[Pair, list[int]]:
    """The places of the pairs that are prompted alike, under an empty pair of their kind."""
    places = collections.defaultdict(list)
    for place, pair in enumerate(pairs):
        places[pair.source_lang, pair.target_lang, pair.whole_prompt].append(place)
    return {Pair("", "", *kind): own for kind, own in places.items()}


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
