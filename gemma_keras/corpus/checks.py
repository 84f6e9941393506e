"""What can be wrong with a pair."""

import enum
import operator
from collections.abc import Iterable, Sequence

import numpy as np

from gemma_keras.corpus.pairs import Pair
from gemma_keras.text import codes, detection, languages


class Check(enum.IntEnum):
    """A fault of a pair, as a bit of its findings. The first that applies is the reason for dropping the pair."""

    EMPTY_SIDE = 1
    DUPLICATE = 2
    IN_VALIDATION = 4
    IDENTICAL_SIDES = 8
    MOJIBAKE = 16
    SWAPPED_LANGUAGES = 32
    WRONG_LANGUAGE = 64
    LENGTH_RATIO = 128
    CODES_DISAGREE = 256

    @property
    def key(self) -> str:
        """The check's name in counts and in the file of dropped pairs."""
        return self.name.lower()

    @property
    def title(self) -> str:
        """The check's name in reports."""
        longer = {Check.IN_VALIDATION: "source also in validation", Check.LENGTH_RATIO: "extreme length ratio"}
        return longer.get(self, self.key.replace("_", " "))


ALWAYS_DROPPED = Check.EMPTY_SIDE | Check.DUPLICATE | Check.IN_VALIDATION
# Detecting languages costs more than all the rest, so a count makes do with these first pairs and a few others.
DETECT_FIRST = 5000

_RATIO = 3
# Short phrases differ widely: "OK" is "Je suis d'accord".
_RATIO_SLACK = 15
# A Han character says about as much as three letters, and a kana, a Hangul block or an Ethiopic syllable as two.
_EXTRA_LETTERS = {(0x3400, 0x9FFF): 2, (0x3040, 0x30FF): 1, (0xAC00, 0xD7AF): 1, (0x1200, 0x137F): 1}
# What the first two bytes of a UTF-8 character look like in cp1252, cp1251 and Mac Roman. ftfy then judges.
_FIRST_BYTES = bytes(range(0xC2, 0xF1)).decode("cp1252") + "РСв"
_LATER_BYTES = "".join(bytes(range(0x80, 0xC0)).decode(page, "ignore") for page in ("latin-1", "cp1252", "cp1251"))
_REPLACEMENT = "\ufffd"


def examine(pairs: Sequence[Pair], language_sample: Iterable[int]) -> np.ndarray:
    """The findings that need no other pair. Languages are checked at the indices `language_sample`.

    It takes a batch because NumPy scans the characters several times faster than a loop over pairs does.
    """
    sources, targets, _, _, whole_prompts, *_ = zip(*pairs, strict=True)
    source_lengths, source_mojibake = _scan(sources)
    target_lengths, target_mojibake = _scan(targets)
    empty = np.array(
        [not source.strip() or not target.strip() for source, target in zip(sources, targets, strict=True)]
    )
    identical = np.array(list(map(operator.eq, sources, targets)))
    # A response need not be as long as its prompt, nor in any given language.
    translated = ~(empty | identical | np.array(whole_prompts))
    shorter, longer = np.minimum(source_lengths, target_lengths), np.maximum(source_lengths, target_lengths)
    findings = np.zeros(len(pairs), np.uint16)
    findings[identical] |= int(Check.IDENTICAL_SIDES)
    findings[source_mojibake + target_mojibake] |= int(Check.MOJIBAKE)
    findings[translated & (longer > _RATIO * shorter + _RATIO_SLACK)] |= int(Check.LENGTH_RATIO)
    for index in language_sample:
        if translated[index] and (found := check_languages(pairs[index])):
            findings[index] |= int(found)
    findings[translated & np.array(list(map(codes.disagree, sources, targets)))] |= int(Check.CODES_DISAGREE)
    findings[empty] = Check.EMPTY_SIDE
    return findings


def count_suspects(pairs: Sequence[Pair]) -> int:
    """How many of these pairs fail a check that needs no other pair."""
    checked = range(min(len(pairs), DETECT_FIRST)) if detection.available() else ()
    return int(np.count_nonzero(examine(pairs, checked)))


def _scan(texts: Sequence[str]) -> tuple[np.ndarray, list[int]]:
    """Each text's length in letters, and the indices of those with mojibake."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    joined = "\n".join(texts) + "\n"
    if joined.isascii():
        return lengths, []
    ends = np.cumsum(lengths + 1)
    codes = np.frombuffer(joined.encode("utf-32-le"), np.uint32)
    at = np.flatnonzero(codes > 0x7F)
    code, following, owner = codes[at], codes[at + 1], np.searchsorted(ends, at, side="right")
    for (first, last), extra in _EXTRA_LETTERS.items():
        lengths += extra * np.bincount(owner[(first <= code) & (code <= last)], minlength=len(texts))
    suspect = _among(code, _FIRST_BYTES) & _among(following, _LATER_BYTES)
    # The second byte of `à` is a no-break space, which often ends up as a plain one.
    suspect |= (code == ord(_REPLACEMENT)) | ((code == ord("Ã")) & (following == ord(" ")))
    suspect |= _among(code, "√‚") & (following > 0x7F)
    return lengths, [index for index in np.unique(owner[suspect]).tolist() if _is_mojibake(texts[index])]


def _among(codes: np.ndarray, characters: str) -> np.ndarray:
    return np.isin(codes, np.array(list(map(ord, characters)), np.uint32), kind="table")


def _is_mojibake(text: str) -> bool:
    import ftfy

    return _REPLACEMENT in text or ftfy.fix_encoding(text) != text


def check_languages(pair: Pair) -> int:
    """The check on languages that the pair fails, or 0."""
    in_source = detection.wrong_language(pair.source, pair.source_lang)
    in_target = detection.wrong_language(pair.target, pair.target_lang)
    if not in_source and not in_target:
        return 0
    found = (in_source or detection.likely_language(pair.source), in_target or detection.likely_language(pair.target))
    swapped = found == (languages.primary(pair.target_lang), languages.primary(pair.source_lang))
    return Check.SWAPPED_LANGUAGES if swapped else Check.WRONG_LANGUAGE
