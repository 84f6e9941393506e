"""JSON and JSONL: records one after another, in an array, or in an object that wraps them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.tables.records import record_pairs
from gemma_keras.documents import limits
from gemma_keras.errors import UserError

_GAP = re.compile(r"[\s,\ufeff]*")
_ARRAY_OF_RECORDS = re.compile(r"\[\s*[\[{\]]")
_FAST_CHARACTERS = 2**16
_CHAT_KEYS = frozenset({"role", "from", "author"})


def read(file: InputFile, reading: Reading) -> Iterator[Pair]:
    reading.note(file.name, "JSON records")
    for pair in record_pairs(file.name, _records(file), reading):
        try:
            (pair.source + pair.target).encode()
        except UnicodeEncodeError:
            raise UserError(f"{pair.origin}: a \\uD800-\\uDFFF escape is half of a character. Remove it.") from None
        yield pair


def is_one_object(file: InputFile) -> bool:
    """Whether the file starts as a locale file does: as an object that neither wraps records nor is one of several."""
    start = file.peek()
    return start.lstrip().startswith("{") and not re.search(r'\A\s*\{\s*"[^"]*"\s*:\s*\[\s*\{|\}\s*\{\s*"', start)


def _records(file: InputFile) -> Iterator[tuple[str, Any]]:
    scanner = _Scanner(file.name, file.text())
    count, last_line = 0, 0
    while character := scanner.next_character():
        if scanner.enter_or_leave_array(character):
            continue
        line = scanner.line
        if count and line != last_line and (values := scanner.whole_lines()):
            yield from zip([f"{file.name}:{at}" for at in range(line, scanner.line + 1)], values, strict=True)
            count, last_line = count + len(values), scanner.line
            continue
        value = scanner.value()
        count += 1
        origin = f"{file.name}:{line}" if line != last_line else f"{file.name}:{line} (record {count})"
        last_line = line
        if count == 1 and not scanner.in_array and not scanner.next_character() and (inner := _unwrap(value)):
            yield from ((f"{file.name} (record {number})", record) for number, record in enumerate(inner, 1))
        else:
            yield origin, value
    if scanner.in_array:
        raise UserError(f"{file.name}:{scanner.line}: the array has no closing ]. The file may have been cut short.")


def _unwrap(value: Any) -> list[Any] | None:
    """The records of a file that is one object: `{"data": [...]}`, or a column under each key as pandas writes."""
    if not isinstance(value, dict):
        return None
    lists = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict | list)]
    if len(lists) == 1 and isinstance(lists[0][0], dict) and not _CHAT_KEYS & {key.lower() for key in lists[0][0]}:
        return lists[0]
    if lists or len(value) < 2:
        return None
    columns = list(value.values())
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
    if all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        if all(key.isdecimal() for key in columns[0]):
            return [{name: column[key] for name, column in value.items()} for key in columns[0]]
        # Records under their ids.
        return columns if len(columns[0]) > 1 else None
    return None


class _Scanner:
    """Gives `json` one value at a time, so that an array streams too and each record knows its line."""

    def __init__(self, name: str, chunks: Iterator[str]) -> None:
        self.line = 1
        self.in_array = False
        self._name = name
        self._chunks = chunks
        self._text = ""
        self._at = self._one_by_one_until = 0
        self._decode = json.JSONDecoder().raw_decode

    def next_character(self) -> str:
        """Moves to the start of the next value. Empty at the end of the file."""
        while True:
            gap = _GAP.match(self._text, self._at)
            self._move(gap.end() if gap else self._at)
            if self._at < len(self._text):
                return self._text[self._at]
            if not self._read_more():
                return ""

    def enter_or_leave_array(self, character: str) -> bool:
        if character != ("]" if self.in_array else "["):
            return False
        if not self.in_array:
            if len(self._text) - self._at < 1000:
                self._read_more()
            if not _ARRAY_OF_RECORDS.match(self._text, self._at):
                return False
        self.in_array = not self.in_array
        self._at += 1
        return True

    def whole_lines(self) -> list[Any]:
        """The fast path for JSONL: the next lines in one call, if each is one plain record. Otherwise none."""
        if self.in_array or self._at < self._one_by_one_until:
            return []
        end = self._text.rfind("\n", self._at, self._at + _FAST_CHARACTERS)
        lines = self._text[self._at : max(end, self._at)].split("\n")
        self._one_by_one_until = end
        if any(map(_may_be_too_deep, lines)):
            return []
        try:
            values = json.loads(f"[{','.join(lines)}]")
        except ValueError:
            return []
        if len(values) != len(lines):
            return []
        self.line += len(lines) - 1
        self._at = end
        return values

    def value(self) -> Any:
        while True:
            try:
                value, end = self._decode(self._text, self._at)
                break
            except RecursionError:
                raise limits.too_deep(self._origin) from None
            except ValueError as error:
                self._read_more_or_fail(error)
        if _may_be_too_deep(self._text[self._at : end]) and _depth(value) > limits.NESTING:
            raise limits.too_deep(self._origin)
        self._move(end)
        return value

    @property
    def _origin(self) -> str:
        return f"{self._name}:{self.line}"

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more_or_fail(self, error: ValueError) -> None:
        position, cause = getattr(error, "pos", self._at), getattr(error, "msg", str(error))
        # A value that the chunk's end cuts off fails on the last line.
        if self._text.find("\n", position) < 0:
            if len(self._text) - self._at > limits.RECORD_CHARACTERS:
                raise limits.record_too_long(self._origin) from None
            if self._read_more():
                return
        line = self.line + self._text.count("\n", self._at, position)
        where = f", seen on line {line}" if line != self.line else ""
        cause = cause.removesuffix(" at").removesuffix(" starting")
        raise UserError(f"{self._origin}: this record is not valid JSON ({cause}{where}). Mend or remove it.") from None

    def _read_more(self) -> bool:
        """Reads on, and at least doubles the unread text, so that a long record is parsed only a few times."""
        parts, added = [self._text[self._at :]], 0
        for chunk in self._chunks:
            parts.append(chunk)
            added += len(chunk)
            if added > len(parts[0]):
                break
        if added:
            self._text, self._at, self._one_by_one_until = "".join(parts), 0, 0
        return added > 0


def _may_be_too_deep(record: str) -> bool:
    """Whether a record's text has enough brackets to pass the limit on nesting. Few have, and need walking."""
    return record.count("{") + record.count("[") > limits.NESTING


def _depth(value: Any) -> int:
    level, depth = [value], 0
    while level := [item for item in level if isinstance(item, dict | list)]:
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
        depth += 1
    return depth
