"""The fields of a YAML text, from the events of ruamel.yaml's parser."""

import contextlib
import functools
import re
import warnings
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from gemma_keras.documents import limits, mistakes
from gemma_keras.documents.files import MismatchError
from gemma_keras.documents.keyed.fields import Field, lines_of
from gemma_keras.errors import UserError

_ANCHOR_AND_TAG = re.compile(r"(?:[&!][^\s,\[\]{}]*(?:\s|#.*)*)*")
_TO_THE_DASH = re.compile(r"(?:\s|#.*|[&!]\S*)*+")
_TO_THE_COLON = re.compile(r"(?:\s*:)?")
_TEXT_AFTER_BRACKET = re.compile(r"[\[{][ \t]*[^\s#]")
_REST_OF_LINE = re.compile(" *")
_COMMENT_ON_THE_LINE, _LINE_END = re.compile(r"[ \t]+#[^\r\n]*"), re.compile(r"\r?\n")
_NULL = re.compile(r"|~|null|Null|NULL")
_NUMBER_OR_TRUTH = re.compile(r"(?i)true|false|[-+]?(?:\.?\d[\d_.:]*(?:e[-+]?\d+)?|0[xo][\da-f_]+|\.inf|\.nan)")
_STRING_TAGS = (None, "!", "tag:yaml.org,2002:str")


def parse(text: str, name: str) -> Field:
    """The tree of a text with at most one document. A string's `inside` is its scalar, without an anchor or a tag.

    The `text` of a block scalar lacks its last line ends, which stand outside its span.
    """
    try:
        stream = _events(text)
    except YAMLError as error:
        line, advice = _mistake(text, error)
        cause = getattr(error, "problem", None) or getattr(error, "reason", "unreadable")
        raise UserError(f"{name}:{line}: this is not valid YAML ({cause}). {advice}.") from None
    if sum(isinstance(event, events.DocumentStartEvent) for event in stream) > 1:
        raise MismatchError(f"{name} holds several YAML documents, and a locale file has one. Split it at each `---`.")
    nodes = (event for event in stream if isinstance(event, events.NodeEvent | events.CollectionEndEvent))
    first = next(nodes, None)
    if first is None:
        return lines_of(text, [])
    root = _Builder(text, name, nodes).field("", first.start_mark.index, first.start_mark.index, first, 0)
    return _as_lines(text, root) if root.is_block or root.start == root.end else root


def _as_lines(text: str, root: Field) -> Field:
    """The root with the comments around its fields, but not the marks `---` and `...`."""
    lines = lines_of(text, root.children or [])
    if root.children:
        marks = re.finditer(r"(?m)^(?:---|[&!]).*\n", text[: root.children[0].start])
        lines.start = max([lines.start, *(mark.end() for mark in marks)])
        lines.end, lines.inside, lines.is_open = root.end, (lines.start, root.end), root.is_open
    return lines


@functools.lru_cache(maxsize=4)
def _events(text: str) -> tuple[Any, ...]:
    """Parsing is slow, and a document is read several times."""
    with warnings.catch_warnings(action="ignore"):
        return tuple(YAML(typ="safe", pure=True).parse(text))


def _mistake(text: str, error: Any) -> mistakes.Mistake:
    """A quote or a bracket that is not closed, and a key with no colon, stop the parser only on a later line."""

    def at(mark: Any, advice: str) -> mistakes.Mistake:
        return mistakes.Mistake(mistakes.line_at(text, mark.index), advice)

    stop, context = getattr(error, "problem_mark", None), getattr(error, "context", None) or ""
    if not stop:
        return mistakes.Mistake(mistakes.line_at(text, getattr(error, "position", 0)), "Remove that character")
    last = None
    with contextlib.suppress(YAMLError), warnings.catch_warnings(action="ignore"):
        for event in YAML(typ="safe", pure=True).parse(text):
            last = event if isinstance(event, events.ScalarEvent) else last
    if last and last.start_mark.line < last.end_mark.line == stop.line:  # It has run on into the parser's line.
        if last.style in ("'", '"'):
            return at(last.start_mark, f"Close the quote that opens here, which now runs on to line {stop.line + 1}")
        if not last.style and not text[last.start_mark.index - last.start_mark.column : last.start_mark.index].strip():
            return at(last.start_mark, "Put a colon and a space after the key")
    if context.endswith("simple key"):
        return at(error.context_mark, "Put a colon and a space after the key")
    if context.endswith("quoted scalar") and error.problem.startswith("found unexpected"):
        return at(error.context_mark, "Close the quote that opens here")
    if context.startswith("while parsing a flow"):
        is_on_one_line = _TEXT_AFTER_BRACKET.match(text, error.context_mark.index)
        line = mistakes.line_before(text, error.context_mark.index + 1 if is_on_one_line else stop.index)
        return mistakes.Mistake(line, "Look for a missing comma or bracket, or put the text in quotes")
    return at(stop, "Check the line's indentation, and put its text in quotes")


