"""What a run remembers of its training text: a few examples for the baseline's prompt, and hashes of the sources."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.template import Template
from gemma_keras.text.memory import Memory

MOST_EXAMPLES = 16
_CANDIDATES = 2000


def source_hashes(sources: Iterable[str]) -> np.ndarray:
    return np.array([xxh3_64_intdigest(source.strip().encode()) for source in sources], np.uint64)


@dataclasses.dataclass
class TrainingSample:
    """Gathers both as the training pairs stream past."""

    candidates: list[Pair] = dataclasses.field(default_factory=list)
    hashes: list[np.ndarray] = dataclasses.field(default_factory=list)
    _counts: collections.Counter[tuple[str, str]] = dataclasses.field(default_factory=collections.Counter)

    def add(self, pairs: Sequence[Pair]) -> None:
        for pair in pairs:
            self._counts[pair[2:4]] += 1
            if self._counts[pair[2:4]] <= _CANDIDATES:
                self.candidates.append(pair)
        self.hashes.append(source_hashes(pair.source for pair in pairs))

    @property
    def translation(self) -> bool:
        return not self.candidates or not all(pair.whole_prompt for pair in self.candidates)

    @property
    def decoding(self) -> str:
        """The search that a model trained on these pairs uses by default."""
        return "beam" if self.candidates and self.translation else "greedy"

    def long_source(self) -> int:
        """The characters from which a source is much longer than those trained on. 0 if there were none."""
        lengths = [len(pair.source) for pair in self.candidates]
        return int(1.5 * np.percentile(lengths, 95)) if lengths else 0

    def sources(self) -> np.ndarray:
        return np.unique(np.concatenate([np.empty(0, np.uint64), *self.hashes]))

    def share_with_close_match(self) -> float:
        """Of the first direction's sources, which tells whether matches would pay."""
        first = self.candidates[0][2:4] if self.candidates else ()
        own = (pair for pair in self.candidates if pair[2:4] == first and not pair.whole_prompt)
        return Memory(own).share_with_close_match()

    def examples(self, seed: int, template: Template) -> list[list[str]]:
        """Some pairs of each direction. Those after the first direction's also name their languages."""
        if not template.other_directions:
            return [list(pair[:2]) for pair in _typical(self.candidates, seed)]
        return [
            [*pair[:2], *(direction if direction != template.direction else ())]
            for direction in template.directions
            for pair in _typical([pair for pair in self.candidates if template.direction_of(pair) == direction], seed)
        ]


def _typical(pairs: list[Pair], seed: int) -> list[Pair]:
    """Pairs of middling length with different sides: the extremes are headings, lists and misalignments."""
    pairs = [pair for pair in pairs if pair.source != pair.target] or pairs
    pairs = sorted(pairs, key=lambda pair: len(pair.source) + len(pair.target))
    if len(pairs) >= 2 * MOST_EXAMPLES:
        pairs = pairs[len(pairs) // 4 : -len(pairs) // 4]
    return [pairs[index] for index in np.random.default_rng(seed).permutation(len(pairs))[:MOST_EXAMPLES]]
