"""Outlines of XML files, and changes to one entry's markup."""

import abc
import bisect
import collections
import functools
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping

from gemma_keras.documents.files import InMemory
from gemma_keras.documents.updating.outline import Item, Merge, Outline
from gemma_keras.documents.updating.units import NewText, Unit, Update
from gemma_keras.documents.xml import nodes
from gemma_keras.documents.xml.editor import Editor
from gemma_keras.documents.xml.nodes import Node
from gemma_keras.errors import UserError

_NAMESPACE = re.compile(r"""\sxmlns:([\w.-]+)\s*=\s*(?:"[^"]*"|'[^']*')""")


class BilingualUpdate(Update):
    """XML in which each entry holds its source, its translation and a mark."""

    has_marks = True

    @abc.abstractmethod
    def _outline(self, text: str, file: InMemory, *, is_source: bool) -> Outline:
        """The file's items. Unless it holds translations already, its text names the target language."""

    @abc.abstractmethod
    def _unit(self, key: str, item: Item | None, own: Item | None) -> Unit:
        """From the source's entry and the target's own."""

    @abc.abstractmethod
    def _entry(self, item: Item, own: Item | None, new: NewText | None) -> str:
        """The markup of an entry in the new file."""

    @abc.abstractmethod
    def _notes(self, own: Item) -> list[str]:
        """What people may have added to an entry."""

    @functools.cached_property
    def _source(self) -> Outline:
        return self._outline(self.source_text, self.source_file, is_source=True)

    def read(self, target: str | None) -> list[Unit]:
        self._target = None if target is None else self._outline(target, self.target_file, is_source=False)
        wanted, present = self._source.entries, self._target.entries if self._target else {}
        found = [self._unit(key, item, present.get(key)) for key, item in wanted.items()]
        return found + [self._unit(key, None, item) for key, item in present.items() if key not in wanted]

    def merged(self, new: Mapping[str, NewText], removed: Collection[str]) -> str:
        present = self._target.entries if self._target else {}
        entries = {key: self._entry(item, present.get(key), new.get(key)) for key, item in self._source.entries.items()}
        merge = Merge(self._source, self._target, entries)
        self.dropped += merge.dropped
        self.dropped += [note for key, own in present.items() if key in removed for note in self._notes(own)]
        return with_namespaces(merge.text, self._source, self._target)


def outline(
    text: str, name: str, root_tag: str, groups: Iterable[str], name_of: Callable[[Node], Hashable]
) -> tuple[Outline, dict[Node, Item]]:
    """The root's elements, and those inside any of `groups`. The caller gives keys to those that are entries."""
    found = Editor(text, name, root_tag).units
    if not found or found[0].parent is not None:
        raise UserError(f"{name} has <{nodes.root_of(text)}> as its root, where its source has <{root_tag}>.")
    # Nodes count bytes, and items count characters.
    further_bytes = [each.start() for each in re.finditer(rb"[\x80-\xbf]", found[0].data)]
    items: dict[Node, Item] = {}

    def place(offset: int) -> int:
        return offset - bisect.bisect_left(further_bytes, offset)

    def item(node: Node, own_name: Hashable) -> Item:
        inside = (place(node.content_start), place(node.close)) if node.closing else None
        made = items[node] = Item(own_name, place(node.start), place(node.end), inside, line=node.line, node=node)
        if node.tag in (root_tag, *groups):
            seen, made.children = collections.Counter[Hashable](), []
            for child in node.children():
                child_name = name_of(child)
                made.children.append(item(child, (child_name, seen[child_name]) if seen[child_name] else child_name))
                seen[child_name] += 1
        return made

    return Outline(text, item(found[0], root_tag)), items


def edited(markup: str, change: Callable[[Editor, Node], object]) -> str:
    """The markup of one element after a change."""
    edit = Editor(markup, "an entry", nodes.root_of(markup))
    change(edit, edit.units[0])
    return edit.text()


def with_namespaces(text: str, source: Outline, target: Outline | None) -> str:
    """The target's new text, whose root declares the prefixes that came over from the source."""
    if target is None:
        return text
    opening = target.root.node.opening
    missing = [
        found[0]
        for found in _NAMESPACE.finditer(source.root.node.opening)
        if f"xmlns:{found[1]}" not in text and re.search(rf"[<\s]{re.escape(found[1])}:[\w-]+[\s=/>]", text)
    ]
    end = target.root.start + len(opening.rstrip("/>"))
    return text[:end] + "".join(missing) + text[end:]
