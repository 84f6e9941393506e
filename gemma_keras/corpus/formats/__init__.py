"""The formats of corpus files. To add one, write a module with a `read` function and give it a line in `FORMATS`."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.formats import arrow, delimited, json_records, po, xlsx, xml
from gemma_keras.corpus.pairs import Pair


class Format(NamedTuple):
    """A reader, and how its files are known: by their `magic` first bytes, a suffix, or a `pattern` in their start."""

    name: str
    read: Callable[[InputFile, Reading], Iterator[Pair]]
    suffixes: str = ""
    pattern: str = ""
    magic: tuple[bytes, ...] = ()


FORMATS = (
    Format("TMX, XLIFF", xml.read, xml.SUFFIXES, r"\A\s*<(\?xml|!DOCTYPE tmx|tmx|xliff)\b"),
    Format("JSON, JSONL", json_records.read, ".json .jsonl .ndjson .jsonlines", r'\A\s*(\[\s*)?\{\s*"[^"\n]*"\s*:'),
    Format(".po", po.read, ".po .pot", r'(?m)^msgid ".*\n(".*\n)*msgstr'),
    TABLE := Format("CSV, TSV", delimited.read, ".csv .tsv .tab .psv"),
    # A workbook is a zip, so it is known by what the zip holds.
    WORKBOOK := Format("xlsx", xlsx.read),
    Format("Parquet", arrow.read, ".parquet .arrow .feather", magic=(b"PAR1\x15", b"ARROW1")),
)


def recognise(file: InputFile) -> Format | None:
    """The format of a file. Its first bytes outrank its suffix, and that outranks its text."""
    head, text = file.head(16), file.peek()
    found = (
        [kind for kind in FORMATS if head.startswith(kind.magic)]
        or [kind for kind in FORMATS if file.suffix in kind.suffixes.split()]
        or [kind for kind in FORMATS if kind.pattern and re.search(kind.pattern, text)]
    )
    return found[0] if found else None
