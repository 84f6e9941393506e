"""Text with a document's inline codes in it, and its spelling for a model: `Press <g1>Save</g1>, {name}.`"""

import collections
import itertools
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from gemma_keras.text import codes, icu, segments

_TAG = re.compile(r"</?[gx]\d{1,9}/?>")


class Markup(NamedTuple):
    """A piece of markup in a sentence.

    Attributes:
        raw: what is written back.
        link: shared by the halves of a pair. A closing half with none closes whatever was opened last.
        name: identifies the same code in a translation of the sentence.
        spelling: a placeholder's own, such as `%s`. Any other code is spelt as a numbered tag.
        is_break: it parts two words, as a line break does.
        label: the words that it stands for, such as `[first name]`, which stay when formatting is dropped.
    """

    raw: str
    role: Literal["open", "close", "alone"] = "alone"
    link: Hashable = None
    name: Hashable = None
    spelling: str = ""
    is_break: bool = False
    label: str = ""


Marked = Sequence[str | Markup]


def partners(text: Marked) -> dict[int, int]:
    """From the place of each opening half to that of its closing half. A pair that crosses another is left out."""
    found: dict[int, int] = {}
    still_open: list[tuple[Hashable, int]] = []
    links = collections.Counter[Hashable]()
    for place, piece in enumerate(text):
        if isinstance(piece, str):
            continue
        if piece.role == "open":
            still_open.append((piece.link, place))
            links[piece.link] += 1
        while piece.role == "close" and still_open and (piece.link is None or links[piece.link]):
            link, opening = still_open.pop()
            links[link] -= 1
            if piece.link in (None, link):
                found[opening] = place
                break
    return found


def words(text: Marked) -> str:
    """The text without its codes."""
    return "".join(piece for piece in text if isinstance(piece, str))


def split_at_tags(spelling: str) -> list[str]:
    """The numbered tags of a spelt text, and what stands between them."""
    return list(filter(None, re.split(f"({_TAG.pattern})", spelling)))


def with_labels(text: Marked) -> Marked:
    """The text with each code that has a label, and no spelling, replaced by that label."""
    return [
        piece.label if isinstance(piece, Markup) and piece.label and not piece.spelling else piece for piece in text
    ]


def cores(text: Marked) -> list[slice]:
    """The parts of a text to translate, in order.

    Spaces and breaks at a part's ends are left outside it. So is a pair of codes that holds all of its words.
    """
    closing, found = partners(text), []
    waiting = [(0, len(text))]
    while waiting:
        place, end = waiting.pop()
        outer = []
        while place < end:
            outer.append((place, closing.get(place, place)))
            place = outer[-1][1] + 1
        if not segments.has_letters(words([text[first] for first, _ in outer])):
            waiting += [(first + 1, last) for first, last in reversed(outer) if last > first]
            continue
        outer = [(first, last) for first, last in outer if not _is_idle(text[first : last + 1])]
        found.append(slice(outer[0][0], outer[-1][1] + 1))
    return found


def tidied(text: Marked) -> Marked:
    """The text as a model handles it best: lone codes in a row are one, and `<b>Note: </b>` is `<b>Note:</b> `."""
    pieces: list[str | Markup] = []
    for piece in filter(None, text):
        before = pieces[-1] if pieces else None
        if isinstance(piece, str) and isinstance(before, str):
            pieces[-1] = before + (piece.lstrip(" ") if before == " " else piece)
        elif isinstance(piece, str) and isinstance(before, Markup) and before.role == "open" and piece.startswith(" "):
            pieces.pop()
            if not (pieces and isinstance(pieces[-1], str) and pieces[-1].endswith(" ")):
                pieces.append(" ")
            pieces += [before, piece.lstrip(" ")]
        elif isinstance(piece, Markup) and piece.role == "close" and isinstance(before, str) and before.endswith(" "):
            pieces[-1:] = [before.rstrip(" "), piece, " "]
        elif isinstance(piece, Markup) and isinstance(before, Markup) and _is_lone(before) and _is_lone(piece):
            pieces[-1] = Markup(before.raw + piece.raw)
        else:
            pieces.append(piece)
    return pieces


def _is_lone(code: Markup) -> bool:
    return code.role == "alone" and not code.spelling


def _is_idle(text: Marked) -> bool:
    return all(not each.strip() if isinstance(each, str) else each.is_break or each.role != "alone" for each in text)


