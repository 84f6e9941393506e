"""The run folder while `train` holds it: claiming it, opening it for training, finishing it and uploading it."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gemma_keras import flagfile, runs, storage
from gemma_keras.config import TrainSettings
from gemma_keras.errors import UserError
from gemma_keras.formats import checkpoint_files, run_folder
from gemma_keras.model import sharding
from gemma_keras.model.network import Network
from gemma_keras.services import artifacts, tracking, vertex
from gemma_keras.training import hosts, resume
from gemma_keras.training.job import Job

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Claim:
    """A locked run folder, in which nothing has changed yet.

    Attributes:
        settings: those of the command, with what a resumed run keeps of its own.
        earlier: the record of the attempt that this one resumes, if there is one.
        idle: whether that attempt left nothing to do, not even an upload. Its W&B run is then not reopened.
    """

    folder: runs.Run
    settings: TrainSettings
    earlier: runs.RunRecord | None
    idle: bool
    tracker: tracking.Tracker

    def kept_ids(self) -> np.ndarray | None:
        """The vocabulary that the earlier attempt trimmed to."""
        return self.folder.array(runs.KEPT_IDS) if self.earlier else None


@dataclasses.dataclass(frozen=True)
class OpenRun:
    """A run that has training to do. It `extends` one that was finished."""

    folder: runs.Run
    settings: TrainSettings
    record: runs.RunRecord
    extends: bool
    tracker: tracking.Tracker


@contextlib.contextmanager
def claim(settings: TrainSettings) -> Iterator[Claim]:
    folder = runs.Run(resume.run_folder(settings), settings.output.overwrite)
    with contextlib.ExitStack() as stack:

        def lock_and_read() -> tuple[runs.RunRecord | None, bool]:
            stack.enter_context(storage.lock(folder.location))
            earlier = _earlier_attempt(folder, settings)
            if settings.monitor.finish and not earlier:
                raise UserError(
                    f"{folder.location} holds no saved run to finish. Give the run's own flags and --output_dir, "
                    "or leave out --finish to train."
                )
            return earlier, bool(earlier and earlier.finished and not folder.has(runs.UPLOAD_PENDING))

        earlier, idle = hosts.from_leader(lock_and_read)
        settings = resume.continuing(settings, earlier)
        if idle and sharding.is_leader():
            tracker = artifacts.start_if_needed(settings.wandb, "check", settings.model, settings.data)
        else:
            tracker = _start_tracking(folder, settings, earlier)
        yield Claim(folder, settings, earlier, idle, stack.enter_context(tracker))


@contextlib.contextmanager
def start(claim: Claim, job: Job, network: Network) -> Iterator[OpenRun | None]:
    """The run, or None if it is finished already. A job that would not continue the earlier attempt is refused."""
    record, earlier = _describe(claim, job, network), claim.earlier
    if earlier and not _has_more_to_do(claim.folder, earlier, record):
        if not claim.idle and sharding.is_leader():
            _upload(claim.folder, claim.settings, claim.tracker)
        yield None
        return
    run_folder.check_free(claim.folder, network.template, job.data.resources, _inputs(claim.settings))
    with contextlib.ExitStack() as stack:
        tracker = claim.tracker
        if claim.idle:
            tracker = stack.enter_context(_start_tracking(claim.folder, claim.settings, earlier))
        tracker.configure(record.settings)
        record = dataclasses.replace(record, wandb_id=tracker.run_id or record.wandb_id)
        yield OpenRun(claim.folder, claim.settings, record, bool(earlier and earlier.finished), tracker)


def write_start(run: OpenRun, job: Job, network: Network) -> None:
    """Writes what stays the same throughout the run, and removes what training is about to outdate."""
    folder = run.folder
    folder.write_record(run.record)
    folder.verdict().remove()
    if not folder.has_whole_weights():
        folder.remove(runs.WEIGHTS)
    folder.write_text(runs.FLAGS, flagfile.render(run.record.settings))
    run_folder.write_base_files(folder, network, job.data.sample, job.data.resources)
    if job.data.dropped:
        with folder.dropped().publish() as staged:
            (staged / runs.DROPPED).write_bytes(job.data.dropped)


def finish(run: OpenRun, low_confidence: float | None) -> None:
    """Marks the run as finished, and uploads its model if a W&B flag asks for that."""
    if not sharding.is_leader():
        return
    if run.tracker.uploads:
        run.folder.write_text(runs.UPLOAD_PENDING, "Run the training command again to upload this model to W&B.\n")
    run.folder.write_record(dataclasses.replace(run.record, low_confidence=low_confidence, finished=True))
    _upload(run.folder, run.settings, run.tracker)


def upload_model(
    tracker: tracking.Tracker, folder: runs.Run, name: str, aliases: Sequence[str], *, with_memory: bool
) -> None:
    """Logs what it takes to use a run's model as an artifact. `with_memory` adds its memory and its glossary."""
    shared, record = list(runs.MODEL_FILES), folder.record()
    if with_memory:
        shared += [runs.MEMORY, runs.GLOSSARY]
    local = storage.local_copy(
        folder.location, choose=lambda names: [name for name in names if name.split("/")[0] in shared]
    )
    tracker.log_folder(
        local,
        name=name,
        kind="model",
        metadata={"base": record.base, "template": record.template, "data": record.data, **folder.weights_facts()},
        aliases=aliases,
        skip=[name for name in storage.list_names(str(local)) if name not in shared],
    )


