"""Which pairs are not translations of each other, judged by their sides' sentence vectors."""

import numpy as np

# A pair is suspect if it is no more alike than this share of pairs that are drawn at random from its own corpus.
_CHANCE = 0.98
_RANDOM_PAIRS = 20_000
# With few pairs, or all on one subject, chance says little.
_LOWEST, _HIGHEST = 0.3, 0.6


def similarities(sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, float]:
    """Each pair's cosine, and the one below which a pair is suspect. The vectors are `[pairs, hidden]`."""
    random = np.random.default_rng(0)
    first, second = random.integers(len(sources), size=(2, _RANDOM_PAIRS))
    by_chance = np.einsum("ph,ph->p", sources[first], targets[second])[first != second]
    threshold = np.quantile(by_chance, _CHANCE) if len(by_chance) else _LOWEST
    return np.einsum("ph,ph->p", sources, targets), float(np.clip(threshold, _LOWEST, _HIGHEST))
