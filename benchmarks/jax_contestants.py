"""The contestants that run on JAX: ours, and stock KerasHub."""

import collections
import functools
import itertools
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks import harness, prompts, shapes, workload

_STOCK_LAYERS = {"query": "query", "key": "key", "value": "value", "output": "attention_output"}
_STOCK_LAYERS |= {"gate": "ffw_gating", "up": "ffw_gating_2", "down": "ffw_linear"}
_WAITING = re.compile("ThunkExecutor|SlinkyThreadPool|end: ")  # Events of the CPU runtime that are no kernels.


def matrix_product(*, dtype: str, steps: int = 2, log: str | None = None) -> dict[str, Any]:
    """XLA's product of two square matrices, ten a step: the operations of a step, and the best single rate."""
    from gemma_keras.model import kernels

    size = 2048 if jax.default_backend() == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size), dtype)
    times = []
    product = jax.jit(functools.partial(kernels.for_backend().product, "ab,bc->ac"))
    for _ in range(steps):
        for _ in range(10):
            began = time.perf_counter()
            product(matrix, matrix).block_until_ready()
            times.append(time.perf_counter() - began)
        harness.note_step(log, seconds=sum(times[-10:]))
    device = f"{jax.devices()[0].device_kind}, {dtype}"
    return {"flops_a_step": 20 * size**3, "best": 2 * size**3 / min(times), "device": device}


def trial_gain() -> dict[str, Any]:
    from gemma_keras.model import dtype_trial

    return {"gain": dtype_trial.bfloat16_gain()}


def our_model(shape: str, dtype: str, *, lora: str = "cpu", quantize: str | None = None) -> Any:
    """Compiled, with no weights yet."""
    from gemma_keras.config import PromptConfig, TrainConfig
    from gemma_keras.model.lora import Lora
    from gemma_keras.model.network import Network
    from gemma_keras.training import optimizers
    from gemma_keras.training.trainer import Trainer

    stored = shapes.random_model(shape)
    rank, targets = shapes.ADAPTERS[lora]
    adapters = Lora(rank=rank, alpha=2 * rank, targets=targets)
    model = Trainer(Network(stored, stored.template_for(PromptConfig()), dtype=dtype, lora=adapters, quantize=quantize))
    model.compile(optimizers.Recipe.of(TrainConfig(), 1e-4))
    return model


def ours(
    *, folder: str, rows: int, steps: int, shape: str, dtype: str, log: str, profile: bool = False, **options: Any
) -> dict[str, Any]:
    """With `profile`, also what `plan` says of the step's memory, and the kernels that take the most time."""
    model = our_model(shape, dtype, **options)
    model.network.load()
    x = dict(np.load(Path(folder, "batches.npz")))
    labels, weights = x.pop("labels"), x.pop("weights").astype(np.float32)
    result = _timed_fit(model, labels, weights, x, rows, log)
    if profile:
        from gemma_keras.training import memory

        planned = memory.DeviceMemory.of(model, memory.compile_step(model, rows, workload.ROW))
        result["planned_gib"] = planned.total / 2**30
        with jax.profiler.trace(f"{folder}/profile"):
            model.train_on_batch(*jax.tree.map(lambda array: array[:rows], (x, labels, weights)))
        result["kernels"] = _top_kernels(max(Path(folder, "profile").rglob("*.xplane.pb")))
    return result


def _top_kernels(path: Path) -> list[tuple[str, float]]:
    """Each one's share of the time. Kernels whose names differ only in a last number count as one."""
    totals = collections.Counter[str]()
    for plane in jax.profiler.ProfileData.from_file(str(path)).planes:
        for line in (line for line in plane.lines if re.search("Stream|XLA Ops|XLAEigen", line.name)):
            for event in (event for event in line.events if not _WAITING.match(event.name)):
                totals[re.sub(r"[._]\d+$", "", event.name)[:80]] += event.duration_ns
    return [(name, nanoseconds / totals.total()) for name, nanoseconds in totals.most_common(8)]


def parity(*, dtype: str) -> dict[str, Any]:
    """Our packed loss and gradient in `dtype`, against stock KerasHub's on one pair a row in float32."""
    import keras
    import keras_hub

    from gemma_keras.config import PromptConfig
    from gemma_keras.model import families
    from gemma_keras.model.network import Network

    stored = shapes.random_model("toy")
    network = Network(stored, stored.template_for(PromptConfig()), dtype=dtype)
    network.load()
    _, [batch] = workload.random_batches(network.vocab_size, 4, 1)
    labels, weights = batch.pop("labels"), batch.pop("weights").astype(np.float32)
    task = keras_hub.models.Gemma3CausalLM(None, keras_hub.models.Gemma3Backbone(**stored.config["config"]))
    named = families.named_weights(task.backbone)
    ids, mask, plain_labels, plain_weights = workload.padded(
        workload.unpacked(batch, labels, weights), workload.LONGEST
    )

    def plain(values: dict[str, jax.Array]) -> jax.Array:
        with keras.StatelessScope([(named[name], value) for name, value in values.items()]):
            logits = task({"token_ids": jax.numpy.asarray(ids), "padding_mask": jax.numpy.asarray(mask, np.int32)})
        return (keras.ops.sparse_categorical_crossentropy(plain_labels, logits, from_logits=True) * plain_weights).sum()

    def flat(function: Callable[..., jax.Array]) -> tuple[float, np.ndarray]:
        loss, gradient = jax.jit(jax.value_and_grad(function))(network.values())
        return float(loss), np.concatenate([np.ravel(leaf).astype(np.float64) for leaf in jax.tree.leaves(gradient)])

    with jax.default_matmul_precision("highest"):
        wanted, wanted_gradient = flat(plain)
    loss, gradient = flat(lambda values: network.sums(values, batch, labels, weights)[0])
    error = np.linalg.norm(gradient - wanted_gradient) / np.linalg.norm(wanted_gradient)
    return {"loss_error": abs(loss / wanted - 1), "gradient_error": float(error)}


