import subprocess
import sys

import pytest

from gemma_keras.errors import UserError
from gemma_keras.text.detection import wrong_language
from gemma_keras.text.languages import english_name, fit, normalise, recognise

FRENCH = "Nous avons passé toute la journée au bord de la rivière avec les enfants."
ENGLISH = "We spent the whole day by the river with the children and their friends."


@pytest.mark.parametrize(
    ("given", "tag"),
    [
        ("EN-US", "en-US"),
        ("eng_Latn", "en"),
        ("English", "en"),
        ("français", "fr"),
        ("fre", "fr"),
        ("pt_BR", "pt-BR"),
        ("Portuguese (Brazil)", "pt-BR"),
        ("Chinese (Traditional)", "zh-Hant"),
        ("arb_Arab", "ar"),
        ("iw", "he"),
        ("en_XX", "en"),
        ("sr@latin", "sr-Latn"),
    ],
)
def test_tags_and_names_are_normalised(given, tag):
    assert normalise(given) == tag


@pytest.mark.parametrize("given", ["", "xx", "und", "Germany", "French fries", "en-fr-de"])
def test_an_unknown_language_is_refused(given):
    with pytest.raises(UserError, match="Unknown language"):
        normalise(given)


def test_english_names_keep_the_region():
    assert [english_name(given) for given in ("fr", "Deutsch", "pt-BR")] == ["French", "German", "Portuguese (Brazil)"]


def test_the_usual_form_of_a_language_fits_better_than_another():
    assert fit("fr", "fr") > fit("FR-FR", "fr") > fit("fr-CA", "fr") > fit("fr-CA", "fr-FR") == 0
    assert fit("zh-TW", "zh-Hant") > fit("zh-CN", "zh-Hant") == 0


def test_everyday_words_are_not_taken_for_languages():
    assert [recognise(word) for word in ("id", "pos", "src", "Label", "Hi", "dev-fr")] == [None] * 6
    assert [recognise(word) for word in ("de", "yor", "ace_Arab", "German")] == ["de", "yo", "ace-Arab", "de"]


def test_a_wrong_language_is_named():
    assert wrong_language(FRENCH, "en") == "fr"
    assert wrong_language(ENGLISH + "\x1b\x85", "French") == "en"
    assert wrong_language(FRENCH, "fr-CA") is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Good morning", "fr"),
        (ENGLISH, "ewe"),
        ("Le grand étudiant dessine les grands chats.", "fr"),
        ("東京都立図書館利用案内及開館時間変更", "ja"),
    ],
)
def test_doubtful_text_is_not_called_wrong(text, expected):
    assert wrong_language(text, expected) is None


def test_without_the_detector_the_data_is_read_and_the_report_says_what_was_not_checked():
    code = """
import sys
sys.modules["pycld2"] = None
from gemma_keras.cli import main
main(["inspect", "--data=demo", "--max_pairs=20", "--clean"])
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "Read 20 pairs" in result.stdout
    assert "Languages were not checked." in result.stdout
    assert result.stderr.count("pip install pycld2") == 1
