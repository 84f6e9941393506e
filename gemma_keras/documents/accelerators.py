"""The sign before the letter that is a label's key: `&File` in Qt and Windows, `_File` in GTK."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import regex

from gemma_keras.text import codes

_LONGEST_LABEL = 100
_CAPITALISED = re.compile(r"(?:^|\s)([&_])[A-Z][a-z]*\b(?!\()|^[A-Z][a-z]*(&)[a-z]+\b")
_ABBREVIATION = re.compile(r"(?!O&K)[A-Z]{1,2}&[A-Z]s?")
_IDENTIFIER = re.compile(
    r"[a-z]{3,}_[a-z]{3,}|[a-z]+_(?:id|t|at)|[A-Z\d]{2,}_[A-Z\d]{2,}|[a-z]+_[A-Z\d].*|\w{2,}_[A-Z][a-z]+"
)
# Chinese, Japanese and Korean labels have their key behind them.
_BEHIND = re.compile(r" ?[(（][&_]\w[)）]")
_ENDING = re.compile(r"(?:\.\.\.|[…:：?？]|</\w+>|\s)*\Z")
_LATIN = regex.compile(r"\p{Latin}")
# Keyboards have these scripts' letters on their keys.
_ON_A_KEY = regex.compile(r"[\p{L}&&[\p{Latin}\p{Cyrillic}\p{Greek}\p{Hebrew}\p{Arabic}]]", regex.VERSION1)


class Label(NamedTuple):
    """A label's `text` as it is shown.

    Attributes:
        key: its key, if it has one.
        place: where the key stands in `text`. None for one in brackets behind it.
        doubles: it writes the sign twice in order to show it.
    """

    text: str
    sign: str = ""
    key: str = ""
    place: int | None = None
    doubles: bool = False

    def restored(self, translation: str) -> str:
        """A translation of `text`, with a key if the source has one."""
        if not (self.key or self.doubles):
            return translation
        if self.key and self.sign not in self.text and label(translation, self.sign).key:
            return translation  # The model has chosen a key, as it was shown matches that have one.
        visible = _visible(translation)
        signs = [sign * 2 if seen == self.sign else sign for sign, seen in zip(translation, visible, strict=True)]
        if self.key and (place := self._place_in(visible)) is not None:
            signs.insert(place, self.sign)
        elif self.key:
            signs.insert(len(_ENDING.sub("", translation, count=1)), f"({self.sign}{self.key.upper()})")
        return "".join(signs)

    def _place_in(self, text: str) -> int | None:
        """In the same word, or on the same letter, or on the first. None in a script that has no letters on keys."""
        if self.place is not None:
            own = _visible(self.text)
            start = own.rfind(" ", 0, self.place) + 1
            word = own[start:].partition(" ")[0]
            if same := re.search(rf"(?<![^ ]){re.escape(word)}(?![^ ])", text):
                return same.start() + self.place - start
        letters = list(_ON_A_KEY.finditer(text))
        # A Latin name in a Japanese label is no place for its key.
        if not letters or regex.search(r"\p{L}", _ON_A_KEY.sub("", text)):
            return None
        key = re.escape(self.key)
        found = re.search(rf"(?i)\b{key}", text) or re.search(f"(?i){key}", text)
        # An accented letter takes two keys on many keyboards.
        plain = next((each for each in letters if each[0].isascii() or not _LATIN.match(each[0])), letters[0])
        return (found or plain).start()


def label(text: str, sign: str) -> Label:
    if not sign or sign not in text:
        return Label(text)
    visible = _visible(text)
    signs = list(re.finditer(f"{sign}{sign}|{sign}", visible))
    lone = [found.start() for found in signs if found[0] == sign]
    has_key = len(lone) == 1 and _is_key(visible, lone[0])
    # A text with a lone sign that marks no key is not shown as a label, and `__init__` is a name.
    doubles = len(signs) > len(lone) and (has_key or (not lone and sign == "&"))
    if not has_key and not doubles:
        return Label(text)
    dropped = {found.start() for found in signs}
    key, place = (text[lone[0] + 1], lone[0] - sum(each < lone[0] for each in dropped)) if has_key else ("", None)
    if has_key and (behind := _BEHIND.search(visible)):
        dropped, place = dropped | set(range(*behind.span())), None
    return Label("".join(each for at, each in enumerate(text) if at not in dropped), sign, key, place, doubles)


def sign_in(texts: Sequence[str]) -> str:
    """The sign that marks a key in a capitalised word in at least one of 500 texts, if there is one."""
    likely = (found for found in map(_CAPITALISED.search, texts) if found)
    signs = [sign for found in likely for sign in filter(None, found.groups()) if label(found.string, sign).key]
    commonest = max("&_", key=signs.count)
    return commonest if signs.count(commonest) >= max(len(texts) / 500, 1) else ""


def _is_key(text: str, place: int) -> bool:
    """Not so in "R&D", in "this & that" and in `user_id`."""
    if not (_ON_A_KEY.match(text, place + 1) or text[place + 1 : place + 2].isdecimal()):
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
