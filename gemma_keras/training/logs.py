"""Where each update's record goes: metrics.jsonl, the terminal and W&B."""

import json
import logging
import sys
import tempfile
import time
from collections.abc import Sequence
from typing import Any

import keras
from tqdm import tqdm

from gemma_keras import runs, storage
from gemma_keras.errors import UserError
from gemma_keras.model import sharding
from gemma_keras.services import tracking
from gemma_keras.storage.line_log import LineLog
from gemma_keras.training.run_state import upload_model
from gemma_keras.training.updates import StepMetrics, Updates

logger = logging.getLogger(__name__)
_SECONDS_BETWEEN = 30


class MetricsFile:
    """A line an update, each step once."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._lines = LineLog(location)

    def rewind(self, step: int, added: StepMetrics | None = None) -> None:
        """Drops the lines after `step`, which a resumed run will write again. `added` joins its own step's line."""
        kept = [line for line in runs.read_metrics(self._location) if line["step"] <= step]
        lines = (json.dumps(line | added if added and line["step"] == added["step"] else line) + "\n" for line in kept)
        storage.write_bytes(self._location, "".join(lines).encode())

    def on_update(self, record: StepMetrics) -> None:
        self._lines.append(json.dumps(record))

    def flush(self) -> None:
        self._lines.flush()

    def close(self) -> None:
        self._lines.flush()


class TrainBar:
    """A bar on a terminal, and a line now and then in a log file."""

    def __init__(self, start_step: int, steps: int) -> None:
        self._steps = steps
        self._bar = tqdm(
            total=steps, initial=start_step, disable=None, bar_format="{percentage:3.0f}%|{bar:20}| {desc}"
        )
        self._seconds: float | None = None
        self._tokens = 0.0
        self._compiled = False
        self._printed = -float("inf")

    def on_update(self, record: StepMetrics) -> None:
        step = int(record["step"])
        text = f"step {step}/{self._steps}, loss {record['loss']:.4f}"
        if self._compiled:  # The first step's time is mostly the compiler's.
            new = 1.0 if self._seconds is None else 0.1
            self._seconds = (1 - new) * (self._seconds or 0) + new * record["seconds"]
            self._tokens = (1 - new) * self._tokens + new * record["target_tokens"]
            left = tqdm.format_interval((self._steps - step) * self._seconds)
            text += f", {self._tokens / self._seconds:,.0f} target tokens/s, {left} left"
        self._compiled = True
        self._bar.set_description_str(text, refresh=False)
        self._bar.update()
        if self._bar.disable and (step == self._steps or time.monotonic() - self._printed > _SECONDS_BETWEEN):
            self._printed = time.monotonic()
            logger.info("%s", text)

    def close(self) -> None:
        self._bar.close()


def _tracker(run: Any) -> tracking.Tracker:
    if isinstance(run, tracking.Tracker):
        return run
    run = run or getattr(sys.modules.get("wandb"), "run", None)
    if run is None and sharding.is_leader():
        raise UserError("There is no W&B run. Call wandb.init() first, or pass run=.")
    return tracking.attach(run)


class WandbLogger(Updates):
    """Logs each update's own loss, tokens, time and learning rate to W&B, and each epoch's validation figures.

    Args:
        run: a W&B run. Default: `wandb.run`.
    """

    def __init__(self, run: Any = None) -> None:
        super().__init__()
        self._tracker = _tracker(run)

    def on_update(self, record: StepMetrics) -> None:
        self._tracker.log(record, int(record["step"]))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if validation := {name: value for name, value in logs.items() if name.startswith("val_")}:
            self._tracker.log(validation, int(self.model.optimizer.iterations.value))


class WandbModelUpload(keras.callbacks.Callback):
    """When training ends, uploads the model as a `model` artifact, which `--model=wandb://...` takes.

    Args:
        name: the artifact's name.
        run: a W&B run. Default: `wandb.run`.
        aliases: any beside `latest`.
        with_text: whether the artifact also holds the model's memory, its glossary and a few training pairs.
    """

    def __init__(self, name: str, run: Any = None, aliases: Sequence[str] = (), *, with_text: bool = False) -> None:
        super().__init__()
        self._name, self._aliases, self._with_text, self._tracker = name, aliases, with_text, _tracker(run)

    def on_train_end(self, logs: Any = None) -> None:
        with tempfile.TemporaryDirectory() as folder:
            self.model.save(folder, with_text=self._with_text)
            if sharding.is_leader():
                upload_model(self._tracker, runs.Run(folder), self._name, self._aliases, with_memory=self._with_text)
