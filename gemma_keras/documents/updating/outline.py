"""A file as a tree of spans, and the merge that gives a target its source's entries in its own layout."""

import dataclasses
import itertools
import re
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

_INDENTATION = re.compile(r"\n([ \t]+)\S")
_LAST_LINE = re.compile(r"(?:\r?\n)?[ \t]*\Z")
_COMMENT_ON_THE_LINE = re.compile(r"(?s)[ \t]*<!--.*?-->(?=[ \t\r]*\n)")


@dataclasses.dataclass(eq=False)
class Item:
    """An entry, a group of items, or anything else that stands among them.

    Attributes:
        name: tells it from its siblings, and finds it in the other file.
        inside: the span of an entry's value, or of a group's children. None for an element such as `<a/>`.
        key: an entry's key in the whole file. Other items have none.
        stays_with: an item that only the target has stays while the source has a sibling of this name.
        follows: it holds no text, and the target has it whenever the source does.
        node: whatever the format wants to find again.
    """

    name: Hashable
    start: int
    end: int
    inside: tuple[int, int] | None = None
    children: list["Item"] | None = None
    key: str | None = None
    stays_with: Hashable = None
    follows: bool = False
    line: int = 0
    node: Any = None

    def entries(self) -> Iterator["Item"]:
        if self.key is not None:
            yield self
        for child in self.children or ():
            yield from child.entries()

    @property
    def has_entries(self) -> bool:
        return next(self.entries(), None) is not None


class Outline:
    """A file's text and its items. `separator` stands between siblings."""

    def __init__(self, text: str, root: Item, separator: str = "") -> None:
        self.text, self.root, self.separator = text, root, separator
        self.entries = {item.key or "": item for item in root.entries()}
        found = _INDENTATION.search(text, root.start)
        self.indentation = found[1] if found else ""

    def markup(self, item: Item) -> str:
        return self.text[item.start : item.end]

    def around(self, item: Item, inner: str) -> str:
        """The item's markup with `inner` in place of its value or its children."""
        start, end = item.inside or (item.end, item.end)
        return self.text[item.start : start] + inner + self.text[end : item.end]


class _Slot(NamedTuple):
    """An item, with the comments and white space before it, and the comment that ends its line."""

    item: Item
    lead: str
    tail: str


# What stands before an item, and its markup. An item that goes has None, and leaves only its comments.
_Part = tuple[str, str | None]


def _slots(outline: Outline, group: Item) -> tuple[list[_Slot], str]:
    """The group's children, and what follows the last of them."""
    children, (start, end) = group.children or [], group.inside or (0, 0)
    edges = [start, *(edge for child in children for edge in (child.start, child.end)), end]
    lead, *gaps = (outline.text[first:last] for first, last in zip(edges[::2], edges[1::2], strict=True))
    slots = []
    for child, gap in zip(children, gaps, strict=True):
        if outline.separator and outline.separator in gap:
            tail, _, following = gap.partition(outline.separator)
        else:
            comment = _COMMENT_ON_THE_LINE.match(gap)
            tail, following = (comment[0], gap[comment.end() :]) if comment else ("", gap)
        slots.append(_Slot(child, lead, tail))
        lead = following
    return slots, lead


