"""Attention by blocks of queries, against the dense kind."""

import gemma_keras
from gemma_keras.model.kernels.cpu import CpuKernels
from tests.model.passes import assert_same_results, memory_of_a_step, weightless
from tests.tiny_models import PAIRS


class SmallBlocks(CpuKernels):
    long_row, query_block = 8, 7


def test_blocks_that_do_not_divide_a_packed_row_give_the_dense_values_and_gradients(preset):
    model = gemma_keras.load(preset("gemma2"), lora_rank=0)
    x, _, _ = next(model.dataset(PAIRS[:9], max_seq_len=61, batch_size=2).as_numpy_iterator())
    assert_same_results(model, x, SmallBlocks())


def test_memory_is_linear_in_the_length_from_2048_tokens():
    model = weightless("gemma1", num_layers=1)
    short, long = (memory_of_a_step(model, 1, length).activations for length in (2048, 8192))
    assert long < 4.4 * short
    assert long < 8192**2 * 4
