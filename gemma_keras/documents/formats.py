"""The formats that can be written back. To add one, write a `rewrite` function and give it a line in `FORMATS`."""

import dataclasses
import functools
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any, NamedTuple

import filetype

from gemma_keras.documents import html, locale_json, markdown, po, subtitles
from gemma_keras.documents.files import File, MismatchError
from gemma_keras.documents.filling import Filler, unwrapped
from gemma_keras.documents.xml import android, docx, nodes, qt, xliff
from gemma_keras.errors import UserError


class Format(NamedTuple):
    """`rewrite` gives the translation of a file's text, or of its bytes if the format is `binary`.

    Attributes:
        declaration: a pattern whose group finds the encoding that a file names.
        root: the root element, for a kind of XML.
    """

    rewrite: Callable[[Any, Filler], Any]
    suffixes: str
    declaration: str | None = None
    root: str = ""
    binary: bool = False


def _rewrite_lines(text: str, fill: Filler) -> str:
    one_line = dataclasses.replace(fill, translate=lambda segment: unwrapped(fill.translate(segment)))
    return "\n".join(one_line.at(number).text(line) for number, line in enumerate(text.split("\n"), 1))


FORMATS = {
    "lines": Format(_rewrite_lines, ".txt .text"),
    "po": Format(po.rewrite, ".po .pot", po.CHARSET),
    "xliff": Format(xliff.rewrite, ".xlf .xliff .sdlxliff .mqxliff .mxliff .txlf", nodes.ENCODING, "xliff"),
    "json": Format(locale_json.rewrite, ".json .arb"),
    "android": Format(android.rewrite, ".xml", nodes.ENCODING, "resources"),
    "qt": Format(qt.rewrite, ".ts", nodes.ENCODING, "ts"),
    "srt": Format(subtitles.rewrite, ".srt"),
    "vtt": Format(subtitles.rewrite, ".vtt"),
    "markdown": Format(markdown.rewrite, ".md .markdown"),
    "mdx": Format(functools.partial(markdown.rewrite, mdx=True), ".mdx"),
    "html": Format(html.rewrite, ".html .htm .xhtml", html.CHARSET),
    "docx": Format(docx.rewrite, ".docx", binary=True),
}
_BY_SUFFIX = {suffix: name for name, form in FORMATS.items() for suffix in form.suffixes.split()}
SUFFIXES = tuple(_BY_SUFFIX)
# Translating these a line at a time would wreck them. None of the suffixes is also a language's code.
_STRUCTURED = re.compile(
    r"\.(tmx|tbx|sgml?|csv|tsv|jsonl|ndjson|json5|ya?ml|toml|ini|properties|strings|stringsdict|xcstrings|resx|ftl|rst"
    r"|adoc|tex|rtf|ass|ssa|ipynb|svg|mo|pdf|doc|od[tsp]|xlsx?|pptx?|epub|parquet|zip|tar|gz|bz2|xz)",
    re.IGNORECASE,
)


def format_of(name: str) -> str | None:
    """The format that a file's name stands for, if it can be written back."""
    return _BY_SUFFIX.get(PurePath(name).suffix.lower())


def is_structured(name: str, start: bytes) -> bool:
    """Whether a file with this name and these first bytes is something other than lines of text."""
    if form := format_of(name):
        return form != "lines"
    is_binary = b"\0" in start and filetype.guess_extension(start) is not None
    return bool(_STRUCTURED.fullmatch(PurePath(name).suffix)) or is_binary or start.lstrip().startswith(b"<?xml")


def choose(file: File, asked: str | None) -> Format:
    """The format `asked` for, or else the one of the file's name. Among kinds of XML, the root element decides."""
    if asked and asked not in FORMATS:
        raise UserError(f"Unknown format {asked!r}. Choose from: {', '.join(FORMATS)}.")
    form = FORMATS.get(asked or (format_of(file.name) or "" if is_structured(file.name, file.head(512)) else "lines"))
    if form and form.root:
        root = nodes.root_of(file.peek())
        # A file with no root is left to the parser, which names the line, unless it is TypeScript.
        is_broken = not root and form.root != "ts"
        form = form if is_broken else next((each for each in FORMATS.values() if root and each.root == root), None)
    if form is None:
        raise MismatchError(
            f"{file.name} is not in a format that can be written back. Those are: gettext, XLIFF, locale JSON, Android "
            f"strings, Qt, subtitles, Markdown, HTML, Word and plain text ({' '.join(SUFFIXES)}). If it is one of "
            "them, name it with --input_format; --input_format=lines translates every line as it stands."
        )
    return form
