"""`preprocess`: text pairs to prepared sets. It needs the tokenizer only."""

import contextlib
import dataclasses
import itertools
import logging
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

from gemma_keras import flagfile, secrets, storage
from gemma_keras.config import DataConfig, ModelConfig, OutputConfig, PromptConfig, WandbConfig
from gemma_keras.corpus.lines import json_line
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.split import Corpus, load_corpus
from gemma_keras.data import prepared
from gemma_keras.data.lengths import LengthFilter
from gemma_keras.data.preprocessor import DEFAULT_LENGTH, Encoder
from gemma_keras.data.tokens import tokenise
from gemma_keras.formats import loading, tiny
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import artifacts, tracking

logger = logging.getLogger(__name__)
_SAMPLES = 50


def preprocess(
    model: ModelConfig, data: DataConfig, prompt: PromptConfig, wandb: WandbConfig, output: OutputConfig
) -> None:
    settings = flagfile.flatten(model, data, prompt)
    with contextlib.ExitStack() as stack:
        tracker = stack.enter_context(tracking.start(wandb, job_type="upload", settings=settings))
        stored = open_unless_tiny(artifacts.fetch(model, tracker))
        data = stored.with_own_languages(data, prompt) if stored else data
        name = artifacts.name(wandb, data)
        folder = storage.absolute(output.output_dir or f"prepared/{name}")
        corpus = stack.enter_context(load_corpus(artifacts.fetch(data, tracker)))
        logger.info("%s", corpus.summary())
        # Everything is written aside, and takes the place of an earlier set only when all of it is there.
        sets = {prepared.TRAIN: "train", prepared.VALIDATION: "valid"}
        with contextlib.ExitStack() as publishing:
            dropped = publishing.enter_context(storage.publish_file(storage.join(folder, prepared.DROPPED)))
            staged = {
                part: publishing.enter_context(
                    storage.publish_folder(storage.join(folder, part), marker=prepared.MANIFEST)
                )
                for part in list(sets)[: 2 if corpus.validation_count else 1]
            }
            manifests = write_sets(corpus, stored, data, prompt, staged, dropped)
        stale = storage.join(folder, prepared.VALIDATION)
        if prepared.VALIDATION not in staged and storage.exists(storage.join(stale, prepared.MANIFEST)):
            storage.remove(stale)
        for part, manifest in manifests.items():
            location = storage.join(folder, part)
            print(f"{location}: {manifest.counts['pairs']:,} pairs, {manifest.counts['tokens']:,} tokens")
            if tracker.enabled:
                _upload(tracker, storage.local_copy(location), f"{name}_{sets[part]}", manifest)


def open_unless_tiny(model: ModelConfig) -> StoredModel | None:
    """The model's settings and tokenizer, fetched before any slow work. `tiny` has to wait for the text."""
    return None if model.model == tiny.NAME else loading.open_model(model)


def encoder_for(stored: StoredModel | None, pairs: Callable[[], Iterable[Pair]], prompt: PromptConfig) -> Encoder:
    stored = stored or tiny.create(tiny.train_vocabulary(pairs(), prompt), 0)
    translation = any(not pair.whole_prompt for pair in pairs())
    return Encoder(stored.vocabulary, stored.template_for(prompt, translation=translation))


def write_sets(
    corpus: Corpus,
    stored: StoredModel | None,
    data: DataConfig,
    prompt: PromptConfig,
    folders: dict[str, Path],
    dropped: Path,
) -> dict[str, prepared.Manifest]:
    """Tokenises the corpus into the folders of its training and validation sets."""
    prompt = dataclasses.replace(prompt, source_lang=data.source_lang, target_lang=data.target_lang)
    encoder = encoder_for(stored, corpus.train, prompt)
    sides = {
        prepared.TRAIN: ("training", corpus.train, corpus.train_count),
        prepared.VALIDATION: ("validation", corpus.validation, corpus.validation_count),
    }
    preparation, manifests = uuid.uuid4().hex, {}
    with dropped.open("w", encoding="utf-8") as log:
        for pair, reason in corpus.dropped():
            _note_dropped(log, pair, reason)
        for part, folder in folders.items():
            what, pairs, total = sides[part]
            lengths = LengthFilter(prompt.max_seq_len or DEFAULT_LENGTH)
            counts = prepared.write_pairs(folder, _fitting(tokenise(pairs(), encoder), lengths, total, log))
            lengths.report(what, needed=part == prepared.TRAIN)
            manifests[part] = prepared.Manifest(
                model=secrets.redact(stored.location) if stored else tiny.NAME,
                tokenizer_sha256=encoder.vocabulary.sha256,
                template=dataclasses.asdict(encoder.template),
                max_seq_len=lengths.max_seq_len,
                counts=counts | {"too_long": lengths.too_long, "length_for_99_percent": lengths.length_for_99_percent},
                corpus=secrets.scrub(dataclasses.asdict(data)) | {"counts": corpus.counts()},
                preparation=preparation,
            )
            if stored is None:
                (folder / prepared.TOKENIZER).write_bytes(encoder.vocabulary.proto)
            prepared.write_manifest(folder, manifests[part])
    return manifests


def _fitting(
    batches: Iterable[prepared.Batch], lengths: LengthFilter, total: int, log: TextIO
) -> Iterator[prepared.Batch]:
    with tqdm(total=total, desc="Tokenising", unit=" pairs", disable=None, delay=1, leave=False) as progress:
        for pairs, tokens in batches:
            kept, tokens, too_long = lengths.apply(pairs, tokens)
            for pair in too_long:
                _note_dropped(log, pair, "too_long")
            progress.update(len(pairs))
            yield kept, tokens


def _note_dropped(log: TextIO, pair: Pair, reason: str) -> None:
    line = {"reason": reason, "origin": pair.origin, "source": pair.source, "target": pair.target}
    log.write(json_line(line))


def _upload(tracker: tracking.Tracker, folder: Path, name: str, manifest: prepared.Manifest) -> None:
    pairs = (pair for batch, _ in prepared.read_batches(folder, manifest) for pair in batch)
    samples = ["source", "target"], [pair[:2] for pair in itertools.islice(pairs, _SAMPLES)]
    tracker.log_folder(folder, name=name, kind="dataset", metadata=dataclasses.asdict(manifest), samples=samples)
