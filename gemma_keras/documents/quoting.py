"""The signs in a translation that a message's syntax would take for its own: apostrophes, braces, bars and dollars."""

import re

from gemma_keras.documents.marked import Marked
from gemma_keras.documents.syntax import Syntax
from gemma_keras.text import codes, icu

_OPENING = re.compile(r"(?<![^\s(\[{])'")


def shown(words: str, syntax: Syntax) -> str:
    """The words as the app shows them."""
    return words.replace("''", "'") if syntax.quoting else words


def written(translation: Marked, source: str, syntax: Syntax) -> str:
    """The message that the app shows as this translation of `source`."""
    text = "".join(piece if isinstance(piece, str) else piece.raw for piece in translation)
    if syntax._replace(accelerator="", colon_names=False, rest=False) == Syntax():
        return text
    visible = "".join(piece if isinstance(piece, str) else "\0" * len(piece.raw) for piece in translation)
    visible = codes.blank(visible, [code for code in codes.find(visible) if code.kind in ("placeholder", "icu", "tag")])
    in_source = "".join(piece for piece in syntax.marked(source) if isinstance(piece, str))
    escapes = {}
    if syntax.bars and "|" not in codes.blank(in_source, codes.find(in_source)):
        escapes["|"] = "{'|'}" if syntax.bars == "vue" else "¦"
    if syntax.bars == "vue":
        escapes |= {
            sign: f"{{'{sign}'}}" for sign in "@{}" if sign not in codes.blank(in_source, codes.find(in_source))
        }
    if syntax.dollars and "$" not in in_source:
        escapes["$"] = "$$"
    if syntax.quoting and not set("{}") & set(codes.blank(in_source, codes.find(in_source))):
        # Quoting a brace needs apostrophes that some readers of these formats would show.
        escapes |= {"{": "(", "}": ")"}
    signs = [escapes.get(seen, sign) for sign, seen in zip(text, visible, strict=True)]
    if syntax.quoting:
        for place, apostrophe in _apostrophes(text, visible, source, in_source, syntax).items():
            signs[place] = apostrophe
    return "".join(signs)


def _apostrophes(text: str, visible: str, source: str, in_source: str, syntax: Syntax) -> dict[int, str]:
    """The new spelling of each apostrophe that would quote."""
    places = [place for place, seen in enumerate(visible) if seen == "'"]
    has_lone_ones = "'" in in_source.replace("''", "")
    if not has_lone_ones and (syntax.quoting == "java" or "''" in in_source):
        return dict.fromkeys(places, "''")
    # The typographic one is right whether or not the app reads the message as we think.
    special = "{}'<#|" if icu.find(source) else "{}'<"
    if syntax.quoting == "icu" and not any(
        text.startswith(tuple(special), place + 1) or text.endswith("'", 0, place) for place in places
    ):
        return {}
    return {place: "‘" if _OPENING.match(text, place) else "’" for place in places}
