"""Keras's own metrics and losses, which know nothing of prompts and padding, made to count target tokens."""

import logging
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import keras

logger = logging.getLogger(__name__)

_ACCURACY = ("accuracy", "acc", "sparse_categorical_accuracy")


def on_targets(metrics: Any, weighted_metrics: Any) -> list[Any]:
    """Both of `compile`'s lists as one of weighted metrics, under the names that Keras would give them."""
    plain, weighted = keras.tree.flatten(metrics or []), keras.tree.flatten(weighted_metrics or [])
    named = [(each, "") for each in plain] + [(each, "weighted_" * (each in plain)) for each in weighted]
    return [
        keras.metrics.SparseCategoricalAccuracy(name=start + each) if each in _ACCURACY else each
        for each, start in named
    ]


def is_accuracy(metric: Any) -> bool:
    return type(metric) is keras.metrics.SparseCategoricalAccuracy


def as_outcomes(accuracy: jax.Array, tokens: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Labels, logits and weights with this accuracy: one right prediction and one wrong one, each for its share."""
    return jnp.zeros((1, 2), jnp.int32), jnp.eye(2)[None], tokens * jnp.stack([accuracy, 1 - accuracy])[None]


def warn_of_wrong_means(loss: Any, metrics: Sequence[Any]) -> None:
    if loss is not None and getattr(loss, "reduction", "sum_over_batch_size") in ("sum_over_batch_size", "mean"):
        logger.warning(
            "This loss divides by all tokens, prompts and padding too, so it is lower than the loss for each target "
            "token. Leave loss out, or pass gemma_keras.MaskedLoss()."
        )
    for each in (loss, *metrics):
        config = each.get_config() if hasattr(each, "get_config") else {}
        if each == "sparse_categorical_crossentropy" or config.get("from_logits") is False:
            logger.warning(
                "%s expects probabilities, and gets logits. Pass from_logits=True.", config.get("name", each)
            )
