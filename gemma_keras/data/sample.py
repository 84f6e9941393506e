"""What a run remembers of its training text: a few examples for the baseline's prompt, and hashes of the sources."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from gemma_keras.corpus.pairs import Pair

MOST_EXAMPLES = 16
_CANDIDATES = 2000


def source_hashes(sources: Iterable[str]) -> np.ndarray:
    return np.array([xxh3_64_intdigest(source.strip().encode()) for source in sources], np.uint64)


@dataclasses.dataclass
class TrainingSample:
    """Gathers both as the training pairs stream past."""

    candidates: list[Pair] = dataclasses.field(default_factory=list)
    hashes: list[np.ndarray] = dataclasses.field(default_factory=list)

    def add(self, pairs: Sequence[Pair]) -> None:
        self.candidates += pairs[: _CANDIDATES - len(self.candidates)]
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

    def examples(self, seed: int) -> list[list[str]]:
        """Pairs of middling length with different sides: the extremes are headings, lists and misalignments."""
        pairs = [pair for pair in self.candidates if pair.source != pair.target] or self.candidates
        pairs = sorted(pairs, key=lambda pair: len(pair.source) + len(pair.target))
        if len(pairs) >= 2 * MOST_EXAMPLES:
            pairs = pairs[len(pairs) // 4 : -len(pairs) // 4]
        chosen = np.random.default_rng(seed).permutation(len(pairs))[:MOST_EXAMPLES]
        return [[pairs[index].source, pairs[index].target] for index in chosen]
