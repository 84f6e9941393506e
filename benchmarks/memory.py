"""Memory, on random weights: `plan` against a real step, what int8 saves, and `plan` for the large models."""

import argparse
import ctypes
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import harness, shapes


def planned_and_held(*, shape: str, rank: int, remat: bool) -> dict[str, Any]:
    """What the process gains by loading the model and by running a step, beside the plan's total."""
    import jax
    import numpy as np

    from benchmarks import workload
    from gemma_keras.config import LORA_TARGETS, PromptConfig
    from gemma_keras.model.lora import Lora
    from gemma_keras.model.network import Network
    from gemma_keras.training import memory
    from gemma_keras.training.optimizers import Span
    from gemma_keras.training.trainer import Trainer

    def resident(key: str = "VmRSS") -> int:
        ctypes.CDLL(None).malloc_trim(0)
        return 1024 * int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    def build() -> Trainer:
        model = Trainer(Network(stored, stored.template_for(PromptConfig()), lora=lora, remat=remat))
        model.compile()
        return model

    stored = shapes.random_model(shape)
    lora = Lora(rank=rank, alpha=rank, targets=LORA_TARGETS) if rank else Lora()
    weightless, model = build(), build()
    step = memory.compile_step(weightless, 4, 256)
    planned = memory.DeviceMemory.of(weightless, step).total
    _, [x] = workload.random_batches(model.network.vocab_size, 4, 1)
    data = x, x.pop("labels").astype(np.int32), x.pop("weights").astype(np.float32)
    before = resident()
    model.network.load()
    model.optimizer.build(model.trainable_variables)
    groups = (model.trainable_variables, model.optimizer.variables, model.metrics_variables)
    changing = jax.block_until_ready(tuple([variable.value for variable in group] for group in groups))
    resident()
    Path("/proc/self/clear_refs").write_text("5")  # The peak counts from here.
    frozen = [variable.value for variable in model.non_trainable_variables]
    jax.block_until_ready(step(changing, frozen, data, Span()))
    return {"planned": planned / 2**30, "held": (resident("VmHWM") - before) / 2**30}


def _accuracy() -> None:
    rows = []
    for name, rank, remat in (("LoRA", 16, False), ("LoRA with `--remat`", 16, True), ("every weight", 0, False)):
        result = harness.call("memory.planned_and_held", shape="gemma3_270m", rank=rank, remat=remat)
        planned, held = result["planned"], result["held"]
        rows.append([name, f"{planned:.2f} GiB", f"{held:.2f} GiB", f"{planned / held - 1:+.0%}"])
    harness.table(["Gemma 3 270M", "planned", "held", "error"], *rows)


def _int8(shape: str) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        common = {"folder": folder, "rows": 1, "steps": 2, "shape": shape}
        harness.call("workload.write", model=None, data=None, **common)
        for quantize in (None, "int8"):
            log = Path(folder, f"{quantize}.jsonl")
            result = harness.call("jax_contestants.ours", dtype="float32", quantize=quantize, log=str(log), **common)
            seconds = harness.steps_in(log)[1]["seconds"]
            rows.append([quantize or "float32", f"{result['peak_gib']:.1f} GiB", f"{seconds:.0f} s"])
    harness.table([shape, "peak memory", "an update of 256 tokens"], *rows)


def _large() -> None:
    rows = []
    for shape in ("gemma_2b", "gemma2_9b", "gemma2_27b"):
        with tempfile.TemporaryDirectory() as folder:
            harness.call("shapes.write_weightless_preset", shape=shape, folder=folder)
            rows.append([shape, *(_plan(folder, mesh) for mesh in ("1,1", "1,8", "8,8"))])
    harness.table(["weights + optimizer + activations, GiB", "1 device", "8 devices", "64 devices"], *rows)


def _plan(model: str, mesh: str) -> str:
    flags = (f"--mesh={mesh}", "--shard_weights", "--dtype=bfloat16", "--remat", "--batch_size=8")
    command = (sys.executable, "-m", "gemma_keras", "plan", f"--model={model}", *flags)
    *parts, total = map(float, re.findall(r"([\d.]+) GiB", subprocess.check_output(command, text=True)))
    return f"{' + '.join(f'{part:.2f}' for part in parts)} = {total:.1f}"


def main() -> None:
    tables = {"accuracy": _accuracy, "int8": lambda: _int8(options.shape), "large": _large}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--shape", choices=shapes.SHAPES, default="gemma_2b", help="for int8")
    options = parser.parse_args()
    tables[options.table]()


if __name__ == "__main__":
    main()
