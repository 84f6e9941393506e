"""A run folder as a model: its trained weights, with any adapters merged into their base."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from gemma_keras import runs
from gemma_keras.data.sample import Seen
from gemma_keras.data.template import Template
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.formats import tiny
from gemma_keras.model import matrices
from gemma_keras.model.lora import Lora
from gemma_keras.model.network import Network
from gemma_keras.model.stored import Source


def lora_of(record: runs.Record) -> Lora | None:
    lora = record.lora
    return Lora(rank=lora["rank"], alpha=lora["alpha"], targets=tuple(lora["targets"])) if lora else None


def read_weight(run: runs.Run, file_name: str, name: str, _: tuple[int, ...] = ()) -> np.ndarray:
    with runs.open_weights(run.weights_path(file_name)) as file:
        return file.get_tensor(name)


def open_run(run: runs.Run, open_base: Callable[[], Source]) -> Source:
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
    return Source(
        location=run.location,
        config=record.backbone,
        vocabulary=Vocabulary(run.read(runs.TOKENIZER)),
        reader=read,
        chat=template.style == "chat",
        template=template,
        run=run,
    )


def stored_base(run: runs.Run) -> Source:
    """The base that a run keeps a copy of, because it can be had nowhere else."""
    record = run.record()
    return Source(
        location=record.base,
        config=record.backbone,
        vocabulary=Vocabulary(run.read(runs.TOKENIZER)),
        reader=functools.partial(read_weight, run, runs.BASE_WEIGHTS),
    )


def describe(network: Network, seen: Seen, *, max_seq_len: int, seed: int) -> runs.Record:
    return runs.Record(
        base=network.source.location,
        base_fingerprint=network.source.fingerprint,
        backbone=network.source.config,
        template=dataclasses.asdict(network.template),
        max_seq_len=max_seq_len,
        lora=dataclasses.asdict(network.lora) if network.lora else None,
        quantize=network.quantization,
        examples=seen.examples(seed),
        translation=seen.translation,
    )


def write_base_files(run: runs.Run, network: Network, seen: Seen) -> None:
    """The files that stay the same throughout a run."""
    source = network.source
    earlier = source.run
    inherited = earlier.array(runs.SOURCES) if earlier else None
    run.write(runs.TOKENIZER, source.vocabulary.proto)
    run.write_array(runs.SOURCES, seen.sources() if inherited is None else np.union1d(seen.sources(), inherited))
    if source.trimmed_from:
        run.write_array(runs.KEPT_IDS, source.trimmed_from[1])
    else:
        run.remove(runs.KEPT_IDS)
    if source.location == tiny.NAME:
        run.write_weights(runs.BASE_WEIGHTS, {name: source.read(name) for name in source.shapes})
    else:
        run.remove(runs.BASE_WEIGHTS)
    if not f"{source.location}/".startswith(f"{run.file(runs.PARENT)}/"):
        run.remove(runs.PARENT)
        # Adapters are small, and with a copy of them this run outlives any change to the one that it started from.
        if earlier and earlier.record().lora:
            runs.Run(run.file(runs.PARENT)).copy_model(earlier)
