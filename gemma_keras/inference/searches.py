"""The searches: which of a request's candidates go on, and which end. Each sees one request, in the compiled step.

To add a search, subclass `Search` and name it in `SEARCHES` and in the choices of `DecodeConfig.decoding`.
"""

import abc
import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gemma_keras.config import DecodeConfig

# When levels of progress compete for the beam, each is credited with this log-probability: half a phrase's usual cost.
_LEVEL_CREDIT = 3.0
# A hypothesis is given up once this many more tokens, at no cost, would not lift it over the finished texts.
_GRACE = 2


class Candidates(NamedTuple):
    """What could follow each of a request's hypotheses, as `[rows, count]` arrays in no order.

    Attributes:
        scores: logits, or log-probabilities if the search normalises. A token that is ruled out has minus infinity.
        stops: whether the token ends the text.
        levels: how far the required phrases would then be met, below `level_count`.
    """

    scores: jax.Array
    stops: jax.Array
    levels: jax.Array
    level_count: int


class Standing(NamedTuple):
    """Where a request's search stands.

    Attributes:
        scores: `[rows]`, each hypothesis's score so far, or minus infinity if the row is not in use.
        length: the new tokens that each will have after this step.
        is_last: whether this step reaches the cap.
        draws: `[rows]`, uniform random numbers.
    """

    scores: jax.Array
    length: jax.Array
    is_last: jax.Array
    draws: jax.Array


class Picks(NamedTuple):
    """`[rows]` indices into the flattened candidates, and their scores. Minus infinity stands for no pick."""

    scores: jax.Array
    indices: jax.Array


@dataclasses.dataclass(frozen=True)
class Search(abc.ABC):
    """A way to choose tokens.

    Attributes:
        rows: the hypotheses that each request gets.
        count: how many of the model's likeliest tokens each hypothesis chooses from.
        normalises: whether it needs log-probabilities as scores, and not logits.
        random: whether its outputs depend on the seed and on the request's line.
    """

    rows: int
    count: int
    normalises: ClassVar[bool] = False
    random: ClassVar[bool] = False

    @abc.abstractmethod
    def choose(self, candidates: Candidates, standing: Standing) -> tuple[Picks, Picks]:
        """The candidates that go on, and those that end. Outputs are ranked by the scores of the latter."""

    def first_scores(self) -> np.ndarray:
        return np.zeros(self.rows, np.float32)

    def draws(self, seed: int, line: int, steps: int) -> np.ndarray:
        """`[rows, steps]` random numbers. They depend only on the arguments, and not on the batch."""
        return np.zeros((self.rows, 0), np.float32)

    def may_win(self, scores: jax.Array, length: jax.Array, to_beat: jax.Array) -> jax.Array:
        """Whether a hypothesis with one of these scores could still end with a better score than `to_beat`."""
        return (scores > -jnp.inf).any()

    def outputs(self, n_best: int) -> int:
        """How many outputs a request gets."""
        return self.rows

    def best(self, texts: Sequence[str]) -> int:
        """Which of the outputs is the translation."""
        return 0


@dataclasses.dataclass(frozen=True)
class Greedy(Search):
    """Each row takes its likeliest token."""

    def choose(self, candidates: Candidates, standing: Standing) -> tuple[Picks, Picks]:
        rows = jnp.arange(self.rows)
        columns = self._columns(candidates.scores, standing.draws)
        alive = (standing.scores > -jnp.inf) & (candidates.scores[rows, columns] > -jnp.inf)
        ends, indices = candidates.stops[rows, columns], rows * candidates.scores.shape[1] + columns
        live = Picks(jnp.where(alive & ~ends, 0.0, -jnp.inf), indices)
        return live, Picks(jnp.where(alive & (ends | standing.is_last), -rows, -jnp.inf), indices)

    def _columns(self, scores: jax.Array, draws: jax.Array) -> jax.Array:
        return scores.argmax(axis=1)


