"""Everything that there is to measure on an accelerator, on random weights, with no TensorFlow and no download.

It prints the tables for docs/benchmarks.md as it goes. A contestant that fails, or for which no time is left, is
reported, and the rest go on.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks import harness, shapes

_LONGEST_SECONDS = 150


class Bench:
    def __init__(self, options: argparse.Namespace, folder: str) -> None:
        self.options = options
        self.folder = folder
        self._deadline = time.monotonic() + options.seconds

    def call(self, function: str, **arguments: Any) -> dict[str, Any] | None:
        seconds = min(self._deadline - time.monotonic(), _LONGEST_SECONDS)
        python = self.options.peers_python if function.startswith("torch") else sys.executable
        try:
            if seconds < 1:
                sys.exit("No time is left.")
            return harness.run("timeout", int(seconds), *harness.command(function, python=python, **arguments))
        except SystemExit as failure:
            print(f"{function} failed or ran out of time: {str(failure).strip()[-600:]}", file=sys.stderr)
            return None

    def train(self, shape: str, function: str, **arguments: Any) -> dict[str, Any] | None:
        """The contestant's result, with its medians over the steps after the first two."""
        options = self.options
        log = Path(tempfile.mkdtemp(dir=self.folder), "steps.jsonl")
        common = {"folder": f"{self.folder}/{shape}", "rows": options.rows, "steps": options.steps, "shape": shape}
        result = self.call(function, dtype=options.dtype, log=str(log), lora="accelerator", **common, **arguments)
        if not result:
            return None
        steps = harness.steps_in(log)[2:]
        rate = statistics.median(step["target_tokens"] / step["seconds"] for step in steps)
        return result | {"rate": rate, "seconds": statistics.median(step["seconds"] for step in steps)}

    def ours(self, shape: str, limit: dict[str, Any] | None) -> float | None:
        """Prints our rate, our memory beside the plan's, and the profile. Returns the rate."""
        options, folder = self.options, f"{self.folder}/{shape}"
        os.mkdir(folder)
        work = self.call(
            "workload.write", model=None, data=None, shape=shape, folder=folder, rows=options.rows, steps=options.steps
        )
        if not work or not (ours := self.train(shape, "jax_contestants.ours", profile=True)):
            return None
        useful = statistics.median(work["useful_flops"]) / ours["seconds"]
        share = f", {useful / limit['best']:.0%} of the matrix product's best rate" if limit else ""
        print(f"\n{shape}: {ours['rate']:,.0f} target tokens/s, {useful / 1e12:,.3g} useful TFLOP/s{share}.")
        peak = f"{ours['device_gib']:.2f} GiB" if ours["device_gib"] else "not reported"
        print(f"plan says {ours['planned_gib']:.2f} GiB, and the device's peak was {peak}.\n")
        harness.table(["kernel", "share"], *([name, f"{part:.0%}"] for name, part in ours["kernels"]))
        return ours["rate"]

    def rivals(self, shape: str, ours: float | None) -> None:
        print()
        harness.table([shape, "target tokens/s", "ours is"])
        for name, function, arguments in (
            ("PEFT with Liger", "torch_contestants.peft", {"liger": True}),
            ("transformers + PEFT", "torch_contestants.peft", {}),
            ("stock KerasHub", "jax_contestants.stock", {}),
        ):
            result = self.train(shape, function, model=None, **arguments)
            cells = (
                f"{result['rate']:,.0f} | {(ours or float('nan')) / result['rate']:.2f}x" if result else "not run | "
            )
            print(f"| {name} | {cells} |", flush=True)

    def decoding(self, shape: str) -> None:
        common = {"folder": self.folder, "model": None, "shape": shape}
        count = self.options.sentences
        self.call("prompts.write_random", folder=self.folder, shape=shape, count=count)
        ours = self.call("jax_contestants.our_decoding", dtype=self.options.dtype, **common)
        theirs = self.call(
            "torch_contestants.transformers_decoding", dtype=self.options.dtype, batch_size=count, **common
        )
        first, second = (f"{each['jobs'][0]['times'][0]:.2f} s" if each else "not run" for each in (ours, theirs))
        print(f"\nGreedy decoding of {count} sentences at {shape}: ours {first}, transformers {second}.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=shapes.SHAPES, default=["gemma3_270m", "gemma_2b"])
    parser.add_argument("--dtype", default="bfloat16", help="on a T4, the product's default is float32")
    parser.add_argument("--rows", type=int, default=32, help="rows of 256 tokens in an update")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--sentences", type=int, default=256)
    parser.add_argument("--seconds", type=int, default=470, help="the time for it all")
    parser.add_argument(
        "--peers_python", default=harness.PEERS_PYTHON if Path(harness.PEERS_PYTHON).exists() else sys.executable
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{folder}/compiled")
        bench = Bench(options, folder)
        if limit := bench.call("jax_contestants.matrix_product", dtype=options.dtype):
            print(f"{limit['device']}: the matrix product runs at {limit['best'] / 1e12:,.3g} TFLOP/s.")
        if errors := bench.call("jax_contestants.parity", dtype=options.dtype):
            loss, gradient = errors["loss_error"], errors["gradient_error"]
            print(
                f"Against stock KerasHub in float32, the loss is off by {loss:.1e} and the gradient by {gradient:.1e}."
            )
        rates = {shape: bench.ours(shape, limit) for shape in options.shapes}
        bench.decoding(options.shapes[0])
        for shape in options.shapes:
            bench.rivals(shape, rates[shape])


if __name__ == "__main__":
    main()
