"""Which format of the table in `file_formats.py` a file to translate is in."""

import pkgutil
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import filetype

from gemma_keras import file_formats
from gemma_keras.documents.files import File, MismatchError
from gemma_keras.documents.xml import nodes
from gemma_keras.errors import UserError
from gemma_keras.file_formats import BY_FLAG, PLAIN_TEXT, Format

SUFFIXES = tuple(suffix for form in BY_FLAG.values() for suffix in form.suffixes.split())
_ARCHIVES = (".zip", ".tar", ".gz", ".bz2", ".xz")


def function(name: str) -> Callable[..., Any]:
    """The function that a format's `rewrite` or `entries` names."""
    return pkgutil.resolve_name(f"gemma_keras.documents.{name}")


def format_of(name: str) -> str | None:
    """The `--input_format` that a file's name stands for, if it can be written back."""
    form = file_formats.by_suffix(name)
    return form.flag if form and form.flag else None


def is_settings(name: str) -> bool:
    """Whether this is the name of a file, such as `package.json`, that lies among documents and holds no messages."""
    form = file_formats.by_suffix(name)
    return form is not None and name in form.settings.split()


def is_structured(name: str, start: bytes) -> bool:
    """Whether a file with this name and these first bytes is something other than lines of text."""
    if form := file_formats.by_suffix(name):
        return form is not PLAIN_TEXT
    is_binary = b"\0" in start and filetype.guess_extension(start) is not None
    return is_binary or PurePath(name).suffix.lower() in _ARCHIVES or start.lstrip().startswith(b"<?xml")


def choose(file: File, asked: str | None) -> Format:
    """The format `asked` for, or else the one of the file's name. Among kinds of XML, the root element decides."""
    if asked and asked not in BY_FLAG:
        raise UserError(f"Unknown format {asked!r}. Choose from: {', '.join(BY_FLAG)}.")
    if not asked and not is_structured(file.name, file.head(512)):
        return PLAIN_TEXT
    form = BY_FLAG.get(asked or format_of(file.name) or "")
    if form and form.is_xml:
        root = nodes.root_of(file.peek())
        # A file with no root is left to the parser, which names the line. A `.ts` file with none is TypeScript.
        if root or form.flag == "qt":
            form = next((each for each in BY_FLAG.values() if root in each.roots.split()), None)
    if form is None:
        raise MismatchError(
            f"{file.name} is not in a format that can be written back. Those are: {', '.join(BY_FLAG)} "
            f"({' '.join(SUFFIXES)}). If it is one of them, name it with --input_format; --input_format=lines "
            "translates every line as it stands."
        )
    return form
