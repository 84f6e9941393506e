import pytest

from gemma_keras.config import PromptConfig
from gemma_keras.data import tokens
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.template import Template
from tests import tiny_models


@pytest.mark.parametrize(("limit", "value"), [("_PAIRS_A_BATCH", 7), ("_CHARACTERS_A_BATCH", 300)])
def test_many_batches_give_the_pairs_and_tokens_of_one(monkeypatch, limit, value):
    vocabulary, pairs = tiny_models.vocabulary(), list(tiny_models.PAIRS[:40])
    encoder = Encoder(vocabulary, Template.choose(PromptConfig(), vocabulary, chat=False))
    [(_, whole)] = tokens.tokenise(pairs, encoder)
    monkeypatch.setattr(tokens, limit, value)
    batches, parts = zip(*tokens.tokenise(pairs, encoder), strict=True)
    assert len(batches) > 2
    assert [pair for batch in batches for pair in batch] == pairs
    assert list(map(len, batches)) == list(map(len, parts))
    assert tokens.Tokens.join(parts).fingerprint() == whole.fingerprint()
