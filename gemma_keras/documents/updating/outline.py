"""A file as a tree of spans, and the merge that gives a target its source's entries in its own layout."""

import dataclasses
import re
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

_INDENTATION = re.compile(r"\n([ \t]+)\S")
_LAST_LINE = re.compile(r"(?:\r?\n)?[ \t]*\Z")
_NEW_LINE = re.compile(r"[ \t]*\r?\n")
XML_COMMENT = r"(?s:<!--.*?-->)"


@dataclasses.dataclass(eq=False)
class Item:
    """An entry, a group of items, or anything else that stands among them.

    Attributes:
        name: tells it from its siblings, and finds it in the other file.
        inside: the span of an entry's value, or of a group's children. None for an element such as `<a/>`.
        key: an entry's key in the whole file. Other items have none.
        stays_with: an item that only the target has stays while the source has a sibling of this name.
        follows: it holds no text, and the target has it whenever the source does.
        separator: what stands between a group's children.
        is_block: each of a group's children begins a line, and all begin in one column.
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
    separator: str = ""
    is_block: bool = False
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
    """A file's text and its items. `comment` is a pattern for a comment that may follow an item on its line."""

    def __init__(self, text: str, root: Item, comment: str = XML_COMMENT) -> None:
        self.text, self.root, self.comment = text, root, comment or "(?!)"
        self.entries = {item.key or "": item for item in root.entries()}
        found = _INDENTATION.search(text, root.start)
        self.indentation = found[1] if found and not root.is_block else ""

    def markup(self, item: Item) -> str:
        return self.text[item.start : item.end]

    def around(self, item: Item, inner: str) -> str:
        """The item's markup with `inner` in place of its value or its children."""
        start, end = item.inside or (item.end, item.end)
        return self.text[item.start : start] + inner + self.text[end : item.end]

    def column(self, position: int) -> int:
        return position - self.text.rfind("\n", 0, position) - 1


class _Slot(NamedTuple):
    """An item and its surroundings.

    Attributes:
        lead: the comments and white space before it.
        padding: those between it and its separator.
        tail: the comment that ends its line.
    """

    item: Item
    lead: str
    padding: str = ""
    tail: str = ""
    has_separator: bool = False


class _Part(NamedTuple):
    """A slot of the new file. An item that goes has no `markup`, and leaves only its comments."""

    slot: _Slot
    markup: str | None


def _slots(outline: Outline, group: Item) -> tuple[list[_Slot], str]:
    """The group's children, and what follows the last of them."""
    children, (start, end) = group.children or [], group.inside or (0, 0)
    separator = re.escape(group.separator) or "(?!)"
    after_item = re.compile(
        rf"(?:(?P<padding>(?:\s|{outline.comment})*+){separator})?"
        rf"(?P<tail>[ \t]*(?>{outline.comment})(?=[ \t\r]*(?:\n|\Z)))?"
    )
    slots = []
    for child, limit in zip(children, [*(child.start for child in children[1:]), end], strict=False):
        found = after_item.match(outline.text, child.end)
        assert found is not None
        tail = (found["tail"] or "") if found.end() <= limit else ""
        lead, padding = outline.text[start : child.start], found["padding"]
        has_separator = padding is not None and found.end("padding") < limit
        slots.append(_Slot(child, lead, padding if has_separator else "", tail, has_separator))
        start = child.end + len(tail) + (len(padding + group.separator) if has_separator else 0)
    return slots, outline.text[start:end]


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
            parts = [
                _Part(slot._replace(lead=self._indented(slot.lead)), self._item(slot.item, None)) for slot in wanted
            ]
            copy = self._source.around(theirs, _joined(self._source, theirs, slots, parts, self._indented(closing)))
            return self._moved(copy, theirs, own)
        present, own_closing = _slots(self._target, own)
        parts = self._children(wanted, present)
        if parts and not present and not own.is_block:
            own_closing = own_closing.rstrip() + _last_line(self._indented(closing))
        return self._target.around(own, _joined(self._target, own, present, parts, own_closing))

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
        for item, lead, *_ in wanted:
            if by_name[item.name] is not item:
                continue
            if own := shared.get(item.name):
                parts.append(_Part(own, self._item(item, own.item)))
                parts += self._only_ours(after.get(item.name, []), by_name)
            elif item.has_entries or item.follows or (has_notes and item.stays_with and item.stays_with not in shared):
                layout = present[-1].lead if present else self._indented(lead)
                markup = self._moved(self._item(item, None), item, present[-1].item if present else None)
                parts.append(_Part(_Slot(item, _last_line(layout)), markup))
        return parts

    def _counts(self, item: Item) -> bool:
        """Of a source's entries with one key, only the last counts."""
        return item.key is None or self._source.entries[item.key] is item

    def _only_ours(self, slots: list[_Slot], siblings: Mapping[Hashable, Item]) -> list[_Part]:
        """The items that the source lacks at this place."""
        parts: list[_Part] = []
        for slot in slots:
            item = slot.item
            if item.key is not None:
                stays = item.key in self._entries and item.key not in self._source.entries
            else:
                is_replaced = item.name in siblings and siblings[item.name].has_entries
                is_orphan = item.stays_with is not None and item.stays_with not in siblings
                stays = not (item.has_entries or item.follows or is_replaced or is_orphan)
            if stays:
                parts.append(_Part(slot, self._entries[item.key] if item.key else self._target.markup(item)))
            else:
                parts.append(_Part(_Slot(item, self._comments(slot)), None))
        return parts

    def _comments(self, slot: _Slot) -> str:
        """Gives the comments around and inside an item that goes."""
        item, around = slot.item, _in_turn([slot.lead, slot.padding, slot.tail.lstrip()]).rstrip()
        if item.key is not None or item.follows:
            return around
        if not item.has_entries:
            self.dropped.append(self._target.markup(item))
            return around
        slots, closing = _slots(self._target, item)
        return _in_turn([around, *map(self._comments, slots), closing.rstrip()])

    def _moved(self, markup: str, theirs: Item, place: Item | None) -> str:
        """A copy from the source, in the column of the target's item `place` if indentation is the format's syntax."""
        if place is None or not self._source.root.is_block:
            return markup
        shift = self._target.column(place.start) - self._source.column(theirs.start)
        return re.sub(r"\n( *)(?=[^\r\n])", lambda found: "\n" + " " * (len(found[1]) + shift), markup)

    def _indented(self, layout: str) -> str:
        """The source's white space, in the target's steps of indentation."""
        old, new = self._source.indentation, self._target.indentation
        if not old or not new:
            return layout
        return re.sub(r"\n([ \t]*)", lambda found: "\n" + found[1].replace(old, new), layout)


