"""What is not arithmetic: compiling the training step, the loop between steps, and starting to translate."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

from benchmarks import harness, shapes, workload


def compile_step(*, depth: int, lora: str) -> dict[str, Any]:
    """Seconds to trace and to compile the step on 4 rows, for so many blocks of Gemma 3 270M's shape."""
    from benchmarks import jax_contestants
    from gemma_keras.training import memory

    shapes.SHAPES["gemma3_270m"]["config"]["num_layers"] = depth
    model = jax_contestants.our_model("gemma3_270m", "float32", lora=lora)
    step, arguments = memory.abstract_step(model, 4, workload.ROW)
    began = time.perf_counter()
    lowered = step.lower(*arguments)
    traced = time.perf_counter()
    lowered.compile()
    return {"tracing": traced - began, "compiling": time.perf_counter() - traced}


def loop(*, steps: int, rounds: int) -> dict[str, Any]:
    """Milliseconds a step of `tiny` on one short row: with no loop around it, and in `fit` both ways."""
    import jax
    import keras

    import gemma_keras
    from gemma_keras.corpus.demo import demo_pairs
    from gemma_keras.training.optimizers import Span
    from gemma_keras.training.updates import Updates

    class Reader(Updates):
        def on_update(self, record: dict[str, float]) -> None:
            pass

    class Waiter(keras.callbacks.Callback):
        """With a callback that is not ours, `fit` reads each step's logs at once."""

        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            pass

    pairs = demo_pairs(200, 0)
    model = gemma_keras.load("tiny", vocabulary_from=pairs)
    model.compile()
    batches = model.dataset(pairs, batch_size=1, max_seq_len=32, steps=steps)
    model.fit(batches, verbose=0)
    update, batch = model.jit_update(None), jax.device_put(next(batches.as_numpy_iterator()))

    span = Span()

    def bare() -> None:
        groups = model.trainable_variables, model.optimizer.variables, model.metrics_variables
        state = tuple([jax.numpy.copy(variable.value) for variable in group] for group in groups)
        frozen = [variable.value for variable in model.non_trainable_variables]
        for _ in range(steps):
            _, state = update(state, frozen, batch, span)
        jax.block_until_ready(state)

    ways = {
        "the compiled step alone": bare,
        "`fit`, with logs read a step behind": lambda: model.fit(batches, callbacks=[Reader()], verbose=0),
        "`fit`, with logs read at once": lambda: model.fit(batches, callbacks=[Reader(), Waiter()], verbose=0),
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    for name, way in [*ways.items()] * rounds:
        began = time.perf_counter()
        way()
        times[name].append((time.perf_counter() - began) / steps * 1000)
    return {"milliseconds": {name: statistics.median(each) for name, each in times.items()}}


def _seconds_to_first_line(arguments: list[str], cache: str) -> float:
    environment = os.environ | {"KERAS_BACKEND": "jax", "GEMMA_KERAS_CACHE": cache}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], env=environment, text=True, **pipes) as process:
        process.stdin.write("I like your dog very much.\n")
        process.stdin.close()
        if not process.stdout.readline():
            sys.exit(f"{process.args} printed nothing.")
        return time.perf_counter() - began


def _starting(model: str, rounds: int) -> None:
    translating = ["-m", "gemma_keras", "translate", f"--model={model}"]
    importing = ["-c", "import keras, jax; print(flush=True)"]
    with tempfile.TemporaryDirectory() as cache:
        cold = _seconds_to_first_line(translating, cache)
        times = [[_seconds_to_first_line(each, cache) for each in (translating, importing)] for _ in range(rounds)]
    warm, imported = map(statistics.median, zip(*times, strict=True))
    rows = {"importing Keras and JAX": imported, "the first line": warm, "the same with no compile cache": cold}
    harness.table(
        ["", "seconds", "times the import"], *([k, f"{v:.1f}", f"{v / imported:.1f}"] for k, v in rows.items())
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["compiling", "loop", "starting"])
    parser.add_argument("--model", help="a run folder, for starting")
    parser.add_argument("--rounds", type=int, default=3, help="how often each is timed; times are medians")
    options = parser.parse_args()
    if options.what == "starting":
        _starting(options.model, options.rounds)
        return
    if options.what == "loop":
        times = harness.call("overheads.loop", steps=500, rounds=options.rounds)["milliseconds"]
        harness.table(["", "ms a step"], *([name, f"{each:.2f}"] for name, each in times.items()))
        return
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    runs: dict[tuple[str, int], list[dict]] = {(lora, depth): [] for lora in shapes.ADAPTERS for depth in (18, 62)}
    for lora, depth in [*runs] * options.rounds:
        runs[lora, depth].append(harness.call("overheads.compile_step", depth=depth, lora=lora))
    rows = []
    for (lora, depth), results in runs.items():
        medians = (statistics.median(result[key] for result in results) for key in ("tracing", "compiling"))
        rows.append([",".join(shapes.ADAPTERS[lora][1]), depth, *(f"{seconds:.1f} s" for seconds in medians)])
    harness.table(["adapters", "blocks", "tracing", "compiling"], *rows)


if __name__ == "__main__":
    main()
