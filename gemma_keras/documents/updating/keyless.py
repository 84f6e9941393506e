"""Updating a document with no keys: Markdown, HTML, subtitles, lines of text and Word.

Three lists of passages are aligned: the target's, the lock's records, and the source's. The new file has the source's
passages in their order, each in the target's own markup where that stays. A gap between passages comes from the source,
unless a person has changed it or added to it. Where both have, the file is left alone.
"""

import bisect
import collections
import dataclasses
import itertools
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from rapidfuzz import fuzz, process

from gemma_keras.documents import formats, marked
from gemma_keras.documents.filling import Filler
from gemma_keras.documents.updating import matching, passages, units
from gemma_keras.documents.updating.passages import Cut, Passage
from gemma_keras.documents.updating.units import NewText, Unaligned, Unit, Update, Updated
from gemma_keras.storage.sync_lock import Original, Owner, Place, Record, words_of
from gemma_keras.text import codes

_END, _GONE = "end", "gone "
_ALIGN = "Give it the passages and the markup that its source has there"
_LEAST_SIMILARITY = 60
# How much longer or shorter than its source a passage can be, and still be taken for its translation.
_LONGEST_RATIO, _SLACK = 2.5, 10
# What kind of passage follows a gap: a heading of some level, or the element that was opened last.
_KIND = re.compile(r"(?:(#{1,6})[ \t]+|<(\w+)[^<>]*>\s*)\Z")


class _GapVersions(NamedTuple):
    """The digests of a gap of the source, at the last sync and now, when it is before passage `new`. Empty if none."""

    was: str
    now: str
    new: int


