"""A model's directions in the language codes that LibreTranslate's clients send and look for."""

from collections.abc import Sequence
from typing import Any

import langcodes
from starlette.exceptions import HTTPException

from gemma_keras.text import detection, languages
from gemma_keras.text.languages import Direction, script

# LibreTranslate's own codes for two languages that ISO 639-1 lacks.
_ALIASES = {"zt": "zh-Hant", "pb": "pt-BR"}
# The codes that clients know these languages by, beside the standard ones.
_OTHER_CODES = {"no": ["nb"], "fil": ["tl"], "ku": ["kmr"]}


def listing(directions: Sequence[Direction]) -> list[dict[str, Any]]:
    """The answer to `/languages`. Each language is listed under every code that a client may look for."""
    tags = dict.fromkeys(tag for direction in directions for tag in direction)
    wanted = {tag: _codes(tag) for tag in tags}
    codes: dict[str, list[str]] = {tag: [] for tag in tags}
    for code in dict.fromkeys(code for own in wanted.values() for code in own):
        fits = {tag: (tag == code, _fit(_tag(code), tag)) for tag in tags if code in wanted[tag]}
        codes[max(fits, key=fits.__getitem__)].append(code)
    return [
        {
            "code": code,
            "name": languages.english_name(tag),
            "targets": [each for source, target in directions if source == tag for each in codes[target]],
        }
        for tag in tags
        for code in codes[tag]
    ]


def _codes(tag: str) -> list[str]:
    """Weblate tries its own code for a language, and then ever shorter ones, as `pt-BR` and then `pt`.

    A bare code is left out where it would draw callers who want another script. LibreTranslate too lists no `zh`.
    """
    own = langcodes.Language.get(tag)
    bare, with_script = own.language or tag, f"{own.language}-{script(tag)}"
    codes = [tag]
    if bare == "zh" or script(bare) != script(tag):
        codes += [f"{with_script}-{own.territory}", with_script] if own.territory else [with_script]
        codes += ["zt"] if with_script == "zh-Hant" else []
    else:
        codes += [bare, *_OTHER_CODES.get(bare, ())]
    return [code for code in codes if code != "zh"]


def _tag(code: str) -> str:
    return languages.parse(_ALIASES.get(code, code)) or ""


def serves(directions: Sequence[Direction], source: str, target: str) -> bool:
    try:
        return choose(directions, source, target) in directions
    except HTTPException:
        return False


def choose(directions: Sequence[Direction], source: str, target: str) -> Direction:
    """The direction that serves these codes best. One language on both sides is for a text that stays as it is."""
    wanted = [_tag(source), _tag(target)]
    for code, tag in zip((source, target), wanted, strict=True):
        if not tag or not any(_fit(tag, own) for direction in directions for own in direction):
            raise HTTPException(400, f"{code[:60]} is not supported")
    writing = [each for each in directions if _has_script(each.target_lang, wanted[1])]
    fits = {each: _fit(wanted[0], each.source_lang) * _fit(wanted[1], each.target_lang) for each in writing}
    if any(fits.values()):
        return max(fits, key=fits.__getitem__)
    if wanted[0] == wanted[1]:
        return Direction(*wanted)
    first, second = (f"{languages.english_name(tag)} ({tag})" for tag in wanted)
    raise HTTPException(400, f"{second} is not available as a target language from {first}")


def _has_script(own: str, asked: str) -> bool:
    """A bare language leaves its script open, but for `zh`, which to LibreTranslate is Simplified Chinese."""
    return script(own) == script(asked) or ("-" not in asked and asked != "zh")


def _fit(asked: str, own: str) -> int:
    return languages.fit(own, asked)


def detect(text: str) -> list[dict[str, Any]]:
    """The answer to `/detect`. As in LibreTranslate, a text that tells nothing is English with no confidence."""
    guesses = detection.guesses(text) or {"en": 0}
    return [{"confidence": float(share), "language": tag} for tag, share in guesses.items()]


def detect_source(directions: Sequence[Direction], target: str, text: str) -> dict[str, Any]:
    """The language for `source=auto`. Guesses on short texts are often wrong, so the model's own sources go first."""
    tag = _tag(target)
    sources = [each.source_lang for each in directions if tag and _fit(tag, each.target_lang)]
    guesses = detection.guesses(text)
    possible = [source for source in sources if not detection.wrong_language(text, source)]
    if not possible:
        return detect(text)[0]
    best = max(possible, key=lambda source: guesses.get(languages.primary(source), 0))
    return {"confidence": float(guesses.get(languages.primary(best), 0)), "language": best}
