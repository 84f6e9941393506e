"""The latest weights of an unfinished run. It may still be training, so nothing in it is locked or written."""

import dataclasses
import logging
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from gemma_keras import runs, storage
from gemma_keras.errors import UserError
from gemma_keras.formats import checkpoint_files
from gemma_keras.model import families, skeleton
from gemma_keras.model.stored import StoredModel
from gemma_keras.storage.cache import cache_folder

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Snapshot(runs.Run):
    """A run at one step. Its record and weights are copies in the folder `copies`, which training cannot change."""

    copies: str

    def file(self, name: str) -> str:
        return storage.join(self.copies if name in (runs.RECORD, runs.WEIGHTS) else self.location, name)


def at_latest_step(run: runs.Run, open_base: Callable[[], StoredModel]) -> runs.Run:
    """A finished run as it is. Any other with its newest checkpoint's weights, or its own file's if those are newer."""
    record = run.record()
    if record.finished:
        return run
    snapshot = Snapshot(run.location, copies=tempfile.mkdtemp(dir=cache_folder("snapshots")))
    weakref.finalize(snapshot, shutil.rmtree, snapshot.copies, ignore_errors=True)
    snapshot.write_record(record)
    if run.has(runs.WEIGHTS):
        storage.copy_to(run.file(runs.WEIGHTS), Path(snapshot.file(runs.WEIGHTS)))
    saved_step = int(snapshot.weights_facts()["step"]) if snapshot.has_whole_weights() else 0
    folder = run.checkpoint_folder(record)
    if checkpoint := checkpoint_files.read_weights(folder, after=saved_step):
        model = checkpoint.model
        if model["base model"] != record.base_fingerprint or model["LoRA settings"] != record.lora:
            raise UserError(f"The checkpoints in {folder} are not those of the run {run.location}. Move them away.")
        weights = checkpoint.arrays
        if not record.lora:
            weights = weights | _never_trained(record, weights, open_base)
        snapshot.write_weights(runs.WEIGHTS, weights, step=checkpoint.step)
    elif not saved_step:
        raise run.has_no_weights()
    logger.warning("%s: %s", run.location, note(snapshot))
    return snapshot


def _never_trained(
    record: runs.RunRecord, trained: Collection[str], open_base: Callable[[], StoredModel]
) -> dict[str, np.ndarray]:
    """The few weights that a checkpoint of a whole model leaves out, such as Gemma 4's layer scalars."""
    names = families.named_weights(skeleton.described(record.backbone)).keys() - trained
    if not names:
        return {}
    base = open_base()
    return {name: base.read(name) for name in names}


def step_of(run: runs.Run | None) -> int | None:
    """The step whose weights are in use, if this is a run that had not finished, or was saved from one."""
    facts = run.weights_facts() if run else {}
    return int(facts["step"]) if isinstance(run, Snapshot) or facts.get("unfinished") else None


def note(run: runs.Run) -> str:
    """What to tell whoever uses the weights of a run that had not finished."""
    return f"The run had not finished. These are its weights of step {step_of(run):,} of {run.record().steps:,}."
