"""`--model=tiny`: a small Gemma 3 with random weights, and a vocabulary trained on the spot."""

import collections
import functools
import io
import itertools
import zlib
from collections.abc import Iterable

import numpy as np
import sentencepiece
from sentencepiece import sentencepiece_model_pb2

from gemma_keras.config import PromptConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.template import translation_prefix
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.model import matrices
from gemma_keras.model.stored import StoredModel

NAME = "tiny"
_SETTINGS = {
    "image_size": None,
    "vision_encoder": None,
    "num_layers": 3,
    "num_query_heads": 4,
    "num_key_value_heads": 1,
    "hidden_dim": 128,
    "intermediate_dim": 256,
    "head_dim": 32,
    "use_post_ffw_norm": True,
    "use_post_attention_norm": True,
    "use_sliding_window_attention": True,
    "sliding_window_size": 512,
}
_MOST_PAIRS, _MOST_CHARACTERS, _MERGES = 20_000, 3000, 1500


def train_vocabulary(pairs: Iterable[Pair], prompt: PromptConfig) -> Vocabulary:
    """A BPE vocabulary set up as Gemma's is: byte fallback, no normalisation, and the same special tokens."""
    prefix = translation_prefix(prompt.target_lang or "fr") if prompt.prefix is None else prompt.prefix
    texts = (text for pair in itertools.islice(pairs, _MOST_PAIRS) for text in (prefix, pair.source, pair.target))
    lines = [line[:1000] for text in texts for line in text.splitlines() if line]
    characters = collections.Counter(itertools.chain.from_iterable(lines))
    covered = sum(count for _, count in characters.most_common(_MOST_CHARACTERS)) / characters.total()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=(written := io.BytesIO()),
        model_type="bpe",
        vocab_size=256 + min(len(characters), _MOST_CHARACTERS) + _MERGES,
        hard_vocab_limit=False,
        character_coverage=max(covered, 0.98),
        byte_fallback=True,
        normalization_rule_name="identity",
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        split_digits=True,
        user_defined_symbols=["<start_of_turn>", "<end_of_turn>", "\n"],
        pad_id=0,
        eos_id=1,
        bos_id=2,
        unk_id=3,
        eos_piece="<eos>",
        bos_piece="<bos>",
        num_threads=1,
        minloglevel=2,
    )
    model = sentencepiece_model_pb2.ModelProto.FromString(written.getvalue())
    for index in range(-len(model.pieces) % 64):  # So that any usual mesh divides the embedding.
        model.pieces.add(piece=f"<unused{index}>", score=0, type=model.SentencePiece.USER_DEFINED)
    return Vocabulary(model.SerializeToString())


def create(vocabulary: Vocabulary, seed: int) -> StoredModel:
    config = {"class_name": "Gemma3Backbone", "config": {"vocabulary_size": vocabulary.size, **_SETTINGS}}
    return StoredModel(
        location=NAME, config=config, vocabulary=vocabulary, reader=functools.partial(random_weight, seed)
    )


def random_weight(seed: int, name: str, shape: tuple[int, ...]) -> np.ndarray:
    if len(shape) < 2:
        return np.zeros(shape, np.float32)
    inputs = shape[1] if name.endswith("embedding") else matrices.matrix_shape(name, shape)[0]
    weight = np.random.default_rng([seed, zlib.crc32(name.encode())]).standard_normal(shape, np.float32)
    weight *= inputs**-0.5
    return weight