class Speller:
    """Spells a sentence, and then its translations with the same number for the same code."""

    def __init__(self, *, keep: bool = True, taken: Iterable[int] = ()) -> None:
        """Without `keep`, formatting is dropped. The numbers `taken` are passed over."""
        self._keep = keep
        self._numbers = itertools.filterfalse(set(taken).__contains__, itertools.count(1))
        self._known: dict[Hashable, str] = {}

    def text(self, text: Marked) -> str:
        parts: list[str] = []
        for part in self.pieces(text):
            # A dropped code between two spaces leaves one.
            if parts and parts[-1].endswith(" "):
                part = part.lstrip(" ")
            if part:
                parts.append(part)
        return "".join(parts)

    def pieces(self, text: Marked) -> Iterator[str]:
        closing, closers = partners(text), dict[int, str]()
        seen = collections.Counter[Hashable]()
        for place, piece in enumerate(text):
            if isinstance(piece, str):
                yield piece
            elif place in closers:
                yield closers[place]
            else:
                kind = (place in closing, piece.name)
                seen[kind] += 1
                key = (kind, seen[kind])
                if key not in self._known:
                    self._known[key] = self._new(piece, paired=place in closing)
                if place in closing:
                    closers[closing[place]] = self._known[key].replace("<", "</")
                yield self._known[key]

    def _new(self, code: Markup, *, paired: bool) -> str:
        if code.spelling and not paired:
            return code.spelling
        if not self._keep:
            return " " if code.is_break else ""
        return f"<g{next(self._numbers)}>" if paired else f"<x{next(self._numbers)}/>"


class Spelt:
    """A sentence as `source`, the text that a model is given, and the way back from a translation of that."""

    def __init__(self, text: Marked) -> None:
        self._text = text
        self._spell(text)
        # The search keeps only the spellings that `codes.find` recognises, so any other becomes a numbered tag.
        starts = itertools.accumulate(map(len, self._parts), initial=0)
        found, plain = {(code.start, code.text) for code in codes.find(self.source)}, words(text)
        # Looking for every code in a long text would take quadratic time, and its letters rule most out.
        letters = set(plain)
        spellings = {piece.spelling for piece in text if isinstance(piece, Markup)}
        in_words = {part for part in spellings if letters.issuperset(part) and part in plain}
        pieces = list(text)
        for place, (piece, part, start) in enumerate(zip(text, self._parts, starts, strict=False)):
            if isinstance(piece, Markup) and piece.spelling and ((start, part) not in found or part in in_words):
                pieces[place] = piece._replace(spelling="")
        self._spell(pieces)

    def restored(self, translation: str) -> Marked:
        """The translation with the codes in place of their spellings. Codes that it got wrong are placed anew."""
        return self._restored(translation) or self._restored(codes.place(self.source, translation)) or self._text

    def tags(self) -> dict[str, Marked]:
        """Each numbered tag that opens a pair or stands alone, with the code or the two halves that it stands for."""
        closing = partners(self._text)
        return {
            part: [self._text[at] for at in dict.fromkeys([place, closing.get(place, place)])]
            for place, part in enumerate(self._parts)
            if isinstance(self._text[place], Markup) and _TAG.fullmatch(part) and not part.startswith("</")
        }

    def _spell(self, text: Marked) -> None:
        taken = (int(tag.strip("</gx>")) for tag in _TAG.findall(words(text)))
        self._parts = list(Speller(taken=taken).pieces(text))
        self.source = "".join(self._parts)

    def _restored(self, translation: str) -> Marked | None:
        places = collections.defaultdict[str, collections.deque[int]](collections.deque)
        for place, (piece, part) in enumerate(zip(self._text, self._parts, strict=True)):
            if isinstance(piece, Markup):
                places[part].append(place)
        if not places:
            return [translation]
        closing, expected = partners(self._text), []
        # Each language has its own plural forms, and so repeats a code more or less often.
        repeats = bool(icu.find(self.source))
        closers, restored = set(closing.values()), list[str | Markup]()
        own = {part for part in places if not _TAG.fullmatch(part)}
        for part in _cut_at(own, translation):
            if part not in places:
                if part:
                    restored.append(part)
                continue
            if not places[part]:
                return None
            place = places[part].popleft()
            if repeats:
                places[part].append(place)
            if place in closing:
                expected.append(closing[place])
            elif place in closers and (not expected or expected.pop() != place):
                return None
            restored.append(self._text[place])
        return None if expected or (any(places.values()) and not repeats) else restored


def _cut_at(spellings: set[str], text: str) -> Iterator[str]:
    """The text in parts: each numbered tag, each of the `spellings`, and what stands between them.

    One pattern of all the spellings would try each of them at every code, which takes quadratic time.
    """
    lengths = sorted({len(spelling) for spelling in spellings}, reverse=True)
    firsts = {"<", *(spelling[0] for spelling in spellings)}
    done = 0
    for start, character in enumerate(text):
        if character not in firsts or start < done:
            continue
        tag = _TAG.match(text, start)
        candidates = (text[start : start + length] for length in lengths)
        if code := tag[0] if tag else next(filter(spellings.__contains__, candidates), ""):
            yield from (text[done:start], code)
            done = start + len(code)
    yield text[done:]
