"""The documents that `translate --input` names: one file, or those of a folder or a glob, mirrored under `--output`."""

import contextlib
import glob
import hashlib
import itertools
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gemma_keras import documents, storage
from gemma_keras.config import TextConfig
from gemma_keras.corpus import lines
from gemma_keras.corpus.context import listing, printable
from gemma_keras.corpus.files.archives import is_hidden
from gemma_keras.corpus.files.own_output import without_own_output
from gemma_keras.documents.keyed import settings
from gemma_keras.errors import UserError
from gemma_keras.storage import disk, outputs, receipts

logger = logging.getLogger(__name__)


class Found(NamedTuple):
    """A document that parses. `place` is its path within the folder, and empty for a file that was named by itself."""

    name: str
    content: bytes
    place: str = ""
    location: str = ""


def find(text: TextConfig) -> list[Found]:
    """The input's documents, each checked. The list is empty if the input is a stream of lines."""
    if text.input in ("", "-"):
        return [] if text.input_format in (None, "lines") else [_checked("the input", text.input, text)]
    if listed := _listed(text):
        root, paths = listed
        output = Path(os.path.realpath(disk.path_of(text.output or str(root))))
        if root.resolve() in output.parents:
            paths = [path for path in paths if output not in path.resolve().parents]
        return _in_folder(root, paths, text, documents.check)
    path = storage.local_copy(text.input)
    start = storage.read_start(str(path), 512)[0] if not disk.is_stream(path) else b""
    is_lines = text.input_format == "lines" if text.input_format else not documents.is_structured(text.input, start)
    return [] if is_lines else [_checked(text.input, str(path), text)]


def for_sync(text: TextConfig, is_output: Callable[[Path], bool]) -> list[Found]:
    """The same for `sync`, which parses each document itself, and takes a file of lines for one too."""
    if listed := _listed(text):
        root, paths = listed
        return _in_folder(root, [path for path in paths if not is_output(path)], text, documents.check_kind)
    return [_checked(text.input, text.input, text, check=documents.check_kind)]


def _listed(text: TextConfig) -> tuple[Path, list[Path]] | None:
    """The root of a folder or a glob, and the paths in it. None for one file."""
    if not storage.exists(text.input) and not storage.is_remote(text.input) and glob.has_magic(text.input):
        pattern = disk.path_of(text.input)
        root = Path(*itertools.takewhile(lambda part: not glob.has_magic(part), pattern.parts))
        return root, list(map(Path, glob.glob(str(pattern), recursive=True)))
    path = storage.local_copy(text.input)
    return (
        (path, [file for file in path.rglob("*") if not is_hidden(file.relative_to(path))]) if path.is_dir() else None
    )


def mirror(text: TextConfig, found: list[Found]) -> outputs.OwnedFiles:
    """The output of a folder. Each input has its own receipt, so that several can share one output folder."""
    if text.output in ("", "-"):
        raise UserError(f"{text.input} names a set of files. Pass --output with the folder to write them in.")
    digest = hashlib.sha256(os.fsencode(storage.absolute(text.input))).hexdigest()[:8]
    names = sorted((each.place for each in found), key=lambda place: (place.count("/"), place))
    return outputs.OwnedFiles(
        folder=text.output,
        kind=f"{receipts.TRANSLATE}-{digest}",
        names=names,
        recognise=tuple,
        overwrite=text.overwrite,
        receipt_on_top=True,
    )


def _checked(
    name: str, location: str, text: TextConfig, place: str = "", check: Callable[..., None] = documents.check
) -> Found:
    with lines.open_input(location) as stream:
        found = Found(printable(name), stream.read(), place, location)
    check(found.content, found.name, form=text.input_format, encoding=text.encoding)
    return found


def _in_folder(root: Path, paths: list[Path], text: TextConfig, check: Callable[..., None]) -> list[Found]:
    files = without_own_output(sorted(path for path in paths if path.is_file()))
    found, others = [], []
    for file in files:
        if not settings.is_named_as_settings(str(file)) and (text.input_format or documents.format_of(file.name)):
            with contextlib.suppress(documents.MismatchError):
                found.append(_checked(str(file), str(file), text, os.path.relpath(file, root), check))
                continue
        others.append(file.name)
    if outside := [each.name for each in found if each.place.startswith("../")]:
        raise UserError(f"{outside[0]} lies outside {root}, so it has no place under --output. Put no .. after a *.")
    if not found:
        raise UserError(
            f"{text.input} holds no file that can be translated ({' '.join(documents.SUFFIXES)}). Its files: "
            f"{listing(others)}. To read them as plain text, pass --input_format=lines."
        )
    if others:
        logger.warning(
            "Passed over %s files in other formats, or of settings: %s.", f"{len(others):,}", listing(others, 5)
        )
    return found
