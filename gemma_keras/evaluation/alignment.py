"""Which pairs are not translations of each other, judged by their sides' sentence vectors."""

import numpy as np

# The threshold is this quantile of the cosines of sources and targets that are paired at random.
_CHANCE = 0.98
_RANDOM_PAIRS = 20_000
# The threshold stays within these, since random pairs mislead in a corpus that is small or all on one subject.
_LOWEST, _HIGHEST = 0.3, 0.6


def similarities(sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, float]:
    """Each pair's cosine, and the one below which a pair is suspect. The vectors are `[pairs, hidden]`."""
    random = np.random.default_rng(0)
    first, second = random.integers(len(sources), size=(2, _RANDOM_PAIRS))
    by_chance = np.einsum("ph,ph->p", sources[first], targets[second])[first != second]
    threshold = np.quantile(by_chance, _CHANCE) if len(by_chance) else _LOWEST
    return np.einsum("ph,ph->p", sources, targets), float(np.clip(threshold, _LOWEST, _HIGHEST))
