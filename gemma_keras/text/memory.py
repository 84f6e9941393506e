"""A translation memory: the pairs whose sources are most like a new one."""

import array
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from rapidfuzz import fuzz, process

from gemma_keras.text import words

LEAST_SIMILARITY = 50
# Matches in the prompt pay where this share of the sources has one that is this close.
CLOSE, SHARE_THAT_PAYS = 75, 0.25
_LOOK_UPS = 500
# A look-up reads at most this many index entries, and compares this many sources in full, however large the memory.
_POSTINGS, _CANDIDATES = 1500, 40


class Match(NamedTuple):
    """A pair from the memory. `similarity` is the share of characters that the two sources have in common, in %."""

    source: str
    target: str
    similarity: float = 100.0


class Memory:
    """`pairs` are `(source, target)`. Of several with one source, the last counts."""

    def __init__(self, pairs: Iterable[Sequence[Any]] = ()) -> None:
        self.targets = {pair[0].strip(): pair[1].strip() for pair in pairs if pair[0].strip() and pair[1].strip()}

    def __len__(self) -> int:
        return len(self.targets)

    def __reduce__(self) -> tuple[type, tuple[object]]:
        """The index stays behind, since another process has other hashes."""
        return Memory, (list(self.targets.items()),)

    def exact(self, source: str) -> str | None:
        return self.targets.get(source.strip())

    def matches(self, source: str, count: int, *, but_itself: bool = False) -> list[Match]:
        """Up to `count` pairs, the most similar first. `but_itself` leaves out the pair with this very source."""
        if not count or not self.targets:
            return []
        source = source.strip()
        candidates = dict.fromkeys([*[source] * (source in self.targets), *self._index.candidates(source)])
        if but_itself:
            candidates.pop(source, None)
        best = process.extract(source, list(candidates), scorer=fuzz.ratio, limit=count, score_cutoff=LEAST_SIMILARITY)
        return [Match(found, self.targets[found], similarity) for found, similarity, _ in best]

    def nearest_target(self, source: str) -> str:
        """What a translator could copy: the best match's target, or with no match the source itself."""
        return next((match.target for match in self.matches(source, 1)), source)

    def share_with_close_match(self) -> float:
        """The share of the sources that have a close match among the others, on an even sample."""
        sample = list(self.targets)[:: len(self) // _LOOK_UPS + 1]
        found = [match for source in sample for match in self.matches(source, 1, but_itself=True)]
        return sum(match.similarity >= CLOSE for match in found) / max(len(sample), 1)

    @functools.cached_property
    def _index(self) -> "_Index":
        return _Index(list(self.targets))


class _Index:
    """An inverted index of words and word pairs. A look-up reads the rarest first, so its cost has a bound."""

    def __init__(self, sources: list[str]) -> None:
        features, sizes = array.array("q"), array.array("q")
        for source in sources:
            features.extend(own := _features(source))
            sizes.append(len(own))
        order = np.argsort(features, kind="stable")
        self._sources, self._sizes = sources, np.array(sizes)
        self._owners = np.repeat(np.arange(len(sources), dtype=np.int32), sizes)[order]
        self._features, starts = np.unique(np.asarray(features)[order], return_index=True)
        self._starts = np.append(starts, len(order))

    def candidates(self, source: str) -> list[str]:
        """The sources that share the most with this one, where rare features weigh more and so do short sources."""
        features = np.array(_features(source), np.int64)
        places = self._features.searchsorted(features)
        places = places[self._features.take(places, mode="clip") == features] if len(self._features) else places[:0]
        starts = self._starts[places]
        counts = np.minimum(self._starts[places + 1] - starts, _POSTINGS)
        rarest = np.argsort(counts, kind="stable")
        rarest = rarest[counts[rarest].cumsum() <= _POSTINGS + 1]
        starts, counts = starts[rarest], counts[rarest]
        postings = np.repeat(starts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        owners, inverse = np.unique(self._owners[postings], return_inverse=True)
        shared = np.bincount(inverse, np.repeat(np.log1p(len(self._sources) / counts), counts))
        best = np.argsort(-shared / (self._sizes[owners] + len(features)), kind="stable")[:_CANDIDATES]
        return [self._sources[owner] for owner in owners[best].tolist()]


def _features(text: str) -> list[int]:
    """Hashes, which differ from process to process. Only their equality is ever used."""
    found = words.WORD.findall(text.casefold())
    return list(map(hash, dict.fromkeys([*found, *itertools.pairwise(["", *found, ""])])))
