"""The forms in which a Keras user has text: lists, dicts, arrays and tf.data."""

import dataclasses
import difflib
import itertools
import logging
import os
import types
from collections.abc import ItemsView, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gemma_keras.config import DecodeConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError

logger = logging.getLogger(__name__)

# What Keras, KerasHub and transformers call our settings.
_OTHER_NAMES = {
    "batch_size": "decode_batch_size",
    "do_sample": 'decoding="sample"',
    "max_length": "max_new_tokens",
    "num_beams": 'decoding="beam" and beam_size',
    "sampler": "decoding",
    "src_lang": "source_lang",
    "tgt_lang": "target_lang",
}
_LOOKED_AT = 20
_KEYS = ("source", "target", "source_lang", "target_lang")
Pairs = Iterable[Pair | Sequence[str] | Mapping[str, str]] | Mapping[str, Sequence[str]]


def as_pairs(pairs: Pairs) -> list[Pair]:
    pairs = in_memory(pairs)
    if isinstance(pairs, str | bytes | os.PathLike) or not isinstance(pairs, Iterable):
        raise UserError(f"Pass a list of (source, target) pairs, not {pairs!r:.200}. read_pairs reads a file.")
    if isinstance(pairs, Mapping):
        if not {"source", "target"} <= pairs.keys():
            raise UserError(
                f"A dict of columns needs the keys source and target, and this one has {list(pairs)!r:.200}. "
                "For one from each source to its target, pass its items()."
            )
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


def in_memory(x: Any) -> Any:
    """A `zip`, a pandas column or an array of text as a list, and a table as its columns. All else stays."""
    if hasattr(x, "numpy") and getattr(x.dtype, "name", "") == "string":  # TensorFlow holds text as bytes.
        x = np.vectorize(bytes.decode, otypes=[object])(x.numpy())
    if isinstance(x, np.ndarray) and x.dtype.kind in "OUST":
        return x.tolist()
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
    """Whether `x` is text in memory, or a path, and not tokens. A missing value or two may come first."""
    if isinstance(x, Mapping):
        return any(holds_text(in_memory(value)) for value in itertools.islice(x.values(), _LOOKED_AT))
    if isinstance(x, list | tuple):
        return any(map(holds_text, x[:_LOOKED_AT]))
    return isinstance(x, str | bytes | os.PathLike)


def given_pairs(x: Any, y: Any = None) -> list[Pair] | None:
    """The pairs in `x`, or in sources `x` and targets `y`. None if these are not text in memory."""
    x = in_memory(x)
    if isinstance(x, list) and not x:
        return []
    if not holds_text(x):
        return None
    if y is None:
        return as_pairs(x)
    y = in_memory(y)
    if not isinstance(x, list | tuple) or not isinstance(y, list | tuple):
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


def decode_config(options: Mapping[str, Any]) -> DecodeConfig:
    """The decoding flags among a method's keyword arguments. Any other is refused."""
    known = [field.name for field in dataclasses.fields(DecodeConfig)]
    for name in options:
        if name not in known:
            close = difflib.get_close_matches(name, [*known, "source_lang", "target_lang", "glossary", "memory"], n=1)
            meant = _OTHER_NAMES.get(name) or next((each for each in close if each != name), None)
            advice = f"Did you mean {meant}?" if meant else f"The decoding options are {', '.join(known)}."
            raise UserError(f"There is no option {name!r} here. {advice}")
    return DecodeConfig(**options)
