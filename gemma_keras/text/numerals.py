"""Numbers that a translation must carry over, however its language writes them."""

import contextlib
import functools
import re
import unicodedata
from decimal import Decimal

import regex
from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

from gemma_keras.text import codes
from gemma_keras.text.languages import script
from gemma_keras.text.writing import UNSPACED_LETTER, html_lang

_GROUPED = r"[1-9]\d{0,2}(?:(?:,\d\d)+,\d{3}|(?P<mark>[,.' ])\d{3}(?:(?P=mark)\d{3})*)(?!\d)"  # 1,00,000  1 000 000
_NUMBER = re.compile(rf"(?P<whole>{_GROUPED}|\d+)(?P<rest>(?:[.,]\d+)*)")
# Arabic's decimal and thousands marks, the Swiss apostrophe, and the spaces that French sets between thousands.
_MARKS = str.maketrans(
    {"٫": ".", "٬": ",", "’": "'", "\u00a0": " ", "\u2009": " ", "\u202f": " ", "．": ".", "，": ","}
)
_MYRIADS = {
    **dict.fromkeys(["千万", "千萬", "천만"], 10**7),
    **dict.fromkeys("千천", 10**3),
    **dict.fromkeys("万萬만", 10**4),
    **dict.fromkeys("億亿억", 10**8),
}
_MYRIAD = "|".join(_MYRIADS)
_MYRIAD_TERM = re.compile(rf"(\d{{1,12}}(?:\.\d+)?)({_MYRIAD})?")
_MYRIAD_NUMBER = re.compile(rf"(?:\d{{1,12}}(?:\.\d+)?(?:{_MYRIAD}))+\d{{0,4}}")
_MAX_SPELLED_DIGITS = 7
# Spelling a number is slow, and no translator spells out more than this many in one text.
_MOST_SPELLED = 20
_IMPERIAL_UNIT = re.compile(
    r"(?:(?:-| to )\d+)?[ -]?(?:miles?|mph|yards?|f[eo]{2}t|ft|inch(?:es)?|pounds?|lbs?|ounces?|oz|gallons?|°F)\b"
)
_FULL_HOUR = re.compile(r"(?<=\d):00(?!\d)")
_AFTER_AN_HOUR = re.compile(r":\d\d|(?:[.,]\d\d)? ?p\.?m\b| o'clock", re.IGNORECASE)


def lost_numbers(source: str, reference: str, output: str, target_lang: str) -> list[str]:
    """The source's numbers that the reference keeps in digits and the output has neither in digits nor in words.

    A number that the reference spells out, converts or drops is not asked of the output.
    """
    missing = _missing(source, output, target_lang)
    in_reference = _values(reference) if missing else set()
    return list(dict.fromkeys(number[0] for number in missing if _is_among(number, in_reference)))


def changed_numbers(source: str, output: str, target_lang: str) -> list[str]:
    """The source's numbers that the output lacks, other than those that translators convert."""
    missing = [number[0] for number in _missing(source, output, target_lang) if not _is_imperial(number)]
    if missing and re.search(_MYRIAD, source + output):
        # 2.4 million is 240万.
        written = set(map(_significant_digits, _values(output)))
        return [number for number in missing if _significant_digits(number) not in written]
    return missing


def _missing(source: str, output: str, target_lang: str) -> list[re.Match[str]]:
    """The source's numbers that the output has neither in digits nor in words."""
    text = _plain(source)
    # 8:00 is often written "8 heures", and nothing is lost with the zeros.
    zeros = {hour.start() + 1 for hour in _FULL_HOUR.finditer(text)}
    numbers = [number for number in _NUMBER.finditer(text) if number.start() not in zeros]
    if not numbers:
        return []
    in_output, words = _values(output), _words(output)
    missing = [
        number for number in numbers if not _is_among(number, in_output) and in_output.isdisjoint(_equivalents(number))
    ]
    if len(missing) > _MOST_SPELLED:
        return missing
    return [each for each in missing if not any(_is_spelled(value, words, target_lang) for value in _equivalents(each))]


