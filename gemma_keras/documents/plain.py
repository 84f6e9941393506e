"""Plain text, in which each line is a segment."""

import dataclasses

from gemma_keras.documents.filling import Filler, unwrapped


def rewrite(text: str, fill: Filler) -> str:
    """A translation stays on one line, so that the files stay aligned."""
    one_line = dataclasses.replace(fill, translate=lambda segment: unwrapped(fill.translate(segment)))
    lines = text.removesuffix("\n").split("\n")
    new = (fill.traced(one_line.at(number).text(line), [line], [[line]]) for number, line in enumerate(lines, 1))
    return "\n".join(new) + ("\n" if text.endswith("\n") else "")
