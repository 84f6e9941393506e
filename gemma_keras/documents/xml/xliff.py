"""XLIFF 1.x and 2.x, with the dialects of Trados, memoQ, Xcode, Angular and others."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gemma_keras.documents.entries import SUGGESTIONS, Entry
from gemma_keras.documents.files import File
from gemma_keras.documents.filling import AUTHOR, Filler, note_on, spliced, written
from gemma_keras.documents.marked import Marked, Speller, words
from gemma_keras.documents.messages import Message
from gemma_keras.documents.syntax import PROSE, Syntax
from gemma_keras.documents.xml import editor, inline, nodes
from gemma_keras.documents.xml.editor import Editor
from gemma_keras.documents.xml.nodes import Node
from gemma_keras.text.segment import Problem

UNITS = ("trans-unit", "unit")
# Tools fill a new target with a copy of the source.
_NOT_STARTED = frozenset({"new", "needs-translation", "initial", "NotStarted"})
_FINISHED = frozenset({"final", "signed-off", "reviewed"})
_GUESSES = frozenset({"fuzzy-match", "mt-suggestion", "leveraged-mt", "tm-suggestion"})
_MACHINE_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
_MACHINE_2 = {"state": "translated", "subState": "gemma-keras:mt-suggestion"}
_TRANSLATED = {"state": "translated", "state-qualifier": "", "subState": ""}
# A tool's own status of a segment: Trados's `conf`, memoQ's `mq:status` and Phrase's `m:confirmed`.
_CONFIRMED = re.compile(r"Translated|Approved\w+|\w+Confirmed|Proofread|[1-9]\d*|true")
_DRAFT = re.compile(r"Draft|Rejected\w*")
_UNCONFIRMED = re.compile(r"PreTranslated|PartiallyEdited|AssembledFromFragments|MachineTranslated|0|false")
_LOCKS = frozenset({"locked", "mq:locked", "m:locked"})
_INDENTATION = re.compile(r"(?<![ \t])[ \t]*\n[ \t]+|\n[ \t]+")


class Sentence(NamedTuple):
    """A sentence of a `unit`.

    Attributes:
        holder: the element that has its state.
        trados_notes: the elements in which Trados keeps its state, apart from its text.
        status: what Trados, memoQ or Phrase says about it, if anything.
    """

    unit: Node
    source: Node
    target: Node | None
    holder: Node
    trados_notes: tuple[Node, ...]
    status: str

    def texts(self) -> tuple[Marked, Marked]:
        return text_of(self.source, self.unit), text_of(self.target, self.unit)

    @property
    def context(self) -> str:
        """The unit's name. An id with no digits is a name too, as Xcode writes it, and not a running number."""
        own_id = self.unit.get("id", "")
        return self.unit.get("resname") or self.unit.get("name") or ("" if re.search(r"\d", own_id) else own_id)

    @property
    def state(self) -> str | None:
        return self.holder.get("state") or self.unit.get("mq:status")

    @property
    def is_finished(self) -> bool:
        return self.state in _FINISHED or self.unit.get("approved") == "yes"

    @property
    def in_review(self) -> bool:
        is_confirmed = self.is_finished or _CONFIRMED.fullmatch(self.status)
        return not is_confirmed and (self.state or "").startswith("needs-")

    @property
    def is_translated(self) -> bool:
        if self.target is None or not (len(self.target) or (self.target.text or "").strip()):
            return False
        if not len(self.target) and self.state not in _NOT_STARTED:
            return True
        speller = Speller()
        source, target = (speller.text(text).strip() for text in self.texts())
        return bool(target) and not (self.state in _NOT_STARTED and source == target)

    @property
    def is_marked_stale(self) -> bool:
        """Whether the standard's own attributes say that the target is out of date or a guess."""
        guessed = self.holder.get("state-qualifier") in _GUESSES and self.state != "translated"
        return not self.is_finished and (guessed or self._has_our_mark or self.state in _NOT_STARTED)

    @property
    def is_stale(self) -> bool:
        """The same, but a tool's own status wins, since such tools leave the standard's attributes as they were."""
        if _CONFIRMED.fullmatch(self.status):
            return False
        return self.is_marked_stale or (not self.is_finished and bool(_UNCONFIRMED.fullmatch(self.status)))

    @property
    def objection(self) -> str:
        """Why the target is never a person's translation, as a plural. Empty if it may be one."""
        if self.is_finished or _CONFIRMED.fullmatch(self.status):
            return ""
        if self._has_our_mark and not self.status.startswith("Rejected"):
            return SUGGESTIONS
        rejected = self.holder.get("state-qualifier", "").startswith("rejected-") and self.state != "translated"
        return "drafts and rejected translations" if rejected or _DRAFT.fullmatch(self.status) else ""

    @property
    def _has_our_mark(self) -> bool:
        is_ours_in_1 = _MACHINE_1.items() <= self.holder.attrib.items()
        return is_ours_in_1 or self.holder.get("subState") == _MACHINE_2["subState"]

    @property
    def is_locked(self) -> bool:
        flags = (node.get(name) for node in (self.unit, *self.trados_notes) for name in _LOCKS)
        confirmed = not self.trados_notes and _CONFIRMED.fullmatch(self.status) is not None
        return self.is_finished or confirmed or any(flag in ("true", "yes", "locked", "1") for flag in flags)


