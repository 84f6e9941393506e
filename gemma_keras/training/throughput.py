"""How much of the devices' arithmetic a training step turns to use."""

import functools
import math
import time

import jax
import jax.numpy as jnp

from gemma_keras.model.kernels import Kernels
from gemma_keras.model.network import Network


def useful_operations(network: Network, tokens: float, targets: float) -> float:
    """A product and its gradient for each weight that a token meets, and one more if the weight is trained."""
    shapes = network.stored.shapes
    decoder = sum(math.prod(shape) for name, shape in shapes.items() if not name.endswith("embedding"))
    return (4 if network.lora else 6) * (decoder * tokens + math.prod(shapes["embedding"]) * targets)


def matrix_rate(kernels: Kernels, dtype: str) -> float:
    """The operations a second of one device, at the best of a few products of two square matrices."""
    size, best = kernels.matrix_size, math.inf
    matrix = jnp.full((size, size), 0.5, dtype, device=jax.local_devices()[0])
    product = jax.jit(functools.partial(kernels.product, "ab,bc->ac"))
    for _ in range(5):
        began = time.perf_counter()
        product(matrix, matrix).block_until_ready()
        best = min(best, time.perf_counter() - began)
    return 2 * size**3 / best
