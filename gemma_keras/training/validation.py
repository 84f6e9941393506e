"""Validation during a run: loss, chrF and samples; the best weights; and stopping early."""

import dataclasses
import logging
import math
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gemma_keras import runs
from gemma_keras.config import DecodeConfig
from gemma_keras.corpus.context import printable
from gemma_keras.corpus.pairs import Pair
from gemma_keras.evaluation import scores
from gemma_keras.formats import run_folder
from gemma_keras.inference import scoring
from gemma_keras.inference.translation import Pipeline
from gemma_keras.model import sharding
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.model.network import Network
from gemma_keras.services import vertex
from gemma_keras.training import hosts, verdict
from gemma_keras.training.checkpoints import Checkpoints
from gemma_keras.training.job import Job
from gemma_keras.training.run_state import OpenRun
from gemma_keras.training.updates import StepMetrics, Updates, check_finite

logger = logging.getLogger(__name__)
_SHOWN = 3

Samples = list[tuple[Pair, str]]


def translation_scores(
    model: LoadedModel,
    pairs: Sequence[Pair],
    most: int,
    decoding: DecodeConfig,
    on_step: Callable[[], None] = lambda: None,
) -> tuple[StepMetrics, Samples]:
    """`val_chrf` and `val_bleu` on the first `most` pairs of each direction, and those pairs with their outputs.

    With several directions the scores are means, and each direction's own are under `val_chrf/en:fr` and so on.
    """
    if not most:
        return {}, []
    model = dataclasses.replace(model, resources=model.resources.without(pair.source for pair in pairs))
    pipeline, template = Pipeline(model, decoding, reuse=False, on_step=on_step), model.network.template
    found, samples = {}, Samples()
    for direction in dict.fromkeys(map(template.direction_of, pairs)):
        own = [pair for pair in pairs if template.direction_of(pair) == direction][:most]
        outputs = [result.text for result in pipeline.translate(own)]
        references = [pair.target for pair in own]
        bleu = scores.bleu(outputs, references, direction.target_lang)
        found[direction] = {"val_chrf": scores.chrf(outputs, references), "val_bleu": bleu}
        samples += zip(own, outputs, strict=True)
    record = {}
    for name in ("val_chrf", "val_bleu"):
        record[name] = statistics.fmean(own[name] for own in found.values())
        if template.other_directions:
            record |= {f"{name}/{direction}": own[name] for direction, own in found.items()}
    return record, samples


class Measured(NamedTuple):
    """One validation. `score` compares weights with the starting point, and higher is better. It may be unknown."""

    record: StepMetrics
    samples: Samples
    score: float | None

    def facts(self) -> dict[str, float]:
        """What the header of a weights file keeps of it."""
        score = {} if self.score is None else {"score": self.score}
        return {"val_loss": self.record["val_loss"], **score}

    def summary(self) -> str:
        text = f"validation loss {self.record['val_loss']:.4f}, perplexity {self.record['val_perplexity']:.4g}"
        return f"{text}, chrF {self.record['val_chrf']:.1f} on {len(self.samples)} pairs" if self.samples else text


class _Interrupted(Exception):
    pass


