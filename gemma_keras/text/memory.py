"""A translation memory: the pairs whose sources are most like a new one."""

import array
import collections
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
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


class ExactMatch(NamedTuple):
    """A source's translation. It is `disputed` if the memory has another that the context does not rule out."""

    target: str
    disputed: bool


class Memory:
    """Keeps every translation of each source, with its context, as often as it was given.

    `pairs` are `(source, target)`, or `Pair`s, which also have a context.
    """

    def __init__(self, pairs: Iterable[Sequence[Any]] = ()) -> None:
        self._translations: dict[str, list[tuple[str, str]]] = {}
        for pair in pairs:
            source, target, *_ = pair
            if source.strip() and target.strip():
                self._translations.setdefault(source.strip(), []).append((target.strip(), getattr(pair, "context", "")))

    def __len__(self) -> int:
        """How many different sources it has."""
        return len(self._translations)

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the index, since another process has other hashes."""
        return {"_translations": self._translations}

    def entries(self) -> Iterator[tuple[str, str, str]]:
        """The source, target and context of every pair."""
        for source, translations in self._translations.items():
            for target, context in translations:
                yield source, target, context

    def updated(self, pairs: Iterable[Sequence[Any]]) -> "Memory":
        """A memory with these pairs too. A source that is among them loses the translations that it had."""
        memory = Memory(pairs)
        memory._translations = self._translations | memory._translations
        return memory

    def exact(self, source: str, context: str = "") -> ExactMatch | None:
        """The commonest translation in this context, or in any if it has none there. No context counts as one."""
        if source.strip() not in self._translations:
            return None
        targets = self._targets(source.strip(), context)
        return ExactMatch(_commonest(targets), disputed=len(set(targets)) > 1)

    def matches(self, source: str, count: int, context: str = "", *, but_itself: bool = False) -> list[Match]:
        """Up to `count` pairs, the most similar first. `but_itself` leaves out the pair with this very source.

        A `context` decides among equally similar sources, and among the translations of one source.
        """
        if not count or not self._translations:
            return []
        source = source.strip()
        candidates = [found for found in self._index.candidates(source) if found != source]
        if context:
            candidates.sort(key=lambda found: not self._targets_in(found, context))
        if source in self._translations and not but_itself:
            candidates.insert(0, source)
        best = process.extract(source, candidates, scorer=fuzz.ratio, limit=count, score_cutoff=LEAST_SIMILARITY)
        return [
            Match(found, _commonest(self._targets(found, context or None)), similarity) for found, similarity, _ in best
        ]

    def nearest_target(self, source: str) -> str:
        """What a translator could copy: the best match's target, or with no match the source itself."""
        return next((match.target for match in self.matches(source, 1)), source)

    def share_with_close_match(self) -> float:
        """The share of the sources that have a close match among the others, on an even sample."""
        sample = list(self._translations)[:: len(self) // _LOOK_UPS + 1]
        found = [match for source in sample for match in self.matches(source, 1, but_itself=True)]
        return sum(match.similarity >= CLOSE for match in found) / max(len(sample), 1)

    def _targets(self, source: str, context: str | None) -> list[str]:
        """The source's translations in this context, or all of them if it has none there."""
        return self._targets_in(source, context) or [target for target, _ in self._translations[source]]

    def _targets_in(self, source: str, context: str | None) -> list[str]:
        return [target for target, its_context in self._translations[source] if its_context == context]

    @functools.cached_property
    def _index(self) -> "_Index":
        return _Index(list(self._translations))


def most_like(source: str, matches: Iterable[Match]) -> Match | None:
    return max(matches, key=lambda match: fuzz.ratio(source, match.source), default=None)


def _commonest(targets: list[str]) -> str:
    """A tie goes to the last."""
    counts = collections.Counter(targets)
    return max(reversed(targets), key=counts.__getitem__)


class _Index:
    """An inverted index of words and word pairs. A look-up reads the rarest first, so its cost has a bound."""

    def __init__(self, sources: list[str]) -> None:
        features, sizes = array.array("q"), array.array("q")
        for source in sources:
            own = _features(source)
            features.extend(own)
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
