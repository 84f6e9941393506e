"""A GPU's way of decoding, run on the CPU against the plain searches."""

import jax.numpy as jnp
import numpy as np
import pytest

from gemma_keras.inference import step
from gemma_keras.inference.requests import Request
from gemma_keras.model.kernels import GpuKernels, Kernels
from tests.inference import plain
from tests.inference.test_engine import BEAM, check_log_probs, model, requests


@pytest.fixture
def spans(monkeypatch):
    """The span of each visit to the step, with spans so short that the test requests outgrow them."""
    seen, real = [], step.step
    monkeypatch.setattr(GpuKernels, "decoding", GpuKernels.decoding._replace(pack=64, steps=2, spans=(16, 64)))
    monkeypatch.setattr(step, "step", lambda *given: seen.append(given[-1].slots.shape[1]) or real(*given))
    return seen


def test_beam_search_reads_the_shortest_span_that_holds_its_keys_and_equals_a_plain_one(spans):
    backbone, after = model("gemma3")
    engine = plain.engine_for(backbone, BEAM, {1}, rows=4, kernels=GpuKernels())
    # Its second visit ends on the last column of the first span, and its third needs the next.
    growing = Request(prompt=[2, 9, 8, 7, 6, 5, 4, 30], cap=7)
    asked = [growing, *requests()[2:4]]
    results = plain.outputs(engine, asked[:1])
    assert spans == [16, 16, 64, 64]
    results += plain.outputs(engine, asked[1:])
    assert 2048 in spans
    assert [[each.tokens for each in outputs] for outputs in results] == [
        plain.beam(after, request, {1}, 2, 1.0) for request in asked
    ]
    check_log_probs(after, asked, results, screened=False)

    spans.clear()
    engine.warm_up()
    assert spans == [16, 64]


def test_a_card_that_converts_the_embedding_in_parts_gets_the_same_logits():
    random = np.random.default_rng(0)
    embedding, hidden = (jnp.asarray(random.integers(-9, 9, (size, 4)), jnp.bfloat16) for size in (35, 2))
    in_parts = GpuKernels(has_bfloat16=False).vocabulary_product(embedding, hidden)
    np.testing.assert_array_equal(in_parts, Kernels().vocabulary_product(embedding, hidden))


def test_attention_loops_only_where_all_the_keys_at_once_would_take_too_much_memory():
    at_a_time = GpuKernels().keys_at_a_time
    assert (at_a_time(256, 1, 1024), at_a_time(4, 1, 8192), at_a_time(1, 2048, 4096)) == (1024, 8192, 4096)
    assert (at_a_time(256, 1, 8192), at_a_time(1, 2048, 16384)) == (256, 2048)
