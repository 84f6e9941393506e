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
from gemma_keras.training.memory import abstract_step
from tests import tiny_models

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
