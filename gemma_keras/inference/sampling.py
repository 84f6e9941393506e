"""Greedy decoding and sampling: one token is chosen for each row at each step."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from gemma_keras.inference.cache import DecodeBatch


class Output(NamedTuple):
    """The new tokens, which end with a stop token unless they were cut off."""

    tokens: list[int]
    cut_off: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limits:
    """When a row ends: at one of `stops`, or at its prompt's entry in `lengths`. `on_step` may raise to give up."""

    stops: Collection[int]
    lengths: Sequence[int]
    on_step: Callable[[], None] = lambda: None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sampler:
    temperature: float
    top_k: int
    top_p: float

    def draw(self, logits: np.ndarray, random: np.random.Generator) -> int:
        """An index into `logits`, which are sorted, best first."""
        totals = np.cumsum(np.exp((logits.astype(np.float64) - logits[0]) / self.temperature))
        kept = np.searchsorted(totals, self.top_p * totals[-1])
        return int(np.searchsorted(totals, random.random() * totals[kept]))


def greedy(rows: DecodeBatch, limits: Limits) -> list[Output]:
    return _extend(rows, limits, list(range(len(limits.lengths))), 1, lambda _row, _logits: 0)


def sample(
    rows: DecodeBatch, limits: Limits, sampler: Sampler, randoms: Sequence[Sequence[np.random.Generator | None]]
) -> list[list[Output]]:
    """For each prompt, an output for each of its generators; None stands for the greedy one.

    With a generator of its own, an output does not depend on the batch that it is in.
    """
    flat = [random for group in randoms for random in group]
    prompts = [prompt for prompt, group in enumerate(randoms) for _ in group]

    def choose(row: int, logits: np.ndarray) -> int:
        random = flat[row]
        return 0 if random is None else sampler.draw(logits, random)

    outputs = iter(_extend(rows, limits, prompts, sampler.top_k, choose))
    return [[next(outputs) for _ in group] for group in randoms]


def _extend(
    rows: DecodeBatch, limits: Limits, prompts: list[int], count: int, choose: Callable[[int, np.ndarray], int]
) -> list[Output]:
    texts: list[list[int]] = [[] for _ in prompts]
    live, parents, tokens = list(range(len(prompts))), prompts, None
    while live:
        limits.on_step()
        scores, ids = rows.step(np.array(parents), tokens, count)
        parents = []
        for place, row in enumerate(live):
            texts[row].append(token := int(ids[place, choose(row, scores[place])]))
            if token not in limits.stops and len(texts[row]) < limits.lengths[prompts[row]]:
                parents.append(place)
        live = [live[place] for place in parents]
        tokens = np.array([texts[row][-1] for row in live])
    return [Output(text, text[-1] not in limits.stops) for text in texts]
