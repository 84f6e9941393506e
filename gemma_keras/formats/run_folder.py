"""A run folder as a model: its trained weights, with any adapters merged into their base."""

import functools
from collections.abc import Callable

import numpy as np

from gemma_keras import runs
from gemma_keras.data.resources import Resources
from gemma_keras.data.sample import TrainingSample
from gemma_keras.data.template import Template
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.formats import tiny
from gemma_keras.model import matrices
from gemma_keras.model.loaded import LONG_SOURCE, LoadedModel
from gemma_keras.model.lora import Lora
from gemma_keras.model.network import Network
from gemma_keras.model.stored import StoredModel


def open_run(run: runs.Run, open_base: Callable[[], StoredModel]) -> StoredModel:
    """`open_base` is called only when a LoRA run's first weight is read."""
    record = run.record()
    lora, base = Lora.from_record(record.lora), functools.cache(open_base)

    def read(name: str, _: tuple[int, ...]) -> np.ndarray:
        if not lora:
            return run.read_weight(runs.WEIGHTS, name)
        kernel = base().read(name)
        if record.quantize and matrices.is_projection(name):  # The adapters were fitted to the rounded weights.
            kernel = matrices.dequantise(name, *matrices.quantise(name, kernel))
        if not lora.adapts(name):
            return kernel
        return lora.merge(name, kernel, *(run.read_weight(runs.WEIGHTS, f"{name}.lora_{half}") for half in "ab"))

    template = Template(**record.template)
    return StoredModel(
        location=run.location,
        config=record.backbone,
        vocabulary=Vocabulary(run.read(runs.TOKENIZER)),
        reader=read,
        chat=bool(template.opening),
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
        reader=lambda name, _: run.read_weight(runs.BASE_WEIGHTS, name),
        generated=True,
        defaults=tiny.DEFAULTS,
    )


def as_trained(network: Network, record: runs.RunRecord, resources: Resources) -> LoadedModel:
    """The network, to be prompted and searched as its run says."""
    # A run of format version 1 knows only some examples of middling length.
    long_source = record.long_source or 3 * max((len(example[0]) for example in record.examples), default=0)
    return LoadedModel(
        network=network,
        max_seq_len=record.max_seq_len,
        long_source=long_source or LONG_SOURCE,
        resources=resources,
        decoding=record.decoding,
    )


def describe(network: Network, sample: TrainingSample, *, max_seq_len: int, seed: int) -> runs.RunRecord:
    return runs.RunRecord(
        base=network.stored.location,
        base_fingerprint=network.stored.fingerprint,
        backbone=network.stored.config,
        template=network.template.as_record(),
        max_seq_len=max_seq_len,
        lora=network.lora.as_record(),
        quantize=network.quantization,
        examples=sample.examples(seed, network.template),
        translation=sample.translation,
        decoding=sample.decoding,
        long_source=sample.long_source(),
    )


def write_base_files(run: runs.Run, network: Network, sample: TrainingSample, resources: Resources) -> None:
    """The files that stay the same throughout a run."""
    stored = network.stored
    earlier = stored.run
    inherited = earlier.array(runs.SOURCES) if earlier else None
    run.write(runs.TOKENIZER, stored.vocabulary.proto)
    run.write_array(runs.SOURCES, sample.sources() if inherited is None else np.union1d(sample.sources(), inherited))
    run.write_memory([pair[:4] for pair in resources.remembered()] if network.template.matches else ())
    if stored.trimmed_from:
        run.write_array(runs.KEPT_IDS, stored.trimmed_from[1])
    else:
        run.remove(runs.KEPT_IDS)
    if stored.generated:
        run.write_weights(runs.BASE_WEIGHTS, {name: stored.read(name) for name in stored.shapes})
    else:
        run.remove(runs.BASE_WEIGHTS)
    if not f"{stored.location}/".startswith(f"{run.file(runs.PARENT)}/"):
        run.remove(runs.PARENT)
        # Adapters are small, and with a copy of them this run outlives any change to the one that it started from.
        if earlier and earlier.record().lora:
            runs.Run(run.file(runs.PARENT)).copy_model(earlier)
