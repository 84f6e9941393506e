"""Pairs from records with named fields: JSON, Parquet and data sets."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from gemma_keras.corpus.context import MismatchError, Reading, printable
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.tables import columns, layouts, prompts, values
from gemma_keras.documents import limits
from gemma_keras.errors import UserError

# A record's keys. An inner object stands as its own key followed by those inside it.
Shape = tuple[str | tuple[str, ...], ...]

_MOST_SHAPES = 10_000


def record_pairs(name: str, records: Iterable[tuple[str, Any]], reading: Reading) -> Iterator[Pair]:
    """The pairs of `records`, each given with its origin. Records may differ in their keys and the keys' order."""
    records = iter(records)
    first = list(itertools.islice(records, 1))
    if first and (key := _list_of_records(*first[0], reading)):
        reading.note(name, f'records from the list under "{key}"')
        records, first = _inner_records(itertools.chain(first, records), key), []
    first += itertools.islice(records, values.SAMPLE_ROWS)
    layouts_of: dict[Shape, list[layouts.Layout]] = {}
    found = False
    for origin, record in itertools.chain(first, records):
        shape, fields = _fields(record, origin, reading)
        if shape not in layouts_of:
            if len(fields) > limits.COLUMNS:
                # A vocabulary or an index in a folder is such an object, and is passed over.
                raise (UserError if found else MismatchError)(str(limits.too_wide(origin)))
            keys = _paths(shape)
            if len(layouts_of) > _MOST_SHAPES:
                layouts_of.clear()
            try:
                layouts_of[shape] = _layouts(keys, reading, origin, [each for _, each in first])
            except MismatchError as error:
                # After good records this is a broken one, and not a file of another kind.
                raise UserError(str(error)) if found else error from None
            for layout in layouts_of[shape]:
                reading.note(name, layout.describe(keys))
        if not layouts_of[shape]:
            present = () if found else columns.named_languages([_own_name(key) for key in _paths(shape)])
            reading.leave_out("records in other languages", origin, present)
        for layout in layouts_of[shape]:
            for pair in layout.pairs(fields, origin):
                found = True
                yield pair


def _list_of_records(origin: str, record: Any, reading: Reading) -> str | None:
    """The key under which a record, such as a dialogue or a document, holds its pairs in a list."""

    def has_pairs(fields: dict[str, Any]) -> bool:
        with contextlib.suppress(MismatchError):
            return bool(_layouts(_paths(_fields(fields, origin, reading)[0]), reading, origin, []))
        return False

    for key, value in record.items() if isinstance(record, dict) else ():
        if prompts.is_chat(value) and has_pairs(value[0]):
            return None if has_pairs({name: each for name, each in record.items() if name != key}) else key
    return None


def _inner_records(records: Iterable[tuple[str, Any]], key: str) -> Iterator[tuple[str, Any]]:
    for origin, record in records:
        inner = record.get(key) if isinstance(record, dict) else None
        if not isinstance(inner, list):
            raise UserError(f'{origin}: expected a list under "{key}", as in the first record. Mend or remove it.')
        yield from ((f"{origin} (item {number})", item) for number, item in enumerate(inner, 1))


def _layouts(keys: tuple[str, ...], reading: Reading, origin: str, records: list[Any]) -> list[layouts.Layout]:
    """The layouts of records with these keys: none if they are in other languages. `records` are the file's first."""
    flags = reading.column_flags
    # A nested key goes by its own name, unless a flag gives the whole path.
    names = [key if key in flags else _own_name(key) for key in keys]
    views = [names]
    if not flags:
        # What is inside `translation` outranks the keys beside it, and they outrank what is inside `metadata`.
        inner = [_own_name(key) if "translation" in key.lower().rpartition(".")[0] else "" for key in keys]
        views = [inner] if any(inner) else [["" if "." in key else key for key in keys], names]
    if keys == ("1", "2") and not flags:
        return layouts.spread(layouts.Layout(reading, 0, 1), [], reading, origin)
    objects = [record for record in records if isinstance(record, dict)]
    sample = [[each[key].strip() for each in objects if isinstance(each.get(key), str)] for key in keys]
    for view in views:
        if chosen := layouts.choose(view, reading, origin, sample):
            return chosen
    if flags or len(columns.named_languages(views[-1])) < 2:
        raise layouts.missing_columns([name for name in views[-1] if name], reading, origin)
    return []


def _own_name(key: str) -> str:
    return key.rpartition(".")[2] or key


def _paths(shape: Shape) -> tuple[str, ...]:
    return tuple(
        path
        for key in shape
        for path in ([key] if isinstance(key, str) else [f"{key[0]}.{inner}" for inner in key[1:]])
    )


def _fields(record: Any, origin: str, reading: Reading) -> tuple[Shape, list[Any]]:
    """The keys and values, with those of an inner object in its place."""
    if not isinstance(record, dict | list):
        raise MismatchError(
            f"{origin}: expected a record such as "
            f'{{"{reading.source_lang}": "…", "{reading.target_lang}": "…"}}, and found {printable(repr(record), 60)}.'
        )
    if isinstance(record, list):
        return tuple(map(str, range(1, min(len(record), limits.COLUMNS) + 1))), record
    shape: list[str | tuple[str, ...]] = []
    fields: list[Any] = []
    for key, value in record.items():
        if type(value) is not dict:
            shape.append(key)
            fields.append(value)
            continue
        if "language" in value and isinstance(value["language"], list) and isinstance(value.get("translation"), list):
            # The hub's shape for languages that vary from record to record.
            value = dict(zip(map(str, value["language"]), value["translation"], strict=False))
        shape.append((key, *value))
        fields += value.values()
    return tuple(shape), fields
