"""A memory with people's corrections in front of it."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gemma_keras.documents import html_pairs
from gemma_keras.errors import UserError
from gemma_keras.inference.checking import has_codes_of
from gemma_keras.text import segments
from gemma_keras.text.languages import Direction
from gemma_keras.text.memory import ExactMatch, Match, Memory


class _Entries(NamedTuple):
    """What one correction puts in the memory.

    Attributes:
        exact: itself and, if it has HTML tags, its texts as a document's are spelt for the model.
        similar: its sentences. They are paired by their order alone, which is too unsure for an exact match.
    """

    exact: list[tuple[str, str]]
    similar: list[tuple[str, str]]


class CorrectedMemory(Memory):
    """The corrections have an index of their own, so that of a large memory is never rebuilt."""

    def __init__(self, base: Memory, direction: Direction) -> None:
        self._base, self._direction = base, direction
        self._entries: dict[tuple[str, str], _Entries] = {}
        self._corrected, self._similar = Memory(), Memory()

    def correct(self, pairs: Sequence[tuple[str, str]]) -> None:
        """Takes all the corrections, oldest first. Other threads see the old ones until the new ones are ready."""
        if list(pairs) == list(self._entries):
            return
        entries = {pair: self._entries.get(pair) or self._entries_for(*pair) for pair in pairs}
        exact = dict(pair for each in entries.values() for pair in each.exact)
        similar = Memory((dict(pair for each in entries.values() for pair in each.similar) | exact).items())
        similar.matches("", 1)  # This builds its index.
        self._entries, self._corrected, self._similar = entries, Memory(exact.items()), similar

    def __len__(self) -> int:
        return len(self._base) + len(self._corrected)

    def entries(self) -> Iterator[tuple[str, str, str]]:
        return itertools.chain(self._base.entries(), self._corrected.entries())

    def exact(self, source: str, context: str = "") -> ExactMatch | None:
        return self._corrected.exact(source) or self._line_by_line(source) or self._base.exact(source, context)

    def matches(self, source: str, count: int, context: str = "", *, but_itself: bool = False) -> list[Match]:
        found = self._similar.matches(source, count, but_itself=but_itself)
        others = self._base.matches(source, count, context, but_itself=but_itself)
        found += [match for match in others if not self._similar.exact(match.source)]
        return sorted(found, key=lambda match: -match.similarity)[:count]

    def _line_by_line(self, source: str) -> ExactMatch | None:
        """A file's message may have several lines, and their corrections are kept one by one."""
        lines = []
        for line in source.strip().split("\n"):
            found = self._corrected.exact(line)
            if line.strip() and not found:
                return None
            lines.append(line.replace(line.strip(), found.target, 1) if found else line)
        return ExactMatch("\n".join(lines), disputed=False) if len(lines) > 1 else None

    def _entries_for(self, source: str, target: str) -> _Entries:
        spelt = []
        if "<" in source or "&" in source:
            with contextlib.suppress(UserError):  # It was sent as plain text, and need not be valid HTML.
                spelt = html_pairs.aligned(source, target, self._direction)
        usable = [pair for pair in spelt if has_codes_of(*pair, self._direction.target_lang)]
        return _Entries([*usable, (source, target)], segments.aligned(source, target, self._direction, 0))
