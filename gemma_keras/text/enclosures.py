"""Pairs of codes that enclose plain words, and putting them around those words' translation."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from rapidfuzz import fuzz

from gemma_keras.text import codes, words

# In %. It allows for an inflection or an article, where words are translated alone and then in their sentence.
_LEAST_SIMILARITY = 80
_ALLOWED_SURPLUS = 2

Span = tuple[int, int]


class Enclosure(NamedTuple):
    """Words with the codes on either side of them. Pairs that enclose the same words count as one."""

    opening: str
    words: str
    closing: str
    start: int


def find(text: str) -> list[Enclosure]:
    """All of the text's pairs of codes. It is empty if any pair holds no words, or another code beside them."""
    found, enclosures, index = codes.find(text), [], 0
    while index < len(found):
        last = found[index].closed_at
        if last is None:
            index += 1
            continue
        middle = (index + last + 1) // 2
        opening, closing = found[index:middle], found[middle : last + 1]
        is_nested = [code.closed_at for code in opening] == list(range(last, middle - 1, -1))
        inside = text[opening[-1].end : closing[0].start]
        if not (is_nested and _touch(opening) and _touch(closing) and words.WORD.search(inside)):
            return []
        enclosures.append(Enclosure(_spelt(opening), inside, _spelt(closing), opening[0].start))
        index = last + 1
    return enclosures


def removed(text: str, enclosures: Iterable[Enclosure]) -> str:
    """A source or its translation, without the codes that these enclosures are made of."""
    spellings = {code.text for each in enclosures for code in codes.find(each.opening + each.words + each.closing)}
    return codes.remove(text, [code for code in codes.find(text) if code.text in spellings])


def locate(
    translations: Iterable[str], text: str, near: float, taken: Collection[Span], *, exact: bool = False
) -> Span | None:
    """The run of words in `text` that is most like one of the `translations`, if any is close. No code lies in it.

    Of equal runs, it is the one that begins nearest to the share `near` of the text's length.
    """
    visible = codes.blank(text, codes.find(text))
    spans = [match.span() for match in words.WORD.finditer(visible)]
    likeness: dict[Span, float] = {}
    least = 100 if exact else _LEAST_SIMILARITY
    for translation in translations:
        own = list(words.WORD.finditer(translation))
        wanted = translation[own[0].start() : own[-1].end()].casefold() if own else ""
        for first, (start, _) in enumerate(spans):
            for _, end in spans[first : first + len(own) + _ALLOWED_SURPLUS]:
                is_free = "\0" not in visible[start:end] and all(end <= left or right <= start for left, right in taken)
                similarity = fuzz.ratio(wanted, visible[start:end].casefold(), score_cutoff=least)
                if is_free and similarity > likeness.get((start, end), 0):
                    likeness[start, end] = similarity
    return max(likeness, key=lambda span: (likeness[span], -abs(span[0] / len(text) - near)), default=None)


def with_signs(span: Span, text: str, enclosure: Enclosure) -> Span:
    """The span with the signs that the enclosure has around its words, as in `.env` or `C++`, if the text has them."""
    own, (start, end) = list(words.WORD.finditer(enclosure.words)), span
    before, after = enclosure.words[: own[0].start()].lstrip(), enclosure.words[own[-1].end() :].rstrip()
    visible = codes.blank(text, codes.find(text))
    if visible.endswith(before, 0, start):
        start -= len(before)
    if visible.startswith(after, end):
        end += len(after)
    return start, end


def put_around(text: str, places: dict[Span, Enclosure]) -> str:
    for (start, end), enclosure in sorted(places.items(), reverse=True):
        text = text[:start] + enclosure.opening + text[start:end] + enclosure.closing + text[end:]
    return text


def _touch(run: Sequence[codes.Code]) -> bool:
    return all(left.end == right.start for left, right in itertools.pairwise(run))


def _spelt(run: Sequence[codes.Code]) -> str:
    return "".join(code.text for code in run)
