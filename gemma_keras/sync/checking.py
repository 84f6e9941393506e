"""`sync --check`: the keys whose translation is missing, out of date, or has the wrong codes."""

import collections
import re
from collections.abc import Iterator

from gemma_keras.corpus.context import printable
from gemma_keras.documents.syntax import Syntax
from gemma_keras.documents.updating.units import TAG, Unit
from gemma_keras.sync.survey import Step, Survey
from gemma_keras.sync.table import Action
from gemma_keras.text import icu

_NUMBERED, _POSITION = re.compile(r"%L?\d"), re.compile(r"\A%\d+\$")
_WORD_IN_BRACKETS = re.compile(r"<\w+>")
_NONE = collections.Counter[str]()


def findings(survey: Survey) -> Iterator[str]:
    """A line for each key, and for each file that cannot be read against its source."""
    for shown, reason in survey.left_alone.items():
        yield printable(f"{shown}: {reason}")
    for file in survey.files:
        for step in file.steps:
            if fault := _fault(step):
                yield printable(f"{file.shown}: {step.unit.name}: {fault}")


def _fault(step: Step) -> str:
    if step.action in (Action.ADD, Action.COMPLETE):
        return "missing"
    if step.action is Action.REDO:
        return "out of date" if step.owner else "missing; it has only a guess"
    return "wrong codes" if step.action is Action.KEEP and _has_wrong_codes(step.unit) else ""


def _has_wrong_codes(unit: Unit) -> bool:
    if unit.is_literal:
        return False
    for index, (source, text) in enumerate(zip(unit.forms, unit.translation, strict=False)):
        syntax = unit.message(index).syntax
        theirs, ours = _needed(source, syntax), _needed(text, syntax)
        if theirs is ours or theirs == ours or not text.strip():
            continue
        has_bars = bool(syntax.bars) and "|" in source
        if icu.find(source) or has_bars:
            # Each language has its own plural forms, and so repeats a code more or less often.
            theirs, ours = (collections.Counter({TAG.sub(r"\1\2", name) for name in each}) for each in (theirs, ours))
        if not any(map(_NUMBERED.fullmatch, theirs)):
            # Turkish writes 5% as %5.
            ours = collections.Counter({name: count for name, count in ours.items() if not _NUMBERED.fullmatch(name)})
        # "One file" may stand for "%d file", or the other way round, but not in a catalogue's last form.
        is_last = len(unit.source.parts) > 1 and index == len(unit.forms) - 1
        allowed = 1 if unit.is_counted and not is_last else 0
        if ((theirs - ours) + (ours - theirs)).total() > allowed:
            return True
    return False


def _needed(text: str, syntax: Syntax) -> collections.Counter[str]:
    """The codes that a program needs: placeholders and tags. People rightly change links, quotes and `<unknown>`."""
    found = syntax.find(text.replace("`", ""))
    if not found:
        return _NONE
    return collections.Counter(
        # Laravel writes :Name for the value of :name with a capital.
        code.name.lower() if code.name.startswith(":") else _POSITION.sub("%", code.name)
        for code in found
        if code.kind in ("placeholder", "number")
        or (code.kind == "tag" and (code.closed_at is not None or not _WORD_IN_BRACKETS.fullmatch(code.text)))
    )
