"""Kernels for XLA on an NVIDIA GPU. They come from reading what its compiler makes, and none was timed on a card."""

import dataclasses
import logging
import math
from typing import ClassVar, Self

import jax
import jax.numpy as jnp

from gemma_keras.model.kernels.reference import Kernels, Work

logger = logging.getLogger(__name__)
# XLA would join the products that share an input, and so copy each matrix next to its adapter for every token.
_SEPARATE_PRODUCTS = {"xla_gpu_dot_merger_threshold_mb": 0}
# Attention in one go holds all of a block's keys and scores. With more than these, it has to save memory instead.
_MOST_KEYS, _MOST_SCORES = 2**18, 2**23
_PARTS_OF_A_VOCABULARY = 16


@dataclasses.dataclass(frozen=True)
class GpuKernels(Kernels):
    """The kernels for one kind of card.

    Attributes:
        has_bfloat16: whether it multiplies in bfloat16, as cards do from compute capability 8 on.
        memory: the bytes of it that JAX may use, or 0 if its allocator does not say.
    """

    has_bfloat16: bool = True
    memory: float = math.inf

    decoding: ClassVar = Kernels.decoding._replace(spans=(256, 1024))
    training_compiler_options: ClassVar = _SEPARATE_PRODUCTS
    decoding_compiler_options: ClassVar = _SEPARATE_PRODUCTS

    @classmethod
    def for_capability(cls, major: int, memory: float) -> Self:
        return cls(has_bfloat16=major >= 8, memory=memory)

    @classmethod
    def of(cls, device: jax.Device) -> Self:
        major, _, _ = device.compute_capability.partition(".")  # An AMD card has a name here, such as gfx942.
        memory = (device.memory_stats() or {}).get("bytes_limit", 0)
        return cls.for_capability(int(major), memory) if major.isdigit() else cls(memory=memory)

    def default_dtype(self, work: Work) -> str:
        """An older card converts each bfloat16 weight to float32 for every product, so there it only saves memory."""
        if self.has_bfloat16:
            return "bfloat16"
        if work.float32_bytes <= self.memory:
            logger.warning("Using float32, since this GPU has no bfloat16 arithmetic. --dtype=bfloat16 saves memory.")
            return "float32"
        logger.warning("Using bfloat16, since float32 may not fit. This GPU has to convert it, which is slower.")
        return "bfloat16"

    def product_by_head(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        """For one product XLA would transpose the kernel. With few tokens, a copy of them for each head is smaller."""
        heads, _, head_dim = kernel.shape
        if math.prod(x.shape[:2]) > head_dim:
            return super().product_by_head(x, kernel)
        return self.product("nbtd,ndh->btnh", jnp.broadcast_to(x, (heads, *x.shape)), kernel)

    def vocabulary_product(self, embedding: jax.Array, hidden: jax.Array, *, is_split: bool = False) -> jax.Array:
        """In parts where bfloat16 has to be converted, so that there is no float32 copy of the whole embedding.

        A vocabulary that is split over devices is in parts already, and cutting it anew would move it between them.
        """
        product = super().vocabulary_product
        if self.has_bfloat16 or is_split or embedding.dtype != jnp.bfloat16:
            return product(embedding, hidden)
        return jnp.concatenate([product(part, hidden) for part in jnp.array_split(embedding, _PARTS_OF_A_VOCABULARY)])

    def keys_at_a_time(self, batch: int, length: int, keys: int) -> int:
        """All of them if they fit, since the host has to wait for the card at each turn of a loop."""
        fits = batch * keys <= _MOST_KEYS and batch * length * keys <= _MOST_SCORES
        return keys if fits else super().keys_at_a_time(batch, length, keys)
