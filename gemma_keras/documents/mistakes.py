"""Where the mistake in a broken file stands.

A parser names the place at which it could not go on. That is often a later line: a missing comma shows only at the
next key, an unclosed tag only at its parent's end tag, and a file that is cut short only after its last line.
"""

import re
from typing import NamedTuple

_LINE_END = re.compile(r"\r\n|\r|\n")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"|(?P<opening>[\[{])|(?P<closing>[\]}])|(?P<row>[\r\n][ \t]*)')
_KEY_AT_THE_END = re.compile(r'[\r\n][ \t]*+"(?:[^"\\\r\n]++|\\.)*+"[ \t]*\Z')
_JSON_ADVICE = {
    "Expecting ',' delimiter": 'Look for a missing comma or bracket, or for a " inside a text, which is written \\"',
    "Expecting ':' delimiter": "Put a colon between the key and its value",
    "Expecting property name enclosed in double quotes": "Put the key in double quotes",
    "Expecting value": "Give a value here, and put a text in double quotes",
    "Invalid control character at": "Close the text with a double quote, or write its line break as \\n",
    "Unterminated string starting at": "Close the text with a double quote",
    "Invalid \\escape": "Write a backslash twice",
    "Extra data": "Look for a closing bracket too many, or an opening one too few",
}


class Mistake(NamedTuple):
    """`advice` is a sentence without its full stop."""

    line: int
    advice: str


def line_at(text: str, position: int) -> int:
    return len(_LINE_END.findall(text, 0, position)) + 1


def line_before(text: str, position: int) -> int:
    """The line of the last character before `position` that is not white space."""
    return line_at(text, len(text[:position].rstrip()))


def in_json(text: str, position: int, cause: str) -> Mistake:
    """The mistake behind the `cause` that `json` gave up with at `position`."""
    found, advice = text[position:].lstrip()[:1], _JSON_ADVICE.get(cause, "Mend it")
    if not text.strip():
        return Mistake(1, "The file is empty")
    if not found and cause.startswith("Expecting"):
        if (opening := _unclosed_bracket(text)) is not None:
            return Mistake(line_at(text, opening), f"Close the {text[opening]} that opens here")
        return Mistake(line_before(text, position), "The file ends too soon. Close its brackets")
    key = _KEY_AT_THE_END.search(text, 0, position) if found == ":" else None
    if key and cause.endswith("',' delimiter"):  # That key was taken for the value of the line before.
        return Mistake(line_before(text, key.start()), "Give this key a value or an opening bracket")
    if cause.endswith("delimiter") or (cause == "Expecting value" and found in "]}"):
        return Mistake(line_before(text, position), advice)
    return Mistake(line_at(text, position), advice)


def _unclosed_bracket(text: str) -> int | None:
    """Where the first bracket stands whose partner is indented less than itself, and so belongs to an outer one."""
    around: list[tuple[int, int]] = []
    indent = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token["row"]:
            indent = len(token["row"]) - 1
        elif token["opening"]:
            around.append((token.start(), indent))
        elif token["closing"] and around:
            position, own_indent = around.pop()
            if indent < own_indent:
                return position
    return None


def in_xml(before: str, after: str, line: int) -> Mistake | None:
    """The comment, CDATA section or tag that was left open, if expat stopped on `line` between these two texts."""

    def line_of(position: int) -> int:
        return line - len(_LINE_END.findall(before, position))

    for opening, closing in (("<!--", "-->"), ("<![CDATA[", "]]>")):
        start = before.find(opening, before.rfind(closing) + 1)
        # A comment stops the parser at the dashes of the next one.
        if start >= 0 and (not after.strip() or before.endswith(opening)):
            return Mistake(line_of(start), f"Close the {opening} that opens here with {closing}")
    if before.strip() and not after.strip():
        return Mistake(line_of(len(before.rstrip())), "The file ends too soon. Close its tags")
    tag = before[before.rfind("<") :]
    if after.startswith("<") and tag.startswith("<") and (">" not in tag or tag.partition(">")[0].count('"') % 2):
        return Mistake(line_of(before.rfind("<")), "This tag lacks a quote or its >")
    return None
