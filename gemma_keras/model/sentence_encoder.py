"""A multilingual sentence encoder, which gives a sentence and its translation nearly the same vector."""

from collections.abc import Sequence

import jax
import keras_hub
import numpy as np
from sentencepiece import SentencePieceProcessor
from tqdm import tqdm

from gemma_keras.errors import UserError
from gemma_keras.services import models

_TOKENIZER = "sentencepiece.bpe.model"
# XLM-RoBERTa's ids are SentencePiece's plus one, after these.
_START, _PAD, _END, _UNKNOWN = range(4)
_LENGTHS = np.array([16, 32, 64, 128])
_TOKENS_A_BATCH = 1024


def embed(location: str, texts: Sequence[str]) -> np.ndarray:
    """`[texts, hidden]` unit vectors, by a BERT of sentence-transformers with XLM-RoBERTa's tokenizer."""
    folder = models.fetch_model(location, weights=True)
    if not (folder / _TOKENIZER).exists():
        raise UserError(f"{location} has no {_TOKENIZER}, so it is not such an encoder. Leave --alignment_model out.")
    backbone = keras_hub.models.BertBackbone.from_preset(str(folder))
    pieces = SentencePieceProcessor(model_file=str(folder / _TOKENIZER)).encode(list(texts))
    rows = [[_START, *(piece + 1 if piece else _UNKNOWN for piece in own[: _LENGTHS[-1] - 2]), _END] for own in pieces]

    @jax.jit
    def summed(weights: list[jax.Array], ids: jax.Array) -> jax.Array:
        x = {"token_ids": ids, "segment_ids": jax.numpy.zeros_like(ids), "padding_mask": (ids != _PAD).astype(np.int32)}
        states = backbone.stateless_call(weights, [v.value for v in backbone.non_trainable_variables], x)[0]
        return states["sequence_output"].sum(axis=1, where=(ids != _PAD)[..., None])

    weights = [variable.value for variable in backbone.trainable_variables]
    lengths = _LENGTHS[np.searchsorted(_LENGTHS, list(map(len, rows)))]
    vectors = np.empty((len(rows), backbone.hidden_dim), np.float32)
    with tqdm(total=len(rows), desc="Encoding", unit=" texts", disable=None, leave=False) as bar:
        for length in np.unique(lengths):
            own = np.flatnonzero(lengths == length)
            size = _TOKENS_A_BATCH // length
            for batch in np.split(own, range(size, len(own), size)):
                ids = np.full((size, length), _PAD, np.int32)
                for place, index in enumerate(batch):
                    ids[place, : len(rows[index])] = rows[index]
                vectors[batch] = np.asarray(summed(weights, ids))[: len(batch)]
                bar.update(len(batch))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
