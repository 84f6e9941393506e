"""Which format of the table in `file_formats.py` a file to translate is in."""

import codecs
import pkgutil
import re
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
_TEMPLATES = ".erb .ejs .eex .heex .hbs .handlebars .mustache .j2 .jinja .jinja2 .njk .liquid .twig .tmpl .tpl .gohtml"
# No suffix here is also a language's code of two letters.
_PROGRAMS = (
    ".js .mjs .cjs .jsx .tsx .mts .cts .coffee .vue .svelte .astro .css .scss .sass .less .py .pyi .rb .phtml .java "
    ".kt .kts .scala .groovy .gradle .swift .dart .go .c .h .cc .cpp .hpp .m .mm .vb .ex .exs .erl .hs .clj .gd .r "
    ".sql .bash .zsh .bat .cmd .ps1 .pm .haml .slim .pug .jsp .aspx .cshtml .razor .xaml"
)
# Polish, Czech, Serbo-Croatian, Malayalam and so on, or else Perl, C#, the shell and OCaml.
_PROGRAMS_OR_LANGUAGES = ".pl .cs .sh .ml .el .sv .as .sc .rs .lua .tcl .nim"
_LINE_OF_CODE = re.compile(
    rb"""(?x) \s* (?: (?://|/\*|\(\*|;;|\#\s|--\s) | [{}]\s*\Z | [\w.]+=\S | \((?:def|setq|require|use-)
    | .*(?:[)\]"']\s*;|\{|;\s*(?:then|do))\s*\Z | (?:use|using|package|import|namespace|my|our)\s.*;\s*\Z
    | (?:let|local|export)\s[^=]+= | (?:echo|printf|print|cd|set|mkdir)\s+[-"'$./] | (?:fi|done|esac|end)\s*\Z )"""
)


def function(name: str) -> Callable[..., Any]:
    """The function that a format's `rewrite` or `entries` names."""
    return pkgutil.resolve_name(f"gemma_keras.documents.{name}")


def format_of(name: str) -> str | None:
    """The `--input_format` that a file's name stands for, if it can be written back."""
    path = PurePath(name)
    if path.suffix.lower() in _TEMPLATES.split():
        return "html" if format_of(path.stem) == "html" else None
    form = file_formats.by_suffix(name)
    return form.flag if form and form.flag else None


def is_structured(name: str, start: bytes) -> bool:
    """Whether a file with this name and these first bytes is something other than lines of text."""
    if form := file_formats.by_suffix(name):
        return form is not PLAIN_TEXT
    if _is_code(name, start):
        return True
    is_binary = b"\0" in start and filetype.guess_extension(start) is not None
    return is_binary or PurePath(name).suffix.lower() in _ARCHIVES or start.lstrip().startswith(b"<?xml")


def _is_code(name: str, start: bytes) -> bool:
    """Whether a file is a program or a template. Where its suffix may name a language, its first lines decide."""
    suffix = PurePath(name).suffix.lower()
    start = start.removeprefix(codecs.BOM_UTF8)
    if suffix in f"{_TEMPLATES} {_PROGRAMS}".split() or start.startswith((b"#!/", b"<?php")):
        return True
    lines = [line for line in start.replace(b"\0", b"").splitlines() if line.strip()]
    code = [line for line in lines if _LINE_OF_CODE.match(line)]
    return suffix in _PROGRAMS_OR_LANGUAGES.split() and 2 * len(code) > len(lines)


def choose(file: File, asked: str | None) -> Format:
    """The format `asked` for, or else the one of the file's name. Among kinds of XML, the root element decides."""
    if asked and asked not in BY_FLAG:
        raise UserError(f"Unknown format {asked!r}. Choose from: {', '.join(BY_FLAG)}.")
    if not asked and not is_structured(file.name, file.head(512)):
        return PLAIN_TEXT
    form = BY_FLAG.get(asked or format_of(file.name) or "")
    if form and form.roots:
        root = nodes.root_of(file.peek())
        # A file with no root is left to the parser, which names the line. A `.ts` file with none is TypeScript.
        if root or form.flag == "qt":
            form = next((each for each in BY_FLAG.values() if root in each.roots.split()), None)
    if form is None and (_is_code(file.name, file.head(512)) or format_of(file.name) == "qt"):
        cause = (
            f"{file.name} is source code, which would not run once translated. Move its messages to a locale file, "
            "such as JSON or .po, and translate that."
        )
        raise MismatchError(
            f"{cause} If it is an HTML template, pass --input_format=html. If it is lines of text, pass "
            "--input_format=lines.",
            without_flags=cause,
        )
    if form is None:
        raise MismatchError(
            f"{file.name} is not in a format that can be written back. Those are: {', '.join(BY_FLAG)} "
            f"({' '.join(SUFFIXES)}). If it is one of them, name it with --input_format; --input_format=lines "
            "translates every line as it stands.",
            without_flags=f"{file.name} does not hold what its name stands for, such as Android's strings in an .xml "
            "file. Give it the suffix of its own format, or copy its texts into a .txt file.",
        )
    if form.keyed and file.head(6) == b"bplist":
        raise MismatchError(f"{file.name} was compiled by Xcode. Use the project's own file, which is text.")
    if form.keyed and not asked:
        function("keyed.settings.refuse")(file, form)
    return form
