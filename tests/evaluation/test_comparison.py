import json
import subprocess
import sys

import numpy as np
import pytest

from gemma_keras.evaluation.comparison import System, compare, signed
from gemma_keras.evaluation.scores import chrf

SOURCES = [f"Train {number} leaves from the last platform." for number in range(100, 140)]
REFERENCES = [f"Le train {number} part du dernier quai." for number in range(100, 140)]
GOOD = [line.replace("quai", "quai" + "s" * (index % 3)) for index, line in enumerate(REFERENCES)]
POOR = [line.replace("part du dernier", "quitte le") for line in REFERENCES]


def comparison(tuned, base, *, loss=1.25, translation=True):
    count = len(tuned)
    return compare(
        sources=SOURCES[:count],
        references=REFERENCES[:count],
        tuned=System("tuned", tuned, np.arange(count) < 2, loss),
        base=base and System("base (5 examples)", base, [False] * count, None),
        source_lang="en",
        target_lang="fr",
        translation=translation,
        seed=0,
    )


def test_the_verdict_gives_the_direction_the_difference_and_its_interval():
    gain = chrf(GOOD, REFERENCES) - chrf(POOR, REFERENCES)
    better, worse = comparison(GOOD, POOR), comparison(POOR, GOOD)
    low, high = better.as_json()["difference"]["chrf"]["interval"]
    assert 0 < low < gain < high
    assert better.verdict == (
        f"tuned is better than base (5 examples): chrF +{gain:.1f} (95% interval +{low:.1f} to +{high:.1f}) "
        "on 40 sentences."
    )
    assert (
        f"is worse than base (5 examples): chrF -{gain:.1f} (95% interval -{high:.1f} to -{low:.1f})" in worse.verdict
    )


def test_a_lead_within_the_noise_is_no_clear_difference():
    mixed = comparison(GOOD[:22] + POOR[22:], POOR[:22] + GOOD[22:])
    assert mixed.differences["chrf"].value > 1
    assert mixed.verdict.startswith("tuned shows no clear difference from base (5 examples): chrF +")


def test_too_few_sentences_and_equal_outputs_are_said_plainly():
    few = comparison(GOOD[:3], POOR[:3])
    assert few.outcome == "no clear difference"
    assert "too few" in few.verdict
    assert "interval" not in few.verdict
    assert "outputs are the same" in comparison(GOOD, GOOD).verdict


def test_the_verdict_owns_up_when_bleu_disagrees():
    inflected = [" ".join(word + "s" for word in line.split()) for line in REFERENCES]
    glued = [line.replace(" ", "") for line in REFERENCES]
    assert "BLEU goes the other way" in comparison(glued, POOR).verdict
    assert "BLEU" not in comparison(GOOD, inflected).verdict


def test_scores_json_is_strict_json_with_every_figure():
    saved = json.loads(json.dumps(comparison(GOOD, SOURCES, loss=np.float32(1.25)).as_json(), allow_nan=False))
    assert saved["sentences"] == 40
    assert saved["tuned"]["chrf"] == chrf(GOOD, REFERENCES)
    assert (saved["tuned"]["loss"], saved["base"]["loss"]) == (1.25, None)
    assert {kind: count for kind, count in saved["tuned"]["faults"].items() if count} == {"cut_off": 2}
    assert {kind: count for kind, count in saved["base"]["faults"].items() if count} == {"copied": 40}
    for metric in ("chrf", "bleu"):
        assert saved["difference"][metric]["value"] == saved["tuned"][metric] - saved["base"][metric]
        assert saved["difference"][metric]["p"] < 0.01


def test_one_system_alone_on_a_prompt_task():
    alone = comparison(GOOD[:1], None, loss=float("nan"), translation=False)
    saved = alone.as_json()
    assert alone.verdict == "tuned scores chrF 100.0 and BLEU 100.0 on 1 sentence."
    assert saved["base"] is saved["difference"] is saved["tuned"]["loss"] is None
    assert set(saved["tuned"]["faults"]) == {"empty", "looping", "cut_off", "lost_placeholders"}


def test_the_summary_is_an_aligned_table_that_ends_with_the_verdict():
    result = comparison(GOOD, SOURCES)
    table, signatures, verdict = result.summary().split("\n\n")
    assert len({len(line) for line in table.splitlines()}) == 1
    assert [line.split() for line in table.splitlines()[3:]] == [
        ["loss", "per", "token", "-", "1.250"],
        ["copied", "40", "0"],
        ["cut", "off", "0", "2"],
    ]
    assert "tok:13a" in signatures
    assert verdict == result.verdict


def test_an_interval_that_leaves_out_zero_never_prints_as_zero():
    assert [signed(value) for value in (0.004, -0.03, 0.0, 12.34)] == ["+0.004", "-0.03", "+0.0", "+12.3"]


def test_a_system_with_missing_outputs_is_refused():
    with pytest.raises(ValueError, match="shorter"):
        comparison(GOOD, POOR[:39])


def test_evaluation_loads_no_framework():
    """It does the work too, since an import inside a function or a library shows only then."""
    code = f"""
import sys
from gemma_keras.evaluation.comparison import System, compare
from gemma_keras.evaluation.report import render_report
tuned, base = (System(name, outputs, [False] * 40, 1.0) for name, outputs in (("tuned", {GOOD}), ("base", {POOR})))
texts = dict(sources={SOURCES}, references={REFERENCES}, source_lang="en", target_lang="fr")
result = compare(**texts, tuned=tuned, base=base, translation=True, seed=0)
metrics = [dict(step=step, loss=1 / step, val_loss=1 / step) for step in (1, 2)]
print(len(render_report(result, metrics=metrics, facts={{}}, warnings=[])), *sys.modules)
"""
    length, *modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert int(length) > 1000
    assert not {"keras", "jax", "tensorflow"} & set(modules)
