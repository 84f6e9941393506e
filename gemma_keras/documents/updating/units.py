"""What every format has in common when a translation is brought up to date."""

import abc
import collections
import hashlib
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from gemma_keras.documents import marked
from gemma_keras.documents.files import InMemory
from gemma_keras.documents.filling import Filler
from gemma_keras.documents.marked import Marked
from gemma_keras.documents.messages import Message
from gemma_keras.documents.saving import Decoded
from gemma_keras.errors import UserError
from gemma_keras.file_formats import Format
from gemma_keras.storage.sync_lock import Original, Place, Record, words_of
from gemma_keras.text.languages import Direction

TAG = re.compile(r"(</?[gx])\d+(/?>)")
NO_SOURCE = Original()
_SPACES = re.compile(r"[ \t\r\n]{2,}|[\t\r\n]")


class Unaligned(UserError):
    """The file cannot be brought up to date without a risk to what a person wrote in it."""


class Unit(NamedTuple):
    """One entry of a source, of its translation, or of both. Codes are spelt as a model sees them.

    Attributes:
        source: has no parts if only the translation has the entry.
        forms: the texts to translate: one for each plural form or sentence that the translation needs.
        translation: what the file has for those. It is empty if the file lacks the entry.
        digest: stands for the translation and its markup.
        line: where the source has it.
        is_marked: the file marks the translation as a guess, or as not yet approved.
        translates: the source that the translated file itself names for it, if any.
        is_spare: a plural form that only the target language has. It is kept, but is no memory for its source.
        is_obsolete: an entry that the file keeps only as a comment.
        is_counted: a plural form that may leave out its number, or add it.
        is_literal: a path, a colour or the like, which is copied and never translated.
        markup: how the file spells the translation, if it has codes.
        messages: the `forms` with their syntax and their counts. Without these they are prose.
    """

    key: str
    context: str
    source: Original = Original()
    forms: tuple[str, ...] = ()
    translation: tuple[str, ...] = ()
    digest: str = ""
    line: int = 0
    is_marked: bool = False
    translates: Original = Original()
    is_spare: bool = False
    is_obsolete: bool = False
    is_counted: bool = False
    is_literal: bool = False
    markup: str = ""
    place: Place | None = None
    messages: tuple[Message, ...] = ()

    def message(self, index: int) -> Message:
        return self.messages[index] if self.messages else Message(self.forms[index])

    def asking(self, messages: Iterable[Message]) -> "Unit":
        """The unit with these as the texts to translate."""
        own = tuple(messages)
        return self._replace(forms=tuple(each.text for each in own), messages=own)

    @property
    def has_text(self) -> bool:
        return any(map(str.strip, self.translation))

    @property
    def name(self) -> str:
        """What people call it."""
        return f"line {self.line}" if self.place else self.key.replace("\x04", "|").replace("\\.", ".")


class NewText(NamedTuple):
    """A unit's new translation.

    Attributes:
        texts: one for each of the unit's `forms`. None keeps the form that the file has.
        is_marked: it is to be marked as not yet approved, where the format has marks.
        is_verbatim: it comes from a file, so any sign that a format string doubles is doubled already.
        note: its problems.
        previous: the source that its last translation had.
    """

    texts: tuple[str | None, ...]
    is_marked: bool = True
    is_verbatim: bool = False
    note: str = ""
    previous: tuple[str, ...] = ()


class Updated(NamedTuple):
    """The new file, with its units. `dropped` are the notes that left it along with their entries."""

    content: bytes
    units: list[Unit]
    dropped: list[str]


class Update(abc.ABC):
    """A source and its translation. A format fills `units` in `read`, and makes the new text in `merged`.

    Attributes:
        records: the lock's, by the keys of `units`.
        has_marks: whether the format can mark a translation as not yet approved.
        has_other_work: whether the target holds something besides its units that a person may have written.
    """

    has_marks = has_other_work = False

    def __init__(
        self,
        source: InMemory,
        target: InMemory | None,
        form: Format,
        direction: Direction,
        records: Mapping[str, Record],
    ) -> None:
        self.form, self.direction, self.records = form, direction, records
        self.source_file, self.target_file = source, target or source
        self.source_text = self.decode(source)
        # An empty file, as `touch` makes, is no translation.
        self.target_text = self.decode(target) if target and target.peek().strip() else None
        self.dropped: list[str] = []
        self.units = self.read(self.target_text)

    @abc.abstractmethod
    def read(self, target: str | None) -> list[Unit]:
        """The source's units in order, and then those that only the target has."""

    @abc.abstractmethod
    def merged(self, new: Mapping[str, NewText], removed: Collection[str]) -> str:
        """The target's text with these translations, and without the `removed` keys."""

    def written(self, new: Mapping[str, NewText], removed: Collection[str]) -> Updated:
        """The new file. It is read again, so that the lock gets what the next run will see. Call this once."""
        text = self.merged(new, removed)
        units = self.units if text == self.target_text else self.read(text)
        return Updated(self.encode(text), units, self.dropped)

    def decode(self, file: InMemory) -> str:
        self._decoded = Decoded(file, self.form)
        return self._decoded.text

    def encode(self, text: str) -> bytes:
        """As the file that was decoded last, which is the target if there is one."""
        return self._decoded.as_translation(text) if self.target_text is None else self._decoded.as_it_was(text)

    def filler(self, file: InMemory) -> Filler:
        """One that changes no text."""
        return Filler(file, self.direction, lambda segment: segment.text, collections.Counter(), is_verbatim=True)


