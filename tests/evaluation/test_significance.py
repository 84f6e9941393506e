import numpy as np
import pytest
from sacrebleu.metrics import BLEU, CHRF

from gemma_keras.evaluation.scores import Statistics, measure
from gemma_keras.evaluation.significance import paired_bootstrap, resampled_differences

WORDS = ["le", "chat", "dort", "sur", "une", "grande", "table", "rouge", "dans", "notre", "jardin", "demain"]


def sentences(rng, count):
    return [" ".join(rng.choice(WORDS, size=rng.integers(4, 12))) for _ in range(count)]


def spoil(rng, references, share):
    return [" ".join("xyz" if rng.random() < share else word for word in line.split()) for line in references]


def pick(statistics, rows):
    return Statistics(statistics.metric, statistics.counts[rows])


@pytest.mark.parametrize("metric", [CHRF(), BLEU()], ids=["chrF", "BLEU"])
def test_resamples_equal_a_plain_loop_over_corpus_score(metric):
    rng = np.random.default_rng(0)
    references = sentences(rng, 11)
    ours, theirs = spoil(rng, references, 0.2), spoil(rng, references, 0.4)

    def score(outputs, draw):
        return metric.corpus_score([outputs[i] for i in draw], [[references[i] for i in draw]]).score

    draws = np.random.default_rng(5).integers(11, size=(25, 11))
    expected = [score(ours, draw) - score(theirs, draw) for draw in draws]
    found = resampled_differences(
        measure(metric, ours, references), measure(metric, theirs, references), seed=5, resamples=25
    )
    assert np.std(expected) > 1
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.fixture(scope="module")
def population():
    rng = np.random.default_rng(1)
    references = sentences(rng, 600)
    return [measure(CHRF(), spoil(rng, references, share), references) for share in (0.2, 0.35)]


def test_the_interval_covers_the_true_difference_19_times_in_20(population):
    ours, theirs = population
    truth = ours.score() - theirs.score()
    samples = np.random.default_rng(2).integers(600, size=(200, 40))
    found = [paired_bootstrap(pick(ours, s), pick(theirs, s), seed=i, resamples=199) for i, s in enumerate(samples)]
    assert 0.91 <= np.mean([each.interval[0] <= truth <= each.interval[1] for each in found]) <= 0.99
    assert np.mean([each.sign == 1 for each in found]) > 0.7
    assert all((each.p <= 0.05) == (each.sign != 0) for each in found)


def test_equally_good_systems_are_seldom_told_apart_even_on_twelve_sentences(population):
    ours, theirs = population
    rng = np.random.default_rng(3)
    alarms = []
    for seed in range(200):
        rows, swap = rng.integers(600, size=12), rng.random((12, 1)) < 0.5
        pair = ours.counts[rows], theirs.counts[rows]
        one, other = (Statistics(ours.metric, np.where(swap, *order)) for order in (pair, pair[::-1]))
        alarms.append(paired_bootstrap(one, other, seed=seed, resamples=199).sign != 0)
    assert 0.01 <= np.mean(alarms) <= 0.08


def test_a_handful_of_changed_sentences_is_no_evidence(population):
    _, theirs = population
    perfect = np.repeat(theirs.counts[:, 1::3], 3, axis=1)
    improvable = np.flatnonzero((perfect != theirs.counts).any(axis=1))
    signs = []
    for changed in (9, 10):
        counts = theirs.counts.copy()
        counts[improvable[:changed]] = perfect[improvable[:changed]]
        signs.append(paired_bootstrap(Statistics(theirs.metric, counts), theirs, seed=0).sign)
    assert signs == [0, 1]


def test_a_system_does_not_differ_from_itself(population):
    same = paired_bootstrap(population[0], population[0], seed=0, resamples=99)
    assert (same.value, same.interval, same.p, same.sign) == (0, (0, 0), 1, 0)


def test_the_seed_fixes_the_interval(population):
    first, again, other = (paired_bootstrap(*population, seed=seed, resamples=99) for seed in (1, 1, 2))
    assert first == again
    assert first.interval != other.interval
