"""The plural forms of a language, as gettext and Qt number them."""

import contextlib
import functools
import gettext
import re
from collections.abc import Callable
from typing import NamedTuple

from gemma_keras.text import languages
from gemma_keras.text.plural_categories import WHOLE_NUMBERS, Numbers

_MOST_FORMS = 20


class Plurals(NamedTuple):
    """`form` gives the index of the form that a number takes."""

    size: int
    form: Callable[[int], int]

    def numbers(self) -> dict[str, Numbers]:
        """Each form's numbers, in the forms' order. The form for 1 is named `one`, and that for 3 `other`."""
        names = [str(index) for index in range(self.size)]
        # In Filipino, 1 and 3 have the same form.
        other = self.form(3) if self.form(3) != self.form(1) else self.size - 1
        for index, name in ((self.form(1), "one"), (other, "other")):
            names[index : index + 1] = [name] if index < self.size else []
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


def of_qt(language: str) -> Plurals:
    """Qt has a table of its own, in which any language that is not listed here has the forms of English."""
    primary = languages.primary(language)
    if primary in _AS_GETTEXT_IN_QT:
        return of(primary)
    # Qt's Portuguese is that of Brazil unless another country is named.
    name = "fr" if language in ("pt", "pt-BR") else primary
    return next((rule for names, rule in _QT.items() if name in names.split()), ENGLISH)


def _first_of(*forms: Callable[[int], bool]) -> Plurals:
    """A number takes the first form whose test it passes, and one further form if it passes none."""
    return Plurals(len(forms) + 1, lambda number: [*(test(number) for test in forms), True].index(True))


ENGLISH = _first_of(lambda n: n == 1)
_AS_GETTEXT_IN_QT = frozenset(["ar", "be", "bs", "gd", "hr", "is", "ro", "ru", "sl", "sr", "uk"])
_QT = {
    "bi bo dz fa fj gn hu id ja jv ko ms my na om su th tr tt vi yo za zh": _first_of(),
    "br fil fr hy ti tl wa": _first_of(lambda n: n <= 1),
    "dv ga gv ik iu mi sa se sm": _first_of(lambda n: n == 1, lambda n: n == 2),
    "cs sk": _first_of(lambda n: n == 1, lambda n: 2 <= n <= 4),
    "cy": _first_of(lambda n: n == 0, lambda n: n == 1, lambda n: n <= 5, lambda n: n == 6),
    "lt": _first_of(lambda n: n % 10 == 1 and n % 100 != 11, lambda n: n % 10 > 0 and not 10 < n % 100 < 20),
    "lv": _first_of(lambda n: n % 10 == 1 and n % 100 != 11, lambda n: n != 0),
    "mk": _first_of(lambda n: n % 10 == 1, lambda n: n % 10 == 2),
    "mt": _first_of(lambda n: n == 1, lambda n: n == 0 or 0 < n % 100 <= 10, lambda n: 10 < n % 100 < 20),
    "pl": _first_of(lambda n: n == 1, lambda n: 2 <= n % 10 <= 4 and not 10 < n % 100 < 20),
}
