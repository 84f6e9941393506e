"""The one table of file formats. Flags, messages, `--data` and `translate` all take their lists from it.

Functions stand here by name, because `--help` reads the table and must not wait for the parsers to be imported.
"""

from pathlib import PurePath
from typing import Literal, NamedTuple

# Patterns whose group finds the encoding that a file declares.
XML_ENCODING = r"""\A\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)"""
PO_CHARSET = r"Content-Type:[^\n]*charset=([\w.-]+)"
HTML_CHARSET = r"""(?i)(?:<meta[^<>]+charset|\A<\?xml[^<>]+encoding)\s*=\s*["']?([\w.-]+)"""
# This stands where a format declares nothing, and has Java's rule: a file that is not UTF-8 is ISO-8859-1.
UTF8_OR_LATIN1 = r"(?!)"

_TIME = r"(?:(\d{1,4}):)?(\d\d?):(\d\d?)(?:[,.](\d{1,3}))?"
SUBTITLE_TIMING = rf"[ \t]*{_TIME}[ \t]*-->[ \t]*{_TIME}"


class Format(NamedTuple):
    """A kind of file: how it is recognised, and what can be done with it.

    Attributes:
        title: its name in messages about `--data`. Files of two formats with one title can be read together.
        suffixes, roots: its files' suffixes, and its root elements if it is markup, parted by spaces.
        magic, pattern: its first bytes, or a pattern in its first text.
        flag: its name for `--input_format`, if it can be translated.
        rewrite: the function under `documents/` that translates its text, or its bytes if it is `binary`.
        update: the class under `documents/updating/` that brings a translation up to date.
        entries: the function under `documents/` that gives its texts as training data.
        languages: how many languages each of those entries has.
        read: the function under `corpus/formats/` that gives the pairs of a table or of records.
        declaration: a pattern that finds the encoding that a file declares.
        is_catalogue: its files hold a program's messages, and are named after the program's parts.
        keyed: the class under `documents/keyed/` that parses its files, if they are locale files of one language.
    """

    title: str
    suffixes: str = ""
    roots: str = ""
    magic: tuple[bytes, ...] = ()
    pattern: str = ""
    flag: str = ""
    rewrite: str = ""
    binary: bool = False
    update: str = "keyless.KeylessUpdate"
    entries: str = ""
    languages: Literal["one", "two", "many"] = "one"
    read: str = ""
    declaration: str | None = None
    is_catalogue: bool = False
    keyed: str = ""

    @property
    def is_xml(self) -> bool:
        return self.declaration == XML_ENCODING

    @property
    def gives_pairs(self) -> bool:
        return bool(self.entries or self.read)


def _keyed(title: str, suffixes: str, flag: str, keyed: str, declaration: str | None = None) -> Format:
    return Format(
        title,
        suffixes,
        flag=flag,
        rewrite=f"keyed.{keyed}.rewrite",
        update="locale_file.LocaleUpdate",
        entries=f"keyed.{keyed}.entries",
        declaration=declaration,
        is_catalogue=True,
        keyed=keyed,
    )


