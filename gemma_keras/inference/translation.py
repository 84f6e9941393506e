"""The one path from a source text to a checked translation, for the commands, the server and Python.

A source is cut into pieces, and each is translated with its matches and terms in its prompt. Most come out right. One
that does not is searched for again under constraints, and whatever is still wrong then is reported.
"""

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from gemma_keras.config import DecodeConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.inference.checking import Checked, Checker, Problem
from gemma_keras.inference.generator import LONGEST_SOURCE, Generator, Translation, longest_first
from gemma_keras.inference.requests import Constraints, Request
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.text import segments

__all__ = ["Checked", "Pipeline", "Problem", "Task"]


@dataclasses.dataclass(eq=False)
class Task:
    """A source on its way. `sent` pieces have been submitted, `parts` are done, and `result` is the whole.

    A task that ends with an `error` has no result, and the others go on.
    """

    pair: Pair
    line: int
    split: segments.Segments
    n_best: int = 1
    sent: int = 0
    parts: dict[int, Checked] = dataclasses.field(default_factory=dict)
    result: Checked | None = None
    error: Exception | None = None


class _Piece(NamedTuple):
    """`draft` is what the first search gave, once there is to be a second."""

    task: Task
    place: int
    pair: Pair
    draft: Translation | None = None


class Pipeline:
    """With `reuse`, an exact match from the memory is returned as it is.

    `translate` does it all. To add to a running batch, `submit` what `prepare` gives, and call `step` while any is
    `pending`.
    """

    def __init__(self, model: LoadedModel, config: DecodeConfig, *, reuse: bool = True) -> None:
        self.model, self._reuse = model, reuse
        self._generator = Generator(model, config)
        self._checker = Checker(self._generator)
        self._pieces: dict[Request, _Piece] = {}
        self._retries: list[Request] = []
        self._finished: list[Task] = []

    def translate(
        self, sources: Sequence[str | Pair], *, first_line: int = 1, on_done: Callable[[int], object] = lambda _: None
    ) -> list[Checked]:
        """A translation for each source; a blank source gets a blank one. `on_done` hears how many more are done."""
        tasks = [self.prepare(source, line) for line, source in enumerate(sources, first_line)]
        self.submit(tasks)
        try:
            while self.pending:
                # Second searches wait for each other, since a step costs little more with many than with one.
                finished = self.step(retry=not self._generator.engine.pending)
                if errors := [task.error for task in finished if task.error]:
                    raise errors[0]
                on_done(len(finished))
        finally:
            self.cancel(set(tasks))
        return [task.result for task in tasks if task.result]

    def check(self, sources: Sequence[str], *, first_line: int = 1) -> None:
        """Refuses a source with a piece that is too long to translate."""
        for line, source in enumerate(sources, first_line):
            if 4 * len(source) > LONGEST_SOURCE:
                self.prepare(source, line)

    def prepare(self, source: str | Pair, line: int = 1, *, n_best: int = 1) -> Task:
        """Cuts a source into pieces, and checks their lengths. Plain text is in the model's first direction."""
        pair = source._replace(target="") if isinstance(source, Pair) else Pair(source, "", *self.model.directions[0])
        if not pair.source.strip():
            split = segments.Segments([], lambda _: "")
        elif not self._checker.translates(pair) or self._remembered(pair):
            split = segments.Segments([pair.source], next)
        else:
            language = self.model.network.template.direction_of(pair).source_lang
            split = segments.split(pair.source.strip(), language, self.model.long_source)
        for piece in split.pieces:
            self._generator.check([piece], first_line=line)
        return Task(pair, line, split, n_best)

    def submit(self, tasks: Sequence[Task], most: int | None = None) -> None:
        """Queues the tasks' pieces, or only the next `most` of each."""
        new = {}
        for task in tasks:
            if not task.split.pieces:
                self._join(task)
            for place, text in enumerate(task.split.pieces[task.sent :][:most], task.sent):
                task.sent += 1
                piece = _Piece(task, place, task.pair._replace(source=text))
                if found := self._remembered(piece.pair):
                    self._keep(piece, found)
                else:
                    new[self._checker.request(piece.pair, task.line, task.n_best)] = piece
        self._pieces |= new
        self._generator.engine.submit(longest_first(new))

    @property
    def pending(self) -> int:
        """How many pieces are being translated, with the tasks that `step` has yet to return."""
        return len(self._pieces) + len(self._finished)

    @property
    def width(self) -> int:
        """How many pieces a step works on."""
        return self._generator.engine.width

    def step(self, *, retry: bool = True) -> list[Task]:
        """Runs each search once, and returns the tasks that are finished. Without `retry`, second searches wait."""
        if retry and self._retries:
            self._stricter.engine.submit(self._retries, ahead=True)
            self._retries = []
        for generator in self._generators():
            for result in generator.engine.step():
                if piece := self._pieces.pop(result.request, None):
                    try:
                        self._receive(piece, generator.read(result))
                    except Exception as error:
                        self.cancel({piece.task})
                        piece.task.error = error
                        self._finished.append(piece.task)
        finished, self._finished = self._finished, []
        return finished

    def cancel(self, tasks: Collection[Task]) -> None:
        """Drops the tasks, and frees their rows."""
        dropped = [request for request, piece in self._pieces.items() if piece.task in tasks]
        for generator in self._generators():
            generator.engine.cancel(dropped)
        for request in dropped:
            del self._pieces[request]
        self._retries = [request for request in self._retries if request in self._pieces]
        self._finished = [task for task in self._finished if task not in tasks]

    def warm_up(self) -> None:
        """Compiles the searches now, so that the first sources do not wait for that."""
        self._stricter.engine.warm_up(Constraints(banned=[[0, 0]]))
        if self._stricter is not self._generator:
            self._generator.engine.warm_up()

    def _remembered(self, pair: Pair) -> Checked | None:
        return self._checker.remembered(pair) if self._reuse else None

    def _receive(self, piece: _Piece, draft: Translation) -> None:
        if piece.draft:
            draft = self._checker.best(piece.pair, draft, piece.draft)
        elif any(self._checker.faults(piece.pair, draft)):
            self._retries.append(self._checker.stricter_request(piece.pair, piece.task.line, draft))
            self._pieces[self._retries[-1]] = piece._replace(draft=draft)
            return
        self._keep(piece, self._checker.finished(piece.pair, draft))

    def _keep(self, piece: _Piece, checked: Checked) -> None:
        piece.task.parts[piece.place] = checked
        if len(piece.task.parts) == len(piece.task.split.pieces):
            self._join(piece.task)

    def _join(self, task: Task) -> None:
        parts, glossary = [task.parts[place] for place in sorted(task.parts)], self._checker.glossary(task.pair)
        text, *others = (
            task.split.join(dict(enumerate(part.alternatives, 1)).get(rank, part.text) for part in parts)
            for rank in range(task.n_best)
        )
        terms = glossary.find(task.pair.source)
        missed = glossary.missed(terms, text)
        problems = frozenset([Problem.MISSED_TERMS] if missed else []).union(*(part.problems for part in parts))
        from_memory = bool(parts) and all(part.from_memory for part in parts)
        task.result = Checked(text, problems, terms, missed, from_memory, [each for each in others if each != text])
        self._finished.append(task)

    def _generators(self) -> list[Generator]:
        """Those that have been made."""
        return list(dict.fromkeys([self._generator, vars(self).get("_stricter", self._generator)]))

    @functools.cached_property
    def _stricter(self) -> Generator:
        """Greedy search cannot weigh where a phrase fits best, so it hands over to beam search."""
        config = self._generator.config
        if config.decoding != "greedy":
            return self._generator
        return Generator(self.model, dataclasses.replace(config, decoding="beam"))
