"""Words, in languages with spaces and without, and when two of them are forms of one word."""

import functools
from collections.abc import Callable

import regex
import snowballstemmer

from gemma_keras.text import languages

# In these scripts nothing marks where a word ends or its particles begin, so each character counts as a word.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
WORD = regex.compile(rf"[{UNSPACED}\p{{Hangul}}]|[\w--[{UNSPACED}\p{{Hangul}}]]+", regex.V1)
_LONGEST_ENDING = 4


def is_form_of(word: str, entry: str, language: str) -> bool:
    """Whether `word` is `entry` or a simple inflection of it, such as "policies" of "policy". Both are case-folded.

    A shared stem is not enough, or "set" would be a form of "setting".
    """
    if word == entry or len(entry) < 3 or not -1 <= len(word) - len(entry) <= _LONGEST_ENDING:
        return word == entry
    if stem := stemmer(language):
        return stem(word) == stem(entry)
    return len(entry) > 3 and word.startswith(entry) and len(word) - len(entry) <= 2


@functools.cache
def stemmer(language: str) -> Callable[[str], str] | None:
    name = languages.english_name(languages.primary(language)).split()[0].lower()
    if name not in snowballstemmer.algorithms():
        return None
    return functools.lru_cache(1 << 16)(lambda word: snowballstemmer.stemmer(name).stemWord(word))
