"""The blocks as a loop against the same blocks unrolled, and what the backward pass holds of them."""

import dataclasses

import jax
import numpy as np
import pytest

import gemma_keras
from gemma_keras.model.kernels import Kernels
from gemma_keras.model.kernels.cpu import CpuKernels
from gemma_keras.training.memory import Memory, abstract_step, compile_step
from tests import tiny_models
from tests.model.passes import Looping, assert_same_results


class LoopingOverLongRows(Looping):
    long_row, query_block = 8, 16


@pytest.mark.parametrize(
    ("family", "changes", "kernels", "options"),
    [
        ("gemma1", {}, Looping, {"lora_rank": 0}),
        ("gemma2", {}, LoopingOverLongRows, {"lora_rank": 2, "lora_targets": "query,down"}),
        ("gemma3", {"hidden_dim": 80, "intermediate_dim": 192}, Looping, {"lora_rank": 2}),
        # Runs of two blocks that make their own keys, blocks that lend theirs, and a run of three that borrows them.
        (
            "gemma4",
            {"num_layers": 8, "sliding_window_pattern": 4, "num_kv_shared_layers": 4},
            Looping,
            {"lora_rank": 0},
        ),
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


def test_a_deep_models_step_has_no_more_products_for_more_blocks(tmp_path):
    def products(depth):
        folder = tmp_path / str(depth)
        tiny_models.save_preset("gemma3", folder, tiny_models.stock_backbone("gemma3", num_layers=depth))
        model = gemma_keras.load(folder, lora_rank=2, lora_targets="query")
        model.compile()
        step, arguments = abstract_step(model, 1, 16)
        return step.lower(*arguments).compile().as_text().count(" dot(")

    assert 0 < products(27) == products(34) < products(6)


def test_remat_saves_memory_where_no_two_neighbours_can_share_a_loop(tmp_path):
    changes = {"num_layers": 8, "num_kv_shared_layers": 2, "hidden_dim": 128, "intermediate_dim": 1024}
    tiny_models.save_preset("gemma4", tmp_path, tiny_models.stock_backbone("gemma4", **changes))

    def activations(remat):
        model = gemma_keras.load(tmp_path, lora_rank=2, lora_targets="query", remat=remat)
        model.compile()
        return Memory.of(model, compile_step(model, 4, 256)).activations

    assert activations(remat=True) < 0.5 * activations(remat=False)


def test_finishing_each_blocks_weight_gradients_first_saves_memory(tmp_path, monkeypatch):
    class Unordered(CpuKernels):
        weight_gradients_first = Kernels.weight_gradients_first

    tiny_models.save_preset("gemma3", tmp_path, tiny_models.stock_backbone("gemma3", intermediate_dim=2048))

    def activations(kind):
        monkeypatch.setattr("gemma_keras.model.kernels.for_backend", kind)
        model = gemma_keras.load(tmp_path, lora_rank=0)
        model.compile()
        return Memory.of(model, compile_step(model, 4, 128)).activations

    assert activations(CpuKernels) < 0.8 * activations(Unordered)
