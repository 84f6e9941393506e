"""Where a line may end, in languages with spaces and without."""

import functools
import itertools
from collections.abc import Iterable

import budoux
import regex
from icu4py.breakers import LineBreaker, WordBreaker

from gemma_keras.text import languages, words

_UNSPACED = regex.compile(rf"[{words.UNSPACED}\u200b\u3000-\u303f\uff00-\uff65]")
# Unicode lets a line end beside any of these, also inside a word.
_IDEOGRAPH = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー]")
_AMONG_IDEOGRAPHS = regex.compile(rf"[^\p{{Term}} ]{_IDEOGRAPH.pattern}|{_IDEOGRAPH.pattern}\w")
# Closing punctuation, a small kana, a long-vowel mark or a sign of repetition. Unicode allows some after a space.
_STARTS_NO_LINE = regex.compile(r"[\p{lb=CL}\p{lb=CP}\p{lb=EX}\p{lb=IS}\p{lb=NS}\p{lb=CJ}ๆฯ]|\p{Pf}(?!\w)")


def line_breaks(text: str, language: str) -> list[int]:
    """The offsets at which a new line may start: after a space, or between the words of a script that has none.

    ICU has Unicode's rules, and dictionaries of Thai, Lao, Khmer and Burmese.
    """
    word_ends = _word_ends(text, language) if _IDEOGRAPH.search(text) else set()

    def is_between_words(at: int) -> bool:
        around = text[at - 1 : at + 1]
        if _AMONG_IDEOGRAPHS.match(around):
            return at in word_ends
        return around.startswith(" ") or bool(_UNSPACED.search(around))

    allowed = sorted(_ends(LineBreaker(text, "und@lb=strict")) - {len(text)})
    return [at for at in allowed if is_between_words(at) and not _STARTS_NO_LINE.match(text, at)]


def _word_ends(text: str, language: str) -> set[int]:
    """In Chinese or Japanese. BudouX and ICU must agree, since each alone cuts some words in two."""
    dictionary_ends = _ends(WordBreaker(text, "und"))
    ends = _ends(_parser(language).parse(text)) & dictionary_ends
    if languages.script(language) == "Jpan":
        return ends
    # A Chinese word of one character is often a suffix, or the end of a word that neither knows.
    return {at for at in ends if at + 1 not in dictionary_ends}


def _ends(parts: Iterable[str]) -> set[int]:
    return set(itertools.accumulate(map(len, parts)))


@functools.cache
def _parser(language: str) -> budoux.Parser:
    script = languages.script(language)
    if script == "Jpan":
        return budoux.load_default_japanese_parser()
    if script == "Hant":
        return budoux.load_default_traditional_chinese_parser()
    return budoux.load_default_simplified_chinese_parser()
