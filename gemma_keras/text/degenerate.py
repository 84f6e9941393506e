"""Outputs that have gone wrong as a whole: ones that repeat themselves, copy their source or are far too short."""

import collections
import itertools
import re
import unicodedata

import regex

from gemma_keras.text import words, writing

_LOOP = re.compile(r"(.{1,200}?)\1{2,}")
_NARROWEST_LOOP = 20
# Between any two languages, a translation of a sentence is at least a third as wide as its source.
_WIDTH_RATIO, _SENTENCE_WIDTH = 3, 45
_SHORTEST_EMBEDDED_COPY = 20
_NOT_LETTER_OR_DIGIT = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
# In words, and in width. Short words do stand twice, as in "nous nous".
_LONGEST_PHRASE, _NARROWEST_REPEAT = 50, 5
_SENTENCE_END = re.compile(r"[.!?؟।]\s|[。！？\n]")


def loops(output: str, *others: str) -> bool:
    """Whether the output repeats one piece over and over, far more than any of the `others` does."""
    width = writing.width(_widest_loop(output))
    return width >= _NARROWEST_LOOP and width > 2 * max(writing.width(_widest_loop(other)) for other in others)


def repeats(output: str, source: str) -> bool:
    """Whether the output has a phrase twice in a row, or a sentence twice, and the source has nothing like that."""
    width = _width_of(_widest_repeat(output))
    return width >= _NARROWEST_REPEAT and width > _WIDTH_RATIO * _width_of(_widest_repeat(source))


def repeated_phrase(text: str) -> str:
    """What a text repeats: the phrase that stands twice, or else the stretch that loops within a word."""
    phrase = _widest_repeat(text)
    if _width_of(phrase) < _NARROWEST_REPEAT:
        return _widest_loop(text)
    as_written = regex.search(r"\W*".join(map(regex.escape, phrase)), text, regex.IGNORECASE | regex.FULLCASE)
    return as_written[0] if as_written else " ".join(phrase)


def copies(output: str, source: str) -> bool:
    """Whether the output is the source or holds it whole, apart from case, spaces and punctuation."""
    output, source = (
        _NOT_LETTER_OR_DIGIT.sub("", unicodedata.normalize("NFKC", text).casefold()) for text in (output, source)
    )
    if not any(map(str.isalpha, source)):
        return False
    # A short source, such as a name, turns up inside good translations.
    return source == output or (len(source) >= _SHORTEST_EMBEDDED_COPY and source in output)


def is_too_short(output: str, source: str) -> bool:
    return writing.width(source) >= _SENTENCE_WIDTH and _WIDTH_RATIO * writing.width(output) < writing.width(source)


def _widest_loop(text: str) -> str:
    """The widest stretch that is one piece three or more times in a row."""
    text = " ".join(text.casefold().split()) + " "
    # The search is slow, and a stretch wide enough to matter holds at least two repeated 5-grams.
    if len({text[start : start + 5] for start in range(len(text) - 4)}) > len(text) - 6:
        return ""
    # A row of dashes or dots is layout, unless the output never gets out of it.
    found = (
        loop
        for loop in _LOOP.finditer(text)
        if any(map(str.isalnum, loop[1])) or loop.end() + len(loop[1]) >= len(text)
    )
    return max((loop[0] for loop in found), key=writing.width, default="")


def _widest_repeat(text: str) -> tuple[str, ...]:
    """The words of the widest phrase that stands twice in a row, or sentence that stands twice anywhere."""
    sentences = [tuple(words.WORD.findall(sentence)) for sentence in _SENTENCE_END.split(text.casefold())]
    repeated = [sentence for sentence, count in collections.Counter(sentences).items() if count > 1]
    found = tuple(itertools.chain.from_iterable(sentences))
    for size in range(1, min(len(found) // 2, _LONGEST_PHRASE) + 1):
        run = 0  # How many words in a row equal the word that stands `size` places further on.
        for end, (word, later) in enumerate(zip(found, found[size:], strict=False), 1):
            run = run + 1 if word == later else 0
            if run == size:
                repeated.append(found[end - size : end])
    return max(repeated, key=_width_of, default=())


def _width_of(phrase: tuple[str, ...]) -> int:
    return writing.width("".join(phrase))
