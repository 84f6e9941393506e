"""The training and decoding steps as a GPU and a TPU would get them, lowered here with neither at hand."""

import dataclasses
import math
import re

import jax
import numpy as np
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
from tests.model.passes import Looping, SmallTpuBlocks, assert_same_results, weightless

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


@pytest.mark.parametrize(
    ("family", "mesh", "kind"),
    [
        ("gemma1", devices.Mesh(1, 1, shard_weights=False), kernels.Kernels),
        ("gemma2", devices.Mesh(1, 8, shard_weights=False), kernels.Kernels),
        ("gemma3", devices.Mesh(2, 4, shard_weights=True), Looping),
        ("gemma4", devices.Mesh(2, 4, shard_weights=False), kernels.Kernels),
    ],
)
def test_no_step_has_a_host_callback_a_float32_product_or_all_the_logits(preset, monkeypatch, family, mesh, kind):
    monkeypatch.setattr(kernels, "for_backend", kind)
    mesh.activate()
    model = gemma_keras.load(preset(family), lora_rank=2, lora_targets="query,down")
    network = model.network
    assert network.head.tiles.tokens < ROWS * LENGTH // mesh.data
    model.compile()
    function, arguments = abstract_step(model, ROWS, LENGTH)
    check(lowered(function, *arguments), network.head.tiles.tokens, network.vocab_size)

    def prefill(decoder, weights, cache, *rest, real=step.prefill):
        check(lowered(real.jitted(decoder.kernels), decoder, weights, cache, *rest), 0, network.vocab_size)
        return cache

    def one_step(decoder, *rest, real=step.step):
        check(lowered(real.jitted(decoder.kernels), decoder, *rest), ROWS, network.vocab_size)
        raise Lowered

    monkeypatch.setattr(step, "prefill", prefill)
    monkeypatch.setattr(step, "step", one_step)
    engine = Engine(network.decoder, network.values(), Greedy(1, 1), stops=[1], rows=ROWS)
    engine.submit([Request(prompt=[2, 9, 8], cap=4)])
    with pytest.raises(Lowered):
        engine.step()


def test_long_rows_reach_a_tpu_as_its_fused_kernel_with_no_scores(monkeypatch):
    def lowered_with(kind):
        monkeypatch.setattr(kernels, "for_backend", kind)
        function, arguments = abstract_step(weightless("gemma2", num_layers=1, head_dim=256), ROWS, 4096)
        return jax.export.export(function, platforms=["tpu"])(*arguments).mlir_module()

    scores = "x512x2x4096xf32>"
    assert scores in lowered_with(kernels.Kernels)
    for data, model in ((1, 1), (4, 2)):
        devices.Mesh(data, model, shard_weights=False).activate()
        fused = lowered_with(TpuKernels)
        assert scores not in fused
        assert "tpu_custom_call" in fused


def test_the_tpus_fused_kernel_gives_the_dense_values_and_gradients_on_a_mesh_in_interpret_mode(tmp_path):
    one_global_block = {"num_layers": 1, "use_sliding_window_attention": False, "head_dim": 128}
    tiny_models.save_preset("gemma2", tmp_path, tiny_models.stock_backbone("gemma2", **one_global_block))
    devices.Mesh(2, 2, shard_weights=False).activate()
    model = gemma_keras.load(tmp_path, lora_rank=0)
    x, _, _ = next(model.dataset(tiny_models.PAIRS[:30], max_seq_len=300, batch_size=2).as_numpy_iterator())
    # A whole block of queries has no key to attend to.
    x["padding_mask"] = x["padding_mask"] & np.array([np.arange(300) >= 0, np.arange(300) >= 130])
    interpreted = SmallTpuBlocks(interpret=True)

    fused = dataclasses.replace(model.network.decoder, kernels=interpreted)
    assert "pallas_call" in str(jax.make_jaxpr(fused.hidden)(model.network.values(), x))
    assert_same_results(model, x, interpreted)
