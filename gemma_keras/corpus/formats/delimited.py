"""CSV, TSV and their like."""

import collections
import csv
import itertools
import re
from collections.abc import Iterable, Iterator

from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.tables.rows import Row, open_table
from gemma_keras.documents import limits
from gemma_keras.errors import UserError

_BARS = " ||| "
_SEPARATORS = {"\t": "tabs", _BARS: "|||", ";": "semicolons", "|": "bars", ",": "commas"}
_OMEGAT = (".txt", ".utf8", ".tab")
_SAMPLE_LINES = 200
_QUOTE_WINDOW = 20_000
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


def read(file: InputFile, reading: Reading) -> Iterator[Pair]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.SEGMENT_CHARACTERS))
    lines, size = file.lines(), 0
    sample: list[str] = []
    for line in itertools.islice(lines, _SAMPLE_LINES):
        sample.append(line)
        size += len(line)
        if size >= limits.SEGMENT_CHARACTERS:
            break
    separator = _separator([line[: limits.COLUMNS] for line in sample], file.suffix)
    reading.note(file.name, f"columns parted by {_SEPARATORS[separator]}")
    lines = _within_limits(file.name, itertools.chain(sample, lines), separator)
    if separator in (",", ";"):
        rows = _quoted_rows(file.name, lines, separator, 1)
    else:
        rows = _rows_quoted_or_not(file.name, lines, separator, reading)
    if table := open_table(file.name, rows, reading, glossary=separator == "\t" and file.suffix in _OMEGAT):
        yield from table.pairs()


def has_columns(file: InputFile) -> bool:
    """Whether most of the first lines hold a separator that prose does not."""
    lines = [line for line in file.peek().split("\n")[:_SAMPLE_LINES] if line.strip()]
    return 2 * sum("\t" in line or _BARS in line for line in lines) > len(lines)


def _within_limits(name: str, lines: Iterator[str], separator: str) -> Iterator[str]:
    """Refuses a line with too many cells or too long a cell, before any time goes into parsing it."""
    for number, line in enumerate(lines, 1):
        if len(line) >= limits.COLUMNS:
            cells = line.split(separator, limits.COLUMNS)
            if len(cells) > limits.COLUMNS:
                raise limits.too_wide(f"{name}:{number}")
            if max(map(len, cells)) > limits.SEGMENT_CHARACTERS:
                raise limits.segment_too_long(f"{name}:{number}")
        yield line


def _separator(sample: list[str], suffix: str) -> str:
    """The separator that gives most rows the same width. Prose is full of commas, so they lose a tie."""

    def regularity(separator: str) -> float:
        widths = [len(cells) for cells in _parse_sample(sample, separator, quoted=separator in ",;")]
        if separator == "\t":
            quoted = [len(cells) for cells in _parse_sample(sample, separator, quoted=True)]
            return max(_share_of_usual_width(widths), _share_of_usual_width(quoted))
        return _share_of_usual_width(widths)

    scores = {separator: regularity(separator) for separator in _SEPARATORS}
    if scores["\t"] > 0.5 or (scores["\t"] and suffix != ".csv"):
        return "\t"
    # In a file that says it has tabs, commas are text unless they part every row alike.
    if suffix != ".csv" and max(scores.values()) < 0.9:
        return "\t"
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _share_of_usual_width(widths: list[int]) -> float:
    counts = collections.Counter(width for width in widths if width > 1)
    return max(counts.values()) / len(widths) if counts else 0.0


def _parse_sample(lines: list[str], separator: str, *, quoted: bool, strict: bool = False) -> list[list[str]]:
    """The rows that are not blank, as far as they parse."""
    if not quoted:
        return [line.split(separator) for line in lines if line.strip()]
    rows = []
    try:
        for cells in csv.reader(_trimmed(lines), delimiter=separator, strict=strict, skipinitialspace=True):
            if any(map(str.strip, cells)):
                rows.append(cells)
    except csv.Error as error:
        if strict and (len(lines) < _QUOTE_WINDOW or "end of data" not in str(error)):
            raise
    return rows


def _trimmed(lines: Iterable[str]) -> Iterator[str]:
    """The lines without the spaces after a row's last quote, which strict parsing would refuse."""
    inside_quotes = False
    for line in lines:
        if '"' in line:
            inside_quotes ^= line.count('"') % 2 == 1
            if not inside_quotes and line.rstrip(" ").endswith('"'):
                line = line.rstrip(" ")
        yield line + "\n"


def _quoted_rows(name: str, lines: Iterator[str], separator: str, first: int) -> Iterator[Row]:
    reader = csv.reader(_trimmed(lines), delimiter=separator, strict=True, skipinitialspace=True)
    line = first
    try:
        for cells in reader:
            yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise limits.segment_too_long(f"{name}:{line}") from error
        raise UserError(
            f"{name}:{line}: broken quoting ({error}). A cell that begins with a double quote must end with one, "
            'and a quote inside it is written twice: "She said ""yes""."'
        ) from error


def _rows_quoted_or_not(name: str, lines: Iterator[str], separator: str, reading: Reading) -> Iterator[Row]:
    """The rows of a TSV file. Quotes are text in most, and CSV quoting in those that spreadsheets and pandas write.

    Both read alike up to the first quote, so the lines from there on decide.
    """
    number, quoted = 0, None if separator != _BARS else False
    for line in lines:
        number += 1
        if quoted is not None or '"' not in line:
            yield number, line.split(separator)
            continue
        window = [line, *itertools.islice(lines, _QUOTE_WINDOW - 1)]
        quoted = _uses_quoting(window, separator)
        reading.note(name, "quotes read as CSV quoting" if quoted else "quotes read as text")
        if quoted:
            yield from _quoted_rows(name, itertools.chain(window, lines), separator, number)
            return
        yield from enumerate((held.split(separator) for held in window), number)
        number += len(window) - 1


def _uses_quoting(lines: list[str], separator: str) -> bool | None:
    """Whether the quotes in `lines` are CSV quoting. None if the lines do not tell, as with `"Hello."` alone."""
    literal = _parse_sample(lines, separator, quoted=False)
    cells = [cell.strip() for row in literal for cell in row]
    wrapped = [cell for cell in cells if cell.startswith('"') and _QUOTED.fullmatch(cell)]
    doubled = sum('"' in cell[1:-1] for cell in wrapped)
    bare = sum('"' in cell for cell in cells) - len(wrapped)
    try:
        parsed = _parse_sample(lines, separator, quoted=True, strict=True)
    except csv.Error:
        return doubled > bare
    as_csv, as_text = (_share_of_usual_width([len(row) for row in rows]) for rows in (parsed, literal))
    if as_csv != as_text:
        return as_csv > as_text
    if doubled or bare:
        return doubled > 0
    plain = [cell for cell in cells if not cell.startswith('"') and any(map(str.isalpha, cell))]
    # Some tools quote every text. Excel quotes those with a comma.
    by_excel = all("," in cell for cell in wrapped) and not any("," in cell for cell in plain) and len(wrapped) > 2
    return True if (not plain and len(literal) > 1) or by_excel else None
