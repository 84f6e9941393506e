"""CLDR's plural categories of a language, each with numbers that belong to it."""

import functools
from collections.abc import Callable, Mapping
from decimal import Decimal

from gemma_keras.text import languages

CATEGORIES = ("zero", "one", "two", "few", "many", "other")
# In the order in which they are best shown to a model, which tends to write 0, 1 and 2 as words.
WHOLE_NUMBERS = tuple(map(str, [*range(3, 200), 2, 1, 0]))
MILLION = "1000000"
_FRACTIONS = ("1.5", "2.5", "4.5", "0.5")

Numbers = tuple[str, ...]


@functools.cache
def of(language: str, *, ordinal: bool = False) -> Mapping[str, Numbers]:
    """The categories in CLDR's order. One has fractions, or a million, only if no small whole number belongs to it."""
    found: dict[str, Numbers] = {}
    for numbers in (WHOLE_NUMBERS, () if ordinal else _FRACTIONS, (MILLION,)):
        taken = set(found)
        for number in numbers:
            if (name := category(number, language, ordinal=ordinal)) not in taken:
                found[name] = (*found.get(name, ()), number)
    return {name: found[name] for name in CATEGORIES if name in found}


def category(number: str, language: str, *, ordinal: bool = False) -> str:
    return _rule(language, ordinal)(Decimal(number))


@functools.cache
def _rule(language: str, ordinal: bool) -> Callable[[Decimal], str]:
    """English's rule serves for a language that Babel does not know."""
    from babel import Locale, UnknownLocaleError

    for tag in (language, languages.primary(language)):
        try:
            locale = Locale.parse(tag.replace("_", "-"), sep="-")
        except (UnknownLocaleError, ValueError):
            continue
        return locale.ordinal_form if ordinal else locale.plural_form
    return _rule("en", ordinal)
