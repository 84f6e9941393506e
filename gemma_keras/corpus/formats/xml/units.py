"""An XML file as a stream of translation units."""

import re
from collections.abc import Iterator
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from gemma_keras.corpus import limits
from gemma_keras.corpus.context import MismatchError, Reading, printable
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.errors import UserError

_UNITS = {"tmx": ("tu",), "xliff": ("trans-unit", "unit")}
_DECLARATION = re.compile(r"\A(\s*)<\?xml\s[^>]*>")
_ENCODING = r"""\A\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)"""
# XML forbids these, but translation tools copy them out of Word documents all the same.
_CONTROL = re.compile(
    r"[\x01-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#(?:x0*(?:[0-8bcefBCEF]|1[0-9a-fA-F])|0*(?:[0-8]|1[124-9]|2\d|3[01]));"
)


class Unit(NamedTuple):
    element: Element
    inherited: dict[str, str]
    """The attributes of the unit and all above it, the nearest winning."""
    origin: str


class Document:
    """A TMX or XLIFF file, read with expat, which fetches nothing. Entities that the file defines are refused."""

    def __init__(self, file: InputFile, reading: Reading) -> None:
        self.root = ""
        self._file, self._reading = file, reading
        self._prefix = ""
        self._above: list[dict[str, str]] = [{}]
        self._builder: TreeBuilder | None = None
        self._unit_line = self._depth_in_unit = self._elements = self._progress = 0
        self._ready: list[Unit] = []
        self._parser = parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity

    def units(self) -> Iterator[Unit]:
        try:
            for chunk in self._chunks():
                self._progress += len(chunk)
                self._parser.Parse(chunk, False)
                if self._progress > limits.RECORD_CHARACTERS:
                    raise limits.record_too_long(self._origin)
                ready, self._ready = self._ready, []
                yield from ready
            self._parser.Parse("", True)
        except expat.ExpatError as error:
            raise UserError(
                f"{self._file.name}:{error.lineno}: broken XML ({expat.ErrorString(error.code)}, column "
                f"{error.offset + 1}). Look for a bare & or <, an unclosed tag, or a file cut short."
            ) from error
        yield from self._ready

    def _chunks(self) -> Iterator[str]:
        held = ""
        for number, chunk in enumerate(self._file.text(_ENCODING)):
            # The text is decoded already, and a declaration that is misplaced or out of date would only stop expat.
            text = held + (chunk if number else _DECLARATION.sub(r"\1", chunk))
            cut = text.find("&", max(0, len(text) - 12)) if chunk else -1
            text, held = (text, "") if cut < 0 else (text[:cut], text[cut:])
            text, replaced = _CONTROL.subn(" ", text)
            if replaced:
                self._reading.note(self._file.name, "control characters that XML forbids read as spaces", warn=True)
            yield text

    @property
    def _origin(self) -> str:
        return f"{self._file.name}:{self._parser.CurrentLineNumber}"

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if not self.root:
            prefix, colon, self.root = name.lower().rpartition(":")
            self._prefix = prefix + colon
            if self.root not in _UNITS:
                raise MismatchError(f"{self._file.name} is XML, but its root is <{name}> and not <tmx> or <xliff>.")
        if len(self._above) + self._depth_in_unit > limits.NESTING:
            raise limits.too_deep(self._origin)
        # A tool's own elements keep their prefix, so that they are never taken for the standard's.
        name = name.lower().removeprefix(self._prefix)
        if self._builder is None:
            self._above.append({**self._above[-1], **attributes})
            self._progress = self._elements = 0
            if name not in _UNITS[self.root]:
                return
            self._builder, self._unit_line = TreeBuilder(), self._parser.CurrentLineNumber
        self._depth_in_unit += 1
        self._elements += 1
        if self._elements > limits.UNIT_ELEMENTS:
            raise UserError(
                f"{self._origin}: a unit has more than the limit of {limits.UNIT_ELEMENTS:,} tags. Split it."
            )
        self._builder.start(name, attributes)

    def _end(self, name: str) -> None:
        if self._builder is not None:
            element = self._builder.end(name.lower().removeprefix(self._prefix))
            self._depth_in_unit -= 1
            if self._depth_in_unit:
                return
            self._ready.append(Unit(element, self._above[-1], f"{self._file.name}:{self._unit_line}"))
            self._builder = None
        self._above.pop()

    def _text(self, text: str) -> None:
        if self._builder is not None:
            self._builder.data(text)
        else:
            # Trados embeds the whole original document, which may be of any size and is not kept.
            self._progress = 0

    def _refuse_entity(self, name: str, *_: object) -> NoReturn:
        raise UserError(
            f"{self._origin}: the entity &{printable(name, 40)}; is not one of XML's own, and no other is expanded. "
            "Write the text itself in its place, and remove any <!ENTITY> line."
        )
