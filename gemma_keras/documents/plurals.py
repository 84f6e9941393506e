"""The plural forms of a language, as gettext numbers them."""

import contextlib
import functools
import gettext
import re
from collections.abc import Callable
from typing import NamedTuple

from gemma_keras.text.plural_categories import WHOLE_NUMBERS, Numbers

_MOST_FORMS = 20


class Plurals(NamedTuple):
    """`form` gives the index of the form that a number takes."""

    size: int
    form: Callable[[int], int]

    def numbers(self) -> dict[str, Numbers]:
        """Each form's numbers, in the forms' order. The form for 1 is named `one`, and the last besides it `other`."""
        names = [str(index) for index in range(self.size)]
        if self.size > 1 and self.form(1) < self.size:
            names[self.form(1)] = "one"
        if rest := [index for index, name in enumerate(names) if name != "one"]:
            names[max(rest, key=lambda index: index in map(self.form, range(2, 200)) and index)] = "other"
        return {
            name: tuple(number for number in WHOLE_NUMBERS if self.form(int(number)) == index)
            for index, name in enumerate(names)
        }


def parse(header: str) -> Plurals | None:
    """The rule of a Plural-Forms header. None if it has none: a template holds `plural=EXPRESSION`."""
    size, rule = re.search(r"nplurals\s*=\s*(\d\d?)\b", header), re.search(r"\bplural\s*=([^;]+)", header)
    with contextlib.suppress(ValueError, ZeroDivisionError):
        form = gettext.c2py(rule[1].strip() if rule else "")
        highest = max(map(form, range(200)))
        if highest < _MOST_FORMS:
            return Plurals(int(size[1]) if size else highest + 1, form)
    return None


def header(language: str) -> str:
    """The language's Plural-Forms header, or that of English for a language that Babel does not know."""
    from babel import Locale, UnknownLocaleError
    from babel.messages.plurals import get_plural

    for tag in (language, language.partition("-")[0]):
        with contextlib.suppress(UnknownLocaleError, ValueError):
            rule = get_plural(Locale.parse(tag, sep="-"))
            # CLDR gives Romance languages a form for whole millions, which gettext and Qt do without.
            if "1000000" in rule.plural_expr and rule.num_plurals == 3:
                return f"nplurals=2; plural=({'n != 1' if gettext.c2py(rule.plural_expr)(0) else 'n > 1'});"
            return rule.plural_forms
    return "nplurals=2; plural=(n != 1);"


@functools.cache
def of(language: str) -> Plurals:
    return parse(header(language)) or ENGLISH


ENGLISH = Plurals(2, lambda number: int(number != 1))
