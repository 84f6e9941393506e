"""Finding terms in a source, judging a translation, and mining word pairs."""

import pytest

from gemma_keras.text import mining
from gemma_keras.text.glossary import Glossary
from gemma_keras.text.languages import Direction

ENTRIES = [
    *(("policy", "règle"), ("policy", "stratégie"), ("row", "ligne"), ("row level security", "sécurité des lignes")),
    *(
        ("setting", "réglage"),
        ("use", "usage"),
        ("C++", "C++"),
        ("IT", "informatique"),
        ("Windows", "Windows"),
        ("log-in", "connexion"),
    ),
]


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("Two POLICIES and a policy", ["policy"]),
        ("Row-level security hides a row", ["Row-level security", "row"]),
        ("Rows, level security", ["Rows"]),
        ("Set the user's arrow", []),
        ("C is not C++.", ["C++"]),
        ("A window of WINDOWS", ["WINDOWS"]),
        ("Ask IT about it", ["IT"]),
        ("The log in page", ["log in"]),
        ("Run `policy` for {row}", []),
    ],
)
def test_terms_are_found_whatever_their_case_or_ending_and_longest_first(source, found):
    assert [term.source for term in Glossary(ENTRIES).find(source)] == found


@pytest.mark.parametrize(
    ("source", "translation", "form"),
    [
        ("A policy", "Des Règles", "Règles"),
        ("A policy", "Une stratégie", "stratégie"),
        ("A policy", "Une politique {règle}", None),
        ("A row", "L'alignement", None),
        ("In C++", "En C++", "C++"),
        ("In C++", "En c++", None),
    ],
)
def test_any_allowed_target_may_be_inflected_but_a_name_may_not(source, translation, form):
    glossary = Glossary(ENTRIES)
    [term] = glossary.find(source)
    assert glossary.form_used(term, translation) == form


@pytest.mark.parametrize(
    ("languages", "entry", "source", "good", "bad"),
    [
        (("ja", "en"), ("ファイル", "file"), "設定ファイルを開く", "Open the files", "Open the profile"),
        (("en", "zh"), ("file", "文件"), "Open files", "打开文件夹", "打开档案"),
        (("en", "de"), ("storage", "Speicher"), "Storage costs", "Die Datenspeicherkosten", "Die Lagerkosten"),
        (("fr", "wo"), ("école", "daara"), "Les écoles", "Daara yi", "Lekool yi"),
    ],
)
def test_other_languages(languages, entry, source, good, bad):
    glossary = Glossary([entry], Direction(*languages))
    terms = glossary.find(source)
    assert (len(terms), glossary.missed(terms, good), glossary.missed(terms, bad)) == (1, [], terms)


def test_words_that_go_together_are_mined():
    nouns, verbs = {"house": "maison", "garden": "jardin", "window": "fenêtre"}, {"paints": "peint", "sells": "vend"}
    pairs = [(f"He {verb} the {noun}", f"Il {verbs[verb]} un {nouns[noun]}") for noun in nouns for verb in verbs]
    assert mining.word_pairs(pairs) == nouns | verbs
    assert mining.word_pairs([]) == mining.word_pairs([("a", "b")]) == {}
