"""Android's string resources."""

import re
from collections.abc import Iterable, Iterator

from gemma_keras.documents import marked
from gemma_keras.documents.entries import Entry
from gemma_keras.documents.files import File
from gemma_keras.documents.filling import Filler, written
from gemma_keras.documents.keyed import prose
from gemma_keras.documents.marked import Marked, Markup
from gemma_keras.documents.messages import Message, plural_forms
from gemma_keras.documents.syntax import PROSE
from gemma_keras.documents.xml import editor, nodes
from gemma_keras.documents.xml.editor import Editor
from gemma_keras.documents.xml.nodes import Node, Reference
from gemma_keras.text import codes, segments
from gemma_keras.text.languages import Direction
from gemma_keras.text.plural_categories import CATEGORIES

UNITS = ("string", "string-array", "plurals")
_REFERENCE = re.compile(r"\s*[@?][\w.:/+]+\s*")
_SYNTAX = re.compile(r'(?s)(?:\\u[0-9a-fA-F]{4})+|\\.|"|[ \t\n\r]+')
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", '"': '\\"', "\n": "\\n", "\t": "\\t"})
# Android would drop a second space, and XML cannot hold controls.
_AS_NUMBERS = re.compile(r"(?<= ) |[\x01-\x1f]")

Key = tuple[str, str | None, str | None, str | int]


def entries(file: File) -> Iterator[Entry]:
    for key, string in strings_in(nodes.read(file, *UNITS)):
        entry = Entry(string.line, [text_of(string)], key=key, context=context_of(string))
        entry = entry.revised(unfit=prose.NOT_PROSE) if is_literal(string) else entry
        yield entry.revised(key=key[:-1], category=key[-1]) if key[-1] in CATEGORIES else entry


def rewrite(text: str, fill: Filler) -> str:
    laid_out = Quantities(text, fill.file.name, fill.direction)
    edit = Editor(laid_out.text, fill.file.name, *UNITS)
    for key, string in strings_in(edit.units):
        if is_literal(string):
            fill.left[prose.NOT_PROSE] += 1
            continue
        origin, message = laid_out.forms.get(key, (string, Message("")))
        entry = fill.at(laid_out.lines.get(key, origin.line), context_of(string))
        source = text_of(origin)
        translation = entry.marked(source, message)
        if translation is not source or source != text_of(string):
            edit.fill(string, markup_of(as_format(string, translation, message.text)))
    return edit.text()


class Quantities:
    """A file whose plurals have the target language's quantities.

    Attributes:
        text: the file with a copy of the `other` item for each new quantity, and without those that are never shown.
        forms: for the key of each plural's item, the source's item whose markup it takes, and what it translates.
        lines: where the source has each string, by its key.
    """

    def __init__(self, text: str, name: str, direction: Direction) -> None:
        edit = Editor(text, name, *UNITS)
        self.forms: dict[Key, tuple[Node, Message]] = {}
        self.lines = {key: string.line for key, string in strings_in(edit.units)}
        for plural in (unit for unit in edit.units if unit.tag == "plurals"):
            self._lay_out(edit, plural, direction)
        self.text = edit.text()

    def _lay_out(self, edit: Editor, plural: Node, direction: Direction) -> None:
        items = {item.get("quantity", ""): item for item in plural.children("item")}
        sources = {str(key[-1]): marked.Spelt(text_of(item)).source for key, item in strings_in([plural])}
        if "other" not in sources or not set(items) <= set(CATEGORIES):
            return
        forms = plural_forms(sources, PROSE, direction)
        for quantity in items.keys() - forms.keys():
            edit.remove(items[quantity])
        for quantity, message in forms.items():
            self.forms[_key(plural, quantity)] = items[message.origin], message
            if quantity not in items:
                later = CATEGORIES[CATEGORIES.index(quantity) :]
                following = next(items[each] for each in later if each in items and each in forms)
                edit.add_before(following, editor.with_attributes(items["other"], {"quantity": quantity}))


def as_format(string: Node, translation: Marked, source: str = "") -> Marked:
    """A model's translation with its % doubled if the string takes arguments, where a lone one stops the app.

    `source` is what was translated, if that is not the string's own text.
    """
    plain = source or marked.Speller().text(text_of(string))
    formats = string.get("formatted") != "false" and any(code.text[0] == "%" for code in codes.find(plain))
    signs = "%" if formats else ""
    return [codes.with_signs_doubled(plain, piece, signs) if isinstance(piece, str) else piece for piece in translation]


def markup_of(text: Marked) -> str:
    markup = re.sub(r"\A | \Z", r"\\u0020", written(text, _escape))
    # A string that begins with one of these would be a reference.
    return f"\\{markup}" if markup.startswith(("@", "?")) else markup


def strings_in(units: Iterable[Node]) -> Iterator[tuple[Key, Node]]:
    """Each element that holds text to translate, with its key."""
    for unit in units:
        for index, string in enumerate([unit] if unit.tag == "string" else unit.children("item")):
            if string.inherited("translatable") != "false" and not _REFERENCE.fullmatch(string.text or ""):
                yield _key(unit, string.get("quantity", index)), string


def is_literal(string: Node) -> bool:
    """Whether it is a path, a colour, a date pattern or the like, which is only ever copied."""
    if len(string) or string.get("quantity"):
        return False
    text = marked.words(text_of(string))
    return segments.has_letters(text) and not prose.is_prose(text, context_of(string))


def key_of(string: Node) -> Key:
    """The key that `strings_in` gives it."""
    unit = string if string.tag == "string" or string.parent is None else string.parent
    return _key(unit, string.get("quantity") or (0 if unit is string else unit.children("item").index(string)))


def _key(unit: Node, part: str | int) -> Key:
    return unit.tag, unit.get("name"), unit.get("product"), part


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
        if isinstance(child, Reference):
            yield Markup(child.outer, name=child.tag, spelling=child.tag)
        elif child.tag.endswith(":g") or not (text or len(child)):
            yield Markup(child.outer, name=text, spelling=text, is_break=child.tag == "br")
        else:
            yield Markup(child.opening, "open", name=child.tag)
            yield from _pieces(child)
            yield Markup(child.closing, "close")
        yield child.tail or ""


def _escape(words: str) -> str:
    return editor.escape(_AS_NUMBERS.sub(lambda found: f"\\u{ord(found[0]):04x}", words.translate(_ESCAPES)))
