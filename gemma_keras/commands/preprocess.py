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

logger = logging.getLogger(__name__)
_SAMPLES = 50


def preprocess(
    model: ModelConfig, data: DataConfig, prompt: PromptConfig, wandb: WandbConfig, output: OutputConfig
) -> None:
    settings = flagfile.flatten(model, data, prompt)
    with contextlib.ExitStack() as stack:
        tracker = stack.enter_context(tracking.start(wandb, job_type="upload", settings=settings))
        opened = loading.open_for_training(artifacts.fetch(model, tracker))
        direction = opened.direction(prompt)
        name = artifacts.name(wandb, data, direction)
        folder = storage.absolute(output.output_dir or f"prepared/{name}")
        corpus = stack.enter_context(load_corpus(artifacts.fetch(data, tracker), direction))
        logger.info("%s", corpus.summary())
        # Everything is written aside, and takes the place of an earlier set only when all of it is there.
        with contextlib.ExitStack() as publishing:
            dropped = publishing.enter_context(storage.publish_file(storage.join(folder, prepared.DROPPED)))
            staged = {
                part: publishing.enter_context(
                    storage.publish_folder(storage.join(folder, part), marker=prepared.MANIFEST)
                )
                for part in preparation.set_names(corpus)
            }
            manifests = preparation.write_sets(corpus, opened, data, prompt, staged, dropped)
        stale = storage.join(folder, prepared.VALIDATION)
        if prepared.VALIDATION not in staged and storage.exists(storage.join(stale, prepared.MANIFEST)):
            storage.remove(stale)
        for part, manifest in manifests.items():
            location = storage.join(folder, part)
            print(f"{location}: {manifest.counts['pairs']:,} pairs, {manifest.counts['tokens']:,} tokens")
            if tracker.enabled:
                _upload(tracker, storage.local_copy(location), f"{name}_{part.removesuffix('_ds')}", manifest)


def _upload(tracker: tracking.Tracker, folder: Path, name: str, manifest: prepared.Manifest) -> None:
    pairs = (pair for batch, _ in prepared.read_batches(folder, manifest) for pair in batch)
    samples = ["source", "target"], [pair[:2] for pair in itertools.islice(pairs, _SAMPLES)]
    tracker.log_folder(folder, name=name, kind="dataset", metadata=dataclasses.asdict(manifest), samples=samples)
