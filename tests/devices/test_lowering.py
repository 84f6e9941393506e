"""The training and decoding steps as a GPU and a TPU would get them, lowered here with neither at hand."""

import math
import re

import jax
import pytest

import gemma_keras
from gemma_keras.inference import step
from gemma_keras.inference.engine import Engine
from gemma_keras.inference.requests import Request
from gemma_keras.inference.searches import Greedy
from gemma_keras.model import devices, kernels
from gemma_keras.model.kernels.tpu import TpuKernels
from gemma_keras.training.memory import abstract_step
from tests import tiny_models
from tests.model.passes import Looping, SmallTpuBlocks, assert_same_results

ROWS, LENGTH = 4, 300


class Lowered(Exception):
    pass


def lowered(function, *arguments):
    return jax.export.export(function, platforms=["cuda", "tpu"])(*arguments).mlir_module()


def check(text, most_logits, vocabulary):
    assert not re.search(r"custom_call @\w*callback|stablehlo.(send|recv|infeed|outfeed)", text)
    operands = re.findall(r"stablehlo.dot_general .*: \(tensor<[\dx]*(\w+)>, tensor<[\dx]*(\w+)>\)", text)
    assert set(operands) == {("bf16", "bf16")}
    for shape in set(re.findall(r"tensor<([\dx]+)x(?:f32|bf16)>", text)):
        *others, last = map(int, shape.split("x"))
        assert last != vocabulary or math.prod(others) <= most_logits, shape


@pytest.mark.parametrize("mesh", [(1, 1), (2, 4)])
@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_no_step_has_a_host_callback_a_float32_product_or_all_the_logits(preset, monkeypatch, family, mesh):
    monkeypatch.setattr(kernels, "for_backend", kernels.Kernels)
    devices.Mesh(*mesh, shard_weights=False).activate()
    model = gemma_keras.load(preset(family), lora_rank=2)
    network = model.network
    assert network.head.tiles.tokens < ROWS * LENGTH // mesh[0]
    model.compile()
    function, arguments = abstract_step(model, ROWS, LENGTH)
    check(lowered(function, *arguments), network.head.tiles.tokens, network.vocab_size)

    def prefill(decoder, weights, cache, *rest, real=step.prefill):
        check(lowered(real, decoder, weights, cache, *rest), 0, network.vocab_size)
        return cache

    def one_step(*arguments, real=step.step):
        check(lowered(real, *arguments), ROWS, network.vocab_size)
        raise Lowered

    monkeypatch.setattr(step, "prefill", prefill)
    monkeypatch.setattr(step, "step", one_step)
    engine = Engine(network.decoder, network.values(), Greedy(1, 1), stops=[1], rows=ROWS)
    engine.submit([Request(prompt=[2, 9, 8], cap=4)])
    with pytest.raises(Lowered):
        engine.step()


@pytest.mark.parametrize("mesh", [(1, 1), (2, 4)])
def test_a_deep_models_loop_over_blocks_has_none_of_them_either(preset, monkeypatch, mesh):
    monkeypatch.setattr(kernels, "for_backend", Looping)
    devices.Mesh(*mesh, shard_weights=mesh[0] > 1).activate()
    model = gemma_keras.load(preset("gemma3"), lora_rank=2)
    model.compile()
    function, arguments = abstract_step(model, ROWS, LENGTH)
    check(lowered(function, *arguments), model.network.head.tiles.tokens, model.network.vocab_size)


@pytest.mark.parametrize("mesh", [(1, 1), (4, 2)])
def test_long_rows_reach_a_tpu_as_its_fused_kernel_with_no_scores(tmp_path, monkeypatch, mesh):
    tiny_models.save_preset("gemma2", tmp_path, tiny_models.stock_backbone("gemma2", head_dim=256))
    devices.Mesh(*mesh, shard_weights=False).activate()

    def lowered_with(kind):
        monkeypatch.setattr(kernels, "for_backend", kind)
        model = gemma_keras.load(tmp_path, lora_rank=2)
        model.compile()
        function, arguments = abstract_step(model, ROWS, 4096)
        return jax.export.export(function, platforms=["tpu"])(*arguments).mlir_module()

    fused, scores = lowered_with(TpuKernels), "x512x2x4096xf32>"
    assert scores in lowered_with(kernels.Kernels)
    assert scores not in fused
    assert "tpu_custom_call" in fused


def test_the_tpus_fused_kernel_gives_the_dense_results_on_a_mesh(tmp_path):
    tiny_models.save_preset("gemma2", tmp_path, tiny_models.stock_backbone("gemma2", head_dim=128))
    devices.Mesh(4, 2, shard_weights=False).activate()
    model = gemma_keras.load(tmp_path, lora_rank=0)
    x, _, _ = next(model.dataset(tiny_models.PAIRS, max_seq_len=61, batch_size=4).as_numpy_iterator())
    assert_same_results(model, x, SmallTpuBlocks(interpret=True))
