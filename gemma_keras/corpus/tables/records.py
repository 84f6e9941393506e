"""Pairs from records with named fields: JSON, Parquet and data sets."""

from collections.abc import Iterable, Iterator
from typing import Any

from gemma_keras.corpus import limits
from gemma_keras.corpus.context import MismatchError, Reading, printable
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.tables import columns, layouts
from gemma_keras.errors import UserError

# A record's keys. An inner object stands as its own key followed by those inside it.
Shape = tuple[str | tuple[str, ...], ...]

_MOST_SHAPES = 10_000


def record_pairs(name: str, records: Iterable[tuple[str, Any]], reading: Reading) -> Iterator[Pair]:
    """The pairs of `records`, each given with its origin. Records may differ in their keys and the keys' order."""
    layouts_of: dict[Shape, list[layouts.Layout]] = {}
    found = False
    for origin, record in records:
        shape, values = _fields(record, origin, reading)
        if shape not in layouts_of:
            if len(values) > limits.COLUMNS:
                # A vocabulary or an index in a folder is such an object, and is passed over.
                raise (UserError if found else MismatchError)(str(limits.too_wide(origin)))
            keys = _paths(shape)
            if len(layouts_of) > _MOST_SHAPES:
                layouts_of.clear()
            try:
                layouts_of[shape] = _layouts(keys, reading, origin)
            except MismatchError as error:
                # After good records this is a broken one, and not a file of another kind.
                raise UserError(str(error)) if found else error from None
            for layout in layouts_of[shape]:
                reading.note(name, layout.describe(keys))
        if not layouts_of[shape]:
            present = () if found else columns.named_languages([_own_name(key) for key in _paths(shape)])
            reading.leave_out("records in other languages", origin, present)
        for layout in layouts_of[shape]:
            for pair in layout.pairs(values, origin):
                found = True
                yield pair


def _layouts(keys: tuple[str, ...], reading: Reading, origin: str) -> list[layouts.Layout]:
    """The layouts of records with these keys: none if they are in other languages."""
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
    for view in views:
        if chosen := layouts.choose(view, reading, origin):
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
    values: list[Any] = []
    for key, value in record.items():
        if type(value) is not dict:
            shape.append(key)
            values.append(value)
            continue
        if "language" in value and isinstance(value["language"], list) and isinstance(value.get("translation"), list):
            # The hub's shape for languages that vary from record to record.
            value = dict(zip(map(str, value["language"]), value["translation"], strict=False))
        shape.append((key, *value))
        values += value.values()
    return tuple(shape), values
