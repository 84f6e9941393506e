"""The checked path, on a model with random weights: whatever it writes, codes and terms must come through."""

import json
import math

import pytest

import gemma_keras
from gemma_keras.config import DecodeConfig
from gemma_keras.data.resources import Resources
from gemma_keras.inference.generator import Generator, Translation
from gemma_keras.inference.translation import Pipeline
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.text import codes
from gemma_keras.text.languages import Direction
from gemma_keras.text.segment import Problem, Segment
from tests.inference.scripted import answer_with

WITH_CODES = [
    'Press <g id="1">Save</g> or <b><i>Quit</i></b>.',
    "Hello {name}, you have %d of %s (%s).",
    "See [the guide](https://example.org/a) and `make`.",
    "{who, select, cat {A cat} other {Nobody}} ran.",
]
MEANINGS = [("Ouvrir", "menu"), ("Ouvrir", "button"), ("Ouvert", "status")]


@pytest.fixture(scope="module")
def network(preset):
    return gemma_keras.load(preset("gemma1"), lora_rank=0).network


def pipeline(network, *, memory=None, glossary=None, reuse=True, long_source=400, **decoding):
    resources = Resources().extended(Direction(), memory=memory, glossary=glossary)
    model = LoadedModel(network=network, resources=resources, long_source=long_source)
    return Pipeline(model, DecodeConfig(beam_size=2, decode_batch_size=8, **decoding), reuse=reuse)


@pytest.fixture
def scripted(monkeypatch):
    """Makes the model give these answers in turn, and returns the list of the requests that it gets."""

    def script(*answers):
        left = iter(answers)
        return answer_with(monkeypatch, lambda _: next(left))

    return script


def test_a_blank_source_gets_a_blank_translation_in_its_place(network, scripted):
    scripted("Un chat noir.", "Un chien.")
    results = pipeline(network).translate(["A big black cat.", "", "  ", "A dog."])
    assert [result.text for result in results] == ["Un chat noir.", "", "", "Un chien."]


@pytest.mark.parametrize("decoding", ["greedy", "beam"])
def test_a_model_that_never_saw_a_code_keeps_them_all(network, decoding):
    plain = Generator(LoadedModel(network=network), DecodeConfig(max_new_tokens=8, decode_batch_size=8))
    drafts = map(plain.read, plain.run([plain.request(gemma_keras.Pair(source, "")) for source in WITH_CODES]))
    assert not any(map(codes.are_kept, WITH_CODES, (draft.text for draft in drafts)))
    results = pipeline(network, decoding=decoding, max_new_tokens=8).translate(WITH_CODES)
    for source, result in zip(WITH_CODES, results, strict=True):
        assert codes.are_kept(source, result.text), result.text
        assert 0 < result.confidence < 0.5
    assert Problem.CODES_GUESSED not in [*results[0].problems, *results[1].problems]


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
    assert [each.text for each in results] == ["Un chat.", "Un toutou.", "Un %s.", ""]
    assert [each.made_by for each in results] == ["memory", "model", "model", "model"]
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
    assert (result.text, result.problems) == ("Rain.", [])


SOURCE = "The children walked to the old market with {name} this morning."
GOOD = "Les enfants sont allés au marché avec {name} ce matin."


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        ("", Problem.EMPTY),
        ("Oui {name}.", Problem.TOO_SHORT),
        ("Avec {name} " + "au marché " * 9, Problem.LOOPING),
        (f"{GOOD}\nIls sont partis.", Problem.RAN_ON),
        (GOOD.replace("{name}", "{nom}"), Problem.CODES_GUESSED),
    ],
)
def test_a_bad_output_is_tried_again_and_reported_if_it_stays_bad(network, scripted, bad, problem):
    asked = scripted(GOOD, bad, bad, GOOD, bad)
    first, mended, stuck = pipeline(network).translate([SOURCE.replace("old", word) for word in ("old", "new", "big")])
    assert (first.text, first.problems) == (mended.text, mended.problems) == (GOOD, [])
    assert problem in stuck.problems
    assert codes.are_kept(SOURCE, stuck.text)
    assert [bool(request.constraints.required) for request in asked] == [False] * 3 + [True] * 2
    assert bool(asked[-1].constraints.no_repeat_ngram_size) == (problem is Problem.LOOPING)
    banned = {network.encoder.vocabulary.decode(tokens).strip(" ") for tokens in asked[-1].constraints.banned}
    assert "\n" in banned
    assert ("{nom}" in banned) == (problem is Problem.CODES_GUESSED)


