"""What a run remembers of its training text: a sample of the pairs, and hashes of all the sources."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.sampling import sample_of
from gemma_keras.data.template import Template
from gemma_keras.text.memory import Memory

MOST_EXAMPLES = 16


def source_hashes(sources: Iterable[str]) -> np.ndarray:
    return np.array([xxh3_64_intdigest(source.strip().encode()) for source in sources], np.uint64)


@dataclasses.dataclass(frozen=True)
class TrainingSample:
    """`pairs` are a sample that `seed` chose. `sources` holds the hash of every source, sorted."""

    pairs: Sequence[Pair] = ()
    sources: np.ndarray = dataclasses.field(default_factory=lambda: source_hashes(()))
    seed: int = 0

    def extended(self, pairs: Sequence[Pair]) -> "TrainingSample":
        """The sample of a text that also has these pairs."""
        return self.joined(TrainingSample(pairs, source_hashes(pair.source for pair in pairs), self.seed))

    def joined(self, later: "TrainingSample") -> "TrainingSample":
        pairs = sample_of(dict.fromkeys([*self.pairs, *later.pairs]), later.seed)
        return TrainingSample(pairs, np.union1d(self.sources, later.sources), later.seed)

    def long_source(self) -> int:
        """The characters from which a source is much longer than those trained on. 0 if there were none."""
        lengths = [len(pair.source) for pair in self.pairs]
        return int(1.5 * np.percentile(lengths, 95)) if lengths else 0

    def share_with_close_match(self) -> float:
        """The share of the first direction's sources that resemble another, which tells whether matches would pay."""
        own = (pair for pair in self.pairs if pair.direction == self.pairs[0].direction and not pair.whole_prompt)
        return Memory(own).share_with_close_match()

    def examples(self, template: Template) -> list[list[str]]:
        """Some pairs of each direction. Those after the first direction's also name their languages."""
        if not template.other_directions:
            return [[pair.source, pair.target] for pair in _typical(self.pairs, self.seed)]
        examples = []
        for direction in template.directions:
            own = [pair for pair in self.pairs if template.direction_of(pair) == direction]
            named = () if direction == template.direction else direction
            examples += [[pair.source, pair.target, *named] for pair in _typical(own, self.seed)]
        return examples


def _typical(pairs: Sequence[Pair], seed: int) -> list[Pair]:
    """Pairs of middling length with different sides: the extremes are headings, lists and misalignments."""
    pairs = [pair for pair in pairs if pair.source != pair.target] or pairs
    pairs = sorted(pairs, key=lambda pair: len(pair.source) + len(pair.target))
    if len(pairs) >= 2 * MOST_EXAMPLES:
        pairs = pairs[len(pairs) // 4 : -len(pairs) // 4]
    return [pairs[index] for index in np.random.default_rng(seed).permutation(len(pairs))[:MOST_EXAMPLES]]
