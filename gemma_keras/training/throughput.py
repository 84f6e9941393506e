"""How much of the devices' arithmetic a training step turns to use."""

import math
import time

import jax
import jax.numpy as jnp

from gemma_keras.model.network import Network


def useful_operations(network: Network, tokens: float, targets: float) -> float:
    """A product and its gradient for each weight that a token meets, and one more if the weight is trained."""
    shapes = network.stored.shapes
    decoder = sum(math.prod(shape) for name, shape in shapes.items() if not name.endswith("embedding"))
    return (4 if network.lora else 6) * (decoder * tokens + math.prod(shapes["embedding"]) * targets)


def matrix_rate(size: int, dtype: str) -> float:
    """The operations a second of one device, at the best of a few products of two square matrices."""
    matrix, product, best = (
        jnp.full((size, size), 0.5, dtype, device=jax.local_devices()[0]),
        jax.jit(jnp.matmul),
        math.inf,
    )
    for _ in range(5):
        began = time.perf_counter()
        product(matrix, matrix).block_until_ready()
        best = min(best, time.perf_counter() - began)
    return 2 * size**3 / best
