"""The signs in a translation that its syntax would take for its own, such as an apostrophe before a brace."""

import itertools
import re

from gemma_keras.documents import marked
from gemma_keras.documents.marked import Marked
from gemma_keras.documents.syntax import Syntax
from gemma_keras.text import codes, icu

_OPENING = re.compile(r"(?<![^\s(\[{])'")
# reStructuredText needs a space or a punctuation mark on each side of its markup. An escaped space is not shown.
_REST_GAP = "\\ "


def shown(words: str, syntax: Syntax) -> str:
    """The words as the app shows them."""
    return words.replace("''", "'") if syntax.quoting else words


def written(translation: Marked, source: str, syntax: Syntax) -> str:
    """The message that the app shows as this translation of `source`."""
    if syntax.rest:
        translation = _set_apart(marked.tidied(translation))
    text = "".join(piece if isinstance(piece, str) else piece.raw for piece in translation)
    if not (syntax.bars or syntax.dollars or syntax.quoting):
        return text
    visible, in_source = _visible(translation), _visible(syntax.marked(source))
    # A source that has such a sign follows rules unknown here.
    escapes = {sign: new for sign, new in _escapes(source, syntax).items() if sign not in in_source}
    signs = [escapes.get(seen, sign) for sign, seen in zip(text, visible, strict=True)]
    if syntax.quoting:
        for place, apostrophe in _apostrophes(text, visible, source, in_source, syntax).items():
            signs[place] = apostrophe
    return "".join(signs)


def _visible(text: Marked) -> str:
    """The text with all that its app reads as syntax blanked out."""
    words = "".join(piece if isinstance(piece, str) else "\0" * len(piece.raw) for piece in text)
    return codes.blank(words, [code for code in codes.find(words) if code.kind in ("placeholder", "icu", "tag")])


def _escapes(source: str, syntax: Syntax) -> dict[str, str]:
    """Where a syntax has no escape that all its readers know, a sign that looks alike takes the place."""
    escapes = {"$": "$$"} if syntax.dollars else {}
    if syntax.quoting:
        escapes |= {"{": "(", "}": ")"}
    if _has_java_choice(source, syntax):
        escapes |= {"|": "¦", "#": "＃", "<": "＜", "≤": "≦"}
    if syntax.bars == "symfony":
        escapes["|"] = "¦"
    if syntax.bars == "vue":
        escapes |= {sign: f"{{'{sign}'}}" for sign in "|@{}"}
    return escapes


def _apostrophes(text: str, visible: str, source: str, in_source: str, syntax: Syntax) -> dict[int, str]:
    """The new spelling of each apostrophe, if any of them would quote."""
    places = [place for place, seen in enumerate(visible) if seen == "'"]
    has_lone_ones = "'" in in_source.replace("''", "")
    is_doubled = syntax.quoting == "java" or "''" in in_source
    if is_doubled and not has_lone_ones and not _has_java_choice(source, syntax):
        return dict.fromkeys(places, "''")
    if syntax.quoting == "icu":
        special = tuple("{}'<#|" if icu.find(source) else "{}'<")
        quotes = any(text.startswith(special, place + 1) or text.endswith("'", 0, place) for place in places)
        if not quotes or ("'{" in source.replace("''", "") and has_lone_ones and not icu.find(source)):
            return {}
    # A typographic one is right whether or not the app reads the message as we think.
    return {place: "‘" if _OPENING.match(text, place) else "’" for place in places}


def _has_java_choice(source: str, syntax: Syntax) -> bool:
    return syntax.quoting == "java" and re.search(r"\{\d+ *, *choice", source) is not None


def _set_apart(text: Marked) -> Marked:
    """With a gap wherever a letter touches reStructuredText's markup, as it does in Chinese and Japanese."""
    pieces: list[str | marked.Markup] = []
    for piece in text:
        if not isinstance(piece, str):
            pieces.append(piece)
            continue
        done = 0
        for code in (code for code in codes.find(piece) if code.kind == "verbatim" and code.text.endswith("`")):
            pieces += [piece[done : code.start], marked.Markup(code.text)]
            done = code.end
        pieces.append(piece[done:])
    pieces = list(filter(None, pieces))
    result = pieces[:1]
    for before, piece in itertools.pairwise(pieces):
        opens = (
            isinstance(before, str) and not isinstance(piece, str) and piece.role != "close" and before[-1].isalnum()
        )
        closes = isinstance(piece, str) and not isinstance(before, str) and before.role != "open" and piece[0].isalnum()
        result += [_REST_GAP, piece] if opens or closes else [piece]
    return result
