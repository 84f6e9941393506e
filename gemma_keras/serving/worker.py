"""The one thread that runs the model. Every caller's sources share its batch."""

import collections
import contextlib
import dataclasses
import functools
import logging
import math
import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from typing import Self

from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError
from gemma_keras.inference.translation import Pipeline, Task
from gemma_keras.text.segment import Segment

logger = logging.getLogger(__name__)


class Busy(Exception):
    """The queue has no room."""


@dataclasses.dataclass(eq=False)
class _Submission:
    """One caller's sources. `tasks` are those that have been started, and `open` those of them that are unfinished."""

    pairs: Sequence[Pair]
    lines: Sequence[int]
    n_best: int
    segments: Sequence[Segment]
    on_progress: Callable[[int], object]
    future: Future[list[Task]] = dataclasses.field(default_factory=Future)
    tasks: list[Task] = dataclasses.field(default_factory=list)
    open: list[Task] = dataclasses.field(default_factory=list)

    @property
    def left(self) -> int:
        return len(self.pairs) - len(self.tasks) + len(self.open)

    @property
    def pieces_under_way(self) -> int:
        return sum(task.sent - len(task.parts) for task in self.open)


class Worker:
    """A context in which the thread runs. The model is warm once it has been entered."""

    def __init__(self, make_pipeline: Callable[[], Pipeline], max_queue: int) -> None:
        self._make_pipeline, self._max_queue = make_pipeline, max_queue
        self._submissions = collections.deque[_Submission]()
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
            return sum(submission.left for submission in self._submissions)

    def submit(
        self,
        pairs: Sequence[Pair],
        n_best: int = 1,
        lines: Sequence[int] = (),
        segments: Sequence[Segment] = (),
        on_progress: Callable[[int], object] = lambda _: None,
    ) -> Future[list[Task]]:
        """The finished task of each pair's source. Cancelling the future frees their rows.

        `lines` fix what is sampled, as in `Pipeline.translate`. `segments` are what the pairs were made from.
        `on_progress` is told after each step, on the worker's thread, how many of the pairs are done.
        """
        if len(pairs) > self._max_queue:
            raise UserError(f"The request has {len(pairs):,} segments, and the limit is {self._max_queue:,}. Split it.")
        with self._changed:
            if self.queued + len(pairs) > self._max_queue:
                raise Busy
            submission = _Submission(pairs, lines or range(1, len(pairs) + 1), n_best, segments, on_progress)
            self._submissions.append(submission)
            self._changed.notify()
        return submission.future

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._submissions or self._stopping)
                if self._stopping:
                    return
                submissions = list(self._submissions)
            try:
                self._step(submissions)
            except Exception as error:  # The engine's state is unknown, so it starts anew.
                vars(self).pop("_pipeline", None)
                for submission in submissions:
                    self._end(submission, error)

    def _step(self, submissions: list[_Submission]) -> None:
        """Gives each caller an equal share of the batch, so that a short request does not wait for a document."""
        share = math.ceil(self._pipeline.width / len(submissions))
        for submission in submissions:
            try:
                self._feed(submission, share)
            except Exception as error:
                self._end(submission, error)
        self._pipeline.step()
        for submission in submissions:
            submission.open = [task for task in submission.open if not task.result]
            submission.on_progress(len(submission.pairs) - submission.left)
            failure = next((task.error for task in submission.open if task.error), None)
            if failure or submission.future.done() or not submission.left:
                self._pipeline.cancel(set(submission.open))
                self._end(submission, failure)

    def _feed(self, submission: _Submission, share: int) -> None:
        """Submits the submission's next pieces, until it has `share` of them under way."""
        while not submission.future.done() and submission.pieces_under_way < share:
            task = submission.open[-1] if submission.open else None
            if not task or task.sent == len(task.split.pieces):
                index = len(submission.tasks)
                if index == len(submission.pairs):
                    return
                task = self._pipeline.prepare(
                    submission.pairs[index],
                    submission.lines[index],
                    n_best=submission.n_best,
                    segment=submission.segments[index] if submission.segments else None,
                )
                submission.open = [*(each for each in submission.open if not each.result), task]
                submission.tasks.append(task)
            self._pipeline.submit([task], share - submission.pieces_under_way)

    def _end(self, submission: _Submission, error: Exception | None = None) -> None:
        with self._changed, contextlib.suppress(ValueError):
            self._submissions.remove(submission)
        if error and not isinstance(error, UserError):
            log_failure(error)
        with contextlib.suppress(InvalidStateError):  # Its caller has left.
            if error:
                submission.future.set_exception(error)
            else:
                submission.future.set_result(submission.tasks)


def log_failure(error: Exception) -> None:
    """Logs where it happened, but not the message, which may quote a caller's text."""
    logger.error(
        "A request failed with %s:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    )
