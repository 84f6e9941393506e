"""The one decoder pass, for training and for decoding.

KerasHub's blocks take no per-token positions and no mask of ours, so this runs their weights, reached by name.
Each piece is its own `jit`, so a block is traced once, however many there are.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gemma_keras.model import attention, block_loop, matrices
from gemma_keras.model.attention import CacheAccess, CachedView, KeysValues, LongView, Mask, View, rotate
from gemma_keras.model.families import Architecture, Block, Rope, soft_cap
from gemma_keras.model.fusing import Fused
from gemma_keras.model.kernels import KEPT, Kernels, for_backend, kept
from gemma_keras.model.sharding import Placement

Weights = Mapping[str, Any]  # Arrays by name. For decoding, some are `Fused`.
KvCache = list[KeysValues | None]  # An entry a block: None for a block that reads another's.
_KEEP_MARKED = jax.checkpoint_policies.save_only_these_names(KEPT)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decoder:
    architecture: Architecture
    dtype: str = "float32"
    lora_scale: float = 1.0
    remat: bool = False
    placement: Placement = dataclasses.field(default_factory=Placement)
    kernels: Kernels = dataclasses.field(default_factory=for_backend)

    def __call__(
        self,
        weights: Weights,
        token_ids: jax.Array | np.ndarray,
        positions: jax.Array | np.ndarray,
        mask: Mask | CacheAccess,
        kv_cache: KvCache | None = None,
    ) -> tuple[jax.Array, KvCache]:
        """`[batch, length]` ids to `[batch, length, hidden]`, and the new KV cache.

        With a `kv_cache`, `mask` says how it is read and written. Sliding windows are applied on top of either mask.
        """
        blocks = self.architecture.blocks
        outer, inner = _by_block(weights, len(blocks))
        x, per_layer = _embed(self, outer, token_ids)
        views = dict(zip(self.kinds, _views(self, positions, mask), strict=True))
        inputs = [_Inputs(inner[i], per_layer[i], views[block.window, block.rope]) for i, block in enumerate(blocks)]
        loops = kv_cache is None and self.kernels.loops(len(blocks), self.saves_memory(inner[0]))
        has_adapters = any(".lora_" in name for name in weights)
        stored: KvCache = []
        runs = _runs(blocks, inputs) if loops else [[index] for index in range(len(blocks))]
        for run in runs:
            lender = blocks[run[0]].keys_from
            borrowed = None if lender is None else stored[lender]
            keys_values = None
            if len(run) > 1:
                x = _looped_blocks(self, x, [inputs[index] for index in run], borrowed)
            else:
                own = inputs[run[0]]
                if kv_cache is None:
                    x, own = _trained_first(self, x, own, has_adapters)
                x, keys_values = _single_block(self, x, own, borrowed, kv_cache and kv_cache[run[0]])
            stored += [keys_values] * len(run)
        return _final_norm(self, x, outer["final_norm"]), stored

    @property
    def policy(self) -> Callable[..., bool]:
        """What the backward pass keeps of a block, besides its input."""
        return jax.checkpoint_policies.nothing_saveable if self.remat else _KEEP_MARKED

    def saves_memory(self, block: Weights) -> bool:
        """Whether remat or int8 was asked for. Matrices in int8 have scales."""
        return self.remat or "query.scale" in block

    @functools.cached_property
    def kinds(self) -> list[tuple[int | None, Rope]]:
        """The distinct windows and rotations of the blocks. There are at most two: sliding and global."""
        return list(dict.fromkeys((block.window, block.rope) for block in self.architecture.blocks))

    def hidden(self, weights: Weights, x: Mapping[str, jax.Array]) -> jax.Array:
        """The pass over a batch of our packed rows, or of KerasHub's `token_ids` and `padding_mask`."""
        token_ids = jnp.asarray(x["token_ids"], jnp.int32)
        positions = x.get("positions", jnp.broadcast_to(jnp.arange(token_ids.shape[1]), token_ids.shape))
        ones = jnp.ones_like(token_ids)
        mask = Mask(x.get("segment_ids", ones), jnp.asarray(x.get("padding_mask", ones), bool))
        return self(weights, token_ids, positions, mask)[0]

    def logits(self, weights: Weights, hidden: jax.Array) -> jax.Array:
        """`[..., hidden]` to float32 `[..., vocabulary]`."""
        embedding = weights["embedding"].astype(self.dtype)
        logits = jnp.einsum("...d,vd->...v", hidden, embedding, preferred_element_type=jnp.float32)
        return soft_cap(logits, self.architecture.logit_cap)

    def norm(self, x: jax.Array, weight: jax.Array | None) -> jax.Array:
        wide = x.astype(jnp.float32)
        wide *= jax.lax.rsqrt(jnp.mean(jnp.square(wide), axis=-1, keepdims=True) + self.architecture.epsilon)
        if weight is not None:
            wide *= self.architecture.norm_offset + weight.astype(jnp.float32)
        return wide.astype(self.dtype)

    def project_all(self, weights: Weights, parts: tuple[str, ...], x: jax.Array) -> dict[str, jax.Array]:
        """The products of one input with each of the `parts` that the block has."""
        results: dict[str, jax.Array] = {}
        for part in parts:
            if isinstance(weights.get(part), Fused):
                results |= weights[part](self.kernels, x)
            elif part in weights:
                results[part] = self.project(weights, part, x)
        return results

    def project(self, weights: Weights, part: str, x: jax.Array) -> jax.Array:
        if isinstance(weights[part], Fused):
            return weights[part](self.kernels, x)[part]

        kernel = weights[part]
        is_int8 = f"{part}.scale" in weights
        if is_int8:
            # Only the weights are int8. With the activations left as they are, the gradient is the true one.
            kernel = self.kernels.not_before(x, kernel)
        if part in matrices.BY_HEAD:
            y = self.kernels.product_by_head(x, kernel.astype(self.dtype))
        else:
            y = self.kernels.product("btd,dh->bth", x, kernel.astype(self.dtype).reshape(-1, kernel.shape[-1]))
        if is_int8:
            y = (y / weights[f"{part}.scale"].reshape(y.shape[2:])).astype(self.dtype)
        if f"{part}.lora_a" in weights:
            a, b = (weights[f"{part}.lora_{half}"].astype(self.dtype) for half in "ab")
            update = self.kernels.low_rank_product(x.reshape(-1, len(a)), a * self.lora_scale, b)
            y = (y.reshape(update.shape) + update).reshape(y.shape)
        return kept(y)


