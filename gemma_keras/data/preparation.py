"""From text pairs to tokens that fit a row. `preprocess`, `train` and `fit` all prepare their pairs here."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Self

import numpy as np
from tqdm import tqdm

from gemma_keras.config import DEFAULT_LENGTH, DataConfig, PromptConfig
from gemma_keras.corpus.pairs import Pair, json_line
from gemma_keras.corpus.plausibility import refuse_if_implausible
from gemma_keras.corpus.sampling import sample_of
from gemma_keras.corpus.split import Corpus
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.learnt_vocabulary import learn_vocabulary
from gemma_keras.data.lengths import LengthFilter
from gemma_keras.data.resources import Resources
from gemma_keras.data.teaching import Teacher
from gemma_keras.data.template import Template
from gemma_keras.data.text_model import TextModel
from gemma_keras.data.tokens import Batch, tokenise

logger = logging.getLogger(__name__)

Stream = Callable[[], Iterable[Pair]]
"""Gives the same pairs each time, so that a corpus need not be held in memory."""


def encoder_for(model: TextModel, pairs: Stream, prompt: PromptConfig) -> Encoder:
    """The encoder for training `model` on the pairs. A model with no vocabulary learns one from them."""
    vocabulary = model.vocabulary or learn_vocabulary(pairs(), prompt)
    template = dataclasses.replace(model, vocabulary=vocabulary).template_for(prompt, sample_of(pairs()))
    return Encoder(vocabulary, template)


def starting_resources(model: TextModel, template: Template, data: DataConfig, prompt: PromptConfig) -> Resources:
    """What a run takes over from the run that it starts from, with `--glossary` in place of that one's glossary."""
    inherited = model.resources(template.directions) if data.format_version >= 3 else Resources()
    return inherited.extended(*template.directions, glossary=prompt.glossary, force=data.force)


def held_out_texts(validation: Iterable[Pair], template: Template) -> list[str]:
    """The texts that may be no training pair's source. With several directions, a target is another pair's source."""
    if template.other_directions:
        return [text for pair in validation for text in (pair.source, pair.target)]
    return [pair.source for pair in validation]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preparation:
    """Pairs on their way to tokens. Making one refuses pairs that are mostly wrong, unless `force` is set.

    Attributes:
        confirmed: the pairs that are to join the memory.
        resources: the glossary, and any memory that the model had before.
        weights: how often each training pair is to be seen in an epoch. Default: once.
    """

    train: Stream
    validation: Stream
    confirmed: Stream
    encoder: Encoder
    resources: Resources
    max_seq_len: int
    seed: int
    force: bool
    weights: np.ndarray | None = None

    @classmethod
    def of_corpus(cls, corpus: Corpus, model: TextModel, data: DataConfig, prompt: PromptConfig) -> Self:
        logger.info("%s", corpus.summary())
        encoder = encoder_for(model, corpus.train, prompt)
        if data.format_version < 3:
            encoder = Encoder(encoder.vocabulary, encoder.template.in_version_2())
        if not encoder.template.translates:
            logger.info("The task is not translation, so codes, lengths and languages are not checked. See --task.")
        return cls(
            train=corpus.train,
            validation=corpus.validation,
            confirmed=corpus.confirmed,
            encoder=encoder,
            resources=starting_resources(model, encoder.template, data, prompt),
            max_seq_len=prompt.max_seq_len or DEFAULT_LENGTH,
            seed=data.seed,
            force=data.force,
            weights=corpus.train_weights() if data.weights else None,
        )

    def __post_init__(self) -> None:
        if not self.force:
            check_pairs(self.train(), "The training data", self.encoder.template)
            check_pairs(self.validation(), "The validation data", self.encoder.template)

    @functools.cached_property
    def training_lengths(self) -> LengthFilter:
        return LengthFilter(self.max_seq_len, force=self.force)

    @functools.cached_property
    def validation_lengths(self) -> LengthFilter:
        return LengthFilter(self.max_seq_len, "validation", needed=False)

    def training_batches(self) -> Iterator[Batch]:
        teacher = Teacher(self._shown, self.train, self.encoder, self.max_seq_len, self.seed)
        batches = _with_progress(tokenise(self.train(), self.encoder, teacher.render))
        return self.training_lengths.that_fit(batches if self.weights is None else _weighted(batches, self.weights))

    def validation_batches(self) -> Iterator[Batch]:
        render = self._shown.renderer(self.encoder, self.max_seq_len)
        return self.validation_lengths.that_fit(_with_progress(tokenise(self.validation(), self.encoder, render)))

    def dropped_lines(self, corpus: Corpus) -> Iterator[str]:
        """The lines of `dropped.jsonl`, once the batches have been read."""
        too_long = self.training_lengths.left_out + self.validation_lengths.left_out
        for pair, reason in itertools.chain(corpus.dropped(), zip(too_long, itertools.repeat("too_long"))):
            yield json_line({"reason": reason, "origin": pair.origin, "source": pair.source, "target": pair.target})

    @functools.cached_property
    def _shown(self) -> Resources:
        """What prompts may show: the glossary and the training pairs, but no validation pair."""
        template = self.encoder.template
        if not template.matches:
            return self.resources
        # A context would choose among matches, and runs of format version 2 were prompted without.
        pairs = (pair._replace(context="") for pair in self.train())
        whole = self.resources.extended(*template.directions, memory=pairs)
        return whole.without(held_out_texts(self.validation(), template))


def check_pairs(pairs: Iterable[Pair], name: str, template: Template) -> None:
    """Refuses pairs that are mostly wrong for the template's task."""
    sample = list(map(template.with_languages, sample_of(pairs)))
    refuse_if_implausible(sample, name, translates=template.translates)


def _weighted(batches: Iterable[Batch], weights: np.ndarray) -> Iterator[Batch]:
    for pairs, tokens in batches:
        own, weights = np.split(weights, [len(pairs)])
        yield pairs, dataclasses.replace(tokens, weights=own)


def _with_progress(batches: Iterable[Batch]) -> Iterator[Batch]:
    with tqdm(desc="Tokenising", unit=" pairs", disable=None, delay=1, leave=False) as progress:
        for pairs, tokens in batches:
            progress.update(len(pairs))
            yield pairs, tokens
