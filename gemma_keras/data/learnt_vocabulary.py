"""A vocabulary learnt from the training text, for a model that has none."""

import collections
import io
import itertools
from collections.abc import Iterable

import sentencepiece
from sentencepiece import sentencepiece_model_pb2

from gemma_keras.config import PromptConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.template import translation_prefix
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.text.languages import choose_directions

_MOST_PAIRS, _MOST_CHARACTERS, _MERGES = 20_000, 3000, 1500


def learn_vocabulary(pairs: Iterable[Pair], prompt: PromptConfig) -> Vocabulary:
    """A BPE vocabulary set up as Gemma's is: byte fallback, no normalisation, and the same special tokens."""
    targets = dict.fromkeys(direction.target_lang for direction in choose_directions(prompt))
    prefix = "".join(map(translation_prefix, targets)) if prompt.prefix is None else prompt.prefix
    texts = (text for pair in itertools.islice(pairs, _MOST_PAIRS) for text in (prefix, pair.source, pair.target))
    lines = [line[:1000] for text in texts for line in text.splitlines() if line]
    characters = collections.Counter(itertools.chain.from_iterable(lines))
    covered = sum(count for _, count in characters.most_common(_MOST_CHARACTERS)) / characters.total()
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=written,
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
