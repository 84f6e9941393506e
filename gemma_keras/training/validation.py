"""Validation during a run: loss, chrF and samples; the best weights; and stopping early."""

import dataclasses
import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

from gemma_keras import runs
from gemma_keras.config import DecodeConfig
from gemma_keras.corpus.context import printable
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.tokens import Tokens
from gemma_keras.evaluation import scores
from gemma_keras.inference.systems import Subject
from gemma_keras.model import sharding
from gemma_keras.model.network import Network
from gemma_keras.services import tracking, vertex
from gemma_keras.training import hosts
from gemma_keras.training.updates import StepMetrics, Updates, check_finite

logger = logging.getLogger(__name__)
_SHOWN = 3


class _GivenUp(Exception):
    pass


@dataclasses.dataclass(kw_only=True)
class Validation:
    """The run's weights file always holds the weights with the lowest validation loss so far.

    Attributes:
        state: kept in checkpoints. `best_loss`, `best_step`, `since_best`, and `pending` if a signal cut one short.
        signalled: whether the run has been told to stop, in which case a validation is left for the resumed run.
    """

    run: runs.Run
    tokens: Tokens
    samples: Sequence[Pair]
    every: int
    last_step: int
    patience: int
    max_seq_len: int
    tracker: tracking.Tracker
    state: dict[str, Any]
    signalled: Callable[[], bool]

    def due(self, step: int) -> bool:
        return step % self.every == 0 or step == self.last_step

    @property
    def exhausted(self) -> bool:
        return 0 < self.patience <= self.state.get("since_best", 0)

    def __call__(self, network: Network, step: int) -> StepMetrics:
        def give_up_if_signalled() -> None:
            if self.signalled():
                raise _GivenUp

        subject = Subject(network=network, weights=network.values(), longest_output=self.max_seq_len)
        self.state["pending"] = True
        try:
            loss = subject.loss(self.tokens, give_up_if_signalled)
            check_finite({"step": step, "val_loss": loss})
            generator = subject.generator(DecodeConfig(), give_up_if_signalled)
            outputs = [result.text for result in generator.translate(self.samples)]
        except _GivenUp:
            return {}
        self.state["pending"] = False
        record = {"val_loss": loss, "val_perplexity": math.exp(min(loss, 700))}
        if outputs:
            record["val_chrf"] = scores.chrf(outputs, [pair.target for pair in self.samples])
        self._keep_if_best(network, step, loss)
        if sharding.is_leader():
            self._show(step, record, outputs)
        return record

    def _keep_if_best(self, network: Network, step: int, loss: float) -> None:
        if loss >= self.state.get("best_loss", math.inf):
            self.state["since_best"] += 1
            return
        self.state.update(best_loss=loss, best_step=step, since_best=0)
        # A run that went on past its checkpoint and was killed may have left better weights already.
        if loss <= hosts.from_leader(lambda: self.run.weights_facts().get("val_loss", math.inf)):
            weights = network.trained_on_host()
            if sharding.is_leader():
                self.run.write_weights(runs.WEIGHTS, weights, step=step, val_loss=loss)

    def _show(self, step: int, record: StepMetrics, outputs: list[str]) -> None:
        rows: list[list[Any]] = [
            [step, pair.source, pair.target, output] for pair, output in zip(self.samples, outputs, strict=True)
        ]
        lines = [f"step {step}: validation loss {record['val_loss']:.4f}, perplexity {record['val_perplexity']:.4g}"]
        if rows:
            lines[0] += f", chrF {record['val_chrf']:.1f} on {len(rows)} pairs"
            self.tracker.log_table("samples", ["step", "source", "reference", "output"], rows, step)
        lines += [f"  {printable(source, 100)}  →  {printable(output, 100)}" for _, source, _, output in rows[:_SHOWN]]
        logger.info("%s", "\n".join(lines))
        vertex.report_metric("val_loss", record["val_loss"], step)


class Monitor(Updates):
    """Checks each update, validates when that is due, and hands the joint record to each listener."""

    def __init__(self, validation: Validation | None, listeners: Sequence[Callable[[StepMetrics], None]]) -> None:
        super().__init__()
        self._validation, self._listeners = validation, listeners

    def on_update(self, record: StepMetrics) -> None:
        check_finite(record)
        step = int(record["step"])
        if self._validation and self._validation.due(step):
            record |= self._validation(self.model.network, step)
            if self._validation.exhausted:
                logger.info(
                    "Stopping early: no lower validation loss since step %d.", self._validation.state["best_step"]
                )
                self.model.stop_training = True
        for listener in self._listeners:
            listener(record)
