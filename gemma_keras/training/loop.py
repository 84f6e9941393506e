"""The `fit` of a training job, with its callbacks, from the newest checkpoint to the end, and its verdict."""

import contextlib
import dataclasses
import functools
import logging
import math

from gemma_keras import runs
from gemma_keras.config import DecodeConfig
from gemma_keras.errors import UserError
from gemma_keras.formats import run_folder
from gemma_keras.model import sharding
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.model.network import Network
from gemma_keras.services import vertex
from gemma_keras.text.wording import counted
from gemma_keras.training import hosts, logs, run_state, scaling, verdict
from gemma_keras.training.checkpoints import Checkpoints
from gemma_keras.training.job import Job
from gemma_keras.training.run_state import OpenRun
from gemma_keras.training.tensorboard_log import TensorBoardLog
from gemma_keras.training.trainer import Trainer
from gemma_keras.training.validation import Monitor, Validation

logger = logging.getLogger(__name__)


def fit(job: Job, model: Trainer, run: OpenRun) -> None:
    """Loads the weights, trains, and leaves the best ones in the run folder. With --finish it makes no update."""
    job.stored.vocabulary.drop_tokenizer()
    model.network.load(job.seed)
    metrics = logs.MetricsFile(run.folder.file(runs.METRICS))
    checkpoints = Checkpoints(run.folder.checkpoint_folder(run.record), job.checkpoint_every, job.keep_checkpoints)
    checkpoints.how_to_go_on += " To end the run here, add --finish."
    start = _restore(job, model, run, checkpoints)
    if sharding.is_leader():
        run_state.write_start(run, job, model.network)
    _announce(job, model, run, start)
    finishing = run.settings.monitor.finish
    end = start if finishing else job.steps
    validation = Validation(job, run, checkpoints)
    validates_now = validation.pending or (finishing and job.data.validation_pairs)
    postponed = {"step": start, **validation(model.network, start)} if validates_now else None
    if job.data.validation_pairs and not start:
        validation.of_start(model.network)

    with contextlib.ExitStack() as stack:
        listeners = []
        if sharding.is_leader():
            # A killed run may have its best weights past its checkpoint, and finishing does not repeat those steps.
            last_kept = max(start, int(run.folder.weights_facts().get("step", 0))) if finishing else start
            metrics.rewind(last_kept, postponed)
            board = TensorBoardLog(vertex.tensorboard_dir() or run.folder.file(runs.TENSORBOARD), last_kept)
            if postponed:
                board.on_update(postponed)
            checkpoints.before_saving = [metrics.flush, board.flush]
            for sink in (metrics, logs.TrainBar(start, job.steps), board):
                stack.callback(sink.close)
                listeners.append(sink.on_update)
            listeners.append(logs.WandbLogger(run.tracker).on_update)
        if start < end and not validation.stops_early:
            callbacks = [Monitor(validation, listeners), checkpoints]
            model.fit_batches(job.batches, start=start, end=end, callbacks=callbacks, verbose=0)
    if job.data.validation_pairs:
        scaling.keep_best_scale(validation, model.network)
    else:
        weights = model.network.trained_on_host()
        if sharding.is_leader():
            run.folder.write_weights(runs.WEIGHTS, weights, step=end)


def judge(job: Job, network: Network, run: OpenRun) -> float | None:
    """Compares the run's saved weights with its base model, on validation pairs.

    Returns the confidence that those pairs show to be low, if there are enough of them.
    """
    folder, record = run.folder, run.record
    trained_on = run_folder.trained_sources(network, job.data.sample)
    pairs = verdict.unseen(job.data.validation_pairs, trained_on)[: job.sample_pairs]
    if not pairs:
        if job.sample_pairs and job.data.validation_pairs:
            logger.warning(
                "The run that this one started from was trained on every validation pair, so there is no verdict."
            )
        return None
    facts = hosts.from_leader(folder.weights_facts)
    step = facts["step"]
    logger.info("Comparing the weights of step %d with the base model on %d validation pairs.", step, len(pairs))
    read = folder.weight_reader()
    network.assign(lambda name: hosts.from_leader(functools.partial(read, name)))

    def base(trial: verdict.Trial) -> LoadedModel:
        if not network.lora:
            network.load()  # The trained weights are saved, and two copies might not fit.
        return verdict.base_model(job.stored, record, trial, loaded=network)

    model = run_folder.as_trained(network, record, job.data.validation_resources)
    metrics = hosts.from_leader(folder.metrics)
    found = verdict.judge(model, pairs, DecodeConfig(), trained_on, base, verdict.training_of(record, metrics))
    low_confidence = found.own_low_confidence()
    if low_confidence is not None:
        found = dataclasses.replace(found, low_confidence=low_confidence)
    if note := scaling.note(facts):
        found.trial.warnings.append(note)
    if sharding.is_leader():
        about = {"Model": folder.location, "Test data": f"{len(pairs):,} validation pairs of {record.data['name']}"}
        found.write(folder, about | {"Base model": record.base}, run.tracker)
    return low_confidence


def _restore(job: Job, model: Trainer, run: OpenRun, checkpoints: Checkpoints) -> int:
    """Puts the newest checkpoint into the model, and returns its step."""
    start = checkpoints.steps_into(model, job.batches)
    if start > job.steps:
        raise UserError(
            f"The checkpoints in {checkpoints.folder} are at step {start}, past this run's end. Use another folder."
        )
    if run.settings.monitor.finish and not start:
        raise UserError(
            f"{run.folder.location} has no checkpoint to finish at. Use or export it as it is, or leave out --finish "
            "to train it from the start."
        )
    if "best_loss" in checkpoints.state and not hosts.from_leader(run.folder.has_whole_weights):
        best = checkpoints.state["best_step"]
        logger.warning("The best weights, of step %d, are lost. Those of step %d take their place.", best, start)
        checkpoints.state = {"pending": True, "start": checkpoints.state.get("start")}
    if run.extends:
        if not start:
            raise UserError(
                f"{run.folder.location} has no checkpoint to continue from. Pass it as --model of a new run."
            )
        checkpoints.state["since_best"] = 0
    return start


def _announce(job: Job, model: Trainer, run: OpenRun, start: int) -> None:
    if run.settings.monitor.finish:
        logger.info("Finishing the run at the checkpoint of step %d, of %d.", start, job.steps)
        return
    trained = sum(math.prod(variable.shape) for variable in model.trainable_variables)
    if not job.data.validation_pairs:
        logger.info("There is no validation data, so this run will end without a verdict.")
    logger.info(
        f"Training {trained:,} weights in {job.dtype} on {model.network.decoder.placement.describe()}: "
        f"{counted(len(job.data.train), 'pair')}, "
        f"{counted(job.steps, 'step')} of {counted(job.batches.rows_an_update, 'row')}. "
        f"The run folder is {run.folder.location}."
    )
    for line in job.mixture():
        logger.info("  %s", line)
    if start:
        logger.info("Resuming from the checkpoint of step %d.", start)
