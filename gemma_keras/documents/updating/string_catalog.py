"""Updating one language of an Xcode string catalogue."""

from collections.abc import Collection, Iterator, Mapping

from gemma_keras.documents.keyed import base, string_catalog
from gemma_keras.documents.keyed.string_catalog import CONFIRMED, IN_REVIEW, Catalog, StringUnit, Variant
from gemma_keras.documents.updating import units
from gemma_keras.documents.updating.units import NewText, Unit, Update
from gemma_keras.storage.sync_lock import Original


class StringCatalogUpdate(Update):
    """The target is usually the source itself. Any other is first given the source's entries, and loses none."""

    has_marks = has_other_work = True

    def read(self, target: str | None) -> list[Unit]:
        source = Catalog(self.source_text, self.source_file.name)
        is_the_source = target in (None, self.source_text)
        self._catalog = source if is_the_source else _with_entries(Catalog(target or "", self.target_file.name), source)
        self._label = self._catalog.label_for(self.direction)
        self._places: dict[str, tuple[str, Variant]] = {}
        return [unit for key in source.strings if not source.reason_to_leave(key) for unit in self._units(key)]

    def merged(self, new: Mapping[str, NewText], removed: Collection[str]) -> str:
        changes: dict[tuple[str, Variant], StringUnit | None] = dict.fromkeys(self._places[key] for key in removed)
        for unit in self.units:
            if each := new.get(unit.key):
                text = each.texts[0] or ""
                text = text if each.is_verbatim else base.as_format(unit.message(0), text, "%")
                changes[self._places[unit.key]] = StringUnit(text, IN_REVIEW if each.is_marked else CONFIRMED)
        return self._catalog.changed(self._label, changes)

    def _units(self, key: str) -> Iterator[Unit]:
        """An entry that a person has varied in a way of their own has none, and so stays."""
        catalog = self._catalog
        unlike = catalog.own_variants(key, self._label)
        if any(_key(key, variant) not in self.records for variant in unlike):
            return
        slots = {slot.variant: slot for slot in catalog.slots(key, self.direction)}
        present = catalog.units(key, self._label)
        for variant in slots | present:
            self._places[_key(key, variant)] = key, variant
            unit = Unit(
                _key(key, variant),
                string_catalog.context_of(key, variant),
                line=catalog.lines[key],
                is_counted=string_catalog.is_plural(variant),
                is_spare=variant not in unlike,
            )
            if slot := slots.get(variant):
                unit = unit._replace(
                    source=Original((slot.source,)), is_spare=slot.is_spare, is_literal=slot.is_literal
                )
                unit = unit.asking([slot.message])
            if own := present.get(variant):
                digest = units.digest_of_plain([own.text])
                unit = unit._replace(translation=(own.text,), digest=digest, is_marked=own.state != CONFIRMED)
            yield unit


def _key(key: str, variant: Variant) -> str:
    return "\x04".join([key, *(part for part in variant if part != "variations")])


def _with_entries(target: Catalog, source: Catalog) -> Catalog:
    """The target with the source's entries and its texts in the source language. Its own translations stay."""
    strings = dict(target.strings)
    for key, entry in source.strings.items():
        own = target.localizations(key) if key in target.strings else {}
        own = {label: each for label, each in own.items() if label != source.source_language}
        strings[key] = target.strings.get(key, {}) | entry
        if own:
            strings[key]["localizations"] = source.localizations(key) | own
    return Catalog(target.with_strings(strings), target.name)
