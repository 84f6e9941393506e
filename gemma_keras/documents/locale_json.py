"""Locale files in JSON: nested keys and their messages, as in i18next, vue-i18n, Flutter's ARB and extensions."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from gemma_keras.documents import limits
from gemma_keras.documents.entries import Entry
from gemma_keras.documents.files import File
from gemma_keras.documents.filling import Filler, spliced
from gemma_keras.errors import UserError
from gemma_keras.text import languages
from gemma_keras.text.languages import Direction

_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?|[\[\]{},]')
# In an object that has one of the first keys, the second keys hold notes for the translator.
_MESSAGES, _NOTES = {"message", "defaultMessage"}, {"description", "placeholders", "id"}
_LANGUAGE_FIELDS = {"lang", "language", "locale"}
_OTHER_FIELDS = {"type", "dir", "direction", "version", "id", "domain", "split", "format"}

Path = tuple[str | int, ...]


class _String(NamedTuple):
    path: Path
    text: str
    span: tuple[int, int]
    line: int

    @property
    def context(self) -> str:
        return ".".join(map(str, self.path))


def entries(file: File) -> Iterator[Entry]:
    messages = list(_messages(list(_strings(file.whole_text(), file.name))))
    fields = _fields(messages)
    for string in messages:
        entry = Entry(string.line, [[string.text]], key=string.path, context=string.context)
        yield entry.revised(unfit="fields that describe a file") if string in fields else entry


def rewrite(text: str, fill: Filler) -> str:
    strings = list(_strings(text, fill.file.name))
    new = {string: fill.at(string.line, string.context).text(string.text) for string in _messages(strings)}
    return _replaced(text, new | _locale(strings, fill.direction))


def with_locale(text: str, name: str, direction: Direction) -> str:
    """The file with the target language as its ARB locale, if it has one."""
    return _replaced(text, _locale(list(_strings(text, name)), direction))


def _locale(strings: list[_String], direction: Direction) -> dict[_String, str]:
    return {string: direction.target_lang.replace("-", "_") for string in strings if string.path == ("@@locale",)}


def _replaced(text: str, new: dict[_String, str]) -> str:
    return spliced(
        text, [(*old.span, json.dumps(value, ensure_ascii=False)) for old, value in new.items() if value != old.text]
    )


def cause_of(error: ValueError) -> str:
    """What `json` found wrong, without the position."""
    return getattr(error, "msg", str(error)).removesuffix(" at").removesuffix(" starting")


def _messages(strings: list[_String]) -> Iterator[_String]:
    """The strings that an app shows, without those that describe them."""
    keys: dict[Path, set[str | int]] = {}
    for string in strings:
        for depth, key in enumerate(string.path):
            keys.setdefault(string.path[:depth], set()).add(key)
    # At the top these are ordinary keys. Below it, they make an object one message with its notes.
    described = {path for path, own in keys.items() if path and own & _MESSAGES and own <= _MESSAGES | _NOTES}
    for string in strings:
        is_note = any(string.path[:depth] in described and key in _NOTES for depth, key in enumerate(string.path))
        if not is_note and not any(str(key).startswith(("@", "$schema")) for key in string.path[:1]):
            yield string


def _fields(messages: list[_String]) -> set[_String]:
    """The strings at the top that describe the file, as in `{"lang": "fr", "type": "target", "text": {...}}`."""
    numbered = {string for string in messages if isinstance(string.path[-1], str) and re.search(r"\d", string.path[-1])}
    at_top = {string for string in messages if len(string.path) == 1} - numbered
    if len(numbered) > 0.8 * len(messages):
        return at_top
    if any(string.context.lower() in _LANGUAGE_FIELDS and languages.recognise(string.text) for string in at_top):
        return {string for string in at_top if string.context.lower() in _LANGUAGE_FIELDS | _OTHER_FIELDS}
    return set()


def message_paths(text: str, name: str) -> set[Path]:
    """The paths of the strings that an app shows. A file that is not valid JSON is refused."""
    return {string.path for string in _messages(list(_strings(text, name)))}


def _strings(text: str, name: str) -> Iterator[_String]:
    """Each value that is a string. `json` checks the file, but does not tell where things stand."""
    if len(text) > limits.RECORD_CHARACTERS:
        raise limits.record_too_long(name)
    try:
        json.loads(text)
    except RecursionError:
        raise limits.too_deep(name) from None
    except ValueError as error:
        origin = f"{name}:{getattr(error, 'lineno', 1)}"
        raise UserError(f"{origin}: this is not valid JSON ({cause_of(error)}). Mend it.") from None
    path: list[str | int] = []
    line, counted = 1, 0
    for token in _TOKEN.finditer(text):
        line, counted = line + text.count("\n", counted, token.start()), token.start()
        if token[0] in ("[", "{"):
            path.append(0 if token[0] == "[" else "")
            if len(path) > limits.NESTING:
                raise limits.too_deep(f"{name}:{line}")
        elif token[0] in ("]", "}"):
            path.pop()
        elif token[0] == ",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else ""
        elif token[2]:
            path[-1] = json.loads(token[1])
        else:
            value = json.loads(token[1])
            if re.search(r"[\ud800-\udfff]", value):
                raise UserError(f"{name}:{line}: a \\uD800-\\uDFFF escape is half of a character. Remove it.")
            yield _String(tuple(path), value, token.span(), line)