def test_a_term_that_stays_missed_is_reported(network, scripted):
    scripted("Un chat.", "Un chat.")
    [result] = pipeline(network, glossary={"cat": "matou"}).translate(["A cat."])
    assert (result.problems, [term.targets for term in result.missed]) == ([Problem.MISSED_TERMS], [("matou",)])
    assert json.dumps(result.problems) == '["missed_terms"]'
    assert str(result.problems) == "['missed_terms']"


def test_the_context_chooses_among_the_memory_s_translations_and_a_dispute_is_flagged(network):
    memory = [gemma_keras.Pair("Open", target, context=context) for target, context in MEANINGS]
    rebuilt = Resources().extended(Direction(), memory=memory).remembered()
    results = pipeline(network, memory=rebuilt).translate([Segment("Open", "menu"), Segment("Open", "status"), "Open"])
    assert [(each.text, each.problems, each.confidence) for each in results] == [
        ("Ouvrir", [], 1),
        ("Ouvert", [], 1),
        ("Ouvrir", [Problem.DISPUTED], 1),
    ]


def test_equal_texts_share_a_search_unless_their_contexts_change_the_prompt_or_they_are_sampled(preset, monkeypatch):
    network = gemma_keras.load(preset("gemma1"), lora_rank=0, matches=1).network
    asked = answer_with(monkeypatch, lambda prompt: prompt.split("\n")[1])  # The match's target.
    memory = [gemma_keras.Pair("Open", target, context=context) for target, context in MEANINGS]
    segments = [Segment("Open!", context, f"a.po:{line}") for line, context in enumerate(["menu", "status", "button"])]
    results = pipeline(network, memory=memory).translate(segments)
    assert [(each.text, each.segment) for each in results] == list(
        zip(["Ouvrir", "Ouvert", "Ouvrir"], segments, strict=True)
    )
    assert len(asked) == 2
    pipeline(network, memory=memory, decoding="sample").translate(segments)
    assert len(asked) == 2 + 3


def test_a_segment_s_own_match_is_shown_first_piece_by_piece_and_is_never_reused(preset, monkeypatch):
    network = gemma_keras.load(preset("gemma1"), lora_rank=0, matches=1).network
    answer_with(monkeypatch, lambda prompt: prompt.split("\n")[1])  # The match's target.
    segments = [
        Segment("Open it"),
        Segment("Open it", match=("Unlock", "Déverrouiller")),
        Segment("Shut", match=("Shut", "Fermé")),
        Segment("She sleeps well. It is raining.", match=("It was raining. She sleeps.", "Il pleuvait. Elle dort.")),
    ]
    results = pipeline(network, memory={"Open": "Ouvrir"}, long_source=20).translate(segments)
    assert [each.text for each in results] == ["Ouvrir", "Déverrouiller", "Fermé", "Elle dort. Il pleuvait."]
    assert {each.made_by for each in results} == {"model"}


def test_the_model_s_translations_are_proofread_and_left_as_they_are(network, monkeypatch):
    asked = answer_with(monkeypatch, lambda _: "Ajoutez 4 (nœuds.")
    sources = ["Add 3 nodes.", "Add 5 nodes.", gemma_keras.Pair("Add 3 nodes.", "", whole_prompt=True)]
    results = pipeline(network, memory={"Add 5 nodes.": "Ajoutez 6 (nœuds."}).translate(sources)
    assert [each.problems for each in results] == [[Problem.CHANGED_NUMBER, Problem.UNBALANCED], [], []]
    assert (results[0].text, len(asked)) == ("Ajoutez 4 (nœuds.", 2)


