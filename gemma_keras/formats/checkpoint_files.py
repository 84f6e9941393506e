"""Checkpoints at rest: a folder a step, holding an Orbax tree and a JSON record with its checksums."""

import contextlib
import dataclasses
import hashlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xxhash

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.storage import bucket, disk, outputs

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
# How the names of the model's arrays begin. The others are the optimizer's.
WEIGHTS = "weights."
_RECORD, _ARRAYS = "checkpoint.json", "arrays"
_DAMAGE = (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError)
_RETRIES = 4


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    step: int
    arrays: dict[str, np.ndarray]
    model: dict[str, Any]
    settings: dict[str, Any]
    state: dict[str, Any]


def steps(folder: str) -> list[int]:
    """Numbered folders get deleted here, so one that is somebody else's is an error."""
    numbers = [name for name in storage.list_names(folder) if name.isdecimal()]
    for location in (storage.join(folder, number) for number in numbers):
        record = outputs.read_object(storage.join(location, _RECORD))
        # A record that is missing or does not parse may be a damaged one of ours.
        if "format_version" not in record and (record or storage.is_file(location) or _other_names(location)):
            raise UserError(f"{location} is not a checkpoint of gemma-keras. Use another folder for its checkpoints.")
    return sorted(map(int, numbers))


def write(folder: str, checkpoint: Checkpoint, *, keep: int) -> None:
    """Older checkpoints go only once this one is whole."""
    if not all(np.isfinite(array).all() for array in checkpoint.arrays.values()):
        raise UserError(
            f"The weights are not finite at step {checkpoint.step}, so they were not saved. Lower the learning rate."
        )
    # Any checkpoint from this step on is one that `read_newest` found damaged.
    for step in steps(folder):
        if step >= checkpoint.step:
            _remove(storage.join(folder, str(step)))
    record = {"format_version": FORMAT_VERSION, "step": checkpoint.step, "model": checkpoint.model}
    record |= {"settings": checkpoint.settings, "state": checkpoint.state}
    storage.clear_unfinished(folder)
    try:
        with storage.publish_files(storage.join(folder, str(checkpoint.step)), marker=_RECORD) as staging:
            with _orbax() as checkpointer:
                checkpointer.save(staging.absolute() / _ARRAYS, checkpoint.arrays)
            record["checksums"] = _checksums(staging / _ARRAYS)
            (staging / _RECORD).write_text(json.dumps(record, indent=1))
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot save the checkpoint of step {checkpoint.step} in {folder}. {str(error)[:300]}\n"
            "The earlier ones are unharmed, and the same command goes on from the newest."
        ) from None
    for step in steps(folder)[:-keep]:
        _remove(storage.join(folder, str(step)))


def read_newest(folder: str) -> Checkpoint | None:
    """The newest checkpoint that is whole. Any failure but damage is raised: it is no reason to throw work away."""
    for step in reversed(steps(folder)):
        location = storage.join(folder, str(step))
        try:
            local = storage.local_copy(location)
            record = _checked_record(local)
            facts = record["model"], record["settings"], record["state"]
        except UserError:
            raise
        except _DAMAGE as error:
            _warn_of_damage(location, error)
            continue
        with _orbax() as checkpointer:
            arrays = checkpointer.restore(local.absolute() / _ARRAYS)
        return Checkpoint(step, {name: np.asarray(array) for name, array in arrays.items()}, *facts)
    return None


def read_weights(folder: str, *, after: int) -> Checkpoint | None:
    """The newest whole checkpoint that is past the step `after`, with only the model's arrays, by their own names.

    Training may go on meanwhile. It deletes a checkpoint only once a newer one is whole, so a failure is first taken
    for that, and the folder is listed again.
    """
    for _ in range(_RETRIES):
        with contextlib.suppress(UserError, *_DAMAGE):
            newest = max(_numbers(folder), default=0)
            return _weights_of(folder, newest) if newest > after else None
    for step in reversed([step for step in _numbers(folder) if step > after]):
        try:
            return _weights_of(folder, step)
        except UserError:
            raise
        except _DAMAGE as error:
            _warn_of_damage(storage.join(folder, str(step)), error)
    return None


def _weights_of(folder: str, step: int) -> Checkpoint:
    import orbax.checkpoint as ocp

    location = storage.join(folder, str(step))
    with contextlib.ExitStack() as stack:
        local = disk.path_of(location).absolute()
        if storage.is_remote(location):
            local = stack.enter_context(bucket.staging())
            storage.copy_to(location, local)
        record = _checked_record(local)
        try:
            with _orbax() as checkpointer:
                stored = checkpointer.metadata(local / _ARRAYS).item_metadata.tree
                wanted = {name: np.empty(0) for name in stored if name.startswith(WEIGHTS)}
                only_weights = ocp.args.PyTreeRestore(wanted, partial_restore=True)
                arrays = checkpointer.restore(local / _ARRAYS, args=only_weights)
        finally:
            # Whatever Orbax made of a missing file, an error of any kind or a result, this is the cause.
            if not all((local / _ARRAYS / name).exists() for name in record["checksums"]):
                raise FileNotFoundError("it was deleted while it was read")
    weights = {name.removeprefix(WEIGHTS): np.asarray(array) for name, array in arrays.items()}
    return Checkpoint(step, weights, record["model"], record["settings"], record["state"])


def _numbers(folder: str) -> list[int]:
    """As `steps`, but it opens no checkpoint, since training may delete any of them."""
    return sorted(int(name) for name in storage.list_names(folder) if name.isdecimal())


def _warn_of_damage(location: str, error: Exception) -> None:
    logger.warning("The checkpoint %s is damaged (%s). Falling back to the one before.", location, str(error)[:120])


def _remove(location: str) -> None:
    """Deletes a checkpoint, unless the user has put files of their own in it."""
    if not _other_names(location):
        storage.remove(location)


def _other_names(location: str) -> set[str]:
    return set(storage.list_names(location)) - {_RECORD, _ARRAYS, ".DS_Store"}


def _checked_record(folder: Path) -> dict[str, Any]:
    record = json.loads((folder / _RECORD).read_bytes())
    if record["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"The checkpoint {folder} has the newer format version {record['format_version']}. Upgrade gemma-keras."
        )
    # Only the files that were written count: a file manager may have added its own.
    if not record["checksums"].items() <= _checksums(folder / _ARRAYS).items():
        raise ValueError("its checksums do not match")
    return record


def _checksums(folder: Path) -> dict[str, str]:
    checksums = {}
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        with path.open("rb") as file:
            checksums[path.relative_to(folder).as_posix()] = hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
    return checksums


@contextlib.contextmanager
def _orbax() -> Iterator[Any]:
    import orbax.checkpoint as ocp

    def has_no_traceback(record: logging.LogRecord) -> bool:
        return not record.exc_info

    # One host reads or writes alone, so the hosts need no shared disk and any mesh can resume.
    alone = ocp.options.MultiprocessingOptions(primary_host=jax.process_index(), active_processes={jax.process_index()})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone, use_compression=False)
    # Each of Orbax's threads logs the error that it then raises.
    logging.getLogger("absl").addFilter(has_no_traceback)
    try:
        with ocp.Checkpointer(handler, multiprocessing_options=alone) as checkpointer:
            yield checkpointer
    finally:
        logging.getLogger("absl").removeFilter(has_no_traceback)
