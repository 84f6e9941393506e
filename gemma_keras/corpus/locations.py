"""From the text of `--data` to the inputs that it names."""

import contextlib
import functools
import glob
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gemma_keras import storage
from gemma_keras.corpus import dispatch, splits, strays
from gemma_keras.corpus.context import MismatchError, Reading, listing, printable
from gemma_keras.corpus.demo import DEMO_SIZE, demo_stream
from gemma_keras.corpus.dispatch import Reader
from gemma_keras.corpus.files import archives
from gemma_keras.corpus.files.archives import is_hidden
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.files.own_output import without_own_output
from gemma_keras.corpus.formats import saved
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.splits import TEST_SPLITS, VALIDATION_SPLITS
from gemma_keras.errors import UserError

_SCHEME = re.compile(r"[a-z][a-z0-9+]+://")


class Input(NamedTuple):
    """Something to read, and its own validation split, if any. `entries` is how many entries of `--data` it takes."""

    name: str
    read: Reader
    validation: Reader | None = None
    entries: int = 1


def locate(data: str, reading: Reading, *, preferred: Sequence[str] = ()) -> list[Input]:
    """Finds every input before any is read, so that a mistyped name fails at once.

    Of a set with several splits, the first of `preferred` that it has is read, or else its training split.
    """
    located = [_locate_part(part, reading, preferred) for part in _parts(data)]
    inputs: list[Input] = []
    # Files that are named one after another may be line-aligned.
    for _, run in itertools.groupby(located, key=type):
        found = list(run)
        inputs += [each for each in found if isinstance(each, Input)]
        for files, read in dispatch.group_named([each for each in found if isinstance(each, InputFile)], reading):
            inputs.append(Input(",".join(file.name for file in files), read, entries=len(files)))
    if not inputs:
        raise UserError("No data. Pass --data with a file, a folder, hf://ORG/NAME or demo.")
    return inputs


def _parts(data: str) -> Iterator[str]:
    """The entries of `--data`, split at commas, except those inside the name of a file that exists."""
    pieces = data.split(",")
    while pieces:
        count = next((n for n in range(len(pieces), 1, -1) if _existing(",".join(pieces[:n]).strip())), 1)
        part, pieces = ",".join(pieces[:count]).strip(), pieces[count:]
        if part:
            yield part


def _existing(part: str) -> tuple[Path, str | None] | None:
    """The existing path that `part` names, and what follows it after a colon."""
    before, _, after = part.rpartition(":")
    for path, selection in ((part, None), (before, after)):
        if os.path.exists(os.path.expanduser(path)):
            return Path(os.path.expanduser(path)), selection
    return None


def _locate_part(part: str, reading: Reading, preferred: Sequence[str]) -> Input | InputFile:
    if part == "demo":
        return Input(part, functools.partial(_read_demo, preferred == VALIDATION_SPLITS))
    if part.startswith("hf://"):
        from gemma_keras.corpus.formats import hub

        configs, split = hub.locate(part, reading)
        splits = (name for dataset, _ in configs for name in dataset.splits)
        readers: dict[str, Reader] = {name: functools.partial(hub.read, configs, name) for name in splits}
        return _choose_split(part, readers, split, preferred)
    if _SCHEME.match(part):
        return _locate_path(part, storage.local_copy(part), None, reading, preferred)
    if existing := _existing(part):
        path, selection = existing
        name = part.removesuffix(f":{selection}") if selection else part
        return _locate_path(name, path, selection, reading, preferred)
    before, _, after = part.rpartition(":")
    pattern, split = (before, after) if before and after in ("train", *TEST_SPLITS) else (part, None)
    matches = [Path(match) for match in sorted(glob.glob(os.path.expanduser(pattern), recursive=True))]
    if files := [path for path in matches if path.is_file()]:
        return _found(pattern, _not_ours(pattern, files, reading), split, reading, preferred)
    hint = f" For a data set on the hub, write hf://{part}." if re.fullmatch(r"[\w-]+/[\w-]+", part) else ""
    raise UserError(f"No such file or folder: {printable(part)} (from {Path.cwd()}).{hint}")


def _locate_path(
    name: str, path: Path, selection: str | None, reading: Reading, preferred: Sequence[str]
) -> Input | InputFile:
    if path.is_dir():
        if folders := saved.splits(path):
            readers: dict[str, Reader] = {split: functools.partial(saved.read, at) for split, at in folders.items()}
            return _choose_split(name, readers, selection, preferred)
        inside = sorted(file for file in path.rglob("*") if file.is_file() and not is_hidden(file.relative_to(path)))
        return _found(name, _not_ours(name, inside, reading), selection, reading, preferred)
    if not path.is_file():
        raise UserError(f"{name} is a pipe or a device, which cannot be read twice. Save it to a file first.")
    if not os.access(path, os.R_OK):
        raise UserError(f"Cannot read {name}: permission denied.")
    file = InputFile(printable(name), path, reading.config.encoding, selection)
    if archives.is_archive(file):
        return _locate_archive(file, reading, preferred)
    if selection and not archives.is_zip(file):
        raise UserError(f"{name} is not a workbook or an archive, so :{selection} chooses nothing in it.")
    return file


