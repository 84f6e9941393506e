"""A file to translate. Its format goes through it twice: to list its texts, and to put their translations in."""

import collections
import contextlib
import re
from collections.abc import Sequence

from gemma_keras import plaintext
from gemma_keras.documents import formats
from gemma_keras.documents.files import InMemory
from gemma_keras.documents.filling import Filler, LanguageError, spliced
from gemma_keras.file_formats import Format
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Checked, Problem, Segment


class Document:
    """A parsed file, ready to take translations.

    Attributes:
        segments: what there is to translate, in order. A text is listed once for each context that it has.
        sources: the texts of `segments`.
        left: how many entries get no translation though they are unfinished, under a plural phrase that says why.
    """

    def __init__(self, file: InMemory, form: Format, direction: Direction) -> None:
        self._file, self._form, self._direction = file, form, direction
        found: dict[tuple[str, str], Segment] = {}

        def record(segment: Segment) -> str:
            found.setdefault((segment.text, segment.context), segment)
            return segment.text

        self.left = collections.Counter[str]()
        self._rewritten(Filler(file, direction, record, self.left))
        self.segments = list(found.values())
        self.sources = [segment.text for segment in self.segments]

    def filled(self, translations: Sequence[str | Checked]) -> bytes:
        """The file with one translation for each segment. A segment whose translation is blank stays as it is.

        In .po, XLIFF and Qt files, the problems of a `Checked` translation become a note on its entry.
        """
        if len(translations) != len(self.sources):
            raise ValueError(f"{self._file.name} has {len(self.sources)} texts, and got {len(translations)}.")
        checked = (Checked(each) if isinstance(each, str) else each for each in translations)
        given = {(each.text, each.context): new for each, new in zip(self.segments, checked, strict=True)}

        def translate(segment: Segment) -> str:
            return given[segment.text, segment.context].text.replace("\0", "").strip() or segment.text

        def problems_of(segment: Segment) -> Sequence[Problem]:
            return given[segment.text, segment.context].problems

        fill = Filler(self._file, self._direction, translate, collections.Counter(), problems_of=problems_of)
        return self._rewritten(fill)

    def _rewritten(self, fill: Filler) -> bytes:
        """A file keeps its line ends, and its encoding if it has a byte-order mark. Any other becomes UTF-8."""
        file, form = self._file, self._form
        rewrite = formats.function(form.rewrite)
        if form.binary:
            return rewrite(file.content, fill)
        text = "".join(file.text(form.declaration))
        line_ends = set(re.findall(r"\r\n|\r|\n", text))
        line_end = line_ends.pop() if len(line_ends) == 1 else "\n"
        text = rewrite(text.replace(line_end, "\n"), fill).replace("\n", line_end)
        with_mark = plaintext.marked_encoding(file.content)
        declared = re.search(form.declaration, text) if form.declaration and with_mark in (None, "utf-8") else None
        if declared and declared[1].lower() not in ("utf-8", "utf8"):
            text = spliced(text, [(*declared.span(1), "UTF-8")])
        return ("\ufeff" + text).encode(with_mark) if with_mark else text.encode()


def parse(
    content: bytes, name: str, direction: Direction, *, form: str | None = None, encoding: str | None = None
) -> Document:
    """The document in `content`, in the format `form` or else in that of its `name`."""
    file = InMemory(name, content, encoding)
    return Document(file, formats.choose(file, form), direction.normalised())


def check(content: bytes, name: str, *, form: str | None = None, encoding: str | None = None) -> None:
    """Refuses a file that `parse` would refuse in any direction, so that no model need be loaded first."""
    with contextlib.suppress(LanguageError):
        parse(content, name, Direction(), form=form, encoding=encoding)
