"""The decoding head: from hidden states to the likeliest next tokens, without sorting the vocabulary.

The head is most of a step's work. Where it pays, the vocabulary is screened with an int8 copy of the embedding, and
only the tokens that come out best are scored exactly.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gemma_keras.model.decoder import Decoder, Weights
from gemma_keras.model.families import soft_cap

SCREEN = "embedding.screen"
_TOKENS_A_GROUP, _SECOND_LOOK = 128, 12


class Edits(NamedTuple):
    """Changes to each row's scores: `[rows, any]` token ids, padded with -1, and the `[rows]` repetition penalty."""

    banned: jax.Array
    penalised: jax.Array
    penalty: jax.Array


class Likeliest(NamedTuple):
    """Each row's best tokens.

    Attributes:
        scores, ids: `[rows, count]`, best first, after the edits.
        normaliser: `[rows, 1]`, what was subtracted from the logits to give the scores.
        log_total: `[rows, 1]`, the log-sum-exp of the unedited logits. A logit minus this is a log-probability.
    """

    scores: jax.Array
    ids: jax.Array
    normaliser: jax.Array
    log_total: jax.Array


def exact(decoder: Decoder, weights: Weights, hidden: jax.Array, ids: jax.Array) -> jax.Array:
    """`[batch, rows, hidden]` and `[batch, tokens]` ids to `[batch, rows, tokens]` logits."""
    rows = jnp.take(weights["embedding"], ids, axis=0, mode="clip").astype(hidden.dtype)
    logits = jnp.einsum("brd,btd->brt", hidden, rows, preferred_element_type=jnp.float32)
    return soft_cap(logits, decoder.architecture.logit_cap)


def likeliest(
    decoder: Decoder, weights: Weights, hidden: jax.Array, count: int, *, normalise: bool, edits: Edits | None = None
) -> Likeliest:
    """The `count` best tokens after each of `[rows, hidden]`, by logit, or by log-probability with `normalise`."""
    logits = _all_logits(decoder, weights, hidden)
    count = min(count, len(logits))
    looked_at = count + _SECOND_LOOK if SCREEN in weights else count
    unedited, unedited_ids = _top(logits, looked_at)
    log_total = _log_total(logits, unedited.max(axis=1))[:, None]
    normaliser = log_total if normalise else jnp.zeros_like(log_total)
    rough, ids = _top(_edited(logits, edits, normaliser), looked_at) if edits else (unedited, unedited_ids)
    if SCREEN not in weights:
        return Likeliest(rough - normaliser, ids, normaliser, log_total)

    def second_look(ids: jax.Array) -> jax.Array:
        return exact(decoder, weights, hidden[:, None], ids)[:, 0]

    scores = second_look(ids)
    # An edit may have pushed the likeliest tokens out of `ids`, and the total needs them.
    unedited_scores = second_look(unedited_ids) if edits else scores
    log_total = _corrected(log_total, unedited - log_total, unedited_scores - log_total)
    allowed, penalty = rough > -jnp.inf, jnp.ones(ids.shape)
    if edits:
        penalty = jnp.where((ids[:, :, None] == edits.penalised[:, None, :]).any(axis=2), edits.penalty[:, None], 1)
    if normalise:
        normaliser = _corrected(normaliser, _penalise(rough - normaliser, 1 / penalty), scores - normaliser)
    scores, order = jax.lax.top_k(jnp.where(allowed, _penalise(scores - normaliser, penalty), -jnp.inf), count)
    return Likeliest(scores, jnp.take_along_axis(ids, order, axis=1), normaliser, log_total)


def _log_total(logits: jax.Array, largest: jax.Array) -> jax.Array:
    """The log-sum-exp of each column, given its maximum. On a CPU, adding whole groups of rows is the fastest."""
    size, rows = logits.shape
    grouped = logits.reshape(-1, math.gcd(size, _TOKENS_A_GROUP), rows)
    return largest + jnp.log(jnp.exp(grouped - largest).sum(axis=0).sum(axis=0))


def _corrected(log_total: jax.Array, rough_log_shares: jax.Array, exact_log_shares: jax.Array) -> jax.Array:
    """The screen's total with exact values for the likeliest tokens, which hold nearly all the probability."""
    change = jnp.exp(exact_log_shares) - jnp.exp(rough_log_shares)
    return log_total + jnp.log1p(change.sum(axis=1, keepdims=True, where=rough_log_shares > -jnp.inf))


def _edited(logits: jax.Array, edits: Edits, normaliser: jax.Array) -> jax.Array:
    rows = jnp.arange(logits.shape[1])[:, None]
    banned, penalised = (jnp.where(ids < 0, len(logits), ids) for ids in (edits.banned, edits.penalised))
    lowered = _penalise(logits[penalised, rows] - normaliser, edits.penalty[:, None]) + normaliser
    return logits.at[penalised, rows].set(lowered, mode="drop").at[banned, rows].set(-jnp.inf, mode="drop")


def _all_logits(decoder: Decoder, weights: Weights, hidden: jax.Array) -> jax.Array:
    """`[vocabulary, rows]`: with few rows, XLA's product on a CPU is twice as fast this way round."""
    if SCREEN in weights:
        logits = weights[SCREEN].times(decoder.kernels, hidden)
    else:
        is_split = decoder.placement.size(decoder.placement.model) > 1
        logits = decoder.kernels.vocabulary_product(weights["embedding"], hidden, is_split=is_split)
    return soft_cap(logits, decoder.architecture.logit_cap)


def _penalise(scores: jax.Array, penalty: jax.Array) -> jax.Array:
    return jnp.where(scores < 0, scores * penalty, scores / penalty)


def _top(logits: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """`top_k` of each column. The best tokens lie in the groups with the best maxima, which are far cheaper to find."""
    size, rows = logits.shape
    if size // _TOKENS_A_GROUP < count:
        return jax.lax.top_k(logits.T, min(count, size))
    if size % _TOKENS_A_GROUP:  # Gemma 3 from 4B on has 262,208 tokens.
        logits = jnp.pad(logits, [(0, -size % _TOKENS_A_GROUP), (0, 0)], constant_values=-jnp.inf)
    grouped = logits.reshape(-1, _TOKENS_A_GROUP, rows)
    groups = jax.lax.top_k(grouped.max(axis=1).T, count)[1]
    best, within = jax.lax.top_k(grouped[groups, :, jnp.arange(rows)[:, None]].reshape(rows, -1), count)
    ids = jnp.take_along_axis(groups, within // _TOKENS_A_GROUP, axis=1) * _TOKENS_A_GROUP + within % _TOKENS_A_GROUP
    # Where bans leave too few tokens, the padding ties with the banned ones.
    return best, jnp.minimum(ids, size - 1)
