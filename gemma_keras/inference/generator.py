"""From source texts to translations, in order: prompts, batches, and the choice of search."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from gemma_keras.config import DecodeConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.template import turn_markers
from gemma_keras.errors import UserError
from gemma_keras.inference import beam, cache, mbr, sampling
from gemma_keras.model.loaded import LoadedModel

LONGEST_SOURCE = 4096


class Translation(NamedTuple):
    text: str
    cut_off: bool = False
    prompt_tokens: int = 0
    new_tokens: int = 0


def one_line(text: str) -> str:
    """The text as a line of a file, with a space for anything that some reader takes for a line's end."""
    return " ".join(filter(None, text.splitlines()))


class Generator:
    """Translates with a model's weights as they are now. `on_step` is called before each step, and may raise."""

    def __init__(self, model: LoadedModel, config: DecodeConfig, on_step: Callable[[], None] = lambda: None) -> None:
        self.decoder, self.encoder = model.network.decoder, model.network.encoder
        self.config, self.on_step, self.examples, self.longest_output = (
            config,
            on_step,
            model.examples,
            model.max_seq_len,
        )
        # The end of a line is the only end that an untuned model knows.
        self.one_line = not model.tuned and not any("\n" in target for _, target in model.examples)
        self._prefix = functools.lru_cache(1)(functools.partial(cache.Prefix.compute, self.decoder, model.weights()))

    def translate(
        self,
        sources: Sequence[str | Pair],
        *,
        first_line: int = 1,
        on_done: Callable[[int], object] = lambda _: None,
    ) -> list[Translation]:
        """A translation for each source; a blank source gets a blank one. `on_done` hears how many more are done.

        A pair's source gets the prefix that it would be trained with.
        """
        pairs = [source if isinstance(source, Pair) else Pair(source, "") for source in sources]
        self.check([pair.source for pair in pairs], first_line=first_line)
        results = [Translation("")] * len(sources)
        lines = [line for line, pair in enumerate(pairs) if pair.source.strip()]
        on_done(len(sources) - len(lines))
        if not lines:
            return results
        prefixes = [self.encoder.template.prefix_for(pairs[line]) for line in lines]
        # As in the readers, white space around a segment is layout, and around a whole prompt it is text.
        texts = [
            pairs[line].source.strip() if prefix and not pairs[line].whole_prompt else pairs[line].source
            for line, prefix in zip(lines, prefixes, strict=True)
        ]
        empty, *encoded = self.encoder.prompt_lists(["", *texts], [prefixes[0], *prefixes])
        prompts = [[prompt[0], *self._context, *prompt[1:]] for prompt in encoded]
        shared = _common_start([empty[:-1], *(prompt[:-1] for prompt in encoded)]) or empty[:1]
        shared = [shared[0], *self._context, *shared[1:]][: min(map(len, prompts)) - 1]
        caps = [self._cap(len(prompt) - len(empty), pairs[line]) for prompt, line in zip(encoded, lines, strict=True)]
        for batch in self._batches(
            [len(prompt) - len(shared) + cap for prompt, cap in zip(prompts, caps, strict=True)]
        ):
            rows = cache.DecodeBatch(self._prefix(tuple(shared)), [prompts[index] for index in batch])
            limits = sampling.Limits(stops=self._stops, lengths=[caps[index] for index in batch], on_step=self.on_step)
            outputs = self._search(rows, limits, [first_line + lines[index] for index in batch])
            for index, output in zip(batch, outputs, strict=True):
                text = self._text(output)
                results[lines[index]] = Translation(text, output.cut_off, len(encoded[index]), len(output.tokens))
            on_done(len(batch))
        return results

    def check(self, sources: Sequence[str], *, first_line: int = 1) -> None:
        """Refuses a source that is too long to translate whole."""
        limit = max(LONGEST_SOURCE, self.longest_output)
        for line, source in enumerate(sources, first_line):
            # A token covers at least a byte, so most lines need not be tokenised for this.
            if 4 * len(source) > limit:
                tokens = len(self.encoder.vocabulary.tokenizer.tokenize([source])[0])
                if tokens > limit:
                    raise UserError(
                        f"Line {line} is too long: it has {tokens:,} tokens, and the limit is {limit:,}. "
                        "Split it into sentences or paragraphs."
                    )

    def _search(self, rows: cache.DecodeBatch, limits: sampling.Limits, lines: list[int]) -> list[sampling.Output]:
        config = self.config
        if config.decoding == "greedy":
            return sampling.greedy(rows, limits)
        if config.decoding == "beam":
            return beam.search(rows, limits, size=config.beam_size, length_penalty=config.length_penalty)
        temperature = config.temperature or (0.6 if config.decoding == "mbr" else 1.0)
        sampler = sampling.Sampler(temperature=temperature, top_k=config.top_k, top_p=config.top_p)
        if config.decoding == "sample":
            randoms = [[np.random.default_rng([config.seed, line])] for line in lines]
            return [group[0] for group in sampling.sample(rows, limits, sampler, randoms)]
        drawn = range(1, config.mbr_samples)
        with_greedy = [[None, *(np.random.default_rng([config.seed, line, n]) for n in drawn)] for line in lines]
        groups = sampling.sample(rows, limits, sampler, with_greedy)
        return [group[mbr.choose([self._text(output) for output in group])] for group in groups]

    def _batches(self, sizes: list[int]) -> Iterator[list[int]]:
        """Indices, the largest first, in batches whose cache fits even if every row runs to its cap."""
        copies = {"beam": self.config.beam_size, "mbr": self.config.mbr_samples}.get(self.config.decoding, 1)
        memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 16 << 30) // 8
        room = memory * self.decoder.placement.size(self.decoder.placement.data) // cache.bytes_a_token(self.decoder)
        order = sorted(range(len(sizes)), key=lambda index: -sizes[index])
        while order:
            rows = min(self.config.decode_batch_size, max(room // sizes[order[0]], 1))
            count = max((1 << (rows.bit_length() - 1)) // copies, 1)
            yield order[:count]
            order = order[count:]

    def _cap(self, source_tokens: int, pair: Pair) -> int:
        translating = self.encoder.template.names_language and not pair.whole_prompt
        return self.config.max_new_tokens or max(3 * source_tokens + 32, 0 if translating else self.longest_output)

    def _text(self, output: sampling.Output) -> str:
        text = self.encoder.vocabulary.decode(output.tokens)
        return (text.partition("\n")[0] if self.one_line else text).strip()

    @functools.cached_property
    def _stops(self) -> frozenset[int]:
        vocabulary = self.encoder.vocabulary
        stops = {self.encoder.stop, vocabulary.eos}
        if markers := turn_markers(vocabulary):
            stops.add(vocabulary.special[markers[1]])
        return frozenset(stops | vocabulary.line_breaks if self.one_line else stops)

    @functools.cached_property
    def _context(self) -> list[int]:
        """The examples as they were trained on, each ended in a way that an untuned model will copy."""
        tokenize, stop = self.encoder.vocabulary.tokenizer.tokenize, self.encoder.stop
        plain_lines = self.one_line and self.encoder.template.style == "plain"
        ending = tokenize(["\n\n"])[0] if plain_lines else [stop, *tokenize(["\n"])[0]]
        prompts = self.encoder.prompt_lists([source for source, _ in self.examples])
        shown = zip(prompts, (tokenize([target])[0] for _, target in self.examples), strict=True)
        return [token for prompt, target in shown for token in (*prompt[1:], *target, *ending)]


def _common_start(rows: list[list[int]]) -> list[int]:
    columns = itertools.takewhile(lambda ids: len(set(ids)) == 1, zip(*rows, strict=False))
    return [ids[0] for ids in columns]
