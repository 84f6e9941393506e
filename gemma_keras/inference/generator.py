"""From source texts to translations: prompts for the engine, and its outputs as text."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from gemma_keras.config import DecodeConfig
from gemma_keras.corpus.context import printable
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
    """An output as text. `log_prob` is that of its tokens. `alternatives` are other outputs, for `n_best`."""

    text: str
    cut_off: bool = False
    prompt_tokens: int = 0
    log_prob: float = 0.0
    alternatives: tuple["Translation", ...] = ()


def one_line(text: str) -> str:
    """The text as a line of a file, with a space for anything that some reader takes for a line's end."""
    return " ".join(filter(None, text.splitlines()))


def longest_first(requests: Iterable[Request]) -> list[Request]:
    """Sorts by length, so that a batch holds prompts of similar length and the last batch is quick."""
    return sorted(requests, key=lambda request: -len(request.prompt))


class Generator:
    """Makes a `request` for its `engine` from each source, and `read`s the results as text."""

    def __init__(
        self,
        model: LoadedModel,
        config: DecodeConfig,
        *,
        stops: Collection[int] | None = None,
        beside: Engine | None = None,
    ) -> None:
        if config.decode_int8 and model.network.decoder.kernels.accelerated:
            raise UserError("--decode_int8 is for a CPU. Leave it out on a GPU or a TPU.")
        self.model, self.config = model, model.with_own_search(config)
        self.encoder = model.network.encoder
        # The end of a line is the only end that an untuned model knows.
        self.one_line = not model.tuned and not any("\n" in target for _, target, *_ in model.examples)
        self._shown: dict[Direction, list[int]] = {}
        self._guard = Constraints(
            repetition_penalty=config.repetition_penalty, no_repeat_ngram_size=config.no_repeat_ngram_size
        )
        search = SEARCHES[self.config.decoding or "greedy"](config)
        self.engine = Engine(
            model.network.decoder,
            model.weights(),
            search,
            stops=self.stops if stops is None else stops,
            rows=config.decode_batch_size,
            seed=config.seed,
            int8=config.decode_int8,
            beside=beside,
        )

    def continuations(self, prompts: Sequence[str], max_length: int) -> list[str]:
        """What follows each whole prompt, in which special tokens can be spelt out."""
        requests = []
        for line, prompt in enumerate(map(self.encoder.whole_prompt, prompts), 1):
            if not 0 < len(prompt) < max_length:
                raise UserError(f"Prompt {line} has {len(prompt):,} tokens, which leaves no room. Raise max_length.")
            cap = min(max_length - len(prompt), self.config.max_new_tokens or max_length)
            requests.append(Request(prompt=prompt, cap=cap, line=line, constraints=self._guard))
        texts = []
        for result in self.run(requests):
            written = (each.tokens if each.cut_off else each.tokens[:-1] for each in result.outputs)
            own = list(map(self.encoder.vocabulary.decode, written))
            texts.append(own[self.engine.search.best(own)])
        return texts

    def run(self, requests: Sequence[Request]) -> list[Result]:
        """Each request's result, in order."""
        results: dict[Request, Result] = {}
        self.engine.submit(longest_first(requests))
        try:
            while self.engine.pending:
                results.update((result.request, result) for result in self.engine.step())
        finally:
            self.engine.cancel(requests)
        return [results[request] for request in requests]

    def request(self, pair: Pair, line: int = 1, n_best: int = 1) -> Request:
        """The request for a pair's source, with the prefix that it would be trained with."""
        template = self.encoder.template.for_pair(pair)
        # As in the readers, white space around a segment is layout, and around a whole prompt it is text.
        is_whole = pair.whole_prompt or not (template.prefix or template.translates)
        source = pair.source if is_whole else pair.source.strip()
        prompt, empty, *others = self.encoder.prompt_lists([source, "", "a", "b"], template)
        examples, start = self._examples(template.direction), int(template.bos)
        cap = max(3 * (len(prompt) - len(empty)) + 32, 0 if self.translates(pair) else self.model.max_seq_len)
        shared = _common_length([prompt[:-1], *others])
        return Request(
            prompt=[*prompt[:start], *examples, *prompt[start:]],
            cap=self.config.max_new_tokens or cap,
            line=line,
            constraints=self._guard,
            shared=shared + len(examples),
            n_best=n_best,
        )

    def translates(self, pair: Pair) -> bool:
        return self.encoder.template.translates and not pair.whole_prompt

    def read(self, result: Result) -> Translation:
        request = result.request
        found = [
            Translation(self._text(output), output.cut_off, len(request.prompt), output.log_prob)
            for output in result.outputs
        ]
        best = found[self.engine.search.best([each.text for each in found])]
        others: dict[str, Translation] = {}
        for each in found:
            if each.text != best.text:
                others.setdefault(each.text, each)
        return best._replace(alternatives=tuple(others.values())[: request.n_best - 1])

    def check(self, source: str, place: str) -> None:
        """Refuses a source that is too long to translate whole."""
        limit = max(LONGEST_SOURCE, self.model.max_seq_len)
        # A token covers at least a byte, so most lines need not be tokenised for this.
        if 4 * len(source) > limit and (tokens := len(self.encoder.vocabulary.encode(source))) > limit:
            raise UserError(
                f'{place} is too long: "{printable(source, 60)}" has {tokens:,} tokens, and the limit is {limit:,}. '
                "Split it into sentences or paragraphs."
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
        """The tokens of a direction's examples. Each ends in a way that an untuned model will copy and stop at."""
        if direction not in self._shown:
            encode, template = self.encoder.vocabulary.encode, self.encoder.template.toward(direction)
            ending = encode("\n\n") if self.one_line and not template.opening else [self.encoder.stop, *encode("\n")]
            self._shown[direction] = []
            for pair in (Pair(*example) for example in self.model.examples):  # type: ignore[arg-type]
                if not template.other_directions or self.encoder.template.direction_of(pair) == direction:
                    [prompt] = self.encoder.prompt_lists([pair.source], template)
                    self._shown[direction] += [*prompt[int(template.bos) :], *encode(pair.target), *ending]
        return self._shown[direction]


def _common_length(rows: list[list[int]]) -> int:
    return len(list(itertools.takewhile(lambda ids: len(set(ids)) == 1, zip(*rows, strict=False))))
