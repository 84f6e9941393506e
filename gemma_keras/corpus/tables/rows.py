"""Pairs from rows of cells, under a header or with none: CSV, TSV and spreadsheets."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterator

from gemma_keras.corpus.context import MismatchError, Reading, listing
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.tables import columns, layouts, values
from gemma_keras.documents import limits
from gemma_keras.errors import UserError
from gemma_keras.text import detection, languages

Row = tuple[int, list[str]]

_HEADER_WITHIN = 20
_DETECTABLE, _DETECTABLE_WITH_A_HINT = 100, 40
_LONGEST_TERM = 6
_DECORATION = re.compile(r"#.*|[-=_*~ ]+")


@dataclasses.dataclass
class Table:
    """A table whose columns have been chosen, with its rows yet to be read."""

    name: str
    reading: Reading
    chosen: list[layouts.Layout]
    header: Row | None
    titles: list[Row]
    rows: Iterator[Row]
    width: int | None
    """The most cells that a row may fill, where more would mean a stray separator."""

    def pairs(self, *, ragged: bool = False) -> Iterator[Pair]:
        """A pair for each row. Rows must be equally wide, unless the table is `ragged`, as a spreadsheet is."""
        name, reading = self.name, self.reading
        header = self.header[1] if self.header else []
        reading.note(name, f"header in row {self.header[0]}" if self.header else "no header")
        for layout in self.chosen:
            reading.note(name, layout.describe(header))
        for line, _ in self.titles:
            reading.leave_out("title rows", f"{name}:{line}")
        needed = 1 + max(max(layout.source, layout.target) for layout in self.chosen)
        width = None if ragged else self.width
        fuzzy = [index for index, cell in enumerate(header) if columns.simplified(cell) == "fuzzy"]
        for line, cells in self.rows:
            origin = f"{name}:{line}"
            if not (cells and cells[0].strip()) and not _count_filled(cells):
                continue
            if len(cells) < needed:
                if not ragged and _DECORATION.fullmatch(cells[0].strip()):
                    reading.leave_out("comments and rules", origin)
                    continue
                if not ragged:
                    raise UserError(
                        f"{origin}: expected {width or needed} columns, and found {len(cells)}. "
                        "Add the missing separator, or join the line to the one it belongs to."
                    )
                cells = cells + [""] * (needed - len(cells))
            elif width and len(cells) > width and _count_filled(cells[width:]):
                raise UserError(
                    f"{origin}: expected {width} columns, and found {len(cells)}. Put a text that holds the separator "
                    "in double quotes. If the rest is a comment, set --source_column and --target_column."
                )
            if cells == header:
                reading.leave_out("repeated headers", origin)
                continue
            is_stale = fuzzy and "".join(cells[fuzzy[0] : fuzzy[0] + 1]).strip().lower() in ("true", "yes", "1")
            if is_stale and reading.drops_stale(origin):
                continue
            for layout in self.chosen:
                yield from layout.pairs(cells, origin)


def open_table(name: str, rows: Iterator[Row], reading: Reading, *, glossary: bool = False) -> Table | None:
    """Finds the header and the columns from the first rows. None if the table is empty.

    `glossary` says that the file may be one of OmegaT's, in which some terms have a comment in a third column.
    """
    sample = list(itertools.islice((row for row in rows if _count_filled(row[1])), values.SAMPLE_ROWS))
    if not sample:
        return None
    if wide := [line for line, cells in sample if len(cells) > limits.COLUMNS]:
        raise limits.too_wide(f"{name}:{wide[0]}")
    for index, (line, cells) in enumerate(sample[:_HEADER_WITHIN]):
        if _could_be_header(sample, index) and (chosen := _header_layouts(cells, sample, reading, f"{name}:{line}")):
            body = itertools.chain(sample[index + 1 :], rows)
            return Table(name, reading, chosen, sample[index], sample[:index], body, len(cells))
    width = _usual_width([cells for _, cells in sample])
    titles = _titles(sample)
    sample = sample[len(titles) :]
    first = reading.toward(reading.directions[0])
    if glossary and not reading.column_flags and _has_comments(sample):
        reading.note(name, "a glossary, whose third column is a comment")
        layout, width = layouts.Layout(first, 0, 1), 3
    else:
        layout = _headerless_layout(name, sample, width, first)
    chosen, by_flags = layouts.spread(layout, [], reading, name), len(reading.column_flags) == 2
    return Table(name, reading, chosen, None, titles, itertools.chain(sample, rows), None if by_flags else width)


def _count_filled(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _columns(sample: list[Row], width: int) -> list[list[str]]:
    return [[cells[index].strip() for _, cells in sample if index < len(cells)] for index in range(width)]


def _has_comments(sample: list[Row]) -> bool:
    """Whether these are terms and not sentences, of which some but not all have a third cell."""
    sources, targets, comments = _columns(sample, 3)
    terms = sum(len(cell.split()) <= _LONGEST_TERM and not cell.endswith((".", "!", "?")) for cell in sources)
    commented = sum(map(bool, comments)) < len(targets) and values.is_prose(sources) and values.is_prose(targets)
    return commented and terms > 0.8 * len(sources) and max(len(cells) for _, cells in sample) <= 3


def _usual_width(rows: list[list[str]]) -> int:
    widths = collections.Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(widths, key=lambda width: (widths[width], -width), default=1)


def _titles(sample: list[Row]) -> list[Row]:
    """The title rows above the data of a table with no header."""
    count = len(list(itertools.takewhile(lambda row: _count_filled(row[1]) == 1, sample[:-1][:_HEADER_WITHIN])))
    # `Hello<tab>` is a pair with an empty side, unless an empty row sets it apart.
    while count and len(sample[count - 1][1]) > 1 and sample[count][0] == sample[count - 1][0] + 1:
        count -= 1
    return sample[:count]


def _could_be_header(sample: list[Row], index: int) -> bool:
    """Whether a row can be the header. One that follows data cannot: a glossary may hold `source<tab>cible`."""
    line, cells = sample[index]
    filled = _count_filled(cells)
    if filled < 2 and index:
        return False
    after_gap = 0 < index <= 8 and line > sample[index - 1][0] + 1
    return after_gap or all(
        _count_filled(above) < filled or above[0].startswith("#") or above[0].rstrip().endswith(":")
        for _, above in sample[:index]
    )


def _header_layouts(cells: list[str], sample: list[Row], reading: Reading, origin: str) -> list[layouts.Layout]:
    """The layouts, if this row of the `sample` is a header."""
    flags = reading.column_flags
    others = _columns([row for row in sample if row[1] != cells and len(row[1]) >= len(cells)], len(cells))
    if named := [flag for flag in flags if not flag.isdecimal()]:
        if all(columns.by_flag(cells, flag) is None for flag in named) or _count_filled(cells) < 2:
            return []
    elif not _reads_as_header(_possible_names(cells, others, reading), reading):
        return []
    chosen = layouts.choose(cells, reading, origin, others)
    generic = [index for index, cell in enumerate(cells) if columns.parse_name(cell).generic]
    if not chosen and not flags and len(generic) == 2:
        return layouts.spread(layouts.Layout(reading, *generic), [], reading, origin)
    if not chosen:
        raise layouts.missing_columns(cells, reading, origin)
    return chosen


def _possible_names(cells: list[str], others: list[list[str]], reading: Reading) -> list[str]:
    """The cells, without those that name a language and are values: `EN` above more of it, or `my` above English."""

    def is_value(cell: str, column: list[str]) -> bool:
        if not (language := languages.parse(cell)):
            return False
        if values.are_languages([cell, *column]):
            return True
        text = " ".join(column)
        if reading.wants(cell) or len(text) < _DETECTABLE_WITH_A_HINT:
            return False
        found = detection.likely_language(text)
        return found is not None and found != languages.primary(language) and reading.wants(found)

    return ["" if is_value(cell.strip(), column) else cell for cell, column in zip(cells, others, strict=True)]


def _reads_as_header(cells: list[str], reading: Reading) -> bool:
    """Whether two cells name different things, as in a header. `English<tab>Anglais` is a pair."""
    if layouts.names_prompts(cells):
        return True
    meanings = set()
    for cell in cells:
        found = columns.parse_name(cell)
        label = found.language or ""
        if reading.wants(label) or languages.recognise(label):
            meanings.add(f"{found.side} {languages.parse(label)}")
        elif found.side or found.generic:
            last = columns.words(cell)[-1]
            # `sentence1` and `sentence2` differ, and `Sentence` and `Phrase` do not.
            meanings.add(found.side or (last if len(last) == 1 else "1"))
    # `id,fr` is a header too, which lacks a column.
    return len(meanings) >= 2 or (bool(meanings) and columns.simplified(cells[0]) in ("id", "key", "index"))


def _headerless_layout(name: str, sample: list[Row], width: int, reading: Reading) -> layouts.Layout:
    first = sample[0][1]
    flags = reading.column_flags
    if flags:
        widest = max(len(cells) for _, cells in sample)
        if chosen := layouts.choose([""] * (widest if len(flags) == 2 else width), reading, name):
            return chosen[0]
        raise layouts.missing_columns(first, reading, name)
    if width < 2:
        raise MismatchError(
            f"{name} has one column. Part the source from the target with a tab, a comma or a semicolon, "
            "or pass two line-aligned files as --data=a.en,a.fr."
        )
    by_column = _columns(sample, width)
    used = [index for index, cells in enumerate(by_column) if any(cells)]
    numbered = any(len(cells) > 2 and all(map(str.isdecimal, cells)) for cells in by_column)
    if width == 2 and not numbered:
        return layouts.Layout(reading, 0, 1)
    spoken = [index for index in used if values.are_languages(by_column[index])]
    prose = used
    if len(used) != 2 or numbered:
        labels = values.hardly_varying(by_column).union(spoken)
        prose = [index for index in used if index not in labels and values.is_prose(by_column[index])]
    if len(prose) > 2 and (detected := _by_detection({index: by_column[index] for index in prose}, reading)):
        reading.note(name, "no header; columns chosen by their language (--source_column overrides)", warn=True)
        prose = detected
    if len(prose) != 2:
        raise MismatchError(
            f"{name} has {width} columns, and no header that says which hold {reading.source_lang} and "
            f"{reading.target_lang}. Its first row is: {listing(first)}. "
            "Choose with --source_column and --target_column, by name or by number from 1."
        )
    others = [cells for index, cells in enumerate(by_column) if index in used and index not in prose]
    if any(len(cells) > 2 and values.is_word(cells[0]) and not any(map(values.is_word, cells[1:])) for cells in others):
        raise layouts.missing_columns(first, reading, f"{name}:{sample[0][0]}")
    if len(spoken) == 2 and len(used) > 2:
        return layouts.LabelledLayout(reading, prose[0], prose[1], *spoken)
    if len(spoken) == 1 and len(used) > 2 and len(set(by_column[spoken[0]])) > 1:
        return layouts.LabelledLayout(reading, prose[0], prose[1], None, spoken[0])
    return layouts.Layout(reading, *prose)


def _by_detection(prose: dict[int, list[str]], reading: Reading) -> list[int] | None:
    """The source's and the target's column, if just one is in each language."""
    # A first row of single words may be a header in words unknown here, which would then be taken for a pair.
    if all(" " not in cells[0] for cells in prose.values()):
        return None
    texts = {index: " ".join(cells) for index, cells in prose.items()}
    found = {index: detection.likely_language(text) for index, text in texts.items() if len(text) >= _DETECTABLE}
    wanted = [languages.primary(reading.source_lang), languages.primary(reading.target_lang)]
    sources, targets = ([index for index, language in found.items() if language == side] for side in wanted)
    return sources + targets if len(sources) == len(targets) == 1 and sources != targets else None
