"""Markdown and MDX. The parser only finds where the texts stand, and all other bytes are kept."""

import itertools
import json
import re
from collections.abc import Iterator

import regex

from gemma_keras.documents import html, limits
from gemma_keras.documents.filling import Filler, spliced, unwrapped
from gemma_keras.documents.html import Token
from gemma_keras.documents.markdown_events import CALL_OUT, Event, Parsed, events
from gemma_keras.documents.marked import Marked, Markup
from gemma_keras.errors import UserError

_FRONT_MATTER = re.compile(r"(?s)(---|\+\+\+)[ \t]*\n(?!\s*\n)(.*?\n)??(?:\1|\.\.\.)[ \t]*(?:\n|\Z)")
_PROSE_KEYS = ("title", "subtitle", "description", "summary", "excerpt", "abstract", "sidebar_label", "linkTitle")
_EMPHASES = {"Emphasis": "em", "Strong": "strong", "Strikethrough": "del"}
_PAIRS = (*_EMPHASES, "Link", "Image")
_BREAKS = ("SoftBreak", "HardBreak")
_WORDS = ("Code", "InlineMath", "FootnoteReference")
_TITLE = re.compile(r'(?<=\s")(?:[^"\\]|\\.)+(?="\s*\)\Z)')
_SPECIAL = regex.compile(r"[\\`*\[\]<|~$]|(?<![\pL\pN])_|_(?![\pL\pN])|&(?=#?\w+;|\w*\Z)|(?<!\S)#(?=#*\s*\Z)")
_BLOCK_START = re.compile(r"\A(\s*\d{1,9}(?=[.)](?:\s|\Z))|\s*(?=[#>+=:-]))")


def rewrite(text: str, fill: Filler, *, mdx: bool = False) -> str:
    found = _FRONT_MATTER.match(text)
    head, body = (found[0], text[found.end() :]) if found else ("", text)
    if found and found[1] == "---" and found[2]:
        head = spliced(head, [(*found.span(2), _front_matter(found[2], fill))])
    parsed = Parsed(body, fill, text.count("\n", 0, len(text) - len(body)) + 1, mdx=mdx)
    return head + html.translated(_tokens(body, parsed, fill), fill, lambda pieces: _written(pieces, mdx))


def rewrite_mdx(text: str, fill: Filler) -> str:
    return rewrite(text, fill, mdx=True)


def _front_matter(text: str, fill: Filler) -> str:
    import yaml

    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except RecursionError:
        raise limits.too_deep(fill.file.name) from None
    except yaml.YAMLError as error:
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 2
        raise UserError(f"{fill.file.name}:{line}: the front matter is not valid YAML. Mend it.") from None
    edits = []
    for key, value in root.value if isinstance(root, yaml.MappingNode) else ():
        start, end = value.start_mark.index, value.end_mark.index
        # An anchor's text may be used under other keys.
        is_prose = key.value in _PROSE_KEYS and value.tag.endswith(":str") and not text.startswith("&", start)
        if not is_prose:
            continue
        scalar = old = text[start:end].rstrip()
        if (translation := fill.text(value.value)) != value.value:
            scalar = regex.sub(r"[\p{Cc}\p{Zl}\p{Zp}]", _as_number, json.dumps(translation, ensure_ascii=False))
        edits.append((start, start + len(old), fill.traced(scalar, [value.value])))
    return spliced(text, edits)


def _as_number(character: regex.Match[str]) -> str:
    return f"\\u{ord(character[0]):04x}"


def _tokens(text: str, parsed: Parsed, fill: Filler) -> Iterator[Token]:
    """The whole text as tokens. What lies between the events' spans, such as a list's bullets, stays as it is."""
    done = 0
    around: list[Event] = []
    for event, following in itertools.pairwise([*parsed.events, Event("", "", None, len(text), len(text))]):
        if event.edge == "Start":
            around.append(event)
        if len(around) > limits.NESTING:
            raise limits.too_deep(fill.file.name)
        opening = around.pop() if event.edge == "End" else event
        if (event.end <= done and event.edge != "End") or any(each.kind == "CodeBlock" for each in around[-1:]):
            continue
        start, end = _claim(event, opening, following, text, done)
        if start > done:
            yield parsed.structure(done, start)
        if event.kind == "Text":
            yield from parsed.words(start, end, event.value)
        elif event.kind == "HtmlBlock" and not any(each.kind == "BlockQuote" for each in around):
            yield Token(html.fragment(text[start:end], fill))
        elif event.kind in _BREAKS and CALL_OUT.match(text, text.rfind("\n", 0, start) + 1):
            yield Token(text[start:end])
        elif end > start or event.kind not in _PAIRS:
            yield _token(text[start:end], event.edge, opening, text, fill)
        done = end
    yield parsed.structure(done, len(text))


