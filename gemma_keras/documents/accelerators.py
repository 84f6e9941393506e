"""The sign before the letter that is a label's key: `&File` in Qt and Windows, `_File` in GTK."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import regex

from gemma_keras.text import codes

_LONGEST_LABEL = 100
_CAPITALISED = re.compile(r"(?:^|\s)([&_])[A-Z][a-z]*\b(?!\()|^[A-Z][a-z]*(&)[a-z]+\b")
_ABBREVIATION = re.compile(r"(?!O&K)[A-Z]{1,2}&[A-Z]s?")
_IDENTIFIER = re.compile(r"[a-z]{3,}_[a-z]{3,}|[a-z]+_(?:id|t|at)|[A-Z\d]{2,}_[A-Z\d]{2,}|[a-z]+_[A-Z\d].*")
# Chinese, Japanese and Korean labels have their key behind them.
_BEHIND = re.compile(r" ?[(（][&_]\w[)）]")
_ENDING = re.compile(r"(?:\.\.\.|[…:：?？]|</\w+>|\s)*\Z")
_LATIN = regex.compile(r"\p{Latin}")
# Keyboards have these scripts' letters on their keys.
_ON_A_KEY = regex.compile(r"[\p{L}&&[\p{Latin}\p{Cyrillic}\p{Greek}\p{Hebrew}\p{Arabic}]]", regex.VERSION1)


class Label(NamedTuple):
    """A label's `text` as it is shown, and its `key` if it has one. `doubles`: it writes the sign twice to show it."""

    text: str
    sign: str = ""
    key: str = ""
    doubles: bool = False

    def restored(self, translation: str) -> str:
        """A translation of `text` with the key on the same letter if it has that, and else on its first."""
        if not (self.key or self.doubles):
            return translation
        signs = zip(translation, _visible(translation), strict=True)
        text = "".join(sign * 2 if seen == self.sign else sign for sign, seen in signs)
        if not self.key:
            return text
        visible, same = _visible(text), f"(?i)(?<!{self.sign}){re.escape(self.key)}"
        letters = [each for each in _ON_A_KEY.finditer(visible) if not visible.endswith(self.sign, 0, each.start())]
        # A Latin name in a Japanese label is no place for its key.
        if letters and not regex.search(r"\p{L}", _ON_A_KEY.sub("", visible)):
            in_ascii = next((each for each in letters if each[0].isascii() and _LATIN.match(letters[0][0])), letters[0])
            place = (re.search(rf"\b(?:{same[4:]})", visible, re.I) or re.search(same, visible) or in_ascii).start()
            return f"{text[:place]}{self.sign}{text[place:]}"
        end = len(_ENDING.sub("", text, count=1))
        return f"{text[:end]}({self.sign}{self.key.upper()}){text[end:]}"


def label(text: str, sign: str) -> Label:
    if not sign or sign not in text:
        return Label(text)
    visible = _visible(text)
    lone = [found.start() for found in re.finditer(f"{sign}{sign}|{sign}", visible) if found[0] == sign]
    place = lone[0] if len(lone) == 1 and _is_key(visible, lone[0]) else None
    # A text with a lone sign that marks no key is not shown as a label, and `__init__` is a name.
    doubles = sign * 2 in visible and (place is not None or (not lone and sign == "&"))
    if place is None and not doubles:
        return Label(text)
    key = ""
    if place is not None:
        key = text[place + 1]
        behind = next((each for each in _BEHIND.finditer(text) if each.start() < place < each.end()), None)
        start, end = behind.span() if behind else (place, place + 1)
        text = text[:start] + text[end:]
    for double in reversed(list(re.finditer(sign * 2, _visible(text)))):
        text = text[: double.start()] + text[double.start() + 1 :]
    return Label(text, sign, key, doubles)


def sign_in(texts: Sequence[str]) -> str:
    """The sign that a hundredth of the texts have in a capitalised word, if there is one."""
    likely = (found for found in map(_CAPITALISED.search, texts) if found)
    signs = [sign for found in likely for sign in filter(None, found.groups()) if label(found.string, sign).key]
    commonest = max("&_", key=signs.count)
    return commonest if signs.count(commonest) >= max(len(texts) / 100, 1) else ""


def _is_key(text: str, place: int) -> bool:
    """Not so in "R&D", in "this & that" and in `user_id`."""
    if not text[place + 1 : place + 2].isalnum():
        return False
    before, after = re.split(r"[^\w.]", text[:place])[-1], re.split(r"\W", text[place + 1 :])[0]
    word, rest = before + text[place] + after, text[place + 1 + len(after) :]
    if text[place] == "&":
        return not _ABBREVIATION.fullmatch(word) and not rest.startswith("=")
    is_in_code = "." in before or re.match(r"[(=]\W|\.\w", rest) or text[: place - len(before)].endswith(("-", "/"))
    is_a_label = len(text) <= _LONGEST_LABEL and not re.match(r"[a-z]", text)
    return is_a_label and not is_in_code and not _IDENTIFIER.fullmatch(word)


def _visible(text: str) -> str:
    return codes.blank(text, codes.find(text))
