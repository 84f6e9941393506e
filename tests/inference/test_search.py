"""The cache loop and the searches, against the stock model run on the whole text at every step."""

import functools
import itertools

import jax
import keras_hub
import numpy as np
import pytest
from sacrebleu import sentence_chrf

import gemma_keras
from gemma_keras.config import DecodeConfig
from gemma_keras.inference import beam, cache, mbr, sampling
from gemma_keras.inference.generator import Generator
from gemma_keras.model import families
from gemma_keras.model.decoder import Decoder
from gemma_keras.model.loaded import LoadedModel
from tests import tiny_models


def uncached(family, backbone, length):
    """From texts to the log-probabilities of the token after each."""
    stock = tiny_models.stock_model(family, backbone)

    def after(texts):
        ids = np.array([text + [0] * (length - len(text)) for text in texts], np.int32)
        logits = stock.predict_on_batch(tiny_models.stock_inputs(stock, ids))
        return np.array(jax.nn.log_softmax(logits[np.arange(len(texts)), [len(text) - 1 for text in texts]]))

    return after


def rows_of(backbone, prompts, shared):
    weights = {name: jax.numpy.array(variable.numpy()) for name, variable in families.named_weights(backbone).items()}
    prefix = cache.Prefix.compute(Decoder(architecture=families.architecture(backbone)), weights, prompts[0][:shared])
    return cache.DecodeBatch(prefix, prompts)


@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_cached_scores_equal_uncached_as_rows_end_fork_and_outgrow_their_store(preset, family):
    backbone = keras_hub.models.Backbone.from_preset(str(preset(family)))
    random, after = np.random.default_rng(0), uncached(family, backbone, 48)
    texts = [[2, 30, 31, *random.integers(4, 300, length).tolist()] for length in (1, 9, 4, 14, 2)]
    rows, parents, tokens = rows_of(backbone, texts, 3), np.arange(5), None
    for step in range(22):
        scores, ids = rows.step(parents, tokens, 2, normalise=True)
        want = after(texts + texts[:1] * (5 - len(texts)))[: len(texts)]
        np.testing.assert_allclose(scores, -np.sort(-want)[:, :2], atol=1e-4)
        np.testing.assert_allclose(scores, np.take_along_axis(want, ids, 1), atol=1e-4)
        parents = np.array({2: [1, 3, 3, 4, 0], 4: [0, 1, 2, 4], 6: [1, 3]}.get(step, range(len(texts))))
        tokens = random.integers(4, 300, len(parents))
        texts = [[*texts[parent], token] for parent, token in zip(parents, tokens, strict=True)]


def test_the_grouped_search_finds_the_likeliest_words():
    random = np.random.default_rng(0)
    embedding, hidden = random.standard_normal((1024, 8), np.float32), random.standard_normal((3, 1, 8), np.float32)
    decoder = Decoder(architecture=families.architecture(tiny_models.stock_backbone("gemma1")))
    _, ids = cache._likeliest(decoder, embedding, hidden, 6, False)
    assert np.array_equal(ids, np.argsort(-hidden[:, 0] @ embedding.T)[:, :6])


@pytest.fixture(scope="module")
def toy():
    """A model of four words, of which 1 stops, and every finished text of up to five for some prompts."""
    backbone = tiny_models.stock_backbone("gemma2", seed=3, vocabulary_size=4)
    after, prompts = uncached("gemma2", backbone, 10), [[2, *rest] for rest in itertools.product((0, 2, 3), repeat=2)]
    beginnings = [list(text) for length in range(5) for text in itertools.product((0, 2, 3), repeat=length)]
    every = []
    for prompt in prompts:
        table = dict(zip(map(tuple, beginnings), after([prompt + text for text in beginnings]), strict=True))
        ended = [(*text, 1) for text in beginnings]
        every.append({text: sum(table[text[:place]][token] for place, token in enumerate(text)) for text in ended})
    return functools.partial(rows_of, backbone, prompts, 1), sampling.Limits(stops={1}, lengths=[5] * 9), every


