"""What a reader is asked for, and its account of what it chose and left out."""

import collections
import copy
import itertools
import logging
import math
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from gemma_keras.config import DataConfig
from gemma_keras.corpus.pairs import Pair, make_pair
from gemma_keras.documents.files import MismatchError
from gemma_keras.errors import UserError
from gemma_keras.text import languages
from gemma_keras.text.languages import Direction

logger = logging.getLogger(__name__)
_STALE = "targets marked as stale or unconfirmed"


class Use(NamedTuple):
    """A direction that two sides feed. With `reverse`, the second side is its source."""

    direction: Direction
    reverse: bool

    @property
    def languages(self) -> tuple[str, str]:
        """The languages of the first side and of the second."""
        source_lang, target_lang = self.direction
        return (target_lang, source_lang) if self.reverse else (source_lang, target_lang)


class Reading:
    """One pass over the data: the directions and flags that it is for, and its notes and counts.

    `source_lang` and `target_lang` are those of the first direction.
    """

    def __init__(self, config: DataConfig, *directions: Direction, warns: bool = True) -> None:
        self.config, self._warns = config, warns
        self.column_flags = [flag for flag in (config.source_column, config.target_column) if flag]
        self.notes: dict[str, list[str]] = {}
        self.segments_with_codes = 0
        self.left_out: collections.Counter[str] = collections.Counter()
        self._first_left_out: dict[str, str] = {}
        self._other_languages: dict[str, None] = {}
        self._keeps_stale = False
        self._aim(directions)

    @property
    def has_old_rules(self) -> bool:
        """Whether to read as format versions 1 and 2 did, because a run of theirs is resuming and needs its pairs.

        They knew no splits by name, and read drafts, keys, our own suggestions and a prepared set's other directions.
        """
        return self.config.format_version < 3

    def _aim(self, directions: Sequence[Direction]) -> None:
        self.directions = tuple(direction.normalised() for direction in directions)
        self.source_lang, self.target_lang = self.directions[0]
        self._uses: dict[tuple[str | None, str | None], list[Use]] = {}

    def toward(self, *directions: Direction) -> "Reading":
        """The same pass, with the same notes and counts, for some of its directions."""
        narrower = copy.copy(self)
        narrower._aim(directions)
        return narrower

    def wants(self, label: str) -> bool:
        """Whether a label names a language of any direction."""
        return any(languages.fit(label, language) for direction in self.directions for language in direction)

    def uses(self, first: str | None, second: str | None, origin: str) -> list[Use]:
        """The directions that sides in these languages feed. None is for a side that does not name its language."""
        if (first, second) not in self._uses:
            self._uses[first, second] = self._fitting(*self._completed(first, second, origin))
        return self._uses[first, second]

    def pairs(self, first: str, second: str, origin: str, uses: Iterable[Use], context: str = "") -> list[Pair]:
        """A pair for each use. White space around a segment comes from the file's layout, and is not text."""
        forward = first.strip(), second.strip()
        backward = forward[::-1]
        return [
            make_pair((*(backward if reverse else forward), *direction, False, origin, context))
            for direction, reverse in uses
        ]

    def capped(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        """The first --max_pairs of each direction. Nothing is read past the last of them."""
        most = self.config.max_pairs
        if most is None or len(self.directions) == 1:
            yield from itertools.islice(pairs, most)
            return
        counts = collections.Counter[Direction]()
        for pair in pairs:
            direction = pair.direction
            counts[direction] += 1
            if counts[direction] <= most:
                yield pair
            if counts[direction] == most and all(counts[each] >= most for each in self.directions):
                return

    def note(self, name: str, fact: str, *, warn: bool = False) -> None:
        """Records how the input `name` was read. A guess that could be wrong is also a warning."""
        facts = self.notes.setdefault(name, [])
        if fact not in facts:
            facts.append(fact)
            if warn and self._warns:
                logger.warning("%s", printable(f"{name}: {fact}"))

    def leave_out(self, what: str, origin: str, in_languages: Iterable[str | None] = ()) -> None:
        """Counts something that is not a pair. `what` is a plural, such as `fuzzy entries`."""
        self.left_out[what] += 1
        self._first_left_out.setdefault(what, origin)
        self._other_languages.update(dict.fromkeys(filter(None, in_languages)))

    def drops_stale(self, origin: str) -> bool:
        """Whether a target that its file marks as stale is left out. If so, it is counted."""
        if not self._keeps_stale:
            self.leave_out(_STALE, origin)
        return not self._keeps_stale

    def unless_all_stale(self, name: str, read: Callable[["Reading"], Iterator[Pair]]) -> Iterator[Pair]:
        """The pairs of `read`. Some tools never clear the mark, so a file with only stale targets is read again."""
        before, places = self.left_out.copy(), dict(self._first_left_out)
        pairs = read(self)
        if first := next(pairs, None):
            yield first
            yield from pairs
        elif self.left_out[_STALE] > before[_STALE]:
            self.left_out &= before
            self._first_left_out.clear()
            self._first_left_out.update(places)
            self.note(name, "every target is marked as stale or unconfirmed, so all are kept; check them", warn=True)
            self._keeps_stale = True
            try:
                yield from read(self)
            finally:
                self._keeps_stale = False

    def in_our_languages(self, name: str, pairs: Iterator[Pair]) -> Iterator[Pair]:
        """`pairs`, or an error that lists the languages of the input `name` if all it holds is in others."""
        self._other_languages.clear()
        first = list(itertools.islice(pairs, 1))
        if not first and self._other_languages:
            raise self.missing_language(name, self._other_languages)
        return itertools.chain(first, pairs)

    def left_out_lines(self) -> list[str]:
        return [
            printable(f"{what}: {count:,} (first: {self._first_left_out[what]})")
            for what, count in self.left_out.items()
        ]

    def no_pairs(self, name: str) -> MismatchError:
        left_out = "".join(f" Left out {line}." for line in self.left_out_lines())
        return MismatchError(f"{name} holds no pairs.{left_out or ' It is empty, or has only a header.'}")

    def missing_language(self, name: str, present: Iterable[str | None]) -> MismatchError:
        wanted = " or ".join(f"{source} to {target}" for source, target in self.directions)
        return MismatchError(
            f"{name} has no {wanted} pairs. "
            f"Languages present: {listing(filter(None, present))}. Choose two with --source_lang and --target_lang."
        )

    def _fitting(self, first: str | None, second: str | None) -> list[Use]:
        """The directions that fit best, forward and in reverse. `en` and `fr-CA` feed en:fr-CA, and not en:fr too."""

        def score(direction: Direction, *sides: str | None) -> int:
            return math.prod(
                languages.fit(side, own) if side else 1 for side, own in zip(sides, direction, strict=True)
            )

        scores = {}
        for direction in self.directions:
            forward, backward = score(direction, first, second), score(direction, second, first)
            scores[Use(direction, backward > forward)] = max(forward, backward)
        best = {False: 0, True: 0}
        for use, value in scores.items():
            best[use.reverse] = max(best[use.reverse], value)
        return [use for use, value in scores.items() if value == best[use.reverse] > 0]

    def _completed(self, first: str | None, second: str | None, origin: str) -> tuple[str | None, str | None]:
        """The sides' languages. With several directions, a side that names none gets the only one that fits."""
        if len(self.directions) == 1 or (first and second):
            return first, second
        choices = [
            use.languages for direction in self.directions for use in self.toward(direction)._fitting(first, second)
        ]
        # The source of a catalogue is English unless it says otherwise.
        choices = [(one, other) for one, other in choices if second and languages.primary(one) == "en"] or choices
        if len(set(map(frozenset, choices))) > 1:
            raise UserError(
                f"{origin} does not name both of its languages, so it could be any of "
                f"{languages.spell_directions(self.directions)}. Name them in its header, or in aligned files' names."
            )
        fitting_first, fitting_second = choices[0] if choices else (None, None)
        return first or fitting_first, second or fitting_second


def listing(names: Iterable[object], most: int = 40) -> str:
    """Names from a user's file, fit for a message."""
    distinct = list(dict.fromkeys(printable(str(name), 60) for name in names))
    more = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return (", ".join(distinct[:most]) or "none") + more


def printable(text: str, width: int | None = None) -> str:
    """`text` on one line, with what a terminal would obey spelled as escapes."""
    if width is not None and len(text) > width:
        text = text[: width - 1] + "…"
    return text if text.isprintable() else "".join(map(_visible, text))


def _visible(character: str) -> str:
    # The joiners are part of Persian and Indic spelling, and of emoji.
    harmless = character.isprintable() or character in "\u200c\u200d" or unicodedata.category(character) == "Zs"
    return character if harmless else character.encode("unicode_escape").decode()
