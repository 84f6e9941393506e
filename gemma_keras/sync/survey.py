"""The state of one language's files: each unit with its record, its owner and what is to become of it."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from gemma_keras.corpus.files import own_output
from gemma_keras.corpus.folders import Found
from gemma_keras.documents import updating
from gemma_keras.documents.files import InMemory
from gemma_keras.documents.updating.units import Unaligned, Unit, Update
from gemma_keras.errors import UserError
from gemma_keras.storage import receipts, sync_lock
from gemma_keras.storage.kept_texts import KeptText
from gemma_keras.storage.sync_lock import LockFile, Original, Owner, Record
from gemma_keras.sync import table
from gemma_keras.sync.project import Language, Project, real
from gemma_keras.sync.table import Action

# A key that is only a position, as in an array. An entry added above it gives it another entry's source.
_POSITION = re.compile(r"(.*\.)?\d+")
# What may be a person's comment in a file with keys.
_COMMENT = re.compile(r"(?m)<!--|<note(?![^>]*gemma-keras)|<translatorcomment>(?!Suggested by)|^# (?!gemma-keras)|^#~")


class Step(NamedTuple):
    """`owner` is None for a guess."""

    unit: Unit
    record: Record | None
    owner: Owner | None
    action: Action

    @property
    def old_source(self) -> tuple[str, ...]:
        """What the unit's present translation translates, if that is known."""
        return self.record.source.parts if self.record else self.unit.translates.parts


@dataclasses.dataclass
class OutputFile:
    """An output as it is now.

    Attributes:
        shown: its path for messages.
        name: its path in the lock.
        content: None if it does not exist.
        source: None if its source file is gone.
    """

    shown: str
    path: Path
    name: str
    content: bytes | None
    source: Found | None
    update: Update
    steps: list[Step] = dataclasses.field(default_factory=list)

    @property
    def is_all_the_machines(self) -> bool:
        for unit, record, owner, _ in self.steps:
            if unit.has_text and owner is not Owner.MACHINE:
                return False
            if unit.place and not (record and record.place and record.place.gap == unit.place.gap):
                return False
        has_keys = not any(step.unit.place for step in self.steps)
        return not (has_keys and _COMMENT.search(self.update.target_text or ""))


@dataclasses.dataclass
class Survey:
    """`left_alone` says why a file cannot be touched. `vanished` are outputs that only the lock still has."""

    language: Language
    files: list[OutputFile] = dataclasses.field(default_factory=list)
    left_alone: dict[str, str] = dataclasses.field(default_factory=dict)
    vanished: list[str] = dataclasses.field(default_factory=list)

    def as_kept(self, file: OutputFile, step: Step, source: tuple[str, ...]) -> KeptText:
        """The step's present translation, as one of `source`."""
        unit = step.unit
        kept = KeptText(
            source, unit.translation, *self.language.direction, unit.context, file.name, "unknown", unit.markup
        )
        if not source or step.owner is None:
            return kept
        return kept._replace(by="person" if step.owner is Owner.PERSON else "draft")


def survey(project: Project, language: Language, lock: LockFile) -> Survey:
    found = Survey(language)
    for source in project.sources:
        shown = language.file_for(source)
        try:
            found.files.append(_read(shown, source, project, language, lock))
        except Unaligned as error:
            found.left_alone[shown] = str(error)
    _find_leftovers(found, project, lock)
    displaced = dict(_displaced(found, lock))
    for file in found.files:
        update = file.update
        records = _relocated(update, displaced)
        if file.content and file.name not in lock.outputs:
            records = _from_receipt(file) | records
        elif file.content and own_output.is_as_translated(file.path):
            # `translate --overwrite` may have replaced the file since the last sync.
            records |= {
                key: new
                for key, new in _from_receipt(file).items()
                if key not in records or records[key].digest != new.digest
            }
        for unit in update.units:
            record = records.get(unit.key)
            owner = table.owner_of(unit, record, has_marks=update.has_marks)
            action = table.action_for(unit, record, owner, has_marks=update.has_marks)
            file.steps.append(Step(unit, record, owner, action if file.source else Action.REMOVE))
    return found


