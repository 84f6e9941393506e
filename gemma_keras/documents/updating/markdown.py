"""Updating Markdown. The anchors that keep links to translated headings alive are no part of any passage.

They are taken out of the target before it is aligned, and put in again at the end. So they follow the source, and are
never taken for a person's edit.

A lock may come from a release that cut pages otherwise: it took site syntax for prose, and missed the prose in props,
directives and front matter. The first sync with such a lock allows for that.
"""

import bisect
import functools
from collections.abc import Collection, Mapping

from gemma_keras.documents.filling import Filler
from gemma_keras.documents.markdown import Page
from gemma_keras.documents.markdown_anchors import Anchors, Heading
from gemma_keras.documents.updating import matching, units
from gemma_keras.documents.updating.keyless import KeylessUpdate
from gemma_keras.documents.updating.passages import Cut
from gemma_keras.documents.updating.units import NewText, Unaligned, Unit, Updated
from gemma_keras.storage.sync_lock import Original, Owner, Record
from gemma_keras.text import segments

# Stands before an anchor's name among the notes of a `Place`. Alone at a page's end, it marks a lock as today's.
_ANCHOR = "#"


class MarkdownUpdate(KeylessUpdate):
    def rewrite(self, text: str, fill: Filler) -> str:
        return self._page(text, fill.file.name).translated(fill)

    def read(self, target: str | None) -> list[Unit]:
        self._had_anchors: set[int] = set()
        self._machines: set[int] = set()
        self._was_cut_otherwise = False
        if target is None:
            return super().read(None)
        notes = [note for record in self.records.values() if record.place for note in record.place.notes.split()]
        self._was_cut_otherwise = bool(self.records) and _ANCHOR not in notes
        self._copies: dict[int, int] = {}
        names = [note.removeprefix(_ANCHOR) for note in notes if note.startswith(_ANCHOR)]
        target, had = self._anchors.removed(target, self._headings(target), names)
        found = super().read(target)
        if not self._was_cut_otherwise:
            self._check_arguments()
        for index in self._copies.values():
            found[index] = found[index]._replace(translation=(), digest="", markup="")
        owns = {own for heading, own in _passages_of(self._headings(target), self._target).items() if heading in had}
        self._had_anchors = {new for new, own in self._own_of.items() if own in owns}
        self._machines = {index for index, unit in enumerate(found) if self._is_the_machines(unit)}
        return found

    def merged(self, new: Mapping[str, NewText], removed: Collection[str]) -> str:
        """A heading of a person's that has no anchor gets none, since their own links may lead to it as it is."""
        text = super().merged(new, removed)
        found = self._headings(text)
        heading_at = {own: heading for heading, own in _passages_of(found, self._result).items()}
        sources, kept = {}, set()
        for source, index in self._source_headings.items():
            heading = heading_at.get(self._result_of[index])
            is_ours = self._wanted[index].key in new or index in self._had_anchors or index in self._machines
            if heading is not None and is_ours:
                sources[heading] = source
                if index in self._had_anchors:
                    kept.add(heading)
        return self._anchors.added(text, found, sources, kept)

    def written(self, new: Mapping[str, NewText], removed: Collection[str]) -> Updated:
        """The lock lists the anchors, so that they are still known when the source's heading has changed."""
        updated = super().written(new, removed)
        if self._was_cut_otherwise and updated.content == self.target_file.content and not self._had_anchors:
            return updated
        listed = {index: self._anchors.names[source] for source, index in self._source_headings.items()}
        for index, names in (listed | {len(self._source.passages): [""]}).items():
            unit = updated.units[index]
            if unit.place:
                notes = " ".join([*unit.place.notes.split(), *(_ANCHOR + name for name in names)])
                updated.units[index] = unit._replace(place=unit.place._replace(notes=notes))
        return updated

    def _check_arguments(self) -> None:
        """A missing passage is written anew, which would break the syntax around it if a person has changed that."""
        for new, unit in enumerate(self._wanted[:-1]):
            is_argument = segments.has_letters(self._source.gap(new).rpartition("\n")[2])
            if is_argument and new not in self._own_of and unit.key in self.records:
                gaps = ((self._gaps[at], self._source.gap(at)) for at in (new, new + 1) if at in self._gaps)
                if any(own.split() != source.split() for own, source in gaps):
                    raise Unaligned(
                        f"its text for line {unit.line} of the source is gone, or no longer plain words. "
                        "Write it as the source has it"
                    )

    def _in_order(self) -> list[Record]:
        """A passage whose markup has stayed is the same, also if more of it is now taken for codes.

        So the machine's is still the machine's, and is translated anew. A person's is still up to date.
        """
        records = super()._in_order()
        if not self._was_cut_otherwise:
            return records
        digests = {digest.partition(".")[2]: digest for digest in map(self._digest, self._target.passages)}
        sources = {_hash_of_markup(unit.source): unit.source for unit in self._wanted}
        return [
            record._replace(digest=digests.get(record.digest.partition(".")[2], record.digest))
            if record.owner is Owner.MACHINE
            else record._replace(source=sources.get(_hash_of_markup(record.source), record.source))
            for record in records
        ]

    def _untranslated(self, digests: Mapping[int, str]) -> dict[int, int]:
        if self._was_cut_otherwise:
            recorded, known = {record.digest for record in self._old}, {record.source for record in self._old}
            owns = [own for own, digest in digests.items() if digest not in recorded]
            news = [new for new, unit in enumerate(self._wanted[:-1]) if unit.source not in known]
            pairs, _ = matching.matched(
                [digests[own] for own in owns], [self._digest(self._source.passages[new]) for new in news]
            )
            self._copies = {owns[own]: news[new] for own, new in pairs.items()}
            self._new_of = {old: new for old, new in self._new_of.items() if new not in self._copies.values()}
        return self._copies

    def _still_passages(self, olds: list[int]) -> list[int]:
        return [old for old in olds if old in self._new_of] if self._was_cut_otherwise else olds

    def _settle(self, left: int, right: int, old_of: Mapping[int, int]) -> None:
        """Where the cuts have moved, a gap only seems to have changed. It holds syntax that was translated.

        The source's takes its place, and it is handed on to be kept. If a person wrote any of it, it stays instead.
        """
        olds = [old_of[own] for own in (left, right) if own in old_of]
        is_as_cut = len(olds) == 2 and olds[1] - olds[0] == 1 and all(map(self._is_unchanged, olds))
        has_syntax = self._page(self.source_text, self.source_file.name).has_site_syntax or self._copies
        if is_as_cut or not (self._was_cut_otherwise and has_syntax):
            super()._settle(left, right, old_of)
        gap = self._target.between(left, right)
        home = next((new for new, own in self._own_of.items() if own == right), None)
        inside = self._old[olds[0] + 1 : olds[-1] + 1] if olds else []
        has_notes = any(record.place and record.place.notes for record in inside)
        is_added_to = right - left > 1 and len(inside) < 2
        if not has_notes and not is_added_to and all(record.owner is Owner.MACHINE for record in inside[:-1]):
            self.dropped.append(gap.strip())
        elif home is not None and self._is_free(home):
            self._gaps[home] = gap
        else:
            super()._settle(left, right, old_of)

    def _is_unchanged(self, old: int) -> bool:
        return old < 0 or (old in self._new_of and self._wanted[self._new_of[old]].source == self._old[old].source)

    def _is_the_machines(self, unit: Unit) -> bool:
        record = self.records.get(unit.key)
        return record is not None and record.owner is Owner.MACHINE and record.digest == unit.digest

    @functools.cached_property
    def _anchors(self) -> Anchors:
        return self._page(self.source_text, self.source_file.name).anchors()

    @functools.cached_property
    def _source_headings(self) -> dict[int, int]:
        return _passages_of(self._anchors.headings, self._source)

    def _headings(self, target: str) -> list[Heading]:
        return self._page(target, self.target_file.name).headings

    def _page(self, text: str, name: str) -> Page:
        return _parsed(text, name, self.form.flag == "mdx")


@functools.lru_cache(maxsize=4)
def _parsed(text: str, name: str, mdx: bool) -> Page:
    return Page(text, name, mdx=mdx)


def _hash_of_markup(source: Original) -> str:
    return source.markup.partition(" ")[0] or units.short_hash("".join(source.parts).strip())


def _passages_of(headings: list[Heading], cut: Cut) -> dict[int, int]:
    """From the index of each heading that has words to that of its first passage."""
    starts = [passage.start for passage in cut.passages]
    firsts = (bisect.bisect_left(starts, heading.start) for heading in headings)
    return {
        index: first
        for index, first in enumerate(firsts)
        if first < len(starts) and starts[first] < headings[index].end
    }
