"""ICU plurals and selects, such as `{count, plural, one {# file} other {# files}}`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_HEAD = re.compile(r"\{\s*(\w+)\s*,\s*(plural|selectordinal|select)\s*,(?:\s*offset:\s*(\d{1,9}))?")
_SELECTOR = re.compile(r"\s*(=?[\w-]+)\s*\{")
_BRACE = re.compile(r"[{}]")
_END = re.compile(r"\s*\}")
_DEEPEST = 20

Span = tuple[int, int]


class Choice(NamedTuple):
    """A plural or a select. Its `branches` are text to translate, and all the rest of its `span` is its skeleton."""

    span: Span
    variable: str
    kind: str
    branches: list[Span]
    selectors: Sequence[re.Match[str]] = ()
    """What stands before each branch, with its name as the group."""
    offset: int = 0

    @property
    def counts(self) -> bool:
        return self.kind != "select"


def find(text: str) -> list[Choice]:
    """The outermost choices that are well formed."""
    choices: list[Choice] = []
    position = 0
    while head := _HEAD.search(text, position):
        position, branches, selectors = head.end(), [], []
        while (selector := _SELECTOR.match(text, position)) and (closing := _closing(text, selector.end())):
            branches.append((selector.end(), closing))
            selectors.append(selector)
            position = closing + 1
        if branches and (end := _END.match(text, position)):
            choices.append(Choice((head.start(), end.end()), head[1], head[2], branches, selectors, int(head[3] or 0)))
            position = end.end()
    return choices


def skeleton(text: str, counts: bool = False) -> list[Span]:
    """The parts of the text's choices that lie between their branches, at any depth, and a plural's `#` signs."""
    spans, position = [], 0
    for choice in [*find(text), Choice((len(text), len(text)), "", "select", [])]:
        start, end = choice.span
        if counts:
            spans += [(place, place + 1) for place in range(position, start) if text[place] == "#"]
        for first, last in choice.branches:
            inner = skeleton(text[first:last], counts or choice.counts)
            spans += [(start, first), *((first + left, first + right) for left, right in inner)]
            start = last
        if start < end:
            spans.append((start, end))
        position = end
    return spans


def _closing(text: str, start: int) -> int | None:
    """Where the brace that was opened just before `start` closes."""
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth in (0, _DEEPEST):
            return None if depth else brace.start()
    return None
