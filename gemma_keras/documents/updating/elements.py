"""Outlines of XML files, and changes to one entry's markup."""

import bisect
import collections
import re
from collections.abc import Callable, Hashable, Iterable

from gemma_keras.documents.updating.outline import Item, Outline
from gemma_keras.documents.xml import nodes
from gemma_keras.documents.xml.editor import Editor
from gemma_keras.documents.xml.nodes import Node
from gemma_keras.errors import UserError

_NAMESPACE = re.compile(r"""\sxmlns:([\w.-]+)\s*=\s*(?:"[^"]*"|'[^']*')""")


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
