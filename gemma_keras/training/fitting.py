"""The `fit` of a training job, with its callbacks, from the newest checkpoint to the end."""

import contextlib
import logging
import math

import numpy as np

from gemma_keras import flagfile, runs
from gemma_keras.config import TrainJob
from gemma_keras.data.pipeline import PackedRows
from gemma_keras.data.training_data import TrainingData
from gemma_keras.errors import UserError
from gemma_keras.formats import run_folder
from gemma_keras.model import sharding
from gemma_keras.services import tracking, vertex
from gemma_keras.training import hosts, logs, settling
from gemma_keras.training.checkpoints import RunCheckpoints
from gemma_keras.training.trainer import Trainer
from gemma_keras.training.validation import Monitor, Validation

logger = logging.getLogger(__name__)


def fit(
    job: TrainJob,
    run: runs.Run,
    record: runs.RunRecord,
    earlier: runs.RunRecord | None,
    model: Trainer,
    data: TrainingData,
    rows: PackedRows,
    tracker: tracking.Tracker,
) -> None:
    """Trains from the newest checkpoint to the end, and leaves the run's weights in its folder."""
    network, metrics = model.network, logs.MetricsFile(run.file(runs.METRICS))
    # Vertex keeps checkpoints outside the run folder, where another run's may lie.
    course = settling.course(record) | {"the hash of the data": record.data["train_sha256"]}
    folder = record.checkpoint_dir or run.file(runs.CHECKPOINTS)
    checkpoints = RunCheckpoints(folder, job.monitor, course, metrics.flush)
    start = checkpoints.restore(model)
    if start > record.steps:
        raise UserError(f"The checkpoints in {folder} are at step {start}, past this run's end. Use another folder.")
    if "best_loss" in checkpoints.state and not hosts.from_leader(lambda: run.has(runs.WEIGHTS)):
        checkpoints.state = {"pending": True}  # The best weights were lost with the run folder.
    if earlier and earlier.finished:
        if not start:
            raise UserError(f"{run.location} has no checkpoint to continue from. Pass it as --model of a new run.")
        checkpoints.state["since_best"] = 0
    validation = _validation(job, run, data, rows, tracker, checkpoints)
    if sharding.is_leader():
        run.write_record(record)
        run.remove(*runs.VERDICT_FILES)
        run.write_text(runs.FLAGS, flagfile.render(record.settings))
        run_folder.write_base_files(run, network, data.seen)
        if data.dropped:
            run.write(runs.DROPPED, data.dropped)
    late = validation(network, start) if validation and validation.state.get("pending") else None
    _announce(job, run, record, model, start)

    with contextlib.ExitStack() as stack:
        listeners = []
        if sharding.is_leader():
            metrics.rewind(start, late)
            sinks: list[logs.MetricsFile | logs.Progress | logs.TensorBoardLog] = [
                metrics,
                logs.Progress(start, record.steps),
            ]
            if board := vertex.tensorboard_dir():
                sinks.append(logs.TensorBoardLog(board))
            listeners = [stack.enter_context(contextlib.closing(sink)).on_update for sink in sinks]
            listeners.append(logs.WandbLogger(tracker).on_update)
        if not (validation and validation.exhausted):
            dataset = rows.dataset(
                settling.rows_a_step(job), steps=record.steps, start_step=start, share=sharding.host_share()
            )
            model.fit(dataset, callbacks=[Monitor(validation, listeners), checkpoints], verbose=0)
    if validation is None:
        weights = network.trained_on_host()
        if sharding.is_leader():
            run.write_weights(runs.WEIGHTS, weights, step=record.steps)


def _validation(
    job: TrainJob,
    run: runs.Run,
    data: TrainingData,
    rows: PackedRows,
    tracker: tracking.Tracker,
    checkpoints: RunCheckpoints,
) -> Validation | None:
    if data.validation is None:
        if job.monitor.early_stopping:
            raise UserError(
                "--early_stopping needs validation data. Pass --validation_data, or text with a --validation_fraction."
            )
        logger.info("There is no validation data, so this run will end without a verdict.")
        return None
    steps, sample = settling.total_steps(job, rows), sample_size(job, data, rows)
    times = min(max(steps // 50, steps // rows.plan.steps(settling.rows_a_step(job)), 1), 10)
    return Validation(
        run=run,
        tokens=data.validation.select(np.arange(min(len(data.validation), job.monitor.validation_pairs))),
        samples=data.validation_pairs[: min(sample, max(sample // 8, 16))],
        every=job.monitor.validate_every or math.ceil(steps / times),
        last_step=steps,
        patience=job.monitor.early_stopping,
        max_seq_len=data.max_seq_len,
        tracker=tracker,
        state=checkpoints.state,
        signalled=checkpoints.signalled,
    )


def sample_size(job: TrainJob, data: TrainingData, rows: PackedRows) -> int:
    """One pair for each 25 trained on keeps the verdict, which translates each twice, near a tenth of the run."""
    if job.monitor.sample_pairs is not None:
        return job.monitor.sample_pairs
    epochs = settling.total_steps(job, rows) / rows.plan.steps(settling.rows_a_step(job))
    return min(max(int(epochs * len(data.train) / 25), 32), 500)


def _announce(job: TrainJob, run: runs.Run, record: runs.RunRecord, model: Trainer, start: int) -> None:
    trained = sum(math.prod(variable.shape) for variable in model.trainable_variables)
    logger.info(
        "Training %s weights in %s on %s: %s pairs, %s steps of %d rows. The run folder is %s.",
        *(f"{trained:,}", job.model.dtype, model.network.decoder.placement.describe()),
        *(f"{record.data['train_pairs']:,}", f"{record.steps:,}", settling.rows_a_step(job), run.location),
    )
    if start:
        logger.info("Resuming from the checkpoint of step %d.", start)
