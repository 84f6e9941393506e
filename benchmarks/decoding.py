"""Decoding: ours beside other libraries, on a run's weights and prompts. Loading and compiling are left out."""

import argparse
import statistics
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


def _command(name: str, options: argparse.Namespace, folder: str) -> list[str]:
    def exported(form: str, *flags: str) -> str:
        output = Path(folder, form)
        if not output.exists():
            export = f"--model={options.model}", f"--format={form}", f"--output={output}", *flags
            harness.run(sys.executable, "-m", "gemma_keras", "export", *export)
        return str(output)

    def command(function: str, **arguments: Any) -> list[str]:
        return harness.command(function, folder=folder, **arguments)

    if name in ("float32", "int8", "constrained"):
        ways = {"int8": name == "int8", "constrained": name == "constrained"}
        return command("jax_contestants.our_decoding", model=options.model, shape=None, dtype="float32", **ways)
    size = options.batch_size
    if name == "keras_hub":
        return command("jax_contestants.stock_decoding", model=exported("keras"), dtype="float32", batch_size=size)
    if name == "llama.cpp_q8_0":
        model = f"{exported('gguf', '--precision=q8_0')}/model.gguf"
        return command("llama_contestant.decoding", server=options.llama_server, model=model, batch_size=size)
    common = {"python": options.peers_python, "model": exported("hf"), "batch_size": size}
    if name == "transformers":
        return command("torch_contestants.transformers_decoding", shape=None, dtype="float32", **common)
    return command("torch_contestants.ctranslate2_decoding", dtype=name.removeprefix("ctranslate2_"), **common)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a run folder")
    parser.add_argument("--data", required=True, help="pairs")
    parser.add_argument(
        "--loads",
        nargs="+",
        default=["greedy:128", "beam:32", "greedy:10:alone", "beam:10:alone"],
        help="SEARCH:SENTENCES, with :alone for one sentence at a time",
    )
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS + OTHERS, default=CONTESTANTS)
    parser.add_argument("--rounds", type=int, default=3, help="how often each is timed; times are medians")
    parser.add_argument("--batch_size", type=int, default=64, help="sentences in a batch, for the others")
    parser.add_argument("--peers_python", default=harness.PEERS_PYTHON)
    parser.add_argument("--llama_server", default=".venv-llama/bin/llama-server")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        work = {"model": options.model, "data": options.data, "loads": options.loads, "turns": options.rounds}
        harness.call("prompts.write", folder=folder, **work)
        results = harness.in_turns(*(_command(name, options, folder) for name in options.contestants))
        jobs = prompts.jobs_in(folder)

    tokenizer = sentencepiece.SentencePieceProcessor(model_file=f"{options.model}/tokenizer.model")
    rows = []
    for index, (load, job) in enumerate(zip(options.loads, jobs, strict=True)):
        named = zip(options.contestants, (each["jobs"][index] for each in results), strict=True)
        done = {name: result for name, result in named if result}
        first = next(iter(done.values()))
        for name, result in done.items():
            same = sum(own == theirs for own, theirs in zip(first["outputs"], result["outputs"], strict=True))
            chrf = sacrebleu.corpus_chrf(tokenizer.decode(result["outputs"]), [job.references]).score
            times = result["times"]
            seconds = f"{statistics.median(times):.1f}", f"{min(times):.1f} to {max(times):.1f}"
            rows.append([load, name, *seconds, f"{chrf:.2f}", f"{same} of {len(job.caps)}"])
    harness.table(["load", "", "seconds", "range", "chrF", "same text as the first"], *rows)


if __name__ == "__main__":
    main()
