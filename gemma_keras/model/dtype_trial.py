"""Whether a CPU trains faster in bfloat16.

Its instructions do not settle that, and nor does the rate of a matrix product: processors with the same instructions
have trained 1.4 and 0.7 times as fast. So a small real step is timed in both dtypes, once for each processor.
"""

import functools
import logging
import os
import time
from collections.abc import Callable

import jax
import numpy as np

from gemma_keras.errors import UserError
from gemma_keras.model.decoder import Decoder
from gemma_keras.model.families import Architecture, Block, Rope
from gemma_keras.model.head import Head
from gemma_keras.model.kernels import CpuKernels, processor
from gemma_keras.storage.cache import cache_folder, cache_key

logger = logging.getLogger(__name__)
# A smaller gain could be noise, and float32 is the more exact.
_LEAST_GAIN = 1.2
_ROUNDS = 5
# Two blocks of Gemma 3 270M, with a vocabulary that gives the head its usual share of the work.
_BLOCKS, _VOCABULARY, _HIDDEN, _WIDE, _HEADS, _HEAD_DIM = 2, 16384, 640, 2048, 4, 256
_ROWS, _LENGTH = 2, 256


def faster_dtype() -> str:
    """The dtype to train in. The answer is kept in the cache, so that every run on a machine gets the same."""
    if not processor.has_any("amx_bf16", "avx512_bf16", "bf16"):
        return "float32"
    try:
        kept = cache_folder("dtypes", cache_key(f"{processor.description()} {os.cpu_count()} {jax.__version__}"))
    except UserError:  # With nowhere to keep an answer, the next run might get another.
        return "float32"
    if not any(kept.iterdir()):
        logger.info("Timing a step in bfloat16 and in float32. This is done once for a processor.")
        (kept / ("bfloat16" if bfloat16_gain() >= _LEAST_GAIN else "float32")).touch()
    return "bfloat16" if (kept / "bfloat16").exists() else "float32"


def bfloat16_gain() -> float:
    """How many times as fast the step is in bfloat16. The two take turns, and the best time of each counts."""
    steps = _step("float32"), _step("bfloat16")
    float32, bfloat16 = np.min([[_seconds(step) for step in steps] for _ in range(_ROUNDS)], axis=0)
    return float(float32 / bfloat16)


def _seconds(step: Callable[[], jax.Array]) -> float:
    began = time.perf_counter()
    jax.block_until_ready(step())
    return time.perf_counter() - began


def _step(dtype: str) -> Callable[[], jax.Array]:
    """The loss and the gradient of adapters on the queries, through the same pass and head as in training."""
    rope = Rope(wavelength=10_000, scaling=1, head_dim=_HEAD_DIM, rotary_dim=_HEAD_DIM)
    architecture = Architecture(
        blocks=(Block(window=None, rope=rope, key_value_heads=1, keys_from=None),) * _BLOCKS,
        query_scale=_HEAD_DIM**-0.5,
        attention_cap=None,
        logit_cap=None,
        epsilon=1e-6,
        norm_offset=1,
        normalises_values=False,
    )
    kernels = CpuKernels()
    decoder, head = Decoder(architecture=architecture, dtype=dtype, kernels=kernels), Head(tiles=kernels.head_tiles)
    random = np.random.default_rng(0)

    def drawn(shape: tuple[int, ...], dtype: str) -> jax.Array:
        return jax.device_put((0.02 * random.standard_normal(shape, np.float32)).astype(dtype))

    def of_blocks(shapes: dict[str, tuple[int, ...]], dtype: str) -> dict[str, jax.Array]:
        return {f"blocks.{i}.{part}": drawn(shape, dtype) for i in range(_BLOCKS) for part, shape in shapes.items()}

    shapes = {
        **dict.fromkeys(("pre_attention_norm", "post_attention_norm", "pre_ffw_norm", "post_ffw_norm"), (_HIDDEN,)),
        **dict.fromkeys(("key", "value"), (1, _HIDDEN, _HEAD_DIM)),
        **dict.fromkeys(("gate", "up"), (_HIDDEN, _WIDE)),
        "query": (_HEADS, _HIDDEN, _HEAD_DIM),
        "output": (_HEADS, _HEAD_DIM, _HIDDEN),
        "down": (_WIDE, _HIDDEN),
    }
    frozen = of_blocks(shapes, dtype)
    frozen |= {"embedding": drawn((_VOCABULARY, _HIDDEN), dtype), "final_norm": drawn((_HIDDEN,), dtype)}
    adapters = of_blocks({"query.lora_a": (_HIDDEN, 16), "query.lora_b": (16, _HEADS * _HEAD_DIM)}, "float32")
    ids = random.integers(_VOCABULARY, size=(_ROWS, _LENGTH))

    def loss(adapters: dict[str, jax.Array], frozen: dict[str, jax.Array], ids: jax.Array) -> jax.Array:
        hidden = decoder.hidden(frozen | adapters, {"token_ids": ids})
        return head.sums(hidden, frozen["embedding"], ids, ids % 2)[0]  # Half of the tokens are targets.

    gradient = jax.jit(jax.grad(loss), compiler_options=kernels.training_compiler_options)
    return functools.partial(gradient, adapters, frozen, ids)