class _Inputs(NamedTuple):
    """What differs from block to block. `per_layer` is Gemma 4's extra input."""

    weights: Weights
    per_layer: jax.Array | None
    view: View | LongView | CachedView


def _runs(blocks: Sequence[Block], inputs: Sequence[_Inputs]) -> list[list[int]]:
    """The blocks' indices, in runs that one loop can compute. A block that lends its keys to others stands alone."""
    lenders = {block.keys_from for block in blocks}

    def form(index: int) -> Any:
        shapes = jax.tree.map(lambda array: (array.shape, array.dtype), inputs[index])
        return index if index in lenders else (shapes, blocks[index].keys_from)

    return [list(run) for _, run in itertools.groupby(range(len(blocks)), form)]


def _by_block(weights: Weights, count: int) -> tuple[Weights, list[dict[str, jax.Array]]]:
    outer, inner = {}, [dict[str, jax.Array]() for _ in range(count)]
    for name, value in weights.items():
        if name.startswith("blocks."):
            _, index, part = name.split(".", 2)
            inner[int(index)][part] = value
        else:
            outer[name] = value
    return outer, inner


@functools.partial(jax.jit, static_argnums=0)
def _embed(decoder: Decoder, weights: Weights, token_ids: jax.Array) -> tuple[jax.Array, list[jax.Array | None]]:
    """The residual stream's start, and Gemma 4's extra input for each block."""

    def look_up(name: str, width: int) -> jax.Array:
        rows = jnp.take(weights[name], token_ids, axis=0, mode="clip").astype(decoder.dtype)
        return decoder.placement.by_rows(rows * jnp.asarray(width**0.5, decoder.dtype))

    count, hidden = len(decoder.architecture.blocks), weights["embedding"].shape[1]
    x = look_up("embedding", hidden)
    if "per_layer_embedding" not in weights:
        return x, [None] * count
    shape = (*token_ids.shape, count, weights["per_layer_norm"].shape[0])
    projected = (decoder.project(weights, "per_layer_projection", x) * hidden**-0.5).reshape(shape)
    inputs = decoder.norm(projected, weights["per_layer_norm"])
    inputs += look_up("per_layer_embedding", shape[-1]).reshape(shape)
    return x, list(jnp.unstack(inputs * 2**-0.5, axis=2))


