"""Which pairs share a row, and in what order the rows come: NumPy only, and a pure function of seed and epoch."""

import numpy as np
from numpy.typing import ArrayLike

# A row's `segment_ids` number its pairs from 1. These mark the start that they share, and the padding.
SHARED, PADDING = 0, -1


DEFAULT_TEMPERATURE = 2.0
_LAST_POINT = 0.999


def with_temperature(weights: np.ndarray, directions: np.ndarray, temperature: float) -> np.ndarray:
    """The pairs' weights, raised so that each direction is seen in proportion to its size ** (1 / temperature)."""
    sizes = np.bincount(directions)
    return weights * (sizes.max() / sizes[directions]) ** (1 - 1 / temperature)


class RowPlan:
    """Rows for pairs of the given sizes. A row holds one direction, and has that direction's `capacity`.

    The rows' shapes are fitted once. Each epoch then deals the pairs out again among the places of their size, so
    every epoch has new rows in a new order and the same number of steps. A pair gets as many places as its weight,
    and a fraction of one is a chance in each epoch.
    """

    def __init__(
        self,
        sizes: np.ndarray,
        capacity: ArrayLike,
        *,
        packing: bool,
        seed: int,
        directions: ArrayLike = 0,
        weights: ArrayLike = 1,
    ) -> None:
        directions, weights = np.full(len(sizes), directions, np.int64), np.full(len(sizes), weights, np.float64)
        # Pairs of one kind can take each other's places.
        self._kinds, self._seed = directions * (int(sizes.max()) + 1) + sizes, seed
        totals = np.bincount(directions, weights)[directions]
        self._weights = weights * (np.ceil(totals - 1e-6) / totals)  # Each direction has a whole number of places.
        largest = self._draw(np.zeros(len(sizes)), _LAST_POINT)  # For each place, the largest pair that it can get.
        order = np.random.default_rng([seed, 0]).permutation(len(largest))
        rows, self.rows = np.empty(len(largest), np.int64), 0
        for direction, room in enumerate(np.atleast_1d(capacity).tolist()):
            own = order[directions[largest[order]] == direction]
            fitted = np.array(_best_fit(sizes[largest[own]], room) if packing else range(len(own)), np.int64)
            rows[own] = self.rows + fitted
            self.rows += int(fitted.max(initial=-1)) + 1
        self._counts = np.bincount(rows)
        self._starts = np.cumsum(self._counts) - self._counts
        self._place_kinds = self._kinds[largest]
        self._places_by_kind = np.argsort(self._place_kinds[np.argsort(rows, kind="stable")], kind="stable")

    def _draw(self, ranks: np.ndarray, offset: float) -> np.ndarray:
        """A pair for each place, by systematic sampling.

        The pairs lie end to end, by kind and then by rank, each as long as its weight. Place `i` takes the one at
        `i + offset`.
        """
        if (self._weights == 1).all():
            return np.arange(len(self._kinds))
        order = np.lexsort((ranks, self._kinds))
        ends = np.cumsum(self._weights[order])
        return order[np.searchsorted(ends, np.arange(round(ends[-1])) + offset)]

    def steps(self, rows_a_step: int) -> int:
        return -(-self.rows // rows_a_step)

    def epoch(self, epoch: int, rows_a_step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`pairs, starts, counts`: row `[step, i]` holds `pairs[starts[step, i]:][:counts[step, i]]`."""
        random = np.random.default_rng([self._seed, 1, epoch])
        sampling = np.random.default_rng([self._seed, 2, epoch])
        drawn = self._draw(sampling.random(len(self._kinds)), sampling.uniform(1 - _LAST_POINT, _LAST_POINT))
        shuffled = random.permutation(len(drawn))
        pairs = np.empty_like(shuffled)
        pairs[self._places_by_kind] = drawn[shuffled[np.argsort(self._place_kinds[shuffled], kind="stable")]]
        order = random.permutation(self.rows)

        def deal(values: np.ndarray) -> np.ndarray:
            # Dealt round the steps, so that the empty rows are spread out and no update rests on a few tokens.
            padded = np.pad(values[order], (0, -self.rows % rows_a_step))
            return padded.reshape(rows_a_step, -1).T

        return pairs, deal(self._starts), deal(self._counts)


def _best_fit(sizes: np.ndarray, capacity: int) -> list[int]:
    """Puts each size into the fullest row that has room for it."""
    rows_by_room: list[list[int]] = [[] for _ in range(capacity + 1)]
    rooms = 0  # Bit r is set while some row has exactly r places left.
    opened, chosen = 0, []
    for size in sizes.tolist():
        if enough := rooms >> size:
            room = size + (enough & -enough).bit_length() - 1
            row = rows_by_room[room].pop()
            if not rows_by_room[room]:
                rooms ^= 1 << room
        else:
            room, row, opened = capacity, opened, opened + 1
        rows_by_room[room - size].append(row)
        rooms |= 1 << (room - size)
        chosen.append(row)
    return chosen