def _locate_archive(file: InputFile, reading: Reading, preferred: Sequence[str]) -> Input:
    """All of an archive, or the members or the split that its selection names."""
    chosen = archives.members(file, only=file.selection) if file.selection else []
    if not chosen:
        members = archives.members(file)
        if file.selection not in (None, "train", *TEST_SPLITS):
            held = listing(member.member for member in members)
            raise UserError(f"{file.name} has no {file.selection}. It holds: {held}.")
        return _found(file.name, members, file.selection, reading, preferred)
    if any(map(archives.is_archive, chosen)):
        return _found(file.name, chosen, None, reading, preferred)
    readers = [read for _, read in dispatch.group_named(chosen, reading)]
    return Input(file.name, lambda reading: itertools.chain.from_iterable(read(reading) for read in readers))


def _not_ours(name: str, paths: list[Path], reading: Reading) -> list[InputFile]:
    """The files of a folder or a glob, without those that gemma-keras wrote."""
    files = [InputFile(printable(str(path)), path, reading.config.encoding) for path in without_own_output(paths)]
    if paths and not files:
        raise UserError(f"{name} holds only files that gemma-keras wrote. Pass your own pairs, or a prepared folder.")
    if len(files) < len(paths):
        reading.note(name, f"files that gemma-keras wrote, passed over: {len(paths) - len(files):,}")
    return files


def _found(name: str, files: list[InputFile], asked: str | None, reading: Reading, preferred: Sequence[str]) -> Input:
    """The files of a folder, a glob or an archive as one input. Where their names give splits, it is one of those."""
    files = [
        each for file in files for each in ([file] if strays.is_stray(file, reading) else archives.unpacked([file]))
    ]
    by_split = {"train": files} if reading.has_old_rules else _by_split(name, files, reading)
    readers: dict[str, Reader] = {
        split: functools.partial(dispatch.read_found, name, own) for split, own in by_split.items()
    }
    if asked in VALIDATION_SPLITS:
        asked = "validation"
    found = _choose_split(name, readers, asked, preferred)

    def read(reading: Reading) -> Iterator[Pair]:
        chosen = next(split for split in readers if readers[split] is found.read)
        for split, own in by_split.items():
            if split == chosen:
                continue
            for file in own:
                reading.leave_out(f"{split} files, which are no part of the {chosen} split", file.name)
        return found.read(reading)

    return found._replace(read=read)


def _by_split(name: str, files: list[InputFile], reading: Reading) -> dict[str, list[InputFile]]:
    """The files of each split that has pairs. A file whose name gives no split is for training."""
    named = splits.by_name([file for file in files if not strays.is_stray(file, reading)])
    by_split: dict[str, list[InputFile]] = {}
    for file in files:
        by_split.setdefault(named.get(file) or "train", []).append(file)
    if len(by_split) < 2:
        return by_split or {"train": []}
    # Files that are named for training are never replaced by test files, even if they turn out to hold no pairs.
    is_sure = {"train": "train" in named.values()}
    with_pairs = {split: own for split, own in by_split.items() if is_sure.get(split) or _has_pairs(name, own, reading)}
    return with_pairs or {"train": files}


def _has_pairs(name: str, files: list[InputFile], reading: Reading) -> bool:
    try:
        return any(dispatch.read_found(name, files, Reading(reading.config, *reading.directions, warns=False)))
    except UserError as error:
        # A broken file is an error only once its split is read.
        return not isinstance(error, MismatchError)


def _choose_split(name: str, readers: dict[str, Reader], asked: str | None, preferred: Sequence[str]) -> Input:
    validation = next((split for split in VALIDATION_SPLITS if split in readers), None)
    usual = next(iter(readers)) if len(readers) == 1 else "train"
    chosen = asked or next((split for split in preferred if split in readers), usual)
    if chosen not in readers:
        base = name.removesuffix(f":{asked}")
        raise UserError(f"{base} has no split {chosen}. It has: {listing(readers)}. Choose one as {base}:SPLIT.")
    if validation and chosen == "train":
        return Input(name, readers[chosen], functools.partial(_read_if_any, readers[validation]))
    return Input(name, readers[chosen])


def _read_if_any(read: Reader, reading: Reading) -> Iterator[Pair]:
    """A set's own validation split may lack the direction asked for. Training pairs are then held out in its place."""
    with contextlib.suppress(MismatchError):
        yield from read(reading)


def _read_demo(for_validation: bool, reading: Reading) -> Iterator[Pair]:
    if not (uses := reading.uses("en", "fr", "demo")):
        raise reading.missing_language("demo", ["en", "fr"])
    reading.note("demo", "sentences from a phrase grammar")
    # As validation data it goes on to sentences that `--data=demo` does not hold.
    start, end = (DEMO_SIZE, DEMO_SIZE + DEMO_SIZE // 10) if for_validation else (0, DEMO_SIZE)
    for pair in itertools.islice(demo_stream(reading.config.seed), start, end):
        yield from reading.pairs(pair.source, pair.target, pair.origin, uses)
