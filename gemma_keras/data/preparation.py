"""From a corpus to prepared sets: tokenised pairs that fit a row, and a record of those that were dropped."""

import dataclasses
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np
from tqdm import tqdm

from gemma_keras import secrets
from gemma_keras.config import DEFAULT_LENGTH, DataConfig, PromptConfig
from gemma_keras.corpus.pairs import Pair, json_line
from gemma_keras.corpus.split import Corpus
from gemma_keras.data import prepared
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.learnt_vocabulary import learn_vocabulary
from gemma_keras.data.lengths import LengthFilter
from gemma_keras.data.resources import Resources
from gemma_keras.data.teaching import Teacher
from gemma_keras.data.text_model import TextModel
from gemma_keras.data.tokens import tokenise


def encoder_for(model: TextModel, pairs: Callable[[], Iterable[Pair]], prompt: PromptConfig) -> Encoder:
    """The encoder for training `model` on the pairs. A model with no vocabulary learns one from them."""
    vocabulary = model.vocabulary or learn_vocabulary(pairs(), prompt)
    translation = any(not pair.whole_prompt for pair in pairs())
    template = dataclasses.replace(model, vocabulary=vocabulary).template_for(prompt, translation=translation)
    return Encoder(vocabulary, template)


def write_sets(
    corpus: Corpus, model: TextModel, data: DataConfig, prompt: PromptConfig, home: Path
) -> dict[str, prepared.Manifest]:
    """Tokenises the corpus into the empty folder `home`, and gives the manifest of each set there."""
    encoder = encoder_for(model, corpus.train, prompt)
    template, max_seq_len = encoder.template, prompt.max_seq_len or DEFAULT_LENGTH
    memory = corpus.train() if template.matches else None
    resources = Resources().extended(*template.directions, memory=memory, glossary=prompt.glossary)
    teach: Callable[[Pair], str] = Teacher(resources, corpus.train, encoder, max_seq_len, data.seed).render
    sides = {prepared.TRAIN: ("training", corpus.train, corpus.train_count, teach)}
    if corpus.validation_count:
        render = resources.renderer(encoder, max_seq_len)
        sides[prepared.VALIDATION] = ("validation", corpus.validation, corpus.validation_count, render)
    described = secrets.scrub(dataclasses.asdict(data)) | template.direction._asdict()
    preparation, manifests = uuid.uuid4().hex, {}
    with (home / prepared.DROPPED).open("w", encoding="utf-8") as log:
        log.writelines(_dropped_line(pair, reason) for pair, reason in corpus.dropped())
        for name, (what, pairs, total, render) in sides.items():
            (folder := home / name).mkdir()
            lengths = LengthFilter(max_seq_len)
            batches, weighted = tokenise(pairs(), encoder, render), bool(data.weights) and name == prepared.TRAIN
            batches = _weighted(batches, corpus.train_weights()) if weighted else batches
            counts = prepared.write_pairs(folder, _that_fit(batches, lengths, total, log), weighted=weighted)
            lengths.report(what, needed=name == prepared.TRAIN)
            manifests[name] = prepared.Manifest(
                model=secrets.redact(model.location),
                tokenizer_sha256=encoder.vocabulary.sha256,
                template=template.as_record(),
                max_seq_len=lengths.max_seq_len,
                counts=counts | {"too_long": lengths.too_long, "length_for_99_percent": lengths.length_for_99_percent},
                corpus=described | {"counts": corpus.counts()},
                preparation=preparation,
            )
            if model.vocabulary is None:
                (folder / prepared.TOKENIZER).write_bytes(encoder.vocabulary.proto)
            prepared.write_manifest(folder, manifests[name])
    return manifests


def _weighted(batches: Iterable[prepared.Batch], weights: np.ndarray) -> Iterator[prepared.Batch]:
    for pairs, tokens in batches:
        own, weights = np.split(weights, [len(pairs)])
        yield pairs, dataclasses.replace(tokens, weights=own)


def _that_fit(
    batches: Iterable[prepared.Batch], lengths: LengthFilter, total: int, log: TextIO
) -> Iterator[prepared.Batch]:
    with tqdm(total=total, desc="Tokenising", unit=" pairs", disable=None, delay=1, leave=False) as progress:
        for pairs, tokens in batches:
            kept, tokens, too_long = lengths.apply(pairs, tokens)
            log.writelines(_dropped_line(pair, "too_long") for pair in too_long)
            progress.update(len(pairs))
            yield kept, tokens


def _dropped_line(pair: Pair, reason: str) -> str:
    return json_line({"reason": reason, "origin": pair.origin, "source": pair.source, "target": pair.target})
