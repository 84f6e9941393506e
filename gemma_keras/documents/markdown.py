"""Markdown and MDX. The parser only finds the places; the file is never written anew."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyromark
import regex

from gemma_keras.documents import html, limits
from gemma_keras.documents.filling import Filler, spliced
from gemma_keras.documents.html import Token
from gemma_keras.documents.markdown_masks import MASK, masked
from gemma_keras.documents.marked import Code, Marked
from gemma_keras.errors import UserError

_OPTIONS = (
    pyromark.Options.ENABLE_TABLES
    | pyromark.Options.ENABLE_FOOTNOTES
    | pyromark.Options.ENABLE_STRIKETHROUGH
    | pyromark.Options.ENABLE_TASKLISTS
    | pyromark.Options.ENABLE_MATH
)
_FRONT_MATTER = re.compile(r"(?s)(---|\+\+\+)[ \t]*\n(?!\s*\n)(.*?\n)??(?:\1|\.\.\.)[ \t]*(?:\n|\Z)")
_PROSE_KEYS = ("title", "subtitle", "description", "summary", "excerpt", "abstract", "sidebar_label", "linkTitle")
_EMPHASES = {"Emphasis": "em", "Strong": "strong", "Strikethrough": "del"}
_WORDS = ("Code", "InlineMath", "FootnoteReference")
_TITLE = re.compile(r'(?<=\s")(?:[^"\\]|\\.)+(?="\s*\)\Z)')
_SPECIAL = regex.compile(r"[\\`*\[\]<|~$]|(?<![\pL\pN])_|_(?![\pL\pN])|&(?=#?\w+;|\w*\Z)|(?<!\S)#(?=#*\s*\Z)")
_BLOCK_START = re.compile(r"\A(\s*\d{1,9}(?=[.)](?:\s|\Z))|\s*(?=[#>+=:-]))")


class _Event(NamedTuple):
    """`edge` is Start or End for what has content. `start` and `end` count characters of the file."""

    kind: str
    edge: str
    value: Any
    start: int
    end: int


def rewrite(text: str, fill: Filler, *, mdx: bool = False) -> str:
    found = _FRONT_MATTER.match(text)
    head, body = (found[0], text[found.end() :]) if found else ("", text)
    if found and found[1] == "---" and found[2]:
        head = spliced(head, [(*found.span(2), _front_matter(found[2], fill))])
    return head + html.translated(_tokens(body, fill, mdx), fill, lambda pieces: _written(pieces, mdx))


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
        if is_prose and (translation := fill.text(value.value)) != value.value:
            quoted = regex.sub(r"[\p{Cc}\p{Zl}\p{Zp}]", _as_number, json.dumps(translation, ensure_ascii=False))
            edits.append((start, len(text[:end].rstrip()), quoted))
    return spliced(text, edits)


def _as_number(character: regex.Match[str]) -> str:
    return f"\\u{ord(character[0]):04x}"


def _events(text: str, places: list[int]) -> Iterator[_Event]:
    """`places` has the index in the file of each character of `text`."""
    of_byte = [place for character, place in zip(text, places, strict=True) for _ in character.encode()]
    for event, span in pyromark.events_with_range(text, options=_OPTIONS):
        kind, value = _named(event)
        edge, kind, value = (kind, *_named(value)) if kind in ("Start", "End") else ("", kind, value)
        if span["end"] > span["start"]:
            yield _Event(kind, edge, value, of_byte[span["start"]], of_byte[span["end"] - 1] + 1)


def _named(event: Any) -> tuple[str, Any]:
    return (event, None) if isinstance(event, str) else next(iter(event.items()))


def _tokens(text: str, fill: Filler, mdx: bool) -> Iterator[Token]:
    """The whole text as tokens. Each event claims what lies between it and the one before."""
    visible, places, hidden = masked(text, fill, mdx=mdx)
    events, done = list(_events(visible, places)), 0
    around: list[_Event] = []

    def structure(end: int) -> Token:
        inside = [(start - done, stop - done, token.raw) for start, stop, token in hidden.between(done, end)]
        return Token(spliced(text[done:end], inside))

    for event, following in zip(events, [*events[1:], None], strict=False):
        start, end, kind = event.start, event.end, event.kind
        around += [event] * (event.edge == "Start")
        opening = around.pop() if event.edge == "End" else event
        if len(around) > limits.NESTING:
            raise limits.too_deep(fill.file.name)
        if end <= done or kind == "CodeBlock" or (around and around[-1].kind == "CodeBlock"):
            continue
        if kind == "Text":
            start -= text[done:start].endswith("\\")
            tokens = _text_tokens(text, event._replace(start=start), hidden)
        elif kind == "SoftBreak" or kind == "HardBreak":
            start, end = done, max(end, following.start if following else end)
            end -= text[:end].endswith("\\", start + 1)
            raw = text[start:end]
            tokens = [Token(raw, " " if kind == "SoftBreak" else Code(raw, name="\n", is_break=True))]
        elif kind in _WORDS or (kind == "Link" and opening.value["link_type"] in ("Autolink", "Email")):
            tokens = [Token(raw := text[start:end], Code(raw, spelling=raw))]
        elif kind == "InlineHtml":
            tokens = [html.tag(text[start:end], fill)]
        elif kind == "HtmlBlock" and not any(each.kind == "BlockQuote" for each in around):
            tokens = [Token(""), Token(html.fragment(text[start:end], fill))]
        elif event.edge == "Start" and (kind in _EMPHASES or kind in ("Link", "Image")):
            end = start + _opening_length(text[start:end], kind)
            tokens = [Token(raw := text[start:end], Code(raw, "open", start, kind))]
        elif kind in _EMPHASES or kind in ("Link", "Image"):
            start, raw = done, text[done:end]
            tokens = [_closing(raw, opening, text, fill)]
        else:
            yield Token("")
            continue
        if text[done:start]:
            yield structure(start)
        yield from tokens
        done = end
    yield structure(len(text))


def _opening_length(raw: str, kind: str) -> int:
    return 2 if kind in ("Strong", "Image") or (kind == "Strikethrough" and raw.startswith("~~")) else 1


def _closing(raw: str, opening: _Event, text: str, fill: Filler) -> Token:
    def title(found: re.Match[str]) -> str:
        source = re.sub(r"\\(\W)", r"\1", found[0])
        return found[0] if (new := fill.text(source)) == source else re.sub(r'["\\&|]', r"\\\g<0>", new)

    raw = markup = _TITLE.sub(title, raw)
    # A link such as `[guide]` finds its address by its text, which is about to change.
    if opening.kind not in _EMPHASES and opening.value["link_type"] in ("Shortcut", "Collapsed"):
        markup = "]" + text[opening.start : opening.end].removeprefix("!").removesuffix("[]")
    return Token(raw, Code(markup, "close", opening.start, opening.kind))


def _text_tokens(text: str, event: _Event, hidden: Any) -> list[Token]:
    if MASK not in event.value:
        return [Token(text[event.start : event.end], event.value)]
    tokens, done = [], event.start
    words = re.split(f"{MASK}+", event.value)
    for start, end, token in hidden.between(event.start, event.end):
        tokens += [Token(text[done:start], words.pop(0))] * (start > done or not tokens) if words else []
        tokens.append(token)
        done = end
    return [*tokens, Token(text[done : event.end], "".join(words))]


def _written(text: Marked, mdx: bool) -> str:
    """The text as Markdown. Where `*` would not open or close an emphasis, as between letters and marks, tags do."""
    plain = _markup(text, mdx)
    wanted = [piece.name for piece in text if isinstance(piece, Code) and piece.name in _EMPHASES]
    if not wanted:
        return plain
    events = _events(plain, list(range(len(plain))))
    if [event.kind for event in events if event.kind in _EMPHASES] == wanted:
        return plain
    return _markup([_as_tag(piece) if isinstance(piece, Code) else piece for piece in text], mdx)


def _as_tag(code: Code) -> Code:
    name = _EMPHASES.get(str(code.name))
    return code._replace(raw=f"<{'/' * (code.role == 'close')}{name}>") if name else code


def _markup(text: Marked, mdx: bool) -> str:
    markup = ""
    for is_words, group in itertools.groupby(text, key=lambda piece: isinstance(piece, str)):
        if not is_words:
            raw = "".join(code.raw for code in group if isinstance(code, Code))
            markup = (markup[:-1] + "\\!" if markup.endswith("!") and raw.startswith("[") else markup) + raw
            continue
        words = _SPECIAL.sub(r"\\\g<0>", re.sub(r"\s*[\n\r]\s*", " ", "".join(map(str, group))))
        words = re.sub(r"[{}]", r"\\\g<0>", words) if mdx else words
        if re.search(r"(\A|\n[ \t>]*)\Z", markup):
            words = _BLOCK_START.sub(r"\1\\", words)
        markup += "\\" * (markup.endswith("]") and words.startswith(("(", ":"))) + words
    return markup
