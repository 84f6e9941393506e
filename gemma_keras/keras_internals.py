"""The only code that touches what Keras and KerasHub keep private. Check it when either's version bound is raised."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Self

import jax
import keras
import keras_hub
from keras.src.backend.common import global_state
from keras_hub.src.utils.preset_utils import PresetLoader, get_preset_loader


@contextlib.contextmanager
def no_values() -> Iterator[None]:
    """Variables made in this block have shapes but take no memory."""
    try:
        with keras.StatelessScope(initialize_variables=False):
            yield
    finally:
        # Otherwise the end of the next stateless scope, anywhere, would initialise them all.
        global_state.set_global_attribute("uninitialized_variables", [])


def set_layout(variable: keras.Variable, layout: jax.sharding.Sharding | None) -> None:
    """Says which devices hold a variable. Keras gives its optimizer state the same layout."""
    variable._layout = layout


def layout_of(variable: keras.Variable) -> jax.sharding.NamedSharding | None:
    return getattr(variable._layout, "backend_layout", variable._layout)


def state_layouts(model: keras.Model) -> Any:
    """The layouts of the state that `train_step` takes, or None on one device."""
    return model._get_state_sharding_spec() if keras.distribution.distribution() else None


def as_train_function(model: keras.Model, step: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps one step in the function that `fit` calls with its iterator of batches."""
    return model._make_function(step)


@contextlib.contextmanager
def values_kept_on_error(model: keras.Model) -> Iterator[None]:
    """Keras empties a model's variables before its first step, and leaves them empty if that step raises."""
    variables = [*model.variables, *model.metrics_variables, *(model.optimizer.variables if model.optimizer else ())]
    values = [variable._value for variable in variables]
    try:
        yield
    except BaseException:
        for variable, value in zip(variables, values, strict=True):
            if variable._value is None and value is not None and not value.is_deleted():
                variable._value = value
        raise


def loss_tracker(model: keras.Model) -> keras.metrics.Metric:
    return model._loss_tracker


class SavesAsAssets:
    """For a model whose `.keras` file holds only what `save_assets` writes.

    After the assets, Keras walks `dir(model)` for variables to save or load, and would find all the frozen base.
    """

    def skip_next_walk(self) -> None:
        vars(self)["_skips_walk"] = True

    def __dir__(self) -> list[str]:
        names = [] if vars(self).pop("_skips_walk", False) else super().__dir__()
        return [name for name in names if name != "preprocessor"]  # It has no weights, and is slow to make.


def variable_index(optimizer: keras.optimizers.Optimizer, variable: keras.Variable) -> int:
    return optimizer._get_variable_index(variable)


@contextlib.contextmanager
def known_rate(optimizer: keras.optimizers.Optimizer, rate: jax.Array) -> Iterator[None]:
    """The optimizer takes this learning rate. Keras would trace its schedule again for each weight's decay."""
    vars(optimizer)["_get_current_learning_rate"] = lambda: rate
    try:
        yield
    finally:
        del vars(optimizer)["_get_current_learning_rate"]


class OpensAnyGemmaPreset:
    """For a preprocessor whose `from_preset` takes a Gemma of any generation, where KerasHub's takes one."""

    @classmethod
    def from_preset(cls, preset: str, config_file: str = "preprocessor.json", **kwargs: Any) -> Self:
        """The layer that the preset holds, or else a new one with the preset's tokenizer."""
        return get_preset_loader(preset).load_preprocessor(cls, config_file, **kwargs)

    @classmethod
    def _add_missing_kwargs(cls, loader: PresetLoader, kwargs: dict[str, Any]) -> dict[str, Any]:
        if "tokenizer" in kwargs:
            return kwargs
        return kwargs | {"tokenizer": keras_hub.tokenizers.Tokenizer.from_preset(loader.preset)}
