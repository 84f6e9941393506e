"""Updating Android's string resources."""

import functools
import re
from collections.abc import Collection, Hashable, Mapping

from gemma_keras.documents.marked import Marked
from gemma_keras.documents.messages import Message
from gemma_keras.documents.updating import elements
from gemma_keras.documents.updating.keyed import KeyedUpdate, other_form
from gemma_keras.documents.updating.outline import Item, Outline
from gemma_keras.documents.updating.units import NewText, Unit
from gemma_keras.documents.xml import android
from gemma_keras.documents.xml.nodes import Node

_GROUPS = ("string-array", "plurals")
_ENTITY = re.compile(r"""<!ENTITY\s+(\S+)\s+(?:"[^"]*"|'[^']*')\s*>""")
_SUBSET = re.compile(r"<!DOCTYPE[^>\[]*(?:(\[)|>)")


class AndroidUpdate(KeyedUpdate):
    """The source is read as if it had the target language's quantities."""

    @functools.cached_property
    def _quantities(self) -> android.Quantities:
        return android.Quantities(self.source_text, self.source_file.name, self.direction)

    @functools.cached_property
    def source(self) -> Outline:
        found = self.outline(self._quantities.text, self.source_file.name, ())
        for item in found.entries.values():
            origin, _ = self._form(item)
            item.line = self._quantities.lines.get(android.key_of(item.node), origin.line)
        return found

    def read(self, target: str | None) -> list[Unit]:
        entries, own = self.source.entries, self._quantities.lines
        added = {key for key, item in entries.items() if android.key_of(item.node) not in own}
        literal = {key for key, item in entries.items() if android.is_literal(item.node)}
        return [
            unit._replace(is_spare=unit.is_spare or unit.key in added, is_literal=unit.key in literal)
            for unit in super().read(target)
        ]

    def message_of(self, item: Item, spelling: str) -> Message:
        _, message = self._form(item)
        return message._replace(text=message.text or spelling)

    def codes_of(self, item: Item) -> Marked:
        origin, _ = self._form(item)
        return android.text_of(origin)

    def _form(self, item: Item) -> tuple[Node, Message]:
        return self._quantities.forms.get(android.key_of(item.node), (item.node, Message("")))

    def outline(self, text: str, name: str, keys: Collection[str]) -> Outline:
        found, items = elements.outline(text, name, "resources", _GROUPS, _name)
        resources = found.root.node.children(*android.UNITS)
        to_translate = {string for _, string in android.strings_in(resources)}
        for resource in resources:
            for index, string in enumerate(resource.children("item") if resource.tag in _GROUPS else [resource]):
                item, key = items[string], _key(resource, string, index)
                # A person may answer a text with a reference to another string.
                if string in to_translate or key in keys:
                    item.key, item.stays_with = key, other_form(item.name)
                else:
                    item.follows = resource.tag in _GROUPS
        return Outline(text, found.root)

    def text_of(self, item: Item) -> Marked:
        return android.text_of(item.node)

    def context_of(self, item: Item) -> str:
        return android.context_of(item.node)

    def escaped(self, text: Marked, source: Item, own: Item | None, *, is_verbatim: bool) -> str:
        _, message = self._form(source)
        return android.markup_of(text if is_verbatim else android.as_format(source.node, text, message.text))

    def merged(self, new: Mapping[str, NewText], removed: Collection[str]) -> str:
        text = elements.with_namespaces(super().merged(new, removed), self.source, self.target)
        return _with_entities(text, self.source_text)


def _with_entities(text: str, source: str) -> str:
    """The target's text, which declares the entities that came over from the source."""
    declared = {found[1] for found in _ENTITY.finditer(text)}
    missing = [found for found in _ENTITY.finditer(source) if found[1] not in declared]
    if not any(f"&{found[1]};" in text for found in missing):
        return text
    lines = "".join(f"\n    {found[0]}" for found in missing)
    doctype = _SUBSET.search(text)
    if doctype is None:
        return text.replace("<resources", f"<!DOCTYPE resources [{lines}\n]>\n<resources", 1)
    if not doctype[1]:
        return f"{text[: doctype.end() - 1]} [{lines}\n]>{text[doctype.end() :]}"
    # An entity may use those that are declared above it.
    end = max([doctype.end(), *(found.end() for found in _ENTITY.finditer(text))])
    return text[:end] + lines + text[end:]


def _name(node: Node) -> Hashable:
    return node.get("quantity") or (node.tag, node.get("name"), node.get("product"))


def _key(resource: Node, string: Node, index: int) -> str:
    name = "@".join(filter(None, [resource.get("name"), resource.get("product")]))
    return name if string is resource else f"{name}.{string.get('quantity', index)}"
