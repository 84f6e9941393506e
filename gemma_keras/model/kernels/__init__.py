"""All that depends on the device: how the pass's pieces are computed, and the sizes and defaults that suit it."""

import jax

from gemma_keras.model.kernels.cpu import CpuKernels
from gemma_keras.model.kernels.reference import Kernels

__all__ = ["Kernels", "for_backend"]


def for_backend() -> Kernels:
    return CpuKernels() if jax.default_backend() == "cpu" else Kernels()
