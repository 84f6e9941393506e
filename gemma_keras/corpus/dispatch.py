"""Which reader takes a file, and which files of a folder or an archive belong to the corpus."""

import functools
import itertools
from collections.abc import Callable, Container, Iterator, Sequence

import filetype

from gemma_keras.corpus import formats, keys, names, strays
from gemma_keras.corpus.context import MismatchError, Reading, listing
from gemma_keras.corpus.files import archives, own_output
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.formats import LINES, TABLE, WORKBOOK, CorpusFormat, aligned, delimited, entries
from gemma_keras.corpus.names import FileGroup, Sides
from gemma_keras.corpus.pairs import Pair
from gemma_keras.documents.entries import SUGGESTIONS
from gemma_keras.documents.keyed import settings
from gemma_keras.errors import UserError

Reader = Callable[[Reading], Iterator[Pair]]

_UNREADABLE_TYPES = ("pdf", "png", "jpg", "7z", "rar", "zst")
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_FORMAT_NAMES = ", ".join(formats.BY_TITLE) + ", or two line-aligned files"
_NO_PAIRS = "files with no such pairs"


def group_named(files: list[InputFile], reading: Reading) -> Iterator[tuple[list[InputFile], Reader]]:
    """Files that the user named, each with its reader. A file of one language is grouped with its translations."""
    kinds = {file: _format(file, reading) for file in files}
    queue, plain_files = list(files), sum(kinds[file] is LINES for file in files)
    while queue:
        file, kind = queue[0], kinds[queue[0]]
        group = _with_translations(list(itertools.takewhile(lambda each: kinds[each] is kind, queue)), kind, reading)  # noqa: B023
        del queue[: len(group)]
        if len(group) > 1:
            yield group, functools.partial(_read_named, group, kind)
        elif kind.read:
            yield group, functools.partial(_read, file, kind)
        # A lone text file with no language in its name cannot be half of an aligned pair, so it can only be a table.
        elif kind is LINES and (
            delimited.has_columns(file) or (plain_files == 1 and not names.own_label(file, reading))
        ):
            yield group, functools.partial(_read, file, TABLE)
        else:
            example = "a.en,a.fr" if kind is LINES else f"en{file.suffix},fr{file.suffix}"
            raise UserError(f"{file.name} holds one side only. Pass it with its translation, as --data={example}.")


def _with_translations(files: list[InputFile], kind: CorpusFormat, reading: Reading) -> list[InputFile]:
    """The first of these files of one format, and those right after it that hold the same in other languages."""
    if len(files) < 2 or not (kind.entries or kind is LINES):
        return files[:1]
    found, size = names.parse(files, reading, documents=kind is not LINES), 1
    while size < len(files) and found[files[size]].loose == found[files[0]].loose and files[size] not in files[:size]:
        size += 1
    if not kind.read:
        # With one direction, line-aligned files go in twos.
        return files[:2] if kind is LINES and len(reading.directions) == 1 else files[: max(size, 2)]
    matches = names.match(files[:size], reading, documents=True)
    return files[:size] if any(_holds_sides(match, kind) for match in matches) else files[:1]


def _holds_sides(group: FileGroup, kind: CorpusFormat) -> bool:
    return all(kind.is_one_side(file) for sides in group.sides for file in sides.files)


def _read_named(files: list[InputFile], kind: CorpusFormat, reading: Reading) -> Iterator[Pair]:
    found = names.parse(files, reading, documents=kind is not LINES)
    if not (sides := names.sides_of_named(found, reading, documents=kind is not LINES)):
        raise reading.missing_language(" with ".join(file.name for file in files), names.languages_in(found.values()))
    yield from _read_sides(sides, kind, reading)


def _read_sides(sides: Sequence[Sides], kind: CorpusFormat, reading: Reading) -> Iterator[Pair]:
    if not kind.entries:
        return aligned.read(sides, reading)
    return reading.unless_all_stale(sides[0].target.name, functools.partial(entries.joined, kind.entries, sides))


def read_found(name: str, files: list[InputFile], reading: Reading) -> Iterator[Pair]:
    """The pairs of a folder, a glob or an archive. Files that hold no such pairs are passed over, and reported."""
    kinds = {file: _UNREADABLE if strays.is_stray(file, reading) else _format(file, reading) for file in files}
    mismatches, has_pairs, before = [], False, reading.left_out.copy()
    for file, pairs in _readers(kinds, reading):
        if pairs is None:
            reading.leave_out(_NO_PAIRS, file.name)
            continue
        try:
            start = strays.start_of(pairs, file.name)
        except MismatchError as error:
            mismatches.append(error)
            reading.leave_out(_NO_PAIRS, file.name)
            reading.note(file.name, f"passed over: {error}")
            continue
        has_pairs |= bool(start)
        yield from itertools.chain(start, pairs)
    if has_pairs:
        return
    if mismatches:
        raise mismatches[0]
    has_unfit_entries = (reading.left_out - before).keys() - {_NO_PAIRS}
    raise reading.no_pairs(name) if has_unfit_entries else _no_pairs(name, kinds, reading)


