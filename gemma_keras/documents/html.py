"""HTML pages and fragments. The parser only finds where the texts stand, and all other bytes are kept."""

import collections
import html
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from html.parser import HTMLParser
from typing import NamedTuple

from gemma_keras.documents import front_matter, templates
from gemma_keras.documents.filling import Filler, spliced, written
from gemma_keras.documents.marked import Marked, Markup
from gemma_keras.errors import UserError
from gemma_keras.file_formats import HTML_CHARSET
from gemma_keras.text import writing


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
PROSE = _set("alt title placeholder aria-label")
_DESCRIPTION = re.compile(r"(\w+:)?(description|title)")
_ATTRIBUTE = re.compile(r"""(?<=[\s"'])([^\s"'<>/=]+)\s*=\s*("[^"]*"|'[^']*'|\{[^{}]*\}|[^\s>]+)""")
_NAME = re.compile(r"<(/?)([A-Za-z][^\s/>]*)")
# The blocks that lay out prose, and so have a direction.
_DIRECTED = BLOCKS - VERBATIM - _VOID - _set("head iframe noscript template title")
_SPACE = re.compile(r"[ \t\n\r\f]+")
_MOST_READ_AGAIN = 10_000_000


class Token(NamedTuple):
    """A stretch of a file, and what it is in a sentence. One with no `piece` ends the sentence."""

    raw: str
    piece: str | Markup | None = None


def rewrite(text: str, fill: Filler) -> str:
    source, target = map(writing.direction_of, fill.direction)
    head, body = front_matter.split(text)
    head = front_matter.rewrite(head, fill)
    result = head + fragment(_turned(body, target, fill) if target and target != (source or "ltr") else body, fill)
    # A browser reads a page that names no encoding as Latin-1, so one in ASCII stays in ASCII.
    if text.isascii() and re.search(r"(?i)<(html|head)\b", text) and not re.search(HTML_CHARSET, text):
        return result.encode("ascii", "xmlcharrefreplace").decode()
    return result


def fragment(text: str, fill: Filler) -> str:
    return translated(_tokens(text, fill), fill, lambda pieces: written(pieces, _escape))


def translated(
    tokens: Iterable[Token], fill: Filler, write: Callable[[Marked], str], with_pairs: Collection[str] = ()
) -> str:
    """The tokens' text, with its sentences translated and put into markup by `write`.

    `write` does not see a pair of codes that holds a whole sentence, unless its name is among `with_pairs`.
    """
    parts = []
    for is_prose, group in itertools.groupby(tokens, key=lambda token: token.piece is not None):
        run = list(group)
        text = [token.piece or "" for token in run] if is_prose else []
        changes = fill.in_parts(text)
        raws = [piece.raw if changes and isinstance(piece, Markup) else raw for raw, piece in run]
        for core, translation in reversed(changes):
            before = text[core.start - 1] if core.start else ""
            if isinstance(before, Markup) and before.role == "open" and before.name in with_pairs:
                raws[core.start - 1 : core.stop + 1] = [write([before, *translation, text[core.stop]])]
            else:
                raws[core] = [write(translation)]
        parts.append(fill.traced("".join(raws), text))
    return "".join(parts)


def tag(raw: str, fill: Filler, *, translate: bool = True) -> Token:
    """A tag or a comment, with the prose in its attributes translated."""
    found = _NAME.match(templates.masked(raw))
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
    return {name: _value(raw[slice(*span)]) for name, span in _attributes(raw)}


def _attributes(raw: str) -> list[tuple[str, tuple[int, int]]]:
    """The name of each attribute of a tag, and the span of its value with its quotes."""
    return [(found[1].lower(), found.span(2)) for found in _ATTRIBUTE.finditer(templates.masked(raw))]


def _value(raw: str) -> str:
    return html.unescape(raw[1:-1] if raw[0] in "\"'" else raw)


def _with_attributes(raw: str, name: str, fill: Filler) -> str:
    attributes, edits = attributes_of(raw), []
    prose = set() if is_untranslated(attributes) else set(PROSE)
    if name == "meta" and _DESCRIPTION.fullmatch(attributes.get("name") or attributes.get("property", "")):
        prose.add("content")
    if name == "input" and attributes.get("type") in ("button", "reset", "submit"):
        prose.add("value")
    for attribute, span in _attributes(raw):
        quoted = raw[slice(*span)]
        value = new = _value(quoted)
        is_prose = attribute in prose and not quoted.startswith("{")
        if templates.holds_code(quoted):
            if is_prose and quoted[0] in "\"'":
                inner = translated(_text_tokens(quoted[1:-1]), fill, lambda pieces: written(pieces, _escape_quotes))
                edits.append((*span, quoted[0] + inner + quoted[-1]))
            continue
        if is_prose:
            new = fill.text(value)
        elif name == "html" and attribute in ("lang", "xml:lang"):
            new = fill.direction.target_lang or value
        if new != value:
            quoted = '"{}"'.format(_escape(new).replace('"', "&quot;"))
        edits.append((*span, fill.traced(quoted, [value]) if is_prose else quoted))
    return spliced(raw, edits)


