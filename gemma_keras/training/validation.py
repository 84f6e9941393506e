"""Validation during a run: loss, chrF and samples; the best weights; and stopping early."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gemma_keras import runs
from gemma_keras.config import DecodeConfig
from gemma_keras.corpus.context import printable
from gemma_keras.evaluation import scores
from gemma_keras.inference import scoring
from gemma_keras.inference.generator import Generator
from gemma_keras.model import sharding
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.model.network import Network
from gemma_keras.services import tracking, vertex
from gemma_keras.training import hosts
from gemma_keras.training.checkpoints import RunCheckpoints
from gemma_keras.training.job import Job
from gemma_keras.training.updates import StepMetrics, Updates, check_finite

logger = logging.getLogger(__name__)
_SHOWN = 3


class _Interrupted(Exception):
    pass


class Validation:
    """Keeps the weights with the lowest validation loss so far in the run's weights file.

    Its state lives in the checkpoints: `best_loss`, `best_step`, `since_best`, and `pending` if a signal cut a
    validation short and left it for the resumed run.
    """

    def __init__(self, job: Job, run: runs.Run, tracker: tracking.Tracker, checkpoints: RunCheckpoints) -> None:
        self.job, self.run, self.tracker = job, run, tracker
        self.state, self._signalled = checkpoints.state, checkpoints.signalled
        self.samples = job.data.validation_pairs[: min(job.sample_pairs, max(job.sample_pairs // 8, 16))]

    def due(self, step: int) -> bool:
        return bool(self.job.data.validation_pairs) and (step % self.job.validate_every == 0 or step == self.job.steps)

    @property
    def pending(self) -> bool:
        return bool(self.job.data.validation_pairs and self.state.get("pending"))

    @property
    def stops_early(self) -> bool:
        return 0 < self.job.early_stopping <= self.state.get("since_best", 0)

    def __call__(self, network: Network, step: int) -> StepMetrics:
        def raise_if_signalled() -> None:
            if self._signalled():
                raise _Interrupted

        model, tokens = LoadedModel(network=network, max_seq_len=self.job.data.max_seq_len), self.job.data.validation
        assert tokens is not None
        self.state["pending"] = True
        try:
            measured = tokens.select(np.arange(min(len(tokens), self.job.validation_pairs)))
            loss, losses = scoring.losses_by_direction(model, measured, raise_if_signalled)
            check_finite({"step": step, "val_loss": loss})
            generator = Generator(model, DecodeConfig(decoding="greedy"), raise_if_signalled)
            render = self.job.data.resources.renderer(network.encoder, model.max_seq_len)
            prompts = [pair._replace(source=render(pair._replace(target=""))) for pair in self.samples]
            outputs = [result.text for result in generator.translate(prompts)]
        except _Interrupted:
            return {}
        self.state["pending"] = False
        record = {"val_loss": loss, "val_perplexity": math.exp(min(loss, 700))}
        if outputs:
            record["val_chrf"] = scores.chrf(outputs, [pair.target for pair in self.samples])
        if network.template.other_directions:
            record |= self._by_direction(losses, outputs)
        self._keep_if_best(network, step, loss)
        if sharding.is_leader():
            self._show(step, record, outputs)
        return record

    def _by_direction(self, losses: dict[int, float], outputs: list[str]) -> StepMetrics:
        template = self.job.data.template
        record = {f"val_loss/{template.directions[index]}": loss for index, loss in losses.items()}
        for direction in template.directions:
            own = [place for place, pair in enumerate(self.samples) if template.direction_of(pair) == direction]
            if own:
                references = [self.samples[place].target for place in own]
                record[f"val_chrf/{direction}"] = scores.chrf([outputs[place] for place in own], references)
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
        if losses := [f"{key[9:]} {value:.4f}" for key, value in record.items() if key.startswith("val_loss/")]:
            lines.append(f"  loss by direction: {', '.join(losses)}")
        lines += [f"  {printable(source, 100)}  →  {printable(output, 100)}" for _, source, _, output in rows[:_SHOWN]]
        logger.info("%s", "\n".join(lines))
        vertex.report_metric("val_loss", record["val_loss"], step)


class Monitor(Updates):
    """Checks each update, validates when that is due, and hands the joint record to each listener."""

    def __init__(self, validation: Validation, listeners: Sequence[Callable[[StepMetrics], None]]) -> None:
        super().__init__()
        self._validation, self._listeners = validation, listeners

    def needs_weights(self, step: int) -> bool:
        return self._validation.due(step)

    def on_update(self, record: StepMetrics) -> None:
        check_finite(record)
        step = int(record["step"])
        if self._validation.due(step):
            record |= self._validation(self.model.network, step)
            if self._validation.stops_early:
                logger.info(
                    "Stopping early: no lower validation loss since step %d.", self._validation.state["best_step"]
                )
                self.model.stop_training = True
        for listener in self._listeners:
            listener(record)
