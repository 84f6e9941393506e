"""HTML pages and fragments. The parser only finds where the texts stand, and all other bytes are kept."""

import collections
import html
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from html.parser import HTMLParser
from typing import NamedTuple

from gemma_keras.documents.filling import Filler, spliced, written
from gemma_keras.documents.marked import Marked, Markup
from gemma_keras.file_formats import HTML_CHARSET


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


BLOCKS = _set(
    "address article aside base blockquote body button caption center col colgroup dd details dialog div dl dt "
    "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hgroup hr html iframe legend li link main "
    "menu meta nav noscript ol optgroup option p pre script section select style summary table tbody td template "
    "textarea tfoot th thead title tr ul"
)
VERBATIM = _set("code kbd math pre samp script style svg textarea tt var")
_VOID = _set("area base br col embed hr img input link meta source track wbr")
# The end tags of these may be left out before the next of their kind.
_SIBLINGS = {"p": BLOCKS - {"button", "script", "select"}, "li": {"li"}, "option": {"option"}}
_SIBLINGS |= {"dd": {"dd", "dt"}, "dt": {"dd", "dt"}, "td": {"td", "th", "tr"}, "th": {"td", "th", "tr"}}
_PROSE = _set("alt title placeholder aria-label")
_DESCRIPTION = re.compile(r"(\w+:)?(description|title)")
_ATTRIBUTE = re.compile(r"""(?<=[\s"'])([^\s"'<>/=]+)\s*=\s*("[^"]*"|'[^']*'|\{[^{}]*\}|[^\s>]+)""")
_TEMPLATE = re.compile(r"(\{\{[^{}\n]+\}\}|\{%[^{}\n]+%\})")
_SPACE = re.compile(r"[ \t\n\r\f]+")


class Token(NamedTuple):
    """A stretch of a file, and what it is in a sentence. One with no `piece` ends the sentence."""

    raw: str
    piece: str | Markup | None = None


def rewrite(text: str, fill: Filler) -> str:
    result = fragment(text, fill)
    # A browser reads a page that names no encoding as Latin-1, so one in ASCII stays in ASCII.
    if text.isascii() and re.search(r"(?i)<(html|head)\b", text) and not re.search(HTML_CHARSET, text):
        return result.encode("ascii", "xmlcharrefreplace").decode()
    return result


def fragment(text: str, fill: Filler) -> str:
    return translated(_tokens(text, fill), fill, lambda pieces: written(pieces, _escape))


def translated(tokens: Iterable[Token], fill: Filler, write: Callable[[Marked], str]) -> str:
    """The tokens' text, with its sentences translated and put into markup by `write`."""
    parts = []
    for is_prose, group in itertools.groupby(tokens, key=lambda token: token.piece is not None):
        run = list(group)
        text = [token.piece or "" for token in run] if is_prose else []
        changes = fill.in_parts(text)
        raws = [piece.raw if changes and isinstance(piece, Markup) else raw for raw, piece in run]
        for core, translation in reversed(changes):
            raws[core] = [write(translation)]
        parts.append(fill.traced("".join(raws), text))
    return "".join(parts)


def tag(raw: str, fill: Filler, *, translate: bool = True) -> Token:
    """A tag or a comment, with the prose in its attributes translated."""
    found = re.match(r"<(/?)([A-Za-z][^\s/>]*)", raw)
    if not found:
        return Token(raw, Markup(raw, is_break=raw.startswith("<!")))
    name = found[2].lower()
    raw = _with_attributes(raw, name, fill) if translate else raw
    if name in BLOCKS:
        return Token(raw)
    if name in _VOID or raw.endswith("/>"):
        return Token(raw, Markup(raw, is_break=name in _VOID))
    return Token(raw, Markup(raw, "close" if found[1] else "open", name))


def is_untranslated(attributes: dict[str, str]) -> bool | None:
    """Whether an element says that it is not to be translated. None if it does not say."""
    if "notranslate" in attributes.get("class", "").split():
        return True
    return {"no": True, "yes": False, "": False}.get(attributes.get("translate", "unset").lower())


def attributes_of(raw: str) -> dict[str, str]:
    return {found[1].lower(): _value(found[2]) for found in _ATTRIBUTE.finditer(raw)}


