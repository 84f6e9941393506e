"""Whether an ICU plural, whose translation keeps its source's categories, has all that the target language needs."""

import functools
import re

from gemma_keras.text import icu, languages
from gemma_keras.text.languages import Direction

_PLURAL = re.compile(r"\{\s*\w+\s*,\s*plural\b")
# Enough for every rule but the form of whole millions in Romance languages, which messages do without.
_NUMBERS = range(200)


def are_missing(message: str, direction: Direction) -> bool:
    """Whether a plural in the message, at any depth, lacks a category that only the target language has."""
    for choice in icu.find(message):
        start, _ = choice.span
        if _PLURAL.match(message, start):
            ends = [start, *(last for _, last in choice.branches)]
            gaps = (message[end:first] for end, (first, _) in zip(ends, choice.branches, strict=False))
            selectors = {gap.replace(",", " ").replace("}", " ").rstrip("{").split()[-1] for gap in gaps}
            needed = _categories(direction.target_lang) - _categories(direction.source_lang)
            if needed - selectors:
                return True
        if any(are_missing(message[first:last], direction) for first, last in choice.branches):
            return True
    return False


@functools.cache
def _categories(language: str) -> frozenset[str]:
    """CLDR's categories beside `other`, or English's for a language that Babel does not know."""
    from babel import Locale, UnknownLocaleError

    try:
        rule = Locale.parse(languages.primary(language)).plural_form
    except (UnknownLocaleError, ValueError):
        return frozenset(["one"])
    return frozenset(map(rule, _NUMBERS)) - {"other"}
