"""Excel workbooks."""

import datetime
import warnings
from collections.abc import Iterator
from typing import Any

from gemma_keras.corpus.context import MismatchError, Reading, listing, printable
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.tables.rows import Row, Table, open_table
from gemma_keras.errors import UserError


def read(file: InputFile, reading: Reading) -> Iterator[Pair]:
    import openpyxl

    with file.seekable() as stream:
        try:
            # It warns of styles and extensions that it would lose on saving.
            with warnings.catch_warnings(action="ignore"):
                sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False).worksheets
        except Exception as error:
            raise _damaged(file.name, error) from error
        for table in _tables(file, sheets, reading):
            yield from table.pairs(ragged=True)


def _tables(file: InputFile, sheets: list[Any], reading: Reading) -> list[Table]:
    """Every visible sheet with a fitting header, or else the one sheet with two columns of text."""
    if file.selection is not None:
        titles = [sheet.title for sheet in sheets]
        sheets = [sheet for sheet in sheets if sheet.title.casefold() == file.selection.casefold()]
        if not sheets:
            raise UserError(f"{file.name} has no sheet {file.selection}. It has: {listing(titles)}.")
    tables: dict[str, Table] = {}
    passed_over: dict[str, MismatchError | None] = {}
    for sheet in sheets:
        name = f"{file.name}:{printable(sheet.title)}"
        if sheet.sheet_state != "visible" and file.selection is None:
            passed_over[name] = None
            continue
        try:
            if table := open_table(name, _rows(name, sheet), reading):
                tables[name] = table
        except MismatchError as error:
            passed_over[name] = error
    chosen = {name: table for name, table in tables.items() if table.header} or tables
    # A sheet of notes must not stand in for one whose header names other languages.
    errors = [error for error in passed_over.values() if error]
    if not any(table.header for table in chosen.values()):
        if decisive := [error for error in errors if not chosen or "Languages present" in str(error)]:
            raise decisive[0]
        if len(chosen) > 1:
            raise UserError(f"{file.name} has several sheets with no header. Choose from: --data={listing(chosen)}.")
    for name in [*passed_over, *(name for name in tables if name not in chosen)]:
        reading.leave_out("sheets that are hidden or have no such header", name)
    return list(chosen.values())


def _rows(name: str, sheet: Any) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape

    # Many tools write a wrong size, and rows beyond it would be lost.
    sheet.reset_dimensions()
    try:
        for number, cells in enumerate(sheet.iter_rows(), 1):
            values = [None if cell.data_type == "e" else cell.value for cell in cells]
            # Excel writes a carriage return as _x000D_.
            texts = [_text(unescape(value) if isinstance(value, str) else value) for value in values]
            while texts and not texts[-1]:
                texts.pop()
            yield number, texts
    except Exception as error:
        raise _damaged(name, error) from error


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return value.replace("\r\n", "\n").encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _damaged(name: str, error: Exception) -> UserError:
    """The error for anything that openpyxl raised. It has no error type of its own, and lets out its parsers'."""
    return UserError(f"{name} is not a sound workbook ({printable(str(error), 200)}). Open it and save it again.")
