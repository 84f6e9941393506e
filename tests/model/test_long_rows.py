"""Attention by blocks of queries, against the dense kind."""

import dataclasses

import jax
import numpy as np
import pytest

import gemma_keras
from gemma_keras.model.kernels.cpu import CpuKernels
from gemma_keras.training.memory import Memory, compile_step
from tests import tiny_models
from tests.model.passes import SmallTpuBlocks, assert_same_results
from tests.tiny_models import PAIRS


class SmallBlocks(CpuKernels):
    long_row, query_block = 8, 7


@pytest.mark.parametrize("family", ["gemma2", "gemma4"])
def test_blocks_that_do_not_divide_a_packed_row_give_the_dense_values_and_gradients(preset, family):
    model = gemma_keras.load(preset(family), lora_rank=0)
    x, _, _ = next(model.dataset(PAIRS[:9], max_seq_len=61, batch_size=2).as_numpy_iterator())
    assert_same_results(model, x, SmallBlocks())


def test_the_tpus_fused_kernel_gives_the_dense_values_and_gradients_in_interpret_mode(tmp_path):
    tiny_models.save_preset("gemma2", tmp_path, tiny_models.stock_backbone("gemma2", head_dim=128))
    model = gemma_keras.load(tmp_path, lora_rank=0)
    x, _, _ = next(model.dataset(PAIRS[:30], max_seq_len=300, batch_size=2).as_numpy_iterator())
    x["padding_mask"] = x["padding_mask"] & np.array([np.arange(300) >= 0, np.arange(300) >= 130])
    kernels = SmallTpuBlocks(interpret=True)

    fused = dataclasses.replace(model.network.decoder, kernels=kernels)
    assert "pallas_call" in str(jax.make_jaxpr(fused.hidden)(model.network.values(), x))
    assert_same_results(model, x, kernels)


def test_memory_is_linear_in_the_length_from_2048_tokens(preset):
    model = gemma_keras.load(preset("gemma1"), lora_rank=2)
    model.compile()
    short, long = (Memory.of(model, compile_step(model, 1, length)).activations for length in (2048, 8192))
    assert long < 4.4 * short
    assert long < 8192**2 * 4
