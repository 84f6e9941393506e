"""Compares the decoder's pass under two sets of kernels."""

import dataclasses

import jax
import numpy as np

from gemma_keras.model.kernels import Kernels
from gemma_keras.model.kernels.tpu import TpuKernels


class Looping(Kernels):
    def loops(self, depth, saves_memory):
        return True


class SmallTpuBlocks(TpuKernels):
    long_row, query_block = 8, 128


def assert_same_results(model, x, kernels):
    """The hidden states of the tokens in `x`, and all weights' gradients, are as with the model's own kernels."""
    shape = (*x["token_ids"].shape, model.backbone.hidden_dim)
    cotangent = np.random.default_rng(0).normal(size=shape) * x["padding_mask"][..., None]

    def results(decoder):
        gradient = jax.value_and_grad(lambda weights: (decoder.hidden(weights, x) * cotangent).sum())
        value, gradients = jax.jit(gradient)(model.network.values())
        # The final norm undoes this factor, so its gradient is rounding noise around 0.
        gradients.pop(f"blocks.{model.backbone.num_layers - 1}.scalar", None)
        return jax.tree.leaves((value, gradients))

    own = model.network.decoder
    for got, want in zip(results(dataclasses.replace(own, kernels=kernels)), results(own), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4 * np.abs(want).max(), equal_nan=False)
