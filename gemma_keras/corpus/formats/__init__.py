"""The readers of corpus files, made from the table in `file_formats.py`, and which of them a file needs."""

import collections
import functools
import pkgutil
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, NoReturn

from gemma_keras import file_formats
from gemma_keras.corpus.context import MismatchError, Reading
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.formats import entries, json_records
from gemma_keras.corpus.pairs import Pair
from gemma_keras.documents.entries import Entries
from gemma_keras.documents.formats import function
from gemma_keras.documents.xml import nodes
from gemma_keras.file_formats import Format


class CorpusFormat(NamedTuple):
    """How files of one format give pairs.

    Attributes:
        read: gives the pairs of one file. None if a file only ever holds one side.
        entries: gives a file's texts, to be joined with those of another by their keys.
        is_one_side: whether a file that `read` could take is rather one of two such files.
    """

    name: str
    read: Callable[[InputFile, Reading], Iterator[Pair]] | None
    entries: Entries | None = None
    is_one_side: Callable[[InputFile], bool] = lambda _: True


def _corpus_format(form: Format) -> CorpusFormat:
    if form.read:
        read = pkgutil.resolve_name(f"{__name__}.{form.read}")
        if form.entries:
            return CorpusFormat(form.title, read, function(form.entries), json_records.is_one_object)
        return CorpusFormat(form.title, read)
    texts = function(form.entries)
    if form.languages == "many":
        return CorpusFormat(form.title, functools.partial(entries.multilingual, form.title, texts))
    if form.languages == "two":
        read = functools.partial(entries.bilingual, form.title, texts)
        return CorpusFormat(form.title, read, texts, functools.partial(entries.has_keys, texts))
    return CorpusFormat(form.title, None, texts)


def _refuse_xml(file: InputFile, _: Reading) -> NoReturn:
    root = nodes.root_of(file.peek())
    if not root and file.suffix != ".ts":
        # Parsing names the line at which the file is broken.
        collections.deque(nodes.read(file), maxlen=0)
    known = ", ".join(f"<{root}>" for form in _WITH_PAIRS for root in form.roots.split())
    found = f"is XML, but its root is <{root}>" if root else "has no XML root near its start"
    raise MismatchError(f"{file.name} {found}. Those that can be read are {known}.")


_WITH_PAIRS = [form for form in file_formats.FORMATS if form.gives_pairs]
BY_TITLE = {form.title: _corpus_format(form) for form in _WITH_PAIRS}
TABLE, WORKBOOK = BY_TITLE[file_formats.TABLE.title], BY_TITLE[file_formats.WORKBOOK.title]
LINES = CorpusFormat("line-aligned files", None)
OTHER_XML = CorpusFormat("XML", _refuse_xml)


def recognise(file: InputFile) -> CorpusFormat | None:
    """The format of a file: by its first bytes, or else its root element, or else its suffix, or else its text."""
    head, text = file.head(16), file.peek()
    root = nodes.root_of(text)
    found = [form for form in _WITH_PAIRS if head.startswith(form.magic)]
    found += [form for form in _WITH_PAIRS if root in form.roots.split()]
    if found:
        return BY_TITLE[found[0].title]
    named = file_formats.by_suffix(file.plain_name)
    if named and named.gives_pairs:
        return OTHER_XML if named.roots and named.is_xml else BY_TITLE[named.title]
    for form in _WITH_PAIRS:
        if form.pattern and re.search(form.pattern, text):
            return BY_TITLE[form.title]
    return OTHER_XML if re.match(r"\s*<\?xml\b", text) else None