def _read(shown: str, source: Found | None, project: Project, language: Language, lock: LockFile) -> OutputFile:
    """A file whose source is gone is read as its own source."""
    path = real(shown)
    name, content = lock.name_of(path), sync_lock.content_of(path)
    target = None if content is None else InMemory(shown, content)
    original = (
        InMemory(source.name, source.content, project.text.encoding) if source else InMemory(shown, content or b"")
    )
    records = lock.outputs[name].records if name in lock.outputs else {}
    update = updating.begin(original, target, project.text.input_format, language.direction, records)
    return OutputFile(shown, path, name, content, source, update)


def _find_leftovers(found: Survey, project: Project, lock: LockFile) -> None:
    """Adds the outputs that the lock has in this language and project, but whose source is no longer among its own."""
    language = found.language
    current = {lock.name_of(real(language.file_for(source))) for source in project.sources}
    inputs = {lock.name_of(real(source.location)) for source in project.sources}
    folder = real(language.output)
    for name, synced in lock.outputs.items():
        path = lock.path_of(name)
        is_inside = path.is_relative_to(folder)
        if name in current or synced.language != language.tag:
            continue
        if not path.exists():
            if is_inside or synced.input in inputs:
                found.vanished.append(name)
        elif is_inside and not lock.path_of(synced.input).exists():
            shown = str(Path(language.output, path.relative_to(folder)))
            try:
                found.files.append(_read(shown, None, project, language, lock))
            except UserError:
                found.left_alone[shown] = "its source is gone, and it is no longer as it was last seen. Delete it"


def _displaced(found: Survey, lock: LockFile) -> Iterator[tuple[tuple[Original, str], Record]]:
    """The records whose translation is no longer where it was, by their source and their digest."""
    records = [record for name in found.vanished for record in lock.outputs[name].records.values()]
    for file in found.files:
        digests = {unit.key: unit.digest for unit in file.update.units}
        anywhere = set(digests.values())
        records += [record for key, record in file.update.records.items() if digests.get(key) != record.digest]
        if file.name in lock.outputs:
            records += [record for record in lock.outputs[file.name].records.values() if record.digest not in anywhere]
    # Of equal records the machine's comes last and wins, since its text must never pass for a person's.
    for record in sorted(records, key=lambda record: record.owner is Owner.MACHINE):
        yield (record.source, record.digest), record


def _relocated(update: Update, displaced: Mapping[tuple[Original, str], Record]) -> dict[str, Record]:
    """The records by key. A record follows a translation that a person has moved along with its source."""
    records, moved = dict(update.records), set[Record]()
    for unit in update.units:
        own, found = records.get(unit.key), displaced.get((unit.source, unit.digest))
        if found and not (own and own.digest == unit.digest):
            records[unit.key] = found
            moved.add(found)
    changed = [unit for unit in update.units if unit.key not in records or records[unit.key].source != unit.source]
    arrived = {unit.source for unit in changed}
    for unit in changed:
        record = records.get(unit.key)
        if record in moved and record and record.digest != unit.digest:
            del records[unit.key]
        elif record and record.source in arrived and _POSITION.fullmatch(unit.key) and not unit.place:
            # Any edit was made for the source that has moved on, and not together with the one that came.
            owner = table.owner_of(unit, record, has_marks=update.has_marks) or Owner.DRAFT
            records[unit.key] = record._replace(owner=owner, digest=unit.digest)
    return records


def _from_receipt(file: OutputFile) -> dict[str, Record]:
    """Records for the texts that the model wrote when `translate` made this file."""
    suggested = own_output.suggestions(file.path)
    listed = {digest for written in receipts.of_translation(file.path) for digest in written.by_model}
    records = {}
    for unit in file.update.units if suggested else ():
        texts = [text for text in unit.translation if text.strip()]
        if file.update.has_marks:
            by_model = [unit.is_marked and receipts.text_hash(text) in listed for text in texts]
        else:
            by_model = [text in suggested for text in texts]
        if any(by_model):
            source = unit.translates if unit.translates.parts else unit.source
            records[unit.key] = Record(Owner.MACHINE if all(by_model) else Owner.DRAFT, source, unit.digest)
    return records