class Validation:
    """Keeps the weights with the lowest validation loss so far in the run's weights file.

    Its state lives in the checkpoints: `start`, `best_loss`, `best_step`, `since_best`, and `pending` if a signal
    cut a validation short and left it for the resumed run.
    """

    def __init__(self, job: Job, run: OpenRun, checkpoints: Checkpoints) -> None:
        self.job, self.run = job, run
        self.state, self._signalled = checkpoints.state, checkpoints.signalled

    def due(self, step: int) -> bool:
        return bool(self.job.data.validation_pairs) and (step % self.job.validate_every == 0 or step == self.job.steps)

    @property
    def pending(self) -> bool:
        return bool(self.job.data.validation_pairs and self.state.get("pending"))

    @property
    def stops_early(self) -> bool:
        return 0 < self.job.early_stopping <= self.state.get("since_best", 0)

    def of_start(self, network: Network) -> None:
        """Validates the model before its first update. One that is not tuned yet cannot translate."""
        measured = self.measure(network, translate=self.job.stored.tuned)
        self.state["start"] = {"score": measured.score, "samples": self.job.validation_samples}
        logger.info("Before training: %s", measured.summary())

    def __call__(self, network: Network, step: int) -> StepMetrics:
        def raise_if_signalled() -> None:
            if self._signalled():
                raise _Interrupted

        self.state["pending"] = True
        try:
            measured = self.measure(network, on_step=raise_if_signalled)
        except _Interrupted:
            return {}
        check_finite({"step": step, **measured.record})
        self.state["pending"] = False
        self._keep_if_best(network, step, measured)
        if sharding.is_leader():
            self._show(step, measured)
        return measured.record

    def measure(
        self, network: Network, *, translate: bool = True, on_step: Callable[[], None] = lambda: None
    ) -> Measured:
        data = self.job.data
        assert data.validation is not None
        model = run_folder.as_trained(network, self.run.record, data.validation_resources)
        tokens = data.validation.select(np.arange(min(len(data.validation), self.job.validation_pairs)))
        loss, losses = scoring.losses_by_direction(model, tokens, on_step)
        most = self.job.validation_samples if translate and math.isfinite(loss) else 0
        greedy = DecodeConfig(decoding="greedy")
        translated, samples = translation_scores(model, data.validation_pairs, most, greedy, on_step)
        record = {"val_loss": loss, "val_perplexity": math.exp(min(loss, 700)), **translated}
        if data.template.other_directions:
            record |= {f"val_loss/{data.template.directions[index]}": own for index, own in losses.items()}
        return Measured(record, samples, self._score(network, loss, samples))

    def _score(self, network: Network, loss: float, samples: Samples) -> float | None:
        """chrF where the base can translate, since noisy pairs lower their own loss as they spoil it. Else the loss.

        A pair that the base was trained on would flatter it, and so never counts.
        """
        data = self.job.data
        fair = set(verdict.unseen(data.validation_pairs, run_folder.trained_sources(network, data.sample)))
        outputs = {pair: output for pair, output in samples if pair in fair}
        if outputs and self.job.stored.tuned and data.template.translates:
            return scores.chrf(list(outputs.values()), [pair.target for pair in outputs])
        return -loss if fair.issuperset(data.validation_pairs) and math.isfinite(loss) else None

    def _keep_if_best(self, network: Network, step: int, measured: Measured) -> None:
        loss = measured.record["val_loss"]
        if loss >= self.state.get("best_loss", math.inf):
            self.state["since_best"] += 1
            return
        self.state.update(best_loss=loss, best_step=step, since_best=0)
        # A run that went on past its checkpoint and was killed may have left better weights already.
        if loss <= hosts.from_leader(lambda: self.run.folder.weights_facts().get("val_loss", math.inf)):
            weights = network.trained_on_host()
            if sharding.is_leader():
                self.run.folder.write_weights(runs.WEIGHTS, weights, step=step, **measured.facts())

    def _show(self, step: int, measured: Measured) -> None:
        record, samples = measured.record, measured.samples
        lines = [f"step {step}: {measured.summary()}"]
        if samples:
            rows = [[step, pair.source, pair.target, output] for pair, output in samples]
            self.run.tracker.log_table("samples", ["step", "source", "reference", "output"], rows, step)
        losses = {key.removeprefix("val_loss/"): value for key, value in record.items() if key.startswith("val_loss/")}
        if losses:
            lines.append("  loss by direction: " + ", ".join(f"{key} {value:.4f}" for key, value in losses.items()))
        lines += [f"  {printable(pair.source, 100)}  →  {printable(output, 100)}" for pair, output in samples[:_SHOWN]]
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
