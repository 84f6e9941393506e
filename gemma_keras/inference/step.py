"""The two compiled programs: `prefill` puts prompt tokens in the KV cache, and `step` adds a token to every request.

A request's hypotheses share one list of cache slots, its *columns*: first the prompt's, then one for each row at each
step. A mask says which columns a hypothesis descends from, so beams share their prompt and nothing is ever copied.
"""

import functools
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from gemma_keras.inference import constraints, logits
from gemma_keras.inference.constraints import Progress, Rules
from gemma_keras.inference.requests import Output, Request
from gemma_keras.inference.searches import Candidates, Search, Standing
from gemma_keras.inference.shapes import TOKENS, bucket, padded
from gemma_keras.model.attention import CacheAccess
from gemma_keras.model.decoder import Decoder, KvCache, Weights

Array = Any  # On the host or on a device.
NOWHERE = 1 << 30  # A slot that no cache has.
_OFFERED = 4  # Tokens of missing phrases that each hypothesis can choose from, beside the model's own.


class Hypotheses(NamedTuple):
    """`[rows, span]` tokens from the prompt's first on, `[rows]` scores and counts of new tokens, and progress."""

    tokens: Array
    scores: Array
    lengths: Array
    progress: Any  # A `Progress`, or None where there are no rules.


class State(NamedTuple):
    """One request's search. The engine stacks many, padded with zeros to one shape.

    Attributes:
        slots: `[span]`, the cache slot of each column.
        sees: `[rows, span]`, the columns that each live hypothesis attends to.
        start: the position of the prompt's last token, which the first step reads.
        length, cap: how many steps were taken, and how many may be.
        outputs: how many finished texts are wanted.
        draws: `[rows, span]` random numbers, a column a step.
        rules: None if no request of the batch has constraints, so that they cost nothing.
    """

    running: Array
    slots: Array
    sees: Array
    start: Array
    length: Array
    cap: Array
    outputs: Array
    draws: Array
    live: Hypotheses
    finished: Hypotheses
    rules: Rules | None

    @classmethod
    def of(cls, request: Request, search: Search, slots: np.ndarray, rules: Rules | None, seed: int) -> Self:
        rows, start = search.rows, len(request.prompt) - 1
        span, draws = bucket(len(slots) + 1, TOKENS), search.draws(seed, request.line, (len(slots) - start) // rows)
        tokens = np.zeros((rows, span), np.int32)
        tokens[:, : start + 1] = request.prompt
        live = Hypotheses(
            tokens, search.first_scores(), np.zeros(rows, np.int32), rules and Progress.start(rules, rows)
        )
        return cls(
            running=np.True_,
            slots=padded(slots, span),
            sees=np.tile(np.arange(span) < start, (rows, 1)),
            start=np.int32(start),
            length=np.int32(0),
            cap=np.int32(min(request.longest, np.iinfo(np.int32).max)),
            outputs=np.int32(search.outputs(request.n_best)),
            draws=padded(draws, rows, span if draws.size else 0),
            live=live,
            finished=live._replace(scores=np.full(rows, -np.inf, np.float32)),
            rules=rules,
        )

    def read(self, stops: np.ndarray) -> list[Output]:
        """The finished texts, best first. If there is none: the unfinished ones, those that meet the rules first."""
        kept = self.finished if self.finished.scores[0] > -np.inf else self.live
        missing = constraints.tokens_needed(self.rules, kept.progress) if self.rules else np.zeros(len(kept.scores))
        rows = [row for row in np.lexsort((-kept.scores, missing > 0)) if kept.scores[row] > -np.inf]
        texts = [(kept.tokens[row, self.start + 1 :][: kept.lengths[row]], not missing[row]) for row in rows]
        return [Output(ids.tolist(), not stops[ids[-1:]].any(), met) for ids, met in texts[: self.outputs]]


@functools.partial(jax.jit, static_argnums=0, donate_argnums=2)
def prefill(
    decoder: Decoder, weights: Weights, kv_cache: KvCache, tokens: Array, positions: Array, access: CacheAccess
) -> KvCache:
    return decoder.placement.by_heads(decoder(weights, tokens, positions, access, kv_cache)[1])


@functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=4)
def step(
    decoder: Decoder, search: Search, weights: Weights, stops: jax.Array, kv_cache: KvCache, states: State
) -> tuple[KvCache, State]:
    """Steps a stack of requests: once, or on an accelerator several times. `stops` marks the tokens that end a text."""

    def once(carry: Any) -> Any:
        taken, kv_cache, states = carry
        tokens, positions, access = jax.vmap(_inputs)(states)
        hidden, kv_cache = decoder(weights, tokens, positions, access._replace(count=access.count.max()), kv_cache)
        scores, ids, forced = _candidates(decoder, search, weights, stops, states, hidden)
        states = jax.vmap(functools.partial(_advance, search, stops))(
            states._replace(sees=access.mask), scores, ids, forced
        )
        return taken + 1, decoder.placement.by_heads(kv_cache), decoder.placement.replicated(states)

    steps, carry = decoder.kernels.decoding.steps, (0, kv_cache, states)
    if steps == 1:
        return once(carry)[1:]
    return jax.lax.while_loop(lambda carry: (carry[0] < steps) & carry[2].running.any(), once, carry)[1:]


