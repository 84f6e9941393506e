"""Each search against a plain uncached one, while requests of all lengths come and go."""

import dataclasses
import functools

import jax
import numpy as np
import pytest

from gemma_keras.inference import engine as engine_module
from gemma_keras.inference import logits, shapes, step
from gemma_keras.inference.requests import Constraints, Phrase, Request
from gemma_keras.inference.searches import Beam, Candidates, Greedy, MinimumBayesRisk, Sample, Standing
from gemma_keras.model import families
from gemma_keras.model.decoder import Decoder
from gemma_keras.model.int8 import Int8Rows
from gemma_keras.model.kernels import Kernels
from tests import tiny_models
from tests.inference import plain

pytestmark = pytest.mark.usefixtures("as_a_real_model")

STOPS = set(range(1, 300, 9))
GREEDY, BEAM = Greedy(1, 1), Beam(2, 12, 1.0)
GUARDS = [
    Constraints(repetition_penalty=1.7),
    Constraints(no_repeat_ngram_size=2),
    Constraints(),
    Constraints(repetition_penalty=0.6, no_repeat_ngram_size=3),
    Constraints(repetition_penalty=3, prompt_repeats=False),
    Constraints(no_repeat_ngram_size=1, prompt_repeats=False),
]


@functools.cache
def model(family):
    backbone = tiny_models.stock_backbone(family)
    return backbone, plain.uncached(family, backbone, 150)


def requests(**options):
    """With two prefixes and none, one that is all prefix, and one that spans two packs."""
    random, starts = np.random.default_rng(0), ([2, 30, 31], [2, 40], [2, 30, 31], [], [2, 40], [2, 30, 31])
    return [
        Request(
            prompt=[*start, *random.integers(4, 300, length).tolist()], shared=len(start), cap=cap, line=cap, **options
        )
        for start, length, cap in zip(starts, (1, 9, 135, 4, 28, 2), (7, 3, 5, 9, 8, 1), strict=True)
    ]


def tokens(engine, requests):
    return [[output.tokens for output in outputs] for outputs in plain.outputs(engine, requests)]


def check_log_probs(after, requests, results, *, screened=True):
    """The screen leaves a small error in the sum over the tokens that get no second look."""
    for request, outputs in zip(requests, results, strict=True):
        for output in outputs:
            want = plain.log_prob(after, request.prompt, output.tokens)
            assert output.log_prob == pytest.approx(want, abs=len(output.tokens) * (5e-3 if screened else 1e-4))


def checked_tokens(engine, after, requests):
    results = plain.outputs(engine, requests)
    check_log_probs(after, requests, results)
    return [[output.tokens for output in outputs] for outputs in results]


@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_beam_search_equals_a_plain_one(family):
    (backbone, after), asked = model(family), requests(n_best=2)
    want = [plain.beam(after, request, STOPS, 2, 1.0) for request in asked]
    assert checked_tokens(plain.engine_for(backbone, BEAM, STOPS, rows=4), after, asked) == want


@pytest.mark.parametrize("penalty", [1.0, 2.0])
def test_a_beam_goes_on_while_two_free_tokens_would_make_it_the_best(penalty):
    """The best unfinished text has a log-probability of -12 after 4 tokens, and a text ends at that step."""
    search, scores = Beam(2, 4, penalty), np.float32([-12, -30])

    def goes_on(finished_score):
        ending = Candidates(
            np.float32([[finished_score * 4**penalty] * 2] * 2), np.ones((2, 2), bool), np.zeros((2, 2), int), 1
        )
        _, ended = search.choose(ending, Standing(np.zeros(2, np.float32), np.int32(4), False, np.zeros(2)))
        return search.may_win(scores, np.int32(4), ended.scores[0])

    assert goes_on(-12 / 5.9**penalty)
    assert not goes_on(-12 / 6.1**penalty)


