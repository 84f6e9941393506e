"""The tokens that a model is trained on, in memory, with what a run has to keep of their text."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.preparation import Preparation, held_out_texts
from gemma_keras.data.resources import Resources
from gemma_keras.data.sample import TrainingSample, source_hashes
from gemma_keras.data.template import Template
from gemma_keras.data.tokens import Batch, Tokens, direction_indices
from gemma_keras.errors import UserError

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingSet:
    """Training and validation tokens, with no source on both sides.

    Attributes:
        validation, validation_pairs: the same pairs in a seeded order, so any start is a sample. Directions take turns.
        resources: the glossary and the whole memory, held-out pairs included.
        leaks: how many training pairs were left out because their source is in the validation data.
        dropped: the content of `dropped.jsonl`.
        suspect: how many pairs `--clean` would have dropped.
    """

    tokenizer: bytes
    template: Template
    max_seq_len: int
    train: Tokens
    sample: TrainingSample
    validation: Tokens | None
    validation_pairs: list[Pair]
    resources: Resources = dataclasses.field(default_factory=Resources)
    leaks: int = 0
    dropped: bytes = b""
    with_inline_codes: int = 0
    suspect: int = 0

    @classmethod
    def from_pairs(cls, preparation: Preparation) -> Self:
        encoder, resources = preparation.encoder, preparation.resources
        if encoder.template.matches:
            resources = resources.extended(*encoder.template.directions, memory=preparation.confirmed())
        batches = preparation.training_batches(), preparation.validation_batches()
        return cls.from_batches(
            *batches, encoder, resources, max_seq_len=preparation.max_seq_len, seed=preparation.seed
        )

    @classmethod
    def from_batches(
        cls,
        train: Iterable[Batch],
        validation: Iterable[Batch],
        encoder: Encoder,
        resources: Resources,
        *,
        max_seq_len: int,
        seed: int,
    ) -> Self:
        """From tokenised pairs that fit a row."""
        held_out = list(validation)
        pairs = [pair for batch, _ in held_out for pair in batch]
        order = _taking_turns(np.random.default_rng(seed).permutation(len(pairs)), pairs, encoder.template)
        held_out_sources = source_hashes(held_out_texts(pairs, encoder.template))

        sample, parts, leaks = TrainingSample(seed=seed), [], 0
        for batch, tokens in train:
            clean = ~np.isin(source_hashes(pair.source for pair in batch), held_out_sources)
            leaks += len(batch) - int(clean.sum())
            sample = sample.extended(list(itertools.compress(batch, clean)))
            parts.append(tokens.select(np.flatnonzero(clean)))
        if not sample.pairs:
            raise UserError("Every training source is also in the validation data. Validate on other pairs.")
        if leaks:
            logger.warning("Left out %s training pairs whose source is also in the validation data.", f"{leaks:,}")
        return cls(
            tokenizer=encoder.vocabulary.proto,
            template=encoder.template,
            max_seq_len=max_seq_len,
            train=Tokens.join(parts),
            sample=sample,
            validation=Tokens.join([tokens for _, tokens in held_out]).select(order) if pairs else None,
            validation_pairs=[pairs[index] for index in order],
            resources=resources,
            leaks=leaks,
        )

    @functools.cached_property
    def validation_resources(self) -> Resources:
        """What the prompts of validation pairs may show."""
        return self.resources.without(held_out_texts(self.validation_pairs, self.template))

    def facts(self) -> dict[str, Any]:
        """What a run's record says of its data."""
        return {
            "train_pairs": len(self.train),
            "train_sha256": self.train.fingerprint(),
            "validation_pairs": len(self.validation_pairs),
            "validation_sha256": self.validation.fingerprint() if self.validation else None,
            "with_inline_codes": self.with_inline_codes,
            "suspect_pairs": self.suspect,
            "glossary_terms": sum(map(len, self.resources.glossaries.values())),
            "close_matches": self.sample.share_with_close_match(),
        }


def _taking_turns(order: np.ndarray, pairs: list[Pair], template: Template) -> np.ndarray:
    directions, turns = direction_indices(pairs, template)[order], np.empty(len(order))
    for index in range(len(template.directions)):
        turns[directions == index] = np.arange(np.count_nonzero(directions == index))
    return order[np.argsort(turns, kind="stable")]
