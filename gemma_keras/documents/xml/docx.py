"""Word documents. Only the paragraphs whose text changes are written anew."""

import collections
import copy
import io
import itertools
import re
import zipfile
from collections.abc import Iterator

from gemma_keras.documents import files, marked
from gemma_keras.documents.files import InMemory
from gemma_keras.documents.filling import Filler, spliced
from gemma_keras.documents.marked import Marked, Markup
from gemma_keras.documents.xml import docx_direction, editor
from gemma_keras.documents.xml.editor import Editor
from gemma_keras.documents.xml.nodes import Node
from gemma_keras.errors import UserError
from gemma_keras.text import writing

PARTS = re.compile(r"word/(document|header|footer|footnotes|endnotes|comments)\d*\.xml")
_CONTAINERS = ("hyperlink", "ins", "moveto", "smarttag", "customxml", "sdt", "dir", "bdo")
# Word makes these anew, and they would cut sentences and words into pieces.
_NOISE = ("rpr", "prooferr", "lastrenderedpagebreak", "softhyphen")
# These follow from a run's words, and are no part of its style.
_PROOFING = re.compile(r'<(\w+:)?(lang|noProof|rtl|rFonts(?= \w+:hint="\w+"/>))\b[^>]*/>')
# These stand for a word of the sentence. Any other code at a paragraph's end stays there.
_WORDS = ("fldsimple", "sym", "m:omath", "object")
_LINK = re.compile(r"\s*HYPERLINK\b")


class _Style(str):
    """A run's properties, as the `link` of the pair of codes around the text that has them."""


def rewrite(content: bytes, fill: Filler) -> bytes:
    name, result = fill.file.name, io.BytesIO()
    with zipfile.ZipFile(result, "w") as translated:
        for member, data in members(content, name):
            if PARTS.fullmatch(member.filename):
                part = InMemory(f"{name}/{member.filename}", data)
                text = "".join(part.text())
                if (new := rewrite_part(text, part.name, fill)) != text:
                    data = encoded_part(new)
            translated.writestr(copy.copy(member), data)
    return result.getvalue()


def members(content: bytes, name: str) -> Iterator[tuple[zipfile.ZipInfo, bytes]]:
    if not content.startswith(b"PK"):
        raise UserError(f"{name} is not a DOCX file, or has a password. Save it from Word as a plain .docx.")
    with files.open_zip(name, io.BytesIO(content)) as archive:
        if not any(map(PARTS.fullmatch, archive.namelist())):
            raise UserError(f"{name} is a zip, but holds no Word document. Save it from Word as a .docx.")
        for member in archive.infolist():
            try:
                data = archive.read(member)
            except files.READ_ERRORS as error:
                raise files.damaged(name, error) from error
            yield member, data


def rewrite_part(text: str, name: str, fill: Filler) -> str:
    """Translates the XML of a member that has paragraphs."""
    source, target = map(writing.direction_of, fill.direction)
    if target and target != (source or "ltr"):
        text = docx_direction.turned(text, name, target)
    edit = Editor(text, name, "p")
    for paragraph in edit.units:
        edit.replace(paragraph, paragraph, _paragraph(paragraph, fill))
    return edit.text()


def encoded_part(text: str) -> bytes:
    return re.sub(r'\A(<\?xml[^>]*encoding=")[^"]*', r"\1UTF-8", text).encode()


def _paragraph(paragraph: Node, fill: Filler) -> str:
    source = _with_fields(list(_content(paragraph, fill)), paragraph.prefix)
    text, parts = list(source), fill.in_parts(source)
    for core, translation in reversed(parts):
        text[core] = translation
    if not parts:
        return fill.traced(_markup(paragraph, fill), source)
    direction = writing.direction_of(fill.direction.target_lang)
    return fill.traced(_runs(text, paragraph.prefix, direction=direction), source)


def _markup(node: Node, fill: Filler) -> str:
    """The node as it is, but for the paragraphs of the text boxes in it."""
    boxes = [box for child in node.children() for box in _outermost_paragraphs(child)]
    edits = [(box.start - node.start, box.end - node.start, _paragraph(box, fill).encode()) for box in boxes]
    return spliced(node.outer.encode(), edits).decode()


def _outermost_paragraphs(node: Node) -> list[Node]:
    return [node] if node.tag == "p" else [box for child in node.children() for box in _outermost_paragraphs(child)]