def test_a_wide_beam_equals_an_exhaustive_search(toy):
    rows, limits, every = toy
    winners = set()
    for penalty in (0, 1, 2):
        found = [tuple(output.tokens) for output in beam.search(rows(), limits, size=324, length_penalty=penalty)]
        assert found == [max(scores, key=lambda text: scores[text] / len(text) ** penalty) for scores in every]
        winners.add(tuple(found))
    assert len(winners) > 1


def test_a_beam_of_one_is_greedy(toy):
    rows, limits, _ = toy
    assert beam.search(rows(), limits, size=1, length_penalty=0) == sampling.greedy(rows(), limits)


def test_sampling_draws_by_temperature_within_the_nucleus():
    logits, random = np.log([0.5, 0.3, 0.15, 0.05]), np.random.default_rng(0)
    for temperature, top_p, shares in [
        (1, 1, [0.5, 0.3, 0.15, 0.05]),
        (1, 0.7, [0.625, 0.375, 0, 0]),
        (0.5, 0.9, [25 / 34, 9 / 34, 0, 0]),
    ]:
        sampler = sampling.Sampler(temperature=temperature, top_k=4, top_p=top_p)
        drawn = np.bincount([sampler.draw(logits, random) for _ in range(5000)], minlength=4) / 5000
        np.testing.assert_allclose(drawn, shares, atol=0.025)


def test_mbr_takes_the_candidate_nearest_to_all():
    candidates = ["un vélo rouge", "le chat dort", "le chat dort ici", "le chien dort ici", "le chat dort ici"]
    utilities = [sum(sentence_chrf(text, [other]).score for other in candidates) for text in candidates]
    assert mbr.choose(candidates) == np.argmax(utilities) == 2


@pytest.fixture(scope="module")
def generator(preset):
    network = gemma_keras.load(preset("gemma1"), lora_rank=0).network

    def make(examples=(), **decoding):
        config = DecodeConfig(max_new_tokens=6, **decoding)
        return Generator(LoadedModel(network=network, examples=examples, tuned=not examples), config)

    return make


@pytest.mark.parametrize("decoding", ["greedy", "sample", "beam", "mbr"])
def test_order_and_blank_lines_are_kept_whatever_the_batches(generator, decoding):
    sources = [pair.source for pair in tiny_models.PAIRS[:6]]
    sources[2:2] = ["", "  "]
    options = {"decoding": decoding, "beam_size": 2, "mbr_samples": 2}
    together = generator(**options).translate(sources)
    alone = [generator(**options).translate([source], first_line=line)[0] for line, source in enumerate(sources, 1)]
    assert together == alone == generator(**options, decode_batch_size=4).translate(sources)
    assert [bool(result.text) for result in together] == [bool(source.strip()) for source in sources]
    assert [result.cut_off for result in together] == [bool(source.strip()) for source in sources]
    assert len({result.text for result in together}) > 2


def test_examples_stand_before_the_prompt(generator, preset):
    shown = generator(examples=[["A cat.", "Un chat."]])
    vocabulary = shown.encoder.vocabulary
    text = "Translate this into French:\nA cat.\nUn chat.\n\nTranslate this into French:\nA dog.\n"
    after = uncached("gemma1", keras_hub.models.Backbone.from_preset(str(preset("gemma1"))), 48)
    ids = [vocabulary.bos, *vocabulary.tokenizer.tokenize([text])[0]]
    for _ in range(6):
        ids.append(int(after([ids])[0].argmax()))
    assert vocabulary.decode([vocabulary.bos, *shown._context]) == text.partition("\n\n")[0] + "\n\n"
    assert shown.translate(["A dog."])[0].text == vocabulary.decode(ids[-6:]).strip()


def test_a_source_beyond_the_limit_is_refused_by_its_line(generator):
    with pytest.raises(gemma_keras.UserError, match="Line 2 is too long"):
        generator().translate(["A cat.", "A cat. " * 3000])
