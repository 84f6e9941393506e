"""The one path from a segment to a checked translation, for the commands, the server and Python.

A source is cut into pieces, and each is translated with its matches and terms in its prompt. Most come out right. One
that does not is searched for again under constraints, and whatever is still wrong then is reported.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Literal, NamedTuple

from gemma_keras.config import DecodeConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.documents import messages
from gemma_keras.errors import UserError
from gemma_keras.inference.checking import Checker
from gemma_keras.inference.engine import Engine
from gemma_keras.inference.generator import LONGEST_SOURCE, Generator, Translation, longest_first
from gemma_keras.inference.mending import Mender, Searches
from gemma_keras.inference.requests import Constraints, Request
from gemma_keras.inference.tasks import Source, Task, as_pair, confidence_of, ranked
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.text import fragments, icu, segments
from gemma_keras.text.languages import Direction
from gemma_keras.text.memory import Match, most_like
from gemma_keras.text.segment import Checked, Problem, Segment


class _Piece(NamedTuple):
    task: Task
    place: int


@dataclasses.dataclass(eq=False)
class _Attempt:
    """The search for a piece, which all pieces with the same `key` wait for."""

    key: Hashable
    pair: Pair
    searches: Searches
    waiting: list[_Piece] = dataclasses.field(default_factory=list)


class Pipeline:
    """Translates with a model's weights as they are now.

    `translate` does it all. To add to a running batch, `submit` what `prepare` gives, and call `step` while any is
    `pending`.

    Args:
        reuse: whether an exact match from the memory is returned as it is.
        bounded: whether a long sentence is cut, so that no search holds up the others. That can cost some quality.
        on_step: is called before each step, and may raise.
    """

    def __init__(
        self,
        model: LoadedModel,
        config: DecodeConfig,
        *,
        reuse: bool = True,
        bounded: bool = False,
        on_step: Callable[[], None] = lambda: None,
    ) -> None:
        self.model, self._reuse, self._on_step = model, reuse, on_step
        self._generator = Generator(model, config)
        self.config = self._generator.config
        self._checker = Checker(self._generator, bounded=bounded)
        self._attempts: dict[Request, _Attempt] = {}
        self._by_key: dict[Hashable, _Attempt] = {}
        self._retries: list[Request] = []
        self._finished: list[Task] = []

    def translate(
        self,
        sources: Sequence[Source],
        lines: Iterable[int] | None = None,
        *,
        on_done: Callable[[int], object] = lambda _: None,
    ) -> list[Checked]:
        """A translation for each source. A blank source gets a blank one.

        Args:
            lines: each source's number, which fixes what is sampled for it. Default: 1, 2, 3 and so on.
            on_done: hears how many more are done.
        """
        tasks = list(map(self.prepare, sources, itertools.count(1) if lines is None else lines))
        try:
            self.submit(tasks)
            while self.pending:
                # Second searches wait for each other, since a step costs little more with many than with one.
                finished = self.step(retry=not self._generator.engine.pending)
                if errors := [task.error for task in finished if task.error]:
                    raise errors[0]
                on_done(len(finished))
        finally:
            self.cancel(set(tasks))
        return [task.result for task in tasks if task.result]

    def check(self, segment: Segment) -> None:
        """Refuses a segment with a piece that is too long to translate, and names its place."""
        if 4 * len(segment.text) > LONGEST_SOURCE:
            self.prepare(segment)

    def prepare(self, source: Source, line: int = 1, *, n_best: int = 1, segment: Segment | None = None) -> Task:
        """Cuts a source into pieces, and checks their lengths. Any but a pair is in the model's first direction.

        `segment` is what a pair was made from.
        """
        pair, message = as_pair(source, self.model.directions[0]), None
        segment = source if isinstance(source, Segment) else segment or Segment(pair.source)
        original, numbers = segment.original, segment.numbers
        if original and self._remembered(pair._replace(source=original)):
            whole = segments.Pieces([original], next)
            return Task(pair._replace(source=original), line, whole, n_best, is_verbatim=True)
        if not pair.source.strip():
            split = segments.Pieces([], lambda _: "")
        elif not self._checker.translates(pair) or self._remembered(pair):
            split = segments.Pieces([pair.source], next)
        else:
            text, direction = pair.source.strip(), self._direction(pair)
            if not (original or numbers) and icu.find(text):
                exchange = messages.Exchange(messages.Message(text), direction)
                if exchange.segments:
                    message, text, numbers = exchange, exchange.segments[0].text, exchange.segments[0].numbers
            split = segments.split(text, direction.source_lang, self.model.long_source)
        for piece in split.pieces:
            self._generator.check(piece, pair.origin or f"Line {line}")
        earlier = self._in_pieces(segment.match, pair) if segment.match else []
        task = Task(pair, line, split, n_best, earlier, message, numbers)
        if self._checker.translates(pair):
            fits = functools.cache(functools.partial(self._can_be_a_piece, pair))
            task.split = fragments.within(split, fits)
            task.fragments = frozenset(task.split.pieces) - frozenset(split.pieces)
        return task

    def check_size(self, task: Task) -> None:
        """Refuses a prompt that is longer than `warm_up` allows for. Unlike a text to translate, it cannot be cut."""
        if not (self._checker.translates(task.pair) or self._can_be_a_piece(task.pair, task.pair.source)):
            raise UserError(f"The text is longer than this model's limit of {self._checker.most_tokens:,} tokens.")

    def submit(self, tasks: Sequence[Task], most: int | None = None) -> list[Request]:
        """Queues the tasks' pieces, or only the next `most` of each, and returns the searches that this starts.

        Pieces with the same prompt share a search.
        """
        new = []
        for task in tasks:
            if not task.split.pieces:
                self._join(task)
            for place, text in enumerate(task.split.pieces[task.sent : most and task.sent + most], task.sent):
                task.sent += 1
                piece, pair = _Piece(task, place), task.pair._replace(source=text)
                if found := self._remembered(pair):
                    self._keep(piece, found)
                    continue
                match = most_like(text, task.earlier)
                request = self._checker.request(pair, task.line, match, task.n_best)
                key = self._key(pair, request), task.numbers
                if key not in self._by_key:
                    mender = Mender(self._generator, self._checker, task.line, match, task.numbers)
                    searches = mender.searches(pair, request)
                    self._attempts[request] = self._by_key[key] = _Attempt(key, pair, searches)
                    new.append(next(searches))
                self._by_key[key].waiting.append(piece)
        self._generator.engine.submit(longest_first(new))
        return new

    @property
    def pending(self) -> int:
        """How many searches are under way, with the tasks that `step` has yet to return."""
        return len(self._attempts) + len(self._finished)

    @property
    def engine(self) -> Engine:
        """That of the first searches."""
        return self._generator.engine

    def step(self, *, retry: bool = True) -> list[Task]:
        """Runs each search once, and returns the tasks that are finished. Without `retry`, second searches wait."""
        self._on_step()
        if retry and self._retries:
            self._stricter.engine.submit(self._retries, ahead=True)
            self._retries = []
        for generator in self._generators():
            for result in generator.engine.step():
                if attempt := self._attempts.pop(result.request, None):
                    try:
                        self._receive(attempt, generator.read(result))
                    except Exception as error:
                        self._fail(attempt, error)
        finished, self._finished = self._finished, []
        return finished

    def cancel(self, tasks: Collection[Task]) -> None:
        """Drops the tasks, and frees the rows that no other task waits for."""
        for attempt in self._attempts.values():
            attempt.waiting = [piece for piece in attempt.waiting if piece.task not in tasks]
        dropped = [request for request, attempt in self._attempts.items() if not attempt.waiting]
        for generator in self._generators():
            generator.engine.cancel(dropped)
        for request in dropped:
            del self._by_key[self._attempts.pop(request).key]
        self._retries = [request for request in self._retries if request in self._attempts]
        self._finished = [task for task in self._finished if task not in tasks]

    def warm_up(self) -> None:
        """Compiles the searches and indexes the memory now, so that no source of a `bounded` pipeline waits."""
        pairs = [as_pair("", direction) for direction in self.model.directions]
        for pair in pairs:
            self._checker.request(pair, 1, None, 1)
        longest = max(map(self._checker.longest_request, pairs), key=lambda request: len(request.prompt))
        self._stricter.engine.warm_up(Constraints(banned=[[0, 0]]), longest)
        if self._stricter is not self._generator:
            guard = self._generator.request(pairs[0]).constraints
            self._generator.engine.warm_up(guard, longest)

    def identity(self) -> str:
        """All that decides a translation, beside its source and the weights. The size of the batch does not."""
        model, config, search = self.model, self.config, self._generator.engine.search
        searching = search, config.seed if search.random else None, config.beam_size, config.length_penalty
        limits = config.max_new_tokens, config.repetition_penalty, config.no_repeat_ngram_size
        prompting = model.network.template, model.tuned, model.examples, model.max_seq_len, model.long_source
        known = [
            (direction, list(model.resources.memory(direction).entries()), model.resources.glossary(direction).targets)
            for direction in model.directions
        ]
        arithmetic = model.network.decoder.dtype, config.decode_int8
        return repr((searching, limits, prompting, known, arithmetic, model.unsure_under))

    def _key(self, pair: Pair, request: Request) -> Hashable:
        """Equal for pieces that would get the same translation."""
        line = request.line if self._generator.engine.search.random else None
        return pair.source, self._direction(pair), pair.whole_prompt, tuple(request.prompt), request.n_best, line

    def _direction(self, pair: Pair) -> Direction:
        return self.model.network.template.direction_of(pair)

    def _in_pieces(self, match: tuple[str, str], pair: Pair) -> list[Match]:
        source, target = map(str.strip, match)
        if not (source and target):
            return []
        return [
            Match(*each) for each in segments.aligned(source, target, self._direction(pair), self.model.long_source)
        ]

    def _remembered(self, pair: Pair) -> Checked | None:
        return self._checker.remembered(pair) if self._reuse else None

    def _can_be_a_piece(self, pair: Pair, text: str) -> bool:
        return self._checker.is_small(text) or self._remembered(pair._replace(source=text)) is not None

    def _receive(self, attempt: _Attempt, draft: Translation) -> None:
        try:
            retry = attempt.searches.send(draft)
        except StopIteration as end:
            self._finish(attempt, end.value)
        else:
            self._attempts[retry] = attempt
            self._retries.append(retry)

    def _finish(self, attempt: _Attempt, draft: Translation) -> None:
        confidence = confidence_of([draft])
        checked = self._checker.finished(attempt.pair, draft)
        checked = checked._replace(confidence=confidence, unsure=confidence < self.model.unsure_under)
        del self._by_key[attempt.key]
        for piece in attempt.waiting:
            piece.task.outputs.append(draft)
            if attempt.pair.source in piece.task.fragments:
                self._keep(piece, checked._replace(problems=list({*checked.problems, Problem.TOO_LONG})))
            else:
                self._keep(piece, checked)

    def _fail(self, attempt: _Attempt, error: Exception) -> None:
        self._by_key.pop(attempt.key, None)
        tasks = dict.fromkeys(piece.task for piece in attempt.waiting if not piece.task.result)
        self.cancel(tasks)
        for task in tasks:
            task.error = error
            self._finished.append(task)

    def _keep(self, piece: _Piece, checked: Checked) -> None:
        piece.task.parts[piece.place] = checked
        if len(piece.task.parts) == len(piece.task.split.pieces):
            self._join(piece.task)

    def _join(self, task: Task) -> None:
        pair, parts = task.pair, [task.parts[place] for place in sorted(task.parts)]
        text, *others = (task.split.join(ranked(part, rank) for part in parts) for rank in range(task.n_best))
        made_by: Literal["memory", "model"] = "memory" if parts and not task.outputs else "model"
        glossary = self._checker.glossary(pair)
        terms = glossary.find(pair.source)
        missed = glossary.missed(terms, text)
        problems = {problem for part in parts for problem in part.problems}
        if missed:
            problems.add(Problem.MISSED_TERMS)
        if task.message:
            best, *rest = (task.message.finished([Checked(each, made_by)]) for each in (text, *others))
            text, others = best.text, [each.text for each in rest]
            problems.update(best.problems)
        confidence = confidence_of(task.outputs)
        task.result = Checked(
            text=text,
            made_by=made_by,
            confidence=confidence,
            problems=[problem for problem in Problem if problem in problems],
            segment=Segment(pair.source, pair.context, pair.origin),
            terms=terms,
            missed=missed,
            alternatives=[each for each in others if each != text],
            unsure=confidence < self.model.unsure_under,
            is_verbatim=task.is_verbatim,
        )
        self._finished.append(task)

    def _generators(self) -> list[Generator]:
        """The first generator, and the stricter one if it has been made."""
        return list(dict.fromkeys([self._generator, vars(self).get("_stricter", self._generator)]))

    @functools.cached_property
    def _stricter(self) -> Generator:
        """Greedy search cannot weigh where a phrase fits best, so it hands over to beam search."""
        if self.config.decoding != "greedy":
            return self._generator
        return Generator(self.model, dataclasses.replace(self.config, decoding="beam"), beside=self._generator.engine)
