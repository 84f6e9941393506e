"""A model that is ready to translate."""

import dataclasses
from collections.abc import Sequence

import jax

from gemma_keras import runs
from gemma_keras.config import DEFAULT_LENGTH, DecodeConfig
from gemma_keras.data.resources import Resources
from gemma_keras.model.network import Network
from gemma_keras.text.languages import Direction

# For a model whose training text is unknown.
LONG_SOURCE = 400
# For a model that no verdict has set its own for.
LOW_CONFIDENCE = 0.65


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoadedModel:
    """A network with its weights and its template, and how it is to be prompted and stopped.

    Attributes:
        tuned: whether it has learnt to stop. If not, it is stopped at the end of a line, unless its examples go on.
        adapters: whether the network's adapters apply. Without them it is the base model.
        examples: pairs shown before each prompt of their direction: two texts, and maybe their languages.
        max_seq_len: the longest pair that it was trained on.
        long_source: the characters from which a source is cut into sentences.
        resources: its memory and its glossary.
        decoding: the search to use where the settings name none.
        low_confidence: the confidence under which a translation needs a look, if its run's verdict has set one.
        asked: the directions that it was loaded for, if they are not just those of its template.
        run: the run that its weights were read from.
    """

    network: Network
    tuned: bool = True
    adapters: bool = True
    examples: Sequence[Sequence[str]] = ()
    max_seq_len: int = DEFAULT_LENGTH
    long_source: int = LONG_SOURCE
    resources: Resources = dataclasses.field(default_factory=Resources)
    decoding: str = "greedy"
    low_confidence: float | None = None
    asked: Sequence[Direction] = ()
    run: runs.Run | None = None

    @property
    def directions(self) -> Sequence[Direction]:
        return self.asked or self.network.template.directions

    @property
    def unsure_under(self) -> float:
        return LOW_CONFIDENCE if self.low_confidence is None else self.low_confidence

    def with_own_search(self, config: DecodeConfig) -> DecodeConfig:
        return dataclasses.replace(config, decoding=config.decoding or self.decoding)

    def identity(self) -> str:
        """A text that stands for the weights as they were loaded. Two steps of one run have different ones."""
        return repr((self.network.stored.fingerprint, self.run and (self.run.record(), self.run.weights_facts())))

    def weights(self) -> dict[str, jax.Array]:
        return self.network.values(adapters=self.adapters)
