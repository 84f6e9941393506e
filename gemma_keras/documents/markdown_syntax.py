"""Finds what site generators add to Markdown: their blocks, directives, shortcodes, components and scripts.

A page does not say which generator it is for, so the syntax of all of them is looked for in every page.
"""

import enum
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import regex

from gemma_keras.documents import html

Match: TypeAlias = regex.Match[str]


class Construct(enum.Enum):
    """What a stretch of a page is. `markdown_tokens.py` says what becomes of each."""

    CODE = enum.auto()
    MARK = enum.auto()  # It ends a sentence.
    WORD = enum.auto()  # It stands in a sentence.
    OPEN = enum.auto()
    CLOSE = enum.auto()
    ATTRIBUTES = enum.auto()  # They belong to the link or the code just before them.
    TAG = enum.auto()
    ELEMENT = enum.auto()  # An element that is not translated, with its content.
    CONTAINER = enum.auto()  # A `:::` line, whose attributes may hold prose.
    SHORTCODE = enum.auto()
    ROLE = enum.auto()
    OPTIONS = enum.auto()
    ABBREVIATION = enum.auto()
    UNKNOWN = enum.auto()  # A block that may hold either prose or code.


# The parser sees this private character in place of a hidden thing, unless that has its lines to itself.
MASK = "\U0010fffd"


class Hidden(NamedTuple):
    """A stretch of the page, and what the parser is `shown` in its place. What `is_inline` is in a sentence."""

    start: int
    end: int
    construct: Construct
    shown: str = MASK
    is_inline: bool = False


