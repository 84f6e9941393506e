"""Equal models share their compiled steps. Tracing each anew would be most of the time of the tests that train."""

import json

import jax
import keras
import pytest

from gemma_keras import keras_internals
from gemma_keras.training.trainer import Trainer
from tests import small_sizes

_COMPILED = {}


class _Shared:
    """A jitted step that is compiled once for all models with its `description`, for each shape of arguments."""

    def __init__(self, jitted, description):
        self.lower, self.trace, self._description = jitted.lower, jitted.trace, description

    def __call__(self, *arguments):
        leaves, structure = jax.tree.flatten(arguments)
        optimised = not jax.config.read("jax_disable_most_optimizations")
        key = self._description, optimised, structure, tuple(map(jax.typeof, leaves))
        if key not in _COMPILED:
            _COMPILED[key] = self.lower(*arguments).compile()
        return _COMPILED[key](*arguments)


def _describe(model, *, training):
    """All that a step takes from its model, beside the arguments. A plain learning rate is among those."""
    config = model.get_compile_config()
    optimizer, recipe = config.pop("optimizer"), config.pop("recipe")
    if training:
        settings = {name: value for name, value in optimizer["config"].items() if name != "name"}
        if isinstance(settings["learning_rate"], float):
            del settings["learning_rate"]
        config["optimizer"] = optimizer["class_name"], settings, recipe and recipe["schedule"]
    network = model.network
    return training, network.decoder, network.head, tuple(network.named()), json.dumps(config, default=id)


@pytest.fixture(autouse=True)
def _shared_steps(monkeypatch):
    jit_update, make_test_function = Trainer.jit_update, Trainer.make_test_function

    def shared_update(model, layouts):
        jitted = jit_update(model, layouts)
        return jitted if layouts else _Shared(jitted, _describe(model, training=True))

    def make_shared_test_function(model, force=False):
        if keras.distribution.distribution():
            make_test_function(model, force)
        elif model.test_function is None or force:
            step = _Shared(jax.jit(model.test_step, donate_argnums=0), _describe(model, training=False))
            model.test_function = keras_internals.as_train_function(model, step)

    monkeypatch.setattr(Trainer, "jit_update", shared_update)
    monkeypatch.setattr(Trainer, "make_test_function", make_shared_test_function)
    small_sizes.shrink(monkeypatch)
