"""For one language: what the model has to translate, and from its answers, the new files and their records."""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rapidfuzz import fuzz, process

from gemma_keras.documents.filling import note_on
from gemma_keras.documents.messages import Exchange
from gemma_keras.documents.updating.units import NewText, Unaligned, Unit
from gemma_keras.storage.kept_texts import KeptText
from gemma_keras.storage.sync_lock import Owner, Record
from gemma_keras.sync import table
from gemma_keras.sync.recall import Recall, padded
from gemma_keras.sync.survey import OutputFile, Step, Survey
from gemma_keras.sync.table import Action
from gemma_keras.text.segment import Checked, Segment

# In a catalogue, a new source that is this like a removed one is taken for its next version.
_LEAST_SIMILARITY = 60


class Wanted(NamedTuple):
    """A unit that needs a new translation.

    Attributes:
        before: the step whose translation it replaces: its own, or in a catalogue that of its earlier source.
        recalled: a person's translation. If there is none, `exchanges` has one for each form that needs the model.
    """

    step: Step
    before: Step | None
    recalled: NewText | None
    exchanges: dict[int, Exchange]

    def segments(self, index: int) -> list[Segment]:
        """What the model is sent for a form. The old pair is no match for a part of a message."""
        segments = self.exchanges[index].segments
        match = _match(self.before, index) if len(segments) == 1 else None
        return [segment._replace(match=match) for segment in segments]


class Replacement(NamedTuple):
    """A translation from the model or its memory, with its unit's name and the text that it replaced."""

    name: str
    checked: Checked
    previous: str


@dataclasses.dataclass
class Change:
    """What becomes of a file. With no `content` it is deleted. `kept` is the people's text that leaves it."""

    file: OutputFile
    content: bytes | None
    records: dict[str, Record]
    kept: list[KeptText]
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    results: list[Replacement] = dataclasses.field(default_factory=list)


class LanguagePlan:
    """`earlier` is what the memory file has."""

    def __init__(self, survey: Survey, earlier: Sequence[KeptText]) -> None:
        self.survey = survey
        self._earlier = [each for each in earlier if (each.source_lang, each.target_lang) == survey.language.direction]
        self._by_digest: dict[str, dict[str, Record]] = {}
        self._leaving = {file.name: list(self._leaves(file)) for file in survey.files}
        self._wanted = {file.name: list(self._wants(file)) for file in survey.files}

    @functools.cached_property
    def recall(self) -> Recall:
        live = [
            self.survey.as_kept(file, step, step.unit.source.parts)
            for file in self.survey.files
            for step in file.steps
            if step.action is Action.KEEP and step.owner is Owner.PERSON and step.unit.has_text
        ]
        return Recall(live, [each for kept in self._leaving.values() for each in kept], self._earlier)

    @functools.cached_property
    def segments(self) -> list[Segment]:
        """What the model has to translate, each text once for each context and match that it has."""
        wanted = (each for of_file in self._wanted.values() for each in of_file)
        every = (segment for each in wanted for index in each.exchanges for segment in each.segments(index))
        found: dict[Segment, Segment] = {}
        for segment in every:
            found.setdefault(segment._replace(place=""), segment)
        return list(found.values())

    def changes(self, translations: Sequence[Checked]) -> Iterator[Change]:
        """From a translation for each of `segments`. A file that cannot take them joins those that are left alone."""
        done = {each._replace(place=""): result for each, result in zip(self.segments, translations, strict=True)}
        for file in self.survey.files:
            try:
                yield self._change(file, done) if file.source else self._without_source(file)
            except Unaligned as error:
                self.survey.left_alone[file.shown] = str(error)

    def _leaves(self, file: OutputFile) -> Iterator[KeptText]:
        for step in file.steps:
            if step.action in (Action.REDO, Action.REMOVE) and step.unit.has_text:
                step = self._with_origin(file, step)
                if step.owner is not Owner.MACHINE:
                    yield self.survey.as_kept(file, step, step.old_source)

    def _with_origin(self, file: OutputFile, step: Step) -> Step:
        """A guess is a copy of another entry's translation, and the lock may know whose that was."""
        if step.owner is not None:
            return step
        if file.name not in self._by_digest:
            self._by_digest[file.name] = {each.digest: each for each in file.recorded.values()}
        record = self._by_digest[file.name].get(step.unit.digest)
        return step._replace(record=record, owner=record.owner) if record else step

    def _wants(self, file: OutputFile) -> Iterator[Wanted]:
        removed = [step for step in file.steps if step.action is Action.REMOVE and step.unit.has_text]
        earlier = {index: step.old_source[0] for index, step in enumerate(removed) if step.old_source}
        for step in file.steps:
            unit = step.unit
            if step.action in (Action.KEEP, Action.REMOVE):
                continue
            before = self._with_origin(file, step) if step.action is Action.REDO else None
            if step.action is Action.ADD and file.update.has_marks:
                best = process.extractOne(unit.forms[0], earlier, scorer=fuzz.ratio, score_cutoff=_LEAST_SIMILARITY)
                before = removed[best[2]] if best else None
            if step.action is not Action.COMPLETE and (recalled := self.recall.exact(unit)):
                yield Wanted(step, before, recalled, {})
                continue
            place = f"{file.source.name if file.source else file.shown}:{unit.line}"
            needed = table.empty_forms(unit) if step.action is Action.COMPLETE else range(len(unit.forms))
            needed = [] if unit.is_literal else needed
            direction = self.survey.language.direction
            exchanges = {index: Exchange(unit.message(index), direction, unit.context, place) for index in needed}
            yield Wanted(step, before, None, {index: each for index, each in exchanges.items() if each.segments})

    def _change(self, file: OutputFile, done: Mapping[Segment, Checked]) -> Change:
        change = Change(file, None, {}, list(self._leaving[file.name]))
        new, owners = {}, {step.unit.key: step.owner for step in file.steps}
        for wanted in self._wanted[file.name]:
            unit = wanted.step.unit
            results = {
                index: exchange.finished([done[each._replace(place="")] for each in wanted.segments(index)])
                for index, exchange in wanted.exchanges.items()
            }
            new[unit.key], owners[unit.key] = _new_text(wanted, results), _new_owner(wanted, results)
            distinct = {
                (result.segment, result.text): Replacement(unit.name, result, _replaced(wanted.before, index))
                for index, result in results.items()
            }
            change.results += distinct.values()
            change.counts["added" if wanted.step.action is Action.ADD and not wanted.before else "changed"] += 1
        removed = {step.unit.key for step in file.steps if step.action is Action.REMOVE}
        replaced = {each.before.unit.key for each in self._wanted[file.name] if each.before}
        change.counts["removed"] = len(removed - replaced)
        change.counts["kept"] = sum(
            step.action is Action.KEEP and step.unit.has_text and not step.unit.is_obsolete for step in file.steps
        )
        updated = file.update.written(new, removed)
        change.content, change.records = updated.content, _records(file, updated.units, owners)
        direction = self.survey.language.direction
        change.kept += [KeptText((), (note,), *direction, "", file.name, "unknown") for note in updated.dropped]
        return change

    def _without_source(self, file: OutputFile) -> Change:
        """The file goes only if no person has had a hand in it."""
        if not file.is_all_the_machines:
            return Change(file, file.content, dict(file.recorded), self._leaving[file.name])
        return Change(file, None, {}, [], collections.Counter(removed=sum(step.unit.has_text for step in file.steps)))


