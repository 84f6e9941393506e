"""Xcode's string catalogues, .xcstrings: one JSON file that holds every language."""

import copy
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from gemma_keras.documents import messages
from gemma_keras.documents.entries import Entry
from gemma_keras.documents.files import File
from gemma_keras.documents.filling import Filler, LanguageError, other_source, spliced
from gemma_keras.documents.keyed import base, json_edits, json_file, prose
from gemma_keras.documents.messages import Message
from gemma_keras.documents.syntax import PROSE
from gemma_keras.errors import UserError
from gemma_keras.text import languages, segments
from gemma_keras.text.languages import Direction

CONFIRMED, IN_REVIEW = "translated", "needs_review"
# A substitution's argument, and a spelling of it that is a code.
_ARGUMENT, _COUNT = "%arg", "%{count}"
_IDENTIFIER = re.compile(r"[A-Za-z][\w-]*(?:[._][A-Za-z\d][\w-]+)+(?: %\S+)*")

# The keys from a localization down to one of its strings, such as `variations`, `plural` and `few`.
Variant = tuple[str, ...]


class StringUnit(NamedTuple):
    text: str
    state: str = ""


class NeededString(NamedTuple):
    """A string that the target language needs. `source` is its own variant's text, or else that of `other`."""

    key: str
    variant: Variant
    source: str
    message: Message
    is_spare: bool = False

    @property
    def is_literal(self) -> bool:
        """Whether it is a path or the like. That is copied, since an app shows the key where a language lacks it."""
        return not prose.is_prose(self.source, self.key)


class Catalog:
    def __init__(self, text: str, name: str) -> None:
        self.text, self.name = text, name
        self._root = json_file.JsonFile(text, name).root
        self._data = json.loads(json_file.as_strict(text))
        strings = self._root.child("strings")
        if not (
            strings and isinstance(self._data["strings"], dict) and isinstance(self._data.get("sourceLanguage"), str)
        ):
            raise UserError(
                f"{name} lacks `sourceLanguage` or `strings`, so it is no string catalogue. Save it in Xcode."
            )
        self.strings: dict[str, Any] = {key: _object(entry) for key, entry in self._data["strings"].items()}
        self._labels = sorted({label for key in self.strings for label in self.localizations(key)})
        named: str = self._data["sourceLanguage"]
        own = languages.parse(named)
        if own is None and named not in self._labels:
            raise UserError(
                f"{name} has {named!r} as its `sourceLanguage`, which is no language. Give it a tag, as en."
            )
        spellings = (label for label in self._labels if languages.parse(label) == own)
        self.source_language = named if named in self._labels else next(spellings, named)
        self.lines = {str(field.name): field.line for field in strings.children or ()}

    def localizations(self, key: str) -> dict[str, Any]:
        return _object(self.strings[key].get("localizations"))

    def units(self, key: str, language: str) -> dict[Variant, StringUnit]:
        """The strings of an entry in one language. With none in the source language, the key is its text."""
        found = dict(_units(self.localizations(key).get(language), ()))
        return found or ({(): StringUnit(key)} if language == self.source_language else {})

    def label_for(self, direction: Direction) -> str:
        """The target language as this file spells it, or is to."""
        own = languages.parse(self.source_language)
        if own and languages.primary(own) != languages.primary(direction.source_lang):
            cause = f"{self.name} has {self.source_language} as its source, and not {direction.source_lang}."
            raise other_source(cause, self.source_language)
        labels = [label for label in self._labels if label != self.source_language]
        wanted = direction.target_lang
        best = max(labels, key=lambda label: languages.fit(label, wanted), default="")
        if languages.fit(best, wanted) >= 2:
            return best
        if wanted == own:
            cause = f"{self.name} has {wanted} as its source."
            raise LanguageError(f"{cause} Pass another --target_lang.", without_flags=f"{cause} Choose another target.")
        return "zh-Hans" if wanted == "zh" else wanted

    def reason_to_leave(self, key: str) -> str:
        """Why an entry is not to be translated, as a plural phrase. Empty if it is."""
        entry, own = self.strings[key], self.localizations(key).get(self.source_language)
        texts = [unit.text for unit in self.units(key, self.source_language).values()]
        if entry.get("shouldTranslate") is False:
            return "strings marked as not to be translated"
        if entry.get("extractionState") == "stale":
            return "stale strings"
        if "stringSet" in _object(own):
            return "sets of phrases"
        if any(re.search(r"\^\[.*\]\(\w+ ?:", text) for text in texts):
            return "strings with automatic grammar agreement"
        return "keys with no text" if own is None and _IDENTIFIER.fullmatch(key) else ""

    def slots(self, key: str, direction: Direction) -> list[NeededString]:
        """What an entry needs in the target language."""
        slots, plurals = [], dict[Variant, dict[str, str]]()
        for variant, unit in self.units(key, self.source_language).items():
            if is_plural(variant):
                plurals.setdefault(variant[:-1], {})[variant[-1]] = unit.text
            elif unit.text.strip():
                slots.append(NeededString(key, variant, unit.text, Message(unit.text)))
        for stem, sources in plurals.items():
            for category, message in messages.plural_forms(sources, PROSE, direction).items():
                source = sources.get(category, sources.get("other", message.text))
                slots.append(NeededString(key, (*stem, category), source, message, category not in sources))
        return slots

    def own_variants(self, key: str, label: str) -> list[Variant]:
        """The variants of a translation that a person has varied in another way than its source."""
        theirs = set(map(_shape, self.units(key, self.source_language)))
        ours = [variant for variant, unit in self.units(key, label).items() if unit.text.strip()]
        has_no_substitutions = ours == [()] and any("substitutions" in variant for variant in theirs)
        return ours if has_no_substitutions else [variant for variant in ours if _shape(variant) not in theirs]

    def changed(self, label: str, units: Mapping[tuple[str, Variant], StringUnit | None]) -> str:
        """The file's text with these strings in one language. None removes a string."""
        strings = dict(self.strings)
        for key in dict.fromkeys(key for key, _ in units):
            strings[key] = copy.deepcopy(strings[key]) | {"localizations": copy.deepcopy(self.localizations(key))}
        for (key, variant), unit in units.items():
            localizations = strings[key]["localizations"]
            _put(localizations, (label, *variant), unit, {label: localizations.get(self.source_language)})
        return self.with_strings(strings)

    def with_strings(self, strings: dict[str, Any]) -> str:
        return spliced(
            self.text, json_edits.edits(self.text, self._root, self._data, self._data | {"strings": strings})
        )