@pytest.mark.parametrize(("low", "unsure"), [(None, [True, False]), (0.0, [False, False]), (1.0, [True, True])])
def test_a_confidence_under_the_model_s_own_low_needs_a_look(network, scripted, low, unsure):
    scripted(*(Translation("Un chat.", log_prob=log_prob) for log_prob in (-9.0, -0.1)))
    resources = Resources().extended(Direction(), memory={"Yes.": "Oui."})
    model = LoadedModel(network=network, resources=resources, low_confidence=low)
    results = Pipeline(model, DecodeConfig(decode_batch_size=8)).translate(["A cat.", "One cat.", "Yes."])
    assert [each.needs_a_look for each in results] == [*unsure, False]


def test_a_shared_search_outlives_a_task_that_is_cancelled(network, scripted):
    scripted("Un chat.")
    shared = pipeline(network)
    first, second = shared.prepare("A cat."), shared.prepare("A cat.")
    shared.submit([first, second])
    shared.cancel({first})
    assert (shared.step(), shared.pending) == ([second], 0)
    assert (first.result, second.result.text) == (None, "Un chat.")


def test_confidence_is_the_mean_over_the_characters_of_the_outputs_that_were_kept(network, monkeypatch):
    right = Translation("Elle dort, {x}.", log_prob=-3.0)
    answers = {
        "It is raining.": Translation("Il pleut.", log_prob=-5.0),
        "She sleeps, {x}.": Translation("Elle dort.", log_prob=-0.1, alternatives=(right,)),
    }
    answer_with(monkeypatch, answers.get)
    [result] = pipeline(network, memory={"Yes.": "Oui."}).translate(["It is raining.\nYes.\nShe sleeps, {x}."])
    assert (result.text, result.made_by) == ("Il pleut.\nOui.\nElle dort, {x}.", "model")
    assert result.confidence == pytest.approx(math.exp(4 * -8 / len("Il pleut.Elle dort, {x}.")))


def test_an_icu_plural_gets_the_targets_forms_from_numbers(network, monkeypatch):
    answers = {"1 cat": "1 kot", "3 cats": "3 koty", "5 cats": "5 kotów", "1.5 cats": "półtora kota"}
    answer_with(monkeypatch, answers.get)
    source = gemma_keras.Pair("{g, select, other {{n, plural, one {# cat} other {# cats}}}}", "", "en", "pl")
    [result] = pipeline(network).translate([source])
    forms = "one {# kot} few {# koty} many {# kotów} other {# półtora kota}"
    assert result.text == "{g, select, other {{n, plural, " + forms + "}}}"
    assert Problem.CODES_GUESSED in result.problems


def test_a_count_that_the_model_spells_out_is_required_in_a_second_search(network, scripted):
    asked = scripted("Trois chats", "3 chats")
    [result] = pipeline(network).translate([Segment("3 cats", numbers=("3",))])
    assert result.text == "3 chats"
    assert [len(request.constraints.required) for request in asked] == [0, 1]


def test_the_memory_is_asked_for_a_message_as_its_file_has_it(network, scripted):
    scripted("Fermer")
    sources = [Segment("Exit", original="E&xit"), Segment("Close", original="&Close")]
    results = pipeline(network, memory={"E&xit": "&Quitter"}).translate(sources)
    assert [(each.text, each.is_verbatim) for each in results] == [("&Quitter", True), ("Fermer", False)]


def test_a_segment_that_is_too_long_is_refused_by_its_place(network):
    with pytest.raises(gemma_keras.UserError, match=r'a\.po:7 is too long: "猫猫'):
        pipeline(network).check(Segment("猫" * 5000, place="a.po:7"))


def test_on_step_can_stop_a_translation_and_leaves_nothing_behind(network):
    stopped = Pipeline(LoadedModel(network=network), DecodeConfig(decode_batch_size=8), on_step=lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        stopped.translate(["A cat."])
    assert stopped.pending == 0
