"""Flagfiles: reading their lines, and writing settings as text that gives the same settings back."""

import dataclasses
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from gemma_keras import plaintext
from gemma_keras.errors import UserError

logger = logging.getLogger(__name__)
# A flagfile has a flag a line and strips trailing white space, so free text is written with escapes.
TEXT_FLAGS = ("prefix", "suffix")
_NAMED = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\"}
_ESCAPE = re.compile(r"\\([ntr\\]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})")
_QUOTED = re.compile(r"""["“].*["”]|['‘].*['’]""")
_LONGEST_LINE = 1_000_000


def expand(arguments: Iterable[str], read: list[str], reading: tuple[str, ...] = ()) -> Iterator[str]:
    """`arguments`, with each `--flagfile` replaced by its flags and added to `read`.

    `reading` has the flagfiles that include these arguments. The rules are absl's, whose own reader takes only the
    locale's encoding and no byte-order mark.
    """
    arguments = iter(arguments)
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            yield argument
        elif (path := value.strip() if equals else next(arguments, None)) is None:
            raise UserError("--flagfile needs a file, as in --flagfile=flags/demo.flags.")
        elif path in reading:
            logger.warning("%s includes itself. It is read once.", path)
        elif path:
            read.append(os.path.expanduser(path))
            yield from expand(_read(path), read, (*reading, path))


def _read(path: str) -> Iterator[str]:
    """The lines of a flagfile that are neither blank nor comments."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            chunks = iter(lambda: file.read(2**16), b"")
            lines = plaintext.read_lines(chunks, path, None, _LONGEST_LINE, "Save the flagfile as UTF-8.")
            for number, line in enumerate(map(str.strip, lines), 1):
                if line and not line.startswith(("#", "//")):
                    yield _unquoted(line, path, number)
    except OSError as error:
        raise UserError(f"Cannot read the flagfile {path}: {error.strerror}.") from None


def _unquoted(line: str, path: str, number: int) -> str:
    """The flag without the quotes around its whole value, which a shell would have removed."""
    flag, _, value = line.partition("=")
    if not _QUOTED.fullmatch(value) or _was_trained_with(flag.lstrip("-"), value, path):
        return line
    inside = value[1:-1]
    if value[0] in inside or value[-1] in inside:
        raise UserError(
            f"{path}:{number}: it is not clear which quotes are part of the value. A flagfile needs none around a "
            r"value, so remove those. To begin a prefix or a suffix with a quote, write \x22 or \x27."
        )
    return f"{flag}={inside}"


def _was_trained_with(name: str, value: str, path: str) -> bool:
    """Whether this is a run's `train.flags`, and the run was really trained with the quotes in the value."""
    file = Path(path).expanduser()
    if file.name != "train.flags":
        return False
    try:
        recorded = json.loads(file.with_name("run.json").read_bytes())["settings"][name]
    except (OSError, ValueError, LookupError, TypeError):
        return False
    return bool(recorded == (unescape(value) if name in TEXT_FLAGS else value))


def unescape(text: str) -> str:
    r"""Reads `\n`, `\t`, `\r`, `\\`, `\x20` and `\u2028`. Any other backslash stays as it is."""
    return _ESCAPE.sub(lambda match: _NAMED.get(match[1]) or chr(int(match[1][1:], 16)), text)


def escape(text: str) -> str:
    escaped = "".join(c if c.isprintable() and c != "\\" else c.encode("unicode_escape").decode() for c in text)
    # Reading would remove quotes around the value, and a space at its end.
    escaped = re.sub("^[\"'“‘]", lambda quote: rf"\u{ord(quote[0]):04x}", escaped)
    return escaped[:-1] + r"\x20" if escaped.endswith(" ") else escaped


def flatten(*groups: Any) -> dict[str, Any]:
    """The settings of several groups by flag name, without those left unset."""
    return {name: value for group in groups for name, value in dataclasses.asdict(group).items() if value is not None}


def render(settings: dict[str, Any]) -> str:
    lines = []
    for name, value in settings.items():
        if isinstance(value, bool):
            lines.append(f"--{name}" if value else f"--no{name}")
        else:
            lines.append(f"--{name}={escape(value) if name in TEXT_FLAGS else value}")
    return "\n".join(lines) + "\n"
