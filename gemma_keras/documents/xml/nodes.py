"""An XML file as a stream of units, whose elements know where in the file they stand."""

import logging
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NoReturn
from xml.etree.ElementTree import Element
from xml.parsers import expat

from gemma_keras.documents import limits, mistakes
from gemma_keras.documents.files import File
from gemma_keras.errors import UserError
from gemma_keras.file_formats import XML_ENCODING

logger = logging.getLogger(__name__)

_DECLARATION = re.compile(r"\A\s*<\?xml\s[^>]*>")
_ROOT = re.compile(r"(?s)(?:\s|<\?.*?\?>|<!--.*?-->|<!(?:[^>\[]|\[.*?\])*+>)*+<(?:[\w.-]+:)?([\w.-]+)")
_START_TAG = re.compile(rb"""<([^\s/>]+)(?:[^>"']|"[^"]*"|'[^']*')*+>""")
# XML forbids these, but translation tools copy them out of Word documents all the same.
FORBIDDEN = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
_CONTROL = re.compile(FORBIDDEN + r"|&#(?:x0*(?:[0-8bcefBCEF]|1[0-9a-fA-F])|0*(?:[0-8]|1[124-9]|2\d|3[01]));")
_ANDROID = frozenset(["resources", "string-array", "plurals"])
_REFERENCE = re.compile(r"&(?!(?:amp|lt|gt|apos|quot);)([^\s&;#]+);")
_LONGEST_ENTITY = 1000


class Node(Element):
    """An element. Its `tag` is in lower case, and without the prefix of the root.

    Its start tag stands at `start` in `data`, the file as UTF-8, and its end tag at `close`. A file that is only read
    is not kept, and the markup of its nodes is empty.
    """

    __slots__ = ("close", "data", "line", "parent", "start")
    close: int
    data: bytes
    line: int
    parent: "Node | None"
    start: int

    def children(self, *tags: str) -> list["Node"]:
        return [child for child in self if isinstance(child, Node) and (not tags or child.tag in tags)]

    def child(self, *tags: str) -> "Node | None":
        return next(iter(self.children(*tags)), None)

    def descendants(self, tag: str) -> list["Node"]:
        return [node for node in self.iter(tag) if isinstance(node, Node)]

    def lineage(self) -> Iterator["Node"]:
        """This node, and then each one around it."""
        node: Node | None = self
        while node is not None:
            yield node
            node = node.parent

    def inherited(self, attribute: str) -> str | None:
        return next((node.attrib[attribute] for node in self.lineage() if attribute in node.attrib), None)

    @property
    def opening(self) -> str:
        found = _START_TAG.match(self.data, self.start)
        return found[0].decode() if found else ""

    @property
    def name(self) -> str:
        """The tag as the file spells it."""
        return re.split(r"[\s/>]", self.opening)[0][1:]

    @property
    def prefix(self) -> str:
        return self.name[: self.name.find(":") + 1]

    @property
    def closing(self) -> str:
        return "" if self.opening.endswith("/>") else f"</{self.name}>"

    @property
    def content_start(self) -> int:
        return self.start + len(self.opening.encode())

    @property
    def end(self) -> int:
        return self.content_start if self.opening.endswith("/>") else self.data.find(b">", self.close) + 1

    @property
    def outer(self) -> str:
        return self.data[self.start : self.end].decode()


class Reference(Node):
    """An entity that the file declares, such as `&app_name;`. It is never expanded, and its `tag` is its markup."""

    __slots__ = ()

    @property
    def end(self) -> int:
        return self.start + len(self.tag.encode())


def root_of(start: str) -> str:
    """The tag of the root, from the start of a file. Empty if that is no XML."""
    found = _ROOT.match(start)
    return found[1].lower() if found else ""


def read(file: File, *tags: str) -> Iterator[Node]:
    """The outermost elements with these tags, one at a time."""
    return Parser(file.name, tags).units(file.text(XML_ENCODING))


