"""All that depends on the device: how the pass's pieces are computed, and the sizes and defaults that suit it."""

import jax

from gemma_keras.model.kernels.cpu import CpuKernels
from gemma_keras.model.kernels.gpu import GpuKernels
from gemma_keras.model.kernels.reference import KEPT, Kernels, Work, kept, wide_product

__all__ = ["KEPT", "CpuKernels", "GpuKernels", "Kernels", "Work", "for_backend", "kept", "wide_product"]


def for_backend() -> Kernels:
    if jax.default_backend() == "tpu":
        from gemma_keras.model.kernels.tpu import TpuKernels  # Pallas is slow to import.

        return TpuKernels()
    if jax.default_backend() == "gpu":
        return GpuKernels.of(jax.local_devices()[0])
    return CpuKernels() if jax.default_backend() == "cpu" else Kernels()
