"""The callback that saves a run as it goes, and on SIGTERM or Ctrl-C."""

import concurrent.futures
import functools
import json
import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any, Self

import keras

from gemma_keras import storage
from gemma_keras.config import MonitorConfig
from gemma_keras.errors import UserError
from gemma_keras.formats import checkpoint_files
from gemma_keras.model import sharding, skeleton
from gemma_keras.training import hosts, resume
from gemma_keras.training.batches import Batches
from gemma_keras.training.trainer import Trainer
from gemma_keras.training.updates import StepMetrics, Updates, check_finite

logger = logging.getLogger(__name__)
_SECONDS_BETWEEN = 300
_FIRST_STEP = "gemma_keras.first_step"


class Checkpoints(Updates):
    """Saves the trainable weights, the optimizer's state and the step, atomically and in the background.

    ```
    model.fit(pairs, epochs=3, callbacks=[Checkpoints("checkpoints", every=100)])  # Run it again to resume.
    ```

    With a `model.dataset`, call `restore` first, and pass what it returns as the data set's `start_step`.

    The step is also the random state and the place in the data, since the order is a function of seed and step.
    SIGTERM and Ctrl-C save at the end of the step and then exit; a second one exits at once.

    Args:
        folder: a path or a bucket URL.
        every: steps between checkpoints. Default: one every five minutes. The last step is always saved.
        keep: how many are kept.
    """

    def __init__(self, folder: str | os.PathLike[str], every: int | None = None, keep: int = 3) -> None:
        super().__init__()
        MonitorConfig(checkpoint_every=every, keep_checkpoints=keep)  # This checks the numbers.
        self.folder, self.every, self.keep = storage.absolute(os.fspath(folder)), every, keep
        self.state: dict[str, Any] = {}
        """JSON values of the caller's own, which are saved and restored with the weights."""
        self.before_saving: list[Callable[[], None]] = []
        self.how_to_go_on = "Run the same command again to resume."
        self._settings: dict[str, Any] = {}
        self._restored = resume.RunIdentity()
        self.restored_step = 0
        self._signal = 0
        self._handlers: dict[int, Any] = {}
        self._saved_step: int | None = None
        self._saved_at = time.monotonic()
        self._saving: concurrent.futures.Future[None] | None = None

    def restore(self, model: Trainer) -> int:
        """Puts the newest whole checkpoint into the model, and returns how many steps of the data were taken."""
        _check_compiled(model)
        arrays = {}

        def read() -> tuple[int, resume.RunIdentity, dict[str, Any], dict[str, tuple[int, ...]]]:
            newest = checkpoint_files.read_newest(self.folder)
            if newest is None:
                return 0, resume.RunIdentity(), {}, {}
            arrays.update(newest.arrays)
            identity = resume.RunIdentity.of_checkpoint(newest.model, newest.settings)
            return newest.step, identity, newest.state, {name: array.shape for name, array in arrays.items()}

        step, self._restored, state, shapes = hosts.from_leader(read)
        stored = self._restored.settings
        if stored.get("format_version") == 2:
            self._settings["format_version"] = 2
            model.network.prompt_with(model.network.template.in_version_2())
            if model.has_default_optimizer:
                model.use_optimizer(_default_of_version_2(stored))
        if model.has_default_optimizer and stored.items() >= resume.NO_SCHEDULE.items():
            model.use_optimizer(model.optimizer)  # A callback set the rate.
        self.expect(model, resume.training_settings(model))
        variables = _variables(model)
        if shapes and shapes != {name: variable.shape for name, variable in variables.items()}:
            raise UserError(
                f"The checkpoints in {self.folder} are of other weights or optimizer settings. Use another folder."
            )
        for name in shapes:  # One at a time, so that only the leader ever holds them all.
            skeleton.fill(variables[name], hosts.from_leader(functools.partial(arrays.pop, name)))
        self.state.update(state)
        model.restored = stored
        if not step:
            self._note_first_step(model)
        self._saved_step = step
        self.restored_step = max(step - self.state.get(_FIRST_STEP, 0), 0)
        return self.restored_step

    def _note_first_step(self, model: Trainer) -> None:
        """The optimizer may have taken steps on other data before."""
        self.state.pop(_FIRST_STEP, None)
        if steps := int(model.optimizer.iterations.value):
            self.state[_FIRST_STEP] = steps

    def restore_once(self, model: Trainer) -> None:
        if self._saved_step is None:
            self.restore(model)

    def steps_into(self, model: Trainer, batches: Batches) -> int:
        """Restores, unless that was done, and returns how many of these batches the model has been trained on."""
        self.restore_once(model)
        settings = batches.identity()
        goes_on = self.restored_step or settings.items() <= self._settings.items()
        self.expect(model, settings)
        if not goes_on:
            self._note_first_step(model)
        return int(model.optimizer.iterations.value) - self.state.get(_FIRST_STEP, 0)

    def expect(self, model: Trainer, settings: dict[str, Any]) -> None:
        """Checks settings that decide the losses against the restored checkpoint, and keeps them for later ones."""
        now = resume.RunIdentity.of_model(model, settings)
        if found := self._restored.differences(now):
            raise UserError(
                f"The checkpoints in {self.folder} are of another run: {'; '.join(found)}. Use another folder."
            )
        self._settings |= now.settings

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.signal(number, self._note) for number in (signal.SIGTERM, signal.SIGINT)}
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._wait()
        finally:
            self._signal = 0
            self._release_signals()

    def on_train_begin(self, logs: Any = None) -> None:
        if self._saved_step is None and hosts.from_leader(functools.partial(checkpoint_files.steps, self.folder)):
            raise UserError(f"{self.folder} holds checkpoints. Call restore(model) first, or use another folder.")
        self.restore_once(self.model)

    def on_update(self, record: StepMetrics) -> None:
        check_finite(record)
        self._restored, self.restored_step = resume.RunIdentity(), 0  # From here on the program may do as it likes.
        step = int(record["step"])
        stop, save = (0, 0) if self.behind else hosts.largest([self._signal, self._is_due(step)])
        if stop or save:
            self._save()
        if stop:
            self._wait()
            hosts.largest([0])  # No host leaves before the leader has written.
            logger.warning("Stopped at step %d, which is saved. %s", step, self.how_to_go_on)
            raise KeyboardInterrupt if stop == signal.SIGINT else SystemExit(128 + stop)

    def needs_weights(self, step: int) -> bool:
        return bool(self._signal) or self._is_due(step)

    def signalled(self) -> bool:
        """Whether any host has been told to stop."""
        return bool(hosts.largest([self._signal])[0])

    def _is_due(self, step: int) -> bool:
        if self.every:
            return step // self.every > (self._saved_step or 0) // self.every
        return time.monotonic() - self._saved_at > _SECONDS_BETWEEN

    def on_train_end(self, logs: Any = None) -> None:
        self._save()

    def _save(self) -> None:
        model = self.model
        step = int(model.optimizer.iterations.value)
        if step == self._saved_step:
            return
        self._wait()
        for call in self.before_saving:
            call()
        arrays = {}
        for name, variable in _variables(model).items():
            whole = sharding.to_host(variable.value)
            if sharding.is_leader():
                arrays[name] = whole.copy()
        self._saved_step, self._saved_at = step, time.monotonic()
        settings = self._settings if model.recipe else self._settings | resume.NO_SCHEDULE
        identity, state = resume.RunIdentity.of_model(model, settings), json.loads(json.dumps(self.state))
        checkpoint = checkpoint_files.Checkpoint(step, arrays, identity.model, identity.settings, state)
        if sharding.is_leader():
            writer = concurrent.futures.ThreadPoolExecutor(1)
            self._saving = writer.submit(checkpoint_files.write, self.folder, checkpoint, keep=self.keep)
            writer.shutdown(wait=False)

    def _wait(self) -> None:
        saving, self._saving = self._saving, None
        if saving:
            saving.result()

    def _note(self, number: int, _: object) -> None:
        self._signal = number
        self._release_signals()

    def _release_signals(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())


def _check_compiled(model: Trainer) -> None:
    if not isinstance(model, Trainer):
        raise UserError("Checkpoints needs a model from gemma_keras.load, so that it can save the optimizer.")
    if not model.compiled:
        model.compile()


def _default_of_version_2(stored: dict[str, Any]) -> keras.optimizers.Optimizer:
    """What `compile` chose when such a checkpoint was written, at the rate that it has."""
    rate = stored.get("--learning_rate")
    return keras.optimizers.AdamW(rate if isinstance(rate, float) else 0.0, global_clipnorm=1.0)


def _variables(model: Trainer) -> dict[str, keras.Variable]:
    """A recipe's peak rate is among the checkpoint's settings, so it has no place among these."""
    optimizer = model.optimizer
    if not optimizer.built:
        optimizer.build(model.trainable_variables)
    state = [each for each in optimizer.variables if not (model.recipe and each is optimizer.learning_rate)]
    named = model.network.named()
    weights = {checkpoint_files.WEIGHTS + name: variable for name, variable in named.items() if variable.trainable}
    return weights | {f"optimizer.{index}": variable for index, variable in enumerate(state)}
