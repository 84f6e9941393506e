"""The base class of our callbacks, which get the metrics of each optimizer update."""

import math
import time
from typing import Any

import keras

from gemma_keras.errors import UserError

StepMetrics = dict[str, float]


class Updates(keras.callbacks.Callback):
    """Calls `on_update` with that update's own figures. Keras's batch logs hold the epoch's running mean."""

    def on_update(self, record: StepMetrics) -> None:
        raise NotImplementedError

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # Reaching `self.model` copies the whole state out of the compiled step, so the steps are counted from here.
        self._steps_before = int(self.model.optimizer.iterations.value)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._began = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        record = {"step": self._steps_before + batch + 1, **logs, "seconds": time.perf_counter() - self._began}
        if "update_loss" in record:
            record["loss"] = record.pop("update_loss")
            if float(record["target_tokens"]).is_integer():
                record["target_tokens"] = int(record["target_tokens"])
        self.on_update(record)


def check_finite(record: StepMetrics) -> None:
    for key, what in (("loss", "loss"), ("gradient_norm", "gradient"), ("val_loss", "validation loss")):
        if not math.isfinite(record.get(key, 0)):
            raise UserError(
                f"The {what} is not finite ({record[key]}) at step {record['step']}, so training stopped. Saved "
                "checkpoints and weights are unharmed. Start a new run with a lower --learning_rate."
            )
