"""What all locale files share. A format only finds its fields, and spells a text as a value."""

import abc
import bisect
import functools
import re
from collections.abc import Iterator
from typing import ClassVar, Self, cast

from gemma_keras.documents import formats, limits
from gemma_keras.documents.entries import Entry
from gemma_keras.documents.files import File, MismatchError
from gemma_keras.documents.filling import Filler, spliced
from gemma_keras.documents.keyed import plural_keys, prose
from gemma_keras.documents.keyed.fields import Field
from gemma_keras.documents.messages import Message
from gemma_keras.documents.syntax import PROSE, Syntax
from gemma_keras.errors import UserError
from gemma_keras.file_formats import Format
from gemma_keras.text import codes, segments
from gemma_keras.text.languages import Direction

C_COMMENT = r"//[^\r\n]*|/\*(?s:.*?)\*/"
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class KeyedFile(abc.ABC):
    """A parsed file of one language.

    Attributes:
        comment: a pattern for a comment that may follow a field on its line.
        declaration: as in the format's row of `file_formats.py`.
        has_plural_keys: whether keys such as `one` and `files_one` name plural forms.
        lasting_forms: the plural forms that stay even in a language that has no such category.
        format_signs: the signs that a string with arguments must double, such as `%`.
        is_translation: it is the file that `sync` brings up to date, and not a source.
        language: the language that the file names, if all of its keys stand under that.
        plurals: in a file that `for_target` gave, what to translate for each form of a plural.
        added: in such a file, the forms that the source language lacks.
        former_notes: the strings that format versions 1 and 2 took for notes, and so did not train on.
    """

    comment: ClassVar[str] = ""
    declaration: ClassVar[str | None] = None
    has_plural_keys: ClassVar[bool] = False
    lasting_forms: ClassVar[tuple[str, ...]] = ("zero",)
    format_signs: ClassVar[str] = ""

    def __init__(self, text: str, name: str, *, is_translation: bool = False) -> None:
        if len(text) > limits.RECORD_CHARACTERS:
            raise limits.record_too_long(name)
        self.text, self.name, self.is_translation = text, name, is_translation
        self.language: str | None = None
        self.plurals: dict[Field, Message] = {}
        self.added: set[Field] = set()
        self.former_notes: set[Field] = set()
        self.root = self.parse()
        if self.root.children is None and not self.root.is_null:
            raise MismatchError(f"{name} holds no keys, so it is no locale file. Give each text a key.")
        for field in self.root.walk():
            field.line = self.line_at(field.start)
            _name_by_ids(field.children or [])
            for child in field.children or ():
                child.path = (*field.path, child.name)
            if _SURROGATE.search(field.text or ""):
                raise self.error(field.start, "a \\uD800-\\uDFFF escape is half of a character. Remove it")

    @abc.abstractmethod
    def parse(self) -> Field:
        """The group that holds all other fields."""

    @abc.abstractmethod
    def spelt(self, field: Field, text: str) -> str:
        """What stands in the place of the field's value for it to say `text`."""

    def syntax_of(self, texts: list[str]) -> Syntax:
        """The conventions of the file's messages, which are `texts`."""
        return PROSE

    def may_be_the_frameworks(self, field: Field) -> bool:
        """Whether the framework has this key in the source language, so that the source file need not."""
        return False

    def in_own_spelling(self, value: str) -> str:
        """A value with the characters escaped that this file escapes, or that its encoding lacks."""
        return value

    def relabelled(self, direction: Direction) -> list[tuple[int, int, str]]:
        """The edits that make the file name the target language, where it names its own."""
        return []

    @functools.cached_property
    def strings(self) -> list[Field]:
        return [field for field in self.root.walk() if field.is_string]

    @functools.cached_property
    def syntax(self) -> Syntax:
        return self.syntax_of([field.text or "" for field in self.strings if is_prose(field)])

    def message_of(self, field: Field) -> Message:
        text, syntax = field.text or "", self.syntax
        if syntax.bars == "symfony" and not re.search(r"\||[:%{_]count\b", text):
            # Symfony and Laravel cut a message at its bars only when they are given a number.
            syntax = syntax._replace(bars="")
        return self.plurals.get(field) or Message(text, syntax)

    def value_of(self, field: Field) -> str:
        return self.text[slice(*field.inside)]

    def head_of(self, field: Field) -> str:
        """What stands before the field's value."""
        value_start, _ = field.inside
        return self.text[field.start : value_start]

    def after(self, pattern: re.Pattern[str], start: int) -> int:
        """Where `pattern` ends if it stands at `start`, and otherwise `start`."""
        found = pattern.match(self.text, start)
        return found.end() if found else start

    def line_at(self, position: int) -> int:
        return bisect.bisect_right(self._line_starts, position) + 1

    def error(self, position: int, cause_and_fix: str) -> UserError:
        return UserError(f"{self.name}:{self.line_at(position)}: {cause_and_fix}.")

    def for_target(self, direction: Direction) -> Self:
        """The file with the target's language and plural keys, and still with the source's texts and lines."""
        edits, plurals = self.relabelled(direction), {}
        lines = {field.path: field.line for field in self.root.walk()}
        own_paths = set(lines)
        for plural in plural_keys.find(self.root, direction.source_lang) if self.has_plural_keys else ():
            forms = plural.messages(self.syntax, direction, self.lasting_forms)
            edits += plural.edits(self.text, list(forms), self.comment)
            for category, message in forms.items():
                plurals[plural.path_of(category)] = message
                lines.setdefault(plural.path_of(category), plural.forms["other"].line)
        adapted = type(self)(spliced(self.text, edits), self.name)
        adapted.syntax = self.syntax
        for field in adapted.root.walk():
            field.line = lines[field.path]
        last_with = {field.path: field for field in adapted.strings}
        adapted.plurals = {last_with[path]: message for path, message in plurals.items()}
        adapted.added = {field for field in adapted.plurals if field.path not in own_paths}
        return adapted

    @classmethod
    def read(cls, file: File) -> Self:
        return cls(file.whole_text(cls.declaration), file.name)

    @classmethod
    def rewrite(cls, text: str, fill: Filler) -> str:
        file = cls(text, fill.file.name).for_target(fill.direction)
        fill.left.update(field.left for field in file.root.walk() if field.left)
        edits = []
        for field in file.strings:
            if not is_prose(field):
                fill.left.update([prose.NOT_PROSE] if segments.has_letters(field.text or "") else [])
                continue
            message = file.message_of(field)
            translation = as_format(message, fill.at(field.line, field.context).message(message), cls.format_signs)
            if translation != field.text:
                edits.append((*field.inside, file.in_own_spelling(file.spelt(field, translation))))
        return spliced(file.text, edits)

    @classmethod
    def entries(cls, file: File) -> Iterator[Entry]:
        parsed = cls.read(file)
        unfit = parsed.unfit()
        plurals = plural_keys.find(parsed.root, None) if cls.has_plural_keys else ()
        forms = {field: (plural, category) for plural in plurals for category, field in plural.forms.items()}
        for field in parsed.strings:
            entry = Entry(field.line, [[field.text or ""]], key=field.path, context=field.context)
            entry = entry._replace(unfit="notes") if field in parsed.former_notes else entry
            entry = entry.revised(syntax=parsed.syntax, unfit=unfit.get(field, ""))
            if field in forms:
                plural, category = forms[field]
                entry = entry.revised(key=plural.path_of("*"), category=category)
            yield entry

    def unfit(self) -> dict[Field, str]:
        """The strings that are no training data, each with the reason."""
        return {field: prose.NOT_PROSE for field in self.strings if not is_prose(field)}

    @functools.cached_property
    def _line_starts(self) -> list[int]:
        return [found.end() for found in re.finditer(r"\n|\r(?!\n)", self.text)]


def _name_by_ids(items: list[Field]) -> None:
    """In a list of objects with an `id` and a `translation`, as Hugo's and go-i18n's, the id is the key."""
    for item in items:
        key = item.child("id") if isinstance(item.name, int) and item.child("translation") else None
        if key and key.text:
            item.name, key.is_fixed = key.text, True


def kind_of(form: Format) -> type[KeyedFile]:
    return cast(type[KeyedFile], formats.function(f"keyed.{form.keyed}"))


def as_format(message: Message, translation: str, signs: str) -> str:
    """A model's translation with these `signs` doubled if the message takes arguments, which a lone one would do."""
    has_arguments = signs and any(code.text[0] in signs for code in codes.find(message.text))
    if translation == message.text or not has_arguments:
        return translation
    return codes.with_signs_doubled(message.text, translation, signs)


def is_prose(field: Field) -> bool:
    return prose.is_prose(field.text or "", field.context)


def from_utf16(text: str) -> str:
    """The text with each pair of surrogates joined, as escapes spell a character beyond U+FFFF."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def utf16_escapes(found: re.Match[str]) -> str:
    return "".join(f"\\u{unit}" for unit in found[0].encode("utf-16-be").hex(" ", 2).split())
