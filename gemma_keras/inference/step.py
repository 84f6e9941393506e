"""The two compiled programs: `prefill` puts prompt tokens in the KV cache, and `step` adds a token to every request.

A request's hypotheses share one list of cache slots, its *columns*: first the prompt's, then one for each row at each
step. A mask says which columns a hypothesis descends from, so beams share their prompt and nothing is ever copied.
"""

import functools
from collections.abc import Callable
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
from gemma_keras.model.kernels import Kernels

Array = Any  # On the host or on a device.
NOWHERE = 1 << 30  # A slot that no cache has.
_OFFERED = 4  # Tokens of missing phrases that each hypothesis can choose from, beside the model's own.


class Hypotheses(NamedTuple):
    """The texts of one request's search.

    Attributes:
        tokens: `[rows, span]`, from the prompt's first on.
        scores: `[rows]`, by which the search ranks them.
        log_probs: `[rows]`, the model's own log-probability of the new tokens. No search reads it.
        lengths: `[rows]`, how many tokens are new.
    """

    tokens: Array
    scores: Array
    log_probs: Array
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
            tokens=tokens,
            scores=search.first_scores(),
            log_probs=np.zeros(rows, np.float32),
            lengths=np.zeros(rows, np.int32),
            progress=rules and Progress.start(rules, rows),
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

    def first_columns(self, span: int) -> Self:
        """The state, or a stack of states, with its span cut to this."""
        return self._replace(
            slots=self.slots[..., :span],
            sees=self.sees[..., :span],
            draws=self.draws[..., :span],
            live=self.live._replace(tokens=self.live.tokens[..., :span]),
            finished=self.finished._replace(tokens=self.finished.tokens[..., :span]),
        )

    def read(self, stops: np.ndarray) -> list[Output]:
        """The finished texts, best first. If there is none: the unfinished ones, those that meet the rules first."""
        kept = self.finished if self.finished.scores[0] > -np.inf else self.live
        unmet = np.zeros(len(kept.scores), bool)
        if self.rules:
            unmet = ((self.rules.longest > 0) & (kept.progress.ended == 0)).any(axis=1)
        rows = [row for row in np.lexsort((-kept.scores, unmet)) if kept.scores[row] > -np.inf]
        outputs = []
        for row in rows[: self.outputs]:
            ids = kept.tokens[row, self.start + 1 :][: kept.lengths[row]]
            outputs.append(Output(ids.tolist(), not stops[ids[-1:]].any(), float(kept.log_probs[row])))
        return outputs


class _NextTokens(NamedTuple):
    """What could follow each hypothesis, as `[rows, count]` arrays. `forced`: the token commits it to a phrase."""

    scores: jax.Array
    ids: jax.Array
    forced: jax.Array


class Program:
    """A function of a decoder and a `kv_cache`, compiled with the options of that decoder's kernels."""

    def __init__(self, function: Callable[..., Any], *, static: tuple[str, ...]) -> None:
        self._jit = functools.partial(jax.jit, function, static_argnames=static, donate_argnames="kv_cache")
        self._jitted: dict[Kernels, Any] = {}

    def __call__(self, decoder: Decoder, *arguments: Any) -> Any:
        return self.jitted(decoder.kernels)(decoder, *arguments)

    def jitted(self, kernels: Kernels) -> Any:
        if kernels not in self._jitted:
            self._jitted[kernels] = self._jit(compiler_options=kernels.decoding_compiler_options or None)
        return self._jitted[kernels]


@functools.partial(Program, static=("decoder",))
def prefill(
    decoder: Decoder, weights: Weights, kv_cache: KvCache, tokens: Array, positions: Array, access: CacheAccess
) -> KvCache:
    return decoder.placement.by_heads(decoder(weights, tokens, positions, access, kv_cache)[1])