def _content(container: Node, fill: Filler) -> Iterator[str | Markup]:
    """The pieces of a paragraph, a link or the like, between a pair of codes that has its commonest style.

    Each stretch in another style is between a pair of codes of its own.
    """
    inner = next(iter(container.children("sdtcontent")), container)
    children = [child for child in inner.children() if not child.tag.endswith("pr")]
    if not children:
        yield Markup(container.outer, is_break=True)
        return
    sizes = collections.Counter[str]()
    for run in inner.children("r"):
        sizes[_style(run)] += sum(len((text.text or "").strip()) for text in run.children("t"))
    usual = max(sizes, key=lambda style: (not style and sizes[style] > 0, sizes[style]), default="")
    yield Markup(container.data[container.start : children[0].start].decode(), "open", _Style(usual))
    items = (item for child in children for item in _items(child, fill))
    for style, group in itertools.groupby(items, key=lambda item: item[0]):
        pieces = [piece for _, piece in group]
        if style not in (None, usual) and marked.words(pieces).strip():
            pieces = [Markup("", "open", _Style(style)), *pieces, Markup("", "close", _Style(style))]
        yield from pieces
    yield Markup(container.data[children[-1].end : container.end].decode(), "close", _Style(usual))


def _items(node: Node, fill: Filler) -> Iterator[tuple[str | None, str | Markup]]:
    """The pieces of an element, each with the style of its run. The style is None for what is not text in a run."""
    if node.tag in _CONTAINERS:
        yield from ((None, piece) for piece in _content(node, fill))
    elif node.tag == "r":
        properties = "".join(each.outer for each in node.children("rpr"))
        for child in node.children():
            if child.tag in ("t", "nobreakhyphen"):
                yield _style(node), (child.text or "") if child.tag == "t" else "\u2011"
            elif child.tag not in _NOISE:
                run = f"{node.opening}{properties}{_markup(child, fill)}{node.closing}"
                kind = next((value for name, value in child.items() if name.endswith("fldCharType")), None)
                yield None, Markup(run, name=kind or child.text, is_break=child.tag not in _WORDS)
    elif node.tag not in _NOISE:
        yield None, Markup(_markup(node, fill), is_break=node.tag not in _WORDS)


def _style(run: Node) -> str:
    properties = "".join(child.outer for each in run.children("rpr") for child in each.children())
    return _PROOFING.sub("", properties)


def _with_fields(text: Marked, prefix: str) -> list[str | Markup]:
    """Makes a field one code, since Word computes its text. A link's text is the author's, and stays in a pair."""
    result: list[str | Markup] = []
    begun: list[int] = []
    for piece, style in _styled(text):
        result.append(piece)
        if isinstance(piece, Markup) and piece.name == "begin":
            begun.append(len(result) - 1)
        elif isinstance(piece, Markup) and piece.name == "end" and begun:
            start = begun.pop()
            result[start:] = _field(result[start:], prefix, style)
    return result


def _field(text: Marked, prefix: str, style: str) -> Marked:
    names = [piece.name if isinstance(piece, Markup) else None for piece in text]
    if "separate" not in names or not _LINK.match("".join(str(name) for name in names[1:] if name)):
        halves = sum(isinstance(piece, Markup) and piece.role != "alone" for piece in text)
        return [Markup(_runs(text, prefix, style))] if halves == 2 * len(marked.partners(text)) else text
    shown = names.index("separate") + 1
    opening, closing = (_runs(part, prefix, style) for part in (text[:shown], text[-1:]))
    return [Markup(opening, "open", "link"), *text[shown:-1], Markup(closing, "close", "link")]


def _styled(text: Marked, outer: str = "") -> Iterator[tuple[str | Markup, str]]:
    """Each piece, with the style of the innermost pair around it."""
    styles = [outer]
    for piece in text:
        if isinstance(piece, Markup) and isinstance(piece.link, _Style):
            styles = [*styles, piece.link] if piece.role == "open" else styles[:-1] or [outer]
        yield piece, styles[-1]


def _runs(text: Marked, prefix: str, outer: str = "", direction: str = "") -> str:
    """The text as XML. `direction` is that of its language."""

    def run(words: str, style: str) -> str:
        properties = editor.element(f"{prefix}rPr", style) if style else ""
        content = editor.element(f"{prefix}t", editor.escape(words), {"xml:space": "preserve"})
        return editor.element(f"{prefix}r", properties + content)

    parts, whole = [], marked.words(text)
    for piece, style in _styled(text, outer):
        if isinstance(piece, Markup):
            parts.append(piece.raw)
            continue
        for words, is_rtl in docx_direction.stretches(piece, whole, direction):
            parts.append(run(words, docx_direction.right_to_left(style, prefix) if is_rtl else style))
    return "".join(parts)
