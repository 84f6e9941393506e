"""Writing files and their lock so that a kill between any two writes leaves them in agreement.

People's text goes into the memory file first. The new files are then staged beside the old ones, and the lock gets
their coming records. Each file is replaced by a rename, and last the lock is written in its final form.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from gemma_keras.errors import UserError
from gemma_keras.storage import disk, kept_texts, sync_lock
from gemma_keras.storage.sync_lock import LockFile, Pending, Synced, content_hash, content_of, staged_for
from gemma_keras.sync.plan import Change
from gemma_keras.sync.project import real
from gemma_keras.sync.survey import Survey

_EDITED = "it was edited while sync ran. Run sync again"


@contextlib.contextmanager
def alone(lock: Path) -> Iterator[None]:
    """Keeps any other sync of this lock out. The kernel lets go if the process is killed."""
    from filelock import FileLock, Timeout

    guard = FileLock(lock.with_name(f".{lock.name}.running"), timeout=0)
    try:
        with disk.explained("write beside", lock):
            lock.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(Timeout):
                guard.acquire()
        if not guard.is_locked:
            raise UserError(f"Another sync is using {lock}. Wait until it has finished.")
        yield
    finally:
        if guard.is_locked:
            Path(guard.lock_file).unlink(missing_ok=True)
            guard.release()


def commit(lock: LockFile, survey: Survey, changes: list[Change]) -> list[Change]:
    """Makes the changes, and gives those that were made. A file that was edited meanwhile is left alone."""
    if content_of(lock.path) != lock.content:
        raise UserError(f"{lock.path} changed while sync ran. Run sync again.")
    if lock.interrupted:
        # Until the lock is written, it is the staged files that tell what it means.
        lock.write()
        _clear_staged(map(lock.path_of, lock.interrupted))
        lock.interrupted.clear()
    changes = [change for change in changes if _is_unedited(change, survey)]
    kept_texts.add(kept_texts.beside(lock.path), (each for change in changes for each in change.kept))
    before = dict(lock.outputs)
    synced = {change.file.name: _synced(lock, survey, change) for change in changes}
    replacing = [change for change in changes if change.content != change.file.content]
    for change in changes:
        _point_to(lock, change.file.path.parent)
    for change in replacing:
        _stage(change)
    if replacing:
        lock.write({change.file.name: _pending(change, synced[change.file.name]) for change in replacing})
    made = []
    for change in changes:
        if change.content != change.file.content:
            if not _is_unedited(change, survey):
                continue
            _replace(change)
        made.append(change)
        if change.content is None:
            del lock.outputs[change.file.name]
        else:
            lock.outputs[change.file.name] = synced[change.file.name]
    if not survey.left_alone:
        for name in survey.vanished:
            lock.outputs.pop(name, None)
    if replacing or lock.outputs != before:
        lock.write()
    _clear_staged(file.path for file in survey.files)
    return made


def _clear_staged(outputs: Iterable[Path]) -> None:
    for path in outputs:
        with contextlib.suppress(OSError):
            staged_for(path).unlink()


def _is_unedited(change: Change, survey: Survey) -> bool:
    if content_of(change.file.path) != change.file.content:
        survey.left_alone[change.file.shown] = _EDITED
        return False
    return True


def _synced(lock: LockFile, survey: Survey, change: Change) -> Synced:
    source, language = change.file.source, survey.language
    input_name = lock.name_of(real(source.location)) if source else lock.outputs[change.file.name].input
    return Synced(
        input_name, language.direction.source_lang, language.tag, change.records, change.file.update.has_marks
    )


def _pending(change: Change, synced: Synced) -> Pending:
    return Pending(content_hash(change.file.content), content_hash(change.content), synced)


def _point_to(lock: LockFile, folder: Path) -> None:
    """Lets `--data` find a lock that it would not find by looking upward."""
    if lock.path.suffix == ".lock" and folder.is_relative_to(lock.path.parent):
        return
    listed, name = sync_lock.pointers_in(folder), os.path.relpath(lock.path, folder)
    if name not in listed:
        disk.Disk(folder / sync_lock.POINTER).write(json.dumps([name, *listed]).encode() + b"\n")


def _stage(change: Change) -> None:
    path, staged = change.file.path, staged_for(change.file.path)
    with disk.explained("write", path):
        path.parent.mkdir(parents=True, exist_ok=True)
        staged.unlink(missing_ok=True)
        with staged.open("xb") as file:
            if path.exists():
                shutil.copymode(path, staged)
            file.write(change.content or b"")
        disk.sync(staged, path.parent)


def _replace(change: Change) -> None:
    path = change.file.path
    with disk.explained("write", path):
        if change.content is None:
            # Once the file is gone, the lock needs no staged file to tell so.
            path.unlink()
            staged_for(path).unlink()
        else:
            os.replace(staged_for(path), path)
        disk.sync(path.parent)
