"""The state of one language's files: each unit with its record, its owner and what is to become of it."""

import collections
import dataclasses
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from gemma_keras.corpus.files import own_output
from gemma_keras.corpus.folders import Found
from gemma_keras.documents import updating
from gemma_keras.documents.files import InMemory
from gemma_keras.documents.updating.units import Unaligned, Unit, Update, has_same_words
from gemma_keras.errors import UserError
from gemma_keras.storage import receipts, sync_lock
from gemma_keras.storage.kept_texts import KeptText
from gemma_keras.storage.sync_lock import RIVAL, Fingerprint, LockFile, Original, Owner, Record, language_of, words_of
from gemma_keras.sync import table
from gemma_keras.sync.project import Language, Project, real
from gemma_keras.sync.table import Action

# A key that is only a position, as in an array. An entry added above it gives it another entry's source.
_POSITION = re.compile(r"(.*\.)?\d+")
# What may be a person's comment, note or untranslated string in a file with keys.
_COMMENT = re.compile(
    r"(?m)<!--|<note(?![^>]*gemma-keras)|<translatorcomment>(?!Suggested by gemma-keras\.( Check: [^.<]*\.)?<)"
    r'|^#(?![.:,|]| gemma-keras)|"@[^@"]+"\s*:|translatable="false"'
)
_CONFLICT = re.compile(rb"(?ms)^<{7} .*?^>{7} ")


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
        recorded: what the lock has on it, under this name or the one that it had before a move.
    """

    shown: str
    path: Path
    name: str
    content: bytes | None
    source: Found | None
    update: Update
    recorded: Mapping[str, Record]
    steps: list[Step] = dataclasses.field(default_factory=list)

    @property
    def is_all_the_machines(self) -> bool:
        for unit, record, owner, _ in self.steps:
            if unit.has_text and owner is not Owner.MACHINE:
                return False
            if unit.place and not (record and record.place and record.place.gap == unit.place.gap):
                return False
        if self.update.has_other_work:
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
        return kept._replace(by="person" if step.owner is Owner.PERSON and not unit.is_spare else "draft")


def survey(project: Project, language: Language, lock: LockFile) -> Survey:
    found, missing = Survey(language), _Missing(project, language, lock)
    for source in project.sources:
        shown = language.file_for(source)
        try:
            found.files.append(_read(shown, source, project, found, missing))
        except Unaligned as error:
            found.left_alone[shown] = str(error)
    _find_leftovers(found, project, missing)
    displaced = dict(_displaced(found, lock))
    left_behind = {words_of(record.digest) for record in displaced.values() if record.owner is not Owner.PERSON}
    unconfirmed = lock.unconfirmed.get(language_of(language.tag), set())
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
            record, words = records.get(unit.key), words_of(unit.digest)
            owner = table.owner_of(unit, record, has_marks=update.has_marks)
            is_new = not update.has_marks and not (record and words_of(record.digest) == words)
            if is_new and unit.has_text and (words in left_behind or Fingerprint(unit.context, words) in unconfirmed):
                owner = Owner.DRAFT  # A revert, a copy or a new key has brought the machine's words here.
            action = table.action_for(unit, record, owner, has_marks=update.has_marks)
            file.steps.append(Step(unit, record, owner, action if file.source else Action.REMOVE))
    return found


class _Missing:
    """The outputs that the lock has in this language, or under an earlier tag of it, and that no longer exist."""

    def __init__(self, project: Project, language: Language, lock: LockFile) -> None:
        self.lock, others = lock, {each.tag for each in project.languages} - {language.tag}
        self.names = {
            name
            for name, synced in lock.outputs.items()
            if language_of(synced.language) == language_of(language.tag)
            and synced.language not in others
            and not lock.path_of(name).exists()
        }
        self._by_source = collections.defaultdict[Original, set[str]](set)
        for name in self.names:
            for record in lock.outputs[name].records.values():
                self._by_source[record.source].add(name)

    def earlier_name(self, units: list[Unit]) -> str | None:
        """The one that had most of these sources, if it had half of them."""
        sources = {unit.source for unit in units if any(unit.source.parts)}
        shared = collections.Counter(name for source in sources for name in self._by_source.get(source, ()))
        best = max(sorted(shared), key=shared.__getitem__, default=None)
        return best if best and 2 * shared[best] >= len(sources) else None


def _read(shown: str, source: Found | None, project: Project, found: Survey, missing: _Missing) -> OutputFile:
    """A file whose source is gone is read as its own source."""
    path, lock = real(shown), missing.lock
    name, content = project.name_in(lock, path, found.language), sync_lock.content_of(path)
    target = None if content is None else InMemory(shown, content)
    original = (
        InMemory(source.name, source.content, project.text.encoding) if source else InMemory(shown, content or b"")
    )
    form, direction = project.text.input_format, found.language.direction
    records = lock.outputs[name].records if name in lock.outputs else {}
    if content and name not in lock.outputs:
        for other in sync_lock.around(path):
            if other.path != lock.path and project.name_in(other, path, found.language) in other.outputs:
                raise UserError(f"{shown} is kept by another lock than {lock.path}. Pass --lock={other.path}.")
        units = updating.begin(original, None, form, direction, {}).units if missing.names else []
        if earlier := missing.earlier_name(units):
            records = lock.outputs[earlier].records
            found.vanished.append(earlier)
    if _has_conflict(content) and not _has_conflict(original.content):
        raise UserError(f"{shown} has conflict markers. Finish the merge first.")
    update = updating.begin(original, target, form, direction, records)
    return OutputFile(shown, path, name, content, source, update, records)


def _has_conflict(content: bytes | None) -> bool:
    return content is not None and b"<<<<<<< " in content and bool(_CONFLICT.search(content))


def _find_leftovers(found: Survey, project: Project, missing: _Missing) -> None:
    """Adds the outputs that the lock has in this language and project, but whose source is no longer among its own."""
    language, lock = found.language, missing.lock
    current = {project.name_in(lock, real(language.file_for(source)), language) for source in project.sources}
    inputs = {lock.name_of(real(source.location)) for source in project.sources}
    folder = real(language.output)
    for name, synced in lock.outputs.items():
        if name in current or synced.language != language.tag:
            continue
        path = lock.path_of(name)
        is_inside = path.is_relative_to(folder)
        if name in missing.names:
            if is_inside or synced.input in inputs:
                found.vanished.append(name)
        elif is_inside and not lock.path_of(synced.input).exists():
            shown = str(Path(language.output, path.relative_to(folder)))
            try:
                found.files.append(_read(shown, None, project, found, missing))
            except UserError:
                found.left_alone[shown] = "its source is gone, and it is no longer as it was last seen. Delete it"


def _displaced(found: Survey, lock: LockFile) -> Iterator[tuple[tuple[Original, str], Record]]:
    """The records whose translation is no longer where it was, by their source and their digest."""
    records = [record for name in found.vanished for record in lock.outputs[name].records.values()]
    for file in found.files:
        digests = {unit.key: unit.digest for unit in file.update.units}
        anywhere = set(digests.values())
        records += [record for key, record in file.update.records.items() if digests.get(key) != record.digest]
        records += [record for record in file.recorded.values() if record.digest not in anywhere]
    # Of equal records the machine's comes last and wins, since its text must never pass for a person's.
    for record in sorted(records, key=lambda record: record.owner is Owner.MACHINE):
        yield (record.source, record.digest), record


def _relocated(update: Update, displaced: Mapping[tuple[Original, str], Record]) -> dict[str, Record]:
    """The records by key. A record follows a translation that a person has moved along with its source."""
    records, moved = dict(update.records), set[Record]()
    for unit in update.units:
        if unit.key + RIVAL in records:
            records[unit.key] = _likeliest(unit, records)
        own, found = records.get(unit.key), displaced.get((unit.source, unit.digest))
        if found and not (own and own.digest == unit.digest):
            records[unit.key] = found
            moved.add(found)
        elif own and _is_from_before(unit, own):
            owner = table.owner_of(unit, own, has_marks=update.has_marks) or Owner.DRAFT
            records[unit.key] = Record(owner, unit.translates, unit.digest)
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


def _likeliest(unit: Unit, records: Mapping[str, Record]) -> Record:
    """Of the records that a merge has left for one key, the one whose translation the file has."""
    key, rivals = unit.key, []
    while key in records:
        rivals.append(records[key])
        key += RIVAL
    return max(
        rivals,
        key=lambda each: (
            has_same_words(each.digest, unit.digest),
            each.source == unit.source,
            each.owner is not Owner.PERSON,
        ),
    )


def _is_from_before(unit: Unit, record: Record) -> bool:
    """Whether the entry comes from a copy of its file that is older than the lock, as a translator sends one back."""
    names_another_source = bool(unit.translates.parts) and unit.translates not in (unit.source, record.source)
    return names_another_source and not has_same_words(unit.digest, record.digest)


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
