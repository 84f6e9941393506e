"""A file as bytes, text or lines, whether it is plain, compressed or inside a zip."""

import bz2
import contextlib
import dataclasses
import functools
import gzip
import itertools
import lzma
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import IO, Any

import filetype

from gemma_keras import plaintext
from gemma_keras.corpus import limits
from gemma_keras.errors import UserError

CHUNK_BYTES = 2**20
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)
_COMPRESSED_SUFFIX = re.compile(r"\.(gz|gzip|bz2|xz)$", re.IGNORECASE)
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}


@dataclasses.dataclass(frozen=True)
class InputFile:
    """A file on disk, or a member of a zip on disk. It can be read any number of times."""

    name: str
    path: Path
    encoding: str | None = None
    """The value of `--encoding`."""
    selection: str | None = None
    """What followed a colon in `--data`: a sheet, or a member of a zip."""
    member: str | None = None
    archive: zipfile.ZipFile | None = None
    depth: int = 0
    """How many zips lie around it."""

    @property
    def plain_name(self) -> str:
        """The file's own name, without `.gz` and the like."""
        return _COMPRESSED_SUFFIX.sub("", PurePath(self.member or self.path).name)

    @property
    def suffix(self) -> str:
        return PurePath(self.plain_name).suffix.lower()

    def chunks(self, size: int | None = None) -> Iterator[bytes]:
        """The content, decompressed."""
        try:
            with self._open() as raw:
                stream, unpacked = self._decompressor(raw) if self._decompressor else raw, 0
                while chunk := stream.read(size or CHUNK_BYTES):
                    unpacked += len(chunk)
                    limits.check_expansion(self.name, raw.tell(), unpacked)
                    yield chunk
        except READ_ERRORS as error:
            raise UserError(f"Cannot read {self.name}: {error}. Check that the file is whole and readable.") from error

    def head(self, size: int = 2**16) -> bytes:
        return next(self.chunks(size), b"")

    def peek(self) -> str:
        """The start of the file, decoded well enough to tell its format."""
        head = self.head()
        return head.decode(plaintext.choose_encoding(head, self.encoding), "replace").lstrip("\ufeff")

    def text(self, declaration: str | None = None) -> Iterator[str]:
        """The text in chunks. `declaration` is a pattern whose group finds the encoding that the file itself names."""
        encoding = self.encoding or (self._declared_encoding(declaration) if declaration else None)
        return plaintext.decode(self.chunks(), self.name, encoding)

    def lines(self, declaration: str | None = None) -> Iterator[str]:
        return plaintext.split_lines(self.text(declaration), self.name, limits.RECORD_CHARACTERS)

    def check_expansion(self) -> None:
        """Unpacks the start, which finds a runaway file far sooner than parsing it would."""
        if self._decompressor:
            sum(map(len, itertools.islice(self.chunks(), limits.EXPANSION_FREE_BYTES // CHUNK_BYTES + 2)))

    @contextlib.contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """The content as a stream with quick seeks, for the formats whose index is at the end."""
        packed = self.member or self._decompressor
        with tempfile.TemporaryFile() if packed else self._open() as stream:
            if packed:
                stream.writelines(self.chunks())
                stream.seek(0)
            yield stream

    @functools.cached_property
    def _decompressor(self) -> Callable[[IO[bytes]], Any] | None:
        """Chosen by the first bytes, since downloads get renamed."""
        with self._open() as raw:
            return _DECOMPRESSORS.get(filetype.guess_extension(raw.read(10)))

    def _declared_encoding(self, declaration: str) -> str | None:
        found = re.search(declaration, self.peek())
        declared = plaintext.codec_name(found[1]) if found else None
        # UTF-8 covers ASCII, and a file that really is UTF-16 has a byte-order mark.
        if not declared or declared.startswith(("utf", "ascii")):
            return None
        # An editor that saves as UTF-8 leaves the old declaration, and following it would give mojibake.
        sample = next((chunk for chunk in self.chunks() if not chunk.isascii()), b"").decode("utf-8", "replace")
        if not sample[:-1].isascii() and "\ufffd" not in sample[:-1] and not sample.startswith("\ufeff"):
            raise UserError(f"{self.name} declares {declared}, but looks like UTF-8. If it is, pass --encoding=utf-8.")
        # What is labelled Latin-1 nearly always holds Windows's curly quotes too.
        return "cp1252" if declared == "iso8859-1" else declared

    def _open(self) -> IO[bytes]:
        return self.archive.open(self.member) if self.archive and self.member else self.path.open("rb")
