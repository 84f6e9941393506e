"""Zip and tar archives: their members, and the limits on them."""

import contextlib
import posixpath
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import PurePath
from typing import IO

import filetype

from gemma_keras.corpus.context import printable
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.documents import files, limits


def is_archive(head: bytes) -> bool:
    return head.startswith(b"PK\x03\x04") or filetype.guess_extension(head) == "tar"


@contextlib.contextmanager
def opened(file: InputFile) -> Iterator[zipfile.ZipFile]:
    """The archive as a zip, so that its members can be read in any order and side by side."""
    with file.seekable() as stream, tempfile.TemporaryFile() as repacked:
        if is_tar := filetype.guess_extension(file.head(512)) == "tar":
            _repack(file, stream, repacked)
        with files.open_zip(file.name, repacked if is_tar else stream) as archive:
            yield archive


def _repack(file: InputFile, stream: IO[bytes], repacked: IO[bytes]) -> None:
    """Copies a tar's plain files into a zip. Links are not followed, and nothing is unpacked under its own name."""
    try:
        with (
            tarfile.open(fileobj=stream, mode="r:", errors="replace") as tar,
            zipfile.ZipFile(repacked, "w") as archive,
        ):
            latest = {}
            for count, member in enumerate(tar, 1):
                limits.check_members(file.name, count)
                if member.isfile():
                    latest[posixpath.normpath(member.name)] = member
            # `tarfile` takes a cut between two members for the end, where a whole archive has empty blocks.
            if stream.seek(0, 2) < tar.offset + tarfile.BLOCKSIZE:
                raise tarfile.ReadError("unexpected end of data")
            limits.check_expansion(file.name, file.path.stat().st_size, sum(each.size for each in latest.values()))
            for name, member in latest.items():
                with archive.open(name, "w", force_zip64=True) as copy:
                    shutil.copyfileobj(tar.extractfile(member) or stream, copy)
    except tarfile.TarError as error:
        raise files.damaged(file.name, error) from error


def members(file: InputFile, archive: zipfile.ZipFile) -> list[InputFile]:
    """The files in the archive `file`, in the order of their names."""
    found = [
        InputFile(f"{file.name}/{printable(member)}", file.path, file.encoding, None, member, archive, file.depth + 1)
        for member in sorted(archive.namelist())
        if not member.endswith("/") and not is_hidden(PurePath(member))
    ]
    # Layers that are each within the limit multiply, so the innermost is measured against the file on disk.
    if file.depth or any(not member.name.endswith(member.plain_name) for member in found):
        packed, unpacked = file.path.stat().st_size, 0
        for chunk in (chunk for member in found for chunk in member.chunks()):
            unpacked += len(chunk)
            limits.check_expansion(file.name, packed, unpacked)
    return found


def is_hidden(relative: PurePath) -> bool:
    """Whether this is one of the files that operating systems and Office leave beside people's own."""
    return any(part.startswith((".", "~$")) or part == "__MACOSX" for part in relative.parts)
