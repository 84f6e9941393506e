"""A request's constraints as arrays, and how a hypothesis keeps to them inside the compiled step.

The spellings of all phrases and the banned sequences are laid end to end, a *node* for each token, and a hypothesis
keeps a bit for each node that says whether its last tokens lead up to it. So all are matched at once, wherever the
model writes them. Zeros mean nothing in every array, so requests of any size are padded to one shape.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from gemma_keras.inference.requests import Request
from gemma_keras.inference.shapes import NODES, PHRASES, bucket, padded

Array = Any  # On the host or on a device.
_NEVER = 1 << 30


class Rules(NamedTuple):
    """One request's constraints. Phrase 0 stands for the banned sequences: it is never wanted.

    Attributes:
        token, phrase, offset, last: `[nodes]`: its token and phrase, its index in its spelling, and if it ends it.
        twin: `[nodes]`, the first node with the same token.
        longest: `[phrases]`, the tokens in its longest spelling.
        once: `[phrases]`.
        after, closes: `[phrases, phrases]`, whether the first follows the second, and whether it closes it.
        penalty, ngram_size, repeats_from: the guard against loops, each 0 for none, and where it counts from.
        ends_early: as in `Constraints`.
    """

    token: Array
    phrase: Array
    offset: Array
    last: Array
    twin: Array
    longest: Array
    once: Array
    after: Array
    closes: Array
    penalty: Array
    ngram_size: Array
    repeats_from: Array
    ends_early: Array

    @classmethod
    def of(cls, request: Request, least_nodes: int = NODES, least_phrases: int = PHRASES) -> Self:
        asked = request.constraints
        spellings = [asked.banned, *(phrase.alternatives for phrase in asked.required)]
        nodes = [
            (token, phrase, offset, offset == len(spelling) - 1)
            for phrase, alternatives in enumerate(spellings)
            for spelling in alternatives
            for offset, token in enumerate(spelling)
        ]
        room = bucket(len(nodes), least_nodes)
        token, phrase, offset, last = padded(np.array(nodes, np.int32).reshape(-1, 4), room, 4).T
        _, firsts, inverse = np.unique(token, return_index=True, return_inverse=True)
        phrases = bucket(len(spellings), least_phrases)
        after, closes = np.zeros((2, phrases, phrases), bool)
        longest, once = np.zeros(phrases, np.int32), np.ones(phrases, bool)
        for index, (required, before) in enumerate(zip(asked.required, asked.predecessors(), strict=True), 1):
            longest[index], once[index] = max(map(len, required.alternatives)), required.once
            after[index, [other + 1 for other in before]] = True
            if required.closed_by is not None:
                closes[required.closed_by + 1, index] = True
        return cls(
            token=token,
            phrase=phrase,
            offset=offset,
            last=last.astype(bool),
            twin=firsts[inverse].astype(np.int32),
            longest=longest,
            once=once,
            after=after,
            closes=closes,
            penalty=np.float32(0 if asked.repetition_penalty == 1 else asked.repetition_penalty),
            ngram_size=np.int32(asked.no_repeat_ngram_size),
            repeats_from=np.int32(0 if asked.prompt_repeats else len(request.prompt)),
            ends_early=np.bool_(asked.ends_early),
        )


class Progress(NamedTuple):
    """How far one hypothesis has come.

    Attributes:
        matched: `[nodes]`, whether its last tokens are those that come before the node in its spelling.
        began, ended: `[phrases]`, the span of the output in which the phrase was met. It ends at 0 if it was not.
        forced: how many tokens it has written of a phrase that it now has to finish.
    """

    matched: Array
    began: Array
    ended: Array
    forced: Array

    @classmethod
    def start(cls, rules: Rules, rows: int) -> Self:
        spans = np.zeros((rows, len(rules.once)), np.int32)
        return cls(np.zeros((rows, len(rules.token)), bool), spans, spans, np.zeros(rows, np.int32))


def tokens_needed(rules: Rules, progress: Progress) -> Array:
    """Room for all that is still missing: 0 once every phrase is met."""
    return jnp.where(progress.ended == 0, rules.longest, 0).sum(axis=-1)


def _next_nodes(rules: Rules, progress: Progress, length: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The nodes that the next token can match, and those of them with which a phrase would count."""
    met = progress.ended > 0
    is_open = met & (rules.closes & ~met[:, None]).any(axis=0)
    may_close = (rules.closes & is_open)[:, jnp.argmax(jnp.where(is_open, progress.ended, 0))] | ~rules.closes.any(
        axis=1
    )
    earliest = jnp.where(rules.after, jnp.where(met, progress.ended, _NEVER), 0).max(axis=1)
    earliest = jnp.where((rules.longest > 0) & ~met & may_close, earliest, _NEVER)
    ready = progress.matched | (rules.offset == 0)
    return ready, ready & (length - rules.offset >= earliest[rules.phrase])


def offered_and_forbidden(rules: Rules, progress: Progress, length: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For each node: whether its token would go on with a missing phrase, and whether the model may not write it.

    A token is offered at one node only. Where it is both, the longer match decides.
    """
    ready, counting = _next_nodes(rules, progress, length)
    forbidden = ready & ~counting & rules.last & rules.once[rules.phrase]

    def longest_match(nodes: jax.Array) -> jax.Array:
        return jnp.zeros_like(rules.offset).at[rules.twin].max(jnp.where(nodes, rules.offset + 1, 0))

    match = longest_match(counting)
    return (match > progress.forced) & (match >= longest_match(forbidden)), forbidden


def advance(
    rules: Rules, progress: Progress, length: jax.Array, token: jax.Array, forced: jax.Array
) -> tuple[Progress, jax.Array]:
    """The progress after `token`, and its level: 2 for each phrase that is met, and 1 for being within another."""
    ready, counting = (nodes & (rules.token == token) for nodes in _next_nodes(rules, progress, length))
    matches = jnp.where(counting, rules.offset + 1, 0)
    complete = jnp.where(rules.last, matches, 0)
    size, match = complete.max(), matches.max()
    began = length + 1 - size
    finished = (jnp.arange(len(rules.once)) == rules.phrase[complete.argmax()]) & (size > 0)
    ended = jnp.where(finished, length + 1, jnp.where(progress.began >= began, 0, progress.ended))
    after = Progress(
        matched=jnp.roll(ready & ~rules.last, 1),
        began=jnp.where(finished, began, progress.began),
        ended=ended,
        forced=jnp.where(forced & (match > size), match, 0),
    )
    return after, 2 * (ended > 0).sum() + (match > size)


def repeats(rules: Rules, tokens: jax.Array, last: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For each position up to `last`: whether its token is penalised, and whether it would repeat an n-gram."""
    index = jnp.arange(len(tokens))
    counted = (index >= rules.repeats_from) & (index <= last)

    def also_follows(back: jax.Array, same: jax.Array) -> jax.Array:
        return same & (tokens[index - back] == tokens[last + 1 - back])

    whole = counted & (rules.ngram_size > 0) & (index - rules.ngram_size + 1 >= rules.repeats_from)
    return counted & (rules.penalty > 0), jax.lax.fori_loop(1, rules.ngram_size, also_follows, whole)
