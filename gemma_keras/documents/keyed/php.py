"""Language files in PHP, as Laravel's: a script that only returns an array. It is read, and never run."""

import re

from gemma_keras.documents import limits
from gemma_keras.documents.files import MismatchError
from gemma_keras.documents.keyed.base import C_COMMENT, KeyedFile
from gemma_keras.documents.keyed.fields import Field
from gemma_keras.documents.syntax import Syntax

_COMMENT = rf"{C_COMMENT}|#[^\r\n]*"
_GAP = rf"(?:\s|{_COMMENT})*+"
_PREAMBLE = re.compile(rf"(?i)\s*<\?php\b(?:{_GAP}(?:declare|namespace|use)\b[^;]*;)*+{_GAP}return\b{_GAP}")
_ENDING = re.compile(rf"{_GAP}(?:;{_GAP}(?:\?>\s*)?|\?>\s*)\Z")
_OPENING = re.compile(r"(?i)\[|array\s*\(")
_SPACE = re.compile(_GAP)
_TOKEN = re.compile(
    r"""(?s)(?P<string>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")"""
    r"""|(?P<heredoc><<<[ \t]*["']?(?P<label>\w+).*?\n[ \t]*(?P=label)\b)|=>|\w+|[^'"]"""
)
_ESCAPE = re.compile(
    rb"\\(?:u\{(?P<unicode>[0-9a-fA-F]+)\}|x(?P<hex>[0-9a-fA-F]{1,2})|(?P<octal>[0-7]{1,3})|(?P<letter>.))"
)
_MEANINGS = {"n": "\n", "r": "\r", "t": "\t", "v": "\v", "e": "\x1b", "f": "\f", "\\": "\\", "$": "$", '"': '"'}
_ESCAPES = str.maketrans({meaning: f"\\{letter}" for letter, meaning in _MEANINGS.items()})
_LITERAL = re.compile(r"(?i)true|false|null|-?[\d.]+")


class PhpFile(KeyedFile):
    comment = _COMMENT

    def parse(self) -> Field:
        start = self.after(_PREAMBLE, 0)
        root = self._array("", start, start, 0) if start and _OPENING.match(self.text, start) else None
        if root is None or not _ENDING.match(self.text, root.end):
            cause = (
                f"{self.name} is a program, and not a language file, which only returns an array of strings. "
                "Move its texts into such a file."
            )
            raise MismatchError(f"{cause} If it is an HTML template, pass --input_format=html.", without_flags=cause)
        return root

    def spelt(self, field: Field, text: str) -> str:
        if self.value_of(field).startswith('"') or "\r" in text:
            return f'"{text.translate(_ESCAPES)}"'
        return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"

    def syntax_of(self, texts: list[str]) -> Syntax:
        return Syntax(colon_names=True, bars="symfony").completed(texts)

    def _array(self, name: str | int, start: int, opening: int, depth: int) -> Field:
        if depth > limits.NESTING:
            raise limits.too_deep(f"{self.name}:{self.line_at(opening)}")
        first, closing = self.after(_OPENING, opening), "]" if self.text[opening] == "[" else ")"
        children: list[Field] = []
        position, index = self.after(_SPACE, first), 0
        while not self.text.startswith(closing, position):
            child = self._value(index, position, position, depth)
            position = self.after(_SPACE, child.end)
            if self.text.startswith("=>", position):
                key = self.value_of(child) if child.text is None else child.text
                child = self._value(key, child.start, self.after(_SPACE, position + 2), depth)
                position = self.after(_SPACE, child.end)
            else:
                index += 1
            children.append(child)
            if self.text.startswith(",", position):
                position = self.after(_SPACE, position + 1)
            elif not self.text.startswith(closing, position):
                raise self.error(child.end, f"this is not valid PHP. Look for a missing comma or {closing}")
        return Field(name, start, position + 1, (first, position), children=children, separator=",")

    def _value(self, name: str | int, start: int, position: int, depth: int) -> Field:
        tokens = self._expression(position)
        end = tokens[-1].end()
        if _OPENING.match(self.text, position):
            array = self._array(name, start, position, depth + 1)
            if array.end == end:
                return array
            if self.text.startswith(("'", '"'), self.after(_SPACE, array.end)):
                raise self.error(array.end, "this is not valid PHP. Put a comma after the array")
        field = Field(name, start, end, (position, end))
        value = self.value_of(field)
        field.text = _unescaped(value) if len(tokens) == 1 and tokens[0]["string"] else None
        field.is_null = value.lower() == "null"
        field.is_code = field.text is None and not _LITERAL.fullmatch(value)
        if field.is_code and any(token["string"] or token["heredoc"] for token in tokens):
            field.left = "PHP expressions"
        return field

    def _expression(self, position: int) -> list[re.Match[str]]:
        """The tokens from here to the comma, the arrow or the bracket that ends an expression."""
        tokens: list[re.Match[str]] = []
        depth = 0
        while token := _TOKEN.match(self.text, position):
            is_end = depth == 0 and token[0] in (",", "=>", "]", ")", "}", ";")
            # The arrow of `fn ($n) => ...` is not a key's.
            if is_end and tokens and not (token[0] == "=>" and tokens[0][0] in ("fn", "static")):
                return tokens
            if is_end and not tokens:
                break
            if tokens and tokens[-1]["string"] and (token["string"] or token[0][0].isalnum()):
                # A string that lacks its last quote ends at the next one, so that a word follows it at once.
                position = tokens[-1].end() if token["string"] else tokens[-1].start()
                break
            depth += {"[": 1, "(": 1, "{": 1, "]": -1, ")": -1, "}": -1}.get(token[0], 0)
            tokens.append(token)
            position = self.after(_SPACE, token.end())
        if position == len(self.text):
            raise self.error(len(self.text.rstrip()), "this is not valid PHP. The file ends too soon. Close its arrays")
        raise self.error(position, "this is not valid PHP. Look for a bare quote or a missing comma")


def _unescaped(string: str) -> str | None:
    """What a string says. None if it has a variable in it, or bytes that are not text."""
    inner = string[1:-1]
    if string[0] == "'":
        return re.sub(r"\\(['\\])", r"\1", inner)
    if re.search(r"\$(?:[^\W\d]|\{)|\{\$", re.sub(r"(?s)\\.", " ", inner)):
        return None
    try:
        return _ESCAPE.sub(_meaning, inner.encode()).decode()
    except (ValueError, OverflowError):
        return None


def _meaning(escape: re.Match[bytes]) -> bytes:
    if escape["letter"]:
        meaning = _MEANINGS.get(escape["letter"].decode("latin-1"))
        return meaning.encode() if meaning else escape[0]
    if escape["unicode"]:
        return chr(int(escape["unicode"], 16)).encode()
    return bytes([int(escape["hex"], 16) if escape["hex"] else int(escape["octal"], 8)])
