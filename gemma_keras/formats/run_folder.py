"""A run folder as a model: its trained weights, with any adapters merged into their base."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from gemma_keras import runs
from gemma_keras.data.sample import TrainingSample
from gemma_keras.data.template import Template
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.formats import tiny
from gemma_keras.model import matrices
from gemma_keras.model.lora import Lora
from gemma_keras.model.network import Network
from gemma_keras.model.stored import StoredModel


def lora_of(record: runs.RunRecord) -> Lora | None:
    lora = record.lora
    return Lora(rank=lora["rank"], alpha=lora["alpha"], targets=tuple(lora["targets"])) if lora else None


def read_weight(run: runs.Run, file_name: str, name: str, _: tuple[int, ...] = ()) -> np.ndarray:
    with runs.open_weights(run.weights_path(file_name)) as file:
        return file.get_tensor(name)


def open_run(run: runs.Run, open_base: Callable[[], StoredModel]) -> StoredModel:
    """`open_base` is called only when a LoRA run's first weight is read."""
    record = run.record()
    lora, base = lora_of(record), functools.cache(open_base)

    def read(name: str, _: tuple[int, ...]) -> np.ndarray:
        if lora is None:
            return read_weight(run, runs.WEIGHTS, name)
        kernel = base().read(name)
        if record.quantize and matrices.is_projection(name):  # The adapters were fitted to the rounded weights.
            kernel = matrices.dequantise(name, *matrices.quantise(name, kernel))
        if not lora.adapts(name):
            return kernel
        return lora.merge(name, kernel, *(read_weight(run, runs.WEIGHTS, f"{name}.lora_{half}") for half in "ab"))

    template = Template(**record.template)
    return StoredModel(
        location=run.location,
        config=record.backbone,
        vocabulary=Vocabulary(run.read(runs.TOKENIZER)),
        reader=read,
        chat=template.style == "chat",
        template=template,
        run=run,
    )


def stored_base(run: runs.Run) -> StoredModel:
    """The base that a run keeps a copy of, because it can be had nowhere else."""
    record = run.record()
    return StoredModel(
        location=record.base,
        config=record.backbone,
        vocabulary=Vocabulary(run.read(runs.TOKENIZER)),
        reader=functools.partial(read_weight, run, runs.BASE_WEIGHTS),
    )


def describe(network: Network, seen: TrainingSample, *, max_seq_len: int, seed: int) -> runs.RunRecord:
    return runs.RunRecord(
        base=network.stored.location,
        base_fingerprint=network.stored.fingerprint,
        backbone=network.stored.config,
        template=dataclasses.asdict(network.template),
        max_seq_len=max_seq_len,
        lora=dataclasses.asdict(network.lora) if network.lora else None,
        quantize=network.quantization,
        examples=seen.examples(seed),
        translation=seen.translation,
    )


def write_base_files(run: runs.Run, network: Network, seen: TrainingSample) -> None:
    """The files that stay the same throughout a run."""
    stored = network.stored
    earlier = stored.run
    inherited = earlier.array(runs.SOURCES) if earlier else None
    run.write(runs.TOKENIZER, stored.vocabulary.proto)
    run.write_array(runs.SOURCES, seen.sources() if inherited is None else np.union1d(seen.sources(), inherited))
    if stored.trimmed_from:
        run.write_array(runs.KEPT_IDS, stored.trimmed_from[1])
    else:
        run.remove(runs.KEPT_IDS)
    if stored.location == tiny.NAME:
        run.write_weights(runs.BASE_WEIGHTS, {name: stored.read(name) for name in stored.shapes})
    else:
        run.remove(runs.BASE_WEIGHTS)
    if not f"{stored.location}/".startswith(f"{run.file(runs.PARENT)}/"):
        run.remove(runs.PARENT)
        # Adapters are small, and with a copy of them this run outlives any change to the one that it started from.
        if earlier and earlier.record().lora:
            runs.Run(run.file(runs.PARENT)).copy_model(earlier)
