"""Whose a translation is, and what becomes of it. Nothing here knows a format or a file."""

import enum

from gemma_keras.documents.updating.units import Unit, has_same_words
from gemma_keras.storage.sync_lock import Owner, Record


class Action(enum.Enum):
    KEEP = enum.auto()
    ADD = enum.auto()
    COMPLETE = enum.auto()
    """Translate the plural forms or the sentences that are empty."""
    REDO = enum.auto()
    REMOVE = enum.auto()


def owner_of(unit: Unit, record: Record | None, *, has_marks: bool) -> Owner | None:
    """None is for a guess that another tool left. `has_marks` says whether the format can mark a translation."""
    if record is None:
        return None if unit.is_marked else Owner.PERSON
    if unit.is_marked:
        is_untouched = record.owner is Owner.MACHINE and unit.digest == record.digest
        return Owner.MACHINE if is_untouched else Owner.DRAFT
    if has_marks or not has_same_words(unit.digest, record.digest):
        return Owner.PERSON
    if record.owner is Owner.MACHINE and unit.digest != record.digest:
        return Owner.DRAFT  # A person has changed a link or a style, and left the machine's words.
    return record.owner


def action_for(unit: Unit, record: Record | None, owner: Owner | None, *, has_marks: bool) -> Action:
    if not unit.source.parts:
        is_wanted = unit.is_spare and unit.has_text and owner is not Owner.MACHINE
        return Action.KEEP if is_wanted or unit.is_obsolete else Action.REMOVE
    if not unit.has_text:
        return Action.ADD if any(map(str.strip, unit.forms)) else Action.KEEP
    if owner is None:
        return Action.REDO
    if unit.is_literal and owner is Owner.MACHINE and unit.translation != unit.forms:
        return Action.REDO  # The machine's version of a path or a colour is only ever a copy.
    if record is None:
        is_current = not unit.translates.parts or unit.translates == unit.source
    else:
        was_edited = not has_same_words(unit.digest, record.digest)
        # An edit of a singular cannot stand for a plural.
        still_fits = not has_marks or len(record.source.parts) == len(unit.source.parts)
        is_current = record.source == unit.source or (was_edited and still_fits)
    if not is_current:
        return Action.REDO
    return Action.COMPLETE if has_marks and empty_forms(unit) else Action.KEEP


def empty_forms(unit: Unit) -> list[int]:
    filled = {index for index, text in enumerate(unit.translation) if text.strip()}
    return [index for index, form in enumerate(unit.forms) if form.strip() and index not in filled]
