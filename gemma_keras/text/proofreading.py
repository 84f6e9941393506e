"""Checks of a translation against its source that need neither a model nor a reference.

Each fires on under 1% of people's own translations, and takes time in proportion to the length of the texts.
"""

import collections
import re
import unicodedata

import regex

from gemma_keras.text import codes, degenerate, languages, numerals, segments, words
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Problem

_FEWEST_COPIED_WORDS = 3
_PLAIN_WORD = regex.compile(r"\p{L}[\p{Ll}\p{Lo}\p{M}]*")

# Names are found in ASCII, since Chinese, Japanese and Thai put words right against them.
_NAME = re.compile(r"\w{4,}", re.ASCII)
_IDENTIFIER = re.compile(r"[a-z][A-Z]|[A-Z]{3}[a-z]{2}|[A-Za-z0-9]_[A-Za-z0-9]|[a-z]\d[A-Z]")
# Other scripts spell these by their sound.
_SURNAME = re.compile(r"(Ma?c|D[aeiu]|L[ae]|Van|Fitz)[A-Z][a-z]+")
_FILE_NAME = re.compile(r"(?<!\w)\w++(?:\.[a-z][a-z0-9]{1,5}+(?!\w))+", re.ASCII)
_LONE_SNAKE_CASE = re.compile(r"[a-z_]+")

_PARTNERS = {"(": ")", "[": "]", "{": "}", "«": "»", "「": "」", "『": "』"}
# Languages differ in which of these opens a quotation, so they are only counted.
_DOUBLE_QUOTE = re.compile('["“”„]')
# Within a word, or between a word and a code or a quotation, it is an apostrophe.
_SINGLE_QUOTE = regex.compile(r"(?<![\w\0])['‘’‚]|['‘’‚](?![\w\0«])")


def problems(source: str, translation: str, direction: Direction) -> list[Problem]:
    """What a reader would notice at a glance. An empty translation has none of these problems."""
    if not translation.strip():
        return []
    bare_source, bare = (codes.blank(text, codes.find(text)) for text in (source, translation))
    found = {
        Problem.REPEATED: degenerate.repeats(translation, source),
        Problem.COPIED: _is_copy(bare_source, bare, direction),
        Problem.ONLY_TAGS: segments.has_letters(source) and not segments.has_words(translation),
        Problem.BROKEN_CHARACTER: "\ufffd" in translation and "\ufffd" not in source,
        Problem.ALTERED_IDENTIFIER: bool(altered_identifiers(source, translation)),
        Problem.CHANGED_NUMBER: bool(numerals.changed_numbers(source, translation, direction.target_lang)),
        Problem.UNBALANCED: _loses_balance(bare_source, bare),
    }
    return [problem for problem, is_there in found.items() if is_there]


def _is_copy(source: str, translation: str, direction: Direction) -> bool:
    """A name or a short label is often the same in both languages, so it takes a few ordinary words."""
    if languages.primary(direction.source_lang) == languages.primary(direction.target_lang):
        return False
    plain = [word for word in words.WORD.findall(source) if _PLAIN_WORD.fullmatch(word)]
    return len(plain) >= _FEWEST_COPIED_WORDS and degenerate.copies(translation, source)


def altered_identifiers(source: str, translation: str) -> list[str]:
    """The source's names in camel case or snake case, and of files, that the translation lacks. A plural's s may go."""
    source = codes.blank(source, codes.find(source))
    # By itself, `table_name` is a blank in a command's synopsis, and people translate it.
    if _LONE_SNAKE_CASE.fullmatch(source):
        return []
    kept = {name.removesuffix("s") for name in _identifiers(translation)}
    return [name for name in dict.fromkeys(_identifiers(source)) if name.removesuffix("s") not in kept]


def _identifiers(text: str) -> list[str]:
    names = [name for name in _NAME.findall(text) if _IDENTIFIER.search(name) and not _SURNAME.fullmatch(name)]
    return names + _FILE_NAME.findall(text)


def _loses_balance(source: str, translation: str) -> bool:
    """A source that is itself unbalanced, as a line out of a longer quotation is, excuses its translation."""
    single_quotes = len(_SINGLE_QUOTE.findall(source))
    if single_quotes % 2 or _unpaired(source):
        return False
    # Where the source has no single quotes, one in the translation is more likely an apostrophe, as in "un po'".
    if single_quotes and len(_SINGLE_QUOTE.findall(translation)) % 2:
        return True
    return bool(_unpaired(translation))


def unbalanced_marks(translation: str) -> list[str]:
    """The quotes and brackets to blame in a translation that is known to be unbalanced."""
    bare = codes.blank(translation, codes.find(translation))
    return _unpaired(bare) or _SINGLE_QUOTE.findall(bare)


def _unpaired(text: str) -> list[str]:
    """The brackets that outnumber their partners, and the double quotes if their number is odd."""
    text = unicodedata.normalize("NFKC", text)
    counts, quotes = collections.Counter(text), _DOUBLE_QUOTE.findall(text)
    brackets = [
        opening if counts[opening] > counts[closing] else closing
        for opening, closing in _PARTNERS.items()
        if counts[opening] != counts[closing]
    ]
    return brackets + quotes if len(quotes) % 2 else brackets
