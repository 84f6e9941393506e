"""Constraints, on a model of eight tokens, where every phrase and ban is soon run into."""

import functools
import itertools

import numpy as np
import pytest

from gemma_keras.inference.requests import Constraints, Phrase, Request
from gemma_keras.inference.searches import Beam, Greedy, Sample
from tests import tiny_models
from tests.inference import plain

pytestmark = pytest.mark.usefixtures("as_a_real_model")

STOP, WORDS = 1, (0, 2, 3, 4, 5, 6, 7)
SEARCHES = {"greedy": Greedy(1, 1), "beam": Beam(4, 8, 1.0), "sample": Sample(2, 8, 1.0, 1.0)}
PROMPTS = [[2, *rest] for rest in itertools.product(WORDS, repeat=2)][::8]


@functools.cache
def backbone(size=8):
    return tiny_models.stock_backbone("gemma1", seed=3, vocabulary_size=size)


@pytest.fixture(scope="module", params=SEARCHES)
def write(request, as_a_real_model):
    """From constraints to outputs for many prompts, with caps from too short to ample."""
    engine = plain.engine_for(backbone(), SEARCHES[request.param], {STOP}, rows=12)

    def outputs(**constraints):
        asked = [
            Request(prompt=prompt, cap=3 * line - 1, line=line, constraints=Constraints(**constraints), n_best=2)
            for line, prompt in enumerate(PROMPTS, 1)
        ]
        return [output for outputs in plain.outputs(engine, asked) for output in outputs]

    return outputs


def spelt(outputs):
    return ["".join(map(str, output.tokens)) for output in outputs]


def test_required_phrases_appear_in_one_of_their_spellings(write):
    texts = spelt(write(required=[Phrase([[3, 4, 5], [3, 6]]), Phrase([[7, 0]])]))
    assert all(("345" in text or "36" in text) and "70" in text for text in texts)


def test_a_code_appears_as_often_as_it_is_listed(write):
    for word in (0, 4, 7):
        texts = spelt(write(required=[Phrase([[word]], once=True)] * 2 + [Phrase([[5, 6]], once=True)]))
        assert {(text.count(str(word)), text.count("56")) for text in texts} == {(2, 1)}


def test_a_code_within_a_longer_one_does_not_count(write):
    for order in ({}, {"after": [0]}):
        texts = spelt(write(required=[Phrase([[4, 5]], once=True), Phrase([[4, 5, 6]], once=True, **order)]))
        assert {(text.count("45"), text.count("456")) for text in texts} == {(2, 1)}
    assert all(text.index("45") < text.index("456") for text in texts)


def test_phrases_keep_their_order(write):
    for first, second, third in ((2, 5, 7), (5, 7, 2), (7, 5, 2)):
        chain = [Phrase([[third]], once=True, after=[2]), Phrase([[first]], once=True), Phrase([[second]], True, [1])]
        kept = {"".join(filter("257".__contains__, text)) for text in spelt(write(required=chain))}
        assert kept == {f"{first}{second}{third}"}


def test_tags_never_cross_though_they_close_alike(write):
    found = set()
    for a, b, c, end, other_end in itertools.islice(itertools.permutations((0, 2, 3, 5, 7)), 0, None, 43):
        tags = [Phrase([[tag]], once=True, closed_by=index) for index, tag in enumerate((a, b, c), 3)]
        tags += [Phrase([[tag]], once=True) for tag in (end, end, other_end)]
        names = dict(zip(map(str, (a, b, c, end, other_end)), "(([)]", strict=True))
        found |= {"".join(names.get(token, "") for token in text) for text in spelt(write(required=tags))}
    assert len(found) > 3
    for text in found:
        assert sorted(text) == sorted("(())[]")
        assert not functools.reduce(lambda text, _: text.replace("()", "").replace("[]", ""), range(3), text)


def test_a_banned_token_is_written_only_for_a_phrase_which_is_then_finished(write):
    for word in (0, 4, 7):
        texts = spelt(write(required=[Phrase([[word, 2, 3, 2]])], banned=[[word]]))
        assert {(text.count(str(word)), text.count(f"{word}232")) for text in texts} == {(1, 1)}


