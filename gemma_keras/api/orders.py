"""Telling which data a `fit` was given, so that a resumed run goes on where it stopped."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gemma_keras.data.pipeline import PackedRows
from gemma_keras.errors import UserError
from gemma_keras.model import sharding

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Order:
    """The batches of one call of `Translator.dataset`. `settings` are what a checkpoint says of them."""

    rows: PackedRows
    batch_size: int
    start_step: int
    settings: dict[str, Any]

    def batches(self, start_step: int, steps: int) -> tf.data.Dataset:
        return self.rows.dataset(self.batch_size, steps=steps, start_step=start_step, share=sharding.host_share())

    def has_at(self, step: int, batch: Any) -> bool:
        own, given = tf.nest.flatten(next(iter(self.batches(step, step + 1)))), tf.nest.flatten(batch)
        return len(own) == len(given) and all(map(np.array_equal, own, given))


def recognise(x: Any, orders: Sequence[Order], restored_step: int, initial_epoch: int) -> dict[str, Any]:
    """The settings of the order that `x` follows. It is known by its first batch, whatever `x` was wrapped in."""
    if orders and isinstance(x, tf.data.Dataset):
        if (first := next(iter(x), None)) is None:
            return orders[-1].settings
        for order in reversed(orders):
            if order.has_at(restored_step, first):
                return order.settings
            if not order.has_at(order.start_step, first):
                continue
            # Each of Keras's own epochs goes through the same batches again.
            if restored_step and restored_step != initial_epoch * int(x.cardinality()):
                raise UserError(
                    f"The checkpoint is at step {restored_step}, and this data set starts at step {order.start_step}. "
                    "Pass what restore() returned as start_step to dataset()."
                )
            return order.settings
    if restored_step:
        logger.warning("This data is not from dataset(), so nothing checks that it goes on at step %d.", restored_step)
    return {}