def _is_imperial(number: re.Match[str]) -> bool:
    return _IMPERIAL_UNIT.match(number.string, number.end()) is not None


def _significant_digits(number: str) -> str:
    return re.sub(r"\D", "", number).strip("0")


def _equivalents(number: re.Match[str]) -> list[str]:
    """The number's value and, for an hour, the same on a 24-hour clock: 2:30 may be 14 h 30."""
    hour = number["whole"]
    if len(hour) <= 2 and int(hour) < 12 and _AFTER_AN_HOUR.match(number.string, number.end("whole")):
        return [_value(number), str(int(hour) + 12)]
    return [_value(number)]


def _plain(text: str) -> str:
    """The text with ASCII digits and marks, less placeholders such as %1$s, whose digits are not numbers."""
    text = codes.blank(text, codes.find(text)).replace("\0", "_").translate(_MARKS)
    return re.sub(r"(?![0-9])\d", lambda digit: str(unicodedata.decimal(digit[0])), text)


def _value(number: re.Match[str]) -> str:
    """One spelling for 1,000.50 and 1 000,5. A date or version such as 1.2.3 keeps all its parts."""
    whole = re.sub(r"\D", "", number["whole"]).lstrip("0") or "0"
    rest = number["rest"].replace(",", ".")
    return whole + (rest.rstrip("0").rstrip(".") if rest.count(".") == 1 else rest)


def _parts(number: re.Match[str]) -> set[str]:
    """The other reading, as several numbers: the time 10.30 is 10 h 30, and "in May 12 500 came" holds two."""
    wholes = number["whole"].split(" ")
    return {re.sub(r"\D", "", part).lstrip("0") or "0" for part in wholes + re.findall(r"\d+", number["rest"])}


def _values(text: str) -> set[str]:
    """Every number that the text can be read as holding."""
    text = _plain(text)
    values = set()
    for number in _NUMBER.finditer(text):
        values |= {_value(number)} | _parts(number)
    for number in _MYRIAD_NUMBER.finditer(re.sub("[, ]", "", text)):  # 2万5000, 1 億 4 千万
        total = sum(Decimal(digits) * _MYRIADS.get(unit, 1) for digits, unit in _MYRIAD_TERM.findall(number[0]))
        values.add(str(int(total)))
    return values


def _is_among(number: re.Match[str], values: set[str]) -> bool:
    return _value(number) in values or _parts(number) <= values


def _is_spelled(value: str, words: str, tag: str) -> bool:
    if not value.isdigit() or len(value) > _MAX_SPELLED_DIGITS:
        return False
    return any(
        # Korean has spaces, but joins a counter to its number.
        (spelling.strip() if UNSPACED_LETTER.search(spelling) or script(tag) == "Kore" else spelling) in words
        for spelling in _spellings(int(value), tag)
    )


def _words(text: str) -> str:
    """Lower-case words with one space on each side, so that "vingt-et-un" is "vingt et un"."""
    return " " + " ".join(regex.findall(r"[\p{L}\p{M}]+", text.casefold().replace("\u00ad", ""))) + " "


@functools.lru_cache(maxsize=4096)
def _spellings(number: int, tag: str) -> frozenset[str]:
    """The number in words by CLDR's rules, in every gender and case, as a cardinal, an ordinal and a year."""
    engine = _engine(tag)
    if engine is None:
        return frozenset()
    spellings: set[str] = set()
    for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL, FormatPurpose.YEAR):
        with contextlib.suppress(RbnfError, ValueError):  # Not every language has rules for every purpose.
            spellings.update(engine.format_number(number, purpose).text_by_ruleset.values())
    return frozenset(words for words in map(_words, spellings) if words.strip())


@functools.cache
def _engine(tag: str) -> RbnfEngine | None:
    name = html_lang(tag).replace("-", "_")
    for language in (name, name.partition("_")[0]):
        with contextlib.suppress(ValueError):  # CLDR has rules for about 80 languages.
            return RbnfEngine.for_language(language)
    return None