class KeylessUpdate(Update):
    """Indices count the passages of the target (`own`), the records (`old`) or the source (`new`).

    In each list, -1 is the start of the document and the number of its passages is the end.
    """

    def rewrite(self, text: str, fill: Filler) -> str:
        return formats.function(self.form.rewrite)(text, fill)

    def steady(self, markup: str) -> str:
        """The markup without what may change whenever a file is saved, such as the name of its encoding."""
        return re.sub(self.form.declaration, "", markup) if self.form.declaration else markup

    def read(self, target: str | None) -> list[Unit]:
        self._source = passages.cut(self.source_text, self.rewrite, self.filler(self.source_file))
        self._wanted = self._source_units()
        self._target = Cut("", []) if target is None else self._as_it_is(target)
        self._own_of: dict[int, int] = {}
        self._gaps: dict[int, str] = {}
        if target is None:
            self.records = {}
            return self._wanted
        is_adopted = not self.records
        self._old = self._adopted() if is_adopted else self._in_order()
        self._new_of = self._follow_source()
        old_of = self._follow_target()
        self._keep_gaps(old_of)
        by_key = {self._wanted[new].key: self._old[old] for old, new in self._new_of.items() if old >= 0}
        gone = {old: own for own, old in old_of.items() if old not in self._new_of}
        records = {f"{_GONE}{old}": self._old[old] for old in gone}
        self.records = {} if is_adopted else by_key | records
        found = self._with_translations(self._wanted, self._target, self._own_of)
        leaving = [Unit(key, "", record.source) for key, record in records.items()]
        leaving = self._with_translations(leaving, self._target, dict(enumerate(gone.values())))
        return found + [unit._replace(source=Original()) for unit in leaving]

    def merged(self, new: Mapping[str, NewText], removed: Collection[str]) -> str:
        wanted = {index: new[unit.key] for index, unit in enumerate(self._wanted) if unit.key in new}
        rendered = self._rendered(wanted) if wanted else self._source
        markups = [
            self._target.markup(self._own_of[index])
            if index in self._own_of and index not in wanted
            else rendered.markup(index)
            for index in range(len(self._source.passages))
        ]
        text, lost = self._composed(markups)
        # A translation such as "42" would not be found again, so its source stands in for it.
        if lost and lost <= wanted.keys():
            text, lost = self._composed(
                [self._source.markup(at) if at in lost else each for at, each in enumerate(markups)]
            )
        if lost:
            raise Unaligned(f"its passage for line {self._wanted[min(lost)].line} of the source would not stay one")
        return text

    def written(self, new: Mapping[str, NewText], removed: Collection[str]) -> Updated:
        text, found = self.merged(new, removed), []
        owns = [-1, *self._result_of.values(), len(self._result.passages)]
        for unit, (left, right) in zip(self._wanted, itertools.pairwise(owns), strict=True):
            notes = " ".join(map(self._digest, self._result.passages[left + 1 : right]))
            found.append(unit._replace(place=unit.place and unit.place._replace(notes=notes)))
        return Updated(self.encode(text), self._with_translations(found, self._result, self._result_of), self.dropped)

    def _as_it_is(self, text: str) -> Cut:
        fill = dataclasses.replace(self.filler(self.target_file), direction=self.direction._replace(target_lang=""))
        found = passages.cut(text, self.rewrite, fill)
        if found.text != text:
            raise Unaligned("it cannot be taken apart and put together unchanged")
        return found

    def _markup(self, passage: Passage) -> str:
        """All that a passage holds, but not how its lines are wrapped."""
        return re.sub(" +", " ", self.steady(units.as_markup(passage.whole))).strip(" ")

    def _digest(self, passage: Passage) -> str:
        return units.digest_of([passage.whole], self._markup(passage))

    def _gap_digest(self, gap: str) -> str:
        gap = self.steady(gap)
        return f"{units.short_hash(''.join(gap.split()), 8)}.{units.short_hash(gap, 4)}"

    def _source_units(self) -> list[Unit]:
        """A unit for each passage, and an empty one for the end, which carries the last gap."""
        source = self._source
        originals = [units.original_of_parts(passage.texts, self._markup(passage)) for passage in source.passages]
        keys = [*units.numbered(units.short_hash("\0".join(each.parts)) for each in originals), _END]
        found, line, counted = [], 1, 0
        for index, original in enumerate([*originals, Original(("",))]):
            start = source.passages[index].start if index < len(originals) else len(source.text)
            line, counted = line + source.text.count("\n", counted, start), start
            place = Place(keys[index - 1] if index else "", self._gap_digest(source.gap(index)))
            found.append(Unit(keys[index], "", original, original.parts, line=line, place=place))
        return found

    def _with_translations(self, wanted: list[Unit], target: Cut, own_of: Mapping[int, int]) -> list[Unit]:
        found = list(wanted)
        for index, own in own_of.items():
            if index in range(len(wanted)) and own in range(len(target.passages)):
                unit, passage = wanted[index], target.passages[own]
                digest, texts = self._digest(passage), self._translations_in(passage)
                source = units.translated_source(unit.source, self.records.get(unit.key), digest)
                found[index] = unit._replace(
                    translation=tuple(units.spelling(text, source, part) for part, text in enumerate(texts)),
                    digest=digest,
                    markup=target.markup(own) if units.has_codes(passage.whole) else "",
                )
        return found

    def _translations_in(self, passage: Passage) -> list[marked.Marked]:
        return passage.texts

    def _adopted(self) -> list[Record]:
        """With no records, the target has to have the source's passages one for one."""
        source, target = self._source, self._target
        count, wanted = len(target.passages), len(source.passages)
        if count != wanted:
            raise Unaligned(f"it has {count:,} passages, and its source has {wanted:,}. Match them, or move it away")
        for index in range(len(source.passages)):
            if _kind(source.gap(index)) != _kind(target.gap(index)):
                raise self._unaligned(index, "is another kind of passage than the source has there")
        digests = [*map(self._digest, target.passages), ""]
        return [
            Record(Owner.PERSON, unit.source, digest, "", unit.place)
            for unit, digest in zip(self._wanted, digests, strict=True)
        ]

    def _in_order(self) -> list[Record]:
        following = {record.place.after: key for key, record in self.records.items() if record.place}
        key, found = "", []
        while key in following:
            key = following.pop(key)
            found.append(self.records[key])
        if key != _END or len(found) != len(self.records):
            return self._in_the_targets_order()
        return found

    def _in_the_targets_order(self) -> list[Record]:
        """A merge has mixed two branches' records. Those count whose words the target still has."""
        places = {unit.source: index for index, unit in enumerate(self._wanted)}
        by_words = collections.defaultdict[str, list[Record]](list)
        for record in sorted(self.records.values(), key=lambda record: places.get(record.source, len(places))):
            by_words[words_of(record.digest)].append(record)
        listed = (by_words[words_of(self._digest(passage))] for passage in self._target.passages)
        end = Record(Owner.MACHINE, self._wanted[-1].source, "", "", self._wanted[-1].place)
        return [*(records.pop(0) for records in listed if records), self.records.get(_END, end)]

    def _follow_source(self) -> dict[int, int]:
        """From each record to the passage that the source has for it now, changed or not."""
        old, new = ([each.source for each in listed[:-1]] for listed in (self._old, self._wanted))
        new_of, stretches = matching.matched(old, new)
        for olds, news in stretches:
            if len(olds) == len(news):
                new_of.update(zip(olds, news, strict=True))
        paired = set(new_of.values())
        choices = {index: " ".join(source.parts) for index, source in enumerate(new) if index not in paired}
        for index, source in enumerate(old):
            if index not in new_of:
                text = " ".join(source.parts)
                if best := process.extractOne(text, choices, scorer=fuzz.ratio, score_cutoff=_LEAST_SIMILARITY):
                    _, _, new_of[index] = best
                    del choices[new_of[index]]
        return new_of | {-1: -1, len(old): len(new)}

    def _follow_target(self) -> dict[int, int]:
        """From the target's passages to their records. Fills `_own_of`. A passage in neither is a person's addition."""
        recorded = [record.digest for record in self._old[:-1]]
        notes = {note for record in self._old if record.place for note in record.place.notes.split()} - set(recorded)
        digests = {own: self._digest(passage) for own, passage in enumerate(self._target.passages)}
        copies = self._untranslated({own: digest for own, digest in digests.items() if digest not in notes})
        listed = [own for own, digest in digests.items() if digest not in notes and own not in copies]
        pairs, stretches = matching.matched([digests[own] for own in listed], recorded)
        old_of = {listed[index]: old for index, old in pairs.items()} | {-1: -1, len(digests): len(recorded)}
        edges, added_to_both = [-1, *listed, len(digests)], {new: own for own, new in copies.items()}
        for indices, olds in stretches:
            owns = [listed[index] for index in indices]
            olds = olds if len(owns) == len(olds) else self._still_passages(olds)
            if len(owns) == len(olds):
                old_of.update(zip(owns, olds, strict=True))
            elif owns and (news := self._written_with(owns, edges[indices[0]], edges[indices[-1] + 2], old_of)):
                added_to_both.update(zip(news, owns, strict=True))
            elif owns and olds:
                raise self._unaligned(owns[0], "has been merged with another passage, or split")
        self._own_of = {self._new_of[old]: own for own, old in old_of.items() if old in self._new_of} | added_to_both
        if not _is_ascending(old_of) and not _is_ascending(self._own_of):
            raise Unaligned("its passages have been put in another order. Give them the source's order again")
        return old_of

    def _untranslated(self, digests: Mapping[int, str]) -> dict[int, int]:
        """From the target's passages that are only now found, and so were never translated, to the source's."""
        return {}

    def _still_passages(self, olds: list[int]) -> list[int]:
        """The records without those whose text is no longer read as a passage."""
        return olds

    def _written_with(self, owns: list[int], before: int, after: int, old_of: Mapping[int, int]) -> range | None:
        """The source's passages that `owns` translate, if a person has made the same change in both files."""
        left, right = (self._new_of.get(old_of[own]) if own in old_of else None for own in (before, after))
        if left is None or right is None or right - left - 1 != len(owns):
            return None
        news = range(left + 1, right)
        is_taken = any(self._new_of.get(old) in news for old in old_of.values())
        return news if not is_taken and all(map(self._may_translate, owns, news)) else None

    def _may_translate(self, own: int, new: int) -> bool:
        source = marked.Speller().text(self._source.passages[new].whole)
        text = marked.Speller().text(self._target.passages[own].whole)
        # In bytes, Chinese is about as long as English.
        shorter, longer = sorted([len(source.encode()), len(text.encode())])
        is_same_kind = _kind(self._source.gap(new)) == _kind(self._target.gap(own))
        return is_same_kind and longer <= _LONGEST_RATIO * shorter + _SLACK and not codes.disagree(source, text)

    def _keep_gaps(self, old_of: Mapping[int, int]) -> None:
        """Finds a place in the new file for each gap of the target that a person has changed or added to."""
        new_of = {own: new for new, own in self._own_of.items()}
        for left, right in itertools.pairwise(sorted(old_of.keys() | new_of.keys())):
            gap = self._target.between(left, right)
            digest = self._gap_digest(gap)
            # The gap is the one before its right passage, and the one after its left passage.
            sides = [
                self._side(old_of.get(right), new_of.get(right), 0),
                self._side(old_of.get(left), new_of.get(left), 1),
            ]
            if same := [side.new for side in sides if side.now == digest]:
                self._gaps.setdefault(same[0], gap)
                continue
            if any(side.was == digest for side in sides) or self._is_emptied(gap, new_of.get(left), new_of.get(right)):
                continue
            differs_in_space = any(
                units.has_same_words(digest, other) for side in sides for other in (side.was, side.now)
            )
            if homes := [side.new for side in sides if side.now and side.now == side.was and self._is_free(side.new)]:
                self._gaps[homes[0]] = gap
            elif not differs_in_space:
                self._settle(left, right, old_of)

    def _settle(self, left: int, right: int, old_of: Mapping[int, int]) -> None:
        """Deals with the gap between two of the target's passages, which has changed in the source too."""
        raise self._unaligned(right, "comes after markup or a note of your own, where the source has changed too")

    def _side(self, old: int | None, new: int | None, offset: int) -> _GapVersions:
        was = "" if old is None else _gap_of(self._old[old + offset])
        if new is None:
            return _GapVersions(was, "", -1)
        return _GapVersions(was, _gap_of(self._wanted[new + offset]), new + offset)

    def _is_free(self, new: int) -> bool:
        """Whether no gap of a person's has taken this place yet."""
        return new not in self._gaps or self._gap_digest(self._gaps[new]) == _gap_of(self._wanted[new])

    def _is_emptied(self, gap: str, left: int | None, right: int | None) -> bool:
        """Whether a gap is only what is left around passages whose text was deleted."""
        if left is None or right is None or right - left < 2:
            return False
        around = "".join(map(self._source.gap, range(left + 1, right + 1)))
        # A value's quotation marks are part of its passage.
        return units.has_same_words(*(self._gap_digest(each.replace('""', "")) for each in (gap, around)))

    def _rendered(self, wanted: Mapping[int, NewText]) -> Cut:
        """The source with the new translations. Where two passages share a text, a person's translation wins."""
        given: dict[str, str] = {}
        for index, new in sorted(wanted.items(), key=lambda each: each[1].is_verbatim):
            for source, text in zip(self._wanted[index].forms, new.texts, strict=True):
                given[source.strip()] = (text or source).strip()
        fill = dataclasses.replace(
            self.filler(self.source_file), translate=lambda each: given.get(each.text, each.text)
        )
        rendered = passages.cut(self.source_text, self.rewrite, fill)
        if len(rendered.passages) != len(self._source.passages):
            raise Unaligned("the translation would not have its source's passages")
        return rendered

    def _composed(self, markups: list[str]) -> tuple[str, set[int]]:
        """The new text, and the passages that do not read back from it as one. Fills `_result` and `_result_of`."""
        parts, spans, size = [], [], 0
        for index, markup in enumerate([*markups, ""]):
            parts += [self._gaps.get(index, self._source.gap(index)), markup]
            size += len(parts[-2])
            spans.append(range(size, size + max(len(markup), 1)))
            size += len(markup)
        text = "".join(parts)
        self._result = self._target if text == self._target.text and text else self._as_it_is(text)
        starts = [passage.start for passage in self._result.passages]
        inside = [
            range(bisect.bisect_left(starts, span.start), bisect.bisect_left(starts, span.stop)) for span in spans[:-1]
        ]
        self._result_of = {index: owns[0] for index, owns in enumerate(inside) if len(owns) == 1}
        return text, set(range(len(markups))) - self._result_of.keys()

    def _unaligned(self, own: int, reason: str) -> Unaligned:
        if own >= len(self._target.passages):
            return Unaligned(f"its end {reason}. {_ALIGN}")
        words = marked.words(self._target.passages[own].whole).strip()
        return Unaligned(f"the passage {words[:50]!r} {reason}. {_ALIGN}")


def _gap_of(holder: Unit | Record) -> str:
    return holder.place.gap if holder.place else ""


def _kind(gap: str) -> str:
    found = _KIND.search(gap[-300:])
    return (found[1] or found[2]) if found else ""


def _is_ascending(mapping: Mapping[int, int]) -> bool:
    values = [mapping[key] for key in sorted(mapping)]
    return values == sorted(values)
