"""An app's message as the texts that a model is sent, and the way back from their translations."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gemma_keras.documents import accelerators, marked, message_parts, quoting
from gemma_keras.documents.marked import Marked, Markup
from gemma_keras.documents.syntax import PROSE, Syntax
from gemma_keras.text import codes, counts, icu, icu_plurals, plural_categories, segments
from gemma_keras.text.counts import Count, Form
from gemma_keras.text.languages import Direction
from gemma_keras.text.plural_categories import Numbers
from gemma_keras.text.segment import Checked, Problem, Segment


class Message(NamedTuple):
    """A text as its app reads it, without the escapes of its file.

    Attributes:
        form: for one of the target's plural forms, what `plural_forms` chose for it.
        given: for such a form, the source's own text of the form's origin.
    """

    text: str
    syntax: Syntax = PROSE
    form: Form | None = None
    given: str = ""

    @property
    def has_number(self) -> bool:
        """Whether the model is shown a number in place of its count."""
        return self.form is not None and self.form.sample is not None

    @property
    def origin(self) -> str:
        """For a plural form, the category of the source's form that it is made from."""
        return self.form.origin if self.form else ""


def plural_forms(
    sources: Mapping[str, str],
    syntax: Syntax,
    direction: Direction,
    *,
    wanted: Mapping[str, Numbers] | None = None,
    count: Count | None = None,
    ordinal: bool = False,
) -> dict[str, Message]:
    """From a source's forms by category, a message for each CLDR category of the target, in CLDR's order.

    A `zero` that the source's language does not need stays, since Rails, i18next and Apple show it for 0 in any
    language. `wanted` takes the place of CLDR's categories, and `count` names the placeholder of the count.
    """
    found = {}
    if wanted is None:
        wanted = plural_categories.of(direction.target_lang, ordinal=ordinal)
        if "zero" in sources and "zero" not in plural_categories.of(direction.source_lang, ordinal=ordinal):
            found["zero"] = Form(sources["zero"], "zero")
    found |= counts.forms(sources, direction.source_lang, wanted, count=count, find=syntax.find, ordinal=ordinal)
    return {name: Message(form.text, syntax, form, sources[form.origin]) for name, form in found.items()}


class Exchange:
    """A message on its way. `segments` are for the model, and `finished` makes the message of their translations."""

    def __init__(self, message: Message, direction: Direction, context: str = "", place: str = "") -> None:
        self._whole = Segment(message.text.strip(), context, place)
        self._parts = [
            part if isinstance(part, str) else _Spelling(part, direction) for part in _parts(message, direction)
        ]
        self._pieces = [
            part for part in self._parts if isinstance(part, _Spelling) and segments.has_letters(part.source)
        ]
        self.segments = [
            Segment(each.source, context, place, None, each.original, each.numbers) for each in self._pieces
        ]

    def finished(self, translations: Sequence[Checked]) -> Checked:
        """The translation, without the message's outer white space.

        It is blank if all the pieces' translations are. Otherwise a piece with a blank one stays as it is.
        """
        if translations and not any(each.text.replace("\0", "").strip() for each in translations):
            return translations[0]._replace(text="", segment=self._whole)
        done = {piece: piece.finished(each) for piece, each in zip(self._pieces, translations, strict=True)}
        text = "".join(
            part if isinstance(part, str) else done[part].text if part in done else part.text for part in self._parts
        )
        results = list(done.values())
        if len(self._parts) == len(results) == 1:
            return results[0]._replace(segment=self._whole)
        return Checked(
            text,
            "memory" if results and all(each.made_by == "memory" for each in results) else "model",
            min((each.confidence for each in results), default=1.0),
            list(dict.fromkeys(problem for each in results for problem in each.problems)),
            self._whole,
            [term for each in results for term in each.terms],
            [term for each in results for term in each.missed],
            unsure=any(each.unsure for each in results),
        )


def pairs(source: Marked, target: Marked, message: Message, direction: Direction) -> list[tuple[Marked, Marked]]:
    """A source and a person's translation, spelt as a model is sent the one and should write the other.

    `message` has the source's syntax, and its form if it is one of a plural.
    """
    if all(isinstance(piece, str) for piece in (*source, *target)):
        return _pairs(message._replace(text=message.text or marked.words(source)), marked.words(target), direction)
    speller, tags = marked.Speller(), dict[str, Markup]()
    spelt = [list(speller.pieces(text)) for text in (source, target)]
    for part, piece in zip(itertools.chain(*spelt), (*source, *target), strict=True):
        if isinstance(piece, Markup) and not piece.spelling:
            tags.setdefault(part, piece)
    first, second = map("".join, spelt)

    def with_markup(text: Marked) -> Marked:
        parts = (
            part for piece in text for part in (marked.split_at_tags(piece) if isinstance(piece, str) else [piece])
        )
        return [tags.get(part, part) if isinstance(part, str) else part for part in parts]

    found = _pairs(message._replace(text=message.text or first), second, direction)
    if found == [([first], [second])]:
        return [(source, target)]
    return [(with_markup(one), with_markup(other)) for one, other in found]


