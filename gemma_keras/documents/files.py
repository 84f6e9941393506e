"""A file as text and lines, wherever its bytes come from."""

import abc
import dataclasses
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from gemma_keras import plaintext
from gemma_keras.documents import limits
from gemma_keras.errors import UserError
from gemma_keras.file_formats import UTF8_OR_LATIN1

READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)


class MismatchError(UserError):
    """A sound file that is not of the kind asked for. In a folder or an archive it is passed over."""


class File(abc.ABC):
    """A file that can be read any number of times. `encoding` is the value of `--encoding`.

    A `declaration` is a pattern whose group finds the encoding that the file itself names.
    """

    name: str
    encoding: str | None

    @abc.abstractmethod
    def chunks(self, size: int | None = None) -> Iterator[bytes]:
        """The content, at most `size` bytes at a time."""

    def head(self, size: int = 2**16) -> bytes:
        return next(self.chunks(size), b"")

    def peek(self) -> str:
        """The start of the file, decoded well enough to tell its format."""
        head = self.head()
        return head.decode(plaintext.choose_encoding(head, self.encoding), "replace").lstrip("\ufeff")

    def text(self, declaration: str | None = None) -> Iterator[str]:
        """The text in chunks."""
        return plaintext.read_text(self.chunks(), self.name, self.named_encoding(declaration))

    def whole_text(self, declaration: str | None = None) -> str:
        """The text of a file that is one record, and so has the limit of one."""
        parts, size = [], 0
        for part in self.text(declaration):
            parts.append(part)
            size += len(part)
            if size > limits.RECORD_CHARACTERS:
                raise limits.record_too_long(self.name)
        return "".join(parts)

    def lines(self, declaration: str | None = None) -> Iterator[str]:
        return plaintext.read_lines(
            self.chunks(), self.name, self.named_encoding(declaration), limits.RECORD_CHARACTERS
        )

    def named_encoding(self, declaration: str | None) -> str | None:
        """The encoding that `--encoding` names, or else the code page that the file declares."""
        if self.encoding or not declaration:
            return self.encoding
        if declaration == UTF8_OR_LATIN1:
            content = b"".join(self.chunks())
            return None if content.decode("utf-8", "ignore").encode() == content else "iso8859-1"
        found = re.search(declaration, self.peek())
        declared = plaintext.codec_name(found[1]) if found else None
        # UTF-8 covers ASCII, and a file that really is UTF-16 has a byte-order mark.
        if not declared or declared.startswith(("utf", "ascii")):
            return None
        # An editor that saves as UTF-8 leaves the old declaration, and following it would garble every accent.
        sample = next((chunk for chunk in self.chunks() if not chunk.isascii()), b"").decode("utf-8", "replace")
        if not sample[:-1].isascii() and "\ufffd" not in sample[:-1] and not sample.startswith("\ufeff"):
            cause = f"{self.name} declares {declared}, but looks like UTF-8. If it is,"
            raise UserError(f"{cause} pass --encoding=utf-8.", without_flags=f"{cause} make it declare UTF-8.")
        # What is labelled Latin-1 nearly always holds Windows's curly quotes too.
        return "cp1252" if declared == "iso8859-1" else declared


@dataclasses.dataclass(frozen=True)
class InMemory(File):
    name: str
    content: bytes
    encoding: str | None = None

    def chunks(self, size: int | None = None) -> Iterator[bytes]:
        size = size or 2**20
        return (self.content[start : start + size] for start in range(0, len(self.content), size))


def open_zip(name: str, stream: IO[bytes]) -> zipfile.ZipFile:
    """Opens a zip, unless it passes a limit. Stated sizes can be trusted, since `zipfile` never reads past them."""
    try:
        archive = zipfile.ZipFile(stream)
    except (*READ_ERRORS, ValueError) as error:
        raise damaged(name, error) from error
    entries = archive.infolist()
    limits.check_members(name, len(entries))
    if any(entry.flag_bits & 1 for entry in entries):
        raise UserError(f"{name} is protected by a password. Unpack it first.")
    limits.check_expansion(name, stream.seek(0, 2), sum(entry.file_size for entry in entries))
    return archive


def damaged(name: str, error: Exception) -> UserError:
    return UserError(f"{name} is damaged or cut short ({error}). Download or save it again.")
