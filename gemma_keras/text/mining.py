"""Word pairs mined from a corpus: words that keep turning up on the two sides of the same pairs."""

import collections
import itertools
from collections.abc import Iterable, Mapping

import numpy as np
import regex
from scipy import sparse

from gemma_keras.text import codes, words

_MOST_PAIRS, _LEAST_DICE = 20_000, 0.4
# Commoner words than this are grammar, which no glossary lists.
_COMMONEST = 0.2
# A word of some length, or where there are no spaces, a run of Han or of katakana.
_CONTENT_WORD = regex.compile(
    rf"\p{{Han}}{{2,6}}|[\p{{Katakana}}ー]{{3,}}|\p{{Hangul}}{{2,}}|[[\p{{L}}\p{{M}}]--[{words.UNSPACED}]]{{4,}}",
    regex.V1,
)


def content_words(text: str) -> dict[str, regex.Match[str]]:
    """The words that could be terms, by their case-folded form. One that stands twice is left out."""
    found = list(_CONTENT_WORD.finditer(codes.blank(text, codes.find(text))))
    counts = collections.Counter(match[0].casefold() for match in found)
    by_word = {match[0].casefold(): match for match in found}
    return {word: match for word, match in by_word.items() if counts[word] == 1}


def word_pairs(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """From a source word to its translation, where each is the other's best partner by Dice's coefficient."""
    sample = list(itertools.islice(pairs, _MOST_PAIRS))
    sources, left = _occurrences([source for source, _ in sample])
    targets, right = _occurrences([target for _, target in sample])
    together = (left.T @ right).tocoo()
    row, column = together.coords
    source_counts = left.sum(axis=0)[row]
    target_counts = right.sum(axis=0)[column]
    dice = 2 * together.data / (source_counts + target_counts)
    likely = (together.data > 1) & (dice >= _LEAST_DICE) & (source_counts <= max(_COMMONEST * len(sample), 10))
    found: dict[str, str] = {}
    taken = set()
    for index in np.flatnonzero(likely)[np.lexsort((column[likely], row[likely], -dice[likely]))]:
        if sources[row[index]] not in found and column[index] not in taken:
            found[sources[row[index]]] = targets[column[index]]
            taken.add(column[index])
    return found


def count_usual(mined: Mapping[str, str], source: str, translation: str) -> int:
    """How many of the source's words the translation renders as the `mined` pairs do, but for a last letter."""
    wanted = (mined[word] for word in content_words(source) if word in mined)
    text = translation.casefold()
    return sum((word[:-1] if len(word) > 3 else word) in text for word in wanted)


def _occurrences(texts: list[str]) -> tuple[list[str], sparse.csr_array]:
    """The words, and `[texts, words]` with a 1 where a text has a word."""
    numbers: dict[str, int] = {}
    rows = [[numbers.setdefault(word, len(numbers)) for word in content_words(text)] for text in texts]
    columns, ends = list(itertools.chain.from_iterable(rows)), np.cumsum([0, *map(len, rows)])
    return list(numbers), sparse.csr_array((np.ones(len(columns)), columns, ends), shape=(len(texts), len(numbers)))
