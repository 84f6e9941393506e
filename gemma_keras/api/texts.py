"""The texts that `translate` and `generate` are given, in whatever container a Keras or pandas user has them."""

import os
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, NamedTuple

from gemma_keras.api.inputs import in_memory
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError
from gemma_keras.text.segment import Segment


class GivenTexts(NamedTuple):
    """`shaped` takes a result for each of the `items`, and gives one result, a dict or a list, as the input was."""

    items: list[Any]
    shaped: Callable[[list[Any]], Any]


def read(given: Any, name: str, column: str, kinds: tuple[type, ...] = (str,)) -> GivenTexts:
    """The texts of the argument `name`. Of a table, they are its only column, or the one that is called `column`.

    `kinds` are the types that an item may have.
    """
    if isinstance(given, os.PathLike):
        raise UserError(f"{name} must be text, not the path {os.fspath(given)!r}. For a file, call translate_files.")
    if isinstance(given, Set) and not isinstance(given, type({}.keys())):
        raise UserError(f"{name} is a set, which has no order to give the results in. Pass a list.")
    columns = _columns(given, column)
    if columns is not None:
        if column not in columns and len(columns) != 1:
            raise UserError(f"{name} is a table with the columns {columns!r:.200}. Pass the one that holds the texts.")
        given = given[column if column in columns else columns[0]]
    if isinstance(given, Mapping):
        items = [_checked(value, f"{name}[{key!r}]", kinds) for key, value in given.items()]
        return GivenTexts(items, lambda results: dict(zip(given, results, strict=True)))
    given = _plain(in_memory(given))
    if isinstance(given, str | bytes | bytearray | Pair | Segment) or not isinstance(given, Iterable):
        return GivenTexts([_checked(given, name, kinds)], lambda results: results[0])
    return GivenTexts([_checked(item, f"{name}[{index}]", kinds) for index, item in enumerate(given)], list)


def _columns(given: Any, column: str) -> list[Any] | None:
    """The columns of a pandas, Arrow or Hugging Face table, or of a dict of lists that has `column`."""
    if isinstance(given, Mapping):
        return list(given) if column in given and not isinstance(given[column], str) else None
    names = getattr(given, "column_names", getattr(given, "columns", None))
    return None if names is None else list(names)


def _plain(given: Any) -> Any:
    """An array, a Series or an Arrow column as Python's own values."""
    for method in ("to_pylist", "tolist"):
        if hasattr(given, method):
            return getattr(given, method)()
    return given


def _checked(item: Any, name: str, kinds: tuple[type, ...]) -> Any:
    if not isinstance(item, kinds):
        raise UserError(f"{name} must be a string, not {item!r:.200}.{_advice(item)}")
    if isinstance(item, Pair | Segment):
        _checked(item.source if isinstance(item, Pair) else item.text, name, (str,))
        return item
    try:
        str(item).encode()
    except UnicodeEncodeError:
        raise UserError(f"{name} holds half of a character: {item!a:.200}. Decode its bytes as UTF-8.") from None
    return str(item)


def _advice(item: Any) -> str:
    if isinstance(item, bytes | bytearray):
        return " Decode it first."
    if item is None or isinstance(item, float):
        return " Drop missing values, or fill them with ''."
    return ""
