"""Outputs that have gone wrong as a whole: ones that loop, and ones that are far too short."""

import re
import unicodedata

_LOOP = re.compile(r"(.{1,200}?)\1{2,}")
_NARROWEST_LOOP = 20
# Between any two languages, a translation of a sentence is at least a third as wide as its source.
_WIDTH_RATIO, _SENTENCE_WIDTH = 3, 45


def loops(output: str, *others: str) -> bool:
    """Whether the output repeats one piece over and over, far more than any of the `others` does."""
    width = _widest_loop(output)
    return width >= _NARROWEST_LOOP and width > 2 * max(map(_widest_loop, others))


def is_too_short(output: str, source: str) -> bool:
    return _width(source) >= _SENTENCE_WIDTH and _WIDTH_RATIO * _width(output) < _width(source)


def _width(text: str) -> int:
    """CJK characters count double."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _widest_loop(text: str) -> int:
    """The width of the widest stretch that is one piece three or more times in a row."""
    text = " ".join(text.casefold().split()) + " "
    # The search is slow, and a stretch wide enough to matter holds at least two repeated 5-grams.
    if len({text[start : start + 5] for start in range(len(text) - 4)}) > len(text) - 6:
        return 0
    # A row of dashes or dots is layout, unless the output never gets out of it.
    found = (
        loop
        for loop in _LOOP.finditer(text)
        if any(map(str.isalnum, loop[1])) or loop.end() + len(loop[1]) >= len(text)
    )
    return max((_width(loop[0]) for loop in found), default=0)
