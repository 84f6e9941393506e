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
from gemma_keras.inference.tasks import Task
from gemma_keras.inference.translation import Pipeline
from gemma_keras.text import icu
from gemma_keras.text.segment import Segment

logger = logging.getLogger(__name__)

# Every caller waits while a segment's translation is joined and checked, so its length has a limit.
_LONGEST_SEGMENT, _LONGEST_ICU_MESSAGE, _CHARACTERS_A_STEP = 100_000, 10_000, 5_000
# What the callers share of the KV cache. The rest is for whoever comes next.
_SHARED_CACHE = 0.6
# A request of up to this many segments is never turned away because of larger ones.
_FEW_SEGMENTS = 50


class Busy(Exception):
    """The queue has no room."""


@dataclasses.dataclass(eq=False)
class _Submission:
    """One caller's sources. `tasks` are those that have been started, and `open` those of them that are unfinished.

    `held` is the share of the KV cache that each piece under way takes, by its task and its place.
    `prepared` are the tasks that were made before their turn, by index.
    `ahead` is how many characters it has started beyond what its steps so far allow.
    """

    pairs: Sequence[Pair]
    lines: Sequence[int]
    n_best: int
    segments: Sequence[Segment]
    on_progress: Callable[[int], object]
    future: Future[list[Task]] = dataclasses.field(default_factory=Future)
    tasks: list[Task] = dataclasses.field(default_factory=list)
    open: list[Task] = dataclasses.field(default_factory=list)
    held: dict[tuple[Task, int], float] = dataclasses.field(default_factory=dict)
    prepared: dict[int, Task] = dataclasses.field(default_factory=dict)
    ahead: int = 0

    @property
    def left(self) -> int:
        return len(self.pairs) - len(self.tasks) + len(self.open)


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
        Long sources are cut up here, on the caller's thread, which can take a while.
        """
        if len(pairs) > self._max_queue:
            raise UserError(f"The request has {len(pairs):,} segments, and the limit is {self._max_queue:,}. Split it.")
        submission = _Submission(pairs, lines or range(1, len(pairs) + 1), n_best, segments, on_progress)
        for index, pair in enumerate(pairs):
            if len(pair.source) > _CHARACTERS_A_STEP:
                _check_length(pair)
                submission.prepared[index] = self._prepared(submission, index)
        with self._changed:
            is_small = len(pairs) <= _FEW_SEGMENTS
            rivals = (each for each in self._submissions if not is_small or len(each.pairs) <= _FEW_SEGMENTS)
            if sum(each.left for each in rivals) + len(pairs) > self._max_queue:
                raise Busy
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
        for submission in submissions:
            try:
                self._feed(submission, len(submissions))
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

    def _feed(self, submission: _Submission, callers: int) -> None:
        """Submits the submission's next pieces, up to its share of the rows and of the cache.

        A row is kept free for a newcomer. One step takes on only so many pieces, prompt tokens and characters.
        """
        engine, pack = self._pipeline.engine, self._pipeline.model.network.decoder.kernels.decoding.pack
        rows = math.ceil(max(engine.width - 1, 1) / callers)
        allowed = max(_CHARACTERS_A_STEP, 4 * pack)
        held = {(task, place): share for (task, place), share in submission.held.items() if place not in task.parts}
        submission.held, submission.ahead = held, max(submission.ahead - allowed, 0)
        cache, tokens = sum(held.values()), 0
        for _ in range(rows - len(held)):
            if cache >= _SHARED_CACHE / callers or tokens >= pack:
                return
            task = submission.open[-1] if submission.open else None
            if not task or task.sent == len(task.split.pieces):
                if submission.ahead >= allowed or len(submission.tasks) == len(submission.pairs):
                    return
                index = len(submission.tasks)
                task = submission.prepared.pop(index, None) or self._prepared(submission, index)
                submission.open.append(task)
                submission.tasks.append(task)
                submission.ahead += len(task.pair.source)
            for request in self._pipeline.submit([task], 1):
                held[task, task.sent - 1] = engine.share_of_cache(request)
                cache += engine.share_of_cache(request)
                tokens += len(request.prompt) - request.shared

    def _prepared(self, submission: _Submission, index: int) -> Task:
        task = self._pipeline.prepare(
            submission.pairs[index],
            submission.lines[index],
            n_best=submission.n_best,
            segment=submission.segments[index] if submission.segments else None,
        )
        self._pipeline.check_size(task)
        return task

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


def _check_length(pair: Pair) -> None:
    is_message = len(pair.source) <= _LONGEST_SEGMENT and icu.find(pair.source)
    limit = _LONGEST_ICU_MESSAGE if is_message else _LONGEST_SEGMENT
    if len(pair.source) > limit:
        raise UserError(f"{pair.origin or 'A text'} is longer than the limit of {limit:,} characters. Split it.")


def log_failure(error: Exception) -> None:
    """Logs where it happened, but not the message, which may quote a caller's text."""
    logger.error(
        "A request failed with %s:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    )
