"""The formats of corpus files. To add one, write a module with a `read` or `entries` function, and list it here."""

import collections
import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn

from gemma_keras.corpus.context import MismatchError, Reading
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.formats import arrow, delimited, entries, json_records, xlsx
from gemma_keras.corpus.pairs import Pair
from gemma_keras.documents import locale_json, po, sgml, subtitles
from gemma_keras.documents.entries import Entries
from gemma_keras.documents.xml import android, memories, nodes, qt, xliff

Read = Callable[[InputFile, Reading], Iterator[Pair]]


class Format(NamedTuple):
    """Files are known by their `magic` first bytes, their XML root, a suffix, or a `pattern` in their start.

    Attributes:
        read: gives the pairs of one file. None if a file only ever holds one side.
        entries: gives a file's texts, to be joined with those of another by their keys.
        is_one_side: whether a file that `read` could take is rather one of two such files.
    """

    name: str
    read: Read | None
    suffixes: str = ""
    pattern: str = ""
    magic: tuple[bytes, ...] = ()
    roots: str = ""
    entries: Entries | None = None
    is_one_side: Callable[[InputFile], bool] = lambda _: True


def _bilingual(name: str, source: Entries, suffixes: str = "", pattern: str = "", roots: str = "") -> Format:
    read, has_keys = functools.partial(entries.bilingual, name, source), functools.partial(entries.has_keys, source)
    return Format(name, read, suffixes, pattern, (), roots, source, has_keys)


def _multilingual(name: str, source: Entries, roots: str) -> Format:
    return Format(name, functools.partial(entries.multilingual, name, source), roots=roots)


def _refuse_xml(file: InputFile, _: Reading) -> NoReturn:
    root = nodes.root_of(file.peek())
    if not root and file.suffix != ".ts":
        collections.deque(nodes.read(file), maxlen=0)
    known = ", ".join(f"<{root}>" for kind in FORMATS for root in kind.roots.split())
    found = f"is XML, but its root is <{root}>" if root else "has no XML root near its start"
    raise MismatchError(f"{file.name} {found}. Those that can be read are {known}.")


FORMATS = (
    _multilingual("TMX", memories.tmx_entries, "tmx"),
    _bilingual("XLIFF", xliff.entries, roots="xliff"),
    _multilingual("TBX", memories.tbx_entries, "martif tbx"),
    _bilingual("Qt .ts", qt.entries, roots="ts"),
    Format("Android strings", None, roots="resources", entries=android.entries),
    _multilingual("WMT XML", memories.wmt_entries, "dataset"),
    Format("WMT SGML", None, ".sgm .sgml", roots="srcset refset tstset mteval", entries=sgml.entries),
    Format(
        "JSON, JSONL",
        json_records.read,
        ".json .jsonl .ndjson .jsonlines .arb",
        r'\A\s*(\[\s*)?\{\s*"[^"\n]*"\s*:',
        entries=locale_json.entries,
        is_one_side=json_records.is_one_object,
    ),
    _bilingual(".po", po.entries, ".po .pot", r'(?m)^msgid ".*\n(".*\n)*msgstr'),
    Format(".mo", functools.partial(entries.bilingual, ".mo", po.compiled_entries), magic=po.MAGIC),
    Format("SRT, WebVTT", None, ".srt .vtt", rf"\AWEBVTT|\A\s*\d+\s*\n{subtitles.TIMING}", entries=subtitles.entries),
    TABLE := Format("CSV, TSV", delimited.read, ".csv .tsv .tab .psv"),
    # A workbook is a zip, so it is known by what the zip holds.
    WORKBOOK := Format("xlsx", xlsx.read),
    Format("Parquet", arrow.read, ".parquet .arrow .feather", magic=(b"PAR1\x15", b"ARROW1")),
)
LINES = Format("line-aligned files", None)
OTHER_XML = Format(
    "XML", _refuse_xml, ".tmx .xlf .xliff .sdlxliff .mqxliff .mxliff .txlf .tbx .xml .ts", r"\A\s*<\?xml\b"
)


def recognise(file: InputFile) -> Format | None:
    """The format of a file. Its first bytes outrank its root, that its suffix, and that its text."""
    head, text, kinds = file.head(16), file.peek(), (*FORMATS, OTHER_XML)
    root = nodes.root_of(text)
    found = (
        [kind for kind in kinds if head.startswith(kind.magic)]
        or [kind for kind in kinds if root in kind.roots.split()]
        or [kind for kind in kinds if file.suffix in kind.suffixes.split()]
        or [kind for kind in kinds if kind.pattern and re.search(kind.pattern, text)]
    )
    return found[0] if found else None
