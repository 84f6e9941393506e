"""Apple's .strings: `"key" = "value";`, with comments as in C."""

import re

from gemma_keras.documents.keyed.base import C_COMMENT, KeyedFile, from_utf16
from gemma_keras.documents.keyed.fields import Field, lines_of

_GAP = rf"(?:\s|{C_COMMENT})*+"
_STRING = r"""(?s:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|[\w$/:.-]++)"""
_ENTRY = re.compile(rf"(?P<key>{_STRING})(?:{_GAP}={_GAP}(?P<value>{_STRING}))?{_GAP};")
_BETWEEN_ENTRIES = re.compile(rf"(?:[\s;]|{C_COMMENT})*+")
_ESCAPE = re.compile(r"(?s)\\(?:[Uu](?P<hex>[0-9a-fA-F]{1,4})|(?P<octal>[0-7]{1,3})|(?P<letter>.))")
_MEANINGS = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"'} | {meaning: f"\\{letter}" for letter, meaning in _MEANINGS.items()})


class StringsFile(KeyedFile):
    comment = C_COMMENT
    format_signs = "%"

    def parse(self) -> Field:
        fields, position = [], self.after(_BETWEEN_ENTRIES, 0)
        while position < len(self.text):
            entry = _ENTRY.match(self.text, position)
            if entry is None:
                raise self.error(position, 'this is not "key" = "value"; Look for a bare quote or a missing semicolon')
            # A key that stands alone is its own value.
            inside = entry.span("value") if entry["value"] else (entry.end("key"), entry.end("key"))
            text = _unescaped(entry["value"] or entry["key"])
            fields.append(Field(_unescaped(entry["key"]), *entry.span(), inside, text))
            position = self.after(_BETWEEN_ENTRIES, entry.end())
        return lines_of(self.text, fields)

    def spelt(self, field: Field, text: str) -> str:
        value = re.sub(r"[\x00-\x1f\ufeff]", lambda found: f"\\U{ord(found[0]):04X}", text.translate(_ESCAPES))
        return f'"{value}"' if self.value_of(field) else f' = "{value}"'


def _unescaped(string: str) -> str:
    return from_utf16(_ESCAPE.sub(_meaning, string[1:-1])) if string[0] in "\"'" else string


def _meaning(escape: re.Match[str]) -> str:
    if letter := escape["letter"]:
        return _MEANINGS.get(letter, letter)
    return chr(int(escape["hex"], 16) if escape["hex"] else int(escape["octal"], 8))