def test_greedy_search_equals_a_plain_one_while_the_batch_narrows(monkeypatch):
    (backbone, after), widths, real_step = model("gemma1"), [], step.step
    monkeypatch.setattr(step, "step", lambda *given: widths.append(len(given[-1].running)) or real_step(*given))
    engine, asked = plain.engine_for(backbone, GREEDY, STOPS, rows=16), requests() + requests()
    assert logits.SCREEN in engine._weights
    assert checked_tokens(engine, after, asked) == [[plain.one_by_one(after, request, STOPS)] for request in asked]
    assert (widths[0], widths[-1]) == (16, 4)


def test_greedy_search_equals_a_plain_one_with_no_screen_and_several_steps_a_visit():
    (backbone, after), asked = model("gemma2"), requests()
    results = plain.outputs(plain.engine_for(backbone, GREEDY, STOPS, rows=4, kernels=Kernels()), asked)
    assert [output.tokens for [output] in results] == [plain.one_by_one(after, request, STOPS) for request in asked]
    assert [output.cut_off for [output] in results] == [output.tokens[-1] not in STOPS for [output] in results]
    assert {output.cut_off for [output] in results} == {True, False}
    check_log_probs(after, asked, results, screened=False)


def test_sampling_draws_by_temperature_within_the_nucleus_from_the_lines_own_numbers():
    backbone, after = model("gemma1")

    def draw(random, scores):
        best = np.argsort(-scores)[:20]
        probs = np.exp(plain.log_softmax(scores[best] / 0.7))
        kept = probs[: np.searchsorted(probs.cumsum(), 0.8) + 1]
        return best[np.searchsorted(kept.cumsum() / kept.sum(), random.random())]

    draws = [functools.partial(draw, np.random.default_rng([0, request.line])) for request in requests()]
    want = [
        [plain.one_by_one(after, request, STOPS, choose)] for request, choose in zip(requests(), draws, strict=True)
    ]
    assert checked_tokens(plain.engine_for(backbone, Sample(1, 20, 0.7, 0.8), STOPS, rows=4), after, requests()) == want


def test_mbr_draws_the_greedy_text_and_a_sample_each_with_its_own_log_probability():
    (backbone, after), asked = model("gemma1"), requests()
    found = checked_tokens(plain.engine_for(backbone, MinimumBayesRisk(2, 20, 0.7, 0.8), STOPS, rows=4), after, asked)
    assert [greedy for greedy, _ in found] == [plain.one_by_one(after, request, STOPS) for request in asked]
    assert any(greedy != sample for greedy, sample in found)


@pytest.mark.parametrize("search", [GREEDY, BEAM], ids=["greedy", "beam"])
def test_the_guards_against_loops_are_those_of_transformers_and_each_requests_own(search):
    backbone, after = model("gemma1")
    free = [dataclasses.replace(request, cap=10) for request in requests()]
    asked = [dataclasses.replace(request, constraints=guard) for request, guard in zip(free, GUARDS, strict=True)]

    def search_plainly(request):
        return plain.beam(after, request, {1}, 2, 1.0) if search is BEAM else [plain.one_by_one(after, request, {1})]

    want = list(map(search_plainly, asked))
    engine = plain.engine_for(backbone, search, {1}, rows=4)
    assert checked_tokens(engine, after, asked) == want
    assert sum(search_plainly(request) != guarded for request, guarded in zip(free, want, strict=True)) >= 3

    # A forced phrase and a ban on the likeliest token cost what the model says that they cost.
    [likeliest] = plain.one_by_one(after, Request(prompt=[2, 9], cap=1), {1})
    rules = Constraints(required=[Phrase([[77, 78]])], banned=[[likeliest]])
    [[text]] = checked_tokens(engine, after, [Request(prompt=[2, 9], cap=5, constraints=rules)])
    assert (77 in text, likeliest in text) == (True, False)