@functools.partial(jax.jit, static_argnums=0)
def _views(decoder: Decoder, positions: jax.Array, mask: Mask | CacheAccess) -> Sequence[View | LongView | CachedView]:
    def views(dense: jax.Array, keys: jax.Array) -> list[View]:
        return [attention.view(window, rope, positions, dense, keys) for window, rope in decoder.kinds]

    if isinstance(mask, Mask) and positions.shape[1] >= decoder.kernels.long_row:
        return [attention.long_view(window, rope, positions, mask) for window, rope in decoder.kinds]
    if isinstance(mask, Mask):
        return decoder.kernels.materialised(lambda: views(mask.dense(), positions), positions)
    cached = decoder.kernels.materialised(lambda: views(mask.mask, mask.positions), positions)
    return [CachedView(mask._replace(mask=view.mask), view.rotation) for view in cached]


@functools.partial(jax.jit, static_argnums=0)
def _looped_blocks(decoder: Decoder, x: jax.Array, inputs: list[_Inputs], borrowed: KeysValues | None) -> jax.Array:
    return block_loop.loop(lambda x, each: _block(decoder, x, each, borrowed, None)[0], x, inputs, decoder.policy)


def _trained_first(decoder: Decoder, x: jax.Array, inputs: _Inputs, has_adapters: bool) -> tuple[jax.Array, _Inputs]:
    """Has the backward pass finish the gradients of a block's trained weights before it goes on to the next block."""
    trained = {part: value for part, value in inputs.weights.items() if ".lora_" in part or not has_adapters}
    x, trained = decoder.kernels.weight_gradients_first(x, trained)
    return x, inputs._replace(weights={**inputs.weights, **trained})


@functools.partial(jax.jit, static_argnums=0)
def _single_block(decoder: Decoder, x: jax.Array, inputs: _Inputs, *others: Any) -> tuple[jax.Array, KeysValues | None]:
    block = functools.partial(_block, decoder)
    saves_memory = decoder.saves_memory(inputs.weights)
    return decoder.kernels.checkpoint(block, decoder.policy, saves_memory)(x, inputs, *others)


def _block(
    decoder: Decoder, x: jax.Array, inputs: _Inputs, borrowed: KeysValues | None, kv_cache: Any
) -> tuple[jax.Array, KeysValues | None]:
    weights, per_layer, view = inputs
    project = functools.partial(decoder.project, weights)

    def norm(part: str, x: jax.Array) -> jax.Array:
        return decoder.norm(x, weights[part]) if part in weights else x

    parts = ("query", "key", "value") if borrowed is None else ("query",)
    projected = decoder.project_all(weights, parts, norm("pre_attention_norm", x))
    query = rotate(norm("query_norm", projected["query"]), view.rotation)
    own = borrowed
    if own is None:
        key = projected["key"]
        value = projected.get("value", key)
        if decoder.architecture.normalises_values:
            value = decoder.norm(value, None)
        own = view.store(kv_cache, (rotate(norm("key_norm", key), view.rotation), value))
    attended = kept(view.attend(decoder.kernels, decoder.architecture, query, own))
    x += norm("post_attention_norm", project("output", attended))

    widened = decoder.project_all(weights, ("gate", "up"), norm("pre_ffw_norm", x))
    x += norm("post_ffw_norm", project("down", _gated(widened["gate"], widened["up"])))
    if per_layer is not None:
        x += norm("post_per_layer_norm", project("per_layer_up", _gated(project("per_layer_gate", x), per_layer)))
    if "scalar" in weights:
        x *= weights["scalar"].astype(x.dtype)
    return decoder.placement.by_rows(x), own if borrowed is None else None


def _gated(gate: jax.Array, up: jax.Array) -> jax.Array:
    return jax.nn.gelu(gate) * up


_final_norm = jax.jit(Decoder.norm, static_argnums=0)
