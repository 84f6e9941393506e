import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gemma_keras.model.head import Head, Tiles
from gemma_keras.model.kernels.cpu import CpuKernels


def plain(hidden, embedding, labels, weights, cap):
    logits = hidden @ embedding.T
    logits = cap * jnp.tanh(logits / cap) if cap else logits
    return -(jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1)[..., 0] * weights).sum()


@pytest.mark.parametrize("cap", [None, 5.0])
def test_the_head_equals_the_plain_loss_for_every_number_of_targets(cap):
    random = np.random.default_rng(0)
    # Logits of some hundreds, which overflow a softmax that is not shifted.
    hidden, embedding = 20 * random.standard_normal((2, 10, 8), np.float32), random.standard_normal((53, 8), np.float32)
    labels = random.integers(0, 53, (2, 10))
    head = Head(tiles=Tiles(columns=16, tokens=7, step=3), cap=cap)
    fused = jax.jit(jax.value_and_grad(lambda *arguments: 0.5 * head.sums(*arguments)[0], (0, 1)))
    simple = jax.jit(jax.value_and_grad(lambda *arguments: 0.5 * plain(*arguments, cap), (0, 1)))
    for count in range(21):
        is_target = random.permutation(20).reshape(2, 10) < count
        weights = np.where(is_target, random.uniform(0.1, 2, (2, 10)), 0).astype(np.float32)
        arguments = hidden, embedding, labels, weights
        for got, want in zip(*map(jax.tree.leaves, (fused(*arguments), simple(*arguments))), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-4 * np.abs(want).max())


@pytest.mark.parametrize("bits", [10, 7], ids=["tf32", "tpu"])
def test_the_accuracy_is_right_where_a_product_rounds_its_inputs(monkeypatch, bits):
    def rounding(equation, *sides, real=jnp.einsum, **options):
        return real(equation, *(jax.lax.reduce_precision(side, 8, bits) for side in sides), **options)

    random = np.random.default_rng(0)
    hidden, embedding = random.standard_normal((1, 40, 8), np.float32), random.standard_normal((53, 8), np.float32)
    ranked = np.argsort(-rounding("btd,vd->btv", hidden, embedding))
    labels = np.where(np.arange(40) < 30, ranked[..., 0], ranked[..., 1])
    monkeypatch.setattr(jnp, "einsum", rounding)
    head = Head(tiles=Tiles(columns=bits, tokens=40, step=40))  # No other test has traced a head with these tiles.
    assert head.sums(hidden, embedding, labels, np.ones((1, 40)))[1] == 30


def test_a_label_outside_the_vocabulary_gives_no_finite_loss():
    head = Head(tiles=Tiles(columns=4, tokens=4, step=4))
    arguments = np.ones((1, 2, 3)), np.ones((5, 3))
    assert np.isnan(head.sums(*arguments, jnp.array([[1, 5]]), jnp.array([[1.0, 1.0]]))[0])
    loss, _ = head.sums(*arguments, jnp.array([[1, -100]]), jnp.array([[1.0, 0.0]]))
    np.testing.assert_allclose(loss, np.log(5), rtol=1e-6)


def test_8192_tokens_at_gemma_2_2b_shapes_need_under_half_a_gibibyte():
    shapes = [((32, 256, 2304), "float32"), ((256000, 2304), "float32"), ((32, 256), "int32"), ((32, 256), "float32")]
    head = Head(tiles=CpuKernels.head_tiles.for_vocabulary(256000), cap=30.0)
    step = jax.jit(jax.value_and_grad(lambda *arguments: head.sums(*arguments)[0]))
    analysis = step.lower(*(jax.ShapeDtypeStruct(*shape) for shape in shapes)).compile().memory_analysis()
    assert analysis.temp_size_in_bytes + analysis.output_size_in_bytes < 2**29


def test_one_head_serves_adapters_and_then_every_weight_and_then_adapters_again():
    head, random = Head(tiles=Tiles(columns=4, tokens=4, step=4)), np.random.default_rng(0)
    hidden, embedding = random.standard_normal((1, 2, 3), np.float32), random.standard_normal((5, 3), np.float32)
    arguments = hidden, embedding, np.array([[1, 4]]), np.ones((1, 2), np.float32)
    for trained in ((0,), (0, 1), (0,)):
        got = jax.jit(jax.grad(lambda *arguments: head.sums(*arguments)[0], trained))(*arguments)
        want = jax.jit(jax.grad(lambda *arguments: plain(*arguments, None), trained))(*arguments)
        np.testing.assert_allclose(got[-1], want[-1], atol=1e-5)