def test_a_result_does_not_depend_on_what_joins_or_leaves_the_batch():
    engine = plain.engine_for(model("gemma1")[0], BEAM, {1}, rows=4)
    asked, dropped = requests(), requests()
    alone = [tokens(engine, [request])[0] for request in asked]
    # More than the cache and the state have room for, and constraints where there were none.
    large = Request(
        prompt=[7] * shapes.TOKENS, cap=2, constraints=Constraints(banned=[[token] for token in range(2, 400)])
    )
    engine.submit([*asked[:2], *dropped, *asked[2:4]])
    results = dict(engine.step())
    engine.submit([Request(prompt=[2, 7], cap=3, constraints=GUARDS[0])], ahead=True)
    engine.cancel(dropped)
    engine.submit([asked[4], large, asked[5]])
    while engine.pending:
        results.update(engine.step())
    assert [[output.tokens for output in results[request]] for request in asked] == alone
    assert set(results[large][0].tokens).isdisjoint(range(2, 400))
    assert results.keys().isdisjoint(dropped)


def test_a_high_cap_reserves_little_and_a_request_that_outgrows_it_gets_the_same_text(monkeypatch):
    nearly_uniform = Sample(1, 300, 5.0, 1.0)  # So that each text soon draws a stop, and none loops for ever.
    engine = plain.engine_for(model("gemma1")[0], nearly_uniform, range(1, 1300, 20), rows=4)
    asked = [Request(prompt=[2, 9], cap=10**12, line=line) for line in range(8)]
    want = tokens(engine, asked)
    monkeypatch.setattr(engine_module, "_FIRST_STEPS", 1)
    assert tokens(engine, asked) == want
    assert max(len(text) for [text] in want) > 16


def test_a_finished_request_makes_room_while_a_long_one_runs():
    engine = plain.engine_for(model("gemma1")[0], GREEDY, (), rows=16)
    long, *short = (Request(prompt=[2, 9], cap=cap) for cap in [30] + [2] * 80)
    engine.submit([long, *short])
    finished = [result.request for _ in range(20) for result in engine.step()]
    assert (set(finished), engine.pending) == (set(short), 1)


@pytest.mark.parametrize(("screened", "size"), [(False, 4096), (True, 4096), (False, 4096 + 64)])
def test_the_head_finds_the_likeliest_tokens_in_groups_and_through_its_screen(screened, size):
    random = np.random.default_rng(0)
    embedding, hidden = random.standard_normal((size, 32), np.float32), random.standard_normal((4, 32), np.float32)
    embedding[-1] = hidden[0] / 2  # One of the likeliest is in the last group, which may not be whole.
    want = plain.log_softmax(hidden.astype(np.float64) @ embedding.T)
    order, log_total = np.argsort(-want), np.logaddexp.reduce(hidden.astype(np.float64) @ embedding.T, axis=1)
    edits = logits.Edits(order[:, 1:2], np.c_[order[:, [0, 3]], [-1] * 4], np.float32([1.1, 1.5, 0.5, 9]))
    for row, penalty in enumerate(edits.penalty):
        want[row, order[row, [0, 3]]] *= penalty
        want[row, order[row, 1]] = -np.inf
    weights = {"embedding": embedding} | ({logits.SCREEN: Int8Rows.of(embedding)} if screened else {})
    decoder = Decoder(architecture=families.architecture(model("gemma1")[0]))
    found = jax.jit(functools.partial(logits.likeliest, decoder, count=6, normalise=True))(weights, hidden, edits=edits)
    assert np.array_equal(found.ids, np.argsort(-want)[:, :6])
    # Only the normaliser keeps an error from the screen, for the tokens that get no second look.
    np.testing.assert_allclose(found.scores, -np.sort(-want)[:, :6], atol=0.02 if screened else 1e-4)
    np.testing.assert_allclose(found.log_total[:, 0], log_total, atol=5e-3 if screened else 1e-4)
