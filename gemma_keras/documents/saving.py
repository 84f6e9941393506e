"""A file's text with plain line ends, and the way back to bytes."""

import contextlib
import re

from gemma_keras import plaintext
from gemma_keras.documents.files import InMemory
from gemma_keras.documents.filling import spliced
from gemma_keras.file_formats import UTF8_OR_LATIN1, Format


class Decoded:
    """In `text`, lines end with LF, unless the file mixes its line ends."""

    def __init__(self, file: InMemory, form: Format) -> None:
        self._file, self._declaration = file, form.declaration
        text = "".join(file.text(form.declaration))
        line_ends = set(re.findall(r"\r\n|\r|\n", text)) if "\r" in text else set()
        self._line_end = line_ends.pop() if len(line_ends) == 1 else "\n"
        self.text = text.replace(self._line_end, "\n")

    def as_translation(self, text: str) -> bytes:
        """A new file made from this one. It keeps a code page only where escapes spell the other characters."""
        return self.as_it_was(text) if self._declaration == UTF8_OR_LATIN1 else self.as_unicode(text)

    def as_unicode(self, text: str) -> bytes:
        """With the file's line ends, and its encoding if it has a byte-order mark. Any other becomes UTF-8."""
        text = text.replace("\n", self._line_end)
        with_mark = plaintext.marked_encoding(self._file.content)
        declared = re.search(self._declaration, text) if self._declaration and with_mark in (None, "utf-8") else None
        if declared and declared[1].lower() not in ("utf-8", "utf8"):
            text = spliced(text, [(*declared.span(1), "UTF-8")])
        return ("\ufeff" + text).encode(with_mark) if with_mark else text.encode()

    def as_it_was(self, text: str) -> bytes:
        """The same, but a code page stays too, if it can spell the text."""
        if text == self.text:
            return self._file.content
        code_page = self._file.named_encoding(self._declaration)
        is_declared = self._declared(text) == self._declared(self.text)
        if code_page and is_declared and not plaintext.marked_encoding(self._file.content):
            with contextlib.suppress(UnicodeEncodeError):
                return text.replace("\n", self._line_end).encode(code_page)
        return self.as_unicode(text)

    def _declared(self, text: str) -> str | None:
        found = re.search(self._declaration, text) if self._declaration else None
        return found[1] if found else None
