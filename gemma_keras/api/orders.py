"""The data sets that `Translator.dataset` made, so that `fit` knows them again and can go on in their order."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gemma_keras.errors import UserError
from gemma_keras.training.batches import Batches

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Order:
    """The updates of `batches` from `start_step` to `end_step`, which are one epoch to Keras."""

    batches: Batches
    start_step: int
    end_step: int

    @property
    def length(self) -> int:
        return self.end_step - self.start_step

    @functools.cached_property
    def dataset(self) -> tf.data.Dataset:
        return self.batches.dataset(self.start_step, self.end_step)

    def has_at(self, step: int, batch: Any) -> bool:
        return _same(next(iter(self.batches.dataset(step, step + 1))), batch)


class StopEpoch(keras.callbacks.Callback):
    """Ends the first epoch after `steps`, by telling Keras to stop. A `ResumeAfter` then takes that back."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self._steps, self._due, self.stopped = steps, True, False

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._due and batch + 1 >= self._steps:
            self._due = False
            self.stopped = not self.model.stop_training
            self.model.stop_training = True


class ResumeAfter(keras.callbacks.Callback):
    def __init__(self, stop: StopEpoch) -> None:
        super().__init__()
        self._stop = stop

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self._stop.stopped:
            self._stop.stopped = self.model.stop_training = False


def find(x: Any, orders: Sequence[Order]) -> Order | None:
    """The order whose batches `x` gives, all of them and as they are, whatever it was wrapped in."""
    for order in reversed(orders) if isinstance(x, tf.data.Dataset) else ():
        as_many = x.cardinality() == order.length > 0
        if as_many and (x is order.dataset or all(map(_same, x, order.dataset))):
            return order
    return None


def recognise(x: Any, orders: Sequence[Order], restored_step: int, initial_epoch: int) -> dict[str, Any]:
    """The identity of the batches that `x` follows. It is known by its first batch, whatever `x` was wrapped in."""
    if orders and isinstance(x, tf.data.Dataset):
        first = next(iter(x), None)
        if first is None:
            return orders[-1].batches.identity()
        for order in reversed(orders):
            if order.has_at(restored_step, first):
                return order.batches.identity()
            if not order.has_at(order.start_step, first):
                continue
            if restored_step and restored_step != initial_epoch * int(x.cardinality()):
                raise UserError(
                    f"The checkpoint is at step {restored_step}, and this data set starts at step {order.start_step}. "
                    "Pass what restore() returned as start_step to dataset()."
                )
            return order.batches.identity()
    if restored_step:
        logger.warning("This data is not from dataset(), so nothing checks that it goes on at step %d.", restored_step)
    return {}


def _same(first: Any, second: Any) -> bool:
    first, second = tf.nest.flatten(first), tf.nest.flatten(second)
    return len(first) == len(second) and all(map(np.array_equal, first, second))
