"""`train`: from data and a model to a run folder with a verdict. The same command resumes."""

import contextlib
import dataclasses
import functools
import json
import logging
from pathlib import Path

import jax

from gemma_keras import flagfile, runs, storage
from gemma_keras.config import BaselineConfig, DecodeConfig, TrainJob
from gemma_keras.data.pipeline import PackedRows
from gemma_keras.data.training_data import TrainingData
from gemma_keras.formats import run_folder
from gemma_keras.inference.systems import Subject
from gemma_keras.model import sharding, skeleton
from gemma_keras.model.network import Network
from gemma_keras.services import artifacts, tracking, vertex
from gemma_keras.training import devices, fitting, hosts, settling, verdict
from gemma_keras.training.building import build_model, open_inputs

logger = logging.getLogger(__name__)


def train(job: TrainJob) -> None:
    hosts.join()
    devices.mesh_shape(job.devices, job.training.batch_size)
    run = runs.Run(settling.output_folder(job))
    with contextlib.ExitStack() as stack:
        earlier = hosts.from_leader(lambda: _claim(run, stack))
        # A finished run is left as it is, in W&B too, until it is known to have more to do.
        idle = earlier and earlier.finished and not run.has(runs.UPLOAD_PENDING)
        tracker = stack.enter_context(_start_tracking(job, run, earlier, needed=not idle))
        stored, data = open_inputs(job, tracker, resumed=run if earlier else None)
        rows = PackedRows(data.train, length=data.max_seq_len, packing=job.training.packing, seed=job.data.seed)
        job = settling.settle(job, stored, data, rows, earlier, accelerated=jax.default_backend() != "cpu")
        model = build_model(job, stored, data, settling.total_steps(job, rows))
        record = _describe(job, run, model.network, data, rows, earlier)
        if earlier:
            settling.check_continues(earlier, record, run)
            if earlier.finished and record.steps == earlier.steps:
                logger.info("%s is already finished. Ask for more --steps or --epochs to continue it.", run.location)
                if not idle:
                    _upload(job, run, earlier, tracker)
                _print_result(run)
                return
            if record.steps > earlier.steps:
                logger.info("Continuing on the longer schedule of %d steps; it had %d.", record.steps, earlier.steps)
            if idle:
                tracker = stack.enter_context(_start_tracking(job, run, earlier, needed=True))
        record = dataclasses.replace(record, wandb_id=tracker.run_id or record.wandb_id)
        tracker.configure(record.settings)

        stored.vocabulary.drop_tokenizer()
        model.network.load(job.data.seed)
        fitting.fit(job, run, record, earlier, model, data, rows, tracker)
        if sample := data.validation_pairs[: fitting.sample_size(job, data, rows)]:
            _judge(run, record, model.network, sample, tracker)
        if sharding.is_leader():
            if tracker.enabled:
                run.write_text(runs.UPLOAD_PENDING, "Run the training command again to upload this model to W&B.\n")
            run.write_record(dataclasses.replace(record, finished=True))
            _upload(job, run, record, tracker)
        _print_result(run)


def _claim(run: runs.Run, stack: contextlib.ExitStack) -> runs.RunRecord | None:
    stack.enter_context(storage.lock(run.location))
    run.check_free()
    record = run.record() if run.exists() else None
    return record if record and (record.finished or settling.has_progress(run, record)) else None


def _start_tracking(job: TrainJob, run: runs.Run, earlier: runs.RunRecord | None, *, needed: bool) -> tracking.Tracker:
    if not sharding.is_leader():
        return tracking.Tracker()
    if not needed:
        return artifacts.start_if_needed(job.wandb, "check", job.model, job.data)
    return tracking.start(
        job.wandb,
        job_type="train",
        settings=flagfile.flatten(*job.groups()),
        directory=None if storage.is_remote(run.location) else Path(run.location),
        run_id=earlier.wandb_id if earlier else None,
    )


def _describe(
    job: TrainJob, run: runs.Run, network: Network, data: TrainingData, rows: PackedRows, earlier: runs.RunRecord | None
) -> runs.RunRecord:
    settings = settling.portable_settings(job, run)
    return dataclasses.replace(
        run_folder.describe(network, data.seen, max_seq_len=data.max_seq_len, seed=job.data.seed),
        data={
            "name": settings["data"],
            "train_pairs": len(data.train),
            "train_sha256": data.train.fingerprint(),
            "validation_pairs": len(data.validation_pairs),
            "validation_sha256": data.validation and data.validation.fingerprint(),
        },
        settings=settings,
        checkpoint_dir=earlier.checkpoint_dir if earlier else vertex.checkpoint_dir(),
        wandb_id=earlier.wandb_id if earlier else None,
        steps=settling.total_steps(job, rows),
    )


def _judge(run: runs.Run, record: runs.RunRecord, network: Network, sample: list, tracker: tracking.Tracker) -> None:
    """Compares the saved weights with the base on validation pairs."""
    facts = hosts.from_leader(run.weights_facts)
    logger.info(
        "Comparing the weights of step %d with the base model on %d validation pairs.", facts["step"], len(sample)
    )
    for name, variable in network.trained().items():
        skeleton.fill(variable, hosts.from_leader(functools.partial(run_folder.read_weight, run, runs.WEIGHTS, name)))
    decoding = DecodeConfig()
    tuned = Subject(network=network, weights=network.values(), longest_output=record.max_seq_len).run(
        "tuned", sample, decoding
    )
    if network.lora is None:
        network.load()
    dtype, shots = network.decoder.dtype, BaselineConfig().shots
    base = verdict.base_subject(
        network.stored, network.template, record, dtype=dtype, shots=shots, test=sample, loaded=network
    ).run("base", sample, decoding)
    if sharding.is_leader():
        about = {"Model": run.location, "Test data": f"{len(sample):,} validation pairs of {record.data['name']}"}
        verdict.write(
            run, sample, tuned, base, network.template, run=run, about=about, decoding=decoding, tracker=tracker
        )


def _upload(job: TrainJob, run: runs.Run, record: runs.RunRecord, tracker: tracking.Tracker) -> None:
    if tracker.enabled:
        metadata = {"base": record.base, "template": record.template, "data": record.data, **run.weights_facts()}
        folder = storage.local_copy(
            run.location, choose=lambda names: [n for n in names if n.split("/")[0] in runs.MODEL_FILES]
        )
        tracker.log_folder(
            folder,
            name=f"{artifacts.name(job.wandb, job.data)}_model",
            kind="model",
            metadata=metadata,
            aliases=["best"],
            skip=[name for name in storage.list_names(str(folder)) if name not in runs.MODEL_FILES],
        )
        if tracker.finish_uploads():
            run.remove(runs.UPLOAD_PENDING)
        else:
            logger.warning("Run the same command again to upload the model.")


def _print_result(run: runs.Run) -> None:
    if sharding.is_leader():
        if run.has(runs.SCORES):
            print(json.loads(run.read(runs.SCORES))["verdict"])
            print(f"Report: {run.file(runs.REPORT)}")
        print(f"Translate with: gemma-keras translate --model={run.location}")