def short_hash(text: str, digits: int = 10) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:digits]


def digest_of(texts: Sequence[Marked], markup: str | None = None) -> str:
    """A hash of a translation's words, a dot, and a hash of its `markup`, which by default is all that it holds."""
    exact = "\0".join(map(as_markup, texts)) if markup is None else markup
    return f"{words_hash(texts)}.{short_hash(exact, 6)}"


def digest_of_plain(texts: Sequence[str]) -> str:
    """The same for texts with no codes, and faster."""
    exact = "\0".join(texts)
    return f"{_hash_of_words(exact)}.{short_hash(exact, 6)}"


def words_hash(texts: Iterable[Marked]) -> str:
    """Ignores the layout, and what the codes stand for."""
    words = "\0".join(
        text[0] if _is_plain(text) else TAG.sub(r"\1\2", marked.Speller().text(text))  # type: ignore[misc]
        for text in texts
    )
    return _hash_of_words(words)


def _hash_of_words(words: str) -> str:
    is_tidy = words.isprintable() and "  " not in words
    return short_hash(unicodedata.normalize("NFC", words if is_tidy else _SPACES.sub(" ", words)).strip(" "))


def has_same_words(digest: str, other: str) -> bool:
    return words_of(digest) == words_of(other)


def as_markup(text: Marked) -> str:
    """The words with the markup of their codes. A style of Word's has no markup, and is known by its link."""
    return "".join(
        piece if isinstance(piece, str) else piece.raw or (piece.link if isinstance(piece.link, str) else "")
        for piece in text
    )


def has_codes(text: Marked) -> bool:
    return any(not isinstance(piece, str) for piece in text)


def original_of(text: Marked) -> Original:
    return original_of_parts([text], as_markup(text)) if has_codes(text) else Original((marked.words(text),))


def original_of_parts(texts: Sequence[Marked], markup: str) -> Original:
    """Its `markup` is a hash of the whole, and then one of what each tag stands for, as in `0<g1>=3fa2`."""
    parts = tuple(map(spelling, texts))
    if (markup,) == parts:
        return Original(parts)
    tags = (f"{part}{tag}={code}" for part, text in enumerate(texts) for tag, code in _tags(text).items())
    return Original(parts, " ".join([short_hash(markup), *tags]))


def spelling(text: Marked, source: Original = NO_SOURCE, part: int = 0) -> str:
    """The text as a model sees it. In a translation, a code gets the number that it has in that part of `source`."""
    if not has_codes(text):
        return marked.words(text)
    free = dict(re.findall(rf" {part}(<[^>]+>)=(\w+)", source.markup))
    own, numbers = _tags(text), dict[str, str]()
    unused = itertools.filterfalse(lambda number: f"<g{number}>" in free or f"<x{number}/>" in free, itertools.count(1))
    fresh = list(itertools.islice(unused, len(own)))
    # Two links may have changed places, and only their addresses show it. Codes that differ go by their order.
    for must_be_equal in (True, False):
        for tag, code in own.items():
            fitting = (other for other in free if other[1] == tag[1] and (free[other] == code or not must_be_equal))
            if tag not in numbers and (other := next(fitting, None)):
                numbers[tag] = other.strip("</gx>")
                del free[other]
    for tag in own:
        numbers[tag] = numbers.get(tag) or str(fresh.pop(0))

    def renumbered(found: re.Match[str]) -> str:
        number = numbers.get(found[0].replace("</", "<"))
        return f"{found[1]}{number}{found[2]}" if number else found[0]

    return TAG.sub(renumbered, marked.Spelt(text).source)


def translated_source(source: Original, record: Record | None, digest: str) -> Original:
    """The source that a translation was made from: the lock's, unless a person has since rewritten it for this one."""
    is_older = record is not None and (not source.parts or has_same_words(digest, record.digest))
    return record.source if record and is_older else source


def _tags(text: Marked) -> dict[str, str]:
    found = marked.Spelt(text).tags() if has_codes(text) else {}
    return {tag: short_hash(as_markup(halves), 4) for tag, halves in found.items()}


def restored(translation: str, source: Marked) -> Marked:
    return marked.Spelt(source).restored(translation) if has_codes(source) else [translation]


def numbered(keys: Iterable[str]) -> list[str]:
    """The keys, with a number after each that has come before."""
    seen, found = collections.Counter[str](), []
    for key in keys:
        seen[key] += 1
        found.append(key if seen[key] == 1 else f"{key}#{seen[key]}")
    return found


def _is_plain(text: Marked) -> bool:
    return len(text) == 1 and isinstance(text[0], str)