def entries(file: File) -> Iterator[Entry]:
    catalog = Catalog(file.whole_text(), file.name)
    first = catalog.source_language
    for key in catalog.strings:
        if catalog.reason_to_leave(key):
            continue
        others = {label: catalog.units(key, label) for label in catalog.localizations(key) if label != first}
        for variant, source in catalog.units(key, first).items():
            if not prose.is_prose(source.text, key):
                continue
            found = {label: units[variant] for label, units in others.items() if variant in units}
            confirmed = {first: source} | {label: unit for label, unit in found.items() if unit.state == CONFIRMED}
            entry = Entry(catalog.lines[key], [], context=context_of(key, variant))
            if len(confirmed) > 1 or not found:
                yield entry._replace(texts=[[unit.text] for unit in confirmed.values()], languages=list(confirmed))
            for label, unit in found.items():
                if label not in confirmed:
                    texts, unfit = [[source.text], [unit.text]], "translations that are new or need review"
                    yield entry._replace(texts=texts, languages=[first, label], unfit=unfit)


def rewrite(text: str, fill: Filler) -> str:
    catalog = Catalog(text, fill.file.name)
    label, new = catalog.label_for(fill.direction), {}
    for key in catalog.strings:
        present = {variant: unit for variant, unit in catalog.units(key, label).items() if unit.text.strip()}
        if reason := catalog.reason_to_leave(key):
            fill.left.update([] if present else [reason])
            continue
        fill.left.update("translations that need review" for unit in present.values() if unit.state != CONFIRMED)
        for slot in () if catalog.own_variants(key, label) else catalog.slots(key, fill.direction):
            if slot.variant in present:
                continue
            text = slot.source
            if not slot.is_literal:
                translation = fill.at(catalog.lines[key], context_of(key, slot.variant)).message(slot.message)
                text = base.as_format(slot.message, translation, "%")
            elif segments.has_letters(text):
                fill.left[prose.NOT_PROSE] += 1
            new[key, slot.variant] = StringUnit(text, IN_REVIEW)
    return catalog.changed(label, new)


def context_of(key: str, variant: Variant) -> str:
    return ".".join([key, *(part for part in variant if part not in ("variations", "substitutions", "plural"))])


def is_plural(variant: Variant) -> bool:
    return variant[-3:-1] == ("variations", "plural")


def _shape(variant: Variant) -> Variant:
    return variant[:-1] if is_plural(variant) else variant


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _units(node: Any, variant: Variant) -> Iterator[tuple[Variant, StringUnit]]:
    for name, value in _object(node).items():
        if name != "stringUnit":
            yield from _units(value, (*variant, name))
        elif isinstance(_object(value).get("value"), str):
            text = value["value"]
            shown = text.replace(_ARGUMENT, _COUNT) if "substitutions" in variant else text
            yield variant, StringUnit(shown, str(value.get("state", CONFIRMED)))


def _put(
    node: dict[str, Any], path: Variant, unit: StringUnit | None, source: Any, *, has_argument: bool = False
) -> None:
    """Sets or removes the string at `path`. A substitution takes its argument's number and type from `source`."""
    if not path:
        node.pop("stringUnit", None)
        if unit:
            node["stringUnit"] = {
                "state": unit.state,
                "value": unit.text.replace(_COUNT, _ARGUMENT) if has_argument else unit.text,
            }
        return
    name, source = path[0], _object(_object(source).get(path[0]))
    child = node[name] = {key: value for key, value in source.items() if not isinstance(value, dict)} | _object(
        node.get(name)
    )
    _put(child, path[1:], unit, source, has_argument=has_argument or name == "substitutions")
    if not any(isinstance(value, dict) for value in child.values()):
        del node[name]
