"""The default dtype of a model, for training and for decoding. This sizes the work, and the kernels choose."""

import math

import jax

from gemma_keras.config import DEFAULT_LENGTH, TuningConfig
from gemma_keras.model import dtype_trial, matrices
from gemma_keras.model.kernels import Kernels, Work
from gemma_keras.model.stored import StoredModel

# A trained weight comes with a gradient and AdamW's two moments, all in float32.
BYTES_A_TRAINED_WEIGHT = 16
_USUAL_TOKENS = 8 * DEFAULT_LENGTH
# On a CPU, a model with fewer weights trains so fast that a trial of the dtypes would not repay its time.
_FEWEST_WEIGHTS_FOR_A_TRIAL = 10**8


def for_decoding(kernels: Kernels, stored: StoredModel, *, quantize: str | None = None, split: int = 1) -> str:
    """`split` is the number of devices that the weights are split over."""
    # The other half is for the KV cache, the merged weights and the logits.
    needed = 2 * _frozen_bytes(stored, quantize) / split
    return kernels.default_dtype(Work(training=False, weights=_count(stored), float32_bytes=needed))


def for_training(
    kernels: Kernels, stored: StoredModel, tuning: TuningConfig, *, tokens: int = _USUAL_TOKENS, split: int = 1
) -> str:
    """`tokens` is how many a device has in one pass, and `split` the number of devices that share the weights."""
    # Hosts have to agree, so only a single one may go by its own clock.
    if not kernels.accelerated and jax.process_count() == 1 and _count(stored) >= _FEWEST_WEIGHTS_FOR_A_TRIAL:
        return dtype_trial.faster_dtype()
    if stored.choose_lora(tuning):
        weights = _frozen_bytes(stored, tuning.quantize)
    else:
        weights = BYTES_A_TRAINED_WEIGHT * _count(stored)
    # A run ends by decoding, so it needs at least what `for_decoding` does.
    needed = max(weights + 4 * tokens * _activations(stored, tuning.remat), 2 * _frozen_bytes(stored, tuning.quantize))
    return kernels.default_dtype(Work(training=True, weights=_count(stored), float32_bytes=needed / split))


def _count(stored: StoredModel) -> int:
    return sum(map(math.prod, stored.shapes.values()))


def _frozen_bytes(stored: StoredModel, quantize: str | None) -> int:
    """The memory of the weights in float32, or of the blocks' matrices in int8 and the rest in float32."""
    return sum(
        math.prod(shape) * (1 if quantize and matrices.is_projection(name) else 4)
        for name, shape in stored.shapes.items()
    )


def _activations(stored: StoredModel, remat: bool) -> int:
    """About how many numbers a training step holds for each token."""
    sizes = stored.config["config"]
    blocks, hidden = sizes["num_layers"], sizes["hidden_dim"]
    # A block keeps its input and the result of each matrix, one side of which is always as wide as `hidden`.
    results = sum(math.prod(shape) // hidden for name, shape in stored.shapes.items() if matrices.is_projection(name))
    in_flight = 4 * results // blocks  # The block that the backward pass is in, with its gradients.
    return blocks * hidden + in_flight + (0 if remat else results)
