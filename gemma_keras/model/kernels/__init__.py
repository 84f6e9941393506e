"""All that depends on the device: how the pass's pieces are computed, and the sizes and defaults that suit it."""

import jax

from gemma_keras.model.kernels.cpu import CpuKernels
from gemma_keras.model.kernels.reference import KEPT, Kernels, kept, wide_product

__all__ = ["KEPT", "Kernels", "for_backend", "kept", "wide_product"]


def for_backend() -> Kernels:
    if jax.default_backend() == "tpu":
        from gemma_keras.model.kernels.tpu import TpuKernels  # Pallas is slow to import.

        return TpuKernels()
    return CpuKernels() if jax.default_backend() == "cpu" else Kernels()