@functools.partial(Program, static=("decoder", "search"))
def step(
    decoder: Decoder, search: Search, weights: Weights, stops: jax.Array, kv_cache: KvCache, states: State
) -> tuple[KvCache, State]:
    """Steps a stack of requests: once, or on an accelerator several times. `stops` marks the tokens that end a text."""

    def advance(state: State, choices: _NextTokens, hidden: jax.Array, log_total: jax.Array) -> State:
        def log_prob(rows: jax.Array, tokens: jax.Array) -> jax.Array:
            return logits.exact(decoder, weights, hidden[rows, None], tokens[:, None])[:, 0, 0] - log_total[rows, 0]

        return _advance(search, stops, state, choices, log_prob)

    def once(carry: Any) -> Any:
        taken, kv_cache, states = carry
        tokens, positions, access = jax.vmap(_inputs)(states)
        hidden, kv_cache = decoder(weights, tokens, positions, access._replace(count=access.count.max()), kv_cache)
        choices, log_total = _candidates(decoder, search, weights, stops, states, hidden)
        states = jax.vmap(advance)(states._replace(sees=access.mask), choices, hidden, log_total)
        return taken + 1, decoder.placement.by_heads(kv_cache), decoder.placement.replicated(states)

    def goes_on(carry: Any) -> jax.Array:
        taken, _, states = carry
        return (taken < steps) & states.running.any()

    steps, carry = decoder.kernels.decoding.steps, (0, kv_cache, states)
    _, kv_cache, states = once(carry) if steps == 1 else jax.lax.while_loop(goes_on, once, carry)
    return kv_cache, states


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
) -> tuple[_NextTokens, jax.Array]:
    """Each request's possible next tokens, and the `[requests, rows, 1]` log-sum-exp of the logits."""

    def likeliest(edits: logits.Edits | None) -> logits.Likeliest:
        flat, edits = jax.tree.map(lambda array: jax.lax.collapse(array, 0, 2), (hidden, edits))
        found = logits.likeliest(decoder, weights, flat, search.count, normalise=search.normalises, edits=edits)
        return jax.tree.map(lambda array: array.reshape(*hidden.shape[:2], -1), found)

    if states.rules is None:
        own = likeliest(None)
        return _NextTokens(own.scores, own.ids, jnp.zeros(own.ids.shape, bool)), own.log_total
    offered, edits = jax.vmap(_edits)(states)
    own, by_node = likeliest(edits), logits.exact(decoder, weights, hidden, states.rules.token)
    by_node = jnp.where(offered, by_node - own.normaliser, -jnp.inf)
    return jax.vmap(functools.partial(_with_offers, stops))(states, own, by_node), own.log_total


def _edits(state: State) -> tuple[jax.Array, logits.Edits]:
    """The nodes whose tokens each row is offered, and the changes to the model's own scores."""
    rules = state.rules
    assert rules is not None

    def of_row(tokens: jax.Array, progress: Progress) -> tuple[jax.Array, logits.Edits]:
        offered, forbidden = constraints.offered_and_forbidden(rules, progress, state.length)
        penalised, repeating = constraints.repeats(rules, tokens, state.start + state.length)
        banned = jnp.where(forbidden, rules.token, -1), jnp.where(repeating, tokens, -1)
        return offered, logits.Edits(jnp.concatenate(banned), jnp.where(penalised, tokens, -1), rules.penalty)

    return jax.vmap(of_row)(state.live.tokens, state.live.progress)


def _with_offers(stops: jax.Array, state: State, own: logits.Likeliest, by_node: jax.Array) -> _NextTokens:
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
    has_to_end = rules.ends_early & (needed == 0) & stops[own.ids[:, 0]]
    ruled_out |= has_to_end[:, None] & ~stops[own.ids]
    forced = pressed | ~same[:, : len(same)].any(axis=1)  # The search would not have taken it unasked.
    return _NextTokens(
        jnp.concatenate([jnp.where(ruled_out, -jnp.inf, own.scores), offer_scores], axis=1),
        jnp.concatenate([own.ids, offers], axis=1),
        jnp.concatenate([jnp.zeros_like(ruled_out), forced], axis=1),
    )


def _advance(
    search: Search, stops: jax.Array, state: State, choices: _NextTokens, log_prob: Callable[[Array, Array], Array]
) -> State:
    """Lets the search choose among a request's candidates, and says whether it is over.

    `log_prob` gives the model's log-probability of each of some tokens after each of some rows.
    """
    scores, ids, forced = choices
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
        log_probs = state.live.log_probs[rows] + log_prob(rows, ids[rows, columns])
        return Hypotheses(tokens, scores, log_probs, jnp.full_like(rows, length), _take(progress, (rows, columns)))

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