class Merge:
    """`entries` has the markup of each entry that the new file is to have, by its key.

    Comments stay, even where their entry goes. `dropped` collects the markup of other items that go.
    """

    def __init__(self, source: Outline, target: Outline | None, entries: Mapping[str, str]) -> None:
        self._source, self._target, self._entries = source, target or source, entries
        self.dropped: list[str] = []
        own = target.root if target else None
        frame = self._target
        self.text = frame.text[: frame.root.start] + self._group(source.root, own) + frame.text[frame.root.end :]

    def _item(self, theirs: Item, own: Item | None) -> str:
        if theirs.key is not None:
            return self._entries[theirs.key]
        if theirs.has_entries:
            return self._group(theirs, own)
        return self._target.markup(own) if own else self._source.markup(theirs)

    def _group(self, theirs: Item, own: Item | None) -> str:
        slots, closing = _slots(self._source, theirs)
        wanted = [slot for slot in slots if self._counts(slot.item)]
        if own is None or own.inside is None:
            copies = (self._indented(lead) + self._item(item, None) + tail for item, lead, tail in wanted)
            return self._source.around(theirs, self._source.separator.join(copies) + self._indented(closing))
        present, own_closing = _slots(self._target, own)
        parts = self._children(wanted, present)
        if parts and not present:
            own_closing = own_closing.rstrip() + _last_line(self._indented(closing))
        return self._target.around(own, self._joined(parts) + own_closing)

    def _children(self, wanted: list[_Slot], present: list[_Slot]) -> list[_Part]:
        """In the source's order. What only the target has stays after the item that it followed."""
        by_name = {slot.item.name: slot.item for slot in wanted}
        shared: dict[Hashable, _Slot] = {}
        after: dict[Hashable, list[_Slot]] = {}
        previous: Hashable = None
        for slot in present:
            name = slot.item.name
            if name in by_name and name not in shared and _is_same_kind(by_name[name], slot.item):
                shared[name], previous = slot, name
            else:
                after.setdefault(previous, []).append(slot)
        # A new entry brings its note along only into a file that has such notes.
        has_notes = any(slot.item.stays_with and not slot.item.has_entries for slot in present)
        parts = self._only_ours(after.get(None, []), by_name)
        for item, lead, _ in wanted:
            if by_name[item.name] is not item:
                continue
            if own := shared.get(item.name):
                parts.append((own.lead, self._item(item, own.item) + own.tail))
                parts += self._only_ours(after.get(item.name, []), by_name)
            elif item.has_entries or item.follows or (has_notes and item.stays_with and item.stays_with not in shared):
                layout = present[-1].lead if present else self._indented(lead)
                parts.append((_last_line(layout), self._item(item, None)))
        return parts

    def _counts(self, item: Item) -> bool:
        """Of a source's entries with one key, only the last counts."""
        return item.key is None or self._source.entries[item.key] is item

    def _only_ours(self, slots: list[_Slot], siblings: Mapping[Hashable, Item]) -> list[_Part]:
        """The items that the source lacks at this place."""
        parts: list[_Part] = []
        for item, lead, tail in slots:
            if item.key is not None:
                stays = item.key in self._entries and item.key not in self._source.entries
            else:
                is_replaced = item.name in siblings and siblings[item.name].has_entries
                is_orphan = item.stays_with is not None and item.stays_with not in siblings
                stays = not (item.has_entries or item.follows or is_replaced or is_orphan)
            if stays:
                parts.append((lead, (self._entries[item.key] if item.key else self._target.markup(item)) + tail))
            else:
                parts.append(((lead + tail).rstrip() + self._drop(item), None))
        return parts

    def _drop(self, item: Item) -> str:
        """Gives the comments inside an item that goes."""
        if item.key is not None or item.follows:
            return ""
        if not item.has_entries:
            self.dropped.append(self._target.markup(item))
            return ""
        slots, closing = _slots(self._target, item)
        return "".join((lead + tail).rstrip() + self._drop(child) for child, lead, tail in slots) + closing.rstrip()

    def _joined(self, parts: list[_Part]) -> str:
        separators = itertools.chain([""], itertools.repeat(self._source.separator))
        return "".join(lead if markup is None else next(separators) + lead + markup for lead, markup in parts)

    def _indented(self, layout: str) -> str:
        """The source's white space, in the target's steps of indentation."""
        old, new = self._source.indentation, self._target.indentation
        if not old or not new:
            return layout
        return re.sub(r"\n([ \t]*)", lambda found: "\n" + found[1].replace(old, new), layout)


def _is_same_kind(theirs: Item, own: Item) -> bool:
    if theirs.key is not None:
        return own.key is not None
    return own.children is not None if theirs.has_entries else not own.has_entries


def _last_line(lead: str) -> str:
    found = _LAST_LINE.search(lead)
    return found[0] if found else ""
