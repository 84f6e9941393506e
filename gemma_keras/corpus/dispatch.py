"""Which reader takes a file, and which files of a folder or an archive belong to the corpus."""

import re
from collections.abc import Iterator

from gemma_keras.corpus import limits
from gemma_keras.corpus.context import MismatchError, Reading, listing
from gemma_keras.corpus.files.input_file import InputFile, open_zip, zip_members
from gemma_keras.corpus.files.text import peek
from gemma_keras.corpus.formats import aligned, delimited, json_records
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError

_BY_SUFFIX = {
    suffix: kind
    for kind, suffixes in {
        "delimited": ".csv .tsv .tab .psv",
        "json": ".json .jsonl .ndjson .jsonlines",
        "xml": ".tmx .xlf .xliff .sdlxliff .mqxliff .mxliff .txlf .xml",
        "po": ".po .pot",
        "arrow": ".parquet .arrow .feather",
    }.items()
    for suffix in suffixes.split()
}
_PAPERWORK = re.compile(
    r"(?i)(readme|licen[cs]e|copying|citation|changelog|notice|_about)\b.*|.*\.(md|html?|pdf|ya?ml|py|sh|ids)"
)
_FORMATS = "TMX, XLIFF, .po, CSV, TSV, xlsx, JSON, JSONL, Parquet, or two line-aligned files"
_ARCHIVE_DEPTH = 2


def read_named(files: list[InputFile], reading: Reading) -> Iterator[Pair]:
    """Files that the user named one by one. Each must be read, and plain text files go two by two."""
    kinds = [_kind(file, reading) for file in files]
    # A lone text file cannot be half of an aligned pair, so it can only be a table.
    if kinds.count("lines") == 1 and not aligned.label(files[kinds.index("lines")], reading)[1]:
        kinds[kinds.index("lines")] = "delimited"
    queue = list(zip(files, kinds, strict=True))
    while queue:
        file, kind = queue.pop(0)
        if kind != "lines":
            yield from _read(file, kind, reading, 0)
        elif queue and queue[0][1] == "lines":
            yield from aligned.read(file, queue.pop(0)[0], reading)
        elif _has_columns(file):
            yield from delimited.read(file, reading)
        else:
            raise UserError(f"{file.name} holds one side only. Pass it with its translation, as --data=a.en,a.fr.")


def read_found(name: str, files: list[InputFile], reading: Reading, depth: int = 0) -> Iterator[Pair]:
    """The files of a folder, a glob or a zip. Those that hold no such pairs are passed over, and reported."""
    kinds = {file: "other" if _PAPERWORK.fullmatch(file.plain_name) else _kind(file, reading) for file in files}
    texts = [file for file in files if kinds[file] == "lines"]
    partners = dict(aligned.match(texts, reading))
    targets = set(partners.values())
    mismatches, found = [], False
    for file in files:
        if file in partners:
            pairs = aligned.read(file, partners[file], reading)
        elif file in targets:
            continue
        elif kinds[file] not in ("lines", "other"):
            pairs = _read(file, kinds[file], reading, depth)
        elif kinds[file] == "lines" and _has_columns(file):
            pairs = delimited.read(file, reading)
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
        if first is not None:
            found = True
            yield first
            yield from pairs
    if found:
        return
    if mismatches:
        raise mismatches[0]
    if len(present := {label for file in texts if (label := aligned.label(file, reading)[1])}) > 1:
        raise reading.missing_language(name, sorted(present))
    raise MismatchError(f"{name} holds no pairs in {_FORMATS}. Its files: {listing(f.plain_name for f in files)}.")


def _read(file: InputFile, kind: str, reading: Reading, depth: int) -> Iterator[Pair]:
    if kind == "zip":
        yield from _read_zip(file, reading, depth + 1)
    elif kind == "delimited":
        yield from delimited.read(file, reading)
    elif kind == "json":
        yield from json_records.read(file, reading)
    # The other readers' libraries are slow to import, so each waits for a file of its own.
    elif kind == "xml":
        from gemma_keras.corpus.formats import xml

        yield from xml.read(file, reading)
    elif kind == "po":
        from gemma_keras.corpus.formats import po

        yield from po.read(file, reading)
    elif kind == "arrow":
        from gemma_keras.corpus.formats import arrow

        yield from arrow.read(file, reading)
    else:
        raise MismatchError(f"{file.name} is not in a format that can be read. Unpack it, or save it as {_FORMATS}.")


def _read_zip(file: InputFile, reading: Reading, depth: int) -> Iterator[Pair]:
    with file.seekable() as stream, open_zip(file.name, stream) as archive:
        if "xl/workbook.xml" in archive.namelist():
            from gemma_keras.corpus.formats import xlsx

            yield from xlsx.read(file, stream, reading)
            return
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            raise MismatchError(f"{file.name} is an office document other than xlsx. Save it as xlsx or CSV.")
        if depth > _ARCHIVE_DEPTH:
            raise UserError(f"{file.name}: archives are nested beyond the limit of {_ARCHIVE_DEPTH}. Unpack it first.")
        members = zip_members(file, archive)
        if depth > 1 or any(member.plain_name != member.name.rpartition("/")[2] for member in members):
            _check_nested_expansion(file, members)
        if file.selection is None:
            yield from read_found(file.name, members, reading, depth)
        elif chosen := [member for member in members if file.selection in (member.member, member.plain_name)]:
            yield from read_named(chosen, reading)
        else:
            raise UserError(f"{file.name} has no {file.selection}. It holds: {listing(m.member for m in members)}.")


def _check_nested_expansion(file: InputFile, members: list[InputFile]) -> None:
    """Layers that are each within the limit multiply, so the innermost is measured against the file on disk."""
    packed, unpacked = file.path.stat().st_size, 0
    for member in members:
        for chunk in member.chunks():
            unpacked += len(chunk)
            limits.check_expansion(file.name, packed, unpacked)


def _kind(file: InputFile, reading: Reading) -> str:
    file.check_expansion()
    head = file.head(512)
    if head.startswith(b"PK\x03\x04") or file.suffix in (".zip", ".xlsx"):
        # Excel wraps a workbook with a password in its old binary format.
        return "other" if head.startswith(b"\xd0\xcf") else "zip"
    if head.startswith((b"PAR1\x15", b"ARROW1")):
        return "arrow"
    if head.startswith((b"\xd0\xcf\x11\xe0", b"%PDF", b"\x89PNG", b"\xff\xd8\xff")) or head[257:262] == b"ustar":
        return "other"
    if head.startswith(b"version https://git-lfs"):
        raise UserError(f"{file.name} is a Git LFS pointer, and not the data. Fetch it with `git lfs pull`.")
    if file.suffix in _BY_SUFFIX:
        return _BY_SUFFIX[file.suffix]
    text = peek(file).lstrip()
    if re.match(r"<(\?xml|!DOCTYPE tmx|tmx|xliff)\b", text):
        return "xml"
    if re.match(r'(\[\s*)?\{\s*"[^"\n]*"\s*:', text):
        return "json"
    if re.search(r'^msgid ".*\n(".*\n)*msgstr', text, re.MULTILINE):
        return "po"
    # `train.en` is one side even if it holds tabs, and `fra.txt` can be a table.
    one_side = aligned.label(file, reading)[1] == file.suffix[1:]
    return "delimited" if not one_side and _has_columns(file) else "lines"


def _has_columns(file: InputFile) -> bool:
    lines = [line for line in peek(file).split("\n")[:200] if line.strip()]
    return 2 * sum("\t" in line or delimited.BARS in line for line in lines) > len(lines)