def _escape(text: str) -> str:
    return templates.escape(html.escape(text, quote=False))


def _escape_quotes(text: str) -> str:
    return templates.escape(html.escape(text))


def _turned(text: str, direction: str, fill: Filler) -> str:
    """A page or a fragment that is laid out in `direction`, and was in the other."""
    parts = []
    for event in _Scanner(text, fill.file.name).events():
        found = None if event.is_text else _NAME.match(templates.masked(event.raw))
        name, raw = (found[2].lower() if found and not found[1] else ""), event.raw
        if name in _DIRECTED and not event.hidden:
            raw = _in_direction(raw, direction, is_needed=name == "html" or (direction == "rtl" and event.is_outermost))
        elif name == "pre" and direction == "rtl" and "dir" not in attributes_of(raw):
            raw = _in_direction(raw, "ltr", is_needed=True)
        parts.append(raw)
    return "".join(parts)


def _in_direction(raw: str, direction: str, *, is_needed: bool) -> str:
    """A start tag with any direction that it names changed. One that names none gets it if that `is_needed`."""
    spans, edits = dict(_attributes(raw)), []
    for name, pattern in (("dir", r"""\A(["']?)(?:ltr|rtl)\b"""), ("style", r"(\bdirection\s*:\s*)(?:ltr|rtl)\b")):
        if span := spans.get(name):
            edits.append((*span, re.sub(pattern, rf"\g<1>{direction}", raw[slice(*span)], flags=re.IGNORECASE)))
    if is_needed and "dir" not in spans:
        end = len(raw.removesuffix(">").removesuffix("/").rstrip())
        edits.append((end, end, f' dir="{direction}"'))
    return spliced(raw, edits)


def _tokens(text: str, fill: Filler) -> Iterator[Token]:
    for hidden, events in itertools.groupby(_Scanner(text, fill.file.name).events(), key=lambda event: event.hidden):
        tokens = [token for event in events for token in _event_tokens(event, fill)]
        if not hidden:
            yield from tokens
            continue
        raw = "".join(token.raw for token in tokens)
        yield Token(raw, Markup(raw) if all(token.piece is not None for token in tokens) else None)


class _HtmlEvent(NamedTuple):
    """Text or markup. What is `hidden` lies in an element that is not translated.

    A start tag `is_outermost` if no block that has a direction is around it.
    """

    raw: str
    is_text: bool
    hidden: bool
    is_outermost: bool


def _event_tokens(event: _HtmlEvent, fill: Filler) -> list[Token]:
    return _text_tokens(event.raw) if event.is_text else [tag(event.raw, fill, translate=not event.hidden)]


def _text_tokens(markup: str) -> list[Token]:
    tokens = []
    for text, code, piece in templates.split(markup):
        spaced = text.partition(text.strip() or text) if text else ()
        tokens += [Token(raw, _SPACE.sub(" ", html.unescape(raw))) for raw in spaced if raw]
        if code:
            tokens.append(Token(code, piece))
    return tokens


class _Scanner(HTMLParser):
    """Cuts a page into events, and follows which elements are open."""

    def __init__(self, text: str, name: str) -> None:
        super().__init__()
        self._name = name
        self._text, self._masked = text, templates.masked(text)
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", self._masked))]
        self._marks = [(0, False, False, False)]
        self._stack = [("", False)]
        self._open = collections.Counter[str]()
        self._blocks = 0

    def events(self) -> Iterator[_HtmlEvent]:
        self.feed(self._masked)
        # After a tag or a comment with no end, older Pythons read to the end of the text again from each "<".
        if not self.cdata_elem and len(self.rawdata) * self.rawdata.count("<") > _MOST_READ_AGAIN:
            raise UserError(f"{self._name}: the tag or comment that starts {self.rawdata[:40]!r} never ends. Close it.")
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
        self._blocks += tag in _DIRECTED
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
        is_outermost = self._blocks == 1
        self._marks.append((self._line_starts[line - 1] + column, is_text, self._stack[depth][1], is_outermost))

    def _pop(self) -> None:
        name, _ = self._stack.pop()
        self._open[name] -= 1
        self._blocks -= name in _DIRECTED
