"""What a reader is asked for, and its account of what it chose and left out."""

import collections
import itertools
import logging
import unicodedata
from collections.abc import Iterable, Iterator

from gemma_keras.config import DataConfig
from gemma_keras.corpus.pairs import Pair, make_pair
from gemma_keras.errors import UserError
from gemma_keras.text import languages

logger = logging.getLogger(__name__)


class MismatchError(UserError):
    """A sound file that holds no pairs of the kind asked for. In a folder or an archive it is passed over."""


class Reading:
    """One pass over the data: the languages and flags that it is for, and its notes and counts."""

    def __init__(self, config: DataConfig, direction: languages.Direction) -> None:
        self.config = config
        self.source_lang, self.target_lang = map(languages.normalise, direction)
        self.column_flags = [flag for flag in (config.source_column, config.target_column) if flag]
        self.notes: dict[str, list[str]] = {}
        self.segments_with_codes = 0
        self.left_out: collections.Counter[str] = collections.Counter()
        self._first_left_out: dict[str, str] = {}
        self._other_languages: dict[str, None] = {}

    def pair(self, source: str, target: str, origin: str, reverse: bool = False) -> Pair:
        """A translation pair. White space around a segment comes from the file's layout, and is not text."""
        if reverse:
            source, target = target, source
        return make_pair((source.strip(), target.strip(), self.source_lang, self.target_lang, False, origin))

    def note(self, name: str, fact: str, *, warn: bool = False) -> None:
        """Records how the input `name` was read. A guess that could be wrong is also a warning."""
        facts = self.notes.setdefault(name, [])
        if fact not in facts:
            facts.append(fact)
            if warn:
                logger.warning("%s", printable(f"{name}: {fact}"))

    def leave_out(self, what: str, origin: str, in_languages: Iterable[str | None] = ()) -> None:
        """Counts something that is not a pair. `what` is a plural, such as `fuzzy entries`."""
        self.left_out[what] += 1
        self._first_left_out.setdefault(what, origin)
        self._other_languages.update(dict.fromkeys(filter(None, in_languages)))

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

    def is_reversed(self, first: str | None, second: str | None) -> bool | None:
        """Whether sides in these languages must be exchanged; None if they are not the ones asked for.

        A side of unknown language is taken to be whichever is needed.
        """

        def score(source: str | None, target: str | None) -> int:
            return (languages.fit(source, self.source_lang) if source else 1) * (
                languages.fit(target, self.target_lang) if target else 1
            )

        forward, backward = score(first, second), score(second, first)
        return backward > forward if forward or backward else None

    def missing_language(self, name: str, present: Iterable[str | None]) -> MismatchError:
        return MismatchError(
            f"{name} has no {self.source_lang} to {self.target_lang} pairs. "
            f"Languages present: {listing(filter(None, present))}. Choose two with --source_lang and --target_lang."
        )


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
