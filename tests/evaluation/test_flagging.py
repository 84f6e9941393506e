"""What counts as a low confidence, and what the flags then catch."""

import pytest
from lxml import html

from gemma_keras.evaluation.comparison import System, compare
from gemma_keras.evaluation.flagging import Flagging, low_confidence
from gemma_keras.evaluation.pooling import pooled
from gemma_keras.evaluation.report import render_report

CONFIDENCES = [number / 100 for number in range(40, 80, 2)]


def comparison(bad, *, with_a_problem=(), confidences=CONFIDENCES, target_lang="fr"):
    """`bad` and `with_a_problem` are indices."""
    places = range(len(confidences))
    system = System(
        "tuned",
        outputs=["Rien" if place in bad else "Un chat noir" for place in places],
        cut_off=[False for _ in places],
        loss=None,
        confidences=confidences,
        with_a_problem=[place in with_a_problem for place in places],
    )
    return compare(
        sources=["A black cat" for _ in places],
        references=["Un chat noir" for _ in places],
        tuned=system,
        base=None,
        source_lang="en",
        target_lang=target_lang,
        translation=True,
        seed=0,
    )


@pytest.mark.parametrize(("bad", "low"), [([], 0.4), ([0, 5, 19], 0.46), (range(20), 1)])
def test_as_many_translations_are_under_low_as_are_bad(bad, low):
    assert low_confidence(comparison(bad).tuned) == low


def test_a_few_pairs_set_no_low_but_those_of_several_directions_count_together():
    first = comparison([0], confidences=CONFIDENCES[10:])
    second = comparison([3], confidences=CONFIDENCES[:10], with_a_problem=[3], target_lang="de")
    assert low_confidence(first.tuned) is None
    both = pooled([first, second], seed=0).tuned
    assert low_confidence(both) == 0.44
    assert Flagging.of(both, 0.44) == Flagging(0.44, total=20, bad=2, flagged=3, caught=1)


@pytest.mark.parametrize(
    ("bad", "share", "words"),
    [([0, 1, 5, 19], 0.75, "That catches 75% of the bad ones (3 of 4)."), ([], None, "None is bad.")],
)
def test_the_scores_and_the_report_say_what_is_flagged_and_what_that_catches(bad, share, words):
    result = comparison(bad, with_a_problem=[0, 18, 19])
    flagging = Flagging.of(result.tuned, 0.46)
    assert (flagging.as_json()["share_flagged"], flagging.as_json()["share_of_bad_caught"]) == (0.25, share)
    page = html.fromstring(render_report(result, metrics=[], facts={}, warnings=[], flagging=flagging).encode())
    text = " ".join(page.get_element_by_id("review").text_content().split())
    assert f"25% of the translations are flagged (5 of 20). {words}" in text