_DEFINITIONS = r"""
    (?(DEFINE)
        (?<braces> \{ (?: [^{}"'`/]++ | (?&literal) | (?&braces) | ["'`/] )*+ \} )
        # JavaScript's strings and comments. An apostrophe or an address in the text of an element opens none.
        (?<literal> (?<!\w) (?: "(?:[^"\\\n]|\\.)*+" | '(?:[^'\\\n]|\\.)*+' ) | (?<!:)//[^\n}]* | /\*(?s:.*?)\*/
            | `(?: \\. | \$(?&braces) | [^`] )*+` )
        (?<attribute_list> \{ (?: : | [ ]* (?: [.\#][\w-] | [\w-]+= ) ) [^{}\n]*+ \} )
        (?<end> [ \t\r]*+$ )
    )
"""
_SHORTCODE = r"""
    \{\{ (?<sign>[<%]) \s*+ (?<closes>/)? \s*+ (?<name>[\w.-][\w./-]*+)
    (?: "(?:[^"\\\n]|\\.)*+" | `[^`]*+` | (?![>%]\}\}|\{\{)(?s:.) )*+ [>%]\}\}
"""
# Each of these fills its lines. A `title` is prose in Markdown.
_LINES = r"""
      (?<fence> (?<run> `{3,}+(?=[^`\n]*$) | ~{3,}+ | :{3,}+(?=[ ]?\{[a-z][\w:-]*\}) )
          [ ]? (?:\{(?<name>[a-z][\w:-]*)\})? [ \t]*+ (?<title>.*\S)? )
    | (?<block> (?:
          \[![A-Za-z]+\][+-]? [ \t]*+ (?<title>.*\S)?                                     # GitHub's call-outs
        | \[![\w-]+[ \[].*\]                                                              # DocFX's
        | (?: [!?]{3}\+? (?:[ ]*+[\w-]++)++ | ===[!+]{0,2} (?=[ ]+") ) (?:[ ]+"(?<title>.*)")?  # MkDocs' admonitions
        | [!?]{3}\+?[ ][\w-]++ [ ]++ (?<title>.*\S)
        | /{3,}+ (?: [ ]*+ (?: (?:html|[\w-]*caption)\b.* | [\w-]++ (?:[ ]*\|[ ]*+(?<title>.*\S))? )
            (?:\r?\n\g<margin>[ ]{4}.*\S)* )?                                             # its blocks, with options
        | (?:\#+[ ])? :::[ ]?[\w.:/-]++ (?=\s+(?:options|handler):) (?:\s*?\n\g<margin>[ \t]+.*\S)+  # mkdocstrings
        | \#+[ ]:::[ ].*
        | -+8<-+ (?: [ ].* | (?&end) (?s:.*?) -8<-+ ) | <<<[ ].* | \{[!*].*[!*]\}         # includes
        | \[TOC\] | (?&attribute_list)
        | \([^()\n]+\)= | %[ ].* | \+\+\+(?:[ ]\{.*)? | \^\^\^                            # MyST's targets and the like
        | \\begin\{(?<name>[a-z]+\*?)\} (?s:.*?) \\end\{\g<name>\} | \\\[(?&end) (?s:.*?) \\\]    # math
      ) (?=(?&end)) )
    | (?<container> (?:
          :{2,}+ [ ]?[\w.-]*+ (?:\[(?<title>.*)\])? (?: [ ]?\{.*\} | (?:[ ]+[\w-]+="[^"\n]*")* [ ]?:* )
        | :{3,}+ [ ]?[\w-]++ [ ]++ (?<title>.*?\S) (?:[ ]\{[^{}\n]*\})?
      ) (?=(?&end)) )
    | (?<abbreviation> \*\[[^\]\n]+\]: .* )
    | (?<definition> :(?=[ \t]+\S) )
    | (?<mark> :(?: [a-z]++(?:[ ][\w*.]++)++ | returns? | yields? ):(?=\s) | :rtype:.*    # MyST's fields
        | \$\$ (?s:(?:(?!\$\$).)++) \$\$ (?:[ ]\(\S+\))? (?=(?&end)) )                    # math, over blank lines
"""
# A character that does not end its paragraph.
_RUNNING = r"(?:.|\n(?![ \t\r]*+\n))"
_INLINE = r"""
      (?<mark> [ ]?(?: \[\[[\w-]+\]\] | \[\#[\w-]+\] | \\\{\#[^{}\n]*\} | \{/\*[^{}\n]*\*/\} ) (?=(?&end))  # anchors
        | (?: [ ] | (?<![\])`*_:+=^]) ) (?&attribute_list) (?=(?&end))
        | \{%-?[ ]*(?<name>highlight|codeblock|comment|mermaid|katex)\b (?s:.*?) end\g<name>[ ]*-?%\}  # Liquid
        | \$\$ (?&running)+? \$\$ )
    | (?<role> \{[a-z][\w:+-]*+\} (?<ticks>`++) (?&code) )
    | (?<attributes> (?<=[\])`*_:+=^]) (?&attribute_list) )
    | (?<template> \{% (?:(?!\{%|\n\n)(?s:.))*? %\} )
    | (?<pair> (?<![\]!]) (?:(?<!\w):[\w-]+)? \[ (?<title>[^\[\]\n]++) \] (?&attribute_list)
        | (?<![\w=]) == (?![\s=]) (?<title>[^=\n]++) (?<!\s) == | \^\^ (?![\s^]) (?<title>[^^\n]++) (?<!\s) \^\^ )
    | (?<word> \{\{ (?:(?!\{\{)(?&running))*? \}\}\}? | \[\[[^\[\]\n]+\]\](?![(\[])
        | \[!INCLUDE[ ]?\[[^\[\]\n]*\]\([^()\n]*\)\]
        | \{(?<sign>\+\+|--|~~|==|>>) [^{}]*+ \}                                          # tracked changes
        | \+\+ (?: [\w-]++ | "[^"\n]*+" ) (?: \+ (?: [\w-]++ | "[^"\n]*+" ) )*+ \+\+      # keys
        | \[(?: \^[^\[\]\s]++ | @[^\[\]\n]++ )\] (?![(\[:])                               # notes and citations
        | \[`[^`\n]++`\]\[\]                                                              # a link to a name in code
        | (?<=\w) (?: ~(?:[\w+-]|\\[ ])++~(?!~) | \^(?:[\w+-]|\\[ ])++\^ )                 # subscripts, superscripts
        | \\\( [^\\^=\n]*+ (?!\\\)) (?:(?!\\\().)+? \\\)                                  # math
        | (?<![\w:]) :[a-z][a-z\d_+-]*+ (?: :(?![\w:]) | \[[^\[\]\n]*+\](?![(\[]) | (?&attribute_list) )  # icons
        | (?<![<\w"/]) (?=https?://|www\.) (?<!\][(:][ ]*)
          (?:https?://|www\.) (?:[^\s<>\[\]()|]|\([^\s()]*\))+ (?<![.,;:!?'"*_~]) )
    | (?<tag> </?(?<name>[A-Za-z][\w.-]*+) (?=[\s/>])
        (?: \s++ | [\w:.@\#$=-]++ | "[^"]*+" | '[^']*+' | (?&braces) )*+ /?> )
    # Nothing is hidden in inline code or after a backslash.
    | (?: \\. | (?<ticks>`++) (?&code) ) (*SKIP)(*FAIL)
""".replace("(?&code)", r"(?&running)+? (?<!`)\g<ticks>(?!`)").replace("(?&running)", _RUNNING)
_SCRIPTS = r"""
    # An import or an export goes on over a blank line as long as it is unfinished.
      (?<block> ^(?=import[ {]|export[ ]) (?<=\A\s*|\n[ \t\r]*\n|^(?:\#.*|<.*>|```+|:::+)\s*\n)
        (?: (?&literal) | (?&braces) | [=>,(\[]\s++(?<=[=,(\[]\s++|=>\s++) | . | \n(?!\s*\n)
          | \n\s*\n(?=[ \t]+[<{)\]]|[)\]]|</) )*+ )
    |
"""
_EXPRESSIONS = r"| (?<word> (?&braces) ) | (?<unclosed> \{ ) | (?<tag> </?> )"
_MARGIN = r"(?=[-`~:\[!?=/<{(%+^*$\\\#]) (?<=^(?<margin>[ \t>]*) (?:(?:[-*+:>]|\d{1,9}[.)])[ ]+){0,4}? )"


