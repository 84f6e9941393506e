"""Bytes to text and to lines, for corpora, documents, flagfiles and the input of `translate`."""

import codecs
import io
import itertools
from collections.abc import Iterable, Iterator

from gemma_keras.errors import UserError

_NAME_THE_ENCODING = (
    "Mend it, or name the file's encoding with --encoding, such as cp1252 (Western Windows and Excel), cp1251, "
    "shift_jis or utf-16-le."
)
# The mark of UTF-32-LE begins with that of UTF-16-LE, so it comes first.
_MARKED = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_START_BYTES, _CHUNK_CHARACTERS = 2**16, 2**20
# Bad bytes are decoded as this character, which no sound text holds, so that the error can name their line.
_BAD = "\udc80"
codecs.register_error("gemma-keras", lambda error: (_BAD, getattr(error, "end", 0)))


def codec_name(encoding: str) -> str | None:
    """Python's name for a text encoding. None for an unknown name, and for a codec such as `hex`."""
    try:
        b"\0\0\0\0".decode(encoding, "ignore")
    except (LookupError, ValueError):
        return None
    return codecs.lookup(encoding).name


def marked_encoding(start: bytes) -> str | None:
    """The encoding of the byte-order mark that these bytes begin with, if any."""
    return next((name for name in _MARKED if start.startswith("\ufeff".encode(name))), None)


def choose_encoding(start: bytes, named: str | None) -> str:
    """The encoding of a byte-order mark at `start`, or else the `named` one, or else UTF-8."""
    encoding = marked_encoding(start) or codecs.lookup(named or "utf-8").name
    # With no mark, these two are in the byte order of Windows.
    return f"{encoding}-le" if encoding in ("utf-16", "utf-32") else encoding


def read_text(chunks: Iterable[bytes], name: str, named: str | None) -> Iterator[str]:
    """The text in pieces, with its line ends as they are and without a byte-order mark."""
    stream, line = _open(chunks, named, lines=False), 1
    text = stream.read(_CHUNK_CHARACTERS).removeprefix("\ufeff")
    while text:
        if _BAD in text or "\0" in text:
            raise _not_text(text, name, line, stream.encoding, _NAME_THE_ENCODING)
        yield text
        line += _line_ends(text)
        text = stream.read(_CHUNK_CHARACTERS)


def read_lines(
    chunks: Iterable[bytes], name: str, named: str | None, longest: int, fix: str = _NAME_THE_ENCODING
) -> Iterator[str]:
    """Each line as soon as it has arrived, without its end. Bad bytes are refused with `fix` as the advice."""
    stream, number = _open(chunks, named, lines=True), 0
    while line := stream.readline(longest + len("\ufeff\r\n")):
        number += 1
        if _BAD in line or "\0" in line:
            raise _not_text(line, name, number, stream.encoding, fix)
        # Files joined with `cat` keep their byte-order marks, so any line may begin with one.
        line = line.removeprefix("\ufeff").rstrip("\r\n")
        if len(line) > longest:
            raise UserError(f"{name}:{number}: this line is longer than the limit of {longest:,} characters. Split it.")
        yield line


class _Chunks(io.RawIOBase):
    """Chunks as the stream of a `TextIOWrapper`, which takes a chunk of any size."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return next(self._chunks, b"")


def _open(chunks: Iterable[bytes], named: str | None, *, lines: bool) -> io.TextIOWrapper:
    """Reads up to the first LF, to choose the encoding and the line ends. With no LF there, CR ends a line too."""
    chunks, start = iter(chunks), b""
    encoding, has_lf = choose_encoding(start, named), False
    for chunk in chunks:
        start += chunk
        encoding = choose_encoding(start, named)
        has_lf = "\n" in start.decode(encoding, "ignore")
        if has_lf or len(start) >= _START_BYTES:
            break
    newline = None if lines and not has_lf else "\n"
    stream = _Chunks(itertools.chain([start], chunks))
    return io.TextIOWrapper(stream, encoding, "gemma-keras", newline)  # type: ignore[arg-type]


def _not_text(text: str, name: str, first_line: int, encoding: str, fix: str) -> UserError:
    # UTF-16 without a byte-order mark is valid UTF-8, and shows only by its zero bytes.
    before, bad, _ = text.partition(_BAD if _BAD in text else "\0")
    line = first_line + _line_ends(before)
    cause = f"this line is not valid {encoding}" if bad == _BAD else f"a NUL character, so this is not {encoding} text"
    cause = f"{name}:{line}: {cause}."
    return UserError(f"{cause} {fix}", without_flags=f"{cause} Open the file in an editor, and save it as UTF-8.")


def _line_ends(text: str) -> int:
    return text.count("\n") or text.count("\r")
