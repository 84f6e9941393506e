"""The unit of translating: a `Segment` goes in, and a `Checked` translation comes out."""

import enum
from collections.abc import Sequence
from typing import Literal, NamedTuple

from gemma_keras.text.glossary import Term


class Segment(NamedTuple):
    """A text to translate.

    Attributes:
        context: what tells it from equal texts, such as its `msgctxt` or its key.
        place: where it stands, such as `fr.po:12`, for messages.
        match: an earlier source and its translation, which a model that takes matches is shown as its best one.
        original: the message as its file has it, if `text` spells that another way. The memory is asked for it first.
        numbers: those in `text` that stand for a plural's count, and must come back in digits.
    """

    text: str
    context: str = ""
    place: str = ""
    match: tuple[str, str] | None = None
    original: str = ""
    numbers: tuple[str, ...] = ()


class Problem(enum.StrEnum):
    """Why a translation needs a look. Each is also a plain string, such as "cut_off"."""

    EMPTY = enum.auto()
    LOOPING = enum.auto()
    TOO_SHORT = enum.auto()
    RAN_ON = enum.auto()
    CUT_OFF = enum.auto()
    CODES_GUESSED = enum.auto()
    MISSED_TERMS = enum.auto()
    TOO_LONG = enum.auto()
    DISPUTED = enum.auto()
    REPEATED = enum.auto()
    COPIED = enum.auto()
    ONLY_TAGS = enum.auto()
    BROKEN_CHARACTER = enum.auto()
    ALTERED_IDENTIFIER = enum.auto()
    CHANGED_NUMBER = enum.auto()
    UNBALANCED = enum.auto()

    def __repr__(self) -> str:
        return repr(self.value)

    @property
    def note(self) -> str:
        """A short phrase about one segment, for a comment in a file or a cell of the review list."""
        return _WORDINGS[self].note

    @property
    def description(self) -> str:
        """Completes "3 of 20 lines ..."."""
        return _WORDINGS[self].description


class _Wording(NamedTuple):
    note: str
    description: str


_WORDINGS = {
    Problem.EMPTY: _Wording("empty translation", "got an empty translation"),
    Problem.LOOPING: _Wording("repeats itself over and over", "repeat themselves, also with a stricter search"),
    Problem.TOO_SHORT: _Wording(
        "far shorter than the source", "are far shorter than their source, also with a stricter search"
    ),
    Problem.RAN_ON: _Wording("runs on into another line", "run on into a line that their source does not have"),
    Problem.CUT_OFF: _Wording("cut off", "hit the length cap and are cut off; raise --max_new_tokens"),
    Problem.CODES_GUESSED: _Wording(
        "tags or placeholders placed by a guess",
        "had tags or placeholders added or removed, since the model could not get them right; check them",
    ),
    Problem.MISSED_TERMS: _Wording("misses a glossary term", "miss a term of the glossary"),
    Problem.TOO_LONG: _Wording(
        "a sentence too long for the model",
        "hold a sentence that is too long for the model; check them",
    ),
    Problem.DISPUTED: _Wording(
        "the memory has other translations",
        "have several translations in the memory, and got the commonest; check them",
    ),
    Problem.REPEATED: _Wording("repeats a phrase", "repeat a phrase or a sentence, which their source does not"),
    Problem.COPIED: _Wording("a copy of the source", "are a copy of their source"),
    Problem.ONLY_TAGS: _Wording("only tags or placeholders", "hold only tags or placeholders, and no words"),
    Problem.BROKEN_CHARACTER: _Wording("a broken character (U+FFFD)", "hold a broken character (U+FFFD)"),
    Problem.ALTERED_IDENTIFIER: _Wording(
        "an identifier or file name altered", "alter or drop an identifier or a file name"
    ),
    Problem.CHANGED_NUMBER: _Wording("a number changed", "change or drop a number"),
    Problem.UNBALANCED: _Wording("an unbalanced quote or bracket", "have a quote or a bracket that lacks its partner"),
}


class Checked(NamedTuple):
    """A translation, with who made it and what is wrong with it.

    Attributes:
        made_by: "memory" if all of it came from exact matches, and "person" for a translation that a file already had.
        confidence: the model's mean probability for four characters of what it wrote. 1 if it wrote none.
        segment: what was translated.
        terms: the glossary's terms in the source.
        missed: those of them that the translation does not obey.
        alternatives: other translations that are no worse, if any were asked for.
        unsure: whether the confidence is under what counts as low for this model.
        is_verbatim: it is the memory's translation of the segment's `original`, and goes into the file as it is.
    """

    text: str
    made_by: Literal["model", "memory", "person"] = "model"
    confidence: float = 1.0
    problems: Sequence[Problem] = ()
    segment: Segment = Segment("")
    terms: Sequence[Term] = ()
    missed: Sequence[Term] = ()
    alternatives: Sequence[str] = ()
    unsure: bool = False
    is_verbatim: bool = False

    @property
    def needs_a_look(self) -> bool:
        return bool(self.problems) or self.unsure
