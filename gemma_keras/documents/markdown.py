"""Markdown and MDX. The parser only finds where the texts stand, and all other bytes are kept."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator

import regex

from gemma_keras.documents import front_matter, html, limits, markdown_anchors, markdown_tokens, markdown_writing
from gemma_keras.documents.filling import Filler
from gemma_keras.documents.html import Token
from gemma_keras.documents.markdown_anchors import Anchors, Heading
from gemma_keras.documents.markdown_events import Event, Parsed
from gemma_keras.documents.markdown_syntax import MASK, Construct, Hidden
from gemma_keras.documents.markdown_writing import EMPHASES
from gemma_keras.documents.marked import Markup

_PAIRS = (*EMPHASES, "Link", "Image")
_BREAKS = ("SoftBreak", "HardBreak")
_WORDS = ("Code", "InlineMath", "FootnoteReference")
_TITLE = re.compile(r"""(?s)(?<=\s(["']))(?:(?!\1)[^\\]|\\.)+(?=\1\s*\)\Z)""")


def rewrite(text: str, fill: Filler, *, mdx: bool = False) -> str:
    page = Page(text, fill.file.name, mdx=mdx)
    translation = page.translated(fill)
    if translation == text or not page.headings:
        return translation
    found = Page(translation, fill.file.name, mdx=mdx).headings
    indices = {index: index for index, _ in enumerate(found)} if len(found) == len(page.headings) else {}
    return page.anchors().added(translation, found, indices)


def rewrite_mdx(text: str, fill: Filler) -> str:
    return rewrite(text, fill, mdx=True)


class Page:
    """A parsed page. Its translation has no anchors yet for its headings."""

    def __init__(self, text: str, name: str, *, mdx: bool) -> None:
        self._text, self._name = text, name
        self._head, body = front_matter.split(text)
        self._parsed = Parsed(body, name, self._head.count("\n") + 1, mdx=mdx)

    @functools.cached_property
    def headings(self) -> list[Heading]:
        return markdown_anchors.headings(self._parsed, len(self._head))

    @property
    def has_site_syntax(self) -> bool:
        hidden = self._parsed.hidden(0, len(self._text))
        return any(each.construct not in (Construct.CODE, Construct.WORD) for each in hidden)

    def anchors(self) -> Anchors:
        return Anchors(markdown_anchors.site_of(self._name, self._text, self._parsed), self.headings)

    def translated(self, fill: Filler) -> str:
        head = front_matter.rewrite(self._head, fill)
        mdx = self._parsed.is_mdx
        placeholders = set() if mdx else set(markdown_writing.PLACEHOLDER.findall(self._parsed.text))
        write = functools.partial(markdown_writing.written, placeholders=placeholders, mdx=mdx)
        tokens = _with_attributes(_tokens(self._parsed, fill))
        return head + html.translated(tokens, fill, write, with_pairs=[markdown_writing.ROLE])


def _tokens(parsed: Parsed, fill: Filler) -> Iterator[Token]:
    """The whole text as tokens. What lies between the events' spans, such as a list's bullets, stays as it is."""
    text, done = parsed.text, 0
    around: list[Event] = []
    for event, following in itertools.pairwise([*parsed.events, Event("", "", None, len(text), len(text))]):
        if event.edge == "Start":
            around.append(event)
        if len(around) > limits.NESTING:
            raise limits.too_deep(fill.file.name)
        opening = around.pop() if event.edge == "End" else event
        if event.end <= done and event.edge != "End":
            continue
        start, end = _claim(event, opening, following, text, done)
        if start > done:
            yield _structure(parsed, done, start, fill)
        if event.kind == "Text" and around[-1].kind == "CodeBlock":
            yield Token(text[start:end])
        elif event.kind == "Text":
            yield from _words(parsed, start, end, event.value, fill)
        elif event.kind == "HtmlBlock" and not any(each.kind == "BlockQuote" for each in around):
            yield _html_block(parsed, start, end, fill)
        elif end > start or event.kind not in _PAIRS:
            yield _token(text[start:end], event.edge, opening, text, fill)
        done = end
    yield _structure(parsed, done, len(text), fill)


def _hidden_tokens(parsed: Parsed, hidden: Hidden, fill: Filler) -> list[Token]:
    return markdown_tokens.tokens(hidden, parsed.text[hidden.start : hidden.end], fill)


def _structure(parsed: Parsed, start: int, end: int, fill: Filler) -> Token:
    """What lies between texts, with the arguments of any component or directive in it translated."""
    parts = []
    for hidden in parsed.hidden(start, end):
        parts += [parsed.text[start : hidden.start], *(token.raw for token in _hidden_tokens(parsed, hidden, fill))]
        start = hidden.end
    return Token("".join(parts) + parsed.text[start:end])


def _words(parsed: Parsed, start: int, end: int, value: str, fill: Filler) -> Iterator[Token]:
    """The tokens of a text event."""
    masked = [hidden for hidden in parsed.hidden(start, end) if hidden.shown == MASK]
    *before, last = value.split(MASK, len(masked))
    for hidden, words in zip(masked, before, strict=False):
        yield Token(parsed.text[start : hidden.start], words)
        yield from _hidden_tokens(parsed, hidden, fill)
        start = hidden.end
    yield Token(parsed.text[start:end], last)


def _html_block(parsed: Parsed, start: int, end: int, fill: Filler) -> Token:
    """The HTML parser knows no shortcode, so it is given only what stands between those that are blocks."""
    text, parts = parsed.text, []
    is_raw = re.match(r"(?i)\s*<(?:!--|script|style|pre)", text[start:end])
    for hidden in () if is_raw else parsed.hidden(start, end):
        is_in_a_tag = text.rfind("<", start, hidden.start) > text.rfind(">", start, hidden.start)
        if text.startswith(("{{<", "{{%"), hidden.start) and not hidden.is_inline and not is_in_a_tag:
            parts += [html.fragment(text[start : hidden.start], fill), _hidden_tokens(parsed, hidden, fill)[0].raw]
            start = hidden.end
    return Token("".join(parts) + html.fragment(text[start:end], fill))


def _with_attributes(tokens: Iterable[Token]) -> list[Token]:
    """Joins each attribute list to the code before it, so that no translation can part them."""
    joined: list[Token] = []
    for token in tokens:
        is_list = isinstance(token.piece, Markup) and token.piece.name == markdown_tokens.ATTRIBUTES
        code = joined[-1].piece if joined else None
        if is_list and isinstance(code, Markup):
            joined[-1] = Token(joined[-1].raw + token.raw, code._replace(raw=code.raw + token.raw, spelling=""))
        elif token.raw or token.piece != "":
            joined.append(token)
    return joined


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
        is_collapsed = event.kind not in EMPHASES and opening.value["link_type"].startswith("Collapsed")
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
        source = markdown_writing.unescaped(found[0])
        new = fill.text(source)
        escaped = regex.sub(rf"[{found[1]}\\&|<`{{\n\r]", markdown_writing.as_entity, new)
        return fill.traced(found[0] if new == source else escaped, [source])

    raw = markup = _TITLE.sub(title, raw)
    # A link such as `[guide]` finds its address by its text, which is about to change.
    if opening.kind not in EMPHASES and opening.value["link_type"].startswith(("Shortcut", "Collapsed")):
        markup = "]" + text[opening.start : opening.end].removeprefix("!").removesuffix("[]")
    return Token(raw, Markup(markup, "close", opening.start, opening.kind))
