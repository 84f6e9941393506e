"""`preprocess`: text pairs to prepared sets. It needs the tokenizer only."""

import contextlib
import dataclasses
import itertools
import os
from pathlib import Path

from gemma_keras import flagfile, runs, secrets, storage
from gemma_keras.config import DataConfig, ModelConfig, OutputConfig, PromptConfig, WandbConfig
from gemma_keras.corpus.split import load_corpus
from gemma_keras.data import prepared
from gemma_keras.data.preparation import Preparation
from gemma_keras.errors import UserError
from gemma_keras.formats import loading
from gemma_keras.services import artifacts, tracking
from gemma_keras.storage import disk
from gemma_keras.text.languages import Direction

_SAMPLES = 50


def preprocess(
    model: ModelConfig, data: DataConfig, prompt: PromptConfig, wandb: WandbConfig, output: OutputConfig
) -> None:
    settings = flagfile.flatten(model, data, prompt)
    with contextlib.ExitStack() as stack:
        uploads = "the data sets with their text"
        tracker = stack.enter_context(tracking.start(wandb, job_type="upload", settings=settings, uploads=uploads))
        opened = loading.open_for_training(artifacts.fetch(model, tracker))
        directions = opened.directions(prompt)
        first = directions[0]
        # One direction is spelt in the name as the flags spell it.
        spelt = Direction(prompt.source_lang or first.source_lang, prompt.target_lang or first.target_lang)
        name = artifacts.name(wandb, data, *(directions if len(directions) > 1 or prompt.directions else [spelt]))
        folder = storage.absolute(output.output_dir or f"prepared/{name}")
        sets = prepared.output(folder, overwrite=output.overwrite)
        sets.check([data.data, data.validation_data, prompt.glossary])
        if not output.output_dir and not output.overwrite:
            _check_same_data(folder, data)
        with disk.writing_temporary_files():
            corpus = stack.enter_context(load_corpus(artifacts.fetch(data, tracker), *directions))
        preparation = Preparation.of_corpus(corpus, opened, data, prompt)
        with sets.publish() as staged:
            manifests = prepared.write(staged, preparation, corpus, opened)
        for part, manifest in manifests.items():
            location = storage.join(folder, part)
            print(f"{location}: {manifest.counts['pairs']:,} pairs, {manifest.counts['tokens']:,} tokens")
            if tracker.uploads:
                _upload(tracker, wandb, storage.local_copy(location), f"{name}_{part.removesuffix('_ds')}", manifest)


def _check_same_data(folder: str, data: DataConfig) -> None:
    """Two corpora of one name would get one default folder."""
    earlier = prepared.read_manifest(Path(folder, prepared.TRAIN))
    if earlier and os.path.normpath(earlier.corpus["data"]) != os.path.normpath(secrets.redact(data.data)):
        raise UserError(f"{folder} holds the sets of {earlier.corpus['data']}. Pass an --output_dir, or --overwrite.")


def _upload(
    tracker: tracking.Tracker, wandb: WandbConfig, folder: Path, name: str, manifest: prepared.Manifest
) -> None:
    pairs = (pair for batch, _ in prepared.read_batches(folder, manifest) for pair in batch)
    samples = ["source", "target"], [(pair.source, pair.target) for pair in itertools.islice(pairs, _SAMPLES)]
    skip = () if wandb.upload_memory else (runs.MEMORY, runs.GLOSSARY)
    metadata = dataclasses.asdict(manifest)
    tracker.log_folder(folder, name=name, kind="dataset", metadata=metadata, samples=samples, skip=skip)
