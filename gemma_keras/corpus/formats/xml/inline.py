"""The segments of TMX and XLIFF as text: a placeholder as its own spelling, and formatting as short numbered tags."""

import collections
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from gemma_keras.corpus.context import Reading
from gemma_keras.text import codes

# What these elements hold is the original document's code, and not the sentence.
_OPENING, _CLOSING, _STANDALONE = ("bpt", "bx", "sc"), ("ept", "ex", "ec"), ("ph", "x", "it", "ut")
# These hold the text that they format.
_ENCLOSING = ("g", "pc")
# Tracked changes in Trados.
_DELETED = ("x-sdl-deleted", "x-sdl-feedback-deleted")
_BREAK = re.compile(r"(?i)<\W*(\w+:)?(br|tab|lb|cr)\b|\\(line|tab|par)\b|^(x-)?(lb|pb|br|tab|break)$")
# Angular gives a name such as LINE_BREAK in place of an equivalent text.
_NAME = re.compile(r"[A-Z][A-Z0-9_]{3,}")


def texts(source: Element | None, target: Element | None, unit: Element, name: str, reading: Reading) -> list[str]:
    """The two sides of a segment of the file `name`. A code has the same number on both."""
    sides = [Element("") if side is None else side for side in (source, target)]
    if not any(map(len, sides)):
        return [side.text or "" for side in sides]
    writer = _Writer(unit, keep=reading.config.inline_codes == "keep")
    written = [writer.text(side) for side in sides]
    if writer.spellings:
        reading.segments_with_codes += 1
        reading.note(name, f"inline formatting codes {'kept as numbered tags' if writer.keep else 'removed'}")
    return written


class _Writer:
    """Remembers what it wrote for each code of the source, for the same code in the target."""

    def __init__(self, unit: Element, *, keep: bool) -> None:
        self.keep = keep
        self.spellings: dict[tuple[object, ...], str] = {}
        self._data = {data.get("id"): data.text for data in unit.iterfind("originaldata/data")}
        self._tags = 0

    def text(self, segment: Element) -> str:
        self._seen = collections.Counter[tuple[object, ...]]()
        self._closing = _closing_halves(segment)
        self._paired = set(self._closing.values())
        self._written: dict[Element, str] = {}
        pieces: list[str] = []
        for piece in self._pieces(segment):
            # A dropped code between two spaces leaves one.
            if piece := piece.lstrip(" ") if pieces and pieces[-1].endswith(" ") else piece:
                pieces.append(piece)
        return "".join(pieces)

    def _pieces(self, element: Element) -> Iterator[str]:
        yield element.text or ""
        for child in element:
            if child in self._closing:
                yield self._written.get(self._closing[child], "").replace("<", "</")
            elif child.tag in _OPENING + _CLOSING + _STANDALONE:
                self._written[child] = self._spelling(child, paired=child in self._paired)
                yield self._written[child]
            elif child.tag in _ENCLOSING:
                tag = self._spelling(child, paired=True)
                yield from (tag, *self._pieces(child), tag.replace("<", "</"))
            elif child.tag == "cp":
                yield _code_point(child.get("hex", ""))
            elif child.get("mtype") not in _DELETED and child.get("mq:tctype") != "del":
                yield from self._pieces(child)
            yield child.tail or ""

    def _spelling(self, code: Element, *, paired: bool) -> str:
        """A code is known on the other side by its id, or else by its content and its rank among its like."""
        kind = (paired, code.get("x") or code.get("id") or code.text or code.get("equiv-text"))
        self._seen[kind] += 1
        key = (*kind, self._seen[kind])
        if key not in self.spellings:
            self.spellings[key] = ("" if paired else self._placeholder(code)) or self._formatting(code, paired)
        return self.spellings[key]

    def _placeholder(self, code: Element) -> str:
        equivalent = code.get("equiv-text") or code.get("equiv") or ""
        for original in (code.get("disp"), equivalent, self._data.get(code.get("dataRef")), code.text):
            found = [each.text for each in codes.find(original or "") if each.kind in ("placeholder", "number")]
            if found and original != "{}":  # memoQ fills its formatting codes with these braces.
                return "".join(found)
        return "" if "<" in equivalent or _NAME.fullmatch(equivalent) else equivalent

    def _formatting(self, code: Element, paired: bool) -> str:
        if self.keep:
            self._tags += 1
            return f"<g{self._tags}>" if paired else f"<x{self._tags}/>"
        names = ("disp", "equiv-text", "equiv", "ctype", "type", "subType")
        hints = [code.text, *(code.get(name, "").removeprefix("xlf:") for name in names)]
        return " " if not paired and any(hint and _BREAK.search(hint) for hint in hints) else ""


def _closing_halves(segment: Element) -> dict[Element, Element]:
    """From each closing code to the one that it closes: that which it names, or else the last one open."""
    still_open: dict[object, Element] = {}
    halves = {}
    for code in segment.iter():
        link = code.get("i") or code.get("rid") or code.get("startRef") or code.get("id") or code
        if code.tag in _OPENING:
            still_open[link] = code
        elif code.tag in _CLOSING and still_open:
            halves[code] = still_open.pop(link) if link in still_open else still_open.popitem()[1]
    return halves


def _code_point(digits: str) -> str:
    try:
        return chr(int(digits, 16)).encode().decode()
    except (ValueError, OverflowError):
        return "\ufffd"
