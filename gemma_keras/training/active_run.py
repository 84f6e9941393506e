"""The run folder while `train` holds it, with its W&B run: from taking it over to publishing the model."""

import contextlib
import dataclasses
import glob
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from gemma_keras import flagfile, runs, secrets, storage
from gemma_keras.config import BUILT_IN, TrainSettings
from gemma_keras.errors import UserError
from gemma_keras.formats import run_folder
from gemma_keras.model import sharding
from gemma_keras.model.network import Network
from gemma_keras.services import artifacts, tracking, vertex
from gemma_keras.text.languages import Direction
from gemma_keras.training import checkpoint_files, hosts, resume
from gemma_keras.training.job import Job

logger = logging.getLogger(__name__)


class ActiveRun(contextlib.ExitStack):
    """A context that locks the folder. Nothing in it changes until `write_start`.

    Attributes:
        earlier: the record of the attempt that this one resumes, if there is one.
        record: this attempt's, once `accept` has made it.
    """

    record: runs.RunRecord

    def __init__(self, settings: TrainSettings) -> None:
        super().__init__()
        self.settings = settings
        self.folder = runs.Run(resume.run_folder(settings))

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.earlier = hosts.from_leader(self._claim)
            self.settings = resume.continuing(self.settings, self.earlier)
            # A finished run is left as it is, in W&B too, until it is known to have more to do.
            self._idle = self.was_finished and not self.folder.has(runs.UPLOAD_PENDING)
            self._start_tracking()
            on_failure.pop_all()
        return self

    @property
    def was_finished(self) -> bool:
        return bool(self.earlier and self.earlier.finished)

    def kept_ids(self) -> np.ndarray | None:
        """The vocabulary that the earlier attempt trimmed to."""
        return self.folder.array(runs.KEPT_IDS) if self.earlier else None

    def checkpoint_folder(self, record: runs.RunRecord) -> str:
        return record.checkpoint_dir or self.folder.file(runs.CHECKPOINTS)

    def accept(self, job: Job, network: Network) -> bool:
        """Whether the job has any training left to do. One that would not continue the earlier attempt is refused."""
        self.record = record = self._describe(job, network)
        if job.data.template.matches:
            self.folder.memory_file().check([self.settings.data.data])
        if earlier := self.earlier:
            found = resume.RunIdentity.of_record(earlier).differences(resume.RunIdentity.of_record(record))
            as_long = all(earlier.settings.get(name) == record.settings.get(name) for name in ("steps", "epochs"))
            if earlier.finished and as_long and found[:1] == [resume.READS_DIFFERENTLY]:
                record = earlier  # With nothing left to train, how the data reads is of no account.
            elif found:
                raise UserError(
                    f"{self.folder.location} holds a run with other settings: {'; '.join(found)}. "
                    f"Choose another --output_dir, or resume with {self.folder.resume_flags()}."
                )
            if record.steps > earlier.steps:
                logger.info("Continuing on the longer schedule of %d steps; it had %d.", record.steps, earlier.steps)
            elif earlier.finished:
                logger.info(
                    "%s is already finished. Ask for more --steps or --epochs to continue it.", self.folder.location
                )
                self.record = earlier
                return False
        if self._idle:
            self._idle = False
            self._start_tracking()
        self.record = dataclasses.replace(record, wandb_id=self.tracker.run_id or record.wandb_id)
        self.tracker.configure(record.settings)
        return True

    def write_start(self, job: Job, network: Network) -> None:
        """Writes what stays the same throughout the run, and removes what training is about to outdate."""
        self.folder.write_record(self.record)
        self.folder.verdict().remove()
        if not self.folder.has_whole_weights():
            self.folder.remove(runs.WEIGHTS)
        self.folder.write_text(runs.FLAGS, flagfile.render(self.record.settings))
        run_folder.write_base_files(self.folder, network, job.data.sample, job.data.resources)
        if job.data.dropped:
            with self.folder.dropped().publish() as staged:
                (staged / runs.DROPPED).write_bytes(job.data.dropped)

    def publish(self, directions: Sequence[Direction]) -> None:
        """Marks the run as finished, and uploads its model to W&B."""
        if self._idle or not sharding.is_leader():
            return
        folder, record = self.folder, self.record
        if self.tracker.enabled:
            folder.write_text(runs.UPLOAD_PENDING, "Run the training command again to upload this model to W&B.\n")
        if not record.finished:
            folder.write_record(dataclasses.replace(record, finished=True))
        if not self.tracker.enabled:
            return
        shared = (*runs.MODEL_FILES, *[runs.MEMORY] * self.settings.wandb.upload_memory)
        local = storage.local_copy(
            folder.location, choose=lambda names: [name for name in names if name.split("/")[0] in shared]
        )
        self.tracker.log_folder(
            local,
            name=f"{artifacts.name(self.settings.wandb, self.settings.data, *directions)}_model",
            kind="model",
            metadata={"base": record.base, "template": record.template, "data": record.data, **folder.weights_facts()},
            aliases=["best"],
            skip=[name for name in storage.list_names(str(local)) if name not in shared],
        )
        if self.tracker.finish_uploads():
            folder.remove(runs.UPLOAD_PENDING)
        else:
            logger.warning("Run the same command again to upload the model.")

    def _claim(self) -> runs.RunRecord | None:
        """The earlier attempt, if it got anywhere. One that failed before it saved may start again in any way."""
        self.enter_context(storage.lock(self.folder.location))
        data = self.settings.data.data, self.settings.data.validation_data, self.settings.prompt.glossary
        self.folder.check_free(self.settings.model.model, data)
        for output in (self.folder.verdict(), self.folder.dropped()):
            output.check(data)
        if not self.folder.exists():
            return None
        record = self.folder.record()
        if self.folder.has_whole_weights():
            return record
        had_weights = record.finished or self.folder.has(runs.WEIGHTS)
        if not checkpoint_files.steps(self.checkpoint_folder(record)):
            if had_weights:
                raise UserError(
                    f"{self.folder.file(runs.WEIGHTS)} is damaged or missing, and there is no checkpoint to restore "
                    "it from. Copy the run again, or train anew in another --output_dir."
                )
            return None
        if had_weights:
            logger.warning(
                "%s is damaged or missing. Restoring it from the last checkpoint.", self.folder.file(runs.WEIGHTS)
            )
        return dataclasses.replace(record, finished=False)

    def _start_tracking(self) -> None:
        settings, location = self.settings, self.folder.location
        if not sharding.is_leader():
            tracker = tracking.Tracker()
        elif self._idle:
            tracker = artifacts.start_if_needed(settings.wandb, "check", settings.model, settings.data)
        else:
            tracker = tracking.start(
                settings.wandb,
                job_type="train",
                settings=flagfile.flatten(*settings.groups()),
                directory=None if storage.is_remote(location) else Path(location),
                run_id=self.earlier.wandb_id if self.earlier else None,
            )
        self.tracker = self.enter_context(tracker)

    def _describe(self, job: Job, network: Network) -> runs.RunRecord:
        flags, data = job.flags | {"output_dir": self.folder.location}, job.data
        # The stored flags hold from any working directory, and keep no credentials.
        for name in flags.keys() & {"data", "validation_data", "model", "base_model", "glossary"}:
            flags[name] = secrets.redact(_absolute(flags[name]))
        return dataclasses.replace(
            run_folder.describe(network, data.sample, max_seq_len=data.max_seq_len, seed=job.seed),
            data={
                "name": flags["data"],
                "train_pairs": len(data.train),
                "train_sha256": data.train.fingerprint(),
                "validation_pairs": len(data.validation_pairs),
                "validation_sha256": data.validation and data.validation.fingerprint(),
                "with_inline_codes": data.with_inline_codes,
                "split_version": self.settings.data.format_version,
                "suspect_pairs": data.suspect,
                "close_matches": data.sample.share_with_close_match(),
                "decides_vocabulary": job.stored.generated or job.stored.trimmed_from is not None,
            },
            settings=flags,
            decoding=self.earlier.decoding if self.earlier else data.sample.decoding,
            checkpoint_dir=self.earlier.checkpoint_dir if self.earlier else vertex.checkpoint_dir(),
            wandb_id=self.earlier.wandb_id if self.earlier else None,
            steps=job.steps,
        )


def _absolute(locations: str) -> str:
    def absolute(part: str) -> str:
        local = os.path.exists(part) or os.path.exists(part.rpartition(":")[0]) or glob.glob(part, recursive=True)
        return os.path.abspath(part) if local and part not in BUILT_IN else part

    return absolute(locations) if os.path.exists(locations) else ",".join(map(absolute, locations.split(",")))
