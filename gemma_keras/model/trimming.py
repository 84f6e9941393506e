"""`--trim_vocabulary`: a smaller model that keeps only the tokens that a corpus needs."""

import dataclasses
import itertools
import string

import numpy as np
from sentencepiece import sentencepiece_model_pb2

from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.errors import UserError
from gemma_keras.model.stored import StoredModel

# At least LEAST tokens are kept, and at least MARGIN more than the corpus needs.
LEAST, MARGIN = 50_000, 10_000
_MULTIPLE = 128  # So that meshes and matrix units divide the embedding.
_ROWS_AT_ONCE = 8192
_Model = sentencepiece_model_pb2.ModelProto


def choose_ids(vocabulary: Vocabulary, used: np.ndarray, embedding: np.ndarray | None) -> np.ndarray:
    """The ids to keep, in order: those in `used`, the special and byte tokens, and a margin of likely ones.

    With every kept piece come the pieces that its merges pass through, so the corpus tokenises as before.
    Without the embedding the margin is just the commonest pieces, and there are as many ids.
    """
    model = _Model.FromString(vocabulary.proto)
    if model.trainer_spec.model_type != model.trainer_spec.BPE or not model.trainer_spec.byte_fallback:
        raise UserError(
            "--trim_vocabulary needs a BPE tokenizer with byte fallback, as Gemma's is. Leave the flag out."
        )
    normal = model.SentencePiece.NORMAL
    scores = {piece.piece: piece.score for piece in model.pieces if piece.type == normal}
    ids = {piece.piece: index for index, piece in enumerate(model.pieces)}
    wanted = {model.pieces[index].piece for index in np.unique(used).tolist()}

    def with_parts(piece: str) -> set[str]:
        return {part for part in (_merge_path(piece, scores) if piece in scores else [piece]) if part in ids}

    kept = {piece.piece for piece in model.pieces if piece.type != normal and not piece.piece.startswith("<unused")}
    kept.update(*map(with_parts, wanted | {*string.printable, "▁"}))
    size = -(-max(LEAST, len(kept) + MARGIN) // _MULTIPLE) * _MULTIPLE
    by_score = sorted(scores, key=scores.__getitem__, reverse=True)
    if embedding is not None:
        rows = np.array([ids[piece] for piece in by_score])
        is_used = np.array([piece in wanted for piece in by_score])
        by_score = [by_score[place] for place in np.argsort(-_likelihood(embedding, rows, is_used), kind="stable")]
    for piece in itertools.chain(by_score, ids):
        if len(kept) == size:
            break
        new = with_parts(piece) - kept
        if len(kept) + len(new) <= size:
            kept |= new
    return np.array(sorted(ids[piece] for piece in kept), np.int32)


def _likelihood(embedding: np.ndarray, rows: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """A score for each of `rows`, which come commonest first: how likely more text of the corpus's kind is to use it.

    An embedding tells a piece's language and register, so a least-squares fit of `is_used` to it finds the words that
    the corpus merely happens to lack. It is in float64, so that rounding does not change the choice.
    """
    parts = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(rows), _ROWS_AT_ONCE)]

    def features(part: slice) -> np.ndarray:
        return np.pad(embedding[rows[part]].astype(np.float64), ((0, 0), (0, 1)), constant_values=1)

    width = embedding.shape[1] + 1
    gram, moments = np.zeros((width, width)), np.zeros(width)
    for part in parts:
        block = features(part)
        gram += block.T @ block
        moments += is_used[part] @ block
    ridge = 1e-3 * np.trace(gram[:-1, :-1]) / width + 1e-12
    direction = np.linalg.solve(gram + ridge * np.eye(width), moments)
    fitted = np.concatenate([features(part) @ direction for part in parts])
    return 3 * fitted / (fitted.std() + 1e-12) - np.log(np.arange(len(rows)) + 100)


def _merge_path(piece: str, scores: dict[str, float]) -> set[str]:
    """The piece and its parts at each stage of SentencePiece's BPE: best score first, and leftmost in a tie."""
    parts = list(piece)
    path = {piece, *parts}
    while True:
        merges = [(-scores[a + b], place) for place, (a, b) in enumerate(itertools.pairwise(parts)) if a + b in scores]
        if not merges:
            return path
        _, place = min(merges)
        parts[place : place + 2] = [parts[place] + parts[place + 1]]
        path.add(parts[place])


def trim(stored: StoredModel, kept: np.ndarray) -> StoredModel:
    """The model with only these rows of its embeddings, and a SentencePiece file to match."""
    model = _Model.FromString(stored.vocabulary.proto)
    pieces = [model.pieces[index] for index in kept.tolist()]
    del model.pieces[:]
    model.pieces.extend(pieces)
    model.trainer_spec.vocab_size = len(kept)
    if "self_test_data" in model.DESCRIPTOR.fields_by_name:  # Its samples would no longer tokenise as recorded.
        model.ClearField("self_test_data")
    sizes = {
        key: len(kept) for key in ("vocabulary_size", "vocab_size_per_layer_input") if stored.config["config"].get(key)
    }
    return dataclasses.replace(
        stored,
        config=stored.config | {"config": stored.config["config"] | sizes},
        vocabulary=Vocabulary(model.SerializeToString()),
        reader=lambda name, _: stored.read(name)[kept] if name.endswith("embedding") else stored.read(name),
        trimmed_from=(stored, kept),
    )
