"""Scores and translating times for a run and its base, and for the same run with a trimmed vocabulary."""

import argparse
import math
import time

import sacrebleu

import gemma_keras
from benchmarks import harness
from gemma_keras import runs
from gemma_keras.config import DecodeConfig, DeviceConfig, ModelConfig, PromptConfig
from gemma_keras.formats import loading
from gemma_keras.inference.translation import Pipeline
from gemma_keras.model.loaded import LoadedModel


def _row(name: str, model: LoadedModel, pairs: list[gemma_keras.Pair], decoding: str = "greedy") -> None:
    began = time.perf_counter()
    results = Pipeline(model, DecodeConfig(decoding=decoding)).translate(pairs)
    seconds = time.perf_counter() - began
    texts, references = [result.text for result in results], [[pair.target for pair in pairs]]
    chrf, bleu = (score(texts, references).score for score in (sacrebleu.corpus_chrf, sacrebleu.corpus_bleu))
    print(f"| {name} | {chrf:.1f} | {bleu:.1f} | {seconds:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", required=True, help="a LoRA run")
    parser.add_argument("--trimmed_run", required=True, help="the same with --trim_vocabulary")
    parser.add_argument("--data", required=True)
    parser.add_argument("--other_data", required=True, help="pairs of another domain")
    parser.add_argument("--other_pairs", type=int, default=60)
    options = parser.parse_args()

    pairs = gemma_keras.read_pairs(options.data)
    others = gemma_keras.read_pairs(options.other_data, max_pairs=options.other_pairs)
    folders = {"tuned": options.run, "trimmed": options.trimmed_run}
    models = {
        name: loading.load(ModelConfig(model=folder), PromptConfig(), DeviceConfig())
        for name, folder in folders.items()
    }
    network = models["tuned"].network
    base = {"network": network, "adapters": False, "tuned": False}
    harness.table(["", "chrF", "BLEU", "seconds"])
    _row("base", LoadedModel(**base), pairs)
    _row("base, 5 examples", LoadedModel(**base, examples=runs.Run(options.run).record().examples[:5]), pairs)
    for name, model in models.items():
        _row(f"{name}, greedy", model, pairs)
    for decoding in ("beam", "mbr"):
        _row(f"tuned, {decoding}", models["tuned"], pairs, decoding=decoding)
    for name, model in models.items():
        _row(f"{name}, other domain", model, others)
    for name, model in models.items():
        steps, stored = runs.Run(folders[name]).metrics()[1:], model.network.stored
        rate = sum(step["target_tokens"] for step in steps) / sum(step["seconds"] for step in steps)
        size = sum(map(math.prod, stored.shapes.values()))
        print(f"{name}: {stored.vocabulary.size:,} tokens, {size:,} weights, trained at {rate:.0f} target tokens/s")


if __name__ == "__main__":
    main()
