"""The `fit` of a training job, with its callbacks, from the newest checkpoint to the end."""

import contextlib
import logging
import math

import jax

from gemma_keras import runs
from gemma_keras.errors import UserError
from gemma_keras.model import sharding
from gemma_keras.services import vertex
from gemma_keras.training import hosts, logs, resume, throughput
from gemma_keras.training.active_run import ActiveRun
from gemma_keras.training.checkpoints import RunCheckpoints
from gemma_keras.training.job import Job
from gemma_keras.training.trainer import Trainer
from gemma_keras.training.validation import Monitor, Validation

logger = logging.getLogger(__name__)


def fit(job: Job, model: Trainer, run: ActiveRun) -> None:
    """Loads the weights, trains, and leaves the best ones in the run folder."""
    job.stored.vocabulary.drop_tokenizer()
    model.network.load(job.seed)
    metrics = logs.MetricsFile(run.folder.file(runs.METRICS))
    settings = resume.checkpoint_settings(run.record)
    checkpoints = RunCheckpoints(
        run.checkpoint_folder(run.record), job.checkpoint_every, job.keep_checkpoints, settings, metrics.flush
    )
    start = _restore(job, model, run, checkpoints)
    if sharding.is_leader():
        run.write_start(job, model.network)
    validation = Validation(job, run.folder, run.tracker, checkpoints)
    postponed = validation(model.network, start) if validation.pending else None
    _announce(job, model, run, start)

    with contextlib.ExitStack() as stack:
        listeners = []
        if sharding.is_leader():
            metrics.rewind(start, postponed)
            sinks: list[logs.Sink] = [metrics, logs.Progress(start, job.steps, _least_seconds(job, model))]
            if board := vertex.tensorboard_dir():
                sinks.append(logs.TensorBoardLog(board))
            listeners = [stack.enter_context(contextlib.closing(sink)).on_update for sink in sinks]
            listeners.append(logs.WandbLogger(run.tracker).on_update)
        if start < job.steps and not validation.stops_early:
            batches = job.rows.dataset(job.rows_a_step, steps=job.steps, start_step=start, share=sharding.host_share())
            model.fit(batches, callbacks=[Monitor(validation, listeners), checkpoints], verbose=0)
    if not job.data.validation_pairs:
        weights = model.network.trained_on_host()
        if sharding.is_leader():
            run.folder.write_weights(runs.WEIGHTS, weights, step=job.steps)


def _restore(job: Job, model: Trainer, run: ActiveRun, checkpoints: RunCheckpoints) -> int:
    """Puts the newest checkpoint into the model, and returns its step."""
    start = checkpoints.restore(model)
    if start > job.steps:
        raise UserError(
            f"The checkpoints in {checkpoints.folder} are at step {start}, past this run's end. Use another folder."
        )
    if "best_loss" in checkpoints.state and not hosts.from_leader(run.folder.has_whole_weights):
        best = checkpoints.state["best_step"]
        logger.warning("The best weights, of step %d, are lost. Those of step %d take their place.", best, start)
        checkpoints.state = {"pending": True}
    if run.was_finished:
        if not start:
            raise UserError(
                f"{run.folder.location} has no checkpoint to continue from. Pass it as --model of a new run."
            )
        checkpoints.state["since_best"] = 0
    return start


def _least_seconds(job: Job, model: Trainer) -> float:
    """How long a mean step's useful operations would take at the rate of the devices' plain matrix product."""
    rate = throughput.matrix_rate(model.network.decoder.kernels, job.dtype) * jax.device_count()
    return throughput.useful_operations(model.network, *job.rows.mean_counts(job.rows_a_step)) / rate


def _announce(job: Job, model: Trainer, run: ActiveRun, start: int) -> None:
    trained = sum(math.prod(variable.shape) for variable in model.trainable_variables)
    if not job.data.validation_pairs:
        logger.info("There is no validation data, so this run will end without a verdict.")
    logger.info(
        f"Training {trained:,} weights in {job.dtype} on {model.network.decoder.placement.describe()}: "
        f"{len(job.data.train):,} pairs, {job.steps:,} steps of {job.rows_a_step} rows. "
        f"The run folder is {run.folder.location}."
    )
    for line in job.mixture():
        logger.info("  %s", line)
    if start:
        logger.info("Resuming from the checkpoint of step %d.", start)
