"""Bytes to text, and text to lines: the one decoder for corpora, flagfiles and the input of `translate`."""

import codecs
import itertools
from collections.abc import Iterable, Iterator

from gemma_keras.errors import UserError

_NAME_THE_ENCODING = (
    "Mend it, or name the file's encoding with --encoding, such as cp1252 (Western Windows and Excel), cp1251, "
    "shift_jis or utf-16-le."
)


def codec_name(encoding: str) -> str | None:
    """Python's name for a text encoding. None for an unknown name, and for a codec such as `hex`."""
    try:
        b"\0\0\0\0".decode(encoding, "ignore")
    except (LookupError, ValueError):
        return None
    return codecs.lookup(encoding).name


def choose_encoding(start: bytes, named: str | None) -> str:
    """The encoding of a byte-order mark at `start`, or else the `named` one, or else UTF-8."""
    from charset_normalizer.utils import identify_sig_or_bom

    return codecs.lookup(identify_sig_or_bom(start)[0] or named or "utf-8").name


def decode(chunks: Iterable[bytes], name: str, named: str | None, fix: str = _NAME_THE_ENCODING) -> Iterator[str]:
    """The text of each chunk as it arrives, without the byte-order mark. Bad bytes are refused with `fix` as advice."""
    chunks, start = iter(chunks), b""
    # A pipe may give a byte-order mark in pieces, or a short line and then nothing.
    while len(start) < 4 and b"\n" not in start and (chunk := next(chunks, b"")):
        start += chunk
    encoding = choose_encoding(start, named)
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for number, chunk in enumerate(itertools.chain([start], chunks, [b""])):
        pending = decoder.getstate()[0]
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            line += _count_lines((pending + chunk)[: getattr(error, "start", 0)].decode(encoding, "ignore"))
            raise UserError(f"{name}:{line}: this line is not valid {encoding}. {fix}") from error
        # UTF-16 without a byte-order mark is valid UTF-8, and shows only by its zero bytes.
        if "\0" in text:
            line += _count_lines(text.partition("\0")[0])
            raise UserError(f"{name}:{line}: a NUL character, so this is not {encoding} text. {fix}")
        line += _count_lines(text)
        yield text if number else text.lstrip("\ufeff")


def split_lines(chunks: Iterable[str], name: str, longest: int) -> Iterator[str]:
    """The lines without their ends: LF, CRLF, or CR in a text that starts with no LF. U+2028 and its like are text."""
    rest, count, ends_with_cr = "", 0, False
    for chunk in chunks:
        text = rest + chunk
        if "\r" in text:
            ends_with_cr |= not count and "\n" not in text and "\r" in text[:-1]
            # Twice, since a CRLF written through a Windows text stream becomes CR CR LF.
            text = text.replace("\r\n", "\n").replace("\r\n", "\n")
            if ends_with_cr:
                # The last character may be the first half of a CRLF.
                text = text[:-1].replace("\r", "\n") + text[-1]
        # Files joined with `cat` keep their byte-order marks.
        *lines, rest = text.replace("\n\ufeff", "\n").split("\n")
        if len(text) > longest:
            for number, line in enumerate([*lines, rest], count + 1):
                if len(line) > longest:
                    raise UserError(
                        f"{name}:{number}: this line is longer than the limit of {longest:,} characters. Split it."
                    )
        yield from lines
        count += len(lines)
    if rest:
        yield rest.removesuffix("\r")


def _count_lines(text: str) -> int:
    return text.count("\n") or text.count("\r")
