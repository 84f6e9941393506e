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

logger = logging.getLogger(__name__)

_BEATS_IN_A_LEASE = 6
_held: list["_Lease"] = []


class LeaseLost(UserError):
    """Another run has taken over a folder that this process had locked."""


def check_held(location: str) -> None:
    """Call this before a write. It raises if the absolute `location` is in a folder that this process has lost."""
    for held in list(_held):
        if f"{location}/".startswith(f"{held.folder}/"):
            held.check()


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
            raise _in_use(str(folder), "another process") from None
        except OSError:
            # NFS cannot lock a folder.
            stack.enter_context(lease(os.path.abspath(folder)))
        yield


@contextlib.contextmanager
def lease(folder: str) -> Iterator[None]:
    """Holds `folder/.lease` and keeps changing it. A lease that stops changing is a dead run's.

    Judging by change, not by a time stamp, needs no agreement between the machines' clocks.
    """
    own, done = _Lease(folder.rstrip("/"), _lease_seconds()), threading.Event()
    interval = own.seconds / _BEATS_IN_A_LEASE

    def keep_beating() -> None:
        while not done.wait(interval):
            with contextlib.suppress(UserError):  # A beat that fails is made up by the next.
                own.check()
                own.beat()

    if found := _read_lease(own.location):
        _wait_out(folder, own.location, found, own.seconds)
        own.beat()
        time.sleep(interval)  # Two restarts may have waited together. The one that wrote last wins.
    else:
        own.beat("create")
    if holder := own.rival():
        raise _in_use(folder, holder)
    heart = threading.Thread(target=keep_beating, name="lease", daemon=True)
    heart.start()
    _held.append(own)
    try:
        yield
    finally:
        _held.remove(own)
        done.set()
        heart.join()
        # A lease left behind only makes the next run wait.
        with contextlib.suppress(UserError), bucket.opened(own.location, "unlock") as file:
            own.check()
            file.fs.rm_file(file.path)
    if own.lost_to:
        own.check()


class _Lease:
    """This process's side of a lease. Once it is lost, it stays lost."""

    def __init__(self, folder: str, seconds: float) -> None:
        self.folder, self.location, self.seconds = folder, f"{folder}/{disk.LEASE}", seconds
        self.lost_to: str | None = None
        self._id, self._beats, self._beaten_at = uuid.uuid4().hex, 0, time.time()
        self._one_at_a_time = threading.Lock()  # A check must not read half of our own beat.

    def beat(self, mode: str = "overwrite") -> None:
        record = {"id": self._id, "holder": f"process {os.getpid()} on {socket.gethostname()}", "beats": self._beats}
        self._beats += 1
        with self._one_at_a_time:
            with bucket.opened(self.location, "write") as file, contextlib.suppress(FileExistsError):
                file.fs.pipe_file(file.path, json.dumps(record).encode(), mode=mode)
            self._beaten_at = time.time()

    def rival(self) -> str | None:
        with self._one_at_a_time:
            found = _read_lease(self.location)
        if found:
            return found["holder"] if found["id"] != self._id else None
        # While we were silent, another run may have come, finished and removed its lease.
        return "another process" if time.time() - self._beaten_at > self.seconds else None

    def check(self) -> None:
        self.lost_to = self.lost_to or self.rival()
        if self.lost_to:
            raise LeaseLost(
                f"{self.lost_to} took over {redact(self.folder)} while this run was cut off, so this run has stopped. "
                "Let that one finish, or choose another folder."
            )


def _wait_out(folder: str, location: str, found: dict[str, str], seconds: float) -> None:
    message = "%s was last used by %s. Waiting up to %g s to see whether that run is alive."
    logger.warning(message, redact(folder), found["holder"], seconds)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and (now := _read_lease(location)):
        if now != found:
            raise _in_use(folder, now["holder"])
        time.sleep(seconds / _BEATS_IN_A_LEASE / 2)


def _read_lease(location: str) -> dict[str, str] | None:
    with bucket.opened(location, "read") as file:
        try:
            return json.loads(file.fs.cat_file(file.path))
        except FileNotFoundError:
            return None
        except json.JSONDecodeError:  # On a network disk, a lease can be read in the middle of a beat.
            return {"id": "", "holder": "another process"}


def _lease_seconds() -> float:
    text = os.environ.get("GEMMA_KERAS_LEASE_SECONDS") or "60"
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise UserError(f"GEMMA_KERAS_LEASE_SECONDS must be a number above 0, not {text!r}.")


def _in_use(folder: str, holder: str) -> UserError:
    return UserError(f"{redact(folder)} is in use by another run ({holder}). Stop it, or choose another folder.")
