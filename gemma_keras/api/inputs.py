"""The forms in which a Keras user has text: lists, dicts, arrays and tf.data."""

import itertools
import types
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError

Pairs = Iterable[Pair | Sequence[str] | Mapping[str, str]] | Mapping[str, Sequence[str]]


def as_pairs(pairs: Pairs) -> list[Pair]:
    pairs = _in_memory(pairs)
    if isinstance(pairs, Mapping) and {"source", "target"} <= pairs.keys():
        pairs = [dict(zip(pairs, row, strict=True)) for row in zip(*pairs.values(), strict=True)]
    return list(map(_as_pair, pairs))


def _in_memory(x: Any) -> Any:
    """A `zip` or a pandas column as a list, and a table of pandas or `datasets` as its columns. All else stays."""
    if isinstance(x, zip) or hasattr(x, "to_frame"):
        return list(x)
    names = getattr(x, "column_names", getattr(x, "columns", ()))
    return {name: list(x[name]) for name in Pair._fields[:4] if name in names} if "source" in names else x


def _as_pair(given: Any) -> Pair:
    if isinstance(given, Pair):
        return given
    if isinstance(given, Mapping):
        fields = [given.get("source"), given.get("target"), given.get("source_lang", ""), given.get("target_lang", "")]
    else:
        fields = list(given) if isinstance(given, tuple | list | np.ndarray) and len(given) == 2 else []
    if not fields or not all(isinstance(text, str) for text in fields):
        raise UserError(f"Each pair must be a (source, target) tuple of strings, not {given!r:.200}.")
    return Pair(*map(str, fields))  # type: ignore[arg-type]


def refuse_generated_text(x: Any) -> Any:
    """`x`, unless it is a generator of text, which may never end. One of batches is given back whole."""
    if not isinstance(x, types.GeneratorType | map | filter):
        return x
    if holds_text(first := list(itertools.islice(x, 1))):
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
    if y is not None and len(x) != len(y):
        raise UserError(f"There are {len(x):,} sources for {len(y):,} targets. Give a target for each.")
    return as_pairs(x if y is None else zip(x, y, strict=True))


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
