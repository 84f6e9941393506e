"""The one thread that runs the model. Every caller's sources share its batch."""

import collections
import contextlib
import dataclasses
import functools
import logging
import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from typing import Self

from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError
from gemma_keras.inference.translation import Pipeline, Task

logger = logging.getLogger(__name__)


class Busy(Exception):
    """The queue has no room."""


@dataclasses.dataclass(eq=False)
class _Job:
    """One caller's sources. `tasks` are those that have been started, and `open` those of them that are unfinished."""

    pairs: Sequence[Pair]
    n_best: int
    future: Future[list[Task]] = dataclasses.field(default_factory=Future)
    tasks: list[Task] = dataclasses.field(default_factory=list)
    open: list[Task] = dataclasses.field(default_factory=list)

    @property
    def left(self) -> int:
        return len(self.pairs) - len(self.tasks) + len(self.open)


class Worker:
    """A context in which the thread runs. The model is warm once it has been entered."""

    def __init__(self, make_pipeline: Callable[[], Pipeline], max_queue: int) -> None:
        self._make_pipeline, self._max_queue = make_pipeline, max_queue
        self._jobs = collections.deque[_Job]()
        self._changed, self._stopping = threading.Condition(), False
        self._thread = threading.Thread(target=self._run, daemon=True)

    @functools.cached_property
    def _pipeline(self) -> Pipeline:
        return self._make_pipeline()

    def __enter__(self) -> Self:
        self._pipeline.warm_up()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    @property
    def queued(self) -> int:
        """How many sources are waiting or being translated."""
        with self._changed:
            return sum(job.left for job in self._jobs)

    def submit(self, pairs: Sequence[Pair], n_best: int = 1) -> Future[list[Task]]:
        """The finished task of each pair's source. Cancelling the future frees their rows."""
        if len(pairs) > self._max_queue:
            raise UserError(f"The request has {len(pairs):,} segments, and the limit is {self._max_queue:,}. Split it.")
        with self._changed:
            if self.queued + len(pairs) > self._max_queue:
                raise Busy
            self._jobs.append(job := _Job(pairs, n_best))
            self._changed.notify()
        return job.future

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._jobs or self._stopping)
                if self._stopping:
                    return
                jobs = list(self._jobs)
            try:
                self._step(jobs)
            except Exception as error:  # The engine's state is unknown, so it starts anew.
                vars(self).pop("_pipeline", None)
                for job in jobs:
                    self._end(job, error)

    def _step(self, jobs: list[_Job]) -> None:
        """Gives each caller an equal share of the batch, so that a short request does not wait for a document."""
        share = -(-self._pipeline.width // len(jobs))
        for job in jobs:
            try:
                self._feed(job, share)
            except Exception as error:
                self._end(job, error)
        self._pipeline.step()
        for job in jobs:
            job.open = [task for task in job.open if not task.result]
            failure = next((task.error for task in job.open if task.error), None)
            if failure or job.future.done() or not job.left:
                self._pipeline.cancel(set(job.open))
                self._end(job, failure)

    def _feed(self, job: _Job, share: int) -> None:
        """Submits the job's next pieces, until it has `share` of them under way."""
        while not job.future.done() and (room := share - sum(task.sent - len(task.parts) for task in job.open)) > 0:
            if not job.open or job.open[-1].sent == len(job.open[-1].split.pieces):
                if len(job.tasks) == len(job.pairs):
                    return
                job.open = [task for task in job.open if not task.result]
                job.open.append(
                    self._pipeline.prepare(job.pairs[len(job.tasks)], len(job.tasks) + 1, n_best=job.n_best)
                )
                job.tasks.append(job.open[-1])
            self._pipeline.submit(job.open[-1:], room)

    def _end(self, job: _Job, error: Exception | None = None) -> None:
        with self._changed, contextlib.suppress(ValueError):
            self._jobs.remove(job)
        if error and not isinstance(error, UserError):
            log_failure(error)
        with contextlib.suppress(InvalidStateError):  # Its caller has left.
            job.future.set_exception(error) if error else job.future.set_result(job.tasks)


def log_failure(error: Exception) -> None:
    """Logs where it happened, but not the message, which may quote a caller's text."""
    logger.error(
        "A request failed with %s:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    )
