"""What a site generator's syntax is in a sentence, with the prose in its arguments translated and escaped."""

import json
from collections.abc import Callable
from html import escape, unescape

import regex

from gemma_keras.documents import html
from gemma_keras.documents.filling import Filler, unwrapped
from gemma_keras.documents.html import Token
from gemma_keras.documents.keyed.prose import is_prose
from gemma_keras.documents.markdown_syntax import Construct, Hidden
from gemma_keras.documents.markdown_writing import ROLE, as_entity, unescaped, written
from gemma_keras.documents.marked import Markup
from gemma_keras.text import segments

# The name of the code that an attribute list is.
ATTRIBUTES = "attributes"
_PROSE = (
    r"alt(?:-text)?|aria-label|caption|description|header|heading|label|placeholder|subtitle|summary|title|(?:tool)?tip"
)
_PROSE_NAME = regex.compile(f"{_PROSE}|text")
# In others, `text` may well be a command to copy.
_SHOWS_TEXT = regex.compile(r"(?i)\W*[\w/-]*(?:badge|button|link|tag|tooltip)\b")
_ARGUMENT = r"""(?<name>[\w:@.-]++) \s*=\s* (?: %s | (?<braces>\{(?:[^{}]++|(?&braces))*+\}) | `[^`]*` ) | "[^"]*" """
_PROP = regex.compile(_ARGUMENT % r"""(?<quote>["']) (?<value>(?s:.*?)) \g<quote>""", regex.VERBOSE)
_PARAMETER = regex.compile(_ARGUMENT % r"""(?<quote>") (?<value>(?:[^"\\\n]|\\.)*+)" """, regex.VERBOSE)
_OPTION = regex.compile(
    r"(?m)^(?<key>(?<margin>[ \t>]*):?(?:alt|caption):[ ]+)(?<value>.*\S(?:[ \r]*\n\g<margin>[ ].*\S)*)"
)
_SCALAR = regex.compile(r""""((?:[^"\\]|\\["\\])*)"|'([^']*)'|([^"'|>].*)""")
_LINKING_ROLE = regex.compile(
    r"(?s)(\{(?:[\w+-]+:)*(?:any|doc|download|numref|ref|term)\}`)([^`<]*[^`<\s])(\s*<[^<>`]+>`)"
)
_DEFINITION = regex.compile(r"(?<=\]:\s*)\S(?:.*\S)?")


def tokens(hidden: Hidden, raw: str, fill: Filler) -> list[Token]:
    match hidden.construct:
        case Construct.WORD:
            return [_word(raw)]
        case Construct.OPEN:
            return [Token(raw, Markup(raw, "open", "span"))]
        case Construct.CLOSE:
            return [Token(raw, Markup(raw, "close", "span"))]
        case Construct.ATTRIBUTES:
            return [Token(raw, Markup(raw, name=ATTRIBUTES))]
        case Construct.ROLE:
            return _role(raw)
        case Construct.TAG:
            return [_tag(raw, fill)]
        case Construct.CONTAINER:
            raw = _with_arguments(raw, _PROP, fill, unescape, _as_prop)
        case Construct.SHORTCODE:
            if hidden.is_inline and not _has_prose(raw):
                return [_word(raw)]
            raw = _with_arguments(raw, _PARAMETER, fill, lambda value: value.replace('\\"', '"'), _as_parameter)
        case Construct.OPTIONS:
            raw = _OPTION.sub(lambda found: found["key"] + _option(found, fill), raw)
        case Construct.ABBREVIATION:
            raw = _DEFINITION.sub(lambda found: fill.traced(unwrapped(fill.text(found[0])), [found[0]]), raw, count=1)
        case Construct.UNKNOWN:
            fill.left["directives and shortcodes that may hold code"] += 1
    return [_piece(raw, hidden)]


def _word(raw: str) -> Token:
    return Token(raw, Markup(raw, spelling=raw))


def _piece(raw: str, hidden: Hidden) -> Token:
    return Token(raw, Markup(raw) if hidden.is_inline else None)


def _has_prose(shortcode: str) -> bool:
    return any(_PROSE_NAME.fullmatch(found["name"] or "") for found in _PARAMETER.finditer(shortcode))


def _role(raw: str) -> list[Token]:
    found = _LINKING_ROLE.fullmatch(raw)
    if not found:
        return [Token(raw, Markup(raw))]
    opening, words, closing = found.groups()
    return [
        Token(opening, Markup(opening, "open", ROLE, ROLE)),
        Token(words, regex.sub(r"\s*\n[\s>]*", " ", words)),
        Token(closing, Markup(closing, "close", ROLE, ROLE)),
    ]


def _tag(raw: str, fill: Filler) -> Token:
    name = regex.split(r"[\s/>]", raw.lstrip("</"), maxsplit=1)[0]
    if name[:1].islower() and "." not in name:
        return html.tag(raw, fill)
    if not html.is_untranslated(html.attributes_of(raw)):
        raw = _with_arguments(raw, _PROP, fill, unescape, _as_prop)
    if name.lower() in html.BLOCKS and name != "Link":
        return Token(raw)
    if raw.endswith("/>") and name:
        return Token(raw, Markup(raw))
    return Token(raw, Markup(raw, "close" if raw.startswith("</") else "open", name.lower()))


def _with_arguments(
    raw: str, pattern: regex.Pattern[str], fill: Filler, read: Callable[[str], str], write: Callable[[str], str]
) -> str:
    """A component or a shortcode, with the arguments that a reader sees translated."""

    def argument(found: regex.Match[str]) -> str:
        if not found["quote"]:
            if regex.search(rf"""^(?:{_PROSE})\s*=.*["'`]|\b(?:{_PROSE}):\s*["'`]""", found[0], regex.DOTALL):
                fill.left["texts inside expressions"] += 1
            return found[0]
        source = read(found["value"])
        if not _PROSE_NAME.fullmatch(found["name"]) or not is_prose(source, found["name"]):
            return found[0]
        if found["name"] == "text" and segments.has_letters(source) and not _SHOWS_TEXT.match(raw):
            fill.left["`text` arguments that may hold code"] += 1
            return found[0]
        new = fill.text(source)
        quoted = found["quote"] + found["value"] + found["quote"] if new == source else f'"{write(new)}"'
        return raw[found.start() : found.start("quote")] + fill.traced(quoted, [source])

    return pattern.sub(argument, raw)


def _as_prop(text: str) -> str:
    # A bar would end the cell of a table, and Vue would run what stands in braces.
    return regex.sub(r"[|{}]", as_entity, escape(unwrapped(text), quote=False).replace('"', "&quot;"))


def _as_parameter(text: str) -> str:
    """Hugo can escape a quotation mark, but no backslash."""
    return unwrapped(text).replace("\\", "＼").replace('"', '\\"')


def _option(option: regex.Match[str], fill: Filler) -> str:
    """A directive's option is a scalar of YAML, and a caption in it is Markdown. Only plain words are read."""
    value, is_caption = option["value"], "caption" in option["key"]
    found = _SCALAR.fullmatch(regex.sub(r"\s*\n[\s>]*", " ", value))
    source = "" if not found else found[2] or found[3] or regex.sub(r"\\(.)", r"\1", found[1] or "")
    if not found or (is_caption and regex.search(r"\\.(*SKIP)(*FAIL)|[`*\[<{]|\$.*\$", source)):
        fill.left["options of directives that hold markup"] += 1
        return value
    source = unescaped(source) if is_caption else source
    new = fill.text(source)
    quoted = json.dumps(written([new]) if is_caption else unwrapped(new), ensure_ascii=False)
    return fill.traced(value if new == source else quoted, [source])
