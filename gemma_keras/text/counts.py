"""The forms of a plural. A model gets one right when it sees a number of that form in place of the placeholder."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from rapidfuzz.distance import Prefix

from gemma_keras.text import codes, plural_categories
from gemma_keras.text.codes import Code
from gemma_keras.text.plural_categories import MILLION, Numbers

_COUNT = re.compile(r"\W+(?:smart_)?count\W*[ds]?|\W+count\W.*", re.IGNORECASE)
_LIKE_A_COUNT = re.compile(r"[^A-Za-z]{2}n\b|\{n\b|(?<![a-z])(?:count|num|number|quantity)(?![a-z])|Count\b")
_INTEGER = re.compile(r"%.*[diu]|%<PRI\w+>|\{\w*(?::[dnN]\d*|, *number.*)\}")
# English words that stand for the count in a singular.
_ONE = re.compile(r"(?<![\w.,])(?:one|an?|1)(?= )", re.IGNORECASE)
_NUMBER = re.compile(r"\d+(?:[.,٫]\d+)?")
_MOST_WORDS_TO_THE_NOUN = 3

Find = Callable[[str], list[Code]]


class Count(NamedTuple):
    """The `number` that stands for a `placeholder`.

    `occurrence` is for a placeholder such as `%d`, of which each one in a text is another argument.
    """

    placeholder: str
    number: str = ""
    occurrence: int | None = None

    def places(self, text: str, find: Find = codes.find) -> list[Code]:
        found = [code for code in find(text) if code.text == self.placeholder]
        return found if self.occurrence is None else found[self.occurrence :][:1]

    def shown(self, text: str, find: Find = codes.find) -> str:
        """The text with the number for the placeholder."""
        return _replaced(text, [(code.start, code.end) for code in self.places(text, find)], self.number)

    def restored(self, translation: str, text: str, find: Find = codes.find) -> tuple[str, bool]:
        """A translation of `shown(text)` with the placeholder, and whether its place is certain."""
        wanted, numbers = self.places(text, find), _numbers_in(translation, find)
        spans = [span for span, number in numbers.items() if number == self.number]
        is_certain = len(spans) == len(wanted)
        if not spans and self._times(translation, find) >= self._times(text, find):
            return translation, True
        if not spans:
            own = _numbers_in(text, find).values()
            spans = [span for span, number in numbers.items() if number not in own]
        if spans:
            result = _replaced(translation, spans[: len(wanted)], self.placeholder)
        else:
            result = _inserted(translation, self.placeholder, wanted[0].start / len(text), find)
        if self.occurrence is not None and not codes.are_kept(text, result):
            return codes.place(text, result), False
        return result, is_certain

    def _times(self, text: str, find: Find) -> int:
        return sum(code.text == self.placeholder for code in find(text))


class Form(NamedTuple):
    """What to translate for one of the target's plural forms.

    Attributes:
        origin: the category of the source's form that `text` is, or was made from.
        sample: the number to show in it, if any.
        is_usual: a person's translation of the source's form serves for this one too.
    """

    text: str
    origin: str
    sample: Count | None = None
    is_usual: bool = True


def forms(
    sources: Mapping[str, str],
    source_lang: str,
    wanted: Mapping[str, Numbers],
    *,
    count: Count | None = None,
    find: Find = codes.find,
    ordinal: bool = False,
) -> dict[str, Form]:
    """A form for each of the `wanted`, which are the target's categories with their numbers.

    `sources` are by category, and the last serves if `other` is missing. Without `count`, that is worked out from
    them.
    """
    last = "other" if "other" in sources else list(sources)[-1]
    count = count or _count_in(sources[last], sources.get("one"), find)
    if count and not count.places(sources[last], find):
        count = None
    size = sum(numbers not in ((), (MILLION,)) for numbers in wanted.values())
    # A singular and a plural need no number to tell them apart.
    needs_numbers = ordinal or size > 2 or (size == 2 and "one" not in sources)
    found = {}
    for name, numbers in wanted.items():
        if numbers == (MILLION,):
            # A model writes a million in words, and the ordinary plural is right with its digits.
            numbers = wanted["other"] if needs_numbers else ()
        by_source = {each: plural_categories.category(each, source_lang, ordinal=ordinal) for each in numbers}
        origin = name
        if ordinal:
            numbers = tuple(sorted(numbers, key=lambda each: (by_source[each] != name, by_source[each] != "other")))
        if numbers and (name not in sources or (ordinal and set(sources) != set(wanted))):
            origin = by_source[numbers[0]]
        origin = origin if origin in sources else last
        text, shows = sources[origin], needs_numbers
        is_usual = size <= 2 or name == origin
        serves_others = len(numbers) > 1 or (origin == "one" and numbers not in ((), ("1",)))
        if count and serves_others and not count.places(text, find):
            # The form for 1 also serves for 21 in Russian and for 0 in French, where "One file" will not do.
            if with_count := _with_count(text, sources[last], count, find):
                text = with_count
            else:
                text, origin, shows, is_usual = sources[last], last, True, False
        found[name] = Form(text, origin, with_number(count, text, numbers, find) if shows else None, is_usual)
    return found


def _count_in(plural: str, singular: str | None, find: Find) -> Count | None:
    """The placeholder that has a count's name, or that only the plural has, or that stands before its noun."""
    found = [code for code in find(plural) if code.kind in ("placeholder", "number")]
    in_singular = [code.text for code in find(plural if singular is None else singular)]
    integers = [code for code in found if _INTEGER.fullmatch(code.text)]
    noun = Prefix.similarity(plural, singular or plural)
    before_noun = [
        code
        for code in integers or found
        if code.end <= noun < len(plural) and len(plural[code.end : noun + 1].split()) <= _MOST_WORDS_TO_THE_NOUN
    ]
    only_here = [code for code in found if sum(each.text == code.text for each in found) > in_singular.count(code.text)]
    candidates = (
        [code for code in found if _COUNT.fullmatch(code.text)]
        or [code for code in only_here if code.end > noun]
        or before_noun[-1:]
        or [code for code in found if _LIKE_A_COUNT.search(code.text)]
        or integers[-1:]
        or [code for code in found if re.match(r" \w+s\b", plural[code.end :]) and len(found) == 1]
    )
    if not candidates:
        return None
    code = candidates[0]
    occurrence = [each for each in found if each.text == code.text].index(code)
    return Count(code.text, occurrence=occurrence if code.keeps_order else None)


