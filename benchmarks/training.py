"""Training speed and memory: ours beside stock KerasHub and transformers + PEFT, in one run.

LoRA of rank 8 on query and value, pairs of at most 128 tokens, about 1,000 row tokens an update, and the first
update, which compiles, left out. With --model and --data, ours is `train.py` itself. With --shape instead, every
contestant gets random weights and random tokens in NumPy batches, which needs no download and no TensorFlow.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import harness
from benchmarks.shapes import SHAPES

# These are ours with one more flag.
VARIANTS = {"bfloat16": "--dtype=bfloat16", "trimmed": "--trim_vocabulary"}
NAMES = {"ours": "gemma-keras", "stock": "stock KerasHub", "peft": "transformers + PEFT"} | VARIANTS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a KerasHub preset folder")
    parser.add_argument("--hf_model", help="the same model as a Hugging Face folder")
    parser.add_argument("--data", help="OPUS Books pairs, in any format")
    parser.add_argument("--shape", choices=SHAPES, help="random weights of this shape, in place of those three")
    parser.add_argument("--dtype", help="default: our own choice for train.py, and float32 for all others")
    parser.add_argument("--rows", type=int, default=4, help="rows of 256 tokens in an update")
    parser.add_argument("--steps", type=int, default=8, help="updates that are timed")
    parser.add_argument("--contestants", help=f"of {','.join(NAMES)}; default: all that apply")
    parser.add_argument("--rounds", type=int, default=3, help="how often each contestant runs; times are medians")
    parser.add_argument("--peers_python", default=harness.PEERS_PYTHON)
    parser.add_argument("flags", nargs="*", help="after --: more flags for train.py")
    options = parser.parse_args()
    if not options.shape and not (options.model and options.data):
        parser.error("pass --shape, or --model and --data")

    with tempfile.TemporaryDirectory() as folder:
        common = {"folder": folder, "rows": options.rows, "steps": options.steps + 1}
        work = harness.call("workload.write", model=options.model, data=options.data, shape=options.shape, **common)
        usual = [name for name in NAMES if not (options.shape and name in VARIANTS)]
        names = options.contestants.split(",") if options.contestants else usual
        runs: dict[str, list[dict]] = {name: [] for name in ("limit", *names)}
        for turn, name in itertools.product(range(options.rounds), runs):
            log = Path(folder, f"{name}-{turn}", "metrics.jsonl")
            log.parent.mkdir()
            result = harness.run(*_command(name, options, log, common))
            runs[name].append(_after_the_first(result, harness.steps_in(log)))

    limits = runs.pop("limit")
    rates = {name: [run["target_tokens"] / run["seconds"] for run in runs[name]] for name in runs}
    medians = {name: statistics.median(rates[name]) for name in runs}
    rows = []
    for name, results in runs.items():
        memory = f"{max(run['peak_gib'] for run in results):.2f} GiB"
        if results[0].get("device_gib"):
            memory += f", {results[0]['device_gib']:.2f} on the device"
        spread = f"{min(rates[name]):,.1f} to {max(rates[name]):,.1f}"
        ratio = medians.get("ours", float("nan")) / medians[name]
        rows.append([NAMES[name], f"{medians[name]:,.1f}", spread, f"{ratio:.2f}x", memory])
    harness.table([limits[0]["device"], "target tokens/s", "range", "ours is", "peak memory"], *rows)
    if "ours" in runs:
        useful = sum(work["useful_flops"][1:]) / statistics.median(run["seconds"] for run in runs["ours"])
        mean = limits[0]["flops_a_step"] * options.steps / statistics.median(run["seconds"] for run in limits)
        best = max(run["best"] for run in limits)
        print(
            f"\nOurs does {useful / 1e9:,.0f} useful GFLOP/s: {useful / mean:.0%} of the matrix product's mean rate "
            f"({mean / 1e9:,.0f}), and {useful / best:.0%} of its best ({best / 1e9:,.0f})."
        )
    if "bfloat16" in runs:
        print(f"The trial of the dtypes gives bfloat16 {harness.call('jax_contestants.trial_gain')['gain']:.2f}x.")


def _command(name: str, options: argparse.Namespace, log: Path, common: dict) -> list[str]:
    dtype = options.dtype or "float32"
    if name == "limit":
        return harness.command("jax_contestants.matrix_product", dtype=dtype, steps=common["steps"], log=str(log))
    common = common | {"shape": options.shape, "dtype": dtype, "log": str(log)}
    if name == "peft":
        return harness.command("torch_contestants.peft", python=options.peers_python, model=options.hf_model, **common)
    if name == "stock":
        return harness.command("jax_contestants.stock", model=options.model, **common)
    if options.shape:
        return harness.command("jax_contestants.ours", **common)
    flags = list(options.flags)
    if options.dtype:
        flags.append(f"--dtype={options.dtype}")
    if name in VARIANTS:
        flags.append(VARIANTS[name])
    return [
        *(sys.executable, "train.py", f"--model={options.model}", f"--data={common['folder']}/pairs.jsonl"),
        *(f"--output_dir={log.parent}", f"--batch_size={options.rows}"),
        *(f"--steps={common['steps']}", "--validation_fraction=0", "--lora_rank=8", "--lora_targets=query,value"),
        *flags,
    ]


def _after_the_first(result: dict, steps: list[dict]) -> dict:
    return result | {key: sum(step.get(key, 0) for step in steps[1:]) for key in ("seconds", "target_tokens")}


if __name__ == "__main__":
    main()
