"""What site generators add to Markdown, hidden from the parser: components, templates, anchors and the like."""

import bisect
from typing import NamedTuple

import regex

from gemma_keras.documents import html
from gemma_keras.documents.filling import Filler
from gemma_keras.documents.html import Token
from gemma_keras.documents.marked import Code

MASK = "\U0010fffd"
_COMMON = r"""
    (?(DEFINE)
        (?<braces> \{ (?: [^{}]++ | (?&braces) )*+ \} )
        (?<attributes> (?: \s++ | [\w:.@-]++ | = | "[^"]*+" | '[^']*+' | (?&braces) )*+ )
    )
      ^[ \t>]*+ (?<fence>`{3,}+|~{3,}+) [^`\n]*\n (?s:.*?) (?: ^[ \t>]*+ \g<fence> | \Z ) (*SKIP)(*FAIL)
    | (?: \\. | (?<ticks>`++) (?:[^\n]|\n(?!\s*\n))+? (?<!`)\g<ticks>(?!`) ) (*SKIP)(*FAIL)
    | (?<structure>
          (?<=^[ \t>]*) (?: \[![A-Za-z]+\][+-]? | :{3,}[ ]?[\w{}.\#-]* | (?:!!!|\?\?\?\+?)[ ][\w-]+ )
        | [ ]?(?: \[\[[\w-]+\]\] | \{[:\#][^{}\n]*\} | \{/\*.*\*/\} ) (?=[ \t\r]*$) | \$\$ (?s:.+?) \$\$
        %s )
    | (?<word> \{\{.*?\}\}\}? | \{%%.*?%%\} | \[\[[^\[\]\n]+\]\](?![(\[]) | (?<![\w:]):[a-z][a-z_+-]*:(?![\w:])
        | (?<![(<\w"]|\]:[ ]*) (?:https?://|www\.) [^\s<>\[\]()|]+ (?<![.,;:!?'"*_~]) %s )
    | (?<tag> </?(?<name>[A-Za-z][\w.-]*+) (?=[\s/>]) (?&attributes) /?> )
"""
_MDX = (r"| (?<=\A|\n\n) (?:import|export)[ ] (?:.|\n(?!\s*\n))*", r"| (?&braces)")
_PATTERNS = {mdx: regex.compile(_COMMON % (_MDX if mdx else ("", "")), regex.X | regex.M) for mdx in (False, True)}


class Hidden(NamedTuple):
    """The hidden spans in order, each as its start, its end and its token."""

    spans: list[tuple[int, int, Token]]

    def between(self, start: int, end: int) -> list[tuple[int, int, Token]]:
        first, last = (bisect.bisect_left(self.spans, edge, key=lambda span: span[0]) for edge in (start, end))
        return [span for span in self.spans[first:last] if span[1] <= end]


def masked(text: str, fill: Filler, *, mdx: bool) -> tuple[str, list[int], Hidden]:
    """The text for the parser, the index in `text` of each of its characters, and what it does not show."""
    spans: list[tuple[int, int, Token]] = []
    position = 0
    while found := _PATTERNS[mdx].search(text, position):
        position, token = _token(found, fill, mdx)
        spans += [(found.start(), position, token)] if token else []
    characters = list(text)
    for start, end, token in spans:
        # A component on its own lines parts paragraphs, as a blank line does.
        alone = not text[text.rfind("\n", 0, start) + 1 : start].strip() and regex.match(
            r"[ \t\r]*$", text, pos=end, flags=regex.M
        )
        characters[start:end] = (" " if alone and token.raw.startswith("<") else MASK) * (end - start)
    places = list(range(len(text)))
    if mdx:
        # MDX has no indented code, and only the places of things matter here, not how they nest.
        indents = {place for found in regex.finditer(r"(?m)^[ \t]+", text) for place in range(*found.span())}
        places = [place for place in places if place not in indents]
    return "".join(characters[place] for place in places), places, Hidden(spans)


def _token(found: regex.Match[str], fill: Filler, mdx: bool) -> tuple[int, Token | None]:
    """Where the thing that was found ends, and its token. A plain HTML tag in Markdown is left to the parser."""
    raw = found[0]
    if not found["tag"]:
        return found.end(), Token(raw, Code(raw, spelling=raw) if found["word"] else None)
    name = found["name"]
    if (name in html.VERBATIM or html.is_untranslated(html.attributes_of(raw))) and (end := _element_end(found)):
        raw = found.string[found.start() : end]
        return end, Token(raw, None if name in html.BLOCKS else Code(raw))
    return found.end(), html.tag(raw, fill) if mdx or "={" in raw else None


def _element_end(opening: regex.Match[str]) -> int | None:
    depth = 0
    for tag in regex.finditer(
        rf"<(/?){regex.escape(opening['name'])}(?:\s[^<>]*)?(?<!/)>", opening.string, pos=opening.start()
    ):
        depth += -1 if tag[1] else 1
        if depth <= 0:
            return tag.end() if depth == 0 else None
    return None
