"""Our exports in transformers and PEFT, and their folders in ours."""

import numpy as np
import pytest

import gemma_keras
from tests.export import exports
from tests.peers import cases

each_export = pytest.mark.parametrize(("name", "form"), cases.EXPORTS)


@pytest.fixture(scope="module")
def loaded(peer, trained, tmp_path_factory):
    """What the peers make of each export."""
    home, jobs = tmp_path_factory.mktemp("exports"), {}
    for name, form in cases.EXPORTS:
        job = jobs[f"{name} {form}"] = {"folder": exports.export(trained(name).run, form, home / f"{name}-{form}")}
        if form == "peft" and name not in (*cases.ON_WRITTEN, "tiny"):
            job["base"] = exports.export(trained(name).base, "hf", home / f"{name}-base")
    return peer("read", jobs)


@each_export
def test_the_peers_give_our_logits(loaded, trained, name, form):
    theirs = loaded[f"{name} {form}"]
    np.testing.assert_allclose(theirs["logits"], exports.logits(trained(name).model), rtol=0, atol=1e-4)
    assert not theirs["complaints"]
    # Training moved every adapter off zero, so dropping one would show.
    assert all(np.abs(np.array(weight)).max() > 1e-3 for weight in trained(name).model.network.trained().values())


@each_export
def test_the_peers_tokenise_prompt_and_stop_as_we_do(loaded, trained, name, form):
    theirs, encoder = loaded[f"{name} {form}"], trained(name).model.network.encoder
    vocabulary = encoder.vocabulary

    assert theirs["prompts"] == encoder.prompt_lists(exports.SOURCES)
    assert theirs["tokens"] == [[vocabulary.bos, *ids] for ids in vocabulary.tokenizer.tokenize(exports.SOURCES)]
    assert theirs["decoded"] == exports.SOURCES
    assert {encoder.stop, vocabulary.eos} <= set(theirs["stops"])


@pytest.mark.parametrize("name", cases.WRITTEN)
def test_a_folder_that_transformers_saved_gives_its_logits_and_tokens_here(written, name):
    model = gemma_keras.load(written[name]["folder"], lora_rank=0)

    np.testing.assert_allclose(exports.logits(model), written[name]["logits"], rtol=0, atol=1e-4)
    assert model.network.stored.vocabulary.tokenizer.tokenize(exports.SOURCES) == written[name]["tokens"]
