"""One live run to a folder: the kernel's lock on a disk, and a lease with a heartbeat on a bucket."""

import contextlib
import fcntl
import json
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from gemma_keras.errors import UserError
from gemma_keras.secrets import redact
from gemma_keras.storage import bucket, disk
from gemma_keras.storage.cache import cache_folder, cache_key

logger = logging.getLogger(__name__)

_BEATS_IN_A_LEASE = 6


@contextlib.contextmanager
def on_disk(folder: Path) -> Iterator[None]:
    """Locks the folder itself, so that nothing in it changes and a killed holder frees it at once."""
    with disk.explained("use the folder", folder):
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = "another process"
            with contextlib.suppress(OSError, UserError):
                holder = _note(folder).read_text() or holder
            raise _in_use(str(folder), holder) from None
        except OSError:
            # NFS cannot lock a folder.
            stack.enter_context(lease(str(folder)))
        else:
            # The note only makes a message better, so a read-only cache is no reason to stop.
            with contextlib.suppress(OSError, UserError):
                _note(folder).write_text(_this_process())
                stack.callback(_note(folder).unlink, missing_ok=True)
        yield


@contextlib.contextmanager
def lease(folder: str) -> Iterator[None]:
    """Holds `folder/.lease` and keeps changing it. A lease that stops changing is a dead run's.

    Judging by change, not by a time stamp, needs no agreement between the machines' clocks.
    """
    held = _Lease(folder)
    held.take()
    done = threading.Event()
    heart = threading.Thread(target=held.keep, args=(done,), name="lease", daemon=True)
    heart.start()
    try:
        yield
    finally:
        done.set()
        heart.join()
        held.release()
    if held.lost_to:
        raise UserError(f"{held.lost_to} took over {redact(folder)} while this run was cut off. Check its contents.")


class _Lease:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.location = f"{folder.rstrip('/')}/{disk.LEASE}"
        self.seconds = _lease_seconds()
        self.interval = self.seconds / _BEATS_IN_A_LEASE
        self.id = uuid.uuid4().hex
        self.beats = 0
        self.lost_to: str | None = None

    def take(self) -> None:
        if found := self._read():
            self._wait_out(found)
        try:
            self._write("overwrite" if found else "create")
        except UserError as error:
            if not isinstance(error.__cause__, FileExistsError):
                raise
        if found:
            # Two restarts may have waited together. The one that wrote last wins, and the other sees so here.
            time.sleep(self.interval)
        if rival := self._rival():
            raise _in_use(self.folder, rival)

    def keep(self, done: threading.Event) -> None:
        while not done.wait(self.interval):
            # A beat that fails is made up by the next.
            with contextlib.suppress(UserError):
                if rival := self._rival():
                    self.lost_to = rival
                    logger.error("%s has taken over %s. Stop one of the two runs.", rival, redact(self.folder))
                    return
                self._write("overwrite")

    def release(self) -> None:
        # A lease left behind only makes the next run wait.
        with contextlib.suppress(UserError), bucket.opened(self.location, "unlock") as file:
            self.lost_to = self._rival()
            if not self.lost_to:
                file.fs.rm_file(file.path)

    def _wait_out(self, found: dict[str, str]) -> None:
        logger.warning(
            "%s was last used by %s. Waiting up to %g s to see whether that run is alive.",
            *(redact(self.folder), found["holder"], self.seconds),
        )
        deadline = time.monotonic() + self.seconds
        while time.monotonic() < deadline:
            time.sleep(self.interval / 2)
            now = self._read()
            if now is None:
                return
            if now != found:
                raise _in_use(self.folder, now["holder"])

    def _rival(self) -> str | None:
        found = self._read()
        return found["holder"] if found and found["id"] != self.id else None

    def _read(self) -> dict[str, str] | None:
        with bucket.opened(self.location, "read") as file:
            try:
                return json.loads(file.fs.cat_file(file.path))
            except FileNotFoundError:
                return None
            except json.JSONDecodeError:
                # On a network disk, a lease can be read in the middle of a beat.
                return {"id": "", "holder": "another process"}

    def _write(self, mode: str) -> None:
        self.beats += 1
        record = {"id": self.id, "holder": _this_process(), "beats": self.beats}
        with bucket.opened(self.location, "write") as file:
            file.fs.pipe_file(file.path, json.dumps(record).encode(), mode=mode)


def _lease_seconds() -> float:
    text = os.environ.get("GEMMA_KERAS_LEASE_SECONDS") or "60"
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise UserError(f"GEMMA_KERAS_LEASE_SECONDS must be a number above 0, not {text!r}.")


def _note(folder: Path) -> Path:
    return cache_folder("locks") / cache_key(str(folder.resolve()))


def _this_process() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


def _in_use(folder: str, holder: str) -> UserError:
    return UserError(f"{redact(folder)} is in use by another run ({holder}). Stop it, or choose another folder.")
