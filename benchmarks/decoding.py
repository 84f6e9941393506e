"""Decoding: ours beside other libraries, on the same weights and prompts. Loading and compiling are left out.

With --model, a run is exported for the others. With --shape, the weights and prompts are random, the outputs run to
their caps, and neither TensorFlow nor a download is needed.
"""

import argparse
import sys
import tempfile
from typing import Any

from benchmarks import harness, prompts, shapes

# Each rival's function, and the format that it reads.
RIVALS = {
    "ctranslate2": ("torch_contestants.ctranslate2_decoding", "hf"),
    "transformers": ("torch_contestants.transformers_decoding", "hf"),
    "keras_hub": ("jax_contestants.stock_decoding", "keras"),
}
# Ours again, with the programs that a batch gets when one of its requests has constraints.
CONSTRAINED = "constrained"


def _rival(name: str, options: argparse.Namespace, folder: str) -> list[Any]:
    if name == CONSTRAINED:
        common = {"folder": folder, "model": options.model, "shape": options.shape, "dtype": options.dtype}
        return harness.call("jax_contestants.our_decoding", constrained=True, **common)["jobs"]
    function, form = RIVALS[name]
    arguments = {"folder": folder, "model": f"{folder}/{name}_model", "dtype": options.dtype}
    if options.model:
        export = f"--model={options.model}", f"--format={form}", f"--output={arguments['model']}"
        harness.run(sys.executable, "-m", "gemma_keras", "export", *export)
    if name == "transformers":
        arguments["shape"] = options.shape
    python = options.peers_python if form == "hf" else sys.executable
    return harness.call(function, python=python, batch_size=options.batch_size, **arguments)["jobs"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    model = parser.add_mutually_exclusive_group(required=True)
    model.add_argument("--model", help="a run folder")
    model.add_argument("--shape", choices=shapes.SHAPES)
    parser.add_argument("--data", nargs="+", default=[], help="sets of pairs, for --model")
    parser.add_argument("--sentences", type=int, nargs="+", default=[300], help="how many to take of each set")
    parser.add_argument("--beams", type=int, nargs="+", default=[1, 4], help="1 is greedy")
    parser.add_argument(
        "--against", nargs="*", choices=[*RIVALS, CONSTRAINED], help="default: ctranslate2, or transformers for --shape"
    )
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--batch_size", type=int, default=64, help="sentences in a batch, for the others")
    parser.add_argument("--peers_python", default=harness.PEERS_PYTHON)
    options = parser.parse_args()
    if options.model and len(options.data) != len(options.sentences):
        parser.error("--model needs --data, and a number in --sentences for each set.")
    against = ["transformers" if options.shape else "ctranslate2"] if options.against is None else options.against
    if options.shape and set(against) - {"transformers", CONSTRAINED}:
        parser.error("Only transformers runs on random weights.")

    with tempfile.TemporaryDirectory() as folder:
        common = {"folder": folder, "model": options.model, "shape": options.shape}
        sets = list(zip(options.data or options.sentences, options.sentences, strict=True))
        harness.call("prompts.write", sets=sets, beams=options.beams, **common)
        results = {"gemma-keras": harness.call("jax_contestants.our_decoding", dtype=options.dtype, **common)["jobs"]}
        results |= {name: _rival(name, options, folder) for name in against}
        jobs = prompts.jobs_in(folder)

    rows = []
    for index, job in enumerate(jobs):
        ours = results["gemma-keras"][index]
        for name, result in ((name, each[index]) for name, each in results.items() if each[index]):
            row = [job.name, job.beams, name, f"{sum(map(len, result['outputs'])):,}", f"{result['seconds']:.1f}"]
            same = sum(own == theirs for own, theirs in zip(ours["outputs"], result["outputs"], strict=True))
            ratio = f"{result['seconds'] / ours['seconds']:.2f}x"
            same_text = "" if options.shape else f"{same} of {len(job.caps)}"
            rows.append([*row, "", ""] if result is ours else [*row, ratio, same_text])
    harness.table(["set", "beams", "", "new tokens", "seconds", "ours is", "same text"], *rows)


if __name__ == "__main__":
    main()
