"""A model's loss on given translations."""

from collections.abc import Callable

import numpy as np

from gemma_keras.config import DEFAULT_LENGTH
from gemma_keras.data.pipeline import PackedRows
from gemma_keras.data.tokens import Tokens
from gemma_keras.model.loaded import LoadedModel

_TOKENS_A_DEVICE = 1024


def losses_by_direction(
    model: LoadedModel, tokens: Tokens, on_step: Callable[[], None] = lambda: None
) -> tuple[float, dict[int, float]]:
    """The loss for each target token: of all the pairs, and of those of each direction, by its index."""
    parts = {int(index): tokens.select(np.flatnonzero(tokens.directions == index)) for index in set(tokens.directions)}
    losses = {index: mean_loss(model, part, on_step) for index, part in sorted(parts.items())}
    counts = np.array([parts[index].mask.sum(dtype=np.float64) for index in losses])
    return float(np.dot(list(losses.values()), counts / counts.sum())), losses


def mean_loss(model: LoadedModel, tokens: Tokens, on_step: Callable[[], None] = lambda: None) -> float:
    """The loss for each target token. Rows are powers of two and the pass runs block by block, so little compiles."""
    network, weights, total = model.network, model.weights(), 0.0
    placement = network.decoder.placement
    lengths = np.maximum(2 ** np.ceil(np.log2(tokens.lengths)).astype(int), DEFAULT_LENGTH)
    for length in np.unique(lengths).tolist():
        rows = PackedRows(tokens.select(np.flatnonzero(lengths == length)), length=length, temperature=1)
        batch_size = max(_TOKENS_A_DEVICE // length, 1) * placement.size(placement.data)
        for x, y, mask in rows.arrays(batch_size):
            on_step()
            total += float(network.sums(weights, x, y, mask)[0])
    return total / float(tokens.mask.sum(dtype=np.float64))
