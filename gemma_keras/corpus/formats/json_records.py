"""JSON and JSONL: records one after another, in an array, or in an object that wraps them."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.formats.corrections import latest_pairs
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.tables.records import record_pairs
from gemma_keras.documents import limits, mistakes
from gemma_keras.documents.keyed import json_file
from gemma_keras.errors import UserError
from gemma_keras.storage import correction_log, kept_texts

_DECODER = json.JSONDecoder()
_VALUE_START = re.compile(r"[^\s,\ufeff]")
_ARRAY_OF_RECORDS = re.compile(r"\s*\[\s*[\[{\]]")
_CHAT_KEYS = frozenset({"role", "from", "author"})


def read(file: InputFile, reading: Reading) -> Iterator[Pair]:
    reading.note(file.name, "JSON records")
    for pair in _pairs(file, reading):
        try:
            (pair.source + pair.target).encode()
        except UnicodeEncodeError:
            raise UserError(f"{pair.origin}: a \\uD800-\\uDFFF escape is half of a character. Remove it.") from None
        yield pair


def _pairs(file: InputFile, reading: Reading) -> Iterable[Pair]:
    if correction_log.is_one(file.peek()):
        return latest_pairs(correction_log.parsed(b"".join(file.chunks()), file.name), reading)
    records = _records(file)
    start = list(itertools.islice(records, 1))
    read_records = _kept_pairs if any(kept_texts.is_one(record) for _, record in start) else record_pairs
    return read_records(file.name, itertools.chain(start, records), reading)


def _kept_pairs(name: str, records: Iterable[tuple[str, Any]], reading: Reading) -> Iterator[Pair]:
    """The pairs of the memory file of `sync`."""
    for origin, record in records:
        kept = kept_texts.parsed(record, origin)
        uses = reading.uses(kept.source_lang, kept.target_lang, name)
        if not uses:
            reading.leave_out("records in other languages", origin, (kept.source_lang, kept.target_lang))
        elif not kept.pairs():
            reading.leave_out("drafts, guesses and notes that sync has kept", origin)
        for source, target in kept.pairs():
            yield from reading.pairs(source, target, origin, uses, kept.context)


def is_one_object(file: InputFile) -> bool:
    """Whether the file starts as a locale file does: as an object that neither wraps records nor is one of several."""
    start = json_file.without_comments(file.peek())
    return start.lstrip().startswith("{") and not re.search(r'\A\s*\{\s*"[^"]*"\s*:\s*\[\s*\{|\}\s*\{\s*"', start)


def _records(file: InputFile) -> Iterator[tuple[str, Any]]:
    """Each record with its origin. JSONL is read a line at a time, and any other JSON whole."""
    if _ARRAY_OF_RECORDS.match(file.peek()):
        # An array is one value, and its items may nest as deeply as records that stand alone.
        values = _values("".join(file.text()), file.name, 1, limits.NESTING + 1)
        yield from _numbered(file.name, (item for _, value in values for item in _items(value)))
        return
    lines = ((number, line) for number, line in enumerate(file.lines(), 1) if line.strip())
    first = list(itertools.islice(lines, 1))
    records: Iterator[tuple[str, Any]]
    if all(_is_whole_value(line) for _, line in first):
        records = (each for number, line in itertools.chain(first, lines) for each in _values(line, file.name, number))
    else:
        records = _values(file.whole_text(), file.name, 1)
    start = list(itertools.islice(records, 2))
    inner = _unwrap(start[0][1]) if len(start) == 1 else None
    if inner:
        yield from _numbered(file.name, inner)
    else:
        yield from itertools.chain(start, records)


def _is_whole_value(line: str) -> bool:
    try:
        json.loads(line.rstrip(", "))
    except (ValueError, RecursionError):
        return False
    return True


def _values(text: str, name: str, line: int, deepest: int = limits.NESTING) -> Iterator[tuple[str, Any]]:
    """The JSON values that follow each other in a text that begins on `line`, each with its origin."""
    done = 0
    while found := _VALUE_START.search(text, done):
        start = found.start()
        line += text.count("\n", done, start)
        origin = f"{name}:{line}"
        try:
            value, done = _DECODER.raw_decode(text, start)
        except RecursionError:
            raise limits.too_deep(origin) from None
        except ValueError as error:
            mistake = mistakes.in_json(text[start:], getattr(error, "pos", start) - start, getattr(error, "msg", ""))
            line += mistake.line - 1
            cause = json_file.cause_of(error)
            raise UserError(f"{name}:{line}: this record is not valid JSON ({cause}). Mend or remove it.") from None
        # Few records have enough brackets to pass the limit, and only those are walked.
        if text.count("{", start, done) + text.count("[", start, done) > deepest and _depth(value) > deepest:
            raise limits.too_deep(origin)
        yield origin, value
        line += text.count("\n", start, done)


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _numbered(name: str, records: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"{name} (record {number})", record) for number, record in enumerate(records, 1))


def _unwrap(value: Any) -> list[Any] | None:
    """The records of a file that is one object: `{"data": [...]}`, or a list of values under each key."""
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
    return None


def _depth(value: Any) -> int:
    level, depth = [value], 0
    while level := [item for item in level if isinstance(item, dict | list)]:
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
        depth += 1
    return depth
