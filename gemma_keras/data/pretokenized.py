"""Token sets made by other code: only `input_tokens` and `target_mask`, padded and batched or not."""

import collections
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gemma_keras.corpus.pairs import Pair
from gemma_keras.data import prepared
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.tokens import Batch, Tokens
from gemma_keras.errors import UserError

logger = logging.getLogger(__name__)


def read_batches(folder: Path, encoder: Encoder, *, mend: bool) -> Iterator[Batch]:
    """The tokens without padding, with their text. The prompts must be those of the encoder's template.

    With `mend`, a second `<bos>` is taken out and a missing stop token is added, so that the model learns neither.
    """
    vocabulary = encoder.vocabulary
    notes: collections.Counter[str] = collections.Counter()
    for batch in prepared.record_batches(folder):
        padded = prepared.read_tokens(batch)
        if len(padded.ids) and not 0 <= padded.ids.min() <= padded.ids.max() < vocabulary.size:
            raise UserError(f"{folder} holds ids that this model's tokenizer lacks. It was made for another model.")
        pairs, parts = [], []
        for start, end in itertools.pairwise(padded.offsets):
            ids, mask = padded.ids[start:end], padded.mask[start:end]
            real = np.flatnonzero(ids != vocabulary.pad)
            targets = real[1:][mask[real[1:]] != 0]
            if not len(targets):
                notes["have no target token, and are left out"] += 1
                continue
            pairs.append(_pair(folder, encoder, ids[real[0] : targets[0]], ids[targets]))
            ids, mask = ids[real[0] : targets[-1] + 1], mask[real[0] : targets[-1] + 1]
            extra = 1 + np.flatnonzero(ids[1:] == vocabulary.bos)
            if mend and len(extra):
                notes["held a second <bos>, which was taken out"] += 1
                ids, mask = np.delete(ids, extra), np.delete(mask, extra)
            if mend and ids[-1] != encoder.stop:
                notes[f"did not end in {encoder.template.stop_token}, which was added"] += 1
                ids, mask = np.append(ids, encoder.stop), np.append(mask, np.ones(1, mask.dtype))
            parts.append(Tokens.from_lengths(ids, mask, np.array([len(ids)])))
        if parts:
            yield pairs, Tokens.join(parts)
    for note, count in notes.items():
        logger.warning("%s pairs in %s %s.", f"{count:,}", folder, note)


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
