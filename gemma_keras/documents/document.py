"""A file to translate. Its format goes through it twice: to list its texts, and to put their translations in."""

import collections
import contextlib
from collections.abc import Sequence

from gemma_keras.documents import formats
from gemma_keras.documents.files import InMemory
from gemma_keras.documents.filling import Filler, LanguageError
from gemma_keras.documents.saving import Decoded
from gemma_keras.file_formats import Format
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Checked, Segment


class Document:
    """A parsed file, ready to take translations.

    Attributes:
        segments: what there is to translate, in order. A text is listed once for each context that it has.
        sources: the texts of `segments`.
        left: how many entries get no translation though they are unfinished, under a plural phrase that says why.
    """

    def __init__(self, file: InMemory, form: Format, direction: Direction) -> None:
        self._file, self._form, self._direction = file, form, direction
        found: dict[Segment, Segment] = {}

        def record(segment: Segment) -> str:
            found.setdefault(segment._replace(place=""), segment)
            return segment.text

        self.left = collections.Counter[str]()
        self._rewritten(Filler(file, direction, record, self.left))
        self.segments = list(found.values())
        self.sources = [segment.text for segment in self.segments]

    def filled(self, translations: Sequence[str | Checked]) -> bytes:
        """The file with one translation for each segment. A segment whose translation is blank stays as it is.

        In .po, XLIFF and Qt files, the problems of a `Checked` translation become a note on its entry.
        """
        content, _ = self.finished(translations)
        return content

    def finished(self, translations: Sequence[str | Checked]) -> tuple[bytes, list[Checked]]:
        """The file as `filled` gives it, and each of its messages as it was written there."""
        if len(translations) != len(self.sources):
            raise ValueError(f"{self._file.name} has {len(self.sources)} texts, and got {len(translations)}.")
        checked = (Checked(each) if isinstance(each, str) else each for each in translations)
        given = {each._replace(place=""): new for each, new in zip(self.segments, checked, strict=True)}

        def checked_of(segment: Segment) -> Checked:
            return given[segment._replace(place="")]

        def translate(segment: Segment) -> str:
            return checked_of(segment).text.replace("\0", "").strip()

        fill = Filler(self._file, self._direction, translate, collections.Counter(), checked_of=checked_of)
        return self._rewritten(fill), list(fill.results.values())

    def _rewritten(self, fill: Filler) -> bytes:
        file, form = self._file, self._form
        rewrite = formats.function(form.rewrite)
        if form.binary:
            return rewrite(file.content, fill)
        decoded = Decoded(file, form)
        return decoded.as_translation(rewrite(decoded.text, fill))


def parse(
    content: bytes, name: str, direction: Direction, *, form: str | None = None, encoding: str | None = None
) -> Document:
    """The document in `content`, in the format `form` or else in that of its `name`."""
    file = InMemory(name, content, encoding)
    return Document(file, formats.choose(file, form), direction.normalised())


def check_kind(content: bytes, name: str, *, form: str | None = None, encoding: str | None = None) -> None:
    """Refuses a file of a kind that cannot be translated, without parsing it."""
    formats.choose(InMemory(name, content, encoding), form)


def check(content: bytes, name: str, *, form: str | None = None, encoding: str | None = None) -> None:
    """Refuses a file that `parse` would refuse in any direction, so that no model need be loaded first."""
    with contextlib.suppress(LanguageError):
        parse(content, name, Direction(), form=form, encoding=encoding)