def _value(raw: str) -> str:
    return html.unescape(raw[1:-1] if raw[0] in "\"'" else raw)


def _with_attributes(raw: str, name: str, fill: Filler) -> str:
    attributes, edits = attributes_of(raw), []
    prose = set() if is_untranslated(attributes) else set(_PROSE)
    if name == "meta" and _DESCRIPTION.fullmatch(attributes.get("name") or attributes.get("property", "")):
        prose.add("content")
    if name == "input" and attributes.get("type") in ("button", "reset", "submit"):
        prose.add("value")
    for found in _ATTRIBUTE.finditer(raw):
        value = new = _value(found[2])
        is_prose = found[1].lower() in prose and not found[2].startswith("{")
        if is_prose:
            new = fill.text(value)
        elif name == "html" and found[1].lower() in ("lang", "xml:lang"):
            new = fill.direction.target_lang or value
        quoted = found[2] if new == value else '"{}"'.format(_escape(new).replace('"', "&quot;"))
        edits.append((*found.span(2), fill.traced(quoted, [value]) if is_prose else quoted))
    return spliced(raw, edits)


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _tokens(text: str, fill: Filler) -> Iterator[Token]:
    for hidden, events in itertools.groupby(_Scanner(text).events(), key=lambda event: event.hidden):
        tokens = [token for event in events for token in _event_tokens(event, fill)]
        if not hidden:
            yield from tokens
            continue
        raw = "".join(token.raw for token in tokens)
        yield Token(raw, Markup(raw) if all(token.piece is not None for token in tokens) else None)


class _HtmlEvent(NamedTuple):
    """Text or markup. What is `hidden` lies in an element that is not translated."""

    raw: str
    is_text: bool
    hidden: bool


def _event_tokens(event: _HtmlEvent, fill: Filler) -> list[Token]:
    if not event.is_text:
        return [tag(event.raw, fill, translate=not event.hidden)]
    tokens = []
    parts = _TEMPLATE.split(event.raw)
    for text, template in itertools.zip_longest(parts[::2], parts[1::2]):
        spaced = text.partition(text.strip() or text) if text else ()
        tokens += [Token(raw, _SPACE.sub(" ", html.unescape(raw))) for raw in spaced if raw]
        if template:
            tokens.append(Token(template, Markup(template, spelling=template)))
    return tokens


class _Scanner(HTMLParser):
    """Cuts a page into events, and follows which elements are open."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self._text = text
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self._marks = [(0, False, False)]
        self._stack = [("", False)]
        self._open = collections.Counter[str]()

    def events(self) -> Iterator[_HtmlEvent]:
        self.feed(self._text)
        self.close()
        for (start, *kind), (end, *_) in itertools.pairwise([*self._marks, (len(self._text),)]):
            if end > start:
                yield _HtmlEvent(self._text[start:end], *map(bool, kind))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _SIBLINGS.get(self._stack[-1][0], ()):
            self._pop()
        said = is_untranslated({name: value or "" for name, value in attrs})
        self._stack.append((tag, tag in VERBATIM or (self._stack[-1][1] if said is None else said)))
        self._open[tag] += 1
        self._mark(depth=-2 if tag == "textarea" else -1)  # Its content is not prose, but its placeholder is.
        if tag in _VOID:
            self._pop()

    def handle_endtag(self, tag: str) -> None:
        while self._open[tag] and self._stack[-1][0] != tag:
            self._pop()
        self._mark()
        if self._open[tag]:
            self._pop()

    def handle_data(self, data: str) -> None:
        if not self._marks[-1][1]:  # The parser hands over a text in parts where it holds a bare "<".
            self._mark(is_text=True)

    def handle_comment(self, data: str) -> None:
        self._mark()

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Takes `<![` for a comment, as browsers do, where older Pythons raise an AssertionError."""
        return self.parse_bogus_comment(i)

    def _mark(self, *, is_text: bool = False, depth: int = -1) -> None:
        line, column = self.getpos()
        self._marks.append((self._line_starts[line - 1] + column, is_text, self._stack[depth][1]))

    def _pop(self) -> None:
        self._open[self._stack.pop()[0]] -= 1