def _inputs(state: State) -> tuple[jax.Array, jax.Array, CacheAccess]:
    """Each row's last token, its position, and its use of the cache."""
    rows, span = state.sees.shape
    position, columns = state.start + state.length, jnp.arange(span)
    own = state.start + state.length * rows + jnp.arange(rows)
    access = CacheAccess(
        writes=jnp.where(state.running, state.slots[own], NOWHERE),
        reads=state.slots,
        positions=jnp.minimum(columns, state.start + jnp.maximum(columns - state.start, 0) // rows),
        mask=state.sees | (columns == own[:, None]),
        count=jnp.where(state.running, own[-1] + 1, 0),
    )
    return state.live.tokens[:, position], jnp.full(rows, position), access


def _candidates(
    decoder: Decoder, search: Search, weights: Weights, stops: jax.Array, states: State, hidden: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """`[requests, rows, count]` scores and ids of the possible next tokens, and whether each forces a phrase."""

    def likeliest(edits: logits.Edits | None) -> logits.Likeliest:
        flat, edits = jax.tree.map(lambda array: jax.lax.collapse(array, 0, 2), (hidden, edits))
        found = logits.likeliest(decoder, weights, flat, search.count, normalise=search.normalises, edits=edits)
        return jax.tree.map(lambda array: array.reshape(*hidden.shape[:2], -1), found)

    if states.rules is None:
        own = likeliest(None)
        return own.scores, own.ids, jnp.zeros(own.ids.shape, bool)
    offered, edits = jax.vmap(_edits)(states)
    own, by_node = likeliest(edits), logits.exact(decoder, weights, hidden, states.rules.token)
    by_node = jnp.where(offered, by_node - own.normaliser, -jnp.inf)
    return jax.vmap(functools.partial(_with_offers, stops))(states, own, by_node)


def _edits(state: State) -> tuple[jax.Array, logits.Edits]:
    """The nodes whose tokens each row is offered, and the changes to the model's own scores."""
    rules = state.rules
    assert rules is not None

    def of_row(tokens: jax.Array, progress: Progress) -> tuple[jax.Array, logits.Edits]:
        offered, forbidden = constraints.offered_and_forbidden(rules, progress, state.length)
        penalised, repeating = constraints.repeats(rules, tokens, state.start + state.length)
        banned = rules.banned_tokens - 1, jnp.where(forbidden, rules.token, -1), jnp.where(repeating, tokens, -1)
        return offered, logits.Edits(jnp.concatenate(banned), jnp.where(penalised, tokens, -1), rules.penalty)

    return jax.vmap(of_row)(state.live.tokens, state.live.progress)


def _with_offers(
    stops: jax.Array, state: State, own: logits.Likeliest, by_node: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Joins the model's own candidates with the best tokens of missing phrases, whose scores are `[rows, nodes]`."""
    rules, progress = state.rules, state.live.progress
    assert rules is not None
    offer_scores, nodes = jax.lax.top_k(by_node, _OFFERED)
    offers, is_offer = rules.token[nodes], offer_scores > -jnp.inf
    same = (own.ids[:, :, None] == offers[:, None, :]) & is_offer[:, None, :] & (own.scores > -jnp.inf)[:, :, None]
    needed = constraints.tokens_needed(rules, progress)
    # A phrase is all that may come next if one was forced, if the model has nothing more to say, or if room runs out.
    pressed = (progress.forced > 0) | stops[own.ids[:, 0]] | (state.cap - state.length <= needed + 1)
    pressed = (pressed & is_offer.any(axis=1))[:, None]
    ruled_out = pressed | same.any(axis=2) | (stops[own.ids] & (needed > 0)[:, None])
    forced = pressed | ~same[:, : len(same)].any(axis=1)  # The search would not have taken it unasked.
    return (
        jnp.concatenate([jnp.where(ruled_out, -jnp.inf, own.scores), offer_scores], axis=1),
        jnp.concatenate([own.ids, offers], axis=1),
        jnp.concatenate([jnp.zeros_like(ruled_out), forced], axis=1),
    )


def _advance(
    search: Search, stops: jax.Array, state: State, scores: jax.Array, ids: jax.Array, forced: jax.Array
) -> State:
    """Lets the search choose among a request's candidates, and says whether it is over."""
    length, rules, ends = state.length + 1, state.rules, stops[ids]
    progress, candidates = None, Candidates(scores, ends, jnp.zeros_like(ids), 1)
    if rules:

        def after(before: Progress, token: jax.Array, forced: jax.Array) -> tuple[Progress, jax.Array]:
            return constraints.advance(rules, before, state.length, token, forced)

        progress, levels = jax.vmap(jax.vmap(after, (None, 0, 0)))(state.live.progress, ids, forced)
        ends &= constraints.tokens_needed(rules, progress) == 0
        candidates = Candidates(scores, ends, levels, 2 * len(rules.once))
    draws = state.draws[:, state.length] if state.draws.size else jnp.zeros(len(ids))
    going_on, ending = search.choose(candidates, Standing(state.live.scores, length, length >= state.cap, draws))

    def extended(scores: jax.Array, indices: jax.Array) -> Hypotheses:
        rows, columns = jnp.divmod(indices, ids.shape[1])
        is_new = jnp.arange(state.live.tokens.shape[1]) == state.start + length
        tokens = jnp.where(is_new, ids[rows, columns, None], state.live.tokens[rows])
        return Hypotheses(tokens, scores, jnp.full_like(rows, length), _take(progress, (rows, columns)))

    ended = jax.tree.map(lambda *parts: jnp.concatenate(parts), state.finished, extended(*ending))
    finished = _take(ended, jax.lax.top_k(ended.scores, len(ids))[1])
    may_win = search.may_win(going_on.scores, length, finished.scores[state.outputs - 1])
    # Where nothing can follow, the last hypotheses are kept, so that there is always an output.
    moves = state.running & (going_on.scores > -jnp.inf).any()
    return state._replace(
        running=moves & may_win & (length < state.cap),
        sees=state.sees[going_on.indices // ids.shape[1]],
        length=jnp.where(state.running, length, state.length),
        live=_where(moves, extended(*going_on), state.live),
        finished=_where(state.running, finished, state.finished),
    )


def _take(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda array: array[index], tree)


def _where(condition: jax.Array, new: Any, old: Any) -> Any:
    return jax.tree.map(functools.partial(jnp.where, condition), new, old)
