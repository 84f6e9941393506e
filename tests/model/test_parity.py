"""The fast path, through `fit`, against the stock KerasHub model on one padded pair a row."""

import dataclasses
import functools
import itertools
import os

import jax
import keras
import numpy as np
import pytest

import gemma_keras
from gemma_keras.data.pipeline import PackedRows
from gemma_keras.data.tokens import Tokens, tokenise
from gemma_keras.model import families, kernels
from gemma_keras.model.head import Tiles
from gemma_keras.model.kernels.cpu import CpuKernels
from tests import tiny_models

# The stock model gets this shape whatever the pairs, so that it is compiled once for each family.
ROWS, LENGTH = 20, 40


def weighted_tokens(model, count=7):
    """Pairs of uneven lengths, with fractional weights."""
    [(_, tokens)] = tokenise(tiny_models.PAIRS[:count], model.network.encoder)
    weights = tokens.mask * np.random.default_rng(0).uniform(0.2, 2, len(tokens.mask))
    return Tokens.from_lengths(tokens.ids, weights.astype(np.float32), tokens.lengths)


def padded(tokens):
    """Ids, labels and the labels' weights, with one pair a row."""
    ids = np.zeros((ROWS, LENGTH + 1), np.int32)
    weights = np.zeros((ROWS, LENGTH + 1), np.float32)
    for row, (start, end) in enumerate(itertools.pairwise(tokens.offsets)):
        ids[row, : end - start] = tokens.ids[start:end]
        weights[row, : end - start] = tokens.mask[start:end]
    return ids[:, :-1], ids[:, 1:], weights[:, 1:]


class Stock:
    """A stock KerasHub model, with its weights under our names."""

    def __init__(self, family):
        self.model = tiny_models.stock_model(family, tiny_models.stock_backbone(family))
        self.named = families.named_weights(self.model.backbone)
        self.weights = {name: np.array(variable) for name, variable in self.named.items()}
        self.run = jax.jit(jax.value_and_grad(self._loss_and_logits, has_aux=True))

    def _loss_and_logits(self, weights, x, labels, mask):
        with keras.StatelessScope([(self.named[name], value) for name, value in weights.items()]):
            logits = self.model(x)
        losses = -jax.numpy.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1)[..., 0]
        return (losses * mask).sum() / mask.sum(), logits


stock_of = functools.cache(Stock)


def is_by_head(name):
    """Whether KerasHub keeps this kernel as `[heads, in, head_dim]`."""
    return name.endswith(("query", "key", "value"))


def as_matrix(name, kernel):
    return np.concatenate(kernel, axis=1) if is_by_head(name) else kernel.reshape(-1, kernel.shape[-1])


def as_kernel(name, matrix, shape):
    return np.stack(np.split(matrix, shape[0], axis=1)) if is_by_head(name) else matrix.reshape(shape)


def expected(family, model, tokens, *, rounded=True):
    """The stock loss on the merged weights, and by the chain rule the gradient of each weight that we train.

    With `rounded`, the stock model gets the values of any int8 weights in place of its own.
    """
    stock = stock_of(family)
    values = {name: np.array(value) for name, value in model.network.values().items()}
    adapted = [name for name in stock.weights if f"{name}.lora_a" in values]
    scale = model.network.lora.alpha / model.network.lora.rank if adapted else None
    merged = dict(stock.weights)
    for name, weight in stock.weights.items():
        if rounded and f"{name}.scale" in values:
            matrix = as_matrix(name, values[name]) / values[f"{name}.scale"].ravel()
            merged[name] = as_kernel(name, matrix, weight.shape)
        if name in adapted:
            update = scale * values[f"{name}.lora_a"] @ values[f"{name}.lora_b"]
            merged[name] = merged[name] + as_kernel(name, update, weight.shape)
    ids, labels, mask = padded(tokens)
    (loss, _), gradients = stock.run(merged, tiny_models.stock_inputs(stock.model, ids), labels, mask)
    if not adapted:
        return loss, {name: value for name, value in gradients.items() if not name.endswith("scalar")}
    chained = {}
    for name in adapted:
        matrix = scale * as_matrix(name, np.array(gradients[name]))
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


def fit_once(model, tokens, *, packing=True, accumulation=1, length=LENGTH):
    """The loss and the gradient, which is the step that SGD takes at a rate of 1."""
    before = {name: np.array(variable) for name, variable in model.network.named().items() if variable.trainable}
    rows = PackedRows(tokens, length=length, packing=packing)
    assert (rows.plan.rows < len(tokens)) == packing
    model.compile(keras.optimizers.SGD(1.0), accumulation_steps=accumulation)
    # With empty rows, so that the micro-batches hold very different numbers of targets.
    history = model.fit(rows.dataset(9), shuffle=False, verbose=0).history
    named = model.network.named()
    return history["loss"][0], {name: value - np.array(named[name]) for name, value in before.items()}


