"""Markdown as events that know their places. What site generators add to it is hidden from the parser."""

import bisect
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyromark
import regex

from gemma_keras.documents import html
from gemma_keras.documents.filling import Filler, spliced
from gemma_keras.documents.html import Token
from gemma_keras.documents.marked import Markup
from gemma_keras.errors import UserError

_OPTIONS = (
    pyromark.Options.ENABLE_TABLES
    | pyromark.Options.ENABLE_FOOTNOTES
    | pyromark.Options.ENABLE_STRIKETHROUGH
    | pyromark.Options.ENABLE_TASKLISTS
    | pyromark.Options.ENABLE_MATH
)
# The parser sees this private character in place of each hidden thing.
_MASK = "\U0010fffd"
_PATTERN = r"""
    (?(DEFINE)
        (?<braces> \{ (?: [^{}]++ | (?&braces) )*+ \} )
        (?<call_out> \[![A-Za-z]+\][+-]? | :{3,}[ ]?[\w{}.\#-]* | [!?]{3}\+?[ ][\w-]+ )
        (?<titled> :{3,}[\w-]+\[ | (?: [!?]{3}\+? (?:[ ][\w-]+)+ | ===\+? ) [ ]" )
        (?<attributes> (?: \s++ | [\w:.@=-]++ | "[^"]*+" | '[^']*+' | (?&braces) )*+ )
    )
    # Nothing is hidden in a fence, in inline code or after a backslash.
      ^[ \t>]*+ (?<fence>`{3,}+|~{3,}+) [^`\n]*\n (?s:.*?) (?: ^[ \t>]*+ \g<fence> | \Z ) (*SKIP)(*FAIL)
    | (?: \\. | (?<ticks>`++) (?:.|\n(?!\s*\n))+? (?<!`)\g<ticks>(?!`) ) (*SKIP)(*FAIL)
    | (?<structure>
          (?=[\[:!?=]) (?<=^[ \t>]*) (?: (?&titled) | (?&call_out) )
        | ["\]] (?=[ \t\r]*$) (?<=^[ \t>]*(?&titled).+)                                                     # its end
        | [ ]?(?: \[\[[\w-]+\]\] | \{[:\#][^{}\n]*\} | \{/\*.*\*/\} ) (?=[ \t\r]*$)                         # anchors
        | \{%%-?[ ]*highlight\b (?s:.*?) endhighlight[ ]*-?%%\}                                             # Jekyll
        | \{\{[<%%][ ]*highlight\b (?s:.*?) /highlight[ ]*[>%%]\}\}                                         # Hugo
        | \$\$ (?s:.+?) \$\$ %s )
    | (?<word> \{\{.*?\}\}\}? | \{%%.*?%%\} | \[\[[^\[\]\n]+\]\](?![(\[]) | (?<![\w:]):[a-z][a-z_+-]*:(?![\w:])
        | (?=[hw]) (?<![<\w"/]|\][(:][ ]*) (?:https?://|www\.) (?:[^\s<>\[\]()|]|\([^\s()]*\))+ (?<![.,;:!?'"*_~]) %s )
    | (?<tag> </?(?<name>[A-Za-z][\w.-]*+) (?=[\s/>]) (?&attributes) /?> )
"""
_MARKDOWN = regex.compile(_PATTERN % ("", ""), regex.VERBOSE | regex.MULTILINE)
_MDX = regex.compile(
    _PATTERN % (r"| (?<=\A|\n\n) (?:import|export)[ ] (?:.|\n(?!\s*\n))*", r"| (?&braces) | (?<unclosed>\{)"),
    regex.VERBOSE | regex.MULTILINE,
)
_LINE_END = regex.compile(r"[ \t\r]*(?:\n|\Z)")
_INDENTATION = regex.compile(r"(?m)^[ \t]+")
_MKDOCS_BODY = regex.compile(r'(?m)^( *+)(?:[!?]{3}\+? |===\+? ").*(?:\n(?:[ \t\r]*$|\1(?<indentation> {4}).*))*')
CALL_OUT = regex.compile(r'[ \t>]*(?:\[![A-Za-z]+\]|:::|[!?]{3}\+? |===\+? ")')

Span = tuple[int, int]


class Event(NamedTuple):
    """`edge` is Start or End for what has content. `start` and `end` count characters of the file."""

    kind: str
    edge: str
    value: Any
    start: int
    end: int


class _Hidden(NamedTuple):
    start: int
    end: int
    token: Token


