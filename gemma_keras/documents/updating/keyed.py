"""Files of one language, with a text under each key. A format only outlines a file, and reads and escapes a value."""

import abc
import functools
import re
from collections.abc import Collection, Iterator, Mapping

from gemma_keras.documents.marked import Marked
from gemma_keras.documents.messages import Message
from gemma_keras.documents.updating import units
from gemma_keras.documents.updating.outline import Item, Merge, Outline
from gemma_keras.documents.updating.units import NewText, Unit, Update
from gemma_keras.errors import UserError
from gemma_keras.storage.sync_lock import Original

_PLURAL_FORM = re.compile(r"(.*_|)(?:zero|one|two|few|many)")


class KeyedUpdate(Update):
    """Each plural form is a unit of its own, so that a person's form never vouches for the machine's."""

    @abc.abstractmethod
    def outline(self, text: str, name: str, keys: Collection[str]) -> Outline:
        """The file's items. A value under one of `keys` is an entry, even if it looks like none."""

    @abc.abstractmethod
    def text_of(self, item: Item) -> Marked:
        """What an entry says."""

    @abc.abstractmethod
    def context_of(self, item: Item) -> str:
        """As the format's `entries` and `rewrite` give it."""

    @abc.abstractmethod
    def escaped(self, text: Marked, source: Item, own: Item | None, *, is_verbatim: bool) -> str:
        """The value that spells a translation of `source`, in the target's entry `own` if it has one."""

    def message_of(self, item: Item, spelling: str) -> Message:
        """What to translate for an entry of the source. `spelling` is its text with any markup as tags."""
        return Message(spelling)

    def codes_of(self, item: Item) -> Marked:
        """The text whose markup a translation of the entry gets."""
        return self.text_of(item)

    @functools.cached_property
    def source(self) -> Outline:
        return self.outline(self.source_text, self.source_file.name, ())

    def read(self, target: str | None) -> list[Unit]:
        self.target = None if target is None else self.outline(target, self.target_file.name, self.source.entries)
        present = self.target.entries if self.target else {}
        for item in self.target.root.entries() if self.target else ():
            if present[item.key or ""] is not item:
                raise UserError(f"{self.target_file.name}:{item.line}: the key {item.key} stands twice. Remove one.")
        found = [self._unit(key, item, present.get(key)) for key, item in self.source.entries.items()]
        self._plurals = dict(_spare_forms(self.source.root, self.target.root)) if self.target else {}
        return found + [self._own_unit(key, item) for key, item in present.items() if key not in self.source.entries]

    def merged(self, new: Mapping[str, NewText], removed: Collection[str]) -> str:
        source, target = self.source, self.target or self.source
        present = self.target.entries if self.target else {}
        entries = {key: source.markup(item) for key, item in source.entries.items()}
        entries |= {key: target.markup(item) for key, item in present.items() if key not in removed}
        for key, each in new.items():
            item, own = source.entries.get(key) or self._plurals[key], present.get(key)
            text = units.restored(each.texts[0] or "", self.codes_of(item))
            value = self.escaped(text, item, own, is_verbatim=each.is_verbatim)
            entries[key] = target.around(own, value) if own and own.inside else source.around(item, value)
        merge = Merge(source, self.target, entries)
        self.dropped += merge.dropped
        return merge.text

    def _own_unit(self, key: str, own: Item) -> Unit:
        """A plural form that only the target has translates the source's plural, unless it had a source of its own."""
        unit, plural = self._unit(key, None, own), self._plurals.get(key)
        if plural is None or plural.key is None:
            return unit
        sources = {self.records[each].source for each in (key, plural.key) if each in self.records}
        if unit.has_text and len(sources) < 2:
            unit = self._unit(key, plural, own)._replace(context=unit.context, is_counted=True)
        return unit._replace(is_spare=True)

    def _unit(self, key: str, item: Item | None, own: Item | None) -> Unit:
        original = units.original_of(self.text_of(item)) if item else Original()
        named = item or own
        assert named is not None
        is_counted = other_form(named.name) is not None
        unit = Unit(key, self.context_of(named), original, original.parts, line=named.line, is_counted=is_counted)
        if item:
            unit = unit.asking([self.message_of(item, original.parts[0])])
        if own is None or self.target is None:
            return unit
        text = self.text_of(own)
        digest = units.digest_of([text])
        return unit._replace(
            translation=(units.spelling(text, units.translated_source(original, self.records.get(key), digest)),),
            digest=digest,
            markup=self.target.markup(own) if units.has_codes(text) else "",
        )


def other_form(name: object) -> str | None:
    """For the name of a plural form, as `few` or `files_few`, the name of the form that every language has."""
    found = _PLURAL_FORM.fullmatch(name) if isinstance(name, str) else None
    return f"{found[1]}other" if found else None


def _spare_forms(theirs: Item, own: Item) -> Iterator[tuple[str, Item]]:
    """The key of each plural form that only the target has, with the source's plural."""
    siblings = {child.name: child for child in theirs.children or ()}
    for child in own.children or ():
        if child.name in siblings:
            yield from _spare_forms(siblings[child.name], child)
        elif child.key is not None and child.stays_with in siblings:
            yield child.key, siblings[child.stays_with]
