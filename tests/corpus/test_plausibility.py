"""Corpora that are mostly wrong are refused, and odd but sound ones are not."""

import pytest

import gemma_keras
from gemma_keras import Pair, UserError
from gemma_keras.corpus.demo import demo_pairs
from gemma_keras.corpus.plausibility import refuse_if_implausible

pytest.importorskip("pycld2")

GOOD = list({pair.source: pair for pair in demo_pairs(300, 0)}.values())[:200]
SWAPPED = [pair._replace(source=pair.target, target=pair.source) for pair in GOOD]
COPIED = [pair._replace(target=pair.source) for pair in GOOD]
GARBLED = [pair._replace(target=pair.target.encode().decode("latin-1")) for pair in GOOD]
WORDS = [
    *(("Open the file", "Ouvrir le fichier"), ("Save your work", "Enregistrer le travail"), ("Close", "Fermer")),
    *(("New window", "Nouvelle fenêtre"), ("Print the page", "Imprimer la page"), ("Search", "Rechercher")),
    *(("Show the settings", "Afficher les paramètres"), ("Delete all", "Tout supprimer"), ("Help", "Aide")),
]
LABELS = [Pair(source, target, "en", "fr") for source, target in WORDS * 5]


def in_languages(pairs, source_lang, target_lang):
    return [pair._replace(source_lang=source_lang, target_lang=target_lang) for pair in pairs]


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        (SWAPPED, "sides look swapped"),
        (GOOD[:70] + SWAPPED[70:], "sides look swapped"),
        (in_languages(LABELS, "fr", "en"), "sides look swapped"),
        (in_languages(GOOD, "en", "de"), "reads as en:fr, not en:de"),
        (GOOD + in_languages(GOOD[:40], "fr", "en"), "reads as en:fr, not fr:en"),
        (GOOD[:80] + COPIED[80:], "60% of the targets are copies"),
        (GARBLED, "are garbled"),
        ([pair._replace(source=pair.source * 9) for pair in GOOD], "far longer or shorter"),
    ],
)
def test_a_corpus_that_is_mostly_wrong_is_refused_with_its_cause(pairs, cause):
    with pytest.raises(UserError, match=f"The data looks wrong. .*{cause}.* pass --force"):
        refuse_if_implausible(pairs, "The data")


@pytest.mark.parametrize(
    ("pairs", "translates"),
    [
        (GOOD + LABELS, True),
        (GOOD[:140] + SWAPPED[140:170] + COPIED[170:], True),
        (COPIED[:9], True),
        (in_languages(GOOD, "en", "fon"), True),  # The detector does not know Fon.
        (in_languages(COPIED, "en-US", "en-GB"), True),
        (COPIED, False),
        ([pair._replace(whole_prompt=True) for pair in SWAPPED], True),
    ],
)
def test_a_minority_of_faults_an_unknown_language_and_another_task_are_no_grounds(pairs, translates):
    assert refuse_if_implausible(pairs, "The data", translates=translates) is None


def test_split_pairs_refuses_and_strips_as_train_does():
    with pytest.raises(UserError, match="swapped"):
        gemma_keras.split_pairs(SWAPPED)
    assert sum(map(len, gemma_keras.split_pairs(SWAPPED, force=True))) == 200
    summaries = [(f" {pair.source} {pair.source}\n", f"{pair.source}\n") for pair in GOOD]
    train, _ = gemma_keras.split_pairs(summaries, validation_fraction=0)
    assert [pair.target for pair in train] == [pair.source for pair in GOOD]
