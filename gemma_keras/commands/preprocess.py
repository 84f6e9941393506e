"""`preprocess`: text pairs to prepared sets. It needs the tokenizer only."""

import contextlib
import dataclasses
import itertools
import logging
from pathlib import Path

from gemma_keras import flagfile, storage
from gemma_keras.config import DataConfig, ModelConfig, OutputConfig, PromptConfig, WandbConfig
from gemma_keras.corpus.split import load_corpus
from gemma_keras.data import preparation, prepared
from gemma_keras.formats import loading
from gemma_keras.services import artifacts, tracking
from gemma_keras.storage import disk
from gemma_keras.text.languages import Direction

logger = logging.getLogger(__name__)
_SAMPLES = 50


def preprocess(
    model: ModelConfig, data: DataConfig, prompt: PromptConfig, wandb: WandbConfig, output: OutputConfig
) -> None:
    settings = flagfile.flatten(model, data, prompt)
    with contextlib.ExitStack() as stack:
        tracker = stack.enter_context(tracking.start(wandb, job_type="upload", settings=settings))
        opened = loading.open_for_training(artifacts.fetch(model, tracker))
        directions = opened.directions(prompt)
        # One direction is spelt in the name as the flags spell it.
        spelt = Direction(prompt.source_lang or directions[0][0], prompt.target_lang or directions[0][1])
        name = artifacts.name(wandb, data, *(directions if len(directions) > 1 or prompt.directions else [spelt]))
        folder = storage.absolute(output.output_dir or f"prepared/{name}")
        sets = prepared.output(folder)
        sets.check([data.data, data.validation_data, prompt.glossary])
        with disk.writing_temporary_files():
            corpus = stack.enter_context(load_corpus(artifacts.fetch(data, tracker), *directions))
        logger.info("%s", corpus.summary())
        with sets.publish() as staged:
            manifests = preparation.write_sets(corpus, opened, data, prompt, staged)
        for part, manifest in manifests.items():
            location = storage.join(folder, part)
            print(f"{location}: {manifest.counts['pairs']:,} pairs, {manifest.counts['tokens']:,} tokens")
            if tracker.enabled:
                _upload(tracker, storage.local_copy(location), f"{name}_{part.removesuffix('_ds')}", manifest)


def _upload(tracker: tracking.Tracker, folder: Path, name: str, manifest: prepared.Manifest) -> None:
    pairs = (pair for batch, _ in prepared.read_batches(folder, manifest) for pair in batch)
    samples = ["source", "target"], [pair[:2] for pair in itertools.islice(pairs, _SAMPLES)]
    tracker.log_folder(folder, name=name, kind="dataset", metadata=dataclasses.asdict(manifest), samples=samples)