def _upload(folder: runs.Run, settings: TrainSettings, tracker: tracking.Tracker) -> None:
    if not tracker.uploads:
        return
    directions = run_folder.template_of(folder.record()).directions
    name = f"{artifacts.name(settings.wandb, settings.data, *directions)}_model"
    upload_model(tracker, folder, name, ["best"], with_memory=settings.wandb.upload_memory)
    if tracker.finish_uploads():
        folder.remove(runs.UPLOAD_PENDING)
    else:
        logger.warning("Run the same command again to upload the model.")


def _inputs(settings: TrainSettings) -> list[str | None]:
    return [settings.data.data, settings.data.validation_data, settings.prompt.glossary]


def _earlier_attempt(folder: runs.Run, settings: TrainSettings) -> runs.RunRecord | None:
    """The earlier attempt, if it got anywhere. One that failed before it saved may start again in any way."""
    folder.check_free(settings.model.model, _inputs(settings))
    for output in (folder.verdict(), folder.dropped()):
        output.check(_inputs(settings))
    if not folder.exists():
        return None
    record = folder.record()
    if folder.has_whole_weights():
        return record
    had_weights = record.finished or folder.has(runs.WEIGHTS)
    if not checkpoint_files.steps(folder.checkpoint_folder(record)):
        if had_weights:
            raise UserError(
                f"{folder.file(runs.WEIGHTS)} is damaged or missing, and there is no checkpoint to restore "
                "it from. Copy the run again, or train anew in another --output_dir."
            )
        return None
    if had_weights:
        logger.warning("%s is damaged or missing. Restoring it from the last checkpoint.", folder.file(runs.WEIGHTS))
    return dataclasses.replace(record, finished=False)


def _has_more_to_do(folder: runs.Run, earlier: runs.RunRecord, record: runs.RunRecord) -> bool:
    found = resume.RunIdentity.of_record(earlier).differences(resume.RunIdentity.of_record(record))
    as_long = all(earlier.settings.get(name) == record.settings.get(name) for name in ("steps", "epochs"))
    if earlier.finished and as_long and resume.READS_DIFFERENTLY in found[:1]:
        record = earlier  # With nothing left to train, how the data reads is of no account.
    elif found:
        raise UserError(
            f"{folder.location} holds a run with other settings: {'; '.join(found)}. "
            f"Choose another --output_dir, or resume with {folder.resume_flags()}."
        )
    if record.steps > earlier.steps:
        logger.info("Continuing on the longer schedule of %d steps; it had %d.", record.steps, earlier.steps)
    elif earlier.finished:
        logger.info("%s is already finished. Ask for more --steps or --epochs to continue it.", folder.location)
        return False
    return True


def _start_tracking(folder: runs.Run, settings: TrainSettings, earlier: runs.RunRecord | None) -> tracking.Tracker:
    if not sharding.is_leader():
        return tracking.Tracker()
    uploads = "sample translations and the model with its report"
    return tracking.start(
        settings.wandb,
        job_type="train",
        settings=flagfile.flatten(*settings.groups()),
        directory=None if storage.is_remote(folder.location) else Path(folder.location),
        run_id=earlier.wandb_id if earlier else None,
        uploads=f"{uploads}, memory and glossary" if settings.wandb.upload_memory else uploads,
    )


def _describe(claim: Claim, job: Job, network: Network) -> runs.RunRecord:
    flags, earlier = resume.with_absolute_paths(job.flags) | {"output_dir": claim.folder.location}, claim.earlier
    data = job.data.facts() | {
        "name": flags["data"],
        "split_version": claim.settings.data.format_version,
        "decides_vocabulary": job.stored.generated or job.stored.trimmed_from is not None,
    }
    record = run_folder.describe(network, job.data.sample, data, job.data.max_seq_len)
    return dataclasses.replace(
        record,
        settings=flags,
        decoding=earlier.decoding if earlier else record.decoding,
        checkpoint_dir=earlier.checkpoint_dir if earlier else vertex.checkpoint_dir(),
        wandb_id=earlier.wandb_id if earlier else None,
        steps=job.steps,
    )
