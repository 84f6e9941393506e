"""Kernels for a TPU: JAX's splash attention, which keeps the scores on the chip and skips the masked ones."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jax.experimental.pallas.ops.tpu import splash_attention
from jax.sharding import PartitionSpec

from gemma_keras.model.families import Architecture
from gemma_keras.model.kernels.reference import Kernels
from gemma_keras.model.sharding import Placement

_LANES = 128


@dataclasses.dataclass(frozen=True)
class TpuKernels(Kernels):
    """With `interpret`, they run on any device, slowly."""

    placement: Placement = dataclasses.field(default_factory=Placement.current)
    interpret: bool = False

    def fused_attention(
        self, architecture: Architecture, query: jax.Array, key: jax.Array, value: jax.Array, mask: jax.Array
    ) -> jax.Array | None:
        if query.shape[-1] % _LANES:
            return None
        extra = (0, -key.shape[1] % self.query_block)
        key, value = (jnp.pad(array, [(0, 0), extra, (0, 0), (0, 0)]) for array in (key, value))
        # Padding may have no key to attend to, which the kernel would answer with NaN.
        mask = jnp.pad(mask.at[..., 0].max(~mask.any(axis=-1)), [(0, 0), (0, 0), extra])
        attend = jax.vmap(functools.partial(self._attend_in_row, architecture.attention_cap))
        placement = self.placement
        if placement.mesh:
            rows = placement.dividing(placement.data, len(query))
            heads = PartitionSpec(rows, None, placement.dividing(placement.model, key.shape[2]))
            specs = (heads, heads, heads, PartitionSpec(rows))
            attend = jax.shard_map(attend, mesh=placement.mesh, in_specs=specs, out_specs=heads, check_vma=False)
        return attend(query * architecture.query_scale, key, value, mask).reshape(*query.shape[:2], -1)

    def _attend_in_row(
        self, cap: float | None, query: jax.Array, key: jax.Array, value: jax.Array, mask: jax.Array
    ) -> jax.Array:
        names = ("block_q", "block_kv", "block_q_dq", "block_kv_dq", "block_q_dkv", "block_kv_dkv")
        sizes = splash_attention.BlockSizes(**dict.fromkeys(names, self.query_block))  # type: ignore[arg-type]
        with jax.ensure_compile_time_eval():  # The factory branches on an array that it makes itself.
            kernel = splash_attention.make_splash_mha_single_device(
                mask[None], block_sizes=sizes, attn_logits_soft_cap=cap, interpret=self.interpret
            )
        return kernel(*(array.swapaxes(0, 1) for array in (query, key, value))).swapaxes(0, 1)