class _Builder:
    def __init__(self, text: str, name: str, nodes: Iterator[Any]) -> None:
        self._text, self._name, self._nodes = text, name, nodes
        self._anchors: dict[str, Field | None] = {}

    def field(self, name: str | int, start: int, after_key: int, event: Any, depth: int) -> Field:
        """The field that begins at `start`, and whose value begins with `event`."""
        if depth > limits.NESTING:
            raise limits.too_deep(self._origin(event))
        field = Field(name, start, event.end_mark.index, (event.start_mark.index, event.end_mark.index))
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise UserError(f"{self._origin(event)}: no anchor &{event.anchor} stands above its alias. Add it.")
            field.is_code, field.refers_to = True, self._anchors[event.anchor]
            return field
        if event.anchor:
            self._anchors[event.anchor] = field
        if isinstance(event, events.ScalarEvent):
            self._scalar(field, after_key, event)
        else:
            self._group(field, after_key, event, depth)
        return field

    def _scalar(self, field: Field, after_key: int, event: Any) -> None:
        start, end = field.inside
        is_plain = not event.style
        if is_plain and not event.value:
            # The parser puts a missing value anywhere up to the next key.
            field.end = end if event.anchor or event.tag else after_key
            field.inside, field.is_null = (field.end, field.end), True
            return
        start, value = _end_of(_ANCHOR_AND_TAG, self._text, start), event.value
        if event.style in ("|", ">"):
            value = re.sub(r"\n[ \n]*\Z", "", value)
            end = _end_of_block(self._text, start, end)
        field.inside, field.end = (start, end), end
        if event.tag not in _STRING_TAGS:
            field.is_code = True
        elif is_plain and not event.tag and _NULL.fullmatch(value):
            field.is_null = True
        elif event.tag or not is_plain or not _NUMBER_OR_TRUTH.fullmatch(value):
            field.text = value

    def _group(self, field: Field, after_key: int, opening: Any, depth: int) -> None:
        children: list[Field] = []
        position = after_key
        for event in self._nodes:
            if isinstance(event, events.CollectionEndEvent):
                break
            name: str | int = len(children)
            value = event
            start = position = event.start_mark.index if opening.flow_style else position
            if isinstance(opening, events.MappingStartEvent):
                name, start = self._key(event), event.start_mark.index
                position, value = _end_of(_TO_THE_COLON, self._text, event.end_mark.index), next(self._nodes)
            elif not opening.flow_style:
                start = _end_of(_TO_THE_DASH, self._text, position)
                position = start + 1
            children.append(self.field(name, start, position, value, depth + 1))
            position = children[-1].end
        field.children, field.is_open = children, any(child.name == "<<" for child in children)
        if opening.flow_style:
            field.separator, field.end = ",", max(event.end_mark.index, position)
            field.inside = (opening.end_mark.index, event.start_mark.index)
            if event.start_mark.index == event.end_mark.index:
                # A pair with no braces, as in `[a: b]`.
                field.inside, field.end = (children[0].start, position), position
        else:
            position = _end_of(_COMMENT_ON_THE_LINE, self._text, position)
            line_end = _LINE_END.search(self._text, after_key, children[0].start)
            field.inside = (line_end.start() if line_end else children[0].start, position)
            field.is_block, field.end = True, position

    def _key(self, event: Any) -> str:
        if not isinstance(event, events.ScalarEvent):
            raise MismatchError(f"{self._origin(event)}: this key is not plain text, as a locale file's keys are.")
        if event.anchor:
            self._anchors[event.anchor] = None
        return event.value

    def _origin(self, event: Any) -> str:
        return f"{self._name}:{event.start_mark.line + 1}"


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start


def _end_of_block(text: str, start: int, end: int) -> int:
    """Where the last line of a block scalar ends. Its event also takes in the blank lines after that."""
    return _end_of(_REST_OF_LINE, text, start + len(text[start:end].rstrip(" \r\n")))
