"""A file as bytes, whether it is plain, compressed or inside an archive."""

import bz2
import contextlib
import dataclasses
import functools
import gzip
import itertools
import lzma
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import IO, Any

import filetype

from gemma_keras.documents import limits
from gemma_keras.documents.files import READ_ERRORS, File
from gemma_keras.errors import UserError

CHUNK_BYTES = 2**20
_COMPRESSED_SUFFIX = re.compile(r"\.(gz|gzip|bz2|xz)$", re.IGNORECASE)
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}


def plain_name(path: str | Path) -> str:
    """A file's own name, without `.gz` and the like."""
    return _COMPRESSED_SUFFIX.sub("", PurePath(path).name)


@dataclasses.dataclass(frozen=True)
class InputFile(File):
    """A file on disk, or the temporary copy of a member of an archive."""

    name: str
    path: Path
    encoding: str | None = None
    selection: str | None = None
    """What followed a colon in `--data`: the sheet of a workbook."""
    member: str | None = None
    """Its name in its archive."""
    depth: int = 0
    """How many archives lie around it."""
    outermost: Path | None = None
    """The archive on disk that it came from."""
    folder: object = None
    """Keeps the temporary folder of a member from being deleted."""

    @property
    def plain_name(self) -> str:
        return plain_name(self.member or self.path)

    @property
    def suffix(self) -> str:
        return PurePath(self.plain_name).suffix.lower()

    @property
    def is_compressed(self) -> bool:
        return self._decompressor is not None

    def chunks(self, size: int | None = None) -> Iterator[bytes]:
        """The content, decompressed."""
        try:
            with self.path.open("rb") as raw:
                stream, unpacked = self._decompressor(raw) if self._decompressor else raw, 0
                while chunk := stream.read(size or CHUNK_BYTES):
                    unpacked += len(chunk)
                    limits.check_expansion(self.name, raw.tell(), unpacked)
                    yield chunk
        except READ_ERRORS as error:
            raise UserError(f"Cannot read {self.name}: {error}. Check that the file is whole and readable.") from error

    def check_expansion(self) -> None:
        """Unpacks the start, which finds a runaway file far sooner than parsing it would."""
        if self._decompressor:
            sum(map(len, itertools.islice(self.chunks(), limits.EXPANSION_FREE_BYTES // CHUNK_BYTES + 2)))

    @contextlib.contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """The content as a stream with quick seeks, for the formats whose index is at the end."""
        with tempfile.TemporaryFile() if self.is_compressed else self.path.open("rb") as stream:
            if self.is_compressed:
                stream.writelines(self.chunks())
                stream.seek(0)
            yield stream

    @functools.cached_property
    def _decompressor(self) -> Callable[[IO[bytes]], Any] | None:
        """Chosen by the first bytes, since downloads get renamed."""
        with self.path.open("rb") as raw:
            return _DECOMPRESSORS.get(filetype.guess_extension(raw.read(10)))
