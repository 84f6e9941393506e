"""Token sets made by other code: only `input_tokens` and `target_mask`, padded and batched or not."""

import collections
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gemma_keras.corpus.pairs import Pair
from gemma_keras.data import prepared
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.tokens import Tokens
from gemma_keras.errors import UserError

logger = logging.getLogger(__name__)


def read_batches(folder: Path, encoder: Encoder) -> Iterator[prepared.Batch]:
    """The tokens as they are but for padding, with their text. The prompts must be those of the encoder's template."""
    vocabulary = encoder.vocabulary
    faults: collections.Counter[str] = collections.Counter()
    for batch in prepared.record_batches(folder):
        padded = prepared.read_tokens(batch)
        if len(padded.ids) and not 0 <= padded.ids.min() <= padded.ids.max() < vocabulary.size:
            raise UserError(f"{folder} holds ids that this model's tokenizer lacks. It was made for another model.")
        pairs, parts = [], []
        for ids, mask in zip(
            *(np.split(array, padded.offsets[1:-1]) for array in (padded.ids, padded.mask)), strict=True
        ):
            real = np.flatnonzero(ids != vocabulary.pad)
            targets = real[1:][mask[real[1:]] != 0]
            if not len(targets):
                faults["have no target token, and are left out"] += 1
                continue
            own = slice(real[0], targets[-1] + 1)
            faults["hold a second <bos>, which the model will learn to write"] += int(
                np.count_nonzero(ids == vocabulary.bos) > 1
            )
            faults[f"do not end in {encoder.template.stop_token}, so they teach no stop"] += (
                ids[own][-1] != encoder.stop
            )
            pairs.append(_pair(folder, encoder, ids[real[0] : targets[0]], ids[targets]))
            parts.append(Tokens.from_lengths(ids[own], mask[own], np.array([len(ids[own])])))
        if parts:
            yield pairs, Tokens.join(parts)
    for fault, count in (+faults).items():
        logger.warning("%s pairs in %s %s.", f"{count:,}", folder, fault)


def _pair(folder: Path, encoder: Encoder, prompt: np.ndarray, target: np.ndarray) -> Pair:
    template, vocabulary = encoder.template, encoder.vocabulary
    text = vocabulary.spell(prompt[prompt != vocabulary.bos])
    before, after = template.opening + template.prefix, template.suffix + template.closing
    if (prompt[0] == vocabulary.bos) != template.bos or not text.startswith(before) or not text.endswith(after):
        raise UserError(
            f"{folder} stores no template, and its prompts are not <bos>, {before!r}, a source and {after!r}: one is "
            f"{vocabulary.spell(prompt)[:200]!r}. Pass the --prefix, --suffix and --model that it was made with."
        )
    source = text[len(before) : len(text) - len(after)]
    return Pair(source, vocabulary.decode(target), template.source_lang, template.target_lang)
