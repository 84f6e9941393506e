"""The order of the batches across Keras's epochs, and where in it a resumed `fit` goes on."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import Any

import keras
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
    end_step: int
    settings: dict[str, Any]

    @functools.cached_property
    def dataset(self) -> tf.data.Dataset:
        return self.batches(self.start_step, self.end_step)

    def batches(self, start_step: int, steps: int) -> tf.data.Dataset:
        return self.rows.dataset(self.batch_size, steps=steps, start_step=start_step, share=sharding.host_share())

    def has_at(self, step: int, batch: Any) -> bool:
        return _same(next(iter(self.batches(step, step + 1))), batch)

    def in_epochs(self, start_step: int, epochs: int) -> tuple[tf.data.Dataset, dict[str, int], list[Any]]:
        """The data, arguments and callbacks for a `fit` in which each epoch goes on where the last one ended.

        `start_step` may be within an epoch, which is then a short one. The callbacks go first and last.
        """
        length = self.end_step - self.start_step
        first_epoch, done = divmod(start_step - self.start_step, length)
        batches = self.batches(start_step, self.start_step + epochs * length)
        return (
            batches,
            {"initial_epoch": first_epoch, "steps_per_epoch": length},
            _ending_early(length - done, done > 0),
        )


def _ending_early(steps: int, needed: bool) -> list[Any]:
    """Callbacks that end the first epoch after `steps`: Keras is told to stop, and then that it was not."""

    class Stop(keras.callbacks.Callback):
        due, stopped = needed, False

        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            if self.due and batch + 1 >= steps:
                self.due, self.stopped, self.model.stop_training = False, not self.model.stop_training, True

    class GoOn(keras.callbacks.Callback):
        def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
            if stop.stopped:
                stop.stopped = self.model.stop_training = False

    return [GoOn(), stop := Stop()] if needed else []


def find(x: Any, orders: Sequence[Order]) -> Order | None:
    """The order whose batches `x` gives, all of them and as they are, whatever it was wrapped in."""
    for order in reversed(orders) if isinstance(x, tf.data.Dataset) else ():
        as_many = x.cardinality() == order.end_step - order.start_step > 0
        if as_many and (x is order.dataset or all(map(_same, x, order.dataset))):
            return order
    return None


def _same(first: Any, second: Any) -> bool:
    first, second = tf.nest.flatten(first), tf.nest.flatten(second)
    return len(first) == len(second) and all(map(np.array_equal, first, second))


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
            if restored_step and restored_step != initial_epoch * int(x.cardinality()):
                raise UserError(
                    f"The checkpoint is at step {restored_step}, and this data set starts at step {order.start_step}. "
                    "Pass what restore() returned as start_step to dataset()."
                )
            return order.settings
    if restored_step:
        logger.warning("This data is not from dataset(), so nothing checks that it goes on at step %d.", restored_step)
    return {}