def _at(texts: Sequence[str], index: int) -> str:
    return texts[min(index, len(texts) - 1)].strip() if texts else ""


def _replaced(before: Step | None, index: int) -> str:
    return _at(before.unit.translation, index) if before else ""


def _match(before: Step | None, index: int) -> tuple[str, str] | None:
    """The old pair, unless it is the machine's."""
    if before is None or before.owner is Owner.MACHINE:
        return None
    source, translation = _at(before.old_source, index), _replaced(before, index)
    return (source, translation) if source and translation else None


def _new_text(wanted: Wanted, results: Mapping[int, Checked]) -> NewText:
    unit, previous = wanted.step.unit, wanted.before.old_source if wanted.before else ()
    if wanted.recalled:
        return wanted.recalled._replace(previous=previous)
    # As in `translate`, a form with no words, or with a blank translation, stays as the source has it.
    texts: list[str | None] = list(unit.forms)
    if wanted.step.action is Action.COMPLETE:
        empty = table.empty_forms(unit)
        texts = [form if index in empty else None for index, form in enumerate(unit.forms)]
    for index, result in results.items():
        texts[index] = padded(result.text or result.segment.text, unit.forms[index])
    problems = (problem for result in results.values() for problem in result.problems)
    return NewText(tuple(texts), note=note_on(problems), previous=previous)


def _new_owner(wanted: Wanted, results: Mapping[int, Checked]) -> Owner:
    """What holds any of a person's words, without being wholly their choice, is a draft."""
    if wanted.recalled:
        return Owner.DRAFT if wanted.recalled.is_marked else Owner.PERSON
    has_own_forms = wanted.step.action is Action.COMPLETE and wanted.step.owner is not Owner.MACHINE
    is_remembered = any(result.made_by != "model" for result in results.values())
    return Owner.DRAFT if has_own_forms or is_remembered else Owner.MACHINE


def _has_stayed(unit: Unit, now: Unit | None) -> bool:
    """A passage of a document with no keys is copied as it stands, and needs no check."""
    if now is unit or unit.place or not unit.has_text:
        return True
    return now is not None and (
        now.digest == unit.digest or {*filter(str.strip, unit.translation)} <= {*now.translation}
    )


def _records(file: OutputFile, units: list[Unit], owners: Mapping[str, Owner | None]) -> dict[str, Record]:
    """The records of the new file. It is refused if it does not read back as it was meant."""
    records, steps, has_marks = {}, {step.unit.key: step for step in file.steps}, file.update.has_marks
    after = {unit.key: unit for unit in units}
    for key, step in steps.items():
        if step.action in (Action.KEEP, Action.COMPLETE) and not _has_stayed(step.unit, after.get(key)):
            raise Unaligned(f"its entry {step.unit.name!r} would not stay as it is")
    for key, unit in after.items():
        owner, record = owners.get(key), steps[key].record if key in steps else None
        if not unit.source.parts:
            if record and (unit.is_spare or owner is Owner.MACHINE):
                records[key] = record
        elif unit.has_text or unit.place:
            context = None if unit.context == key or has_marks or unit.place else unit.context
            record = Record(
                owner if owner and unit.has_text else Owner.MACHINE, unit.source, unit.digest, context, unit.place
            )
            as_read = table.owner_of(unit, record, has_marks=has_marks) or Owner.DRAFT
            if as_read is Owner.PERSON and owner is not Owner.PERSON:
                raise Unaligned(f"its entry {unit.name!r} cannot be marked as the machine's")
            records[key] = record if as_read is record.owner else record._replace(owner=as_read)
    return records
