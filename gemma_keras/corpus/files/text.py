"""Bytes to text and lines, in whichever encoding they were saved."""

import codecs
import itertools
import re
from collections.abc import Iterator

from gemma_keras.corpus import limits
from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.errors import UserError
from gemma_keras.text import languages

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# The encodings in which each group of languages used to be saved, the likeliest first.
_CODE_PAGES = {
    "bs cs hr hu pl ro sk sl sq": ["cp1250", "iso8859_2"],
    "be bg mk ru uk": ["cp1251", "koi8_r", "cp866"],
    "sr": ["cp1251", "cp1250"],
    "el": ["cp1253", "iso8859_7"],
    "az tr": ["cp1254"],
    "he yi": ["cp1255"],
    "ar fa ur": ["cp1256"],
    "et lt lv": ["cp1257"],
    "vi": ["cp1258"],
    "th": ["cp874"],
    "ja": ["cp932", "euc_jp"],
    "zh": ["gb18030", "cp950"],
    "ko": ["cp949"],
}
_WESTERN = ["cp1252", "iso8859_15", "mac_roman", "cp850"]
# What one Latin code page's letters become in another: signs that prose hardly uses, and signs or capitals in a word.
_OUT_OF_PLACE = re.compile(
    r"[\x80-\x9f‚ƒˆ˜†‡‰‹›¤¦¨¯¸±¶¹³¼½¾Ÿ─-▓]|(?<=[a-z])[À-ÞŠŽ]|(?<=[A-Za-z])[„“”…™·¡¿®«»](?=[a-z])"
)
_NON_ASCII_LINE = re.compile(rb"^[^\n\x80-\xff]*+[\x80-\xff].*", re.MULTILINE)


def peek(file: InputFile) -> str:
    """The start of a file, decoded well enough to tell its format."""
    head = file.head()
    return head.decode(_unicode_form(head) or "utf-8", "replace").lstrip("\ufeff")


def read_text(file: InputFile, reading: Reading, declared: str | None = None) -> Iterator[str]:
    """The text in chunks, less any byte-order mark. `declared` is the encoding that the file itself names."""
    chunks = file.chunks()
    first = next(chunks, b"")
    encoding = _known_encoding(first, file, reading)
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
    line = 1
    for number, chunk in enumerate(itertools.chain([first], chunks, [b""])):
        pending = decoder.getstate()[0]
        try:
            # ASCII reads the same in every candidate, so the choice waits for the first other byte.
            if encoding is None and not chunk.isascii():
                encoding = _guess(chunk, declared, f"{file.name}:{line + _first_non_ascii_line(chunk)}", reading)
                decoder = codecs.getincrementaldecoder(encoding)()
                if encoding != "utf-8":
                    reading.note(file.name, f"not UTF-8; read as {encoding} (--encoding overrides)", warn=True)
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            before = (pending + chunk)[: getattr(error, "start", 0)].decode(encoding or "utf-8", "ignore")
            line += before.count("\n")
            raise UserError(
                f"{file.name}:{line}: this line is not valid {encoding}. "
                "Mend it, or name the file's encoding with --encoding."
            ) from error
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise UserError(
                f"{file.name}:{line}: a NUL character, so the file is damaged or is not text. "
                "Remove it, or name the file's encoding with --encoding."
            )
        line += text.count("\n")
        yield text.lstrip("\ufeff") if number == 0 else text


def read_lines(file: InputFile, reading: Reading, declared: str | None = None) -> Iterator[str]:
    """The lines without their ends. U+2028, a form feed or a stray carriage return does not end a line."""
    rest, end, count = "", "", 0
    for chunk in read_text(file, reading, declared):
        text = rest + chunk
        end = end or ("\n" if "\n" in text else "\r" if "\r" in text[:-1] else "")
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r\n", "\n")
        if "\ufeff" in text:
            # Files joined with `cat` keep their marks.
            text = text.replace("\n\ufeff", "\n")
        *lines, rest = text.split(end or "\n")
        yield from lines
        count += len(lines)
        if len(rest) > limits.RECORD_CHARACTERS:
            raise limits.record_too_long(f"{file.name}:{count + 1}")
    if rest:
        yield rest.removesuffix("\r")


def _known_encoding(head: bytes, file: InputFile, reading: Reading) -> str | None:
    """A byte-order mark outranks --encoding, which serves for every file of the command."""
    form, flag = _unicode_form(head), reading.config.encoding
    if flag and not head.startswith(tuple(_MARKS)):
        named = _codec(flag)
        if named is None:
            raise UserError(f"Unknown --encoding={flag}. Give a name such as utf-8, utf-16, cp1252 or shift_jis.")
        form = form or f"{named}-le" if named in ("utf-16", "utf-32") else named
    if form and form != "utf-8":
        reading.note(file.name, form)
    return form


def _unicode_form(head: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows by the zero half of each ASCII character.
    even, odd = head[0:4096:2].count(0), head[1:4096:2].count(0)
    if max(even, odd) > max(1, min(len(head), 4096) // 50, 4 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _codec(name: str) -> str | None:
    try:
        b"\0\0\0\0".decode(name, "ignore")
    except (LookupError, ValueError):
        return None
    return codecs.lookup(name).name


def _first_non_ascii_line(chunk: bytes) -> int:
    found = _NON_ASCII_LINE.search(chunk)
    return chunk.count(b"\n", 0, found.start()) if found else 0


def _guess(chunk: bytes, declared: str | None, origin: str, reading: Reading) -> str:
    as_utf8 = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(chunk)
    valid = as_utf8.encode("utf-8", "ignore").decode()
    broken, sound = len(as_utf8) - len(valid), len(valid) - len(valid.encode("ascii", "ignore"))
    # Other encodings seldom form UTF-8 by chance. Mostly sound UTF-8 is damaged UTF-8, and is reported by line.
    if sound >= broken:
        return "utf-8"
    named = _codec(declared) if declared else None
    if named and not named.startswith(("utf", "ascii")):
        # What is labelled Latin-1 nearly always holds Windows's curly quotes too.
        return "cp1252" if named == "iso8859-1" else named
    sample = b"\n".join(found[0] for found in itertools.islice(_NON_ASCII_LINE.finditer(chunk), 300))
    encoding = _likeliest_code_page(sample, reading)
    if encoding is None:
        raise UserError(
            f"{origin}: this is not UTF-8, nor an encoding usual for {reading.source_lang} and {reading.target_lang}. "
            "Name it with --encoding, such as --encoding=cp1252."
        )
    return encoding


def _likeliest_code_page(sample: bytes, reading: Reading) -> str | None:
    """Bytes alone cannot tell cp1250 from cp1252 in a few lines. The languages can."""
    from charset_normalizer.md import mess_ratio

    wanted = {languages.primary(reading.source_lang), languages.primary(reading.target_lang)}
    candidates = [page for group, pages in _CODE_PAGES.items() if wanted & set(group.split()) for page in pages]
    mess = {}
    for rank, encoding in enumerate(candidates or _WESTERN):
        try:
            text = codecs.getincrementaldecoder(encoding)().decode(sample)
        except UnicodeDecodeError:
            continue
        odd = len(_OUT_OF_PLACE.findall(text)) + (0 if candidates else len(re.findall("[ŠšŽž]", text)))
        unusual = len(text) - len(text.encode("ascii", "ignore"))
        mess[encoding] = mess_ratio(text, 1.0) + 0.4 * odd / max(unusual, 1) + 0.01 * rank
    best = min(mess, key=mess.__getitem__, default=None)
    return best if best and mess[best] < 0.5 else None
