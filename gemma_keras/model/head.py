"""The fused head: the weighted cross-entropy and its gradient, without the `[tokens, vocabulary]` logits.

Each device moves its own targets to the front and walks its own part of the vocabulary in blocks, with a running
softmax. The same walk gathers the softmax's mean embedding, which is all that `d loss / d hidden` needs, so a
frozen embedding costs two matrix products and not three.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import CustomVJPPrimal
from jax.sharding import PartitionSpec

from gemma_keras.model.families import soft_cap
from gemma_keras.model.sharding import Placement

# Each size of a last tile is compiled, so a large tile takes longer steps.
_MOST_SIZES = 12
_ROUNDING = 2**-20


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tiles:
    """A block of logits is at most `tokens` by `columns`. The last targets are rounded up to a multiple of `step`."""

    columns: int
    tokens: int
    step: int

    def for_vocabulary(self, size: int) -> "Tiles":
        """These tiles, or for a small vocabulary a single size, since each multiple of `step` is compiled."""
        return self if size >= 8192 else Tiles(columns=1024, tokens=256, step=256)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Head:
    tiles: Tiles
    cap: float | None = None
    placement: Placement = dataclasses.field(default_factory=Placement)

    def sums(self, hidden: jax.Array, embedding: jax.Array, labels: jax.Array, weights: jax.Array) -> jax.Array:
        """`[2]`: `sum(weights * cross_entropy)`, and the summed weights of the labels that are the likeliest token.

        `hidden` is `[batch, length, hidden]`, and `embedding` is `[vocabulary, hidden]`.
        """
        return _summed_loss(self, hidden, embedding, labels.astype(jnp.int32), weights.astype(jnp.float32))


class _Axes(NamedTuple):
    """The mesh axes that split the batch and the vocabulary, or None."""

    batch: str | None
    vocabulary: str | None


class _Targets(NamedTuple):
    """A device's tokens, targets first, padded to whole tiles. Labels are relative to its part of the vocabulary."""

    order: jax.Array
    num_targets: jax.Array
    hidden: jax.Array
    labels: jax.Array
    weights: jax.Array


def _targets(
    axes: _Axes, tile: int, hidden: jax.Array, vocab_size: int, labels: jax.Array, weights: jax.Array
) -> _Targets:
    weights = weights.reshape(-1)
    order = jnp.argsort(weights == 0, stable=True)
    order = jnp.pad(order, (0, -len(order) % tile), constant_values=len(order))
    first_id = lax.axis_index(axes.vocabulary) * vocab_size if axes.vocabulary else 0
    columns = (hidden.reshape(len(weights), -1), labels.reshape(-1) - first_id, weights)
    taken = (jnp.take(column, order, axis=0, mode="fill", fill_value=0) for column in columns)
    return _Targets(order, jnp.count_nonzero(weights), *taken)


