"""How a text is written: whether it has spaces between words, how wide it is, and which way it runs."""

import unicodedata

import regex

from gemma_keras.text.languages import parse, script

# Letters of the scripts that put no space between words: Han, kana, Thai, Lao, Khmer, Burmese and Tibetan.
UNSPACED_LETTER = regex.compile(r"(?=\p{L})[\p{Han}\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Line_Break=Complex_Context}]")
_RIGHT_TO_LEFT_LETTER = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_LEFT_TO_RIGHT_LETTER = regex.compile(r"\p{Bidi_Class=L}")
_RIGHT_TO_LEFT_SCRIPTS = frozenset({"Adlm", "Arab", "Aran", "Hebr", "Mand", "Nkoo", "Rohg", "Samr", "Syrc", "Thaa"})


def width(text: str) -> int:
    """Its length, in which CJK characters count double."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def html_lang(tag: str) -> str:
    """The tag in BCP 47 form, or "" (HTML's "unknown") for a name that is no language, as a prompt task may have."""
    return parse(tag) or ""


def direction_of(tag: str) -> str:
    """The way that a language runs: "rtl", "ltr", or "" for a name that is no language."""
    if not (known := script(tag)):
        return ""
    return "rtl" if known in _RIGHT_TO_LEFT_SCRIPTS else "ltr"


def direction(text: str, tag: str) -> str:
    """The base direction to show a text in, "rtl" or "ltr", given the language that it should be in.

    HTML's dir="auto" goes by the first letter, so it scrambles an Arabic sentence that opens with a Latin name.
    """
    right_to_left = len(_RIGHT_TO_LEFT_LETTER.findall(text))
    if right_to_left and (direction_of(tag) == "rtl" or right_to_left > len(_LEFT_TO_RIGHT_LETTER.findall(text))):
        return "rtl"
    return "ltr"
