"""Keras's own metrics and losses, which know nothing of prompts and padding, made to count target tokens."""

import copy
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import keras

from gemma_keras.errors import UserError
from gemma_keras.model.loss import MaskedLoss

_ACCURACY = ("accuracy", "acc", "sparse_categorical_accuracy")
_CROSS_ENTROPY = "sparse_categorical_crossentropy"
_MEANS_OVER_ALL, _MEAN_OVER_TARGETS = ("sum_over_batch_size", "mean"), "mean_with_sample_weight"


def on_targets(metrics: Any, weighted_metrics: Any) -> list[Any]:
    """Both of `compile`'s lists as one of weighted metrics, under the names that Keras would give them."""
    plain, weighted = keras.tree.flatten(metrics or []), keras.tree.flatten(weighted_metrics or [])
    named = [(each, "") for each in plain] + [(each, "weighted_" if each in plain else "") for each in weighted]
    return [_on_logits(metric, start) for metric, start in named]


def _on_logits(metric: Any, start_of_name: str) -> Any:
    if metric in _ACCURACY:
        return keras.metrics.SparseCategoricalAccuracy(name=start_of_name + metric)
    if metric == _CROSS_ENTROPY:
        return keras.metrics.SparseCategoricalCrossentropy(start_of_name + metric, from_logits=True)
    return _told_of_logits(metric)


def _told_of_logits(loss_or_metric: Any) -> Any:
    config = loss_or_metric.get_config() if hasattr(loss_or_metric, "get_config") else {}
    if config.get("from_logits") is False:
        return type(loss_or_metric).from_config(config | {"from_logits": True})
    return loss_or_metric


def is_accuracy(metric: Any) -> bool:
    return type(metric) is keras.metrics.SparseCategoricalAccuracy


def as_outcomes(accuracy: jax.Array, tokens: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Labels, logits and weights with this accuracy: one right prediction and one wrong one, each for its share."""
    return jnp.zeros((1, 2), jnp.int32), jnp.eye(2)[None], tokens * jnp.stack([accuracy, 1 - accuracy])[None]


def over_targets(loss: Any) -> keras.losses.Loss | None:
    """The loss that the user means: on logits, and averaged over target tokens where Keras would count padding too."""
    if isinstance(loss, list | tuple) and len(loss) == 1:
        [loss] = loss
    if loss in ("auto", _CROSS_ENTROPY, keras.losses.sparse_categorical_crossentropy):
        return MaskedLoss()
    if loss is None:
        return None
    if not callable(loss):
        raise UserError(
            f"The labels are token ids and the outputs logits, so loss={loss!r} cannot apply. Leave it out."
        )
    if not isinstance(loss, keras.losses.Loss):
        return FunctionLoss(loss)
    if loss.reduction in _MEANS_OVER_ALL:
        loss = copy.copy(loss)
        loss.reduction = _MEAN_OVER_TARGETS
    usual = type(loss) is keras.losses.SparseCategoricalCrossentropy and loss.reduction == _MEAN_OVER_TARGETS
    return MaskedLoss() if usual and loss.get_config()["ignore_class"] is None else _told_of_logits(loss)


@keras.saving.register_keras_serializable(package="gemma_keras")
class FunctionLoss(keras.losses.Loss):
    """A function that gives each token's loss, averaged over the target tokens."""

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        super().__init__(name="loss", reduction=_MEAN_OVER_TARGETS)
        self.function = keras.losses.get(function)

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return self.function(y_true, y_pred)

    def get_config(self) -> dict[str, Any]:
        return {"function": keras.saving.serialize_keras_object(self.function)}
