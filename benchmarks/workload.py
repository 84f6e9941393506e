"""The training benchmark's pairs: as text, as tokens for the other contestants, and as our packed batches."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import shapes

LONGEST, ROW = 128, 256


class Example(NamedTuple):
    tokens: list[int]
    prompt_length: int


def write(
    *, model: str | None, data: str | None, shape: str | None, folder: str, rows: int, steps: int
) -> dict[str, Any]:
    if shape:
        stored = shapes.random_model(shape)
        examples, batches = random_batches(stored.shapes["embedding"][0], rows, steps)
    else:
        stored, examples, batches = _real(model, data, Path(folder), rows, steps)
    Path(folder, "examples.json").write_text(json.dumps(examples))
    np.savez(
        Path(folder, "batches.npz"), **{key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}
    )
    embedding = math.prod(stored.shapes["embedding"])
    decoder = sum(map(math.prod, stored.shapes.values())) - embedding
    counts = [(int(batch["padding_mask"].sum()), int(batch["weights"].sum())) for batch in batches]
    return {"useful_flops": [4 * (decoder * tokens + embedding * targets) for tokens, targets in counts]}


def examples(folder: str) -> list[Example]:
    return [Example(*fields) for fields in json.loads(Path(folder, "examples.json").read_text())]


def padded(chosen: list[Example], length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Ids, padding mask, labels and weights, with one pair a row."""
    ids, weights = np.zeros((2, len(chosen), length + 1), np.int32)
    for row, (tokens, prompt) in enumerate(chosen):
        ids[row, : len(tokens)], weights[row, prompt : len(tokens)] = tokens, 1
    return ids[:, :-1], ids[:, :-1] != 0, ids[:, 1:], weights[:, 1:].astype(np.float32)


def unpacked(x: dict[str, np.ndarray], labels: np.ndarray, weights: np.ndarray) -> list[Example]:
    """The pairs of packed rows."""
    found = []
    for ids, segments, row_labels, row_weights in zip(x["token_ids"], x["segment_ids"], labels, weights, strict=True):
        for own in ((segments == 0) | (segments == number) for number in range(1, segments.max() + 1)):
            found.append(Example([*ids[own].tolist(), int(row_labels[own][-1])], int(row_weights[own].argmax()) + 1))
    return found


def _real(
    model: str | None, data: str | None, folder: Path, rows: int, steps: int
) -> tuple[Any, list[Example], list[dict]]:
    import gemma_keras
    from gemma_keras.config import DataConfig, ModelConfig, PromptConfig
    from gemma_keras.data import loading as data_loading
    from gemma_keras.data.encoder import Encoder
    from gemma_keras.data.pipeline import PackedRows
    from gemma_keras.data.tokens import tokenise
    from gemma_keras.formats import loading

    stored = loading.open_model(ModelConfig(model=model))
    with (folder / "pairs.jsonl").open("w") as file:
        for pairs, tokens in tokenise(
            gemma_keras.read_pairs(data), Encoder(stored.vocabulary, stored.template_for(PromptConfig()))
        ):
            kept = (pair for pair, length in zip(pairs, tokens.lengths, strict=True) if length <= LONGEST)
            file.writelines(json.dumps({"translation": {"en": pair.source, "fr": pair.target}}) + "\n" for pair in kept)
    tokens = data_loading.load(DataConfig(data=file.name, validation_fraction=0), PromptConfig(), stored).train
    split = (np.split(array, tokens.offsets[1:-1]) for array in (tokens.ids, tokens.mask))
    dataset = PackedRows(tokens, length=ROW).dataset(rows, steps=steps).as_numpy_iterator()
    batches = [x | {"labels": y, "weights": weights} for x, y, weights in dataset]
    return stored, [Example(ids.tolist(), int(mask.argmax())) for ids, mask in zip(*split, strict=True)], batches


def random_batches(vocab_size: int, rows: int, steps: int) -> tuple[list[Example], list[dict]]:
    """Random tokens with the lengths of book sentences, behind a prefix of seven, packed by our own plan."""
    from gemma_keras.data.packing import PADDING, SHARED, RowPlan

    random = np.random.default_rng(0)
    prefix = random.integers(4, vocab_size, 7).tolist()
    sizes = random.gamma(3, 19, 8 * rows * steps).clip(4, LONGEST - len(prefix)).astype(int)
    made = [
        Example(prefix + random.integers(4, vocab_size, size).tolist(), len(prefix) + max(int(size * 0.45), 1))
        for size in sizes
    ]
    order, starts, counts = RowPlan(sizes - 1, ROW - len(prefix), packing=True, seed=0).epoch(0, rows)
    keys = ("token_ids", "positions", "segment_ids", "labels", "weights")
    batches = []
    for step in range(steps):
        columns = []
        for start, count in zip(starts[step], counts[step], strict=True):
            row = [(token, place, SHARED, 0, 0) for place, token in enumerate(prefix)]
            for number, (tokens, prompt) in enumerate((made[index] for index in order[start : start + count]), 1):
                row += [
                    (tokens[p], p, number, tokens[p + 1], p + 1 >= prompt) for p in range(len(prefix), len(tokens) - 1)
                ]
            columns.append(row + [(0, 0, PADDING, 0, 0)] * (ROW - len(row)))
        batch = dict(zip(keys, np.array(columns, np.int32).transpose(2, 0, 1), strict=True))
        batches.append(batch | {"padding_mask": batch["segment_ids"] != PADDING})
    return made, batches