def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern + _DEFINITIONS, regex.VERBOSE | regex.MULTILINE)


_EITHER = rf"(?=[^\w\s]|[hw]|[ ][\[{{\\]) (?: {_MARGIN} (?:{_LINES}) | (?<shortcode>{_SHORTCODE}) | {_INLINE} "
_MARKDOWN = _compiled(f"{_EITHER})")
_MDX = _compiled(f"{_SCRIPTS} {_EITHER} {_EXPRESSIONS})")
_KINDS = (
    *("fence", "block", "container", "abbreviation", "definition", "shortcode", "mark", "role", "attributes"),
    *("template", "pair", "word", "tag", "unclosed"),
)
_SHORTCODES = _compiled(_SHORTCODE)
_OPTIONS = _compiled(r"""
      [ \t\r]*\n[ \t>]*+ ---(?&end) (?:\n.*)*? \n[ \t>]*--- (?=(?&end))
    | (?: [ \t\r]*\n(?<margin>[ \t>]*+) :[\w-]+:(?!\S).* (?:\n\g<margin>[ ]+\S.*)* )+
""")
_LINK_DEFINITION = regex.compile(r"(?m)^ *\[([^\]\n]+)\]:")
_TAGS = regex.compile(r"<(?<closes>/)?(?<name>[A-Za-z][\w.-]*+)(?:\s(?:\{[^{}]*+\}|[^<>])*+)?>")
_NEXT_LINE = regex.compile(r"\n(?<margin>[ \t>]*+)(?<rest>.*\S)?")
_OWN_LINE = regex.compile(r"(?m)(?<=^[ \t]*)")
_LINE_END = regex.compile(r"(?m)[ \t\r]*+$")
_IN_A_SENTENCE = regex.compile(r"(?<=[\pL,][ \t\r]*\n[ \t]*)(?!\{%-? *(?:end|/|else))")
# In a page that is not MDX, a name in capitals is one of HTML.
_COMPONENT = regex.compile(r"[A-Z][\w.]*[a-z][\w.]*")

_CODE_COMPONENTS = ("Code", "CodeBlock", "Kbd", "Math", "Mermaid", "Pre", "SyntaxHighlighter")
# MyST's directives whose argument and body are prose, those whose body alone is, and those that hold none.
_TITLED_DIRECTIVES = regex.compile(
    "admonition|attention|caution|danger|error|hint|important|note|seealso|tip|todo|warning|"
    "card|contents|dropdown|grid-item-card|margin|rubric|sidebar|tab-item|topic|(list-)?table|exercise|prf:.*"
)
_PROSE_DIRECTIVES = regex.compile(
    "figure(-md)?|version(added|changed|removed)|deprecated|epigraph|highlights|pull-quote|compound|container|div|"
    "only|hlist|toggle|grid(-item)?|card-carousel|tab-set|button-(link|ref)|solution"
)
_CODE_DIRECTIVES = regex.compile("code.*|sourcecode|(literal)?include|math|mermaid|graphviz|image|raw|r|python|julia")
# Hugo reads the inside of `{{% x %}}` as Markdown. What becomes of that of `{{< x >}}` is up to the site's theme.
_PROSE_SHORTCODES = regex.compile(
    "accordion|admonition|alert|aside|badge|blocks/|button|callout|card|caution|collaps|column|danger|detail|expand|"
    "figure|hint|important|info|lead|note|notice|panel|quote|step|tabs?$|tip|warning"
)
_CODE_SHORTCODES = regex.compile("chart|code|goat|graphviz|highlight|html|[kl]atex|math|mermaid|uml")