def entries(file: File) -> Iterator[Entry]:
    """An entry for each segment. Suggestions (`alt-trans`, `mtc:matches`) are not translations."""
    syntax = syntax_of(nodes.read(file, *UNITS))
    for unit in nodes.read(file, *UNITS):
        named = _languages(unit)
        if not is_for_translation(unit) or not (segments := list(sentences_of(unit))):
            yield Entry(unit.line, (), named, unfit="units not meant for translation")
            continue
        for segment in segments:
            unfit = "" if segment.is_translated else "untranslated segments"
            texts, stale = segment.texts(), segment.is_marked_stale
            entry = Entry(
                unit.line, texts, named, context=segment.context, unfit=unfit, stale=stale, in_review=segment.in_review
            )
            if stale or segment.status or segment.objection:
                entry = entry.revised(unfit=unfit or segment.objection, stale=segment.is_stale)
            yield entry if syntax == PROSE else entry.revised(syntax=syntax)


def syntax_of(units: Iterable[Node]) -> Syntax:
    """What the sources show, since XLIFF may hold the messages of any framework."""
    sources = (text_of(each.source, unit) for unit in units for each in sentences_of(unit))
    return PROSE.completed(map(words, sources))


def rewrite(text: str, fill: Filler) -> str:
    """Fills the empty targets, and marks them as a machine's."""
    edit = Editor(text, fill.file.name, *UNITS)
    syntax = syntax_of(edit.units)
    for unit, language in relabel(edit, fill).items():
        contents, problems = _translations(unit, syntax, fill)
        if contents:
            set_targets(edit, contents, language)
            add_note(edit, unit, note_on(problems))
    return edit.text()


def relabel(edit: Editor, fill: Filler, *, keeps_targets: bool = True) -> dict[Node, str]:
    """Names the target language where the file names none or another. Gives each unit to translate, with its own."""
    by_file: dict[Node, list[Node]] = {}
    unit_languages: dict[Node, str] = {}
    for unit in filter(is_for_translation, edit.units):
        lineage = list(unit.lineage())
        files = [node for node in lineage if node.tag == "file" and unit.tag == "trans-unit"]
        by_file.setdefault([*files, lineage[-1]][0], []).append(unit)
    for file, units in by_file.items():
        translated = keeps_targets and any(segment.is_translated for unit in units for segment in sentences_of(unit))
        source, language = _languages(units[0])
        if fill.relabels(source, language, translated=translated) or not language:
            language = fill.direction.target_lang
            edit.set(file, {"trgLang" if units[0].tag == "unit" else "target-language": language})
        unit_languages |= dict.fromkeys(units, language)
    return unit_languages


def _translations(unit: Node, syntax: Syntax, fill: Filler) -> tuple[dict[Sentence, str], list[Problem]]:
    """The markup of a new target for each segment that is empty and not locked, and what is wrong with them."""
    contents, problems = {}, []
    for segment in sentences_of(unit):
        if segment.is_translated:
            if segment.is_stale or segment.objection:
                fill.left["stale or unconfirmed targets, which hold a guess for a person to confirm or clear"] += 1
        elif segment.is_locked:
            fill.left["empty segments that are locked, approved or final"] += 1
        else:
            source, _ = segment.texts()
            entry = fill.at(unit.line, segment.context)
            if content := written(entry.marked(source, Message("", syntax)), editor.escape):
                contents[segment] = content
            problems += entry.problems
    return contents, problems


def set_targets(edit: Editor, contents: dict[Sentence, str], language: str, *, by_machine: bool = True) -> None:
    """Gives sentences of one unit their targets, marked as a machine's or as translated."""
    if next(iter(contents)).unit.tag == "unit":
        _fill_2(edit, contents, language, _MACHINE_2 if by_machine else _TRANSLATED)
    else:
        _fill_1(edit, contents, language, _MACHINE_1 if by_machine else _TRANSLATED)


