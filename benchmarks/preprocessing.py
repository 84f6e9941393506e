"""`preprocess.py` at two sizes, beside a per-example `datasets.map`; and the input pipeline's rate."""

import argparse
import collections
import itertools
import json
import re
import statistics
import string
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gemma_keras
from benchmarks import harness

_FEW = 10  # Pairs in the run that times start-up.


def per_example(*, model: str, data: str, count: int) -> dict[str, Any]:
    """The tutorials' way: each side goes through the tokenizer in a `numpy_function`, a pair at a time."""
    import datasets
    import keras_hub
    import numpy as np
    import tensorflow as tf

    tokenizer = keras_hub.tokenizers.Tokenizer.from_preset(model)

    def tokenize(text: str) -> tf.Tensor:
        return tf.numpy_function(lambda value: np.asarray(tokenizer(value), np.int32), [text], tf.int32)

    def encode(record: dict) -> dict:
        prompt = tf.concat([[2], tokenize(f"Translate this into French:\n{record['translation']['en']}\n")], 0)
        target = tf.concat([tokenize(record["translation"]["fr"]), [1]], 0)
        mask = tf.concat([tf.zeros_like(prompt), tf.ones_like(target)], 0)
        return {"input_tokens": tf.concat([prompt, target], 0), "target_mask": mask}

    with open(data) as file:
        records = datasets.Dataset.from_list([json.loads(line) for line in itertools.islice(file, count)])
    began = time.perf_counter()
    records.map(encode, new_fingerprint="benchmark")
    return {"seconds": time.perf_counter() - began}


def pipeline(*, model: str, data: str) -> dict[str, Any]:
    """Row tokens a second out of the tf.data pipeline, as Keras reads it, planning included."""
    from gemma_keras.config import DataConfig, ModelConfig, PromptConfig
    from gemma_keras.data import loading as data_loading
    from gemma_keras.data.pipeline import PackedRows
    from gemma_keras.formats import loading

    stored = loading.open_model(ModelConfig(model=model))
    tokens = data_loading.load(DataConfig(data=data), PromptConfig(), stored).train
    rates = {}
    for rows in (4, 64):
        began = time.perf_counter()
        count = sum(y.size for _, y, _ in PackedRows(tokens, length=256).dataset(rows).as_numpy_iterator())
        rates[rows] = count / (time.perf_counter() - began)
    return {"rates": rates}


def repeated(data: str) -> Iterator[dict[str, str]]:
    """The pairs without end. A word that occurs once gets a new ending each time, so the vocabulary keeps growing."""
    pairs = [{"en": pair.source, "fr": pair.target} for pair in gemma_keras.read_pairs(data)]
    split = [{language: re.split(r"(\W+)", side) for language, side in pair.items()} for pair in pairs]
    counts = collections.Counter(word for pair in split for side in pair.values() for word in side if word.isalpha())

    def varied(words: list[str], number: int) -> str:
        ending = string.ascii_lowercase[number % 26] + string.ascii_lowercase[number // 26 % 26]
        return "".join(word + ending if counts[word] == 1 else word for word in words) + f" {number}"

    for number in itertools.count():
        for pair in split:
            yield {language: varied(words, number) for language, words in pair.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a KerasHub preset folder")
    parser.add_argument("--data", required=True, help="pairs, which are varied and repeated to make up the sizes")
    parser.add_argument("--sizes", default="130000,1300000")
    parser.add_argument("--baseline_pairs", type=int, default=4000)
    parser.add_argument("--rounds", type=int, default=3, help="all is run this often, and the medians are given")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        sizes = [int(size) for size in options.sizes.split(",")]
        data = Path(folder, "pairs.jsonl")
        with data.open("w") as file:
            for sides in itertools.islice(repeated(options.data), max(sizes)):
                file.write(json.dumps({"translation": sides}, ensure_ascii=False) + "\n")
        command = (sys.executable, "preprocess.py", f"--model={options.model}", f"--data={data}")
        baseline = {"model": options.model, "data": str(data), "count": options.baseline_pairs}
        plain, runs = [], collections.defaultdict(list)
        for _ in range(options.rounds):
            plain.append(harness.call("preprocessing.per_example", **baseline)["seconds"])
            for size in (_FEW, *sizes):
                runs[size].append(harness.run(*command, f"--max_pairs={size}", f"--output_dir={folder}/{size}"))
        fed = harness.call("preprocessing.pipeline", model=options.model, data=f"{folder}/{sizes[0]}")["rates"]
    seconds = {size: statistics.median(run["wall_seconds"] for run in results) for size, results in runs.items()}
    plain_rate = options.baseline_pairs / statistics.median(plain)
    start_up = seconds[_FEW]
    rows = []
    for size in sizes:
        rate = size / (seconds[size] - start_up)
        peak = max(run["peak_gib"] for run in runs[size])
        rows.append(
            [f"{size:,}", f"{seconds[size]:.1f}", f"{rate:,.0f}", f"{rate / plain_rate:.1f}x", f"{peak:.2f} GiB"]
        )
    harness.table(["pairs", "seconds", "pairs/s after start-up", "against per-example", "peak memory"], *rows)
    print(f"\nStart-up takes {start_up:.1f} s. The per-example map does {plain_rate:,.0f} pairs/s after its own.")
    for batch, rate in fed.items():
        print(f"The input pipeline feeds {rate / 1e6:.1f} million tokens/s in batches of {batch} rows.")


if __name__ == "__main__":
    main()
