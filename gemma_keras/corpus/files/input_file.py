"""Files as streams of bytes, whether plain, compressed or inside a zip."""

import bz2
import contextlib
import dataclasses
import gzip
import lzma
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import IO, Any

from gemma_keras.corpus import limits
from gemma_keras.corpus.context import printable
from gemma_keras.errors import UserError

CHUNK_BYTES = 2**20
_COMPRESSED_SUFFIX = re.compile(r"\.(gz|gzip|bz2|xz)$", re.IGNORECASE)
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY&SY": bz2.open,
    b"\xfd7zXZ\x00": lzma.open,
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)


@dataclasses.dataclass(frozen=True)
class InputFile:
    """A file on disk, or a member of a zip on disk. It can be read any number of times."""

    name: str
    path: Path
    member: str | None = None
    archive: zipfile.ZipFile | None = None
    selection: str | None = None
    """What followed a colon in `--data`: a sheet, or a member of a zip."""

    @property
    def plain_name(self) -> str:
        """Its own name, less `.gz` and the like."""
        return _COMPRESSED_SUFFIX.sub("", PurePath(self.member or self.path).name)

    @property
    def suffix(self) -> str:
        return PurePath(self.plain_name).suffix.lower()

    def chunks(self, size: int | None = None) -> Iterator[bytes]:
        """The content, decompressed. Compression is known by its first bytes, since downloads get renamed."""
        try:
            with self._open() as raw:
                start = raw.read(10)
                raw.seek(0)
                opener = next((call for magic, call in _DECOMPRESSORS.items() if start.startswith(magic)), None)
                stream, unpacked = opener(raw) if opener else raw, 0
                while chunk := stream.read(size or CHUNK_BYTES):
                    unpacked += len(chunk)
                    limits.check_expansion(self.name, raw.tell(), unpacked)
                    yield chunk
        except _DAMAGE as error:
            raise UserError(f"Cannot read {self.name}: {error}. Check that the file is whole and readable.") from error

    def head(self, size: int = 2**16) -> bytes:
        return next(self.chunks(size), b"")

    def check_expansion(self) -> None:
        """Unpacks the start, which finds a runaway file far sooner than parsing it would."""
        with self._open() as raw:
            compressed = raw.read(10).startswith(tuple(_DECOMPRESSORS))
        if compressed:
            for number, _ in enumerate(self.chunks()):
                if number * CHUNK_BYTES > limits.EXPANSION_FREE_BYTES:
                    break

    @contextlib.contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """For the formats whose index is at the end."""
        with self._open() as raw:
            if self.member is None and not raw.read(10).startswith(tuple(_DECOMPRESSORS)):
                raw.seek(0)
                yield raw
                return
        with tempfile.TemporaryFile() as copy:
            copy.writelines(self.chunks())
            copy.seek(0)
            yield copy

    def _open(self) -> IO[bytes]:
        return self.archive.open(self.member) if self.archive and self.member else self.path.open("rb")


@contextlib.contextmanager
def open_zip(name: str, stream: IO[bytes]) -> Iterator[zipfile.ZipFile]:
    """A zip within the limits. `zipfile` never gives more of a member than its stated size, so those can be trusted."""
    size = stream.seek(0, 2)
    try:
        archive = zipfile.ZipFile(stream)
    except (*_DAMAGE, ValueError) as error:
        raise UserError(f"{name} is damaged or cut short ({error}). Download or save it again.") from error
    with archive:
        members = archive.infolist()
        if len(members) > limits.ARCHIVE_MEMBERS:
            raise UserError(f"{name} holds more than the limit of {limits.ARCHIVE_MEMBERS:,} files. Unpack it first.")
        if any(member.flag_bits & 1 for member in members):
            raise UserError(f"{name} is protected by a password. Unpack it first.")
        limits.check_expansion(name, size, sum(member.file_size for member in members))
        yield archive


def zip_members(file: InputFile, archive: zipfile.ZipFile) -> list[InputFile]:
    return [
        InputFile(f"{file.name}/{printable(member)}", file.path, member, archive)
        for member in sorted(archive.namelist())
        if not member.endswith("/") and not is_hidden(PurePath(member))
    ]


def is_hidden(relative: PurePath) -> bool:
    """What operating systems and Office leave beside people's files."""
    return any(part.startswith((".", "~$")) or part == "__MACOSX" for part in relative.parts)