def _with_count(singular: str, plural: str, count: Count, find: Find) -> str | None:
    """The singular "One file" as "%d file", if the plural has the same word after its count."""
    stem = plural[count.places(plural, find)[0].end :][:3]
    for one in _ONE.finditer(codes.blank(singular, find(singular))):
        if len(stem) > 1 and singular.startswith(stem, one.end()):
            return _replaced(singular, [one.span()], count.placeholder)
    return None


def with_number(count: Count | None, text: str, numbers: Numbers, find: Find) -> Count | None:
    """With the first of the numbers that can be told from the text's own, and that leaves its other codes whole."""
    if count is None or not (places := count.places(text, find)):
        return None
    own = _numbers_in(text, find).values()
    number = next((each for each in numbers if each not in own), "")
    shown = count._replace(number=number).shown(text, find)
    stands_alone = list(_numbers_in(shown, find).values()).count(number) == len(places)
    return count._replace(number=number) if stands_alone and len(find(shown)) + len(places) == len(find(text)) else None


def lost(numbers: Iterable[str], source: str, output: str) -> list[str]:
    """Those of the numbers that the source has, and the output does not have in digits."""
    ours, theirs = (_numbers_in(text, codes.find).values() for text in (source, output))
    return [number for number in numbers if number in ours and number not in theirs]


def _numbers_in(text: str, find: Find) -> dict[tuple[int, int], str]:
    """The span of each number outside the codes, with its value in ASCII digits and with a decimal point."""
    return {
        number.span(): "".join(str(unicodedata.decimal(sign, ".")) for sign in number[0])
        for number in _NUMBER.finditer(codes.blank(text, find(text)))
    }


def _replaced(text: str, spans: list[tuple[int, int]], new: str) -> str:
    for start, end in reversed(spans):
        text = text[:start] + new + text[end:]
    return text


def _inserted(text: str, word: str, share: float, find: Find) -> str:
    """The text with one more word, at about this share of its length."""
    gaps = [0, *(gap.end() for gap in re.finditer(" +", codes.blank(text, find(text))))]
    place = min(gaps, key=lambda gap: abs(gap - share * len(text)))
    return f"{text[:place]}{word} {text[place:]}"
