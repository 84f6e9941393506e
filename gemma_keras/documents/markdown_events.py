"""Markdown as events that know their places. What site generators add to it is hidden from the parser."""

import bisect
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyromark
import regex

from gemma_keras.documents.markdown_syntax import Hidden, SiteScanner
from gemma_keras.errors import UserError

_OPTIONS = (
    pyromark.Options.ENABLE_TABLES
    | pyromark.Options.ENABLE_FOOTNOTES
    | pyromark.Options.ENABLE_STRIKETHROUGH
    | pyromark.Options.ENABLE_TASKLISTS
    | pyromark.Options.ENABLE_MATH
)
_INDENTATION = regex.compile(r"(?m)^(?<indentation>[ \t]+)")
_MKDOCS_BODY = regex.compile(
    r'(?m)^([ \t>]*+)(?:[!?]{3}\+? ?\w|===[!+]* +").*(?:\n(?:[ \t\r>]*$|\1(?<indentation> {4}|\t).*))*'
)
# Docusaurus reads a .md file as MDX too. Such a page shows it by what it imports.
_IMPORT = regex.compile(
    r"""(?msx) (?: ^[ \t]*(`{3,}+|~{3,}+).*?(?:^[ \t]*\1|\Z) | ^<script.*?(?:</script>|\Z) ) (*SKIP)(*FAIL)
    | ^import[ ] (?:[^\n{]*+ \{[^{}]*+\} | [^\n]+) [ ]from[ ]['"][^'"\s]+['"];?\r?$"""
)

Span = tuple[int, int]


class Event(NamedTuple):
    """`edge` is Start or End for what has content. `start` and `end` count characters of the file."""

    kind: str
    edge: str
    value: Any
    start: int
    end: int


def events(text: str, places: list[Span] | None = None) -> Iterator[Event]:
    """`places` has the span of the file that each character of `text` stands for."""
    places = places or list(itertools.pairwise(range(len(text) + 1)))
    of_byte = [place for character, place in zip(text, places, strict=False) for _ in character.encode()]
    for event, span in pyromark.events_with_range(text, options=_OPTIONS, broken_link_callback=_defined_elsewhere):
        kind, value = _named(event)
        edge, kind, value = (kind, *_named(value)) if kind in ("Start", "End") else ("", kind, value)
        if span["end"] > span["start"]:
            yield Event(kind, edge, value, of_byte[span["start"]][0], of_byte[span["end"] - 1][1])


def _defined_elsewhere(link: Any) -> tuple[str, str] | None:
    """`[text][label]` is a link even if the page does not define the label, since a site may do so."""
    return None if link["link_type"] == "Shortcut" else ("", "")


def _named(event: Any) -> tuple[str, Any]:
    return (event, None) if isinstance(event, str) else next(iter(event.items()))


class Parsed:
    """The `events` of a page's body, whose first line is `first_line` of the file `name`."""

    def __init__(self, text: str, name: str, first_line: int, *, mdx: bool) -> None:
        self.text = text
        self.is_mdx = mdx or bool(_IMPORT.search(text))
        scanner = SiteScanner(text, mdx=self.is_mdx)
        if mdx and scanner.unclosed is not None:
            line = text.count("\n", 0, scanner.unclosed) + first_line
            raise UserError(f"{name}:{line}: this {{ is never closed. In MDX, write \\{{ for a plain one.")
        self._hidden, self.generators = scanner.hidden, scanner.generators
        self._starts = [each.start for each in self._hidden]
        shown, places = list(text), list(itertools.pairwise(range(len(text) + 1)))
        # Only the places of things matter here, not how they nest. So indentation that makes no code is left out.
        in_components = (_INDENTATION.finditer(text, span.start, span.stop) for span in scanner.unindented)
        for found in itertools.chain(*in_components, _MKDOCS_BODY.finditer(text, overlapped=True)):
            for start, end in found.spans("indentation"):
                shown[start:end] = [""] * (end - start)
        # An empty thing ends a title, and what it shows goes before the next character.
        for each in reversed(self._hidden):
            if each.end > each.start:
                shown[each.start : each.end] = [each.shown] + [""] * (each.end - each.start - 1)
                places[each.start] = (each.start, each.end)
            elif each.start < len(text):
                shown[each.start] = each.shown + shown[each.start]
        self.events = list(events("".join(shown), [at for at, seen in zip(places, shown, strict=True) for _ in seen]))

    def hidden(self, start: int, end: int) -> list[Hidden]:
        """What was hidden in this span."""
        first, last = (bisect.bisect_left(self._starts, edge) for edge in (start, end))
        return [each for each in self._hidden[first:last] if each.start < each.end <= end]