def _readers(
    kinds: dict[InputFile, CorpusFormat], reading: Reading
) -> Iterator[tuple[InputFile, Iterator[Pair] | None]]:
    """Each file in order, with its pairs, or None if it can have none. Joined files come under their source."""
    matched, in_use = dict[InputFile, list[Iterator[Pair]]](), set[InputFile]()
    for kind in dict.fromkeys(kind for kind in kinds.values() if kind.entries or kind is LINES):
        files = [file for file in kinds if kinds[file] is kind]
        if not reading.has_old_rules:
            files = [file for file in files if not settings.is_named_as_settings(file.name)]
        for match in names.match(files, reading, documents=kind is not LINES):
            if _holds_sides(match, kind):
                matched |= {file: matched.get(file, []) for file in match.files}
                matched[match.sides[0].source].append(_read_sides(match.sides, kind, reading))
                in_use.update(file for sides in match.sides for file in sides.files)
    for file, kind in kinds.items():
        if file in in_use:
            yield from ((file, pairs) for pairs in matched[file])
        elif (
            file in matched or kind is _UNREADABLE or not (kind.read or (kind is LINES and delimited.has_columns(file)))
        ):
            yield file, None
        else:
            yield file, _read(file, kind if kind.read else TABLE, reading)


def _no_pairs(name: str, kinds: dict[InputFile, CorpusFormat], reading: Reading) -> UserError:
    """The error for files of which none could be read, alone or with another."""
    sides = [file for file, kind in kinds.items() if not kind.read]
    found = names.parse(sides, reading, documents=LINES not in kinds.values())
    present, shown = sorted(set(names.languages_in(found.values()))), listing(file.plain_name for file in kinds)
    if any(reading.uses(first, second, name) for first, second in itertools.combinations(present, 2)):
        return MismatchError(
            f"{name} has files in both languages, but no two whose names differ only in that. Name them in twos, as "
            f"--data=a.en,b.fr. Its files: {shown}."
        )
    if len(present) > 1:
        return reading.missing_language(name, present)
    return MismatchError(f"{name} holds no pairs in {_FORMAT_NAMES}. Its files: {shown}.")


def _read(file: InputFile, kind: CorpusFormat, reading: Reading) -> Iterator[Pair]:
    pairs = reading.unless_all_stale(file.name, functools.partial(kind.read or _refuse, file))
    if not reading.has_old_rules and own_output.is_review_list(file.path):
        pairs = _corrected(pairs, own_output.suggestions(file.path), reading)
    yield from keys.refused(file.name, reading.in_our_languages(file.name, pairs), reading)


def _corrected(pairs: Iterator[Pair], by_model: Container[str], reading: Reading) -> Iterator[Pair]:
    """The rows of a review list that its receipt shows a person to have changed."""
    for pair in pairs:
        if by_model and pair.source not in by_model and pair.target not in by_model:
            yield pair
        else:
            reading.leave_out(SUGGESTIONS, pair.origin)


def _format(file: InputFile, reading: Reading) -> CorpusFormat:
    head = file.head(512)
    file.check_expansion()
    # Excel also wraps a workbook with a password in its old format.
    if head.startswith(_OLD_OFFICE) or filetype.guess_extension(head) in _UNREADABLE_TYPES:
        return _UNREADABLE
    # Any other zip has been unpacked by now.
    if archives.is_zip(file) or file.suffix in (".zip", ".xlsx"):
        return WORKBOOK if "xl/workbook.xml" in archives.names_in_zip(file) else _OFFICE
    if head.startswith(b"version https://git-lfs"):
        raise UserError(f"{file.name} is a Git LFS pointer, and not the data. Fetch it with `git lfs pull`.")
    # `train.en` is one side even if it holds tabs, and `fra.txt` can be a table.
    one_side = file.suffix[1:] and names.own_label(file, reading) == file.suffix[1:]
    # `.ts` is Qt's suffix and TypeScript's, and also the code of Tsonga.
    if (kind := formats.recognise(file)) and not (kind is formats.OTHER_XML and reading.wants(file.suffix[1:])):
        return kind
    return TABLE if not one_side and delimited.has_columns(file) else LINES


def _refuse_office(file: InputFile, _: Reading) -> Iterator[Pair]:
    raise MismatchError(f"{file.name} is an office document other than xlsx. Save it as xlsx or CSV.")


def _refuse(file: InputFile, _: Reading) -> Iterator[Pair]:
    raise MismatchError(f"{file.name} is not in a format that can be read. Unpack it, or save it as {_FORMAT_NAMES}.")


_OFFICE, _UNREADABLE = CorpusFormat("office document", _refuse_office), CorpusFormat("unreadable", _refuse)
