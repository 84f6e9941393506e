"""The fast path, through `fit`, against the stock KerasHub model on one padded pair a row."""

import dataclasses
import functools

import jax
import keras
import keras_hub
import numpy as np
import pytest

import gemma_keras
from gemma_keras.data.pipeline import PackedRows
from gemma_keras.data.tokens import Tokens, tokenise
from gemma_keras.model import families, kernels, matrices
from gemma_keras.model.head import Tiles
from tests import tiny_models

LENGTH = 40


def weighted_tokens(model, count=7):
    """Pairs of uneven lengths, with fractional weights."""
    [(_, tokens)] = tokenise(tiny_models.PAIRS[:count], model.network.encoder)
    weights = tokens.mask * np.random.default_rng(0).uniform(0.2, 2, len(tokens.mask))
    return Tokens.from_lengths(tokens.ids, weights.astype(np.float32), tokens.lengths)


def padded(tokens):
    ids, weights = np.zeros((len(tokens), LENGTH + 1), np.int32), np.zeros((len(tokens), LENGTH + 1), np.float32)
    for row, (start, end) in enumerate(zip(tokens.offsets, tokens.offsets[1:], strict=False)):
        ids[row, : end - start], weights[row, : end - start] = tokens.ids[start:end], tokens.mask[start:end]
    return ids[:, :-1], ids[:, 1:], weights[:, 1:]


@functools.cache
def stock_loss(family, folder):
    """The plain loss and its gradient, as a function of the stock model's weights by our names."""
    stock = tiny_models.stock_model(family, keras_hub.models.Backbone.from_preset(str(folder)))
    named = families.named_weights(stock.backbone)

    def loss(weights, ids, labels, mask):
        with keras.StatelessScope([(named[name], value) for name, value in weights.items()]):
            logits = stock(jax.tree.map(jax.numpy.asarray, tiny_models.stock_inputs(stock, ids)))
        losses = -jax.numpy.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1)[..., 0]
        return (losses * mask).sum() / mask.sum()

    return jax.jit(jax.value_and_grad(loss))


def expected(family, folder, model, tokens):
    """The stock loss on the merged weights, and by the chain rule the gradient of each weight that we train."""
    values = {name: np.array(value) for name, value in model.network.values().items()}
    lora, merged = model.network.lora, {}
    for name in model.network.stored.shapes:
        merged[name] = values[name]
        if f"{name}.scale" in values:
            merged[name] = matrices.dequantise(name, values[name], values[f"{name}.scale"])
        if lora and lora.adapts(name):
            merged[name] = lora.merge(name, merged[name], values[f"{name}.lora_a"], values[f"{name}.lora_b"])
    loss, gradients = stock_loss(family, folder)(merged, *padded(tokens))
    if not lora:
        return loss, {name: value for name, value in gradients.items() if not name.endswith("scalar")}
    chained = {}
    for name in filter(lora.adapts, merged):
        matrix = lora.scale * matrices.to_matrix(name, np.array(gradients[name]))
        chained[f"{name}.lora_a"] = matrix @ values[f"{name}.lora_b"].T
        chained[f"{name}.lora_b"] = values[f"{name}.lora_a"].T @ matrix
    return loss, chained


def load(folder, **options):
    model = gemma_keras.load(folder, **options)
    random = np.random.default_rng(1)
    for name, variable in model.network.named().items():
        if name.endswith("lora_b"):
            variable.assign(0.1 * random.standard_normal(variable.shape, np.float32))
    # Neither divides the vocabulary or the number of targets.
    model.network.head = dataclasses.replace(model.network.head, tiles=Tiles(columns=100, tokens=24, step=13))
    return model


def fit_once(model, tokens, *, packing, accumulation, length=LENGTH):
    """The loss and the gradient, which is the step that SGD takes at a rate of 1."""
    before = {name: np.array(variable) for name, variable in model.network.named().items() if variable.trainable}
    rows = PackedRows(tokens, length=length, packing=packing)
    assert (rows.plan.rows < len(tokens)) == packing
    model.compile(keras.optimizers.SGD(1.0), accumulation_steps=accumulation)
    # With empty rows, so that the micro-batches hold very different numbers of targets.
    history = model.fit(rows.dataset(9), shuffle=False, verbose=0).history
    named = model.network.named()
    return history["loss"][0], {name: value - np.array(named[name]) for name, value in before.items()}