def _pairs(message: Message, translation: str, direction: Direction) -> list[tuple[Marked, Marked]]:
    if icu.find(message.text):
        return [([message.text], [translation])]
    own = [part for part in _parts(message, direction) if isinstance(part, Message)]
    if len(own) == 1:
        return [_pair(message, translation)]
    targets = message_parts.of_translation(translation.strip(), message.syntax)
    if len(own) != len(targets):
        return [([message.text], [translation])]
    return [_pair(source, target) for source, target in zip(own, targets, strict=True)]


def _pair(message: Message, translation: str) -> tuple[Marked, Marked]:
    source, syntax, form = message.text, message.syntax.of_message(message.text), message.form
    if form and len(syntax.find(translation)) < len(syntax.find(source)):
        # The translation has no count, as in "Une tasse".
        if form.sample and not (form.is_usual and message.given):
            source = form.sample.shown(source, syntax.find)
        else:
            source = message.given or source
    elif form and form.sample and form.sample.places(translation, syntax.find):
        source, translation = (form.sample.shown(text, syntax.find) for text in (source, translation))
    has_label = accelerators.label(source, syntax.accelerator).text != source
    first, second = (
        _shown(accelerators.label(text, syntax.accelerator if has_label else "").text, syntax)
        for text in (source, translation)
    )
    return first, second


def _shown(text: str, syntax: Syntax) -> Marked:
    return [quoting.shown(piece, syntax) if isinstance(piece, str) else piece for piece in syntax.marked(text)] or [""]


def _parts(message: Message, direction: Direction) -> list[str | Message]:
    """The message's texts, and as strings what stands between them."""
    text, syntax = message.text.strip(), message.syntax
    parts = message_parts.of_source(text, syntax, direction) if message.form is None else None
    if parts is None:
        return [message._replace(text=text)]
    return [
        part if isinstance(part, str) else Message(part.text, syntax, part, given or part.text) for part, given in parts
    ]


class _Spelling:
    """A text that is one segment. `source` is its spelling for the model, and `original` what the memory may have."""

    def __init__(self, message: Message, direction: Direction) -> None:
        self.text, form = message.text, message.form
        self._syntax = syntax = message.syntax.of_message(self.text)
        self._label = accelerators.label(self.text, syntax.accelerator)
        self._marked = _shown(self._label.text, syntax)
        has_codes = len(self._marked) > 1 or not isinstance(self._marked[0], str)
        self._spelt = marked.Spelt(self._marked) if has_codes else None
        self._plain = self._spelt.source if self._spelt else marked.words(self._marked)
        self._count = self._spelt_count(form.sample) if form and form.sample else None
        self._icu = icu_plurals.Expanded(self._count.shown(self._plain) if self._count else self._plain, direction)
        self.source = self._icu.source.strip()
        self.numbers = (self._count.number,) if self._count else tuple(sorted(self._icu.numbers))
        original = self.text if form is None else message.given.strip() if form.is_usual else ""
        self.original = "" if original == self.source else original

    def finished(self, checked: Checked) -> Checked:
        translation = checked.text.replace("\0", "").strip() or self.source
        if checked.is_verbatim:
            return checked._replace(text=translation)
        text, is_certain = self._icu.restored(translation)
        # A person may leave out the number, as Arabic does for two.
        if self._count and (checked.made_by == "model" or re.search(r"\d", text)):
            text, is_certain = self._count.restored(text, self._plain)
        problems = checked.problems
        if not is_certain and Problem.CODES_GUESSED not in problems:
            problems = [*problems, Problem.CODES_GUESSED]
        return checked._replace(text=self.text if text == self._plain else self._written(text), problems=problems)

    def _written(self, translation: str) -> str:
        text = self._label.restored(translation)
        pieces = self._spelt.restored(text) if self._spelt else [text]
        return quoting.written(pieces, self.text, self._syntax)

    def _spelt_count(self, count: Count) -> Count | None:
        spellings = {piece.raw: piece.spelling for piece in self._marked if not isinstance(piece, str)}
        spelt = count._replace(placeholder=spellings.get(count.placeholder, count.placeholder))
        return counts.with_number(spelt, self._plain, (count.number,), codes.find)
