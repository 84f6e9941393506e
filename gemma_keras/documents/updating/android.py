"""Updating Android's string resources."""

from collections.abc import Collection, Hashable, Mapping

from gemma_keras.documents.marked import Marked
from gemma_keras.documents.updating import elements
from gemma_keras.documents.updating.keyed import KeyedUpdate, other_form
from gemma_keras.documents.updating.outline import Item, Outline
from gemma_keras.documents.updating.units import NewText
from gemma_keras.documents.xml import android
from gemma_keras.documents.xml.nodes import Node

_GROUPS = ("string-array", "plurals")


class AndroidUpdate(KeyedUpdate):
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

    def escaped(self, text: Marked, source: Item, *, is_verbatim: bool) -> str:
        return android.markup_of(text if is_verbatim else android.as_format(source.node, text))

    def merged(self, new: Mapping[str, NewText], removed: Collection[str]) -> str:
        return elements.with_namespaces(super().merged(new, removed), self.source, self.target)


def _name(node: Node) -> Hashable:
    return node.get("quantity") or (node.tag, node.get("name"), node.get("product"))


def _key(resource: Node, string: Node, index: int) -> str:
    name = "@".join(filter(None, [resource.get("name"), resource.get("product")]))
    return name if string is resource else f"{name}.{string.get('quantity', index)}"
