"""Which reader takes a file, and which files of a folder or an archive belong to the corpus."""

import functools
import re
from collections.abc import Callable, Iterator

import filetype

from gemma_keras.corpus import formats
from gemma_keras.corpus.context import MismatchError, Reading, listing
from gemma_keras.corpus.files import archives
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.formats import TABLE, WORKBOOK, Format, aligned, delimited
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError

Reader = Callable[[Reading], Iterator[Pair]]

_NOT_DATA = re.compile(
    r"(?i)(readme|licen[cs]e|copying|citation|changelog|notice|_about)\b.*"
    r"|.*\.(md|html?|pdf|ya?ml|py|sh|ids|gguf|safetensors|keras|h5)"
)
_UNREADABLE_TYPES = ("pdf", "png", "jpg", "tar", "7z", "rar", "zst")
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_FORMAT_NAMES = ", ".join(kind.name for kind in formats.FORMATS) + ", or two line-aligned files"
_ARCHIVE_DEPTH = 2


def group_named(files: list[InputFile], reading: Reading) -> Iterator[tuple[list[InputFile], Reader]]:
    """Files that the user named one by one, as they are read: each alone, but plain text with its translations."""
    queue = [(file, _format(file, reading)) for file in files]
    plain_files = sum(kind is None for _, kind in queue)
    while queue:
        file, kind = queue.pop(0)
        if not kind and queue and queue[0][1] is None:
            group = [file, queue.pop(0)[0]]
            while len(reading.directions) > 1 and queue and _is_another_language(*queue[0], group, reading):
                group.append(queue.pop(0)[0])
            yield group, functools.partial(aligned.read, group)
        # A lone text file with no language in its name cannot be half of an aligned pair, so it can only be a table.
        elif kind or delimited.has_columns(file) or (plain_files == 1 and not aligned.label(file, reading)):
            yield [file], functools.partial(_read, file, kind or TABLE)
        else:
            raise UserError(f"{file.name} holds one side only. Pass it with its translation, as --data=a.en,a.fr.")


def _is_another_language(file: InputFile, kind: Format | None, group: list[InputFile], reading: Reading) -> bool:
    return not kind and file not in group and aligned.stem(file, reading) == aligned.stem(group[0], reading)


def read_found(name: str, files: list[InputFile], reading: Reading) -> Iterator[Pair]:
    """The pairs of a folder, a glob or a zip. Files that hold no such pairs are passed over, and reported."""
    found = {file: _UNREADABLE if _NOT_DATA.fullmatch(file.plain_name) else _format(file, reading) for file in files}
    plain = [file for file in files if found[file] is None]
    groups = {group[0]: group for group in aligned.match(plain, reading)}
    for translation in (file for group in groups.values() for file in group[1:]):
        del found[translation]
    mismatches, has_pairs = [], False
    for file, kind in found.items():
        if file in groups:
            pairs = aligned.read(groups[file], reading)
        elif kind is not _UNREADABLE and (kind or delimited.has_columns(file)):
            pairs = _read(file, kind or TABLE, reading)
        else:
            reading.leave_out("files with no such pairs", file.name)
            continue
        try:
            first = next(pairs, None)
        except MismatchError as error:
            mismatches.append(error)
            reading.leave_out("files with no such pairs", file.name)
            reading.note(file.name, f"passed over: {error}")
            continue
        if first:
            has_pairs = True
            yield first
            yield from pairs
    if has_pairs:
        return
    if mismatches:
        raise mismatches[0]
    if len(present := {aligned.label(file, reading) for file in plain} - {""}) > 1:
        raise reading.missing_language(name, sorted(present))
    raise MismatchError(f"{name} holds no pairs in {_FORMAT_NAMES}. Its files: {listing(f.plain_name for f in files)}.")


def _read(file: InputFile, kind: Format, reading: Reading) -> Iterator[Pair]:
    yield from reading.in_our_languages(file.name, kind.read(file, reading))


def _format(file: InputFile, reading: Reading) -> Format | None:
    """None for plain lines of text, which may be one of two aligned files."""
    head = file.head(512)
    file.check_expansion()
    # Excel also wraps a workbook with a password in its old format.
    if head.startswith(_OLD_OFFICE) or filetype.guess_extension(head) in _UNREADABLE_TYPES:
        return _UNREADABLE
    if head.startswith(b"PK\x03\x04") or file.suffix in (".zip", ".xlsx"):
        return _ZIP
    if head.startswith(b"version https://git-lfs"):
        raise UserError(f"{file.name} is a Git LFS pointer, and not the data. Fetch it with `git lfs pull`.")
    if kind := formats.recognise(file):
        return kind
    # `train.en` is one side even if it holds tabs, and `fra.txt` can be a table.
    one_side = file.suffix[1:] and aligned.label(file, reading) == file.suffix[1:]
    return TABLE if not one_side and delimited.has_columns(file) else None


def _read_zip(file: InputFile, reading: Reading) -> Iterator[Pair]:
    with file.seekable() as stream, archives.open_zip(file.name, stream) as archive:
        if "xl/workbook.xml" in archive.namelist():
            yield from WORKBOOK.read(file, reading)
            return
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            raise MismatchError(f"{file.name} is an office document other than xlsx. Save it as xlsx or CSV.")
        if file.depth >= _ARCHIVE_DEPTH:
            raise UserError(f"{file.name}: archives are nested beyond the limit of {_ARCHIVE_DEPTH}. Unpack it first.")
        members = archives.members(file, archive)
        if file.selection is None:
            yield from read_found(file.name, members, reading)
        elif chosen := [member for member in members if file.selection in (member.member, member.plain_name)]:
            for _, read in group_named(chosen, reading):
                yield from read(reading)
        else:
            raise UserError(f"{file.name} has no {file.selection}. It holds: {listing(m.member for m in members)}.")


def _refuse(file: InputFile, _: Reading) -> Iterator[Pair]:
    raise MismatchError(f"{file.name} is not in a format that can be read. Unpack it, or save it as {_FORMAT_NAMES}.")


_ZIP, _UNREADABLE = Format("zip", _read_zip), Format("unreadable", _refuse)
