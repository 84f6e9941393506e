"""The index against a plain comparison with every source."""

import os
import pickle
import random
import subprocess
import sys

from rapidfuzz import fuzz, process

from gemma_keras.corpus.pairs import Pair
from gemma_keras.text import memory
from gemma_keras.text.memory import ExactMatch, Memory


def sentences(count):
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnop", k=chance.randint(2, 8))) for _ in range(400)]
    weights = [1 / rank for rank in range(1, 401)]
    return [" ".join(chance.choices(words, weights, k=chance.randint(5, 12))) for _ in range(count)]


def test_the_index_finds_what_comparing_with_every_source_finds(monkeypatch):
    monkeypatch.setattr(memory, "_POSTINGS", 300)  # So that this small memory is too large to read whole.
    sources = sentences(3000)
    stored = Memory((source, source.upper()) for source in sources)
    for source in sources[:100]:
        words = source.split()
        query = " ".join([*words[:2], "changed", *words[3:]])
        [match] = stored.matches(query, 1)
        assert match.similarity == process.extractOne(query, sources, scorer=fuzz.ratio)[1]
        assert match.target == match.source.upper()


def test_matches_come_best_first_and_never_from_far_off():
    stored = Memory(
        [("Open the file", "a"), ("Open the red files", "b"), ("ファイルを開く", "c"), (" Open the file", "d")]
    )
    assert [(match.source, match.target) for match in stored.matches("Open the file ", 3)] == [
        ("Open the file", "d"),
        ("Open the red files", "b"),
    ]
    assert [match.target for match in stored.matches("Open the file", 3, but_itself=True)] == ["b"]
    assert [match.target for match in stored.matches("ファイルを閉じる", 1)] == ["c"]
    assert (
        stored.matches("Shut the window up now, quickly", 1) == stored.matches("", 1) == Memory().matches("a", 1) == []
    )
    assert stored.exact("open the file") is None


def test_an_exact_match_is_of_the_same_context_or_else_the_commonest():
    stored = Memory(
        [
            Pair("Open", "Ouvrir", context="menu"),
            Pair("Open", "Ouvert", context="status"),
            *[("Save", "Enregistrer")] * 3,
            ("Save", "Sauver"),
            Pair("Free", "Libre"),
            Pair("Free", "Gratuit", context="price"),
            Pair("Quit", "Quitter", context="menu"),
            Pair("Quit", "Quitter", context="button"),
        ]
    )
    for each in (stored, pickle.loads(pickle.dumps(stored))):
        assert each.exact("Open", "menu") == ExactMatch("Ouvrir", disputed=False)
        assert each.exact("Open", "status") == ExactMatch("Ouvert", disputed=False)
        assert each.exact("Open", "door") == each.exact("Open") == ExactMatch("Ouvert", disputed=True)
        assert each.exact("Save") == each.exact("Save", "menu") == ExactMatch("Enregistrer", disputed=True)
        assert each.exact("Free") == ExactMatch("Libre", disputed=False)
        assert each.exact("Quit") == ExactMatch("Quitter", disputed=False)
    later = stored.updated([("Save", "Garder")])
    assert later.exact("Save") == ExactMatch("Garder", disputed=False)
    assert later.exact("Open", "menu").target == "Ouvrir"
    assert stored.exact("Save").target == "Enregistrer"


def test_a_fuzzy_match_prefers_the_same_context():
    stored = Memory(
        [
            Pair("Open file A", "Ouvrir A", context="menu"),
            Pair("Open file A", "A ouvert", context="status"),
            Pair("Open file B", "Ouverture de B", context="title"),
        ]
    )
    found = [stored.matches("Open file C", 1, context)[0].target for context in ("menu", "status", "title", "")]
    assert found == ["Ouvrir A", "A ouvert", "Ouverture de B", "A ouvert"]


def test_another_process_finds_the_same_matches():
    sources = sentences(500)
    stored = Memory((source, "x") for source in sources)
    here = [stored.matches(source, 2, but_itself=True) for source in sources]
    program = "import pickle, sys; m = pickle.load(sys.stdin.buffer)\n"
    program += "print([m.matches(source, 2, but_itself=True) for source, _, _ in m.entries()])"
    there = subprocess.run(
        [sys.executable, "-c", program],
        input=pickle.dumps(stored),
        capture_output=True,
        env=os.environ | {"PYTHONHASHSEED": "7"},
    )
    assert any(here)
    assert there.stdout.decode().strip() == str(here)
