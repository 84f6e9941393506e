"""Prepared sets on disk: `datasets.save_to_disk` folders with a manifest.

They are written and read with Arrow directly, which streams and spares importing `datasets`.
"""

import dataclasses
import json
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gemma_keras import runs, secrets, storage
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.split import Corpus
from gemma_keras.data import stored_resources
from gemma_keras.data.preparation import Preparation
from gemma_keras.data.template import Template
from gemma_keras.data.text_model import TextModel
from gemma_keras.data.tokens import Batch, Tokens, direction_indices
from gemma_keras.errors import UserError
from gemma_keras.storage import outputs

FORMAT_VERSION = 3
TRAIN, VALIDATION, DROPPED = "train_ds", "valid_ds", "dropped.jsonl"
MANIFEST, TOKENIZER = "manifest.json", "tokenizer.model"
_ARROW = "data-00000-of-00001.arrow"
_TEXT_FIELDS = [
    *((name, pa.string()) for name in ("source", "target", "source_lang", "target_lang")),
    ("whole_prompt", pa.bool_()),
]
_SCHEMA = pa.schema([*_TEXT_FIELDS, ("input_tokens", pa.list_(pa.int32())), ("target_mask", pa.list_(pa.int8()))])
_WEIGHT = pa.field("weight", pa.float32())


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


def output(folder: str, *, overwrite: bool = False) -> outputs.OwnedFiles:
    """The files of a prepared folder."""
    files = (MANIFEST, _ARROW, "state.json", "dataset_info.json", TOKENIZER, runs.MEMORY, runs.GLOSSARY)
    sets = {part: [f"{part}/{name}" for name in files] for part in (TRAIN, VALIDATION)}

    def recognise() -> Iterator[str]:
        yield from runs.Run(folder).dropped().recognise()
        for part, names in sets.items():
            if "tokenizer_sha256" in outputs.read_object(storage.join(folder, part, MANIFEST)):
                yield from names

    names = [*sets[TRAIN], *sets[VALIDATION], DROPPED]
    return outputs.OwnedFiles(
        folder=folder, kind="prepared", names=names, recognise=recognise, read_whole=True, overwrite=overwrite
    )


def write(home: Path, preparation: Preparation, corpus: Corpus, model: TextModel) -> dict[str, Manifest]:
    """Streams the corpus's sets into the empty folder `home`, and gives the manifest of each."""
    template, vocabulary = preparation.encoder.template, preparation.encoder.vocabulary
    sets = {TRAIN: (preparation.training_batches(), preparation.training_lengths)}
    if corpus.validation_count:
        sets[VALIDATION] = (preparation.validation_batches(), preparation.validation_lengths)
    described = secrets.scrub(dataclasses.asdict(corpus.reading.config)) | template.direction._asdict()
    identifier, manifests = uuid.uuid4().hex, {}
    for name, (batches, lengths) in sets.items():
        folder = home / name
        folder.mkdir()
        counts = _write_rows(folder, batches, weighted=name == TRAIN and preparation.weights is not None)
        manifests[name] = Manifest(
            model=secrets.redact(model.location),
            tokenizer_sha256=vocabulary.sha256,
            template=template.as_record(),
            max_seq_len=preparation.max_seq_len,
            counts=counts | {"too_long": lengths.too_long, "length_for_99_percent": lengths.length_for_99_percent},
            corpus=described | {"counts": corpus.counts()},
            preparation=identifier,
        )
        if model.vocabulary is None:
            (folder / TOKENIZER).write_bytes(vocabulary.proto)
        _write_manifest(folder, manifests[name])
    if template.matches:
        stored_resources.write_pairs(home / TRAIN / runs.MEMORY, preparation.confirmed())
    if terms := list(preparation.resources.terms()):
        stored_resources.write_pairs(home / TRAIN / runs.GLOSSARY, terms)
    with (home / DROPPED).open("w", encoding="utf-8") as file:
        file.writelines(preparation.dropped_lines(corpus))
    return manifests


def _write_rows(folder: Path, batches: Iterable[Batch], *, weighted: bool) -> dict[str, int]:
    """Writes a set's rows, and counts them."""
    counts = {"pairs": 0, "tokens": 0, "target_tokens": 0}
    schema = _SCHEMA.append(_WEIGHT) if weighted else _SCHEMA
    with pa.OSFile(str(folder / _ARROW), "wb") as file, pa.ipc.new_stream(file, schema) as writer:
        for pairs, tokens in batches:
            if pairs:
                columns: list[Any] = [[getattr(pair, name) for pair in pairs] for name, _ in _TEXT_FIELDS]
                offsets = tokens.offsets.astype(np.int32)
                columns += [pa.ListArray.from_arrays(offsets, values) for values in (tokens.ids, tokens.mask)]
                writer.write_batch(pa.record_batch([*columns, tokens.weights] if weighted else columns, schema=schema))
            counts["pairs"] += len(pairs)
            counts["tokens"] += len(tokens.ids)
            counts["target_tokens"] += int(np.count_nonzero(tokens.mask))
    return counts


def _write_manifest(folder: Path, manifest: Manifest) -> None:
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
        directions = direction_indices(pairs, Template.from_record(manifest.template))
        yield pairs, dataclasses.replace(tokens, directions=directions, weights=weights)
    if count != manifest.counts["pairs"]:
        raise _damaged(folder, f"{count:,} pairs where its manifest says {manifest.counts['pairs']:,}")


def _damaged(folder: Path, reason: object) -> UserError:
    return UserError(f"The set in {folder} is damaged ({reason}). Copy it again, or delete it and prepare it again.")