def events(text: str, places: list[Span] | None = None) -> Iterator[Event]:
    """`places` has the span of the file that each character of `text` stands for."""
    places = places or [(place, place + 1) for place in range(len(text))]
    of_byte = [place for character, place in zip(text, places, strict=False) for _ in character.encode()]
    for event, span in pyromark.events_with_range(text, options=_OPTIONS):
        kind, value = _named(event)
        edge, kind, value = (kind, *_named(value)) if kind in ("Start", "End") else ("", kind, value)
        if span["end"] > span["start"]:
            yield Event(kind, edge, value, of_byte[span["start"]][0], of_byte[span["end"] - 1][1])


def _named(event: Any) -> tuple[str, Any]:
    return (event, None) if isinstance(event, str) else next(iter(event.items()))


class Parsed:
    """The `events` of a file. Templates, anchors and components are masked for the parser, and come back as tokens."""

    def __init__(self, text: str, fill: Filler, first_line: int, *, mdx: bool) -> None:
        self._text, self._hidden = text, list(_hidden(text, fill, first_line, mdx))
        shown, places = list(text), [(place, place + 1) for place in range(len(text))]
        # MDX has no indented code, and only the places of things matter here, not how they nest.
        for found in _INDENTATION.finditer(text) if mdx else ():
            shown[slice(*found.span())] = [""] * len(found[0])
        for body in _MKDOCS_BODY.finditer(text, overlapped=True):
            for start, end in body.spans("indentation"):
                shown[start:end] = [""] * (end - start)
        for start, end, token in self._hidden:
            # A component on its own lines parts paragraphs, as a blank line does.
            is_alone = _LINE_END.match(text, end) and not text[text.rfind("\n", 0, start) + 1 : start].strip()
            shown[start:end] = [""] * (end - start)
            if not (is_alone and token.raw.startswith("<")):
                shown[start], places[start] = _MASK, (start, end)
        self.events = list(events("".join(shown), [place for place, seen in zip(places, shown, strict=True) if seen]))

    def structure(self, start: int, end: int) -> Token:
        """What lies between texts, with the attributes of any component in it translated."""
        inside = [(first - start, last - start, token.raw) for first, last, token in self._between(start, end)]
        return Token(spliced(self._text[start:end], inside))

    def words(self, start: int, end: int, value: str) -> Iterator[Token]:
        """The tokens of a text event."""
        for first, last, token in self._between(start, end):
            words, _, value = value.partition(_MASK)
            yield from (Token(self._text[start:first], words), token)
            start = last
        yield Token(self._text[start:end], value)

    def _between(self, start: int, end: int) -> list[_Hidden]:
        first, last = (bisect.bisect_left(self._hidden, edge, key=lambda each: each.start) for edge in (start, end))
        return [each for each in self._hidden[first:last] if each.end <= end]


def _hidden(text: str, fill: Filler, first_line: int, mdx: bool) -> Iterator[_Hidden]:
    """Each thing to hide from the parser. A plain HTML tag in Markdown is left to the parser."""
    end = 0
    while found := (_MDX if mdx else _MARKDOWN).search(text, end):
        raw, (start, end), name = found[0], found.span(), found["name"]
        if mdx and found["unclosed"]:
            line = text.count("\n", 0, start) + first_line
            raise UserError(f"{fill.file.name}:{line}: this {{ is never closed. In MDX, write \\{{ for a plain one.")
        if not found["tag"]:
            yield _Hidden(start, end, Token(raw, Markup(raw, spelling=raw) if found["word"] else None))
        elif (name in html.VERBATIM or html.is_untranslated(html.attributes_of(raw))) and (last := _end_of(found)):
            raw, end = text[start:last], last
            yield _Hidden(start, end, Token(raw, None if name in html.BLOCKS else Markup(raw)))
        elif mdx or "={" in raw:
            yield _Hidden(start, end, html.tag(raw, fill))


def _end_of(opening: regex.Match[str]) -> int | None:
    """Where the element that this tag opens ends."""
    is_opening = not opening[0].startswith("</") and not opening[0].endswith("/>")
    if not is_opening or opening.string.rfind(f"</{opening['name']}") < opening.end():
        return None
    tags, depth = regex.compile(rf"<(/?){regex.escape(opening['name'])}(?:\s[^<>]*)?(?<!/)>"), 1
    for tag in tags.finditer(opening.string, opening.end()):
        depth += -1 if tag[1] else 1
        if depth == 0:
            return tag.end()
    return None