def _claim(event: Event, opening: Event, following: Event, text: str, done: int) -> tuple[int, int]:
    """The span of an event's own markup. The parser leaves out backslashes, `[]`, and the marks that begin a line."""
    start, end = max(event.start, done), max(event.end, done)
    if event.kind == "Text":
        return _with_backslash(text, done, start), end
    if event.kind in _BREAKS:
        return done, max(end, _with_backslash(text, end, following.start))
    if event.kind in (*_WORDS, "InlineHtml", "HtmlBlock") or _is_address(opening):
        return start, end
    if event.kind not in _PAIRS:
        return done, done
    if event.edge == "End":
        is_collapsed = event.kind not in _EMPHASES and opening.value["link_type"] == "Collapsed"
        return done, (end + len("[]") if is_collapsed and text.startswith("[]", end) else end)
    opens_with_two = event.kind in ("Strong", "Image") or text.startswith("~~", start)
    return start, start + (2 if opens_with_two else 1)


def _with_backslash(text: str, earliest: int, start: int) -> int:
    """The `start` of a text, moved back over the backslash that escapes its first character."""
    return start - 1 if text.endswith("\\", earliest, start) else start


def _is_address(event: Event) -> bool:
    return event.kind == "Link" and event.value["link_type"] in ("Autolink", "Email")


def _token(raw: str, edge: str, opening: Event, text: str, fill: Filler) -> Token:
    kind = opening.kind
    if kind in _BREAKS:
        return Token(raw, " " if kind == "SoftBreak" else Markup(raw, is_break=True))
    if kind in _WORDS or _is_address(opening):
        return Token(raw, Markup(raw, spelling=raw))
    if kind == "InlineHtml":
        return html.tag(raw, fill)
    if kind not in _PAIRS:
        return Token(raw)
    return (
        Token(raw, Markup(raw, "open", opening.start, kind)) if edge == "Start" else _closing(raw, opening, text, fill)
    )


def _closing(raw: str, opening: Event, text: str, fill: Filler) -> Token:
    def title(found: re.Match[str]) -> str:
        source = re.sub(r"\\(\W)", r"\1", found[0])
        new = fill.text(source)
        return fill.traced(found[0] if new == source else re.sub(r'["\\&|]', r"\\\g<0>", new), [source])

    raw = markup = _TITLE.sub(title, raw)
    # A link such as `[guide]` finds its address by its text, which is about to change.
    if opening.kind not in _EMPHASES and opening.value["link_type"] in ("Shortcut", "Collapsed"):
        markup = "]" + text[opening.start : opening.end].removeprefix("!").removesuffix("[]")
    return Token(raw, Markup(markup, "close", opening.start, opening.kind))


def _written(text: Marked, mdx: bool) -> str:
    """The text as Markdown. Where `*` would not be read as emphasis, as between a letter and a mark, tags are used."""
    plain = _markup(text, mdx)
    wanted = [piece.name for piece in text if isinstance(piece, Markup) and piece.name in _EMPHASES]
    if not wanted:
        return plain
    if [event.kind for event in events(plain) if event.kind in _EMPHASES] == wanted:
        return plain
    return _markup([_as_tag(piece) if isinstance(piece, Markup) else piece for piece in text], mdx)


def _as_tag(code: Markup) -> Markup:
    name = _EMPHASES.get(str(code.name))
    if name is None:
        return code
    return code._replace(raw=f"</{name}>" if code.role == "close" else f"<{name}>")


def _markup(text: Marked, mdx: bool) -> str:
    markup = ""
    for is_words, group in itertools.groupby(text, key=lambda piece: isinstance(piece, str)):
        if not is_words:
            raw = "".join(code.raw for code in group if isinstance(code, Markup))
            markup = (markup[:-1] + "\\!" if markup.endswith("!") and raw.startswith("[") else markup) + raw
            continue
        words = _SPECIAL.sub(r"\\\g<0>", unwrapped("".join(map(str, group))))
        words = re.sub(r"[{}]", r"\\\g<0>", words) if mdx else words
        if re.search(r"(\A|\n[ \t>]*)\Z", markup):
            words = _BLOCK_START.sub(r"\1\\", words)
        if markup.endswith("]") and words.startswith(("(", ":")):
            markup += "\\"
        markup += words
    return markup