class SiteScanner:
    """Goes through a page once.

    Attributes:
        generators: those whose own syntax it has met.
        unindented: the spans in which indentation makes no code: all of MDX, or else each outermost component.
        unclosed: the place of a `{` that shows the page not to be valid MDX.
    """

    def __init__(self, text: str, *, mdx: bool) -> None:
        self._text = text
        self._pattern = _MDX if mdx else _MARKDOWN
        self._partners = _pairs(_SHORTCODES, text) | _pairs(_TAGS, text)
        self._closers = {closer.start() for closer in self._partners.values()}
        self._labels = {label.lower() for label in _LINK_DEFINITION.findall(text)}
        self._open_fences: list[str] = []
        self.generators: set[str] = set()
        self.unindented = [range(len(text))] if mdx else []
        self.unclosed: int | None = None
        self.hidden = list(self._scan(0, len(text)))

    def _scan(self, place: int, end: int) -> Iterator[Hidden]:
        while found := self._pattern.search(self._text, place, end):
            place = found.end()
            for hidden in self._parts(found):
                place = max(place, hidden.end)
                yield hidden

    def _parts(self, found: Match) -> Iterator[Hidden]:
        (start, end), groups = found.span(), found.groupdict()
        match next(kind for kind in _KINDS if groups.get(kind)):
            case "fence":
                yield from self._fence(found)
            case "block":
                if found[0].endswith(")="):
                    self.generators.add("myst")
                yield from self._lines(found, Construct.MARK)
            case "container":
                yield from self._lines(found, Construct.CONTAINER)
            case "abbreviation":
                yield Hidden(start, end, Construct.ABBREVIATION, "")
            case "definition":
                # A definition holds its lines as the item of a list does.
                yield Hidden(start, end, Construct.MARK, "-")
            case "pair" if found["title"].lower() in self._labels and found[0].startswith("["):
                # It is no span, but a link.
                yield Hidden(found.end("title") + 1, end, Construct.ATTRIBUTES)
            case "pair":
                yield Hidden(start, found.start("title"), Construct.OPEN)
                yield from self._scan(*found.span("title"))
                yield Hidden(found.end("title"), end, Construct.CLOSE)
            case "role":
                self.generators.add("myst")
                yield Hidden(start, end, Construct.ROLE)
            case "shortcode":
                self.generators.add("hugo")
                yield self._shortcode(found)
            case "template":
                yield Hidden(start, end, Construct.MARK if self._is_block(start, end) else Construct.WORD)
            case "tag":
                yield from self._tag(found)
            case "unclosed":
                self.unclosed, self._pattern = start, _MARKDOWN
            case kind:
                yield Hidden(start, end, Construct[kind.upper()])

    def _lines(self, found: Match, construct: Construct, *, has_title: bool = True) -> Iterator[Hidden]:
        """Lines of syntax, which part paragraphs as a blank line does. A title in them is a paragraph of its own."""
        if not (has_title and found["title"]):
            yield Hidden(found.start(), found.end(), construct, "")
            return
        start, end = found.span("title")
        yield Hidden(found.start(), start, Construct.MARK)
        yield from self._scan(start, end)
        yield Hidden(end, found.end(), construct, "\n")

    def _fence(self, found: Match) -> Iterator[Hidden]:
        run, name = found["run"], found["name"]
        if not name:
            if self._open_fences and not found["title"] and run.startswith(self._open_fences[-1]):
                self._open_fences.pop()
                yield Hidden(found.start(), found.end(), Construct.MARK, "")
            else:
                yield Hidden(found.start(), self._fence_end(found), Construct.CODE, "")
            return
        has_title = bool(_TITLED_DIRECTIVES.fullmatch(name))
        is_prose = has_title or _PROSE_DIRECTIVES.fullmatch(name)
        if is_prose or name == "toctree":
            self.generators.add("myst")
        yield from self._lines(found, Construct.MARK, has_title=has_title)
        end = found.end()
        if options := _OPTIONS.match(self._text, end):
            end = options.end()
            yield Hidden(options.start(), end, Construct.OPTIONS, "")
        if not is_prose:
            last = max(end, self._fence_end(found))
            is_code = _CODE_DIRECTIVES.fullmatch(name) or (name == "toctree" and "<" not in self._text[end:last])
            yield Hidden(end, last, Construct.MARK if is_code else Construct.UNKNOWN, "")
        elif not run.startswith(":"):
            self._open_fences.append(run)

    def _fence_end(self, opening: Match) -> int:
        """Where a fence is closed, or else where the quotation or the indentation around it ends."""
        run, before = opening["run"], self._text[opening.start("margin") : opening.start()].expandtabs(4)
        outdent = None
        for line in _NEXT_LINE.finditer(self._text, opening.end()):
            margin, rest = line["margin"].expandtabs(4), line["rest"] or ""
            if margin.count(">") < before.count(">"):
                return line.start()
            if rest.startswith(run) and margin.count(">") == before.count(">") and len(margin) < len(before) + 4:
                if not rest.strip(run[0]):
                    return line.end()
                if outdent:
                    break
            if rest and len(margin) < len(before):
                outdent = outdent or line.start()
        return outdent or len(self._text)

    def _shortcode(self, found: Match) -> Hidden:
        (start, end), name = found.span(), found["name"]
        closer = self._partners.get(start)
        if closer:
            is_code = _CODE_SHORTCODES.search(name) or regex.search(r"\b(?:code)?lang=", found[0])
            is_prose = found["sign"] == "%" or _PROSE_SHORTCODES.search(name) or "text=true" in found[0]
            if is_code or not is_prose:
                is_inline = "\n" not in self._text[start : closer.end()]
                known = Construct.WORD if is_inline else Construct.MARK
                return Hidden(start, closer.end(), known if is_code else Construct.UNKNOWN, is_inline=is_inline)
        # A pair parts sentences wherever it stands, since a model may put its halves in any order.
        is_paired = bool(closer) or start in self._closers
        return Hidden(start, end, Construct.SHORTCODE, is_inline=not (is_paired or self._is_block(start, end)))

    def _tag(self, found: Match) -> Iterator[Hidden]:
        """A plain HTML tag in Markdown is left to the parser."""
        raw, (start, end), name = found[0], found.span(), found["name"] or ""
        is_verbatim = name in html.VERBATIM or name in _CODE_COMPONENTS or html.is_untranslated(html.attributes_of(raw))
        closer = self._partners.get(start)
        if is_verbatim and closer:
            shown = "" if self._is_alone(start, closer.end()) else MASK
            yield Hidden(start, closer.end(), Construct.ELEMENT, shown, is_inline=name not in html.BLOCKS)
        elif self._pattern is _MDX or _COMPONENT.fullmatch(name) or regex.search(r"=\{|\smarkdown[\s=>]", raw):
            is_inside = self.unindented and start in self.unindented[-1]
            if not is_inside and closer and _COMPONENT.fullmatch(name) and self._text[closer.start() - 1] == "\n":
                self.unindented.append(range(start, closer.end()))
            may_be_code = not is_inside and self._text.endswith(("    ", "\t"), 0, start)
            yield Hidden(start, end, Construct.TAG, "" if self._is_alone(start, end) and not may_be_code else MASK)

    def _is_alone(self, start: int, end: int) -> bool:
        return bool(_LINE_END.match(self._text, end) and _OWN_LINE.match(self._text, start))

    def _is_block(self, start: int, end: int) -> bool:
        """Whether a template has its lines to itself, and not just because a sentence was wrapped around it."""
        return self._is_alone(start, end) and not _IN_A_SENTENCE.match(self._text, start)


def _pairs(pattern: regex.Pattern[str], text: str) -> dict[int, Match]:
    """From the start of each tag or shortcode that is closed, to the one that closes it."""
    pairs, still_open = {}, dict[str, list[int]]()
    for found in pattern.finditer(text):
        starts = still_open.setdefault(found["name"], [])
        if not found["closes"] and not found[0].endswith(("/>", "/>}}", "/%}}")):
            starts.append(found.start())
        elif found["closes"] and starts:
            pairs[starts.pop()] = found
    return pairs
