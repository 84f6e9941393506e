"""The inline elements of TMX, XLIFF and TBX as codes."""

import re
from collections.abc import Iterator
from typing import Literal

from gemma_keras.documents import html
from gemma_keras.documents.marked import Marked, Markup
from gemma_keras.documents.xml.nodes import Node
from gemma_keras.text import codes

# What these elements hold is the original document's code, and not the sentence.
_ROLES: dict[str, Literal["open", "close", "alone"]] = {
    **dict.fromkeys(["bpt", "bx", "sc"], "open"),
    **dict.fromkeys(["ept", "ex", "ec"], "close"),
    **dict.fromkeys(["ph", "x", "it", "ut"], "alone"),
}
# These annotate the text, and are no part of the original document.
_ANNOTATIONS = ("mrk", "sm", "em", "hi")
# Tracked changes in Trados.
_DELETED = ("x-sdl-deleted", "x-sdl-feedback-deleted")
_BREAK = re.compile(r"(?i)<\W*(\w+:)?(br|tab|lb|cr)\b|\\(line|tab|par)\b|^(x-)?(lb|pb|br|tab|break)$")
# Angular gives a name such as LINE_BREAK in place of an equivalent text, and names the halves of a pair.
_NAME = re.compile(r"[A-Z][A-Z0-9_]{2,}")
_MARKUP = re.compile(r"[<>\\&=]|\[/|\[(?:br|hr|img|url|code|quote|list|center)\]|://")
_HALF = re.compile(r"(START|CLOSE)_(\w+?)(?:_\d+)?")


def marked(segment: Node | None, unit: Node) -> Marked:
    if segment is None:
        return []
    if not len(segment):
        return [segment.text or ""]
    pieces = [piece for piece in _pieces(segment, unit) if piece]
    opened = {piece.link for piece in pieces if isinstance(piece, Markup) and piece.role == "open"}
    # Some tools give the halves of a pair different ids, and nothing that links them.
    return [piece if isinstance(piece, str) or piece.link in opened else piece._replace(link=None) for piece in pieces]


def _pieces(element: Node, unit: Node) -> Iterator[str | Markup]:
    yield element.text or ""
    for child in element.children():
        name = child.get("x") or child.get("id")
        if child.tag in _ROLES:
            yield _code(child, unit)
        elif child.tag == "cp":
            yield Markup(child.outer, name=child.get("hex"), spelling=_code_point(child.get("hex", "")))
        elif child.get("mtype") == "protected" or child.get("translate") == "no":
            text = "".join(child.itertext())
            yield Markup(child.outer, name=text, spelling=text)
        elif child.tag in _ANNOTATIONS:
            if child.get("mtype") not in _DELETED and child.get("mq:tctype") != "del":
                yield from _pieces(child, unit)
        # Beside `g` and `pc`, some tools leave a page's own tags in the text.
        elif len(child) or child.text:
            half = Markup(child.opening, "open", child.start, name or child.tag, is_break=child.tag in html.BLOCKS)
            yield from (half, *_pieces(child, unit), half._replace(raw=child.closing, role="close"))
        else:
            yield Markup(child.outer, name=name or child.tag, is_break=child.tag in html.BLOCKS | {"br"})
        yield child.tail or ""


def _code(code: Node, unit: Node) -> Markup:
    name = code.get("x") or code.get("id") or code.text or code.get("equiv-text")
    if code.tag == "x" and (half := _HALF.fullmatch(code.get("id", ""))):
        return Markup(code.outer, "open" if half[1] == "START" else "close", half[2], name)
    link = code.get("i") or code.get("rid") or code.get("startRef") or code.get("id")
    data = [each.text for each in unit.iterfind("originaldata/data") if each.get("id") == code.get("dataRef")]
    kinds = (code.get(kind, "").removeprefix("xlf:") for kind in ("ctype", "type", "subType"))
    equivalent = code.get("equiv-text") or code.get("equiv") or ""
    originals = [text for text in (code.get("disp"), equivalent, *data, code.text) if text]
    is_break = _ROLES[code.tag] == "alone" and any(map(_BREAK.search, [*originals, *kinds]))
    label = next(filter(_is_label, originals), "") if code.tag in ("ph", "x") and not is_break else ""
    return Markup(code.outer, _ROLES[code.tag], link, name, _placeholder(originals, equivalent), is_break, label)


def _is_label(original: str) -> bool:
    """Whether a code's original is words for what will stand there, and not the markup of HTML, RTF or BBCode."""
    has_word = re.search(r"[^\W\d_]{2}", original) is not None
    return has_word and not _MARKUP.search(original) and not _NAME.fullmatch(original)


def _placeholder(originals: list[str], equivalent: str) -> str:
    for original in originals:
        found = [each.text for each in codes.find(original) if each.kind in ("placeholder", "number")]
        if found and original != "{}":  # memoQ fills its formatting codes with these braces.
            return "".join(found)
    # An expression can be longer or odder than what is taken for a placeholder in plain text.
    expressions = [text for text in originals if re.fullmatch(r"(?s)\s*(\{\{.+\}\}|\$\{.+\})\s*", text)]
    if expressions:
        return " ".join(expressions[0].split())
    return "" if "<" in equivalent or _NAME.fullmatch(equivalent) else equivalent


def _code_point(digits: str) -> str:
    try:
        return chr(int(digits, 16)).encode().decode()
    except (ValueError, OverflowError):
        return "\ufffd"
