"""Plain text, in which each line is a segment."""

import dataclasses

from gemma_keras.documents.filling import Filler, unwrapped


def rewrite(text: str, fill: Filler) -> str:
    """A translation stays on one line, so that the files stay aligned."""
    one_line = dataclasses.replace(fill, translate=lambda segment: unwrapped(fill.translate(segment)))
    end = text.find("\n", len(text.rstrip()))
    lines, blank_end = (text.split("\n"), "") if end < 0 else (text[:end].split("\n"), text[end:])
    new = (fill.traced(one_line.at(number).text(line), [line], [[line]]) for number, line in enumerate(lines, 1))
    return "\n".join(new) + blank_end
