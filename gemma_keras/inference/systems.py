"""Running a model over test pairs: its translations and its loss."""

import dataclasses
import logging
from collections.abc import Callable, Sequence

import jax
import numpy as np
from tqdm import tqdm

from gemma_keras.config import DecodeConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.pipeline import PackedRows
from gemma_keras.data.preprocessor import DEFAULT_LENGTH
from gemma_keras.data.tokens import Tokens, tokenise
from gemma_keras.evaluation.comparison import System
from gemma_keras.inference.cache import bucket
from gemma_keras.inference.generator import Generator, one_line
from gemma_keras.model.decoder import Weights
from gemma_keras.model.head import Head
from gemma_keras.model.network import Network

logger = logging.getLogger(__name__)
_TOKENS_A_DEVICE = 1024
_head = jax.jit(Head.__call__, static_argnums=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Subject:
    """A network with one set of weights, and how it is to be prompted.

    Attributes:
        tuned: whether it has learnt to stop. If not, it is stopped at the end of a line, unless its examples go on.
        examples: pairs shown before each prompt.
    """

    network: Network
    weights: Weights
    tuned: bool = True
    examples: Sequence[Sequence[str]] = ()
    longest_output: int = DEFAULT_LENGTH

    def generator(self, config: DecodeConfig, on_step: Callable[[], None] = lambda: None) -> Generator:
        return Generator(
            decoder=self.network.decoder,
            weights=self.weights,
            encoder=self.network.encoder,
            config=config,
            examples=self.examples,
            one_line=not self.tuned and not any("\n" in target for _, target in self.examples),
            longest_output=self.longest_output,
            on_step=on_step,
        )

    def loss(self, tokens: Tokens, on_step: Callable[[], None] = lambda: None) -> float:
        """The loss for each target token. The pass runs block by block, as in decoding, so little is compiled."""
        network, total = self.network, 0.0
        placement = network.decoder.placement
        lengths = np.array([bucket(length, DEFAULT_LENGTH) for length in tokens.lengths])
        for length in np.unique(lengths).tolist():
            rows = PackedRows(tokens.select(np.flatnonzero(lengths == length)), length=length)
            batch_size = max(_TOKENS_A_DEVICE // length, 1) * placement.size(placement.data)
            for x, y, mask in rows.dataset(batch_size).as_numpy_iterator():
                on_step()
                hidden = network.decoder.hidden(self.weights, x)
                total += float(_head(network.head, hidden, self.weights["embedding"], y, mask))
        return total / float(tokens.mask.sum(dtype=np.float64))

    def run(self, name: str, pairs: Sequence[Pair], config: DecodeConfig) -> System:
        if self.examples:
            name += f" ({len(self.examples)} example{'s' * (len(self.examples) > 1)})"
        with tqdm(total=len(pairs), desc=f"Translating with {name}", unit=" lines", disable=None, leave=False) as bar:
            results = self.generator(config).translate(pairs, on_done=bar.update)
        tokens = Tokens.join([tokens for _, tokens in tokenise(pairs, self.network.encoder)])
        outputs = [one_line(result.text) for result in results]
        return System(name, outputs, [result.cut_off for result in results], self.loss(tokens))