def assert_as_stock(family, model, tokens, **how):
    """One step of `fit` has the stock loss and gradient. Returns that gradient."""
    want_loss, want = expected(family, model, tokens)
    loss, got = fit_once(model, tokens, **how)

    np.testing.assert_allclose(loss, want_loss, rtol=1e-5)
    assert got.keys() == want.keys()
    for name, gradient in want.items():
        assert np.abs(gradient).max() > 1e-5, name
        np.testing.assert_allclose(got[name], gradient, atol=1e-4 * np.abs(gradient).max() + 2e-7, err_msg=name)
    return got


def cosine(got, want):
    sides = [np.concatenate([np.ravel(side[name]) for name in want]) for side in (got, want)]
    return np.dot(*sides) / np.prod(np.linalg.norm(sides, axis=1))


@pytest.mark.parametrize(("family", "remat", "accumulation"), [("gemma3", True, 1), ("gemma4", False, 3)])
def test_training_every_weight_has_the_stock_loss_and_gradient(preset, family, remat, accumulation):
    model = load(preset(family), lora_rank=0, remat=remat)
    assert_as_stock(family, model, weighted_tokens(model), accumulation=accumulation)


@pytest.fixture
def optimised(monkeypatch):
    """Training steps are compiled as users get them. The other tests turn most of XLA's optimisations off."""
    if "xla_cpu_use_fusion_emitters=false" in os.environ.get("XLA_FLAGS", ""):
        monkeypatch.setitem(CpuKernels.training_compiler_options, "xla_cpu_use_fusion_emitters", True)
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


def test_lora_on_rows_that_attend_in_halves_equals_the_stock_model_with_xlas_optimisations_on(preset, request):
    model = load(preset("gemma2"), lora_rank=3, lora_alpha=5)
    tokens = weighted_tokens(model, count=ROWS)
    expected("gemma2", model, tokens)  # Compiles the stock model while that is quick.
    request.getfixturevalue("optimised")
    assert_as_stock("gemma2", model, tokens, accumulation=3, length=257)


def test_qlora_on_padded_rows_equals_the_rounded_stock_model_and_points_as_the_float_one_does(preset):
    model = load(preset("gemma1"), lora_rank=2, lora_targets="query,value", quantize="int8")
    tokens = weighted_tokens(model)
    _, of_floats = expected("gemma1", model, tokens, rounded=False)
    got = assert_as_stock("gemma1", model, tokens, packing=False)

    assert model.network.values()["blocks.0.gate"].dtype == np.int8
    assert cosine(got, of_floats) > 0.999


def test_the_reference_kernels_which_accelerators_get_equal_the_stock_model(preset, monkeypatch):
    monkeypatch.setattr(kernels, "for_backend", kernels.Kernels)
    model = load(preset("gemma2"), lora_rank=2, remat=True, dtype="float32")
    assert type(model.network.decoder.kernels) is kernels.Kernels
    assert_as_stock("gemma2", model, weighted_tokens(model))


@pytest.mark.parametrize(("rank", "base_dtype"), [(4, "bfloat16"), (0, "float32")])
def test_bfloat16_trains_float32_weights_on_nearly_the_same_gradient(preset, rank, base_dtype):
    model = load(preset("gemma1"), lora_rank=rank, dtype="bfloat16")
    tokens = weighted_tokens(model)
    want_loss, want = expected("gemma1", model, tokens)
    loss, got = fit_once(model, tokens)

    assert model.network.values()["embedding"].dtype == base_dtype
    assert {variable.dtype for variable in model.trainable_variables} == {"float32"}
    np.testing.assert_allclose(loss, want_loss, rtol=1e-2)
    assert cosine(got, want) > 0.99


def test_a_second_pass_outside_jit_compiles_nothing(preset, caplog):
    network = gemma_keras.load(preset("gemma1"), lora_rank=2).network
    counts = []
    for _ in range(2):
        caplog.clear()
        with jax.log_compiles():
            network.decoder.hidden(network.values(), {"token_ids": np.ones((3, 11), np.int32)})
        counts.append(caplog.text.count("Compiling"))
    assert counts[0] > 0
    assert counts[1] == 0


def test_calling_the_model_gives_the_stock_logits_around_padding(preset):
    """tests/export compares the logits of every family, with no padding."""
    model, stock = gemma_keras.load(preset("gemma2")), stock_of("gemma2")
    ids, labels, mask = padded(weighted_tokens(model))
    x = tiny_models.stock_inputs(stock.model, ids)
    x["padding_mask"][:, 3] = 0
    (_, want), _ = stock.run(stock.weights, x, labels, mask)

    np.testing.assert_allclose(model.predict_on_batch(x), want, atol=1e-4)
