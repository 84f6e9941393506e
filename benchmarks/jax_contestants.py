"""The contestants that run on JAX: ours, and stock KerasHub."""

import json
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks import harness, shapes, workload


def matrix_product(*, dtype: str, steps: int = 2, log: str | None = None) -> dict[str, Any]:
    """XLA's product of two square matrices, ten a step: the operations of a step, and the best single rate."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    matrix, product, times = jax.random.normal(jax.random.key(0), (size, size), dtype), jax.jit(jax.numpy.matmul), []
    for _ in range(steps):
        for _ in range(10):
            began = time.perf_counter()
            product(matrix, matrix).block_until_ready()
            times.append(time.perf_counter() - began)
        harness.note_step(log, seconds=sum(times[-10:]))
    device = f"{jax.devices()[0].device_kind}, {dtype}"
    return {"flops_a_step": 20 * size**3, "best": 2 * size**3 / min(times), "device": device}


def ours(
    *, folder: str, rows: int, steps: int, shape: str, dtype: str, log: str, quantize: str | None = None
) -> dict[str, Any]:
    from gemma_keras.config import PromptConfig
    from gemma_keras.model.lora import Lora
    from gemma_keras.model.network import Network
    from gemma_keras.training import optimizers
    from gemma_keras.training.trainer import Trainer

    stored, lora = shapes.random_model(shape), Lora(rank=8, alpha=16, targets=("query", "value"))
    model = Trainer(Network(stored, stored.template_for(PromptConfig()), dtype=dtype, lora=lora, quantize=quantize))
    model.network.load()
    schedule = optimizers.Schedule(1e-4, steps, 0.05, "cosine")
    model.compile(optimizers.Recipe("adamw", schedule, 0.01, 1.0).create(model.trainable_variables))
    x = dict(np.load(Path(folder, "batches.npz")))
    return _timed_fit(model, x.pop("labels"), x.pop("weights").astype(np.float32), x, rows, log)


def stock(
    *, folder: str, rows: int, steps: int, shape: str | None, dtype: str, log: str, model: str | None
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
    task.backbone.enable_lora(8)
    task.compile(keras.optimizers.AdamW(1e-4), weighted_metrics=None)
    # Its time does not depend on the pairs, so it is credited with the mean pair's targets.
    examples, batch_size = workload.examples(folder), rows * workload.ROW // workload.LONGEST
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


def our_decoding(*, model: str, folder: str, new_tokens: int) -> dict[str, Any]:
    from gemma_keras.config import DecodeConfig, DeviceConfig, ModelConfig, PromptConfig
    from gemma_keras.formats import loading
    from gemma_keras.inference.generator import Generator

    loaded = loading.load(ModelConfig(model=model), PromptConfig(), DeviceConfig())
    sources = json.loads(Path(folder, "sources.json").read_text())
    began = time.perf_counter()
    results = Generator(loaded, DecodeConfig(max_new_tokens=new_tokens)).translate(sources)
    seconds = time.perf_counter() - began
    encoder = loaded.network.encoder
    stops = sorted(
        encoder.vocabulary.line_breaks | {encoder.vocabulary.eos, encoder.vocabulary.special["<end_of_turn>"]}
    )
    Path(folder, "prompts.json").write_text(json.dumps({"prompts": encoder.prompt_lists(sources), "stops": stops}))
    Path(folder, "tokenizer.model").write_bytes(encoder.vocabulary.proto)
    return {
        "seconds": seconds,
        "texts": [result.text for result in results],
        "tokens": sum(r.new_tokens for r in results),
    }


def stock_decoding(*, model: str, folder: str, new_tokens: int, batch_size: int) -> dict[str, Any]:
    """Sorted batches of one length, so that it compiles once."""
    import keras_hub

    task = keras_hub.models.CausalLM.from_preset(model, preprocessor=None)
    task.compile(sampler="greedy")
    generate = task.make_generate_function()  # What `generate` calls. On ids, Gemma 3's own fails after the work.
    work = json.loads(Path(folder, "prompts.json").read_text())
    prompts, outputs = work["prompts"], {}
    order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    length = len(prompts[order[-1]]) + new_tokens
    began = time.perf_counter()
    for start in range(0, len(order), batch_size):
        batch = order[start : start + batch_size]
        ids = np.array([prompts[index] + [0] * (length - len(prompts[index])) for index in batch], np.int32)
        result = generate({"token_ids": ids, "padding_mask": ids != 0}, stop_token_ids=tuple(work["stops"]))
        for index, row in zip(batch, result["token_ids"].tolist(), strict=True):
            outputs[index] = row[len(prompts[index]) :][:new_tokens]
    return {"seconds": time.perf_counter() - began, "ids": [outputs[index] for index in range(len(prompts))]}
