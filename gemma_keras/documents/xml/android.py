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

UNITS = ("string", "string-array", "plurals")
_REFERENCE = re.compile(r"\s*[@?][\w.:/+]+\s*")
_SYNTAX = re.compile(r'(?s)(?:\\u[0-9a-fA-F]{4})+|\\.|"|[ \t\n\r]+')
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", '"': '\\"', "\n": "\\n", "\t": "\\t"})
# Android would drop a second space, and XML cannot hold controls.
_AS_NUMBERS = re.compile(r"(?<= ) |[\x01-\x1f]")


def entries(file: File) -> Iterator[Entry]:
    for key, string in strings_in(nodes.read(file, *UNITS)):
        yield Entry(string.line, [text_of(string)], key=key, context=context_of(string))


def rewrite(text: str, fill: Filler) -> str:
    edit = Editor(text, fill.file.name, *UNITS)
    for _, string in strings_in(edit.units):
        source = text_of(string)
        if (translation := fill.at(string.line, context_of(string)).marked(source)) is not source:
            edit.fill(string, markup_of(as_format(string, translation)))
    return edit.text()


def as_format(string: Node, translation: Marked) -> Marked:
    """A model's translation with its % doubled if the string takes arguments, where a lone one stops the app."""
    plain = marked.Speller().text(text_of(string))
    formats = string.get("formatted") != "false" and any(code.text[0] == "%" for code in codes.find(plain))
    signs = "%" if formats else ""
    return [codes.with_signs_doubled(plain, piece, signs) if isinstance(piece, str) else piece for piece in translation]


def markup_of(text: Marked) -> str:
    markup = re.sub(r"\A | \Z", r"\\u0020", written(text, _escape))
    # A string that begins with one of these would be a reference.
    return f"\\{markup}" if markup.startswith(("@", "?")) else markup


def strings_in(units: Iterable[Node]) -> Iterator[tuple[tuple[object, ...], Node]]:
    """Each element that holds text to translate, with its key."""
    for unit in units:
        for index, string in enumerate([unit] if unit.tag == "string" else unit.children("item")):
            if string.inherited("translatable") != "false" and not _REFERENCE.fullmatch(string.text or ""):
                yield (unit.tag, unit.get("name"), unit.get("product"), string.get("quantity", index)), string


def context_of(string: Node) -> str:
    """The resource's name, and a plural's quantity, as `files.other`."""
    return ".".join(filter(None, [string.inherited("name"), string.get("quantity")]))


def text_of(string: Node) -> Marked:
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