class Parser:
    """Reads with expat, which fetches nothing. Only Android's resources may declare entities, and only short texts."""

    def __init__(self, name: str, tags: Collection[str], data: bytes = b"") -> None:
        self._name, self._tags, self._data = name, tags, data
        self._prefix: str | None = None
        self._open: Node | None = None
        self._unit: Node | None = None
        self._depth = self._elements = self._progress = 0
        self._ready: list[Node] = []
        self._texts: list[str] = []
        self._parser = parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler, parser.SkippedEntityHandler = self._declare, self._refer
        self._entity_sizes: dict[str, int] = {}

    def units(self, chunks: Iterable[str]) -> Iterator[Node]:
        # The last two chunks, and where in the file they begin, are kept to explain an error.
        recent, start = (b"", b""), 0
        try:
            for chunk in filter(None, self._acceptable(chunks)):
                self._progress += len(chunk)
                start += len(recent[0])
                recent = recent[1], chunk.encode()
                self._parser.Parse(recent[1], False)
                if self._progress > limits.RECORD_CHARACTERS:
                    raise limits.record_too_long(self._origin)
                ready, self._ready = self._ready, []
                yield from ready
            self._parser.Parse("", True)
        except expat.ExpatError as error:
            line, advice = self._mistake(error, b"".join(recent), max(self._parser.ErrorByteIndex - start, 0))
            raise UserError(f"{self._name}:{line}: broken XML ({expat.ErrorString(error.code)}). {advice}.") from error
        yield from self._ready

    def _mistake(self, error: expat.ExpatError, data: bytes, stop: int) -> mistakes.Mistake:
        before, after = (part.decode(errors="ignore") for part in (data[:stop], data[stop:]))
        if self._open is not None and expat.ErrorString(error.code) == expat.errors.XML_ERROR_TAG_MISMATCH:
            name = re.split(r"[\s>]", after, maxsplit=1)[0]
            if any(node.tag == self._tag(name) for node in self._open.lineage()):
                advice = f"Close the <{self._open.tag}> that opens here, before the </{name}> on line {error.lineno}"
                return mistakes.Mistake(self._open.line, advice)
            return mistakes.Mistake(error.lineno, f"No <{name[:40]}> is open here. Mend or remove the end tag")
        advice = f"Look near column {error.offset + 1} for a missing quote, or a bare & or <: write &amp; or &lt;"
        return mistakes.in_xml(before, after, error.lineno) or mistakes.Mistake(error.lineno, advice)

    def _tag(self, name: str) -> str:
        # A tool's own elements keep their prefix, so that they are never taken for the standard's.
        return name.removeprefix(self._prefix or "").lower()

    def _acceptable(self, chunks: Iterable[str]) -> Iterator[str]:
        """The text with the XML declaration and forbidden characters blanked out. No byte changes its position."""
        held, warned = "", bool(self._data)
        for number, chunk in enumerate(chunks):
            # The text is decoded already, and a declaration may be misplaced or out of date.
            text = held + (chunk if number else _DECLARATION.sub(lambda found: re.sub(r"\S", " ", found[0]), chunk))
            cut = text.find("&", max(0, len(text) - 12)) if chunk else -1
            text, held = (text, "") if cut < 0 else (text[:cut], text[cut:])
            text, replaced = _CONTROL.subn(_space, text)
            if replaced and not warned:
                warned = True
                logger.warning("%s: control characters that XML forbids read as spaces", self._name)
            yield text
        yield held

    @property
    def _origin(self) -> str:
        return f"{self._name}:{self._parser.CurrentLineNumber}"

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if self._prefix is None:
            self._prefix = name[: name.rfind(":") + 1]
        node = Node(self._tag(name), attributes)
        node.parent, node.data = self._open, self._data
        node.start, node.line = self._parser.CurrentByteIndex, self._parser.CurrentLineNumber
        if self._unit is None or self._open is None:
            self._progress = self._elements = 0
            self._unit = node if node.tag in self._tags else None
        else:
            self._keep_text(self._open)
            self._open.append(node)
        self._open, self._depth, self._elements = node, self._depth + 1, self._elements + 1
        if self._depth > limits.NESTING:
            raise limits.too_deep(self._origin)
        is_whole_file = self._unit is not None and self._unit.parent is None
        if self._elements > limits.UNIT_ELEMENTS and not is_whole_file:
            raise UserError(
                f"{self._origin}: a unit has more than the limit of {limits.UNIT_ELEMENTS:,} tags. Split it."
            )

    def _end(self, _: str) -> None:
        if (node := self._open) is not None:
            self._keep_text(node)
            node.close, self._open, self._depth = self._parser.CurrentByteIndex, node.parent, self._depth - 1
            if node is self._unit:
                self._ready.append(node)
                self._unit = None

    def _text(self, text: str) -> None:
        if self._unit is not None:
            self._texts.append(text)
        else:
            # Trados embeds the whole original document, which may be of any size and is not kept.
            self._progress = 0

    def _keep_text(self, node: Node) -> None:
        if self._texts:
            if len(node):
                node[-1].tail = "".join(self._texts)
            else:
                node.text = "".join(self._texts)
            self._texts.clear()

    def _declare(self, name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if is_parameter or value is None or _ANDROID.isdisjoint(self._tags):
            self._refuse_entity(name)
        # An attribute's entities are expanded. One that is not declared yet could be of any size.
        inner = (self._entity_sizes.get(each, _LONGEST_ENTITY) for each in _REFERENCE.findall(value))
        self._entity_sizes[name] = len(value) + sum(inner)
        if self._entity_sizes[name] > _LONGEST_ENTITY:
            raise UserError(
                f"{self._origin}: the entity &{name[:40]}; stands for more than {_LONGEST_ENTITY:,} characters, or "
                "for an entity that is not declared above it. Write its text in its place."
            )
        # With this handler, expat reports a reference in a text and does not expand it.
        self._parser.DefaultHandler = lambda _: None

    def _refer(self, name: str, _: bool) -> None:
        if name not in self._entity_sizes:
            self._refuse_entity(name)
        if self._unit is not None and self._open is not None and self._open.tag not in _ANDROID:
            node = Reference(f"&{name};")
            node.parent, node.data = self._open, self._data
            node.start, node.line = self._parser.CurrentByteIndex, self._parser.CurrentLineNumber
            self._keep_text(self._open)
            self._open.append(node)

    def _refuse_entity(self, name: str) -> NoReturn:
        raise UserError(
            f"{self._origin}: the entity &{name[:40]}; is not one of XML's own, and no other is expanded. "
            "Write the text itself in its place, and remove any <!ENTITY> line."
        )


def _space(control: re.Match[str]) -> str:
    """White space that takes as many bytes as the forbidden character did."""
    size = len(control[0].encode())
    return {1: " ", 3: "   ", 4: "    "}.get(size) or f"&#{32:0{size - 3}};"
