"""The forms in which a Keras user has text: lists, dicts, arrays and tf.data."""

import itertools
import logging
import os
import types
from collections.abc import ItemsView, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError

logger = logging.getLogger(__name__)

_KEYS = ("source", "target", "source_lang", "target_lang")
Pairs = Iterable[Pair | Sequence[str] | Mapping[str, str]] | Mapping[str, Sequence[str]]


def as_pairs(pairs: Pairs) -> list[Pair]:
    pairs = _in_memory(pairs)
    if isinstance(pairs, str | bytes | os.PathLike) or not isinstance(pairs, Iterable):
        raise UserError(f"Pass a list of (source, target) pairs, not {pairs!r:.200}. read_pairs reads a file.")
    if isinstance(pairs, Mapping) and {"source", "target"} <= pairs.keys():
        columns = [list(column) for column in pairs.values()]
        if len(set(map(len, columns))) > 1:
            raise UserError(
                f"The columns {', '.join(map(str, pairs))} differ in length. Give a target for each source."
            )
        pairs = [dict(zip(pairs, row, strict=True)) for row in zip(*columns, strict=True)]
    return [_as_pair(given, index) for index, given in enumerate(pairs)]


def tidied(pairs: list[Pair], *, strip: bool = True) -> list[Pair]:
    """The pairs as the readers and the checks leave them: with no space around a translation, and no empty side."""
    whole = [pair for pair in pairs if pair.source.strip() and pair.target.strip()]
    if len(whole) < len(pairs):
        logger.warning(
            "Left out %s of %s pairs that have an empty side.", f"{len(pairs) - len(whole):,}", f"{len(pairs):,}"
        )
    return list(map(stripped, whole)) if strip else whole


def stripped(pair: Pair) -> Pair:
    return pair if pair.whole_prompt else pair._replace(source=pair.source.strip(), target=pair.target.strip())


def _in_memory(x: Any) -> Any:
    """A `zip` or a pandas column as a list, and a table of pandas or `datasets` as its columns. All else stays."""
    if isinstance(x, zip | ItemsView) or hasattr(x, "to_frame"):
        return list(x)
    names = list(getattr(x, "column_names", getattr(x, "columns", ())))
    if {"source", "target"} <= set(names):
        return {name: list(x[name]) for name in _KEYS if name in names}
    if names and any(isinstance(value, str | Mapping) for name in names for value in itertools.islice(x[name], 1)):
        raise UserError(
            f"A table needs the columns source and target, and this one has {', '.join(map(str, names))}. "
            "Rename two, or pass zip(table[A], table[B])."
        )
    return x


def _as_pair(given: Any, index: int) -> Pair:
    fields: list[Any] = []
    if isinstance(given, Pair):
        fields = [given.source, given.target]
    elif isinstance(given, Mapping) and {"source", "target"} <= given.keys():
        fields = [given.get(key, "") for key in _KEYS]
    elif isinstance(given, tuple | list | np.ndarray) and len(given) == 2:
        fields = list(given)
    if not fields or not all(isinstance(text, str) for text in fields):
        raise UserError(f"Each pair must be a (source, target) tuple of strings, and pair {index} is {given!r:.200}.")
    return given if isinstance(given, Pair) else Pair(*map(str, fields))  # type: ignore[arg-type]


def refuse_generated_text(x: Any) -> Any:
    """`x`, unless it is a generator of text, which may never end. One of batches is given back whole."""
    if not isinstance(x, types.GeneratorType | map | filter):
        return x
    first = list(itertools.islice(x, 1))
    if holds_text(first):
        raise UserError("Text cannot come from a generator. Pass list(...) of it, or a tf.data.Dataset.")
    return (batch for batch in itertools.chain(first, x))


def is_column(x: Any) -> bool:
    """Whether `x` can be all the sources. A tuple of two is taken for one pair."""
    return hasattr(x, "tolist") or isinstance(x, list) or (type(x) is tuple and len(x) != 2)


def holds_text(x: Any) -> bool:
    """Whether `x` is text in memory, and not tokens."""
    while not isinstance(x, str):
        if not isinstance(x, Mapping | list | tuple | np.ndarray) or not len(x):
            return False
        x = x.get("source") if isinstance(x, Mapping) else x[0]
    return True


def given_pairs(x: Any, y: Any = None) -> list[Pair] | None:
    """The pairs in `x`, or in sources `x` and targets `y`. None if these are not text in memory."""
    x = _in_memory(x)
    if isinstance(x, list) and not x:
        return []
    if not holds_text(x):
        return None
    if y is None:
        return as_pairs(x)
    if isinstance(x, str) or isinstance(y, str):
        raise UserError("Pass a list of sources and a list of targets, also for one pair.")
    if len(x) != len(y):
        raise UserError(f"There are {len(x):,} sources for {len(y):,} targets. Give a target for each.")
    return as_pairs(zip(x, y, strict=True))


def text_batches(x: Any, batch_size: int) -> Any:
    """A `tf.data.Dataset` of text as batches of `{"source": ..., "target": ...}`. None for anything else."""
    import tensorflow as tf

    if not isinstance(x, tf.data.Dataset):
        return None
    spec = x.element_spec
    first = spec.get("source") if isinstance(spec, Mapping) else tf.nest.flatten(spec)[0]
    if first is None or first.dtype != tf.string:
        return None

    def named(*parts: Any) -> dict[str, Any]:
        texts = parts[0] if isinstance(parts[0], Mapping) else dict(zip(("source", "target"), parts, strict=False))
        return {name: texts[name] for name in ("source", "target") if name in texts}

    return (x.batch(batch_size) if first.shape.rank == 0 else x).map(tf.autograph.experimental.do_not_convert(named))
