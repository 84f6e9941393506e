"""The sizes that the engine's arrays take. Each is compiled apart, so they are few, and a factor of 4 apart."""

import numpy as np

# The least room for a request's tokens, for the nodes of its constraints and for its phrases. Few requests need more.
TOKENS, NODES, PHRASES = 2048, 128, 16
# The most that a translation's constraints take.
MOST_NODES, MOST_PHRASES = 4 * NODES, 4 * PHRASES


def bucket(size: int, least: int) -> int:
    """`least`, times 4 as often as it takes to hold `size`."""
    return least if size <= least else bucket(size, 4 * least)


def ladder(largest: int, least: int) -> list[int]:
    """`largest`, a quarter of it, and so on down to `least`, in rising order."""
    return [*ladder(largest // 4, least), largest] if largest // 4 >= least else [largest]


def fitting(sizes: list[int], count: int) -> int:
    """The size to run `count` things at: the largest that they fill by over half, or else the smallest."""
    return max((size for size in sizes if 2 * count > size), default=sizes[0])


def padded(array: np.ndarray, *shape: int) -> np.ndarray:
    """The array at the start of one of zeros."""
    if array.shape == shape:
        return array
    result = np.zeros(shape, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result
