"""What a format is handed in order to write a translated file."""

import collections
import dataclasses
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import AnyStr

from gemma_keras.documents import limits, marked
from gemma_keras.documents.files import File
from gemma_keras.documents.marked import Marked
from gemma_keras.documents.messages import Exchange, Message
from gemma_keras.documents.syntax import PROSE, Syntax
from gemma_keras.errors import UserError
from gemma_keras.text import languages, segments
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Checked, Problem, Segment

# The author of our notes in a file.
AUTHOR = "gemma-keras"
_PLAIN = Message("")


class LanguageError(UserError):
    """A sound file in other languages than those asked for."""


def other_source(cause: str, source: str) -> LanguageError:
    return LanguageError(
        f"{cause} Pass --source_lang={source}.",
        without_flags=f"{cause} Choose a direction from {source}, or mend the language that the file names.",
    )


@dataclasses.dataclass(frozen=True)
class Filler:
    """Translates the texts of `file`. White space around a text stays, and so does a text with no words.

    Attributes:
        left: the format counts here, by reason, the entries that it leaves as they are.
        line: where the texts stand, or 0 if that is not known.
        checked_of: who made a segment's translation, and what is wrong with it.
        results: each message's translation as it was written, by its source, its context and its segments.
        problems: those of the entry's texts so far, for a format that has notes.
        trace: puts marks around a passage of a document with no keys. See `traced`.
        is_verbatim: `translate` takes and gives whole messages as a file has them, and not their spelling for a model.
    """

    file: File
    direction: Direction
    translate: Callable[[Segment], str]
    left: collections.Counter[str]
    line: int = 0
    context: str = ""
    checked_of: Callable[[Segment], Checked] = lambda segment: Checked(segment.text)
    results: dict[Hashable, Checked] = dataclasses.field(default_factory=dict)
    problems: list[Problem] = dataclasses.field(default_factory=list)
    trace: Callable[[str, Marked, Sequence[Marked]], str] | None = None
    is_verbatim: bool = False

    def at(self, line: int, context: str = "") -> "Filler":
        """The filler for the texts of one entry."""
        return dataclasses.replace(self, line=line, context=context, problems=[])

    def text(self, source: str, syntax: Syntax = PROSE) -> str:
        return self.message(Message(source, syntax))

    def message(self, message: Message) -> str:
        source = message.text
        place = f"{self.file.name}:{self.line}" if self.line else self.file.name
        if len(source) > limits.SEGMENT_CHARACTERS:
            raise limits.segment_too_long(place)
        if self.is_verbatim:
            whole = Segment(source.strip(), self.context, place)
            return source.replace(whole.text, self.translate(whole), 1) if segments.has_letters(source) else source
        exchange = Exchange(message, self.direction, self.context, place)
        if not exchange.segments:
            return source
        translations = [self.checked_of(each)._replace(text=self.translate(each)) for each in exchange.segments]
        result = exchange.finished(translations)
        self.results.setdefault((source.strip(), self.context, *(each.text for each in exchange.segments)), result)
        self.problems.extend(result.problems)
        return source.replace(source.strip(), result.text or source.strip(), 1)

    def marked(self, text: Marked, message: Message = _PLAIN) -> Marked:
        """The translation, or `text` itself if that is the same. A `message` with no text gives only the syntax."""
        spelt = marked.Spelt(text)
        translation = self.message(message._replace(text=message.text or spelt.source))
        return text if translation == spelt.source else spelt.restored(translation)

    def in_parts(self, text: Marked) -> list[tuple[slice, Marked]]:
        """The parts of running text that change, each with its translation."""
        changes = []
        for core in marked.cores(text):
            part = marked.tidied(text[core])
            translation = self.marked(part)
            if translation is not part:
                changes.append((core, marked.tidied(translation)))
        return changes

    def traced(self, markup: str, whole: Marked, texts: Sequence[Marked] | None = None) -> str:
        """The `markup` of a passage, such as a paragraph, which `trace` may mark so that its place can be found.

        `whole` is the passage before it was translated, and `texts` what there was to translate in it. By default
        those are the parts that `in_parts` translates.
        """
        if self.trace is None:
            return markup
        if texts is not None:
            return self.trace(markup, whole, texts)
        texts = [marked.tidied(whole[core]) for core in marked.cores(whole)]
        inner = markup.strip()
        return markup.replace(inner, self.trace(inner, whole, texts), 1) if texts else markup

    def relabels(self, source: str | None, target: str | None, *, translated: bool) -> bool:
        """Whether a bilingual file that names these languages needs its target language changed to ours.

        A file that is already partly `translated` into another language is refused, since it would then hold two.
        """
        name, (source_lang, target_lang) = self.file.name, self.direction
        if source and languages.parse(source) and not _is_form_of(source, source_lang):
            raise other_source(f"{name} has {source} as its source, and not {source_lang}.", source)
        if not target or not languages.parse(target):
            return True
        serves = languages.fit(target, target_lang) > 0 and languages.script(target) == languages.script(target_lang)
        if translated and not serves:
            cause = f"{name} holds translations into {target}, so it cannot be filled with {target_lang}."
            raise LanguageError(
                f"{cause} Pass --target_lang={target}, or start from a file with no translations.",
                without_flags=f"{cause} Choose a direction into {target}, or start from a file with no translations.",
            )
        return not serves


def note_on(problems: Iterable[Problem]) -> str:
    """The text of a note that names these problems. Empty if there are none."""
    return "; ".join(problem.note for problem in dict.fromkeys(problems))


def _is_form_of(label: str, language: str) -> bool:
    return languages.primary(languages.normalise(label)) == languages.primary(language)


def spliced(text: AnyStr, edits: Iterable[tuple[int, int, AnyStr]]) -> AnyStr:
    """The text with each span from a start to an end replaced."""
    parts: list[AnyStr] = []
    done = 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
        parts += [text[done:start], replacement]
        done = end
    parts.append(text[done:])
    return text[:0].join(parts)


def written(text: Marked, escape: Callable[[str], str]) -> str:
    """The text as markup: its words escaped, and its codes as they were."""
    return "".join(escape(piece) if isinstance(piece, str) else piece.raw for piece in text)


def unwrapped(text: str) -> str:
    """The text with a space for each line break and the white space around it."""
    return re.sub(r"(?<![ \t])[ \t]*+[\n\r][ \t\n\r]*", " ", text)
