"""Compares the decoder's pass under two sets of kernels, and compiles steps for models that have no weights."""

import dataclasses

import jax
import keras
import numpy as np

from gemma_keras.config import PromptConfig
from gemma_keras.model.kernels import Kernels
from gemma_keras.model.kernels.tpu import TpuKernels
from gemma_keras.model.lora import Lora
from gemma_keras.model.network import Network
from gemma_keras.model.stored import StoredModel
from gemma_keras.training.memory import DeviceMemory, compile_step
from gemma_keras.training.trainer import Trainer
from tests import tiny_models


class Looping(Kernels):
    def loops(self, depth, saves_memory):
        return True


class SmallTpuBlocks(TpuKernels):
    long_row, query_block = 8, 128


def assert_same_results(model, x, kernels):
    """The tokens' hidden states, and the trained weights' gradients, are as with the model's own kernels."""
    shape = (*x["token_ids"].shape, model.backbone.hidden_dim)
    cotangent = np.random.default_rng(0).normal(size=shape)

    values = model.network.values()
    trained = {name: values[name] for name, variable in model.network.named().items() if variable.trainable}

    def results(decoder):
        def product(trained, values):
            hidden = jax.numpy.where(x["padding_mask"][..., None], decoder.hidden(values | trained, x), 0)
            return (hidden * cotangent).sum(), hidden

        gradients, hidden = jax.jit(jax.grad(product, has_aux=True))(trained, values)
        return gradients | {"hidden": hidden}

    own = model.network.decoder
    got = results(dataclasses.replace(own, kernels=kernels))
    for name, want in results(own).items():
        np.testing.assert_allclose(got[name], want, atol=1e-4 * np.abs(want).max(), equal_nan=False, err_msg=name)


def weightless(family, *, adapted=("query",), remat=False, **changes):
    """A model whose step can be compiled but not run. With nothing `adapted`, every weight is trained."""
    config = tiny_models.backbone_config(family, **changes)
    stored = StoredModel(location=family, config=config, vocabulary=tiny_models.vocabulary(), reader=None)
    lora = Lora(rank=2, alpha=4, targets=adapted) if adapted else Lora()
    model = Trainer(Network(stored, stored.template_for(PromptConfig()), lora=lora, remat=remat))
    model.compile(keras.optimizers.SGD())
    return model


def memory_of_a_step(model, rows, length):
    return DeviceMemory.of(model, compile_step(model, rows, length))
