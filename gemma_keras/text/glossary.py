"""A glossary: finding its terms in a source, and telling whether a translation obeys them."""

import collections
import functools
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

from gemma_keras.text import codes, languages, words
from gemma_keras.text.languages import Direction

# Languages that join nouns into one word, so that a term may be only a part of it.
_COMPOUNDING = frozenset({"af", "da", "de", "et", "fi", "hu", "is", "lb", "nb", "nl", "nn", "no", "sv"})
# What may stand between a term's words, in place of what the entry has there.
_JOINER = regex.compile(r"[\s\p{Pd}]+")
_APOSTROPHES = str.maketrans("’ʼ", "''")


class Term(NamedTuple):
    """A glossary entry that occurs in a source: its words as they stand there, and the targets that it allows."""

    source: str
    targets: tuple[str, ...]
    start: int = 0
    verbatim: bool = False
    """Its sides are equal, which means "do not translate"."""


class _TermWords:
    """A text as its case-folded words, with the punctuation around them."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.spans = [match.span() for match in words.WORD.finditer(text)]
        self.words = [_fold(text[start:end]) for start, end in self.spans]
        edges = [0, *(edge for span in self.spans for edge in span), len(text)]
        self.gaps = [_fold(text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]

    def span_of(self, entry: "_TermWords", first: int, language: str) -> tuple[int, int] | None:
        """Where `entry` stands in this text, if it begins at the word `first`."""
        last = first + len(entry.words) - 1
        if last >= len(self.words) or not entry.words:
            return None
        own = zip(self.words[first : last + 1], entry.words, strict=True)
        inner = zip(self.gaps[first + 1 : last + 1], entry.gaps[1:-1], strict=True)
        if (
            all(words.is_form_of(word, wanted, language) for word, wanted in own)
            and all(_JOINER.sub("", gap) == _JOINER.sub("", wanted) for gap, wanted in inner)
            and self.gaps[first].endswith(entry.gaps[0])  # The dot of .NET
            and self.gaps[last + 1].startswith(entry.gaps[-1])  # The signs of C++
        ):
            return self.spans[first][0] - len(entry.gaps[0]), self.spans[last][1] + len(entry.gaps[-1])
        return None


class Glossary:
    """`entries` are `(source, target)`. Several with one source give it several allowed targets."""

    def __init__(self, entries: Iterable[Sequence[str]] = (), direction: Direction = Direction()) -> None:  # noqa: B008
        self.direction = direction
        self.entries = [(source.strip(), target.strip()) for source, target, *_ in entries]
        self.targets: dict[str, dict[str, bool]] = collections.defaultdict(dict)
        self._by_first_word: dict[str, list[_TermWords]] = collections.defaultdict(list)
        for source, target in self.entries:
            phrase = _TermWords(source)
            if phrase.words and target:
                if _fold(source) not in self.targets:
                    self._by_first_word[_key(phrase.words[0], direction.source_lang)].append(phrase)
                self.targets[_fold(source)][target] = source == target

    def __len__(self) -> int:
        return len(self.targets)

    def find(self, source: str) -> list[Term]:
        """The terms of a source, in order and each once. Longer ones win, and nothing inside a code counts."""
        if not self.targets:
            return []
        text, found = _TermWords(codes.blank(source, codes.find(source))), []
        for first, word in enumerate(text.words):
            for entry in self._by_first_word.get(_key(word, self.direction.source_lang), ()):
                span = text.span_of(entry, first, self.direction.source_lang)
                inflected = text.words[first : first + len(entry.words)] != entry.words
                if span and self._is_meant(entry.text, source[slice(*span)], inflected):
                    found.append((-len(entry.words), inflected, *span, entry.text))
        terms: dict[str, Term] = {}
        taken: set[int] = set()
        for _, _, start, end, name in sorted(found):
            if taken.isdisjoint(range(start, end)):
                taken.update(range(start, end))
                targets = self.targets[_fold(name)]
                terms.setdefault(name, Term(source[start:end], tuple(targets), start, all(targets.values())))
        return sorted(terms.values(), key=lambda term: term.start)

    def form_used(self, term: Term, translation: str) -> str | None:
        """The words with which a translation renders the term, inflected or not. None if it does not obey."""
        language = self.direction.target_lang
        text, places = _indexed(translation, language)
        visible = text.text
        if term.verbatim:
            return next((form for form in (*term.targets, term.source) if form in visible), None)
        for target in term.targets:
            entry = _TermWords(target)
            for first in places.get(_key(entry.words[0], language), ()) if entry.words else ():
                if span := text.span_of(entry, first, language):
                    return translation[slice(*span)]
            anywhere = not entry.words or (languages.primary(language) in _COMPOUNDING and len(target) > 3)
            if anywhere and (match := regex.search(regex.escape(target), visible, regex.IGNORECASE)):
                return match[0]
        return None

    def missed(self, terms: Iterable[Term], translation: str) -> list[Term]:
        return [term for term in terms if self.form_used(term, translation) is None]

    def _is_meant(self, entry: str, written: str, inflected: bool) -> bool:
        """A name that is not to be translated is not inflected, and only case tells "IT" and "WHO" from plain words."""
        verbatim = all(self.targets[_fold(entry)].values())
        if entry.isupper() and len(entry) <= (2 if verbatim else 3):
            return written == entry
        return not (verbatim and inflected)


def _key(word: str, language: str) -> str:
    """What all forms of a word share."""
    stem = words.stemmer(language)
    return stem(word) if stem else word[:4]


@functools.lru_cache(maxsize=8)
def _indexed(translation: str, language: str) -> tuple[_TermWords, dict[str, list[int]]]:
    """The words outside the codes, and their places by key, so that each of many terms need not read them all."""
    text, places = _TermWords(codes.blank(translation, codes.find(translation))), collections.defaultdict(list)
    for place, word in enumerate(text.words):
        places[_key(word, language)].append(place)
    return text, places


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold().translate(_APOSTROPHES)
