"""Zip and tar archives. They are unpacked into a temporary folder, within the limits, and then read like a folder."""

import posixpath
import shutil
import tarfile
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import IO

import filetype

from gemma_keras.corpus.context import printable
from gemma_keras.corpus.files.input_file import InputFile, plain_name
from gemma_keras.documents import files, limits
from gemma_keras.errors import UserError
from gemma_keras.storage import disk, sync_lock

_DEEPEST = 2


def is_zip(file: InputFile) -> bool:
    return file.head(4) == b"PK\x03\x04"


def is_tar(file: InputFile) -> bool:
    return bool(filetype.guess_extension(file.head(512)) == "tar")


def names_in_zip(file: InputFile) -> list[str]:
    with file.seekable() as stream, files.open_zip(file.name, stream) as archive:
        return archive.namelist()


def is_archive(file: InputFile) -> bool:
    """Whether the file is an archive of other files. An office document is a zip too, but is none."""
    if not is_zip(file):
        return is_tar(file)
    return not {"xl/workbook.xml", "[Content_Types].xml", "mimetype"} & set(names_in_zip(file))


def unpacked(found: list[InputFile]) -> list[InputFile]:
    """The files, with each archive replaced by the files in it."""
    return [each for file in found for each in (unpacked(members(file)) if is_archive(file) else [file])]


def members(file: InputFile, only: str | None = None) -> list[InputFile]:
    """The files in an archive, or those named `only`, in the order of their names.

    Their copies are deleted once nothing refers to them.
    """
    if file.depth >= _DEEPEST:
        raise UserError(f"{file.name}: archives are nested beyond the limit of {_DEEPEST}. Unpack it first.")
    folder, found = _TemporaryFolder(), {}
    try:
        with disk.writing_temporary_files(), file.seekable() as stream:
            for number, (member, content) in enumerate((_in_tar if is_tar(file) else _in_zip)(file, stream)):
                if posixpath.basename(member) == sync_lock.NAME:
                    raise UserError(
                        f"{file.name} holds a project that sync keeps. Unpack it first, so that its lock can tell "
                        "people's text from the machine's."
                    )
                if only in (None, member, plain_name(member)) and not is_hidden(PurePath(member)):
                    # A copy is named by its number, so that no name in the archive can lead out of the folder.
                    found[member] = folder.path / str(number)
                    with found[member].open("wb") as copy:
                        shutil.copyfileobj(content, copy)
    except (*files.READ_ERRORS, tarfile.TarError) as error:
        raise files.damaged(file.name, error) from error
    outermost = file.outermost or file.path
    copies = [
        InputFile(
            f"{file.name}/{printable(member)}",
            path,
            file.encoding,
            member=member,
            depth=file.depth + 1,
            outermost=outermost,
            folder=folder,
        )
        for member, path in sorted(found.items())
    ]
    # Layers that are each within the limit multiply, so the innermost is measured against the file on disk.
    if file.depth or any(copy.is_compressed for copy in copies):
        packed, size = outermost.stat().st_size, 0
        for chunk in (chunk for copy in copies for chunk in copy.chunks()):
            size += len(chunk)
            limits.check_expansion(file.name, packed, size)
    return copies


def is_hidden(relative: PurePath) -> bool:
    """Whether this is one of the files that operating systems and Office leave beside people's own."""
    return any(part.startswith((".", "~$")) or part == "__MACOSX" for part in relative.parts)


class _TemporaryFolder:
    """A folder that is deleted with the last reference to this object, or when the program ends."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="gemma-keras-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def _in_zip(file: InputFile, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    with files.open_zip(file.name, stream) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                with archive.open(member) as content:
                    yield member.filename, content


def _in_tar(file: InputFile, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """The plain files. Links are not followed."""
    packed, size = file.path.stat().st_size, 0
    with tarfile.open(fileobj=stream, mode="r:", errors="replace") as tar:
        for count, member in enumerate(tar, 1):
            size += member.size
            limits.check_members(file.name, count)
            limits.check_expansion(file.name, packed, size)
            if member.isfile() and (content := tar.extractfile(member)):
                yield posixpath.normpath(member.name), content
        # `tarfile` takes a cut between two members for the end, where a whole archive has empty blocks.
        if stream.seek(0, 2) < tar.offset + tarfile.BLOCKSIZE:
            raise tarfile.ReadError("unexpected end of data")
