"""Faults that a corpus score hides. Something that the reference does too is never counted as a fault."""

import enum
from dataclasses import dataclass

from gemma_keras.evaluation.scores import chrf
from gemma_keras.text import codes, degenerate
from gemma_keras.text.detection import wrong_language
from gemma_keras.text.languages import english_name
from gemma_keras.text.numerals import lost_numbers

_SAME_LANGUAGE_CHRF = 50


class Kind(enum.StrEnum):
    """The values are the keys in scores.json."""

    EMPTY = "empty"
    COPIED = "copied"
    LOOPING = "looping"
    CUT_OFF = "cut_off"
    WRONG_LANGUAGE = "wrong_language"
    LOST_NUMBERS = "lost_numbers"
    LOST_PLACEHOLDERS = "lost_placeholders"

    @property
    def label(self) -> str:
        return self.value.replace("_", " ")


@dataclass(frozen=True)
class Fault:
    kind: Kind
    detail: str = ""  # what was lost, or the language found


def kinds(*, translation: bool) -> tuple[Kind, ...]:
    """The faults that are looked for. A response, unlike a translation, may quote its prompt or skip its figures."""
    skipped = () if translation else (Kind.COPIED, Kind.WRONG_LANGUAGE, Kind.LOST_NUMBERS)
    return tuple(kind for kind in Kind if kind not in skipped)


def find_faults(
    source: str, reference: str, output: str, *, cut_off: bool, target_lang: str, translation: bool
) -> tuple[Fault, ...]:
    """One output's faults. An empty output is not checked for lost content, nor a copy for its language."""
    faults = [Fault(Kind.CUT_OFF)] if cut_off else []
    if not output.strip():
        return (Fault(Kind.EMPTY), *faults) if reference.strip() else tuple(faults)
    if degenerate.loops(output, source, reference):
        faults.append(Fault(Kind.LOOPING))
    if translation:
        if degenerate.copies(output, source) and not degenerate.copies(reference, source):
            faults.append(Fault(Kind.COPIED))
        elif found := _other_language(reference, output, target_lang):
            faults.append(Fault(Kind.WRONG_LANGUAGE, english_name(found)))
        if lost := lost_numbers(source, reference, output, target_lang):
            faults.append(Fault(Kind.LOST_NUMBERS, ", ".join(lost)))
    if lost := codes.lost(source, reference, output):
        faults.append(Fault(Kind.LOST_PLACEHOLDERS, " ".join(lost)))
    return tuple(faults)


def _other_language(reference: str, output: str, target_lang: str) -> str | None:
    found = wrong_language(output, target_lang)
    # Names and code mislead a detector, so it must pass the reference, and the output must be unlike the reference.
    if found and not wrong_language(reference, target_lang) and chrf([output], [reference]) < _SAME_LANGUAGE_CHRF:
        return found
    return None
