"""The decoding engine: one batch that requests join and leave as it runs."""

import collections
import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from gemma_keras.inference import kv_cache, step
from gemma_keras.inference.constraints import Rules
from gemma_keras.inference.requests import Constraints, Request, Result
from gemma_keras.inference.searches import Search
from gemma_keras.inference.shapes import MOST_NODES, MOST_PHRASES, NODES, PHRASES, TOKENS, fitting, ladder, padded
from gemma_keras.inference.step import State
from gemma_keras.inference.weights import prepared
from gemma_keras.model.decoder import Decoder, Weights

_FEWEST_ROWS, _SMALLEST_PACK = 4, 32
# A request first reserves cache for this many steps, or for twice its own tokens, however high its cap may be.
_FIRST_STEPS = 256
# A model with fewer weights runs so fast that a second shape would never repay its compiling.
_SMALL_MODEL = 10**7


class Engine:
    """Continues prompts with one search, up to `rows` hypotheses at a time. It is for one thread.

    `submit` adds requests at any time, and each `step` returns those that have finished. A result does not depend on
    what else is in the batch, except through rounding.

    Args:
        int8: whether the blocks multiply in int8.
        beside: an engine for the same weights, whose copies of them this one shares.
    """

    def __init__(
        self,
        decoder: Decoder,
        weights: Weights,
        search: Search,
        *,
        stops: Collection[int],
        rows: int,
        seed: int = 0,
        int8: bool = False,
        beside: "Engine | None" = None,
    ) -> None:
        sizes, small = decoder.kernels.decoding, sum(weight.size for weight in weights.values()) < _SMALL_MODEL
        if beside:
            decoder, weights = beside._decoder, beside._weights
        else:
            decoder, weights = prepared(decoder, weights, screens=sizes.screens and not small, int8=int8)
        self._decoder: Decoder = decoder
        self._weights: Weights = weights
        self.search, self._seed = search, seed
        self._stops = np.isin(np.arange(len(weights["embedding"])), list(stops))
        rows = max(min(rows, sizes.rows), search.rows)
        fewest = rows if small else max(_FEWEST_ROWS, search.rows)
        self._widths = sorted({size // search.rows for size in ladder(rows, fewest)})
        self._packs = ladder(sizes.pack, sizes.pack if small else _SMALLEST_PACK)
        room = kv_cache.room() // kv_cache.bytes_a_slot(decoder)
        self._pool = kv_cache.Pool(decoder, self._weights, min(rows * sizes.slots_a_row, room))

        self._waiting = collections.deque[Request]()
        self._running = collections.deque[Request]()
        self._reserved: dict[Request, int] = {}  # The steps that each pending request is to have cache for.
        # Prompts are computed in whole packs, so more requests are admitted than are stepped. Index 0 is for padding.
        self._indices: dict[Request, int] = {}
        self._free = list(range(1, 2 * self._widths[-1] + 1))
        self._states = _States(len(self._free) + 1)
        self._constrained, self._least_rules = False, (NODES, PHRASES)

    @property
    def pending(self) -> int:
        """How many requests have yet to finish."""
        return len(self._reserved)

    @property
    def width(self) -> int:
        """The most requests in a step."""
        return self._widths[-1]

    def share_of_cache(self, request: Request) -> float:
        """How much of the KV cache a pending request holds once it is admitted, from 0 to 1."""
        return self._columns(request) / self._pool.size

    def submit(self, requests: Iterable[Request], *, ahead: bool = False) -> None:
        """Queues requests, in order. With `ahead`, they go before those that are waiting."""
        requests = list(requests)
        self._reserved |= {each: max(_FIRST_STEPS, 2 * (len(each.prompt) - each.shared)) for each in requests}
        self._constrained |= any(request.constraints for request in requests)
        self._waiting = collections.deque([*requests, *self._waiting] if ahead else [*self._waiting, *requests])

    def cancel(self, requests: Iterable[Request]) -> None:
        """Drops those of the requests that are pending, and frees their rows."""
        dropped = {request: self._reserved.pop(request) for request in requests if request in self._reserved}
        if dropped.keys() - self._indices.keys():
            self._waiting = collections.deque(request for request in self._waiting if request not in dropped)
        self._leave([request for request in dropped if request in self._indices])

    def step(self) -> list[Result]:
        """Fills the free rows, and runs the compiled step."""
        self._fill()
        if not self._running:
            return []
        width = fitting(self._widths, len(self._running))
        batch = list(itertools.islice(self._running, width))
        self._running.rotate(-len(batch))
        indices = np.array([self._indices[request] for request in batch] + [0] * (width - len(batch)))
        self._pool.arrays, states = step.step(
            self._decoder, self.search, self._weights, self._stops, self._pool.arrays, self._to_step(indices)
        )
        states = jax.device_get(states)
        self._states.put(indices, states)
        finished = [request for request, running in zip(batch, states.running, strict=False) if not running]
        results = [Result(each, self._states.take(self._indices[each]).read(self._stops)) for each in finished]
        self.cancel(finished)
        for request, length in zip(batch, states.length, strict=False):
            if request in self._reserved:
                self._restart_if_outgrown(request, length)
        return results

    def warm_up(self, constraints: Constraints | None = None, longest: Request | None = None) -> None:
        """Compiles an idle engine's programs now. Given any `constraints`, they are the programs that obey some.

        Given the `longest` request that will come, no request needs another program, or a third of the cache.
        """
        spans = self._decoder.kernels.decoding.spans
        lengths = [1, *spans[:-1]]
        if longest:
            self._least_rules = MOST_NODES, MOST_PHRASES
            columns = len(longest.prompt) + self.search.rows * longest.cap
            larger = itertools.chain(spans[-1:], (TOKENS * 4**power for power in itertools.count()))
            lengths += itertools.takewhile(lambda span: span < columns, larger)
            if self._pool.size < 3 * columns:
                del self._pool
                self._pool = kv_cache.Pool(self._decoder, self._weights, 3 * columns)

        def request(length: int) -> Request:
            return Request(prompt=[0] * length, cap=1, constraints=constraints or Constraints())

        # The largest goes first, since the cache may have to grow for it, and every program has the cache's shape.
        for pack in reversed(self._packs):
            filling = [request(pack + 1)]
            self.submit(filling)
            self._fill()
            self.cancel(filling)
        # A prompt as long as one span is stepped with the next.
        for width, length in itertools.product(self._widths, lengths):
            self.submit(map(request, [length, *[1] * (width - 1)]))
            while self.pending:
                self.step()

    def _to_step(self, indices: np.ndarray) -> State:
        """These requests' states, cut to the device's shortest span that holds all that their next visit adds."""
        states, sizes = self._states.take(indices), self._decoder.kernels.decoding
        stepped = indices > 0
        columns = (states.start + (states.length + sizes.steps) * self.search.rows)[stepped].max() + 1
        return next((states.first_columns(span) for span in sizes.spans if span >= columns), states)

    def _fill(self) -> None:
        while len(self._running) < self._widths[-1]:
            while self._waiting and self._free and self._pool.tokens_waiting < self._packs[-1] and self._admit():
                pass
            if len(self._running) == len(self._indices):
                return
            self._running += self._pool.prefill(fitting(self._packs, self._pool.tokens_waiting))

    def _admit(self) -> bool:
        """Gives the first waiting request its slots and its state, if the cache has room."""
        request = self._waiting[0]
        columns = self._columns(request)
        if columns > self._pool.size and not self._indices:
            del self._pool  # It has to go first, or both might not fit.
            self._pool = kv_cache.Pool(self._decoder, self._weights, 1 << (columns - 1).bit_length())
        if not self._indices and self._states.span > TOKENS:  # A long request is not to slow all later ones.
            self._states = _States(len(self._free) + 1)
        slots = self._pool.admit(request, columns)
        if slots is None:
            return False
        index = self._indices[self._waiting.popleft()] = self._free.pop()
        rules = Rules.of(request, *self._least_rules) if self._constrained else None
        self._states.insert(index, State.of(request, self.search, slots, rules, self._seed))
        return True

    def _columns(self, request: Request) -> int:
        return len(request.prompt) - 1 + self.search.rows * min(self._reserved[request], request.longest)

    def _restart_if_outgrown(self, request: Request, length: int) -> None:
        """Sends a request back to start again with more cache, if its next visit could run past what it has."""
        if self._reserved[request] < min(request.longest, length + self._decoder.kernels.decoding.steps):
            self._reserved[request] *= 4
            self._leave([request])
            self._waiting.appendleft(request)

    def _leave(self, requests: Sequence[Request]) -> None:
        for request in requests:
            self._pool.release(request)
            self._free.append(self._indices.pop(request))
        self._running = collections.deque(request for request in self._running if request in self._indices)


class _States:
    """The admitted requests' states as one stack of arrays on the host, which grow to hold the largest."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._stack: Any = None

    @property
    def span(self) -> int:
        return 0 if self._stack is None else self._stack.slots.shape[-1]

    def insert(self, index: int, state: State) -> None:
        def place(stack: np.ndarray | None, value: Any) -> Any:
            if stack is None:
                return jax.tree.map(lambda part: place(np.zeros((self._count, *part.shape), part.dtype), part), value)
            if stack.shape[1:] != value.shape:
                shape = np.maximum(stack.shape[1:], value.shape)
                stack, value = padded(stack, self._count, *shape), padded(value, *shape)
            stack[index] = value
            return stack

        self._stack = jax.tree.map(place, self._stack, state, is_leaf=lambda stack: stack is None)

    def take(self, indices: np.ndarray | int) -> State:
        return jax.tree.map(lambda stack: stack[indices], self._stack)

    def put(self, indices: np.ndarray, states: State) -> None:
        for stack, values in zip(jax.tree.leaves(self._stack), jax.tree.leaves(states), strict=True):
            stack[indices, *map(slice, values.shape[1:])] = values