def _joined(outline: Outline, group: Item, slots: list[_Slot], parts: list[_Part], closing: str) -> str:
    """The new inside of a group that had `slots`."""
    staying = [part for part in parts if part.markup is not None]
    ends_with_separator = bool(slots) and slots[-1].has_separator
    column = outline.column(slots[0].item.start) if slots else 0
    places = {slot.item: place for place, slot in enumerate(slots)}
    pieces, comments = [], ""
    for place, part in enumerate(parts):
        slot, lead = part.slot, part.slot.lead
        if group.is_block and (part.markup is not None or lead):
            has_moved = part.markup is None or places.get(slot.item) != place
            lead = _on_its_own_line(lead, column, has_moved=has_moved)
        comments = _in_turn([comments, lead]) if lead or part.markup is None else _ended(comments)
        if part.markup is not None:
            separator = group.separator if part is not staying[-1] or ends_with_separator else ""
            pieces += [comments, part.markup, slot.padding, separator]
            comments = slot.tail
    inside = "".join(pieces) + (_in_turn([comments, closing]) if closing or group.is_block else _ended(comments))
    start, _ = group.inside or (0, 0)
    if group.is_block and not _NEW_LINE.match(outline.text, start) and (slots or start == 0):
        # The first child stands at the start of the file, or after the dash of a list.
        return inside.lstrip() if outline.column(start) else inside.lstrip("\r\n")
    return inside


def _on_its_own_line(lead: str, column: int, *, has_moved: bool) -> str:
    """The lead of an item in a block. A comment that moves is indented no deeper, or a text above would take it in."""
    if not _NEW_LINE.match(lead):
        lead = "\n" + lead if lead.strip() else "\n" + " " * column
    return re.sub(rf"(\n {{{column}}}) +(?=#)", r"\1", lead) if has_moved else lead


def _in_turn(layouts: list[str]) -> str:
    """Comments and white space one after the other, so that a comment which runs to its line's end takes in no more."""
    joined = ""
    for layout in filter(None, layouts):
        joined = (joined if _NEW_LINE.match(layout) else _ended(joined)) + layout
    return joined


def _ended(layout: str) -> str:
    last_line = layout.rpartition("\n")[2].strip()
    is_open = last_line.startswith(("//", "#", "!")) or (last_line and not last_line.endswith(("-->", "*/")))
    return layout + "\n" if is_open else layout


def _is_same_kind(theirs: Item, own: Item) -> bool:
    if theirs.key is not None:
        return own.key is not None
    return own.children is not None if theirs.has_entries else not own.has_entries


def _last_line(lead: str) -> str:
    found = _LAST_LINE.search(lead)
    return found[0] if found else ""
