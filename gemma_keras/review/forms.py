"""The review list's rows, and its three forms: JSON lines for a program, a table for a spreadsheet, a page to read."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from gemma_keras.corpus.pairs import json_line
from gemma_keras.review import advice
from gemma_keras.text import codes, pages
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Checked, Segment

_COLUMNS = ("file", "key", "source", "translation", "confidence", "problems", "previous")


class Row(NamedTuple):
    """A segment in the list. Its source is `checked.segment.text`.

    Attributes:
        file, key: where to find it. The key is its context, or else its line.
        previous: the translation that it replaced.
        direction: its languages, by which the page chooses fonts and the direction of writing.
    """

    file: str
    key: str
    checked: Checked
    previous: str = ""
    direction: Direction = Direction("", "")


def key_of(segment: Segment, number: int) -> str:
    """The segment's context, or else its line. In a format with neither, such as DOCX, its `number` in the file."""
    line = re.search(r"(?:^Line |:)(\d+)$", segment.place)
    return segment.context or (line[1] if line else f"#{number}")


def most_doubtful_first(rows: Iterable[Row]) -> list[Row]:
    """Those of the rows that the model wrote."""
    written = [row for row in rows if row.checked.made_by == "model" and row.checked.segment.text.strip()]
    return sorted(written, key=lambda row: (not row.checked.problems, row.checked.confidence))


def as_json_lines(rows: Sequence[Row]) -> str:
    return "".join(json_line(_fields(row)) for row in rows)


def as_table(rows: Sequence[Row]) -> str:
    table = io.StringIO()
    table.write("\ufeff")  # Without the mark, Excel does not read a file as UTF-8.
    writer = csv.DictWriter(table, _COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for row in rows:
        cells = _fields(row) | {"problems": "; ".join(problem.note for problem in row.checked.problems)}
        writer.writerow({name: as_cell(cell) if isinstance(cell, str) else cell for name, cell in cells.items()})
    return table.getvalue()


def as_cell(text: str) -> str:
    """The text, after an apostrophe if a spreadsheet would take it for a formula."""
    start = unicodedata.normalize("NFKC", text.lstrip()[:1])
    return f"'{text}" if start.startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def as_page(rows: Sequence[Row]) -> str:
    groups = {
        "With a problem": [row for row in rows if row.checked.problems],
        "Low confidence": [row for row in rows if row.checked.unsure and not row.checked.problems],
        "The rest": [row for row in rows if not row.checked.needs_a_look],
    }
    page = pages.environment("gemma_keras.review").get_template("review.html")
    return pages.writable(
        page.render(
            groups=groups,
            cut_at_codes=_cut_at_codes,
            words_meant=advice.words_meant,
            total=len(rows),
            doubtful=sum(row.checked.needs_a_look for row in rows),
            files=list(dict.fromkeys(row.file for row in rows)),
        )
    )


def _cut_at_codes(text: str) -> Iterator[tuple[str, str]]:
    """Each stretch of words, with the code that follows it."""
    done = 0
    for code in codes.find(text):
        if code.start >= done:  # One code may lie within another, as a plural's skeleton can within a tag.
            yield text[done : code.start], text[code.start : code.end]
            done = code.end
    yield text[done:], ""


def _fields(row: Row) -> dict[str, Any]:
    fields = {
        "file": row.file,
        "key": row.key,
        "source": row.checked.segment.text,
        "translation": row.checked.text,
        "confidence": round(row.checked.confidence, 4),
        "problems": list(row.checked.problems),
    }
    if row.previous:
        fields["previous"] = row.previous
    return fields


BY_SUFFIX: dict[str, Callable[[Sequence[Row]], str]] = {".jsonl": as_json_lines, ".csv": as_table, ".html": as_page}
