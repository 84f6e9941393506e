import collections

import numpy as np
import pytest

from gemma_keras.data.packing import RowPlan, with_temperature
from gemma_keras.data.pipeline import PackedRows
from gemma_keras.data.tokens import Tokens

LENGTH = 32


def tokens_of(examples, **labels):
    """From `(prompt, target)` lists of ids."""
    ids = [token for prompt, target in examples for token in prompt + target]
    mask = [bit for prompt, target in examples for bit in [0] * len(prompt) + [1] * len(target)]
    return Tokens.from_lengths(ids, np.array(mask, np.int8), np.array([len(p + t) for p, t in examples]), **labels)


def random_examples(count):
    random = np.random.default_rng(0)
    draw = lambda most: random.integers(10, 999, random.integers(1, most)).tolist()  # noqa: E731
    return [([2, 5, 6, *draw(10)], [*draw(12), 1]) for _ in range(count)]


def unpack(dataset):
    """The `(prompt, target)` of each pair, as the model would see it, in the order in which they come."""
    found = []
    for x, y, weights in dataset.as_numpy_iterator():
        for row, segments in enumerate(x["segment_ids"]):
            assert (x["padding_mask"][row] == (segments >= 0)).all()
            assert not weights[row, segments <= 0].any()
            for number in range(1, segments.max() + 1):
                own = (segments == 0) | (segments == number)
                ids, scored = x["token_ids"][row, own].tolist(), weights[row, own] > 0
                assert x["positions"][row, own].tolist() == list(range(len(ids)))
                target = y[row, own][scored].tolist()
                assert ids[scored.argmax() + 1 :] == target[:-1]
                found.append((tuple(ids[: scored.argmax() + 1]), tuple(target)))
    return found


def frozen(examples):
    return collections.Counter((tuple(prompt), tuple(target)) for prompt, target in examples)


@pytest.mark.parametrize("packing", [True, False])
@pytest.mark.parametrize("rows_a_step", [1, 7, 500])
def test_each_epoch_holds_every_pair_once_in_a_new_order(packing, rows_a_step):
    examples = random_examples(101)
    rows = PackedRows(tokens_of(examples), length=LENGTH, packing=packing)
    steps = rows.plan.steps(rows_a_step)
    first = unpack(rows.dataset(rows_a_step))
    second = unpack(rows.dataset(rows_a_step, steps=2 * steps, start_step=steps))
    assert collections.Counter(first) == collections.Counter(second) == frozen(examples)
    assert first != second
    np.testing.assert_equal(list(rows.arrays(rows_a_step)), list(rows.dataset(rows_a_step).as_numpy_iterator()))
    assert (rows.plan.rows == len(examples)) != packing


def test_the_order_depends_on_seed_and_step_alone():
    # Enough steps that they are built in several runs.
    tokens = tokens_of(random_examples(5000))
    rows = PackedRows(tokens, length=LENGTH, seed=3)
    steps = rows.plan.steps(4) + 20
    ids = lambda dataset: [x["token_ids"].tolist() for x, _, _ in dataset.as_numpy_iterator()]  # noqa: E731
    whole = rows.dataset(4, steps=steps)
    assert whole.cardinality() == steps
    assert ids(whole) == ids(whole)
    assert ids(PackedRows(tokens, length=LENGTH, seed=3).dataset(4, steps=steps, start_step=5)) == ids(whole)[5:]
    assert ids(PackedRows(tokens, length=LENGTH, seed=4).dataset(4, steps=3)) != ids(whole)[:3]
    halves = [ids(rows.dataset(4, steps=steps, share=(index, 2))) for index in (0, 1)]
    assert [first + second for first, second in zip(*halves, strict=True)] == ids(whole)


def test_rows_are_nearly_full_and_hold_the_shared_start_once():
    x, _, _ = next(PackedRows(tokens_of(random_examples(2000)), length=64).dataset(300).as_numpy_iterator())
    used = x["padding_mask"].any(axis=1)
    assert x["padding_mask"][used].mean() > 0.96
    assert ((x["token_ids"][used] == 5).sum(axis=1) == 1).all()


@pytest.mark.parametrize(
    ("examples", "shared"),
    [
        ([([2, 5, 6], [7, 1])], 2),
        ([([2, 5, 6], [7, 1]), ([2, 5, 6], [7, 8, 1])], 2),
        ([([2, 5, 6, 7], [1]), ([2, 9, 6, 7], [1])], 1),
        ([([2], [7, 1]), ([2], [8, 1])], 0),
    ],
)
def test_a_prompts_last_token_is_never_shared(examples, shared):
    tokens = tokens_of(examples)
    assert tokens.shared_length() == shared
    assert collections.Counter(unpack(PackedRows(tokens, length=8).dataset(2))) == frozen(examples)


def distinct_examples(count, start):
    return [
        ([*start, 1000 + number, *prompt[3:]], target) for number, (prompt, target) in enumerate(random_examples(count))
    ]


def test_a_row_holds_one_direction_with_its_own_shared_start_and_a_small_one_is_sampled_up():
    large, small = distinct_examples(160, [2, 5, 6]), distinct_examples(40, [2, 7, 8, 9, 4])
    tokens = tokens_of(large + small, directions=[0] * 160 + [1] * 40)

    rows = PackedRows(tokens, length=LENGTH + 4)

    assert collections.Counter(unpack(rows.dataset(4))) == frozen(large + 2 * small)
    x = next(rows.dataset(rows.plan.rows).as_numpy_iterator())[0]
    starts = {tuple(ids[segments == 0]) for ids, segments in zip(x["token_ids"], x["segment_ids"], strict=True)}
    assert starts == {(2, 5, 6), (2, 7, 8, 9, 4)}
    assert collections.Counter(unpack(PackedRows(tokens, length=LENGTH + 4, temperature=1).dataset(4))) == frozen(
        large + small
    )


def test_whole_weights_are_exact_and_a_fraction_draws_other_pairs_in_each_epoch():
    examples = distinct_examples(200, [2])
    whole = PackedRows(tokens_of(examples, weights=[3] * 50 + [1] * 150), length=LENGTH)
    assert collections.Counter(unpack(whole.dataset(4))) == frozen(3 * examples[:50] + examples[50:])

    half = PackedRows(tokens_of(examples, weights=0.5), length=LENGTH)
    steps = half.plan.steps(4)
    epochs = [unpack(half.dataset(4, steps=(n + 1) * steps, start_step=n * steps)) for n in range(3)]
    assert [len(epoch) for epoch in epochs] == [100] * 3
    assert len(set().union(*epochs)) > 150
    assert unpack(half.dataset(4, steps=3 * steps)) == [pair for epoch in epochs for pair in epoch]


def test_a_small_weight_gives_a_pair_of_any_size_its_chance_and_no_row_overflows():
    sizes = np.random.default_rng(0).integers(5, 100, 300)
    plan, seen = RowPlan(sizes, 120, packing=True, seed=0, weights=0.1), collections.Counter()
    for epoch in range(300):
        pairs, starts, counts = plan.epoch(epoch, 1)
        seen.update(pairs.tolist())
        assert all(sizes[pairs[at:][:count]].sum() <= 120 for at, count in zip(starts.flat, counts.flat, strict=True))
    assert (len(seen), seen.total()) == (300, 300 * 30)
    assert with_temperature(np.array([3.0, 1.0]), np.array([0, 1]), 2).tolist() == [3, 1]
