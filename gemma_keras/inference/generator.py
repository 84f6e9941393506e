"""From source texts to translations: prompts for the engine, and its outputs as text."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from gemma_keras.config import DecodeConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.template import turn_markers
from gemma_keras.errors import UserError
from gemma_keras.inference.engine import Engine
from gemma_keras.inference.requests import Constraints, Output, Request, Result
from gemma_keras.inference.searches import SEARCHES
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.text.languages import Direction

LONGEST_SOURCE = 4096


class Translation(NamedTuple):
    """`met` says whether the text holds every required phrase. `alternatives` are other texts, for `n_best`."""

    text: str
    cut_off: bool = False
    prompt_tokens: int = 0
    new_tokens: int = 0
    met: bool = True
    alternatives: tuple[str, ...] = ()


def one_line(text: str) -> str:
    """The text as a line of a file, with a space for anything that some reader takes for a line's end."""
    return " ".join(filter(None, text.splitlines()))


def longest_first(requests: Iterable[Request]) -> list[Request]:
    """In this order, neighbours have as much to attend to, and the batch ends with quick ones."""
    return sorted(requests, key=lambda request: -len(request.prompt))


class Generator:
    """Translates with a model's weights as they are now. `on_step` is called before each step, and may raise.

    `translate` does it all. To add to a running batch, hand `request`s to `engine`, and `read` its results.
    """

    def __init__(
        self,
        model: LoadedModel,
        config: DecodeConfig,
        on_step: Callable[[], None] = lambda: None,
        *,
        stops: Collection[int] | None = None,
    ) -> None:
        self.model, self.config, self.on_step = model, model.with_own_search(config), on_step
        self.encoder = model.network.encoder
        # The end of a line is the only end that an untuned model knows.
        self.one_line = not model.tuned and not any("\n" in example[1] for example in model.examples)
        self._shown: dict[Direction, list[int]] = {}
        search = SEARCHES[self.config.decoding or "greedy"](config)
        self.engine = Engine(
            model.network.decoder,
            model.weights(),
            search,
            stops=self.stops if stops is None else stops,
            rows=config.decode_batch_size,
            seed=config.seed,
        )

    def translate(
        self,
        sources: Sequence[str | Pair],
        *,
        constraints: Sequence[Constraints] | None = None,
        n_best: int = 1,
        first_line: int = 1,
        on_done: Callable[[int], object] = lambda _: None,
    ) -> list[Translation]:
        """A translation for each source; a blank source gets a blank one. `on_done` hears how many more are done."""
        pairs = [source if isinstance(source, Pair) else Pair(source, "") for source in sources]
        self.check([pair.source for pair in pairs], first_line=first_line)
        requests = {
            index: self.request(pair, first_line + index, constraints[index] if constraints else None, n_best)
            for index, pair in enumerate(pairs)
            if pair.source.strip()
        }
        on_done(len(pairs) - len(requests))
        results = self._run(list(requests.values()), on_done)
        return [self.read(results[requests[at]]) if at in requests else Translation("") for at in range(len(pairs))]

    def continuations(self, prompts: Sequence[str], max_length: int) -> list[str]:
        """What follows each whole prompt, in which special tokens can be spelt out."""
        requests = []
        for line, prompt in enumerate(map(self.encoder.whole_prompt, prompts), 1):
            if not 0 < len(prompt) < max_length:
                raise UserError(f"Prompt {line} has {len(prompt):,} tokens, which leaves no room. Raise max_length.")
            cap = min(max_length - len(prompt), self.config.max_new_tokens or max_length)
            requests.append(Request(prompt=prompt, cap=cap, line=line, constraints=self._guarded(Constraints())))
        results, texts = self._run(requests), []
        for outputs in (results[request].outputs for request in requests):
            own = [self.encoder.vocabulary.decode(each.tokens[: None if each.cut_off else -1]) for each in outputs]
            texts.append(own[self.engine.search.best(own)])
        return texts

    def _run(self, requests: list[Request], on_done: Callable[[int], object] = lambda _: None) -> dict[Request, Result]:
        results: dict[Request, Result] = {}
        self.engine.submit(longest_first(requests))
        try:
            while self.engine.pending:
                self.on_step()
                finished = self.engine.step()
                results.update((result.request, result) for result in finished)
                on_done(len(finished))
        finally:
            self.engine.cancel(requests)
        return results

    def request(self, pair: Pair, line: int = 1, constraints: Constraints | None = None, n_best: int = 1) -> Request:
        """The request for a pair's source, with the prefix that it would be trained with.

        The settings' guard against loops applies where the `constraints` have none of their own.
        """
        template = self.encoder.template.for_pair(pair)
        # As in the readers, white space around a segment is layout, and around a whole prompt it is text.
        source = pair.source.strip() if template.prefix and not pair.whole_prompt else pair.source
        prompt, empty, *others = self.encoder.prompt_lists([source, "", "a", "b"], template)
        examples, start = self._examples(template.direction), int(template.bos)
        translating = self.encoder.template.names_language and not pair.whole_prompt
        cap = max(3 * (len(prompt) - len(empty)) + 32, 0 if translating else self.model.max_seq_len)
        shared = _common_length([prompt[:-1], *others])
        return Request(
            prompt=[*prompt[:start], *examples, *prompt[start:]],
            cap=self.config.max_new_tokens or cap,
            line=line,
            constraints=self._guarded(constraints or Constraints()),
            shared=shared + len(examples),
            n_best=n_best,
        )

    def read(self, result: Result) -> Translation:
        texts = [self._text(output) for output in result.outputs]
        best = self.engine.search.best(texts)
        output, request = result.outputs[best], result.request
        others = tuple(text for text in dict.fromkeys(texts) if text != texts[best])[: request.n_best - 1]
        return Translation(texts[best], output.cut_off, len(request.prompt), len(output.tokens), output.met, others)

    def check(self, sources: Sequence[str], *, first_line: int = 1) -> None:
        """Refuses a source that is too long to translate whole."""
        limit = max(LONGEST_SOURCE, self.model.max_seq_len)
        for line, source in enumerate(sources, first_line):
            # A token covers at least a byte, so most lines need not be tokenised for this.
            if 4 * len(source) > limit and (tokens := len(self.encoder.vocabulary.encode(source))) > limit:
                raise UserError(
                    f"Line {line} is too long: it has {tokens:,} tokens, and the limit is {limit:,}. "
                    "Split it into sentences or paragraphs."
                )

    def _guarded(self, constraints: Constraints) -> Constraints:
        penalty = constraints.repetition_penalty
        return dataclasses.replace(
            constraints,
            repetition_penalty=self.config.repetition_penalty if penalty == 1 else penalty,
            no_repeat_ngram_size=constraints.no_repeat_ngram_size or self.config.no_repeat_ngram_size,
        )

    def _text(self, output: Output) -> str:
        text = self.encoder.vocabulary.decode(output.tokens)
        return (text.partition("\n")[0] if self.one_line else text).strip()

    @property
    def stops(self) -> set[int]:
        """The tokens that end a text."""
        vocabulary = self.encoder.vocabulary
        stops = {self.encoder.stop, vocabulary.eos}
        if markers := turn_markers(vocabulary):
            stops.add(vocabulary.special[markers[1]])
        return stops | vocabulary.line_breaks if self.one_line else stops

    def _examples(self, direction: Direction) -> list[int]:
        """A direction's examples as they were trained on, each ended in a way that an untuned model will copy."""
        if direction not in self._shown:
            encode, template = self.encoder.vocabulary.encode, self.encoder.template.toward(direction)
            ending = encode("\n\n") if self.one_line and not template.opening else [self.encoder.stop, *encode("\n")]
            self._shown[direction] = []
            for pair in (Pair(*example) for example in self.model.examples):  # type: ignore[arg-type]
                if not template.other_directions or self.encoder.template.direction_of(pair) == direction:
                    [prompt] = self.encoder.prompt_lists([pair.source], template)
                    self._shown[direction] += [*prompt[template.bos :], *encode(pair.target), *ending]
        return self._shown[direction]


def _common_length(rows: list[list[int]]) -> int:
    return len(list(itertools.takewhile(lambda ids: len(set(ids)) == 1, zip(*rows, strict=False))))