def stock(
    *, folder: str, rows: int, steps: int, shape: str | None, dtype: str, log: str, model: str | None, lora: str = "cpu"
) -> dict[str, Any]:
    """One pair a row, padded to 128, with KerasHub's own LoRA and loss."""
    import keras
    import keras_hub

    if shape:
        config = shapes.SHAPES[shape]
        backbone = getattr(keras_hub.models, config["class_name"])(**config["config"], dtype=dtype)
        task = getattr(keras_hub.models, config["class_name"].replace("Backbone", "CausalLM"))(
            backbone=backbone, preprocessor=None
        )
    else:
        task = keras_hub.models.CausalLM.from_preset(model, preprocessor=None, dtype=dtype)
    rank, targets = shapes.ADAPTERS[lora]
    task.backbone.enable_lora(rank, [_STOCK_LAYERS[target] for target in targets])
    task.compile(keras.optimizers.AdamW(1e-4), weighted_metrics=None)
    # Its time does not depend on the pairs, so it is credited with the mean pair's targets.
    examples = workload.examples(folder)
    batch_size = rows * workload.ROW // workload.LONGEST
    ids, mask, labels, weights = workload.padded(examples[: batch_size * steps], workload.LONGEST)
    mean = np.mean([len(tokens) - prompt for tokens, prompt in examples])
    x = {"token_ids": ids, "padding_mask": mask}
    return _timed_fit(task, labels, weights, x, batch_size, log, credit=float(mean * batch_size))


def _timed_fit(
    model: Any, labels: np.ndarray, weights: np.ndarray, x: dict, batch_size: int, log: str, credit: float = 0
) -> dict[str, Any]:
    import keras

    marks = [time.perf_counter()]

    class Clock(keras.callbacks.Callback):
        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            marks.append(time.perf_counter())
            targets = credit or float(weights[batch * batch_size :][:batch_size].sum())
            harness.note_step(log, seconds=marks[-1] - marks[-2], target_tokens=targets)

    model.fit(x, labels, sample_weight=weights, batch_size=batch_size, shuffle=False, callbacks=[Clock()], verbose=0)
    return {"device_gib": (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0) / 2**30}


def our_decoding(
    *, folder: str, model: str | None, shape: str | None, dtype: str, int8: bool = False, constrained: bool = False
) -> dict[str, Any]:
    from gemma_keras.cli import process
    from gemma_keras.config import DecodeConfig, ModelConfig, PromptConfig
    from gemma_keras.formats import loading
    from gemma_keras.inference.engine import Engine
    from gemma_keras.inference.requests import Constraints, Request
    from gemma_keras.inference.searches import SEARCHES
    from gemma_keras.model.network import Network

    process.set_up(compiles=True)
    if shape:
        stored = shapes.random_model(shape)
        network = Network(stored, stored.template_for(PromptConfig()), dtype=dtype, frozen=True)
        network.load()
    else:
        network = loading.load(ModelConfig(model=model, dtype=dtype), PromptConfig()).network

    def prepare(job: prompts.Job) -> Callable[[], list[list[int]]]:
        config = DecodeConfig(decoding="beam" if job.beams > 1 else "greedy", beam_size=job.beams)
        search = SEARCHES[config.decoding](config)
        rows = config.decode_batch_size
        engine = Engine(network.decoder, network.values(), search, stops=job.stops, rows=rows, int8=int8)

        def run() -> list[list[int]]:
            pairs = zip(job.prompts, job.caps, strict=True)
            results = {}
            requests = [Request(prompt=prompt, cap=cap, shared=job.shared) for prompt, cap in pairs]
            for batch in [[request] for request in requests] if job.alone else [requests]:
                engine.submit(batch)
                while engine.pending:
                    results.update(engine.step())
            return [results[request][0].tokens for request in requests]

        if network.decoder.kernels.accelerated and not constrained:
            run()  # It compiles only the shapes that the job needs, which are far fewer there than all.
        else:
            engine.warm_up(Constraints(banned=[[0, 0]]) if constrained else None)
        return run

    return prompts.time_jobs(folder, prepare)


def stock_decoding(*, folder: str, model: str, dtype: str, batch_size: int) -> dict[str, Any]:
    """Greedy only, in batches of one shape, so that it compiles once."""
    import keras_hub

    task = keras_hub.models.CausalLM.from_preset(model, preprocessor=None, dtype=dtype)
    task.compile(sampler="greedy")
    function = task.make_generate_function()  # What `generate` calls. On ids, Gemma 3's own fails after the work.

    def generate(job: prompts.Job, batch: list[list[int]], _: int) -> list[list[int]]:
        ids = np.zeros((batch_size, len(job.prompts[0]) + max(job.caps)), np.int32)
        for row, prompt in zip(ids, itertools.cycle(batch)):
            row[: len(prompt)] = prompt
        result = function({"token_ids": ids, "padding_mask": ids != 0}, stop_token_ids=tuple(job.stops))
        return [row[len(prompt) :] for row, prompt in zip(result["token_ids"].tolist(), batch, strict=False)]

    return prompts.time_jobs(folder, prompts.in_batches(generate, batch_size), beams=False)
