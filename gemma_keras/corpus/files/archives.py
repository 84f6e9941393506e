"""Zip files: their members, and the limits on them."""

import zipfile
from pathlib import PurePath
from typing import IO

from gemma_keras.corpus import limits
from gemma_keras.corpus.context import printable
from gemma_keras.corpus.files.input_file import READ_ERRORS, InputFile
from gemma_keras.errors import UserError


def open_zip(name: str, stream: IO[bytes]) -> zipfile.ZipFile:
    """A zip within the limits. `zipfile` never gives more of a member than its stated size, so those can be trusted."""
    try:
        archive = zipfile.ZipFile(stream)
    except (*READ_ERRORS, ValueError) as error:
        raise UserError(f"{name} is damaged or cut short ({error}). Download or save it again.") from error
    entries = archive.infolist()
    if len(entries) > limits.ARCHIVE_MEMBERS:
        raise UserError(f"{name} holds more than the limit of {limits.ARCHIVE_MEMBERS:,} files. Unpack it first.")
    if any(entry.flag_bits & 1 for entry in entries):
        raise UserError(f"{name} is protected by a password. Unpack it first.")
    limits.check_expansion(name, stream.seek(0, 2), sum(entry.file_size for entry in entries))
    return archive


def members(file: InputFile, archive: zipfile.ZipFile) -> list[InputFile]:
    """The files in the zip `file`, in the order of their names."""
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
