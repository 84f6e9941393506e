"""Plurals that have a key for each form: `one` and `other` in a group, or i18next's `files_one` and `files_other`."""

import bisect
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gemma_keras.documents import messages
from gemma_keras.documents.keyed.fields import Field, Path
from gemma_keras.documents.messages import Message
from gemma_keras.documents.syntax import Syntax
from gemma_keras.text import plural_categories
from gemma_keras.text.languages import Direction
from gemma_keras.text.plural_categories import CATEGORIES

_KEY = re.compile(rf"(?P<stem>.*_|)(?P<category>{'|'.join(CATEGORIES)})")
COUNT = re.compile(r"[{%<]\s*\.?(?:Plural)?[Cc]ount\b|%(?:\d+\$)?[lhz]*[diu]")


class KeyedPlural(NamedTuple):
    """`forms` are children of `group`, by category. Their names begin with `stem`."""

    group: Field
    stem: str
    forms: dict[str, Field]

    @property
    def is_ordinal(self) -> bool:
        return self.stem.endswith("_ordinal_")

    @property
    def has_count(self) -> bool:
        """Whether it is surely a plural. Keys such as `step_one` and `step_other` may only look like one."""
        return bool(COUNT.search(self.forms["other"].text or "") or self.group.child("NSStringFormatSpecTypeKey"))

    def path_of(self, category: str) -> Path:
        return (*self.group.path, self.stem + category)

    def messages(self, syntax: Syntax, direction: Direction, lasting: Collection[str]) -> dict[str, Message]:
        """What to translate for each of the target's categories, and for those of the source that stay."""
        sources = {category: field.text or "" for category, field in self.forms.items()}
        found = messages.plural_forms(sources, syntax, direction, ordinal=self.is_ordinal)
        if "one" not in sources and self.stem and self.group.child(self.stem.removesuffix("_")):
            # i18next falls back on the bare key, which is then the singular.
            found.pop("one", None)
        own = plural_categories.of(direction.source_lang, ordinal=self.is_ordinal)
        for category, text in sources.items():
            if category in lasting or category not in own or not self.has_count:
                found.setdefault(category, Message(text, syntax))
        return {category: found[category] for category in CATEGORIES if category in found}

    def edits(self, text: str, categories: list[str], comment: str) -> list[tuple[int, int, str]]:
        """The edits that leave the plural with just these categories. A new one is a copy of `other`."""
        other, edits = self.forms["other"], self._removals(text, categories, comment)
        for place, category in enumerate(categories):
            if category not in self.forms:
                later = next(self.forms[each] for each in categories[place:] if each in self.forms)
                copy = self._renamed(text, other, category)
                edits.append((later.start, later.start, copy + self.group.separator + self._gap(text, later)))
        return edits

    def _renamed(self, text: str, other: Field, category: str) -> str:
        value_start, _ = other.inside
        # A YAML anchor must stay the only one of its name.
        head = re.sub(r"(?<=\s)&[\w-]+ +\Z", "", text[other.start : value_start])
        before, _, after = head.rpartition("other")
        return before + category + after + text[value_start : other.end]

    def _gap(self, text: str, field: Field) -> str:
        line_start = text.rfind("\n", 0, field.start) + 1
        before = text[line_start : field.start] if self.group.is_block or field.start - line_start < 400 else "{"
        if before.strip():
            return "\n" + " " * len(before) if self.group.is_block else " "
        return "\n" + before

    def _removals(self, text: str, categories: Collection[str], comment: str) -> list[tuple[int, int, str]]:
        """Each form goes with the separator after it. One that may be the group's last takes that before it."""
        edits, siblings, separator = [], self.group.children or [], self.group.separator
        for field in (field for category, field in self.forms.items() if category not in categories):
            place = bisect.bisect_left(siblings, field.start, key=lambda each: each.start)
            has_later = any(each.start > field.start for name, each in self.forms.items() if name in categories)
            first, second = siblings[place : place + 2] if has_later else siblings[place - 1 : place + 1]
            if text[first.end : second.start].strip() == separator:
                edits.append((field.start, second.start, "") if has_later else (first.end, field.end, ""))
                continue
            # The comment between them stays.
            edits.append((field.start, field.end, ""))
            if found := re.compile(rf"(?:\s|{comment})*+(,)").match(text, first.end):
                edits.append((*found.span(1), ""))
        return edits


def find(root: Field, language: str | None) -> Iterator[KeyedPlural]:
    """The plurals of a file in `language`, which may be unknown."""
    for group in root.walk():
        by_stem: dict[str, dict[str, Field]] = {}
        for child in group.children or ():
            if key := _KEY.fullmatch(str(child.name)):
                by_stem.setdefault(key["stem"], {})[key["category"]] = child
        for stem, forms in by_stem.items():
            plural = KeyedPlural(group, stem, forms)
            if (
                "other" in forms
                and all(field.is_string and (field.text or name == "zero") for name, field in forms.items())
                and _is_one(plural, language)
            ):
                yield plural


def _is_one(plural: KeyedPlural, language: str | None) -> bool:
    if plural.has_count:
        return True
    if not plural.stem and len(plural.forms) < len(plural.group.children or ()):
        return False
    if language is None:
        return True
    own = plural_categories.of(language, ordinal=plural.is_ordinal)
    return len(plural.forms) > 1 and set(plural.forms) - {"zero"} == set(own) - {"zero"}