@dataclasses.dataclass(frozen=True)
class Sample(Greedy):
    """Each row draws from the fewest of its `count` likeliest tokens that hold `top_p` of their probability."""

    temperature: float
    top_p: float
    random: ClassVar[bool] = True

    def draws(self, seed: int, line: int, steps: int) -> np.ndarray:
        return np.random.default_rng([seed, line]).random((1, steps)).astype(np.float32)

    def _columns(self, scores: jax.Array, draws: jax.Array) -> jax.Array:
        best, columns = jax.lax.top_k(scores, min(self.count, scores.shape[1]))
        totals = jnp.cumsum(jnp.exp((best - best[:, :1]) / self.temperature), axis=1)
        nucleus = jnp.where(totals >= self.top_p * totals[:, -1:], totals, jnp.inf).min(axis=1, keepdims=True)
        return columns[jnp.arange(self.rows), (totals < draws[:, None] * nucleus).sum(axis=1)]


@dataclasses.dataclass(frozen=True)
class MinimumBayesRisk(Sample):
    """Of the greedy text and some samples, takes the one with the highest mean chrF against them all."""

    def draws(self, seed: int, line: int, steps: int) -> np.ndarray:
        drawn = (np.random.default_rng([seed, line, row]).random(steps) for row in range(1, self.rows))
        return np.array([np.zeros(steps), *drawn], np.float32)  # A draw of 0 takes the likeliest token.

    def best(self, texts: Sequence[str]) -> int:
        from sacrebleu.metrics import CHRF

        counts, metric = collections.Counter(texts), CHRF()

        def utility(text: str) -> float:
            return sum(count * metric.sentence_score(text, [other]).score for other, count in counts.items())

        return texts.index(max(counts, key=utility))


@dataclasses.dataclass(frozen=True)
class Beam(Search):
    """Keeps the likeliest hypotheses, and ranks finished texts by `log-probability / length ** length_penalty`.

    With required phrases, each level of progress gets a row before any gets a second (dynamic beam allocation). So a
    hypothesis that has just paid for a phrase is compared with others that have, and the best place for it wins.
    """

    length_penalty: float
    normalises: ClassVar[bool] = True

    def first_scores(self) -> np.ndarray:
        return np.array([0] + [-np.inf] * (self.rows - 1), np.float32)

    def choose(self, candidates: Candidates, standing: Standing) -> tuple[Picks, Picks]:
        totals = (standing.scores[:, None] + candidates.scores).reshape(-1)
        stops, levels = candidates.stops.reshape(-1), candidates.levels.reshape(-1)
        by_level = jnp.where(levels == jnp.arange(candidates.level_count)[:, None], totals, -jnp.inf)
        scores, indices = jax.lax.top_k(jnp.where(stops, -jnp.inf, by_level), self.rows)
        if candidates.level_count > 1:
            level, rank = jnp.indices(scores.shape)
            keys = -scores - _LEVEL_CREDIT * level, jnp.where(scores > -jnp.inf, rank, self.rows)
            chosen = jnp.lexsort([key.reshape(-1) for key in keys])[: self.rows]
            scores, indices = scores.reshape(-1)[chosen], indices.reshape(-1)[chosen]
        # A text ends only if it would have had a row among those that are as far along.
        best, ending = jax.lax.top_k(by_level[jnp.where(stops & (totals > -jnp.inf), levels, 0).max()], self.rows)
        ended = Picks(jnp.where(stops[ending], self._rank(best, standing.length), -jnp.inf), ending)
        return Picks(scores.reshape(-1), indices.reshape(-1)), ended

    def may_win(self, scores: jax.Array, length: jax.Array, to_beat: jax.Array) -> jax.Array:
        return self._rank(scores.max(), length + _GRACE) > to_beat

    def outputs(self, n_best: int) -> int:
        return min(n_best, self.rows)

    def _rank(self, total: jax.Array, length: jax.Array) -> jax.Array:
        """In the order of `total / length**length_penalty`, which itself would overflow for a large penalty."""
        return self.length_penalty * jnp.log(length) - jnp.log(jnp.maximum(-total, 1e-30))


SEARCHES: dict[str, Callable[[DecodeConfig], Search]] = {
    "greedy": lambda config: Greedy(1, 1),
    "sample": lambda config: Sample(1, config.top_k, config.temperature or 1.0, config.top_p),
    "beam": lambda config: Beam(config.beam_size, 2 * config.beam_size, config.length_penalty),
    "mbr": lambda config: MinimumBayesRisk(config.mbr_samples, config.top_k, config.temperature or 0.6, config.top_p),
}
