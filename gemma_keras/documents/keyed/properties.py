"""Java's .properties, as `java.util.Properties` reads them."""

import functools
import re

from gemma_keras.documents.keyed.base import KeyedFile, from_utf16, utf16_escapes
from gemma_keras.documents.keyed.fields import Field, lines_of
from gemma_keras.documents.syntax import Syntax
from gemma_keras.file_formats import UTF8_OR_LATIN1

_CONTINUATION = r"\\(?:\r\n|[\r\n]|\Z)[ \t\f]*+"
_SPACE = rf"(?:[ \t\f]|{_CONTINUATION})*+"
_LINE = re.compile(
    rf"""{_SPACE} (?: [#!][^\r\n]* | (?=[^\r\n])
    (?P<key> (?:{_CONTINUATION}|\\.|[^=: \t\f\r\n\\])*+ ) (?P<between> {_SPACE} [=:]? {_SPACE} )
    (?P<value> (?:{_CONTINUATION}|\\.|[^\r\n\\])*+ ) )?""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\u(?P<number>[0-9a-fA-F]{4})|\\(?P<letter>.)")
_CONTINUATION_OR_ESCAPE = re.compile(rf"{_CONTINUATION}|(\\.)")
_MEANINGS = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}
_ESCAPES = str.maketrans({"\\": "\\\\"} | {meaning: f"\\{letter}" for letter, meaning in _MEANINGS.items()})


class PropertiesFile(KeyedFile):
    declaration = UTF8_OR_LATIN1
    format_signs = "%"

    def parse(self) -> Field:
        fields = []
        for line in _LINE.finditer(self.text):
            if line["key"] is not None:
                name, text = (self._unescaped(line, part) for part in ("key", "value"))
                fields.append(Field(name, line.start("key"), line.end(), line.span("value"), text))
        return lines_of(self.text, fields)

    def spelt(self, field: Field, text: str) -> str:
        value = re.sub(r"[\x00-\x1f\x7f-\x9f]", utf16_escapes, text.translate(_ESCAPES))
        value = re.sub(r"\A[ =:]", r"\\\g<0>", value)
        is_key_alone = _LINE.fullmatch(self.head_of(field))
        return f"={value}" if is_key_alone and not is_key_alone["between"] else value

    def syntax_of(self, texts: list[str]) -> Syntax:
        return Syntax(quoting="java").completed(texts)

    def in_own_spelling(self, value: str) -> str:
        return re.sub(self._to_escape, utf16_escapes, value)

    @functools.cached_property
    def _to_escape(self) -> str:
        """Only a file with a character beyond ISO-8859-1 shows that its readers take UTF-8. Escapes suit them all."""
        if self.text.isascii():
            return r"[^\x00-\x7f]"
        return r"[^\x00-\xff]" if max(self.text) <= "\xff" else r"\ufeff"

    def _unescaped(self, line: re.Match[str], part: str) -> str:
        def meaning(escape: re.Match[str]) -> str:
            if escape["letter"] == "u":
                raise self.error(line.start(part), "a \\u is not followed by four hexadecimal digits. Write \\\\u")
            return (
                chr(int(escape["number"], 16))
                if escape["number"]
                else _MEANINGS.get(escape["letter"], escape["letter"])
            )

        return from_utf16(_ESCAPE.sub(meaning, _CONTINUATION_OR_ESCAPE.sub(r"\1", line[part])))
