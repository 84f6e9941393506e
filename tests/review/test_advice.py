"""Each warning names the words that it means."""

import pytest

from gemma_keras.review import advice
from gemma_keras.text.glossary import Term
from gemma_keras.text.segment import Checked, Problem

LONG = "The children went to the old market this morning, and they bought some apples there."


@pytest.mark.parametrize(
    ("problem", "source", "translation", "words"),
    [
        ("looping", "No.", "Eh bien " + "non " * 9, ["non non non non"]),
        ("looping", "No.", "N" + "o" * 25, ["o" * 25]),
        ("repeated", "Save the file.", "Enregistrer Le fichier, le fichier.", ["Le fichier"]),
        ("repeated", "Save the file.", "请保存文件保存文件。", ["保存文件"]),
        ("ran_on", "Yes.", "Oui.\nTraduire ceci", ["Traduire ceci"]),
        ("cut_off", LONG, "Les enfants sont allés au vieux marché ce ma", ["…nt allés au vieux marché ce ma"]),
        ("codes_guessed", "Open <b>{name}</b>", "Ouvrir <b>{name}</b>", ["<b>", "{name}", "</b>"]),
        ("broken_character", "A coffee.", "Un caf\ufffd noir.", ["caf\ufffd"]),
        ("altered_identifier", "Set max_depth in app.cfg", "Mettre profondeur_max dans app.cfg", ["max_depth"]),
        ("changed_number", "Take 3 of 12 or 40.", "Prenez trois des 13 ou 40.", ["12"]),
        ("unbalanced", "A (big) [dog]", "Un (gros) chien]", ["]"]),
        ("unbalanced", "Open 'it'", "Ouvrez 'le", ["'"]),
        ("too_short", LONG, "Oui.", ["The children went to the old market this morning, and they…"]),
    ],
)
def test_a_warning_has_the_words_with_the_problem(problem, source, translation, words):
    [found] = advice.on(source, Checked(translation, problems=[Problem(problem)], unsure=True), "fr")
    assert (found.problem, found.words) == (problem, words)


def test_every_problem_has_words_and_a_remedy_with_no_flag():
    checked = Checked("Un chien.", problems=list(Problem), missed=[Term("cat", ("chat", "matou"))])
    found = {each.problem: each for each in advice.on("A cat.", checked, "fr")}
    assert list(found) == list(Problem)
    assert found["missed_terms"].words == ["cat → chat / matou"]
    assert all(each.words and each.remedy and "--" not in each.remedy for each in found.values())


def test_a_low_confidence_alone_is_a_warning():
    assert advice.on("A cat.", Checked("Un chat."), "fr") == []
    [found] = advice.on("A cat.", Checked("Un chat.", unsure=True), "fr")
    assert (found.problem, found.words) == ("low_confidence", [])