@pytest.mark.parametrize("family", tiny_models.FAMILIES)
@pytest.mark.parametrize(
    ("packing", "accumulation", "options"),
    [
        pytest.param(True, 3, {"lora_rank": 3, "lora_alpha": 5}, id="packed-lora-accumulated"),
        pytest.param(True, 1, {"lora_rank": 0, "remat": True}, id="packed-full-remat"),
        pytest.param(False, 3, {"lora_rank": 0}, id="padded-full-accumulated"),
        pytest.param(False, 1, {"lora_rank": 2, "lora_targets": "query,value", "quantize": "int8"}, id="padded-qlora"),
    ],
)
def test_loss_and_gradient_equal_the_stock_models(preset, family, packing, accumulation, options):
    model = load(preset(family), **options)
    tokens = weighted_tokens(model)
    want_loss, want = expected(family, preset(family), model, tokens)

    loss, got = fit_once(model, tokens, packing=packing, accumulation=accumulation)

    np.testing.assert_allclose(loss, want_loss, rtol=1e-5)
    assert got.keys() == want.keys()
    for name, gradient in want.items():
        assert np.abs(gradient).max() > 1e-5, name
        np.testing.assert_allclose(got[name], gradient, atol=1e-4 * np.abs(gradient).max() + 2e-7, err_msg=name)


def test_a_long_row_whose_attention_is_split_in_halves_equals_the_stock_model(preset):
    model = load(preset("gemma2"), lora_rank=2)
    tokens = weighted_tokens(model, count=20)
    want_loss, want = expected("gemma2", preset("gemma2"), model, tokens)
    loss, got = fit_once(model, tokens, packing=True, accumulation=1, length=257)
    np.testing.assert_allclose(loss, want_loss, rtol=1e-5)
    for name, gradient in want.items():
        np.testing.assert_allclose(got[name], gradient, atol=1e-4 * np.abs(gradient).max() + 2e-7, err_msg=name)


def test_the_reference_kernels_which_accelerators_get_equal_the_stock_model(preset, monkeypatch):
    monkeypatch.setattr(kernels, "for_backend", kernels.Kernels)
    model = load(preset("gemma3"), lora_rank=2, remat=True, dtype="float32")
    tokens = weighted_tokens(model)
    want_loss, want = expected("gemma3", preset("gemma3"), model, tokens)
    loss, got = fit_once(model, tokens, packing=True, accumulation=1)

    assert type(model.network.decoder.kernels) is kernels.Kernels
    np.testing.assert_allclose(loss, want_loss, rtol=1e-5)
    for name, gradient in want.items():
        np.testing.assert_allclose(got[name], gradient, atol=1e-4 * np.abs(gradient).max() + 2e-7, err_msg=name)


def test_a_second_pass_outside_jit_compiles_nothing(preset, caplog):
    network = gemma_keras.load(preset("gemma3"), lora_rank=2).network
    x, counts = {"token_ids": np.ones((3, 11), np.int32)}, []
    for _ in range(2):
        caplog.clear()
        with jax.log_compiles():
            network.decoder.hidden(network.values(), x)
        counts.append(caplog.text.count("Compiling"))
    assert counts[0] > 0 == counts[1]


@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_calling_the_model_gives_the_stock_logits(preset, family):
    model = gemma_keras.load(preset(family))
    stock = tiny_models.stock_model(family, keras_hub.models.Backbone.from_preset(str(preset(family))))
    x = tiny_models.stock_inputs(stock, padded(weighted_tokens(model))[0])
    x["padding_mask"][:, 3] = 0

    np.testing.assert_allclose(model.predict_on_batch(x), stock.predict_on_batch(x), atol=1e-4)


def test_int8_gradient_points_the_same_way_as_the_float_one(preset):
    gradients = []
    for quantize in (None, "int8"):
        model = load(preset("gemma2"), lora_rank=4, quantize=quantize)
        _, gradient = fit_once(model, weighted_tokens(model), packing=True, accumulation=1)
        gradients.append(np.concatenate([value.ravel() for value in gradient.values()]))
    assert model.network.values()["blocks.0.gate"].dtype == np.int8
    assert np.dot(*gradients) / np.prod(np.linalg.norm(gradients, axis=1)) > 0.999


def test_bfloat16_trains_float32_weights_on_nearly_the_same_gradient(preset):
    for rank, base_dtype in ((4, "bfloat16"), (0, "float32")):
        model = load(preset("gemma1"), lora_rank=rank, dtype="bfloat16")
        tokens = weighted_tokens(model)
        want_loss, want = expected("gemma1", preset("gemma1"), load(preset("gemma1"), lora_rank=rank), tokens)
        loss, got = fit_once(model, tokens, packing=True, accumulation=1)

        assert model.network.values()["embedding"].dtype == base_dtype
        assert {variable.dtype for variable in model.trainable_variables} == {"float32"}
        np.testing.assert_allclose(loss, want_loss, rtol=1e-2)
        pair = [np.concatenate([np.ravel(side[name]) for name in want]) for side in (got, want)]
        assert np.dot(*pair) / np.prod(np.linalg.norm(pair, axis=1)) > 0.99