def _walk_vocabulary(head: Head, hidden: jax.Array, embedding: jax.Array, carry: Any, visit: Callable[..., Any]) -> Any:
    """Calls `visit(carry, first id, embeddings, logits, slope)` on each block.

    Logits are `[tokens, columns]`: XLA's CPU has a slower kernel for a product whose left side is transposed.
    """
    size = min(head.tiles.columns, len(embedding))

    def step(index: jax.Array, carry: Any) -> Any:
        # The last block is moved back to fit, and the ids that it then repeats are masked.
        start = jnp.minimum(index * size, len(embedding) - size)
        block = lax.dynamic_slice_in_dim(embedding, start, size).astype(hidden.dtype)
        logits = soft_cap(jnp.einsum("td,vd->tv", hidden, block, preferred_element_type=jnp.float32), head.cap)
        slope = _slope(head, logits)
        if len(embedding) % size:
            logits = jnp.where(start + jnp.arange(size) >= index * size, logits, -jnp.inf)
        return visit(carry, start, block, logits, slope)

    return lax.fori_loop(0, -(-len(embedding) // size), step, carry)


def _slope(head: Head, capped: jax.Array) -> jax.Array | float:
    """The soft cap's derivative, from its result."""
    return 1 - jnp.square(capped / head.cap) if head.cap else 1.0


def _softmax_sums(head: Head, targets: _Targets, embedding: jax.Array, tile: int, gradient: bool) -> list[jax.Array]:
    """For each target: the largest logit, the label's, `sum(exp(logit - largest))`, and the embeddings summed likewise.

    The label's logit is read from the same product as the others, since an accelerator rounds a product's inputs.
    """

    def start(tokens: int) -> list[jax.Array]:
        mean = jnp.zeros((tokens, embedding.shape[1] if gradient else 0))
        return [jnp.full(tokens, -1e30), jnp.zeros(tokens), jnp.ones(tokens), mean]

    def visit(
        labels: jax.Array, carry: Any, first_id: jax.Array, block: jax.Array, logits: jax.Array, slope: jax.Array
    ) -> list[jax.Array]:
        largest, of_label, total, mean = carry
        column = labels - first_id
        read = jnp.take_along_axis(logits, jnp.clip(column, 0, len(block) - 1)[:, None], axis=1, mode="clip")[:, 0]
        of_label = jnp.where((column >= 0) & (column < len(block)) & (read != -jnp.inf), read, of_label)
        new_largest = jnp.maximum(largest, logits.max(axis=1))
        decay, terms = jnp.exp(largest - new_largest), jnp.exp(logits - new_largest[:, None])
        if gradient:
            sloped = (terms * slope).astype(block.dtype)
            mean = mean * decay[:, None] + jnp.einsum("tv,vd->td", sloped, block, preferred_element_type=jnp.float32)
        return [new_largest, of_label, total * decay + terms.sum(axis=1), mean]

    def sums_of_first(size: int, hidden: jax.Array, labels: jax.Array) -> list[jax.Array]:
        sums = _walk_vocabulary(head, hidden[:size], embedding, start(size), functools.partial(visit, labels[:size]))
        return [jnp.concatenate(parts) for parts in zip(sums, start(tile - size), strict=True)]

    step = head.tiles.step * -(-tile // (head.tiles.step * _MOST_SIZES))
    branches = [functools.partial(sums_of_first, min(size, tile)) for size in range(step, tile + step, step)]

    def next_tile(index: jax.Array, sums: list[jax.Array]) -> list[jax.Array]:
        first = index * tile
        hidden, labels = (lax.dynamic_slice_in_dim(each, first, tile) for each in (targets.hidden, targets.labels))
        new = lax.switch((jnp.minimum(targets.num_targets - first, tile) - 1) // step, branches, hidden, labels)
        return [lax.dynamic_update_slice_in_dim(whole, part, first, 0) for whole, part in zip(sums, new, strict=True)]

    return lax.fori_loop(0, -(-targets.num_targets // tile), next_tile, start(len(targets.order)))


def _device_loss(
    head: Head,
    gradient: bool,
    axes: _Axes,
    hidden: jax.Array,
    embedding: jax.Array,
    labels: jax.Array,
    weights: jax.Array,
) -> tuple[jax.Array, ...]:
    """`Head.sums`, and with `gradient` also `d loss / d hidden` and each token's log-sum-exp."""
    tile = min(head.tiles.tokens, labels.size)
    targets = _targets(axes, tile, hidden, len(embedding), labels, weights)
    largest, logit, total, mean = _softmax_sums(head, targets, embedding, tile, gradient)
    overall = lax.pmax(largest, axes.vocabulary) if axes.vocabulary else largest
    logsumexp = overall + jnp.log(_sum_over(axes.vocabulary, total * jnp.exp(largest - overall)))

    is_here = (targets.labels >= 0) & (targets.labels < len(embedding))
    # A label outside the vocabulary is on no device. That must not pass for a loss.
    found = _sum_over(axes.vocabulary, is_here.astype(jnp.int32)) > 0
    losses = jnp.where(found, logsumexp - _sum_over(axes.vocabulary, jnp.where(is_here, logit, 0)), jnp.nan)
    # XLA may compute the soft cap once for the label and once for the largest, and round the two differently.
    likeliest = is_here & (logit >= overall - _ROUNDING * jnp.abs(overall))
    figures = jnp.stack([losses, _sum_over(axes.vocabulary, likeliest.astype(jnp.float32))])
    loss = _sum_over(axes.batch, jnp.sum(jnp.where(targets.weights != 0, targets.weights * figures, 0), axis=1))
    if not gradient:
        return (loss,)

    rows = jnp.take(embedding, targets.labels, axis=0, mode="clip").astype(hidden.dtype).astype(jnp.float32)
    label_slope = jnp.where(is_here, _slope(head, logit), 0)
    cotangent = mean * jnp.exp(largest - logsumexp)[:, None] - rows * label_slope[:, None]
    inverse = jnp.argsort(targets.order)[: labels.size]
    cotangent = _sum_over(axes.vocabulary, (cotangent * targets.weights[:, None])[inverse])
    return loss, cotangent.reshape(hidden.shape), logsumexp[inverse].reshape(labels.shape)


def _device_embedding_gradient(
    head: Head,
    axes: _Axes,
    hidden: jax.Array,
    embedding: jax.Array,
    labels: jax.Array,
    weights: jax.Array,
    logsumexp: jax.Array,
) -> jax.Array:
    """`d loss / d embedding`, from a second walk of the vocabulary. A frozen embedding does not need it."""
    tile = min(max(head.tiles.tokens // 4, head.tiles.step), labels.size)
    targets = _targets(axes, tile, hidden, len(embedding), labels, weights)
    logsumexp = jnp.where(targets.weights != 0, jnp.take(logsumexp.reshape(-1), targets.order, mode="clip"), jnp.inf)

    def next_tile(index: jax.Array, gradient: jax.Array) -> jax.Array:
        columns = (targets.hidden, targets.labels, targets.weights, logsumexp)
        hidden, *per_token = (lax.dynamic_slice_in_dim(column, index * tile, tile) for column in columns)
        labels, weights, normalisers = (column[:, None] for column in per_token)

        def visit(
            gradient: jax.Array, start: jax.Array, block: jax.Array, logits: jax.Array, slope: jax.Array
        ) -> jax.Array:
            is_label = (start + jnp.arange(len(block)) == labels) & (logits != -jnp.inf)
            errors = ((jnp.exp(logits - normalisers) - is_label) * slope * weights).astype(hidden.dtype)
            part = jnp.einsum("tv,td->vd", errors, hidden, preferred_element_type=jnp.float32)
            part += lax.dynamic_slice_in_dim(gradient, start, len(block))
            return lax.dynamic_update_slice_in_dim(gradient, part, start, 0)

        return _walk_vocabulary(head, hidden, embedding, gradient, visit)

    gradient = lax.fori_loop(0, -(-targets.num_targets // tile), next_tile, jnp.zeros(embedding.shape))
    return _sum_over(axes.batch, gradient)


def _sum_over(axis: str | None, value: jax.Array) -> jax.Array:
    return lax.psum(value, axis) if axis else value


def _on_each_device(
    head: Head, function: Callable[..., Any], results: Callable[[_Axes], Any], *arguments: jax.Array
) -> Any:
    """Runs `function(axes, hidden, embedding, *per-token arrays)` on each device's own parts."""
    placement = head.placement
    if placement.mesh is None:
        return function(_Axes(None, None), *arguments)
    hidden, embedding, *per_token = arguments
    axes = _Axes(placement.dividing(placement.data, len(hidden)), placement.dividing(placement.model, len(embedding)))
    rows = PartitionSpec(axes.batch)
    specs = (rows, PartitionSpec(axes.vocabulary), *[rows] * len(per_token))
    local = functools.partial(function, axes)
    mapped = jax.shard_map(local, mesh=placement.mesh, in_specs=specs, out_specs=results(axes), check_vma=False)
    return mapped(*arguments)


# The jit must be the inner one. Around the rule, JAX would reuse what it saved for another choice of trained weights.
@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
@functools.partial(jax.jit, static_argnums=0, inline=True)
def _summed_loss(head: Head, *arguments: jax.Array) -> jax.Array:
    loss_only = functools.partial(_device_loss, head, False)
    return _on_each_device(head, loss_only, lambda _: (PartitionSpec(),), *arguments)[0]


def _forward(head: Head, *primals: CustomVJPPrimal) -> tuple[jax.Array, Any]:
    arguments = [primal.value for primal in primals]
    loss, cotangent, logsumexp = _on_each_device(
        head,
        functools.partial(_device_loss, head, True),
        lambda axes: (PartitionSpec(), PartitionSpec(axes.batch), PartitionSpec(axes.batch)),
        *arguments,
    )
    hidden, embedding = primals[:2]
    second_walk = (*arguments, logsumexp) if embedding.perturbed else None
    return loss, (cotangent.astype(hidden.value.dtype), second_walk)


def _backward(head: Head, saved: Any, of_sums: jax.Array) -> tuple[jax.Array | None, ...]:
    cotangent, second_walk = saved
    scale = of_sums[0]
    embedding_gradient = None
    if second_walk is not None:
        hidden, embedding, labels, weights, logsumexp = second_walk
        embedding_gradient = _on_each_device(
            head,
            functools.partial(_device_embedding_gradient, head),
            lambda axes: PartitionSpec(axes.vocabulary),
            *(hidden, embedding, labels, weights * scale, logsumexp),
        ).astype(embedding.dtype)
    return (cotangent * scale).astype(cotangent.dtype), embedding_gradient, None, None


_summed_loss.defvjp(_forward, _backward, symbolic_zeros=True)
