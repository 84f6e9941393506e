"""From texts to texts: order, examples, adapters and the default search."""

import dataclasses

import keras_hub
import numpy as np
import pytest
from sacrebleu import sentence_chrf

import gemma_keras
from gemma_keras import runs
from gemma_keras.config import DecodeConfig, ModelConfig, PromptConfig
from gemma_keras.formats import loading
from gemma_keras.inference import engine
from gemma_keras.inference.generator import Generator
from gemma_keras.inference.requests import Constraints, Phrase
from gemma_keras.inference.searches import SEARCHES
from gemma_keras.model.loaded import LoadedModel
from tests import tiny_models
from tests.inference import plain

SOURCES = [pair.source for pair in tiny_models.PAIRS[:6]]


@pytest.fixture(scope="module")
def generator(preset):
    network = gemma_keras.load(preset("gemma1"), lora_rank=0).network

    def make(examples=(), **decoding):
        config = DecodeConfig(max_new_tokens=6, beam_size=2, mbr_samples=2, decode_batch_size=4, **decoding)
        return Generator(LoadedModel(network=network, examples=examples, tuned=not examples), config)

    return make


@pytest.mark.parametrize("decoding", SEARCHES)
def test_order_and_blank_lines_are_kept_whatever_the_batch(generator, decoding):
    sources, translate = [*SOURCES[:2], "", "  ", *SOURCES[2:]], generator(decoding=decoding).translate
    together = translate(sources)
    assert together == [translate([source], first_line=line)[0] for line, source in enumerate(sources, 1)]
    assert [bool(result.text) for result in together] == [bool(source.strip()) for source in sources]
    assert [result.cut_off for result in together] == [bool(source.strip()) for source in sources]
    assert len({result.text for result in together}) > 2


def test_mbr_takes_the_candidate_nearest_to_all_and_one_of_them_is_greedy(generator):
    mbr = generator(decoding="mbr")
    candidates = ["un vélo rouge", "le chat dort", "le chat dort ici", "le chien dort ici", "le chat dort ici"]
    utilities = [sum(sentence_chrf(text, [other]).score for other in candidates) for text in candidates]
    assert mbr.engine.search.best(candidates) == np.argmax(utilities) == 2
    for greedy, chosen in zip(generator().translate(SOURCES), mbr.translate(SOURCES, n_best=2), strict=True):
        assert greedy.text in (chosen.text, *chosen.alternatives)


def test_each_source_has_its_own_constraints_beside_the_settings_guard(generator):
    guarded = generator(decoding="beam", no_repeat_ngram_size=1)
    term = Constraints(required=[Phrase([guarded.encoder.vocabulary.encode("chat")])])
    with_term, without = guarded.translate(SOURCES[:1] * 2, constraints=[term, Constraints()], n_best=2)
    assert "chat" in with_term.text
    assert "chat" not in without.text
    assert len({without.text, *without.alternatives, generator(decoding="beam").translate(SOURCES[:1])[0].text}) == 3


def test_examples_stand_before_the_prompt(generator, preset):
    shown = generator(examples=[["A cat.", "Un chat."]])
    vocabulary = shown.encoder.vocabulary
    text = "Translate this into French:\nA cat.\nUn chat.\n\nTranslate this into French:\nA dog.\n"
    after = plain.uncached("gemma1", keras_hub.models.Backbone.from_preset(str(preset("gemma1"))), 48)
    request = shown.request(gemma_keras.Pair("A dog.", ""))
    assert vocabulary.spell(request.prompt) == f"<bos>{text}"
    assert vocabulary.decode(request.prompt[request.shared :]) == "A dog.\n"
    assert shown.translate(["A dog."])[0].text == vocabulary.decode(plain.one_by_one(after, request, set())).strip()


def test_merged_adapters_give_the_text_of_unmerged_ones(preset, monkeypatch):
    network, random = gemma_keras.load(preset("gemma2"), lora_rank=2).network, np.random.default_rng(0)
    network.assign(lambda name: 0.2 * random.standard_normal(network.named()[name].shape))
    tuned, config = LoadedModel(network=network), DecodeConfig(max_new_tokens=6)
    merged = Generator(tuned, config).translate(SOURCES)
    assert merged != Generator(dataclasses.replace(tuned, adapters=False), config).translate(SOURCES)
    monkeypatch.setattr(engine, "_COPY_SHARE", 0)
    assert merged == Generator(tuned, config).translate(SOURCES)


def test_giving_up_leaves_the_engine_free(generator):
    translator, steps = generator(), iter(range(2))
    want, translator.on_step = translator.translate(SOURCES), lambda: next(steps)
    with pytest.raises(StopIteration):
        translator.translate(SOURCES)
    translator.on_step = lambda: None
    assert (translator.engine.pending, translator.translate(SOURCES)) == (0, want)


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
        generator().translate(["A cat.", "A cat. " * 3000])
