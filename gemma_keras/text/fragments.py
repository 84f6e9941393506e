"""Cutting a sentence that is too long for a model, or has too many codes, into fragments that are not."""

import itertools
from collections.abc import Callable, Iterator

import regex

from gemma_keras.text import codes, segments
from gemma_keras.text.segments import Pieces

# Where a cut does the least harm, best first: after a sentence, a clause, a word, a code, and any character.
_CUTS = (
    regex.compile(r"[.!?…]\s+|[。！？]"),
    regex.compile(r"[,;:،]\s+|[，；：、]"),
    regex.compile(r"\s+"),
    regex.compile(r"\x01"),
    regex.compile(r"\x00*+\X"),
)

Fits = Callable[[str], bool]


def within(split: Pieces, fits: Fits) -> Pieces:
    """The same source in pieces that all fit. Each code is in one piece, or else stays where it is."""
    parts = [Pieces([piece], next) if fits(piece) else _cut(piece, fits) for piece in split.pieces]

    def join(translations: Iterator[str]) -> str:
        return split.join(part.join(translations) for part in parts)

    return Pieces([piece for part in parts for piece in part.pieces], join)


def _cut(sentence: str, fits: Fits) -> Pieces:
    found = codes.find(sentence)
    apart = _kept_apart(sentence, found, fits)
    visible, parts, wanted, done = _without_wholes(sentence, found, apart), [], [], 0
    at_the_end = codes.Code("", len(sentence), "", "")
    for code in [*(found[index] for index in sorted(apart)), at_the_end]:
        run = _halved(sentence[done : code.start], visible[done : code.start], fits)
        parts += [*run, code.text]
        wanted += [*(segments.has_letters(each) and fits(each.strip()) for each in run), False]
        done = code.end
    return segments.of_parts(list(filter(None, parts)), list(itertools.compress(wanted, parts)))


def _kept_apart(sentence: str, found: list[codes.Code], fits: Fits) -> set[int]:
    """The codes that no fragment holds: those that do not fit with what they enclose, and pairs that touch.

    Pairs that touch are a list or a table's row, whose items are best translated alone.
    """
    pairs = {index: code.closed_at for index, code in enumerate(found) if code.closed_at is not None}
    openings = {closing: opening for opening, closing in pairs.items()}
    apart = {index for index, code in enumerate(found) if not fits(sentence[code.start : _end(code, found)])}
    for index, (code, following) in enumerate(itertools.pairwise(found)):
        if index in openings and index + 1 in pairs and code.end == following.start:
            apart |= {index, index + 1}
    parents = codes.parents(found)
    for index in reversed(range(len(found))):  # With a half go its other half and the pairs around it.
        if index in apart:
            apart |= {each for each in (openings.get(index), parents[index]) if each is not None}
    return apart | {pairs[index] for index in apart & pairs.keys()}


def _without_wholes(sentence: str, found: list[codes.Code], apart: set[int]) -> str:
    """The sentence with zeros and a last `\\x01` for what is never cut: any other code, with all that it encloses."""
    visible, done = "", 0
    for index, code in enumerate(found):
        if index not in apart and code.start >= done:
            end = _end(code, found)
            visible += sentence[done : code.start] + "\x01".rjust(end - code.start, "\0")
            done = end
    return visible + sentence[done:]


def _end(code: codes.Code, found: list[codes.Code]) -> int:
    return (code if code.closed_at is None else found[code.closed_at]).end


def _halved(text: str, visible: str, fits: Fits) -> list[str]:
    """The text, cut near its middle again and again."""
    if fits(text.strip()):
        return [text]
    cut = _best_cut(visible)
    if cut is None:
        return [text]
    return [*_halved(text[:cut], visible[:cut], fits), *_halved(text[cut:], visible[cut:], fits)]


def _best_cut(visible: str) -> int | None:
    """The best kind of cut in the middle three fifths, or else any that is nearest to the middle."""
    middle = len(visible) // 2
    cuts = []
    for pattern in _CUTS:
        cuts = [match.end() for match in pattern.finditer(visible) if match.end() < len(visible)]
        if central := [cut for cut in cuts if abs(cut - middle) <= 0.3 * len(visible)]:
            cuts = central
            break
    return min(cuts, key=lambda cut: abs(cut - middle), default=None)
