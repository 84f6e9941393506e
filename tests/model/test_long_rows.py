"""Attention by blocks of queries, against the dense kind."""

import dataclasses

import jax
import numpy as np
import pytest

import gemma_keras
from gemma_keras.model.kernels.cpu import CpuKernels
from gemma_keras.training.memory import Memory, compile_step
from tests.tiny_models import PAIRS


class SmallBlocks(CpuKernels):
    long_row, query_block = 8, 7


@pytest.mark.parametrize("family", ["gemma2", "gemma4"])
def test_blocks_that_do_not_divide_a_packed_row_give_the_dense_values_and_gradients(preset, family):
    model = gemma_keras.load(preset(family), lora_rank=0)
    x, _, _ = next(model.dataset(PAIRS[:9], max_seq_len=61, batch_size=2).as_numpy_iterator())
    cotangent = np.random.default_rng(0).normal(size=(2, 61, model.backbone.hidden_dim)) * x["padding_mask"][..., None]

    def results(decoder):
        gradient = jax.value_and_grad(lambda weights: (decoder.hidden(weights, x) * cotangent).sum())
        value, gradients = jax.jit(gradient)(model.network.values())
        # The final norm undoes this factor, so its gradient is rounding noise around 0.
        gradients.pop(f"blocks.{model.backbone.num_layers - 1}.scalar", None)
        return jax.tree.leaves((value, gradients))

    dense = model.network.decoder
    for got, want in zip(results(dataclasses.replace(dense, kernels=SmallBlocks())), results(dense), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4 * np.abs(want).max())


def test_memory_is_linear_in_the_length_from_2048_tokens(preset):
    model = gemma_keras.load(preset("gemma1"), lora_rank=2)
    model.compile()
    short, long = (Memory.of(model, compile_step(model, 1, length)).activations for length in (2048, 8192))
    assert long < 4.4 * short
    assert long < 8192**2 * 4
