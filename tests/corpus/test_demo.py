import re

import pytest

from gemma_keras.corpus.demo import demo_pairs
from gemma_keras.errors import UserError

PAIRS = demo_pairs(20_000, seed=1)


def test_the_seed_fixes_the_pairs():
    assert demo_pairs(50, 1) == PAIRS[:50] != demo_pairs(50, 2)


def test_translation_is_one_to_one():
    assert len({pair.source for pair in PAIRS}) == len({pair.target for pair in PAIRS}) == len(PAIRS)
    other = {pair.source: pair.target for pair in demo_pairs(20_000, seed=2)}
    shared = [pair for pair in PAIRS if pair.source in other]
    assert shared
    assert all(other[pair.source] == pair.target for pair in shared)


def test_sentences_have_three_to_ten_words():
    assert all(3 <= len(text.split()) <= 10 for pair in PAIRS for text in (pair.source, pair.target))


@pytest.mark.parametrize(
    ("english", "french"),
    [
        (r"the white plates", "les assiettes blanches"),
        (r"the small apple\b", "la petite pomme"),
        (r"the apple\b", "la pomme"),
        (r"the bee\b", "l'abeille"),
        (r"my ladder\b", "mon échelle"),
        (r"my pretty ladder\b", "ma jolie échelle"),
        (r"do not buy a plane", "n'achètent pas d'avion"),
        (r"happy kings", "rois heureux"),
        (r"cows are not tired", "ne sont pas fatiguées"),
    ],
)
def test_agreement_elision_and_order(english, french):
    targets = [pair.target.lower() for pair in PAIRS if re.search(english, pair.source.lower())]
    assert targets
    assert all(re.search(french, target) for target in targets)


def test_no_elision_is_missed():
    assert not [pair for pair in PAIRS if re.search(r"\b(le|la|ne|de|ma) [aeiouéè]", pair.target.lower())]
    assert not [pair for pair in PAIRS if re.search(r"\ba [aeiou]", pair.source.lower())]


def test_demo_data_goes_either_way_and_no_other(read):
    forward = read("demo")
    assert len(forward) == 8000
    assert read("demo", source_lang="French", target_lang="en", max_pairs=3) == [pair[::-1] for pair in forward[:3]]
    with pytest.raises(UserError, match="present: en, fr"):
        read("demo", target_lang="de")
