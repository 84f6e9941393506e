"""The blocks as a loop against the same blocks unrolled, and what the backward pass holds of them."""

import dataclasses

import jax
import numpy as np
import pytest

import gemma_keras
from gemma_keras.model.kernels import Kernels
from gemma_keras.model.kernels.cpu import CpuKernels
from gemma_keras.training.memory import compile_step
from tests import tiny_models
from tests.model.passes import Looping, assert_same_results, memory_of_a_step, weightless


class LoopingOverLongRows(Looping):
    long_row, query_block = 8, 16


# Only matrices wider than 64 are picked from their blocks. Narrower ones are stacked.
WIDE = {"hidden_dim": 80, "intermediate_dim": 192}
# The second and third blocks lend their keys, and the next two borrow the second's in one loop.
SHARING = {"num_layers": 6, "sliding_window_pattern": 3, "num_kv_shared_layers": 3}


@pytest.mark.parametrize(
    ("family", "changes", "kernels", "options"),
    [
        ("gemma2", WIDE, LoopingOverLongRows, {"lora_rank": 2, "lora_targets": "query,down"}),
        ("gemma4", SHARING, Looping, {"lora_rank": 0}),
    ],
)
def test_a_loop_gives_the_unrolled_values_and_gradients(tmp_path, family, changes, kernels, options):
    tiny_models.save_preset(family, tmp_path, tiny_models.stock_backbone(family, **changes))
    model = gemma_keras.load(tmp_path, **options)
    for name, variable in model.network.named().items():
        if name.endswith("lora_b"):
            variable.assign(0.1 * np.random.default_rng(1).standard_normal(variable.shape, np.float32))
    x, _, _ = next(model.dataset(tiny_models.PAIRS[:9], max_seq_len=61, batch_size=2).as_numpy_iterator())
    looped = dataclasses.replace(model.network.decoder, kernels=kernels())

    assert "scan" in str(jax.make_jaxpr(looped.hidden)(model.network.values(), x))
    assert_same_results(model, x, kernels())


def test_a_deep_models_step_has_no_more_products_for_more_blocks():
    def products(depth):
        return compile_step(weightless("gemma1", num_layers=depth), 1, 16).as_text().count(" dot(")

    assert 0 < products(27) == products(28) < products(3)


def test_remat_saves_memory_where_no_two_neighbours_can_share_a_loop():
    sizes = {"num_layers": 10, "hidden_dim": 128, "intermediate_dim": 1024, "hidden_size_per_layer_input": 0}

    def activations(remat):
        return memory_of_a_step(weightless("gemma4", remat=remat, **sizes), 4, 128).activations

    assert activations(remat=True) < 0.5 * activations(remat=False)


def test_finishing_each_blocks_weight_gradients_first_saves_memory(monkeypatch):
    class Unordered(CpuKernels):
        weight_gradients_first = Kernels.weight_gradients_first

    def activations(kind):
        monkeypatch.setattr("gemma_keras.model.kernels.for_backend", kind)
        model = weightless("gemma1", adapted=(), num_layers=6, intermediate_dim=4096)
        return memory_of_a_step(model, 4, 128).activations

    assert activations(CpuKernels) < 0.8 * activations(Unordered)