def test_banned_sequences_never_appear(write):
    free = [output.tokens for output in write()]
    banned = [tokens[start:end] for tokens in free[-6:] for start, end in ((0, 2), (1, 4)) if len(tokens) > end]
    texts = spelt(write(banned=banned))
    assert banned
    assert not any("".join(map(str, sequence)) in text for text in texts for sequence in banned)


def test_constraints_that_cannot_be_met_still_give_an_output(write):
    # The inner pair has to close after the outer one.
    crossing = [Phrase([[2]], closed_by=2), Phrase([[3]], after=[0], closed_by=3), Phrase([[4]], after=[1])]
    outputs = write(required=[*crossing, Phrase([[5]], after=[2])])
    assert {output.cut_off for output in outputs} == {True}


def test_a_ban_on_every_word_leaves_the_stop(write):
    assert {(*output.tokens, output.cut_off) for output in write(banned=[[word] for word in WORDS])} == {(STOP, False)}


def test_a_phrase_that_the_model_writes_by_itself_changes_nothing():
    engine = plain.engine_for(backbone(), SEARCHES["greedy"], {STOP}, rows=12)
    free = [output.tokens for [output] in plain.outputs(engine, [Request(prompt=prompt, cap=9) for prompt in PROMPTS])]
    long = [(prompt, tokens) for prompt, tokens in zip(PROMPTS, free, strict=True) if len(tokens) > 3]
    asked = [Request(prompt=p, cap=9, constraints=Constraints(required=[Phrase([t[1:3]])])) for p, t in long]
    assert long
    assert [output.tokens for [output] in plain.outputs(engine, asked)] == [tokens for _, tokens in long]


def test_a_wide_beam_finds_the_best_text_of_all_and_the_best_with_a_phrase():
    words, prompts = (0, 2, 3), [[2, *rest] for rest in itertools.product((0, 2, 3), repeat=2)][::2]
    after = plain.uncached("gemma1", backbone(4), 8)
    engine = plain.engine_for(backbone(4), Beam(36, 4, 1.0), {STOP}, rows=36)
    beginnings = [text for length in range(4) for text in itertools.product(words, repeat=length)]
    places = set()
    for prompt, word in zip(prompts, itertools.cycle(words)):
        table = dict(zip(beginnings, plain.log_softmax(after([[*prompt, *text] for text in beginnings])), strict=True))
        texts = [(*text, STOP) for text in beginnings]
        texts.sort(key=lambda text: -np.mean([table[text[:place]][token] for place, token in enumerate(text)]))
        rules = Constraints(), Constraints(required=[Phrase([[word]])])
        asked = [Request(prompt=prompt, cap=4, n_best=36, constraints=constraints) for constraints in rules]
        free, constrained = (tuple(outputs[0].tokens) for outputs in plain.outputs(engine, asked))
        assert (free, constrained) == (texts[0], next(text for text in texts if word in text))
        places.add(constrained.index(word))
    assert len(places) > 1


def test_a_search_that_ends_early_never_goes_past_a_likeliest_stop_once_it_has_its_phrase():
    after, prompt = plain.uncached("gemma1", backbone(4), 8), [2, 0, 2]
    likeliest = after([[*prompt, word] for word in range(4)]).argmax(axis=1).tolist()
    word, stop = next((word, best) for word, best in enumerate(likeliest) if best != word)
    engine = plain.engine_for(backbone(4), Beam(36, 4, 1.0), {stop}, rows=36)

    def runs_on(ends_early):
        rules = Constraints(required=[Phrase([[word]])], ends_early=ends_early)
        [outputs] = plain.outputs(engine, [Request(prompt=prompt, cap=4, n_best=36, constraints=rules)])
        assert [word, stop] in [output.tokens for output in outputs]
        return any(output.tokens[0] == word and output.tokens[1] != stop for output in outputs)

    assert runs_on(ends_early=False)
    assert not runs_on(ends_early=True)


@pytest.mark.parametrize("required", [[Phrase([[]])], [Phrase([[2]], after=[1], closed_by=1), Phrase([[3]])]])
def test_an_empty_phrase_and_a_circular_order_are_refused(required):
    with pytest.raises(ValueError, match=r"no tokens|cycle"):
        Constraints(required=required)
