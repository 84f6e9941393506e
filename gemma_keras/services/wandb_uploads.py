"""Tables and artifacts go to W&B from a thread, because the client calls the server as it takes each one."""

import dataclasses
import logging
import threading
import time
from collections.abc import Callable
from concurrent import futures
from typing import Any

from gemma_keras.services.deadline import in_background

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Upload:
    what: str
    submitted: futures.Future[Any]
    ended: futures.Future[None]


class Uploads:
    """Uploads in the order given, each kept until the server is there to take it."""

    def __init__(self, is_up: Callable[[], bool], describe: Callable[[BaseException], str], patience: float) -> None:
        self._is_up = is_up
        self._describe = describe
        self._patience = patience
        self._interval = min(patience / 4, 2.0)
        self._abandoned = threading.Event()
        self._pending: list[_Upload] = []
        self.lost: list[str] = []

    def add(self, what: str, submit: Callable[[], Any], *, confirm: bool) -> futures.Future[Any]:
        """Queues `submit`. With `confirm`, it returns an artifact, and the upload ends when that is stored."""
        self._forget_ended()
        earlier = [upload.submitted for upload in self._pending[-1:]]
        submitted = in_background(lambda: self._submit_in_order(earlier, submit))
        ended = in_background(lambda: self._watch(what, submitted, confirm))
        self._pending.append(_Upload(what, submitted, ended))
        return submitted

    def wait(self) -> None:
        """Waits for as long as the uploads take, unless the server stays down for `patience` seconds."""
        last_up = time.monotonic()
        while futures.wait([upload.ended for upload in self._pending], self._interval).not_done:
            if self._is_up():
                last_up = time.monotonic()
            elif time.monotonic() - last_up > self._patience:
                break

    def abandon(self, reason: str) -> None:
        self._forget_ended()
        self._abandoned.set()
        for upload in self._pending:
            self.give_up(upload.what, reason)
        self._pending = []

    def _submit_in_order(self, earlier: list[futures.Future[Any]], submit: Callable[[], Any]) -> Any:
        futures.wait(earlier)
        while not self._abandoned.is_set():
            if self._is_up():
                try:
                    return submit()
                except Exception:
                    if self._is_up():
                        raise
            self._abandoned.wait(self._interval)
        raise futures.CancelledError

    def _watch(self, what: str, submitted: futures.Future[Any], confirm: bool) -> None:
        try:
            artifact = submitted.result()
            if confirm:
                artifact.wait()
        except Exception as error:
            if not self._abandoned.is_set():
                self.give_up(what, self._describe(error))

    def _forget_ended(self) -> None:
        self._pending = [upload for upload in self._pending if not upload.ended.done()]

    def give_up(self, what: str, reason: str) -> None:
        self.lost.append(what)
        logger.warning("%s was not uploaded to W&B: %s. Nothing on this machine is lost.", what, reason.rstrip("."))
