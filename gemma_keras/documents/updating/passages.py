"""A document with no keys, as its passages and the gaps between them."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gemma_keras.documents.filling import Filler
from gemma_keras.documents.marked import Marked, Markup

# No text holds a NUL. A mark with a number opens a passage, and one without closes it.
_MARK = re.compile(r"\0(\d*)\0")


class Passage(NamedTuple):
    """A paragraph, a heading, a cue, a line or the like, at a span of its document.

    Attributes:
        whole: its words and its codes.
        texts: what there is to translate in it, with the text of any attribute. For a cue, its whole sentence.
    """

    start: int
    end: int
    whole: Marked
    texts: list[Marked]


class Cut(NamedTuple):
    text: str
    passages: list[Passage]

    def markup(self, index: int) -> str:
        passage = self.passages[index]
        return self.text[passage.start : passage.end]

    def between(self, left: int, right: int) -> str:
        """The text between two passages. -1 stands for the start of the document, and their number for its end."""
        start = self.passages[left].end if left >= 0 else 0
        return self.text[start : self.passages[right].start if right < len(self.passages) else None]

    def gap(self, index: int) -> str:
        """What stands before a passage."""
        return self.between(index - 1, index)


def cut(text: str, rewrite: Callable[[str, Filler], str], fill: Filler) -> Cut:
    """The document as `fill` translates it, with the places of its passages."""
    traced: list[tuple[Marked, Sequence[Marked]]] = []

    def trace(markup: str, whole: Marked, texts: Sequence[Marked]) -> str:
        traced.append((_unmarked(whole), list(map(_unmarked, texts))))
        return f"\0{len(traced) - 1}\0{markup}\0\0"

    first, *rest = _MARK.split(rewrite(text, dataclasses.replace(fill, trace=trace)))
    parts, size, depth, passages = [first], len(first), 0, list[Passage]()
    for number, part in zip(rest[::2], rest[1::2], strict=True):
        if number:
            whole, texts = traced[int(number)]
            if not depth:
                passages.append(Passage(size, size, whole, []))
            passages[-1].texts.extend(texts)
        else:
            passages[-1] = passages[-1]._replace(end=size)
        depth += 1 if number else -1
        parts.append(part)
        size += len(part)
    return Cut("".join(parts), passages)


def _unmarked(text: Marked) -> Marked:
    return [piece._replace(raw=_MARK.sub("", piece.raw)) if isinstance(piece, Markup) else piece for piece in text]
