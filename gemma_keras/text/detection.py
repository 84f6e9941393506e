"""Which language a text is in, by CLD2, which is fast and carries its own tables.

pycld2 has no wheel for Linux on ARM. Where it is not installed, no text is judged, and a warning says so.
"""

import functools
import importlib.util
import logging
import unicodedata

from gemma_keras.text import languages

logger = logging.getLogger(__name__)
# Below this many bytes of letters the detector is often sure and wrong.
_ENOUGH_BYTES = 25
_MOSTLY = 80
# Neighbours that the detector confuses, so that finding one for another is no evidence.
_ALIKE = [
    {"bs", "hr", "sr"},
    {"cs", "sk"},
    {"da", "nn", "no"},
    {"en", "sco"},
    {"es", "gl"},
    {"gl", "pt"},
    {"bh", "bho", "hi", "mr", "ne", "sa"},
    {"id", "ms"},
    {"nr", "ss", "xh", "zu"},
    {"nso", "st", "tn"},
    {"rn", "rw"},
]


@functools.cache
def available() -> bool:
    """Whether the detector is installed."""
    found = importlib.util.find_spec("pycld2") is not None
    if not found:
        logger.warning("No text is checked for its language. For that, `pip install pycld2` (it needs a C++ compiler).")
    return found


def knows(language: str) -> bool:
    """Whether the detector can tell this language."""
    return available() and languages.primary(languages.normalise(language)) in _detector_codes()


def sure_language(text: str) -> str | None:
    """The language that most of the text is surely in."""
    reliable, size, shares = _detect(text, None)
    found = max(shares, key=shares.__getitem__, default=None)
    return found if found and reliable and size >= _ENOUGH_BYTES and shares[found] >= _MOSTLY else None


def wrong_language(text: str, expected: str) -> str | None:
    """The language of `text`, only when it is surely not `expected`.

    None for a short text, and for an `expected` language that the detector does not know.
    """
    language = languages.primary(languages.normalise(expected))
    hint = _detector_codes().get(language) if available() else None
    if hint is None or len(text) < _ENOUGH_BYTES // 4:
        return None
    reliable, size, shares = _detect(text, hint)
    if not reliable or size < _ENOUGH_BYTES or language in shares or not shares:
        return None
    found = max(shares, key=shares.__getitem__)
    if shares[found] < _MOSTLY or any({found, language} <= group for group in _ALIKE):
        return None
    # A Japanese heading can be all kanji.
    if (language, found) == ("ja", "zh") and size < 4 * _ENOUGH_BYTES:
        return None
    # Names and loan words can outvote a sentence, but seldom both its halves. The detector leans to English by
    # itself, so English gets no further benefit of the doubt.
    words = text.split()
    for half in (words[: len(words) // 2], words[len(words) // 2 :]):
        part = " ".join(half)
        if likely_language(part, hint) == language and (language != "en" or sure_language(part) == "en"):
            return None
    return found


def likely_language(text: str, hint: str | None = None) -> str | None:
    """A best guess, which is only good enough to support other evidence."""
    shares = _detect(text, hint, guess=True)[2] if available() else {}
    return max(shares, key=shares.__getitem__, default=None)


def guesses(text: str) -> dict[str, int]:
    """The share of the text, in %, that is in each language found, the likeliest first."""
    shares = _detect(text, None, guess=True)[2] if available() else {}
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _detect(text: str, hint: str | None, *, guess: bool = False) -> tuple[bool, int, dict[str, int]]:
    """Whether the answer is reliable, the bytes of letters, and each language's percentage."""
    import pycld2

    try:
        reliable, size, details = pycld2.detect(text, isPlainText=True, hintLanguage=hint, bestEffort=guess)
    except (pycld2.error, ValueError):
        # It refuses control characters, surrogates and non-characters.
        plain = "".join(" " if unicodedata.category(character)[0] == "C" else character for character in text)
        reliable, size, details = pycld2.detect(plain, isPlainText=True, hintLanguage=hint, bestEffort=guess)
    shares: dict[str, int] = {}
    for _, code, percent, _ in details:
        if percent and (tag := _tag(code)):
            shares[tag] = shares.get(tag, 0) + percent
    return reliable, size, shares


@functools.cache
def _tag(code: str) -> str | None:
    tag = languages.parse(code) if code not in ("un", "xxx", "zzp") else None
    return tag and languages.primary(tag)


@functools.cache
def _detector_codes() -> dict[str, str]:
    import pycld2

    known = set(pycld2.DETECTED_LANGUAGES)
    codes = sorted((code for name, code in pycld2.LANGUAGES if name in known), key=len, reverse=True)
    tags = ((_tag(code), code) for code in codes)
    return {tag: code for tag, code in tags if tag}
