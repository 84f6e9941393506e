"""From the text of `--data` to the inputs that it names."""

import functools
import glob
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gemma_keras import storage
from gemma_keras.corpus import dispatch
from gemma_keras.corpus.context import Reading, listing, printable
from gemma_keras.corpus.demo import DEMO_SIZE, demo_pairs
from gemma_keras.corpus.dispatch import Reader
from gemma_keras.corpus.files.archives import is_archive, is_hidden
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.files.own_output import without_own_output
from gemma_keras.corpus.formats import saved
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError

_SCHEME = re.compile(r"[a-z][a-z0-9+]+://")
VALIDATION_SPLITS = ("validation", "valid", "val", "dev")
TEST_SPLITS = ("test", *VALIDATION_SPLITS)


class Input(NamedTuple):
    """Something to read, and the validation split that comes with it, if any. Aligned files are several `entries`."""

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
    matches = [Path(match) for match in sorted(glob.glob(os.path.expanduser(part), recursive=True))]
    if files := [path for path in matches if path.is_file()]:
        return _found(part, files, reading)
    hint = f" For a data set on the hub, write hf://{part}." if re.fullmatch(r"[\w-]+/[\w-]+", part) else ""
    raise UserError(f"No such file or folder: {printable(part)} (from {Path.cwd()}).{hint}")


def _locate_path(
    name: str, path: Path, selection: str | None, reading: Reading, preferred: Sequence[str]
) -> Input | InputFile:
    if path.is_dir():
        if splits := saved.splits(path):
            readers: dict[str, Reader] = {split: functools.partial(saved.read, at) for split, at in splits.items()}
            return _choose_split(name, readers, selection, preferred)
        if selection:
            raise UserError(f"{name} is a plain folder, so it has no split {selection}. Name the files in it.")
        inside = sorted(file for file in path.rglob("*") if file.is_file() and not is_hidden(file.relative_to(path)))
        return _found(name, inside, reading)
    if not path.is_file():
        raise UserError(f"{name} is a pipe or a device, which cannot be read twice. Save it to a file first.")
    if not os.access(path, os.R_OK):
        raise UserError(f"Cannot read {name}: permission denied.")
    file = InputFile(printable(name), path, reading.config.encoding, selection)
    if selection and not is_archive(file.head(512)):
        raise UserError(f"{name} is not a workbook or an archive, so :{selection} chooses nothing in it.")
    return file


def _found(name: str, paths: list[Path], reading: Reading) -> Input:
    """The files of a folder or a glob as one input."""
    files = [InputFile(printable(str(path)), path, reading.config.encoding) for path in without_own_output(paths)]
    if paths and not files:
        raise UserError(f"{name} holds only files that gemma-keras wrote. Pass your own pairs, or a prepared folder.")
    if len(files) < len(paths):
        reading.note(name, f"files that gemma-keras wrote, passed over: {len(paths) - len(files):,}")
    return Input(name, functools.partial(dispatch.read_found, name, files))


def _choose_split(name: str, readers: dict[str, Reader], asked: str | None, preferred: Sequence[str]) -> Input:
    validation = next((split for split in VALIDATION_SPLITS if split in readers), None)
    usual = next(iter(readers)) if len(readers) == 1 else "train"
    chosen = asked or next((split for split in preferred if split in readers), usual)
    if chosen not in readers:
        base = name.removesuffix(f":{asked}")
        raise UserError(f"{base} has no split {chosen}. It has: {listing(readers)}. Choose one as {base}:SPLIT.")
    return Input(name, readers[chosen], readers[validation] if validation and chosen == "train" else None)


def _read_demo(for_validation: bool, reading: Reading) -> Iterator[Pair]:
    if not (uses := reading.uses("en", "fr", "demo")):
        raise reading.missing_language("demo", ["en", "fr"])
    reading.note("demo", "sentences from a phrase grammar")
    # As validation data it goes on to sentences that `--data=demo` does not hold.
    pairs = demo_pairs(DEMO_SIZE + DEMO_SIZE // 10 * for_validation, reading.config.seed)
    for pair in pairs[DEMO_SIZE * for_validation :]:
        yield from reading.pairs(pair.source, pair.target, pair.origin, uses)
