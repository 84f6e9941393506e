"""What the names of columns and keys say about their content."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gemma_keras.corpus.context import Reading, listing
from gemma_keras.errors import UserError
from gemma_keras.text import languages


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SOURCE = _set("source sources src original orig input inputs msgid quelle quelltext ausgangstext origen 原文")
_TARGET = _set(
    "target targets tgt trg translation translations translated output outputs reference ref msgstr "
    "cible traduction ziel zieltext übersetzung destino traducción 訳文 译文"
)
_TEXT = _set(
    "text texts texte sentence sentences sent string strings segment segments seg phrase phrases word words "
    "term terms content line utterance version column col"
)
_LANGUAGE = _set("lang language locale code")
# ASCII camelCase, digits and punctuation all part words.
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)|[\W_]+")
_QUALIFIED = re.compile(r"(.+?)\s*(?:[(\[]([^()\[\]]+)[)\]]| [-–] (.+))")
_FIX = "Choose with --source_column and --target_column."


class ColumnName(NamedTuple):
    """What a column's name says: `Source text (en-US)` has the side `source` and the language `en-US`."""

    side: str | None = None
    language: str | None = None
    holds_language: bool = False
    """The column gives each row's language, like `sourceLang`."""
    generic: bool = False
    """The name only says that there is text, like `sentence1`."""
    qualified: bool = False
    """The name says more than its language, like `English (master)`."""


def words(name: str) -> list[str]:
    return [word for word in _WORD_BREAK.split(unicodedata.normalize("NFKC", name)) if word]


def simplified(name: str) -> str:
    """A name without case or punctuation, so that `Source Text`, `sourceText` and `source_text` are equal."""
    return "".join(words(name)).casefold()


@functools.lru_cache(maxsize=4096)
def parse_name(name: str) -> ColumnName:
    if len(name) > 60 or name.rstrip().endswith((".", "!", "?")):
        return ColumnName()
    parts = words(name)
    lower = {part.casefold() for part in parts}
    side = "source" if lower & _SOURCE else "target" if lower & _TARGET else None
    rest = [part for part in parts if part.casefold() not in _SOURCE | _TARGET | _TEXT | _LANGUAGE]
    if rest == parts and languages.parse(name):
        return ColumnName(language=name.strip())
    if all(part.isdigit() or (len(part) == 1 and part.isascii()) for part in rest):
        holds_language = bool(lower & _LANGUAGE) and not lower & _TEXT
        return ColumnName(side, None, holds_language, generic=bool(lower & _TEXT) and side is None)
    for label in ("-".join(rest), " ".join(rest), f"{rest[0]} ({' '.join(rest[1:])})"):
        # `source_id` and `line_no` are not Indonesian and Norwegian, but `text_id` beside `text_en` can be.
        if languages.parse(label) and (side is None or languages.recognise(label.lower())):
            return ColumnName(side, label)
    parted = _QUALIFIED.fullmatch(name.strip())
    known = _recognised(parted.groups()) if parted else []
    return ColumnName(side, known[0], qualified=True) if len(known) == 1 else ColumnName()


def _recognised(labels: Iterable[str | None]) -> list[str]:
    return [label for label in labels if label and languages.recognise(label)]


def named_languages(names: Sequence[str]) -> list[str]:
    """The languages that columns are surely named after."""
    return _recognised(parse_name(name).language for name in names)


def by_language(names: Sequence[str], reading: Reading, origin: str) -> tuple[int | None, int | None]:
    labels = [parse_name(name).language or "" for name in names]
    plain = ["" if parse_name(name).qualified else label for name, label in zip(names, labels, strict=True)]

    def find(wanted: str, other: str, side: str) -> int | None:
        indices = languages.best_fits(plain, wanted, other) or languages.best_fits(labels, wanted, other)
        if len(indices) > 1:
            on_side = [index for index in indices if parse_name(names[index]).side == side]
            indices = on_side or [index for index in indices if simplified(names[index]) not in ("id", "no")]
        return _only(indices, names, wanted, origin)

    if reading.source_lang == reading.target_lang:
        return None, None
    source = find(reading.source_lang, reading.target_lang, "source")
    target = find(reading.target_lang, reading.source_lang, "target")
    return (None, None) if source == target else (source, target)


def by_side(names: Sequence[str], side: str, origin: str) -> int | None:
    parsed = [parse_name(name) for name in names]
    indices = [index for index, found in enumerate(parsed) if found.side == side and not found.holds_language]
    if len(indices) > 1:
        # A bare `source` beside `source_text` says where the text came from.
        indices = [index for index in indices if _TEXT & {word.casefold() for word in words(names[index])}] or indices
    return _only(indices, names, f"the {side}", origin)


def language_column(names: Sequence[str], side: str) -> int | None:
    parsed = map(parse_name, names)
    return next((index for index, found in enumerate(parsed) if found.side == side and found.holds_language), None)


def by_flag(names: Sequence[str], flag: str) -> int | None:
    """The column that a flag's value means: its name, a similar name, or its number from 1."""
    if flag in names:
        return names.index(flag)
    if flag.isdecimal():
        return int(flag) - 1 if 1 <= int(flag) <= len(names) else None
    like = simplified(flag)
    return next((index for index, name in enumerate(names) if like and simplified(name) == like), None)


def _only(indices: list[int], names: Sequence[str], what: str, origin: str) -> int | None:
    if len(indices) > 1:
        found = listing(f"{names[index]} (column {index + 1})" for index in indices)
        raise UserError(f"{origin}: several columns could hold {what}: {found}. {_FIX}")
    return indices[0] if indices else None
