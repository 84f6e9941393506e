"""A verdict that first says whether the model is usable, and then what to try."""

import dataclasses
import random

import pytest

from gemma_keras.evaluation.comparison import System, compare
from gemma_keras.evaluation.diagnosis import Training, next_step
from gemma_keras.evaluation.pooling import pooled
from gemma_keras.evaluation.scores import chrf
from tests.evaluation.test_comparison import GOOD, POOR, REFERENCES, SOURCES, comparison

LOOPS = ["Le train du train du train du train du train du"] * 37 + GOOD[37:]


@pytest.mark.parametrize(
    ("outputs", "fault"),
    [
        (LOOPS, "37 of 40 outputs loop"),
        (SOURCES, "40 of 40 outputs copy the source"),
        (["Oui."] * 40, "is no better than copying the source"),
    ],
)
def test_a_model_that_beats_a_worse_one_is_still_unusable(outputs, fault):
    result = comparison(outputs, ["x"] * 40)
    assert (result.differences["chrf"].sign, result.outcome) == (1, "unusable")
    assert result.verdict.startswith("tuned is not usable: ")
    assert fault in result.verdict


def test_unrelated_text_is_unusable_also_where_a_copy_scores_nothing():
    chance = random.Random(0)
    references, outputs = (
        ["".join(chance.choices("あいうえおかきくけこさしすせそ", k=30)) for _ in range(40)] for _ in range(2)
    )
    tuned = System("tuned", outputs, [False] * 40, None)
    languages = {"source_lang": "en", "target_lang": "ja", "translation": True}
    result = compare(sources=SOURCES, references=references, tuned=tuned, base=None, seed=0, **languages)
    assert result.tuned.score("chrf") > result.copies["source"].score()
    assert "about as like other sentences' references" in result.verdict


def test_an_unusable_baseline_and_the_score_of_copying_are_shown():
    result = comparison(POOR, LOOPS)
    assert result.outcome == "better"
    assert result.verdict.endswith("the baseline is not usable: 37 of 40 outputs loop.")
    assert result.as_json()["copying"] == {"source": chrf(SOURCES, REFERENCES)}


def test_directions_pool_into_the_whole_and_an_unusable_one_is_named():
    parts = [comparison(GOOD, POOR), dataclasses.replace(comparison(LOOPS, POOR), target_lang="fr-CA")]
    whole = pooled(parts, seed=0)
    assert whole.tuned.score("chrf") == chrf(GOOD + LOOPS, 2 * REFERENCES)
    assert "In en:fr-CA it is not usable: 37 of 40 outputs loop." in whole.verdict
    outcomes = {key: own["outcome"] for key, own in whole.as_json()["directions"].items()}
    assert outcomes == {"en:fr": "better", "en:fr-CA": "unusable"}


@pytest.mark.parametrize(
    ("training", "advice", "also_if_improved"),
    [
        (Training(300), "more data", False),
        (Training(50_000), "larger model", False),
        (Training(300, toy=True), "pretrained", False),
        (Training(300, suspect_pairs=40), "--clean", True),
        (Training(300, close_matches=0.6), "--matches=1", True),
        (Training(300, close_matches=0.6, matches=1), "more data", False),
        (Training(300, metrics=[{"val_loss": 1.0}, {"loss": 0.1}, {"val_loss": 1.4}]), "fewer --epochs", True),
    ],
)
def test_the_next_step_follows_what_the_run_shows(training, advice, also_if_improved):
    assert advice in dataclasses.replace(comparison(LOOPS, POOR), training=training).verdict.partition("Next: ")[2]
    assert (next_step(training, improved=True) is not None) == also_if_improved
