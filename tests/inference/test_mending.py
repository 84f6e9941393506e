"""A pair of tags that a model has lost goes around its own words."""

import pytest

import gemma_keras
from gemma_keras.inference.generator import Translation
from gemma_keras.text import enclosures
from gemma_keras.text.segment import Problem
from tests.inference.scripted import answer_with
from tests.inference.test_translation import network, pipeline  # noqa: F401


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("A <b><i>red</i></b> [hat](a.md) {x}<br/>.", [("<b><i>", "red", "</i></b>"), ("[", "hat", "](a.md)")]),
        ("A <b>red <i>hat</i></b>.", []),
        ("A <b>red {x}</b> <i>hat</i>.", []),
        ("A <b>{x}</b> hat.", []),
        ("A <b></b> hat.", []),
    ],
)
def test_only_pairs_around_plain_words_are_enclosures(source, found):
    assert [(each.opening, each.words, each.closing) for each in enclosures.find(source)] == found


@pytest.mark.parametrize(
    ("answers", "wanted"),
    [
        ({"Who is your <b>father</b>?": "Qui est votre père ?", "father": "Père."}, "Qui est votre <b>père</b> ?"),
        ({"In <b>Paris</b>, {x}.": "{x}, à <i>Paris</i>.", "In Paris, {x}.": "{x}, à Paris."}, "{x}, à <b>Paris</b>."),
        (
            {"<b>Cat</b> or <i>cat</i>?": "Chat ou chats ?", "Cat": "Chat", "cat": "chat"},
            "<b>Chat</b> ou <i>chats</i> ?",
        ),
        ({"Use <b>C++</b> or <i>.env</i>.": "Prenez C++ ou .env."}, "Prenez <b>C++</b> ou <i>.env</i>."),
        ({"A dog saw a <b>dog</b>.": "Un toutou a vu un toutou."}, "Un toutou a vu un <b>toutou</b>."),
        ({"He has <b>a</b> cat.": "Il a un chat.", "a": "un"}, "Il a <b>un</b> chat."),
        ({"Press [Save](a.md).": "保存を押します。", "Save": "保存"}, "[保存](a.md)を押します。"),
        (
            {"The <b>dog</b> is in.": "Le chien est là.", "The toutou is in.": "Le toutou est là."},
            "Le <b>toutou</b> est là.",
        ),
        ({"A <b>dog</b> is in.": "Un toutou <b>est</b> là."}, "Un <b>toutou</b> est là."),
    ],
)
def test_tags_go_around_the_translation_of_their_words(network, monkeypatch, answers, wanted):  # noqa: F811
    asked = answer_with(monkeypatch, answers.__getitem__)
    [result] = pipeline(network, glossary={"dog": "toutou"}).translate([next(iter(answers))])
    assert (result.text, result.problems) == (wanted, [])
    assert len(asked) == len(answers)


def test_words_that_are_not_in_the_translation_leave_it_to_the_search_under_constraints(network, monkeypatch):  # noqa: F811
    answers = iter(["Il pleut des cordes.", "chats", "Il pleut <b>des cordes</b>."])
    asked = answer_with(monkeypatch, lambda _: next(answers))
    [result] = pipeline(network).translate(["It rains <b>cats</b>."])
    assert (result.text, result.problems) == ("Il pleut <b>des cordes</b>.", [])
    assert [len(request.constraints.required) for request in asked] == [0, 0, 2]
    assert asked[-1].constraints.ends_early


@pytest.mark.parametrize(
    ("source", "answers", "required"),
    [
        ("Move TwoBoneIK3D", ["Bouger DeuxBoneIK3D", "Bouger TwoBoneIK3D"], ["TwoBoneIK3D"]),
        (
            "Call get_status in a.gd1",
            ["Appeler get_état de a.gd1", "Appeler get_status de a.gd1"],
            ["get_status", "a.gd1"],
        ),
        ("Scale CanvasItems", ["Agrandir les CanvasItem"], []),
        ("Ask McGregor", ["Спроси Макгрегора"], []),
        ("Open the FileSystem", ["Ouvrir le système"], []),
    ],
)
def test_an_altered_identifier_is_required_in_a_second_search(network, monkeypatch, source, answers, required):  # noqa: F811
    left = iter(answers)
    asked = answer_with(monkeypatch, lambda _: next(left))
    [result] = pipeline(network, glossary={"FileSystem": "système"}).translate([source])
    assert (result.text, len(asked)) == (answers[-1], len(answers))
    decode = network.encoder.vocabulary.decode
    assert [decode(phrase.alternatives[0]).strip() for phrase in asked[-1].constraints.required] == required


@pytest.mark.parametrize(("decoding", "wanted"), [("beam", "Aimantations {x}"), ("greedy", "Alignement {x}")])
def test_the_beam_s_output_with_the_memory_s_words_wins_unless_it_has_a_fault(network, monkeypatch, decoding, wanted):  # noqa: F811
    memory = {"Grid snap": "Aimantation de grille", "No snap": "Sans aimantation", "Open": "Ouvrir"}
    others = tuple(map(Translation, ["Aimantation", "Accrochage {x}", "Aimantations {x}"]))
    asked = answer_with(monkeypatch, lambda _: Translation("Alignement {x}", alternatives=others))
    [result] = pipeline(network, memory=memory, decoding=decoding).translate(["Snap {x}"])
    assert (result.text, result.alternatives) == (wanted, [])
    assert [request.n_best > 1 for request in asked] == [decoding == "beam"]


def test_a_whole_prompt_s_tags_are_not_mended(network, monkeypatch):  # noqa: F811
    answer_with(monkeypatch, lambda _: "Un toutou.")
    [result] = pipeline(network, glossary={"dog": "toutou"}).translate(
        [gemma_keras.Pair("<b>dog</b>", "", whole_prompt=True)]
    )
    assert Problem.CODES_GUESSED not in result.problems
    assert result.text == "Un toutou."
