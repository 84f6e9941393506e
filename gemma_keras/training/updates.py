"""The base class of our callbacks, which get the metrics of each optimizer update."""

import collections
import math
import time
from typing import Any

import jax
import keras

from gemma_keras.errors import UserError

StepMetrics = dict[str, float]

# A longer step loses nothing to Python's milliseconds, and a signal should not have to wait for two of them.
_SHORT_SECONDS = 1


class Updates(keras.callbacks.Callback):
    """Calls `on_update` with that update's own figures. Keras's batch logs hold the epoch's running mean."""

    behind = False
    """Whether the model has gone on past the step that `on_update` is told of."""

    def on_update(self, record: StepMetrics) -> None:
        raise NotImplementedError

    def needs_weights(self, step: int) -> bool:
        """Whether `on_update` has to see the model as this step leaves it."""
        return False

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # Reaching `self.model` copies the whole state out of the compiled step, so the steps are counted from here.
        self._steps_before = int(self.model.optimizer.iterations.value)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._began = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        record = {"step": self._steps_before + batch + 1, **logs}
        record.setdefault("seconds", time.perf_counter() - self._began)
        if "update_loss" in record:
            record["loss"] = record.pop("update_loss")
            if float(record["target_tokens"]).is_integer():
                record["target_tokens"] = int(record["target_tokens"])
        self.on_update(record)


class Overlapping(keras.callbacks.CallbackList):
    """Reads a step's logs only once the next step has been started, so that the device does not wait for Python."""

    def __init__(self, callbacks: list[Any], **options: Any) -> None:
        super().__init__(callbacks, add_history=True, add_progbar=options["verbose"] != 0, **options)
        self._updates = [callback for callback in callbacks if isinstance(callback, Updates)]
        self._unread = collections.deque[tuple[int, dict[str, jax.Array], float]]()
        self._began, self._read_at, self._seconds = 0.0, 0.0, math.inf

    @staticmethod
    def suits(callbacks: list[Any]) -> bool:
        """Any other callback may read the weights after each step, and several hosts confer after each."""
        hooks = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")
        others = [each for each in callbacks if not isinstance(each, Updates)]
        stock = keras.callbacks.Callback
        plain = all(
            getattr(getattr(each, hook), "__func__", None) is getattr(stock, hook) for each in others for hook in hooks
        )
        return plain and len(others) < len(callbacks) and jax.process_count() == 1

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        super().on_train_batch_begin(batch, logs)
        self._began = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._read(behind=True)
        self._unread.append((batch, logs, self._began))
        if self._seconds > _SHORT_SECONDS or any(
            each.needs_weights(each._steps_before + batch + 1) for each in self._updates
        ):
            self._read(behind=False)

    def on_test_begin(self, logs: Any = None) -> None:
        self._read(behind=False)
        super().on_test_begin(logs)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._read(behind=False)
        super().on_epoch_end(epoch, logs)

    def _read(self, *, behind: bool) -> None:
        while self._unread:
            batch, logs, began = self._unread.popleft()
            logs = jax.device_get(logs)
            now = time.perf_counter()
            self._seconds, self._read_at = now - max(began, self._read_at), now
            for callback in self._updates:
                callback.behind = behind
            super().on_train_batch_end(batch, logs | {"seconds": self._seconds})


def check_finite(record: StepMetrics) -> None:
    for key, what in (("loss", "loss"), ("gradient_norm", "gradient"), ("val_loss", "validation loss")):
        if not math.isfinite(record.get(key, 0)):
            raise UserError(
                f"The {what} is not finite ({record[key]}) at step {record['step']}, so training stopped. Saved "
                "checkpoints and weights are unharmed. Start a new run with a lower --learning_rate."
            )
