"""XLIFF 1.x and 2.x, with the dialects of Trados, memoQ, Xcode and others."""

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.formats.xml import inline
from gemma_keras.corpus.formats.xml.units import Unit
from gemma_keras.corpus.pairs import Pair
from gemma_keras.text import languages

Segment = tuple[Element, Element | None, str | None]

# Tools fill a new target with a copy of the source.
_NOT_STARTED = frozenset({"new", "needs-translation", "initial", "NotStarted"})
_INDENTATION = re.compile(r"[ \t]*\n[ \t]+")


def read(name: str, units: Iterable[Unit], reading: Reading) -> Iterator[Pair]:
    """A pair for each translated segment. Suggestions (`alt-trans`, `mtc:matches`) are not translations."""
    for unit in units:
        first, second = _languages(unit)
        uses = reading.uses(first and languages.parse(first), second and languages.parse(second), name)
        if not uses:
            reading.leave_out("units in other languages", unit.origin, (first, second))
            continue
        direction = ", read in reverse" if all(use.reverse for use in uses) else ""
        reading.note(name, f"XLIFF from {first or 'an unnamed language'} to {second or 'an unnamed one'}{direction}")
        if unit.inherited.get("translate") == "no" or unit.element.get("restype") == "x-gettext-domain-header":
            reading.leave_out("units not meant for translation", unit.origin)
            continue
        for source_element, target_element, state in _segments(unit.element):
            source, target = inline.texts(source_element, target_element, unit.element, name, reading)
            source, target = _unwrapped(source, source_element, unit), _unwrapped(target, target_element, unit)
            if not target or (state in _NOT_STARTED and source == target):
                reading.leave_out("untranslated segments", unit.origin)
                continue
            yield from reading.pairs(source, target, unit.origin, uses)


def _languages(unit: Unit) -> tuple[str | None, str | None]:
    def of(side: str, attribute_in_2: str) -> str | None:
        element = unit.element.find(side)
        own = element.get("xml:lang") if element is not None else None
        return unit.inherited.get(f"{side}-language") or unit.inherited.get(attribute_in_2) or own

    return of("source", "srcLang"), of("target", "trgLang")


def _segments(unit: Element) -> Iterator[Segment]:
    if unit.tag == "unit":
        for segment in unit.findall("segment"):
            yield _source(segment), segment.find("target"), segment.get("state")
        return
    target = unit.find("target")
    state = (target.get("state") if target is not None else None) or unit.get("mq:status")
    sources, targets = _marked(unit.find("seg-source")), _marked(target)
    if sources and targets:
        yield from ((source, targets.get(key), state) for key, source in sources.items())
    else:
        yield _source(unit), target, state


def _source(parent: Element) -> Element:
    return next((found for tag in ("source", "seg-source") for found in parent.findall(tag)), Element("source"))


def _marked(element: Element | None) -> dict[str | int, Element]:
    """The sentences that a 1.2 tool has marked in a paragraph, by their ids."""
    marks = [] if element is None else [mark for mark in element.iter("mrk") if mark.get("mtype") == "seg"]
    return {mark.get("mid", index): mark for index, mark in enumerate(marks)}


def _unwrapped(text: str, element: Element | None, unit: Unit) -> str:
    """A segment's text without the line breaks and indentation that only lay out the file."""
    if element is None:
        return ""
    text = text.strip()
    preserved = element.get("xml:space", unit.inherited.get("xml:space")) == "preserve"
    return text if preserved or "\n" not in text else _INDENTATION.sub(" ", text)
