"""Prepared sets on disk: `datasets.save_to_disk` folders with a manifest.

They are written and read with Arrow directly, which streams and spares importing `datasets`.
"""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gemma_keras import runs, storage
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.template import Template
from gemma_keras.data.tokens import Tokens, direction_indices
from gemma_keras.errors import UserError
from gemma_keras.storage import outputs

FORMAT_VERSION = 2
TRAIN, VALIDATION, DROPPED = "train_ds", "valid_ds", "dropped.jsonl"
MANIFEST, TOKENIZER = "manifest.json", "tokenizer.model"
_ARROW = "data-00000-of-00001.arrow"
_TEXT_FIELDS = [(name, pa.string()) for name in Pair._fields[:4]] + [("whole_prompt", pa.bool_())]
_SCHEMA = pa.schema([*_TEXT_FIELDS, ("input_tokens", pa.list_(pa.int32())), ("target_mask", pa.list_(pa.int8()))])
_WEIGHT = pa.field("weight", pa.float32())

Batch = tuple[list[Pair], Tokens]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Manifest:
    """`manifest.json`. docs/formats.md describes each field."""

    model: str
    tokenizer_sha256: str
    template: dict[str, Any]
    max_seq_len: int
    counts: dict[str, int]
    corpus: dict[str, Any]
    preparation: str


def output(folder: str) -> outputs.OwnedFiles:
    """The files of a prepared folder."""
    files = (MANIFEST, _ARROW, "state.json", "dataset_info.json", TOKENIZER)
    sets = {part: [f"{part}/{name}" for name in files] for part in (TRAIN, VALIDATION)}

    def recognise() -> Iterator[str]:
        yield from runs.Run(folder).dropped().recognise()
        for part, names in sets.items():
            if "tokenizer_sha256" in outputs.read_object(storage.join(folder, part, MANIFEST)):
                yield from names

    names = [*sets[TRAIN], *sets[VALIDATION], DROPPED]
    return outputs.OwnedFiles(folder=folder, kind="prepared", names=names, recognise=recognise, read_whole=True)


def write_pairs(folder: Path, batches: Iterable[Batch], *, weighted: bool = False) -> dict[str, int]:
    """Writes a set's rows, and counts them."""
    counts = {"pairs": 0, "tokens": 0, "target_tokens": 0}
    schema = _SCHEMA.append(_WEIGHT) if weighted else _SCHEMA
    with pa.OSFile(str(folder / _ARROW), "wb") as file, pa.ipc.new_stream(file, schema) as writer:
        for pairs, tokens in batches:
            if pairs:
                texts = list(zip(*pairs, strict=True))[: len(_TEXT_FIELDS)]
                offsets = tokens.offsets.astype(np.int32)
                lists = [pa.ListArray.from_arrays(offsets, values) for values in (tokens.ids, tokens.mask)]
                writer.write_batch(pa.record_batch([*texts, *lists, *[tokens.weights] * weighted], schema=schema))
            counts["pairs"] += len(pairs)
            counts["tokens"] += len(tokens.ids)
            counts["target_tokens"] += int(np.count_nonzero(tokens.mask))
    return counts


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Completes a set."""
    state: dict[str, object] = {
        "_data_files": [{"filename": _ARROW}],
        "_fingerprint": f"{manifest.preparation[:16]}{manifest.counts['tokens']:x}",
        "_format_columns": None,
        "_format_kwargs": {},
        "_format_type": None,
        "_output_all_columns": False,
        "_split": None,
    }
    own = {"format_version": FORMAT_VERSION, **dataclasses.asdict(manifest)}
    for name, content in (("state.json", state), ("dataset_info.json", {}), (MANIFEST, own)):
        (folder / name).write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_manifest(folder: Path) -> Manifest | None:
    """None for a set that somebody made by hand."""
    if not (folder / MANIFEST).exists():
        return None
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        version = fields.pop("format_version")
        if version > FORMAT_VERSION:
            raise UserError(
                f"{folder} is a prepared set of format version {version}, and this gemma-keras reads up to "
                f"{FORMAT_VERSION}. Upgrade gemma-keras."
            )
        return Manifest(**fields)
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError) as error:
        raise _damaged(folder, error) from None


def holds_tokens(folder: Path) -> bool:
    if not (folder / "state.json").is_file():
        return False
    if (folder / MANIFEST).exists():
        return True
    first = next(record_batches(folder), None)
    return first is not None and {"input_tokens", "target_mask"} <= set(first.schema.names)


def record_batches(folder: Path) -> Iterator[pa.RecordBatch]:
    try:
        for shard in json.loads((folder / "state.json").read_bytes())["_data_files"]:
            with pa.OSFile(str(folder / shard["filename"])) as file:
                yield from pa.ipc.open_stream(file)
    except (OSError, ValueError, KeyError) as error:
        raise _damaged(folder, error) from None


def read_tokens(batch: pa.RecordBatch) -> Tokens:
    """The token columns, with any batching undone."""
    ids, mask = batch["input_tokens"], batch["target_mask"]
    while pa.types.is_nested(ids.type.value_type) and pa.types.is_nested(mask.type.value_type):
        ids, mask = ids.flatten(), mask.flatten()
    lengths, mask_lengths = (np.asarray(pc.list_value_length(column)) for column in (ids, mask))
    if not np.array_equal(lengths, mask_lengths):
        raise UserError("input_tokens and target_mask differ in length. Each token needs its own entry in the mask.")
    return Tokens.from_lengths(np.asarray(ids.flatten()), np.asarray(mask.flatten()), lengths)


def read_batches(folder: Path, manifest: Manifest) -> Iterator[Batch]:
    count = 0
    for batch in record_batches(folder):
        count += len(batch)
        columns = (batch[name].to_pylist() for name, _ in _TEXT_FIELDS)
        pairs, tokens = [Pair(*row) for row in zip(*columns, strict=True)], read_tokens(batch)
        weights = np.asarray(batch[_WEIGHT.name]) if _WEIGHT.name in batch.schema.names else tokens.weights
        directions = direction_indices(pairs, Template(**manifest.template))
        yield pairs, dataclasses.replace(tokens, directions=directions, weights=weights)
    if count != manifest.counts["pairs"]:
        raise _damaged(folder, f"{count:,} pairs where its manifest says {manifest.counts['pairs']:,}")


def _damaged(folder: Path, reason: object) -> UserError:
    return UserError(f"The set in {folder} is damaged ({reason}). Copy it again, or delete it and prepare it again.")
