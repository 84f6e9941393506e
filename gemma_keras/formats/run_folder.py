"""A run folder as a model, with any adapters merged into their base, and a model as a run folder."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gemma_keras import runs
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data import stored_resources
from gemma_keras.data.resources import Resources
from gemma_keras.data.sample import TrainingSample
from gemma_keras.data.template import Template
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.formats import tiny
from gemma_keras.model import matrices
from gemma_keras.model.loaded import LONG_SOURCE, LoadedModel
from gemma_keras.model.lora import Lora
from gemma_keras.model.network import Network
from gemma_keras.model.stored import Defaults, StoredModel
from gemma_keras.storage.outputs import Inputs, OwnedFiles


def open_run(run: runs.Run, open_base: Callable[[], StoredModel]) -> StoredModel:
    """`open_base` is called only when a LoRA run's first weight is read."""
    record = run.record()
    lora, base, trained = Lora.from_record(record.lora), functools.cache(open_base), run.weight_reader()

    def read(name: str, _: tuple[int, ...]) -> np.ndarray:
        if not lora:
            return trained(name)
        kernel = under_adapters(base(), record, name)
        if not lora.adapts(name):
            return kernel
        return lora.merge(name, kernel, trained(f"{name}.lora_a"), trained(f"{name}.lora_b"))

    template = template_of(record)
    return StoredModel(
        location=run.location,
        config=record.backbone,
        vocabulary=Vocabulary(run.read(runs.TOKENIZER)),
        reader=read,
        chat=bool(template.opening),
        template=template,
        run=run,
        defaults=tiny.RATES if record.base == tiny.NAME else Defaults(),
    )


def under_adapters(base: StoredModel, record: runs.RunRecord, name: str) -> np.ndarray:
    """A weight of a run's base, with any int8 rounding that its adapters were fitted to."""
    kernel = base.read(name)
    if record.quantize and matrices.is_projection(name):
        return matrices.dequantise(name, *matrices.quantise(name, kernel))
    return kernel


def stored_base(run: runs.Run) -> StoredModel:
    """The base that a run keeps a copy of, because it can be had nowhere else."""
    record, read = run.record(), run.weight_reader(runs.BASE_WEIGHTS)
    return StoredModel(
        location=record.base,
        config=record.backbone,
        vocabulary=Vocabulary(run.read(runs.TOKENIZER)),
        reader=lambda name, _: read(name),
        generated=True,
        defaults=tiny.DEFAULTS,
    )


def template_of(record: runs.RunRecord) -> Template:
    return Template.from_record(record.template, examples_of(record))


def examples_of(record: runs.RunRecord) -> list[Pair]:
    # Format versions 1 and 2 say "not translation" only of whole prompts.
    whole_prompts = not record.translation and "translates" not in record.template
    return [Pair(*example)._replace(whole_prompt=whole_prompts) for example in record.examples]  # type: ignore[arg-type]


def sample_of(run: runs.Run) -> TrainingSample:
    sources = run.array(runs.SOURCES)
    return TrainingSample(examples_of(run.record()), TrainingSample().sources if sources is None else sources)


def trained_sources(network: Network, sample: TrainingSample) -> np.ndarray:
    """The hashes of the sources that a network has seen, in its own training or in that of the run under it."""
    earlier = network.stored.run
    return np.union1d(sample.sources, sample_of(earlier).sources) if earlier else sample.sources


def as_trained(network: Network, record: runs.RunRecord, resources: Resources) -> LoadedModel:
    """The network, to be prompted and searched as its run says."""
    # A run of format version 1 knows only some examples of middling length.
    long_source = record.long_source or 3 * max((len(example.source) for example in examples_of(record)), default=0)
    return LoadedModel(
        network=network,
        max_seq_len=record.max_seq_len,
        long_source=long_source or LONG_SOURCE,
        resources=resources,
        decoding=record.decoding,
        low_confidence=record.low_confidence,
    )


def describe(network: Network, sample: TrainingSample, data: dict[str, Any], max_seq_len: int) -> runs.RunRecord:
    """The record of a run of `network`. `data` is what `TrainingSet.facts` gives."""
    return runs.RunRecord(
        base=network.stored.location,
        base_fingerprint=network.stored.fingerprint,
        backbone=network.stored.config,
        template=network.template.as_record(),
        max_seq_len=max_seq_len,
        lora=network.lora.as_record(),
        quantize=network.quantization,
        examples=sample.examples(network.template),
        translation=network.template.translates,
        decoding=default_search(network.template, sample),
        long_source=sample.long_source(),
        data=data,
    )


def default_search(template: Template, sample: TrainingSample) -> str:
    return "beam" if template.translates and len(sample.sources) else "greedy"


def check_free(run: runs.Run, template: Template, resources: Resources, inputs: Inputs = ()) -> None:
    """Refuses a folder in which `write_base_files` would replace a file of the user's."""
    for output, _ in _resource_files(run, template, resources):
        output.check(inputs)


def write_base_files(run: runs.Run, network: Network, sample: TrainingSample, resources: Resources) -> None:
    """The files that stay the same throughout a run."""
    stored = network.stored
    earlier = stored.run
    run.write(runs.TOKENIZER, stored.vocabulary.proto)
    run.write_array(runs.SOURCES, trained_sources(network, sample))
    for output, pairs in _resource_files(run, network.template, resources):
        if pairs:
            with output.publish() as staged:
                stored_resources.write_pairs(staged / output.names[0], pairs)
        else:
            output.remove()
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


def _resource_files(run: runs.Run, template: Template, resources: Resources) -> list[tuple[OwnedFiles, list[Pair]]]:
    """The files that are to be written, and those that would be read as the run's though they are out of date."""
    files = [(run.memory_file(), list(resources.remembered()))] if template.matches else []
    return [*files, (run.glossary_file(), list(resources.terms()))]
