"""From texts to texts: order, examples, adapters and the default search."""

import dataclasses

import numpy as np
import pytest
from sacrebleu import sentence_chrf

import gemma_keras
from gemma_keras import runs
from gemma_keras.config import DecodeConfig, ModelConfig, PromptConfig
from gemma_keras.formats import loading
from gemma_keras.inference import weights
from gemma_keras.inference.generator import Generator
from gemma_keras.inference.requests import Constraints, Output, Request, Result
from gemma_keras.inference.searches import SEARCHES
from gemma_keras.inference.translation import Pipeline
from gemma_keras.model.loaded import LoadedModel
from tests import tiny_models

SOURCES = [pair.source for pair in tiny_models.PAIRS[:6]]


def texts(generator, sources):
    requests = [generator.request(gemma_keras.Pair(source, "")) for source in sources]
    return [generator.read(result).text for result in generator.run(requests)]


@pytest.fixture(scope="module")
def generator(preset):
    network = gemma_keras.load(preset("gemma1"), lora_rank=0).network

    def make(examples=(), **decoding):
        config = DecodeConfig(max_new_tokens=6, beam_size=2, mbr_samples=2, decode_batch_size=8, **decoding)
        return Generator(LoadedModel(network=network, examples=examples, tuned=not examples), config)

    return make


def test_order_is_kept_whatever_the_batch(generator):
    greedy = generator()
    together = texts(greedy, SOURCES)
    assert together == [texts(greedy, [source])[0] for source in SOURCES]
    assert len(set(together)) > 2


def test_mbr_takes_the_candidate_nearest_to_all_with_its_own_log_probability(generator):
    mbr = generator(decoding="mbr")
    candidates = ["un vélo rouge", "le chat dort", "le chat dort ici", "le chien dort ici", "le chat dort ici"]
    utilities = [sum(sentence_chrf(text, [other]).score for other in candidates) for text in candidates]
    assert mbr.engine.search.best(candidates) == np.argmax(utilities) == 2
    outputs = [Output(mbr.encoder.vocabulary.encode(text), False, -index) for index, text in enumerate(candidates)]
    chosen = mbr.read(Result(Request(prompt=[2], cap=9, n_best=3), outputs))
    assert [(each.text, each.log_prob) for each in (chosen, *chosen.alternatives)] == [
        (candidates[index], -index) for index in (2, 0, 1)
    ]


def test_the_settings_guard_against_loops_is_in_every_request(generator):
    request = generator(no_repeat_ngram_size=3, repetition_penalty=1.5).request(gemma_keras.Pair("A cat.", ""))
    assert request.constraints == Constraints(no_repeat_ngram_size=3, repetition_penalty=1.5)


def test_examples_stand_before_the_prompt(generator):
    shown = generator(examples=[["A cat.", "Un chat."]])
    vocabulary = shown.encoder.vocabulary
    text = "Translate this into French:\nA cat.\nUn chat.\n\nTranslate this into French:\nA dog.\n"
    request = shown.request(gemma_keras.Pair("A dog.", ""))
    assert vocabulary.spell(request.prompt) == f"<bos>{text}"
    assert vocabulary.decode(request.prompt[request.shared :]) == "A dog.\n"


def test_merged_adapters_give_the_text_of_unmerged_ones(preset, monkeypatch):
    network, random = gemma_keras.load(preset("gemma1"), lora_rank=2).network, np.random.default_rng(0)
    network.assign(lambda name: 0.2 * random.standard_normal(network.named()[name].shape))
    tuned, config = LoadedModel(network=network), DecodeConfig(max_new_tokens=6, decode_batch_size=8)
    merged = texts(Generator(tuned, config), SOURCES)
    assert merged != texts(Generator(dataclasses.replace(tuned, adapters=False), config), SOURCES)
    monkeypatch.setattr(weights, "room_for_copies", lambda: 0)
    assert merged == texts(Generator(tuned, config), SOURCES)


@pytest.mark.parametrize(("whole_prompt", "search"), [(False, "beam"), (True, "greedy")])
def test_a_model_tuned_to_translate_searches_with_a_beam_unless_told_otherwise(preset, tmp_path, whole_prompt, search):
    model = gemma_keras.load(preset("gemma1"), lora_rank=2, prefix="" if whole_prompt else None)
    model.dataset([gemma_keras.Pair("A cat.", "Un chat.", whole_prompt=whole_prompt)])
    assert model._loaded().decoding == "greedy"
    model.network.assign(lambda name: np.ones(model.network.named()[name].shape))
    model.save(tmp_path)
    loaded = loading.load(ModelConfig(model=str(tmp_path)), PromptConfig())
    assert runs.Run(str(tmp_path)).record().decoding == gemma_keras.load(tmp_path)._loaded().decoding == search
    for asked in (None, "sample"):
        config = DecodeConfig(decoding=asked)
        assert Generator(loaded, config).engine.search == SEARCHES[asked or search](config)


def test_a_source_beyond_the_limit_is_refused_by_its_line(generator):
    with pytest.raises(gemma_keras.UserError, match="Line 2 is too long"):
        Pipeline(generator().model, DecodeConfig()).translate(["A cat.", "猫" * 5000])
