"""The index against a plain comparison with every source."""

import os
import pickle
import random
import subprocess
import sys

from rapidfuzz import fuzz, process

from gemma_keras.text import memory
from gemma_keras.text.memory import Memory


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
    assert [match[:2] for match in stored.matches("Open the file ", 3)] == [
        ("Open the file", "d"),
        ("Open the red files", "b"),
    ]
    assert [match.target for match in stored.matches("Open the file", 3, but_itself=True)] == ["b"]
    assert [match.target for match in stored.matches("ファイルを閉じる", 1)] == ["c"]
    assert (
        stored.matches("Shut the window up now, quickly", 1) == stored.matches("", 1) == Memory().matches("a", 1) == []
    )
    assert (stored.exact("Open the file"), stored.exact("open the file")) == ("d", None)


def test_another_process_finds_the_same_matches():
    sources = sentences(500)
    stored = Memory((source, "x") for source in sources)
    here = [stored.matches(source, 2, but_itself=True) for source in sources]
    program = "import pickle, sys; m = pickle.load(sys.stdin.buffer)\n"
    program += "print([m.matches(source, 2, but_itself=True) for source in m.targets])"
    there = subprocess.run(
        [sys.executable, "-c", program],
        input=pickle.dumps(stored),
        capture_output=True,
        env=os.environ | {"PYTHONHASHSEED": "7"},
    )
    assert any(here)
    assert there.stdout.decode().strip() == str(here)
