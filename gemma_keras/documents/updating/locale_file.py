"""Updating a locale file, in any of the formats under `documents/keyed/`."""

import functools
import re
from collections.abc import Collection, Mapping

from gemma_keras.documents import marked
from gemma_keras.documents.filling import spliced
from gemma_keras.documents.keyed import base, plural_keys
from gemma_keras.documents.keyed.base import KeyedFile
from gemma_keras.documents.keyed.fields import Field, Path
from gemma_keras.documents.marked import Marked
from gemma_keras.documents.messages import Message
from gemma_keras.documents.updating.keyed import KeyedUpdate, other_form
from gemma_keras.documents.updating.outline import Item, Outline
from gemma_keras.documents.updating.units import NewText, Unaligned, Unit
from gemma_keras.errors import UserError
from gemma_keras.text import languages
from gemma_keras.text.plural_categories import CATEGORIES

_COMMENT = re.compile(r"(?m)#|//|/\*|^\s*!|<comment")


class LocaleUpdate(KeyedUpdate):
    """The source is first given the target's language and plural keys. An item's `node` is its field."""

    def read(self, target: str | None) -> list[Unit]:
        self._own = None if target is None else self._kind(target, self.target_file.name, is_translation=True)
        named = self._own and self._own.language
        if named and languages.primary(languages.normalise(named)) != languages.primary(self.direction.target_lang):
            raise UserError(
                f"{self.target_file.name} has {named} as its root key, and not {self.direction.target_lang}. "
                "Mend the key, or check --output and --target_lang."
            )
        self._in_target = _by_path(self._own) if self._own else {}
        found = super().read(target)
        self.has_other_work = bool(self._own and self.target and _has_other_work(self._own, self.target))
        return list(map(self._completed, found))

    @functools.cached_property
    def _kind(self) -> type[KeyedFile]:
        return base.kind_of(self.form)

    @functools.cached_property
    def _theirs(self) -> KeyedFile:
        source = self._kind(self.source_text, self.source_file.name)
        # A file whose source is gone is read as its own source.
        is_gone = self._own and self.source_file.name == self.target_file.name
        return source if is_gone else source.for_target(self.direction)

    @functools.cached_property
    def _in_source(self) -> dict[Path, Field]:
        return _by_path(self._theirs)

    @functools.cached_property
    def source(self) -> Outline:
        return Outline(self._theirs.text, self._item(self._theirs.root, is_source=True), self._theirs.comment)

    def outline(self, text: str, name: str, keys: Collection[str]) -> Outline:
        """The target's, which `read` has parsed."""
        assert self._own is not None
        return Outline(text, self._item(self._own.root, is_source=False), self._own.comment)

    def text_of(self, item: Item) -> Marked:
        return [item.node.text or ""]

    def context_of(self, item: Item) -> str:
        return item.node.context

    def message_of(self, item: Item, spelling: str) -> Message:
        return self._theirs.message_of(item.node)

    def escaped(self, text: Marked, source: Item, own: Item | None, *, is_verbatim: bool) -> str:
        file, field = (self._own, own.node) if self._own and own else (self._theirs, source.node)
        words = marked.words(text)
        if not is_verbatim:
            words = base.as_format(self._theirs.message_of(source.node), words, file.format_signs)
        self._written[_key(field.path)] = words
        value = file.value_of(field) if words == field.text else file.spelt(field, words)
        return (self._own or file).in_own_spelling(value)

    def merged(self, new: Mapping[str, NewText], removed: Collection[str]) -> str:
        self._written: dict[str, str] = {}
        text = super().merged(new, removed)
        if text != self.target_text:
            self._check(text)
        return text

    def _completed(self, unit: Unit) -> Unit:
        item = self.source.entries.get(unit.key)
        if item is None:
            return unit
        return unit._replace(is_literal=not base.is_prose(item.node), is_spare=item.node in self._theirs.added)

    def _check(self, text: str) -> None:
        """In YAML, a key may not fit its new place: an alias may lose its anchor, or a list have another style."""
        fix = "Give it the keys, the anchors and the brackets of its source by hand"
        try:
            texts = {_key(field.path): field.text for field in self._kind(text, self.target_file.name).root.walk()}
        except UserError:
            raise Unaligned(f"it would not be valid with its source's keys. {fix}") from None
        for key, words in self._written.items():
            if (texts.get(key) or "").strip() != words.strip():
                raise Unaligned(f"its entry {key!r} would not be read as it was meant. {fix}")

    def _item(self, field: Field, *, is_source: bool, is_closed: bool = False) -> Item:
        """Nothing inside a field that `is_closed` is an entry, so the target keeps what it has there."""
        twin = (self._in_target if is_source else self._in_source).get(field.path)
        is_closed = is_closed or bool(twin and (twin.is_code or self._is_varied(field, twin)))
        is_closed = is_closed or (not is_source and (twin.is_fixed if twin else self._overrides_a_default(field)))
        item = Item(field.name, field.start, field.end, field.inside, line=field.line, node=field)
        item.separator, item.is_block = field.separator, field.is_block
        item.stays_with = field.stays_with or self._plural_of(field)
        answers_a_string = not is_source and twin is not None and twin.is_string
        if (field.is_string or (answers_a_string and (field.is_null or field.text is not None))) and not is_closed:
            item.key = _key(field.path)
        elif field.is_null and twin and twin.children is not None:
            item.children, item.inside = [], None
        elif field.children is None:
            item.follows = (
                self._follows(field) if is_source else field.text is None and not (field.is_code or is_closed)
            )
        else:
            is_open = not is_source and twin is not None and twin.is_open
            item.children = [
                self._item(
                    child, is_source=is_source, is_closed=is_closed or (is_open and child.path not in self._in_source)
                )
                for child in field.children
            ]
            has_only_followers = all(child.follows for child in item.children) if is_source else not item.children
            item.follows = has_only_followers and item.stays_with is None
            if not (is_source or item.children) and twin and twin.is_block and field.separator:
                item.inside = None  # An empty `{}` cannot take lines.
        return item

    def _overrides_a_default(self, field: Field) -> bool:
        """Whether a value that only the target has is there for the framework, and never had a source."""
        is_value = self._own is not None and field.children is None and self._own.may_be_the_frameworks(field)
        return is_value and _key(field.path) not in self.records

    def _is_varied(self, field: Field, twin: Field) -> bool:
        """Whether a person has made a plural of a plain string, or the reverse, to suit their language."""
        string, group = (field, twin) if field.text else (twin, field)
        if not (self._kind.has_plural_keys and string.text and group.children):
            return False
        # If the lock knows the target's present shape, it is the source that has changed.
        own = self._in_target[field.path]
        is_in_the_lock = any(_key(each.path) in self.records for each in own.children or [own])
        return all(child.name in CATEGORIES for child in group.children) and not is_in_the_lock

    def _plural_of(self, field: Field) -> str | None:
        """For a plural form, the source's key that shows that its plural is still there."""
        if not self._kind.has_plural_keys:
            return None
        stem, _, ending = str(field.name).rpartition("_")
        if stem and len(ending) == 1 and ending.isdigit():
            return f"{stem}_plural"  # Older versions of i18next number the forms.
        bare = self._in_source.get((*field.path[:-1], stem)) if ending in CATEGORIES else None
        if (
            bare
            and plural_keys.COUNT.search(bare.text or "")
            and (*bare.path[:-1], f"{stem}_other") not in self._in_source
        ):
            return stem
        return other_form(field.name)

    def _follows(self, field: Field) -> bool:
        """Whether a target that lacks this field of the source, which is no entry, is given a copy of it."""
        if field.refers_to and self._own and (anchored := self._in_target.get(field.refers_to.path)):
            return "&" in self._own.text[anchored.start : anchored.inside[0] + 1]
        return field.text is None


def _has_other_work(file: KeyedFile, outline: Outline) -> bool:
    """Whether the file has a comment, or a text or an expression that is no entry."""
    spans = (item.node.inside for item in outline.entries.values())
    without_texts = spliced(file.text, [(start, end, "") for start, end in spans])
    values = (field for field in file.root.walk() if field.is_code or field.is_string)
    return bool(_COMMENT.search(without_texts)) or any(_key(field.path) not in outline.entries for field in values)


def _by_path(file: KeyedFile) -> dict[Path, Field]:
    return {field.path: field for field in file.root.walk()}


def _key(path: Path) -> str:
    return ".".join(str(part).replace("\\", "\\\\").replace(".", "\\.") for part in path)
