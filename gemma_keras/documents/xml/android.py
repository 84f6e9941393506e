"""Android's string resources."""

import re
from collections.abc import Iterable, Iterator

from gemma_keras.documents import marked
from gemma_keras.documents.entries import Entry
from gemma_keras.documents.files import File
from gemma_keras.documents.filling import Filler, written
from gemma_keras.documents.marked import Marked, Markup
from gemma_keras.documents.xml import editor, nodes
from gemma_keras.documents.xml.editor import Editor
from gemma_keras.documents.xml.nodes import Node
from gemma_keras.text import codes

_UNITS = ("string", "string-array", "plurals")
_REFERENCE = re.compile(r"\s*[@?][\w.:/+]+\s*")
_SYNTAX = re.compile(r'(?s)(?:\\u[0-9a-fA-F]{4})+|\\.|"|[ \t\n\r]+')
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", '"': '\\"', "\n": "\\n", "\t": "\\t"})
# Android would drop a second space, and XML cannot hold controls.
_AS_NUMBERS = re.compile(r"(?<= ) |[\x01-\x1f]")


def entries(file: File) -> Iterator[Entry]:
    for key, string in _strings(nodes.read(file, *_UNITS)):
        yield Entry(string.line, [_text(string)], key=key, context=_context(string))


def rewrite(text: str, fill: Filler) -> str:
    edit = Editor(text, fill.file.name, *_UNITS)
    for _, string in _strings(edit.units):
        source = _text(string)
        if (translation := fill.at(string.line, _context(string)).marked(source)) is source:
            continue
        plain = marked.Speller().text(source)
        # In a string that takes arguments, a lone % stops the app.
        formats = string.get("formatted") != "false" and any(code.text[0] == "%" for code in codes.find(plain))
        signs = "%" if formats else ""
        pieces = [
            codes.with_signs_doubled(plain, piece, signs) if isinstance(piece, str) else piece for piece in translation
        ]
        markup = re.sub(r"\A | \Z", r"\\u0020", written(pieces, _escape))
        # A string that begins with one of these would be a reference.
        edit.fill(string, f"\\{markup}" if markup.startswith(("@", "?")) else markup)
    return edit.text()


def _strings(units: Iterable[Node]) -> Iterator[tuple[tuple[object, ...], Node]]:
    """Each element that holds text to translate, with its key."""
    for unit in units:
        for index, string in enumerate([unit] if unit.tag == "string" else unit.children("item")):
            if string.inherited("translatable") != "false" and not _REFERENCE.fullmatch(string.text or ""):
                yield (unit.tag, unit.get("name"), unit.get("product"), string.get("quantity", index)), string


def _context(string: Node) -> str:
    """The resource's name, and a plural's quantity, as `files.other`."""
    return ".".join(filter(None, [string.inherited("name"), string.get("quantity")]))


def _text(string: Node) -> Marked:
    """What the app shows: escapes undone, and white space collapsed except between double quotes."""
    pieces, quoted = list(_pieces(string)), False

    def meaning(found: re.Match[str]) -> str:
        nonlocal quoted
        if found[0] == '"':
            quoted = not quoted
            return ""
        if found[0].isspace():
            return found[0] if quoted else " "
        if len(found[0]) > 2:
            return bytes.fromhex(found[0].replace("\\u", "")).decode("utf-16-be", "replace")
        return {"n": "\n", "t": "\t"}.get(found[0][1], found[0][1])

    pieces[0] = str(pieces[0]).lstrip(" \t\n\r")
    pieces[-1] = re.sub(r"(?<![\\ \t\n\r])[ \t\n\r]+\Z", "", str(pieces[-1]))
    return [_SYNTAX.sub(meaning, piece) if isinstance(piece, str) else piece for piece in pieces]


def _pieces(element: Node) -> Iterator[str | Markup]:
    yield element.text or ""
    for child in element.children():
        text = "".join(child.itertext())
        if child.tag.endswith(":g") or not text:
            yield Markup(child.outer, name=text, spelling=text, is_break=child.tag == "br")
        else:
            yield Markup(child.opening, "open", name=child.tag)
            yield from _pieces(child)
            yield Markup(child.closing, "close")
        yield child.tail or ""


def _escape(words: str) -> str:
    return editor.escape(_AS_NUMBERS.sub(lambda found: f"\\u{ord(found[0]):04x}", words.translate(_ESCAPES)))
