"""Locale files in JSON, with or without comments, as in i18next, vue-i18n, Flutter's ARB and browser extensions."""

import functools
import json
import re

from gemma_keras.documents import limits, mistakes
from gemma_keras.documents.keyed.base import C_COMMENT, KeyedFile
from gemma_keras.documents.keyed.fields import Field
from gemma_keras.documents.syntax import Syntax
from gemma_keras.errors import UserError
from gemma_keras.text import languages
from gemma_keras.text.languages import Direction

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|(?P<blank>{C_COMMENT})")
_STRING_OR_LAST_COMMA = re.compile(rf"{_STRING}|[\[{{,]\s*,|(?P<blank>,)(?=\s*[\]}}])")
_TOKEN = re.compile(rf"(?:(?P<name>{_STRING})\s*:\s*)?(?P<value>{_STRING}|[\[{{]|[^\s,\]}}]+)|[\]}}]")
# In an object that has one of the first keys, the second keys hold notes for the translator.
_MESSAGES, _NOTES = {"message", "defaultMessage"}, {"description", "placeholders", "id"}
_LANGUAGE_FIELDS = {"lang", "language", "locale"}
_OTHER_FIELDS = {"type", "dir", "direction", "version", "id", "domain", "split", "format"}


class JsonFile(KeyedFile):
    comment = C_COMMENT
    has_plural_keys = True

    def parse(self) -> Field:
        root = _tree(self.text, self.name)
        for field in root.children or ():
            name = str(field.name)
            if name.startswith(("@", "$schema")):
                field.fix()
            if name.startswith("@") and not name.startswith("@@"):
                field.stays_with = name[1:]
        # At the top, `message` and `description` are ordinary keys. Below it, they are one message with its notes.
        messages = {}
        for group in root.walk():
            names = {child.name for child in group.children or () if _has_string(child)}
            if group is not root and names & _MESSAGES and names <= _MESSAGES | _NOTES:
                messages[group] = names
        # Among plain strings, a `message` with a `description` is a notice whose two texts are both shown.
        is_usual = 2 * sum(map(len, messages.values())) > sum(field.is_string for field in root.walk())
        for group, names in messages.items():
            for note in (child for child in group.children or () if child.name in _NOTES):
                if is_usual or names != {"message", "description"}:
                    note.fix()
                else:
                    self.former_notes.update(note.walk())
        return root

    def spelt(self, field: Field, text: str) -> str:
        return json.dumps(text, ensure_ascii=False)

    def in_own_spelling(self, value: str) -> str:
        return json.dumps(json.loads(value)) if self._escapes_accents else value

    @functools.cached_property
    def _escapes_accents(self) -> bool:
        return self.is_translation and self.text.isascii() and bool(re.search(r"\\u(?!00[0-7])", self.text))

    def relabelled(self, direction: Direction) -> list[tuple[int, int, str]]:
        locale = self.root.child("@@locale")
        if locale is None or locale.text is None:
            return []
        return [(*locale.inside, json.dumps(direction.target_lang.replace("-", "_")))]

    def syntax_of(self, texts: list[str]) -> Syntax:
        # In a browser extension, each message is an object. Others have the key `message` too, but not throughout.
        is_extension = all(field.path[1:] == ("message",) for field in self.strings)
        is_arb = self.name.lower().endswith(".arb")
        return Syntax(dollars=is_extension, quoting="icu" if is_arb else "").completed(texts)

    def unfit(self) -> dict[Field, str]:
        return super().unfit() | dict.fromkeys(_about_the_file(self.strings), "fields that describe a file")


def _tree(text: str, name: str) -> Field:
    """The file's tree. `json` checks the file, but knows no comments and does not tell where things stand."""
    strict = as_strict(text)
    try:
        json.loads(strict)
    except RecursionError:
        raise limits.too_deep(name) from None
    except ValueError as error:
        line, advice = mistakes.in_json(strict, getattr(error, "pos", 0), getattr(error, "msg", ""))
        raise UserError(f"{name}:{line}: this is not valid JSON ({cause_of(error)}). {advice}.") from None
    around: list[Field] = []
    top: list[Field] = []
    for token in _TOKEN.finditer(strict):
        value = token["value"]
        if value is None:
            group = around.pop()
            group.inside, group.end = (group.end, token.start()), token.end()
            continue
        siblings = around[-1].children if around else top
        assert siblings is not None
        field = Field(_decoded(token["name"]) if token["name"] else len(siblings), *token.span(), token.span("value"))
        siblings.append(field)
        if value in "[{":
            field.children, field.separator = [], ","
            around.append(field)
            if len(around) > limits.NESTING:
                raise limits.too_deep(f"{name}:{mistakes.line_at(text, field.start)}")
        field.text, field.is_null = _decoded(value) if value.startswith('"') else None, value == "null"
    return top[0]


def as_strict(text: str) -> str:
    """The text with spaces for its comments, and for each comma after a last item."""
    return _STRING_OR_LAST_COMMA.sub(_blanked, without_comments(text))


def without_comments(text: str) -> str:
    """The text with spaces in their place."""
    return _STRING_OR_COMMENT.sub(_blanked, text)


def cause_of(error: ValueError) -> str:
    """What `json` found wrong, without the position."""
    return getattr(error, "msg", str(error)).removesuffix(" at").removesuffix(" starting")


def _blanked(found: re.Match[str]) -> str:
    return re.sub(r"[^\r\n]", " ", found[0]) if found["blank"] else found[0]


def _decoded(string: str) -> str:
    return json.loads(string) if "\\" in string else string[1:-1]


def _has_string(field: Field) -> bool:
    return any(each.text is not None for each in field.walk())


def _about_the_file(strings: list[Field]) -> set[Field]:
    """The strings at the top that describe the file, as in `{"lang": "fr", "type": "target", "text": {...}}`."""
    numbered = {string for string in strings if isinstance(string.name, str) and re.search(r"\d", string.name)}
    at_top = {string for string in strings if len(string.path) == 1} - numbered
    if len(numbered) > 0.8 * len(strings):
        return at_top
    if any(string.context.lower() in _LANGUAGE_FIELDS and languages.recognise(string.text or "") for string in at_top):
        return {string for string in at_top if string.context.lower() in _LANGUAGE_FIELDS | _OTHER_FIELDS}
    return set()