_JSON = _keyed("JSON, JSONL", ".json .jsonc .arb", "json", "json_file.JsonFile")
PLAIN_TEXT = Format("plain text", ".txt .text", flag="lines", rewrite="plain.rewrite")
TABLE = Format("CSV, TSV", ".csv .tsv .tab .psv", read="delimited.read")
WORKBOOK = Format("xlsx", ".xlsx", read="xlsx.read")
FORMATS = (
    PLAIN_TEXT,
    Format("TMX", ".tmx", "tmx", entries="xml.memories.tmx_entries", languages="many", declaration=XML_ENCODING),
    Format("TBX", ".tbx", "martif tbx", entries="xml.memories.tbx_entries", languages="many", declaration=XML_ENCODING),
    Format(
        "XLIFF",
        ".xlf .xliff .sdlxliff .mqxliff .mxliff .txlf",
        "xliff",
        flag="xliff",
        rewrite="xml.xliff.rewrite",
        update="xliff.XliffUpdate",
        entries="xml.xliff.entries",
        languages="two",
        declaration=XML_ENCODING,
    ),
    Format(
        "Qt .ts",
        ".ts",
        "ts",
        flag="qt",
        rewrite="xml.qt.rewrite",
        update="qt.QtUpdate",
        entries="xml.qt.entries",
        languages="two",
        declaration=XML_ENCODING,
        is_catalogue=True,
    ),
    Format(
        "Android strings",
        ".xml",
        "resources",
        flag="android",
        rewrite="xml.android.rewrite",
        update="android.AndroidUpdate",
        entries="xml.android.entries",
        declaration=XML_ENCODING,
        is_catalogue=True,
    ),
    Format("WMT XML", "", "dataset", entries="xml.memories.wmt_entries", languages="many", declaration=XML_ENCODING),
    Format("WMT SGML", ".sgm .sgml", "srcset refset tstset mteval", entries="sgml.entries"),
    _JSON._replace(pattern=r'\A\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', read="json_records.read"),
    Format("JSON, JSONL", ".jsonl .ndjson .jsonlines", entries=_JSON.entries, read="json_records.read"),
    _keyed("YAML", ".yml .yaml", "yaml", "yaml_file.YamlFile"),
    _keyed(".properties", ".properties", "properties", "properties.PropertiesFile", UTF8_OR_LATIN1),
    _keyed(".strings", ".strings", "strings", "apple_strings.StringsFile"),
    _keyed(".stringsdict", ".stringsdict", "stringsdict", "xml_files.StringsdictFile", XML_ENCODING),
    Format(
        ".xcstrings",
        ".xcstrings",
        flag="xcstrings",
        rewrite="keyed.string_catalog.rewrite",
        update="string_catalog.StringCatalogUpdate",
        entries="keyed.string_catalog.entries",
        languages="many",
        is_catalogue=True,
    ),
    _keyed(".resx", ".resx .resw", "resx", "xml_files.ResxFile", XML_ENCODING),
    _keyed("PHP arrays", ".php", "php", "php.PhpFile"),
    Format(
        ".po",
        ".po .pot",
        pattern=r'(?m)^msgid ".*\n(".*\n)*msgstr',
        flag="po",
        rewrite="po.rewrite",
        update="po.CatalogueUpdate",
        entries="po.entries",
        languages="two",
        declaration=PO_CHARSET,
        is_catalogue=True,
    ),
    Format(
        ".mo",
        ".mo",
        magic=(b"\xde\x12\x04\x95", b"\x95\x04\x12\xde"),
        entries="po.compiled_entries",
        languages="two",
        is_catalogue=True,
    ),
    Format(
        "SRT, WebVTT",
        ".srt",
        pattern=rf"\A\s*\d+\s*\n{SUBTITLE_TIMING}",
        flag="srt",
        rewrite="subtitles.rewrite",
        update="subtitles.SubtitleUpdate",
        entries="subtitles.entries",
    ),
    Format(
        "SRT, WebVTT",
        ".vtt",
        pattern=r"\AWEBVTT",
        flag="vtt",
        rewrite="subtitles.rewrite",
        update="subtitles.SubtitleUpdate",
        entries="subtitles.entries",
    ),
    TABLE,
    WORKBOOK,
    Format("Parquet", ".parquet .arrow .feather", magic=(b"PAR1\x15", b"ARROW1"), read="arrow.read"),
    Format("Markdown", ".md .markdown", flag="markdown", rewrite="markdown.rewrite", update="markdown.MarkdownUpdate"),
    Format("MDX", ".mdx", flag="mdx", rewrite="markdown.rewrite_mdx", update="markdown.MarkdownUpdate"),
    Format("HTML", ".html .htm .xhtml", flag="html", rewrite="html.rewrite", declaration=HTML_CHARSET),
    Format("Word", ".docx", flag="docx", rewrite="xml.docx.rewrite", binary=True, update="docx.WordUpdate"),
    # These are listed so that they are never taken for lines of text. No suffix here is also a language's code.
    Format("other locale files", ".json5 .toml .ini .ftl"),
    Format("other documents", ".rst .adoc .tex .rtf .ass .ssa .ipynb .svg .pdf .epub"),
    Format("other office files", ".doc .odt .ods .odp .xls .ppt .pptx"),
)
BY_FLAG = {form.flag: form for form in FORMATS if form.flag}
_BY_SUFFIX = {suffix: form for form in FORMATS for suffix in form.suffixes.split()}


def by_suffix(name: str) -> Format | None:
    """The format that the suffix of a file's name stands for."""
    return _BY_SUFFIX.get(PurePath(name).suffix.lower())
