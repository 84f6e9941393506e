"""The checked path, on a model with random weights: whatever it writes, codes and terms must come through."""

import pytest

import gemma_keras
from gemma_keras.config import DecodeConfig
from gemma_keras.data.resources import Resources
from gemma_keras.inference.engine import Engine
from gemma_keras.inference.generator import Generator, Translation
from gemma_keras.inference.requests import Result
from gemma_keras.inference.translation import Pipeline, Problem
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.text import codes
from gemma_keras.text.languages import Direction

WITH_CODES = [
    'Press <g id="1">Save</g> or <b><i>Quit</i></b>.',
    "Hello {name}, you have %d of %s (%s).",
    "See [the guide](https://example.org/a) and `make`.",
    "{n, plural, one {# cat} other {# cats}} ran.",
]


@pytest.fixture(scope="module")
def network(preset):
    return gemma_keras.load(preset("gemma1"), lora_rank=0).network


def pipeline(network, *, memory=None, glossary=None, reuse=True, long_source=400, **decoding):
    resources = Resources().extended(Direction(), memory=memory, glossary=glossary)
    model = LoadedModel(network=network, resources=resources, long_source=long_source)
    return Pipeline(model, DecodeConfig(beam_size=2, decode_batch_size=8, **decoding), reuse=reuse)


@pytest.fixture
def scripted(network, monkeypatch):
    """Makes the model answer with the given texts in turn, and returns the list of the requests that it gets."""

    def script(*answers):
        left, asked = iter(answers), []

        def step(self):
            # In the order of the lines, and of the sentences in each.
            waiting = sorted(self._waiting, key=lambda request: request.line)
            asked.extend(waiting)
            self.cancel(waiting)
            return [Result(request, []) for request in waiting]

        monkeypatch.setattr(Engine, "step", step)
        monkeypatch.setattr(Generator, "read", lambda *_: Translation(next(left)))
        return asked

    return script


@pytest.mark.parametrize("decoding", ["greedy", "beam"])
def test_a_model_that_never_saw_a_code_keeps_them_all(network, decoding):
    plain = Generator(LoadedModel(network=network), DecodeConfig(max_new_tokens=8, decode_batch_size=8))
    assert not any(
        codes.are_kept(*both) for both in zip(WITH_CODES, (r.text for r in plain.translate(WITH_CODES)), strict=True)
    )
    results = pipeline(network, decoding=decoding, max_new_tokens=8).translate(WITH_CODES)
    for source, result in zip(WITH_CODES, results, strict=True):
        assert codes.are_kept(source, result.text), result.text
    assert Problem.CODES_GUESSED not in results[0].problems | results[1].problems


def test_the_search_enforces_a_term_that_the_model_would_never_write(network):
    glossary = {"cat": ["matou", "minou"], "Paris": "Paris"}
    [result] = pipeline(network, glossary=glossary, max_new_tokens=14).translate(["The cats of Paris."])
    assert [term.source for term in result.terms] == ["cats", "Paris"]
    assert "Paris" in result.text
    assert "matou" in result.text.lower() or "minou" in result.text.lower()


def test_an_exact_match_is_reused_unless_it_breaks_the_glossary_or_the_codes(network, scripted):
    memory = {"A cat.": "Un chat.", "A dog.": "Un chien.", "A %s.": "Un truc."}
    scripted("Un toutou.", "Un %s.", "Un félin.")
    results = pipeline(network, memory=memory, glossary={"dog": "toutou"}).translate(
        [" A cat.", "A dog.", "A %s.", " "]
    )
    assert [(each.text, each.from_memory) for each in results] == [
        *(("Un chat.", True), ("Un toutou.", False), ("Un %s.", False), ("", False))
    ]
    assert pipeline(network, memory=memory, reuse=False).translate(["A cat."])[0].text == "Un félin."


def test_a_long_text_is_translated_by_sentences_but_a_whole_prompt_is_not(network, scripted):
    asked = scripted("Il pleut.", "Elle dort.", "Oui, il pleut {x}.")
    text = "It is raining.  She sleeps."
    sources = [text, gemma_keras.Pair(text + " <b>", "", whole_prompt=True)]
    assert [each.text for each in pipeline(network, long_source=20).translate(sources)] == [
        "Il pleut.  Elle dort.",
        "Oui, il pleut {x}.",
    ]
    assert len(asked) == 3


def test_a_prompt_for_another_task_gets_no_splitting_and_no_codes(preset, scripted):
    scripted("Rain.")
    network = gemma_keras.load(preset("gemma1"), lora_rank=0, prefix="Summarise in French:\n").network
    [result] = pipeline(network, long_source=20).translate(["It is raining on https://example.org today. It goes on."])
    assert (result.text, result.problems) == ("Rain.", frozenset())


SOURCE = "The children walked to the old market with {name} this morning."
GOOD = "Les enfants sont allés au marché avec {name} ce matin."


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        ("", Problem.EMPTY),
        ("Oui {name}.", Problem.TOO_SHORT),
        ("Avec {name} " + "au marché " * 9, Problem.LOOPING),
        (f"{GOOD}\n\nIls sont partis.", Problem.RAN_ON),
        (GOOD.replace("{name}", "{nom}"), Problem.CODES_GUESSED),
    ],
)
def test_a_bad_output_is_tried_again_and_reported_if_it_stays_bad(network, scripted, bad, problem):
    asked = scripted(GOOD, bad, bad, GOOD, bad)
    first, mended, stuck = pipeline(network).translate([SOURCE] * 3)
    assert first == mended == (GOOD, frozenset(), [], [], False, [])
    assert problem in stuck.problems
    assert codes.are_kept(SOURCE, stuck.text)
    assert [bool(request.constraints.required) for request in asked] == [False] * 3 + [True] * 2
    assert bool(asked[-1].constraints.no_repeat_ngram_size) == (problem is Problem.LOOPING)
    assert bool(asked[-1].constraints.banned) == (problem is Problem.CODES_GUESSED)


def test_a_term_that_stays_missed_is_reported(network, scripted):
    scripted("Un chat.", "Un chat.")
    [result] = pipeline(network, glossary={"cat": "matou"}).translate(["A cat."])
    assert (result.problems, [term.targets for term in result.missed]) == ({Problem.MISSED_TERMS}, [("matou",)])
