"""Files in which line N of each translates line N of the others."""

import collections
import itertools
from collections.abc import Iterator, Sequence

from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.formats.entries import suggestions_in
from gemma_keras.corpus.names import Sides
from gemma_keras.corpus.pairs import Pair
from gemma_keras.documents.entries import SUGGESTIONS
from gemma_keras.errors import UserError


def read(sides: Sequence[Sides], reading: Reading) -> Iterator[Pair]:
    files = list(dict.fromkeys(file for each in sides for file in each.files))
    places = [(files.index(source), files.index(target), source.name, [use]) for source, target, use in sides]
    for source, target, _ in sides:
        reading.note(source.name, f"line-aligned source, with the target from {target.name}")
    # Unequal files fail before the first pair, and under --max_pairs too. Counting bytes spares most a second pass.
    if len({sum(chunk.count(b"\n") for chunk in file.chunks()) for file in files}) > 1:
        collections.deque(_rows(files), maxlen=0)
    by_model = [suggestions_in(file, reading) for file in files]
    for number, row in enumerate(_rows(files), 1):
        for first, second, name, uses in places:
            if any(
                by_model[side] and row[side].strip() and by_model[side].holds([row[side]]) for side in (first, second)
            ):
                reading.leave_out(SUGGESTIONS, f"{name}:{number}")
                continue
            yield from reading.pairs(row[first], row[second], f"{name}:{number}", uses)


def _rows(files: Sequence[InputFile]) -> Iterator[tuple[str, ...]]:
    rows = itertools.zip_longest(*(file.lines() for file in files))
    for shared, row in enumerate(rows):
        if None not in row:
            yield row
            continue
        rest = [row, *rows]
        # Blank lines at the end of one file shift nothing.
        if any(line and line.strip() for lines in rest for line in lines):
            counts = [shared + sum(line is not None for line in lines) for lines in zip(*rest, strict=True)]
            other = next(at for at, count in enumerate(counts) if count != counts[0])
            raise UserError(
                f"{files[0].name} has {counts[0]} lines and {files[other].name} has {counts[other]}. "
                "Line-aligned files need the same number: look for a missing line or a break inside a sentence."
            )
