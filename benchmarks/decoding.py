"""Decoding: ours beside other libraries, on a run's weights and prompts. Loading and compiling are left out."""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import sacrebleu
import sentencepiece

from benchmarks import harness, prompts

CONTESTANTS = ("float32", "int8", "ctranslate2_float32", "ctranslate2_int8", "llama.cpp_q8_0")
# `constrained` is ours with the programs that a batch gets when one of its requests has constraints.
OTHERS = ("constrained", "transformers", "keras_hub")


def _results(name: str, options: argparse.Namespace, folder: str) -> list[Any]:
    def exported(form: str, *flags: str) -> str:
        output = Path(folder, form)
        if not output.exists():
            export = f"--model={options.model}", f"--format={form}", f"--output={output}", *flags
            harness.run(sys.executable, "-m", "gemma_keras", "export", *export)
        return str(output)

    def call(function: str, **arguments: Any) -> list[Any]:
        return harness.call(function, folder=folder, **arguments)["jobs"]

    if name in ("float32", "int8", "constrained"):
        ways = {"int8": name == "int8", "constrained": name == "constrained"}
        return call("jax_contestants.our_decoding", model=options.model, shape=None, dtype="float32", **ways)
    size = options.batch_size
    if name == "keras_hub":
        return call("jax_contestants.stock_decoding", model=exported("keras"), dtype="float32", batch_size=size)
    if name == "llama.cpp_q8_0":
        model = f"{exported('gguf', '--precision=q8_0')}/model.gguf"
        return call("llama_contestant.decoding", server=options.llama_server, model=model, batch_size=size)
    common = {"python": options.peers_python, "model": exported("hf"), "batch_size": size}
    if name == "transformers":
        return call("torch_contestants.transformers_decoding", shape=None, dtype="float32", **common)
    return call("torch_contestants.ctranslate2_decoding", dtype=name.removeprefix("ctranslate2_"), **common)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a run folder")
    parser.add_argument("--data", required=True, help="pairs")
    parser.add_argument(
        "--loads",
        nargs="+",
        default=["greedy:300", "beam:64", "greedy:20:alone", "beam:20:alone"],
        help="SEARCH:SENTENCES, with :alone for one sentence at a time",
    )
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS + OTHERS, default=CONTESTANTS)
    parser.add_argument("--batch_size", type=int, default=64, help="sentences in a batch, for the others")
    parser.add_argument("--peers_python", default=harness.PEERS_PYTHON)
    parser.add_argument("--llama_server", default=".venv-llama/bin/llama-server")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        harness.call("prompts.write", folder=folder, model=options.model, data=options.data, loads=options.loads)
        results = {name: _results(name, options, folder) for name in options.contestants}
        jobs = prompts.jobs_in(folder)

    tokenizer = sentencepiece.SentencePieceProcessor(model_file=f"{options.model}/tokenizer.model")
    rows = []
    for index, (load, job) in enumerate(zip(options.loads, jobs, strict=True)):
        done = {name: each[index] for name, each in results.items() if each[index]}
        first = next(iter(done.values()))
        for name, result in done.items():
            same = sum(own == theirs for own, theirs in zip(first["outputs"], result["outputs"], strict=True))
            chrf = sacrebleu.corpus_chrf(tokenizer.decode(result["outputs"]), [job.references]).score
            rows.append([load, name, f"{result['seconds']:.1f}", f"{chrf:.2f}", f"{same} of {len(job.caps)}"])
    harness.table(["load", "", "seconds", "chrF", "same text as the first"], *rows)


if __name__ == "__main__":
    main()