def add_note(edit: Editor, unit: Node, note: str) -> None:
    """Adds our note, unless it is empty."""
    if note:
        author = {"category" if unit.tag == "unit" else "from": AUTHOR}
        place_note(edit, unit, editor.element(f"{unit.prefix}note", editor.escape(note), author))


def place_note(edit: Editor, unit: Node, markup: str) -> None:
    """Adds a `note` element at a place that the standard allows."""
    if unit.tag != "unit":
        edit.add_after(unit.children("source", "seg-source", "target")[-1], markup)
    elif others := unit.descendants("note"):
        edit.add_after(others[-1], markup)
    else:
        first = unit.children("originaldata", "segment", "ignorable")[0]
        edit.add_before(first, editor.element(f"{unit.prefix}notes", markup))


def _fill_2(edit: Editor, contents: dict[Sentence, str], language: str, state: dict[str, str]) -> None:
    for segment, content in contents.items():
        edit.set(segment.holder, state)
        _set_target(edit, segment.source, segment.target, content, {}, language)


def _fill_1(edit: Editor, contents: dict[Sentence, str], language: str, state: dict[str, str]) -> None:
    first = next(iter(contents))
    source, target = first.unit.children("source", "seg-source")[-1], first.unit.child("target")
    for notes in (notes for segment in contents for notes in segment.trados_notes):
        edit.set(notes, {"conf": "Draft", "origin": "mt"})
    if first.source.tag != "mrk":
        _set_target(edit, source, target, contents[first], state, language)
    elif target is not None and _marked(target):
        edit.set(target, state)
        for segment, content in contents.items():
            if segment.target is not None:
                edit.fill(segment.target, content)
    else:
        # The target is a copy of the source's markup, with a translation inside each mark.
        marks = [(each.source.content_start, each.source.close, new.encode()) for each, new in contents.items()]
        start = source.content_start
        image = spliced(source.data[start : source.close], [(a - start, b - start, new) for a, b, new in marks])
        _set_target(edit, source, target, image.decode(), state, language)


def _set_target(
    edit: Editor, source: Node, target: Node | None, content: str, state: dict[str, str], language: str
) -> None:
    attributes = {name: value for name, value in source.items() if name == "xml:space"} | state
    if target is None:
        edit.add_after(source, editor.element(f"{source.prefix}target", content, attributes))
    else:
        edit.fill(target, content, attributes | ({"xml:lang": language} if target.get("xml:lang") else {}))


def is_for_translation(unit: Node) -> bool:
    return unit.inherited("translate") != "no" and unit.get("restype") != "x-gettext-domain-header"


def _languages(unit: Node) -> tuple[str | None, str | None]:
    def of(side: str, attribute_in_2: str) -> str | None:
        own = next((element.get("xml:lang") for element in unit.children(side)), None)
        return unit.inherited(attribute_in_2 if unit.tag == "unit" else f"{side}-language") or own

    return of("source", "srcLang"), of("target", "trgLang")


def sentences_of(unit: Node) -> Iterator[Sentence]:
    for parent in unit.children("segment") if unit.tag == "unit" else [unit]:
        target = parent.child("target")
        holder = target if parent is unit and target is not None else parent
        sources, targets = _marked(parent.child("seg-source")), _marked(target)
        if sources and (targets or target is None or not "".join(target.itertext()).strip()):
            yield from (_sentence(unit, source, targets.get(key), holder) for key, source in sources.items())
        elif (source := parent.child("source", "seg-source")) is not None:
            yield _sentence(unit, source, target, holder)


def _sentence(unit: Node, source: Node, target: Node | None, holder: Node) -> Sentence:
    notes = tuple(each for each in unit.descendants("sdl:seg") if each.get("id") == source.get("mid"))
    status = (notes[0].get("conf") if notes else None) or unit.get("mq:status") or unit.get("m:confirmed")
    return Sentence(unit, source, target, holder, notes, status or "")


def _marked(element: Node | None) -> dict[str | int, Node]:
    """The sentences that a 1.2 tool has marked in a paragraph, by their ids."""
    marks = [] if element is None else [mark for mark in element.descendants("mrk") if mark.get("mtype") == "seg"]
    return {mark.get("mid", index): mark for index, mark in enumerate(marks)}


def text_of(element: Node | None, unit: Node) -> Marked:
    """A segment's text without the line breaks and indentation that only lay out the file."""
    text = inline.marked(element, unit)
    if element is None or element.inherited("xml:space") == "preserve":
        return text
    return [_INDENTATION.sub(" ", piece) if isinstance(piece, str) and "\n" in piece else piece for piece in text]
