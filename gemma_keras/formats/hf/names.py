"""What transformers calls each weight and how it lays it out: the one table, for import and for export."""

from collections.abc import Collection

import numpy as np

from gemma_keras.model import matrices

_MODEL = {
    "embedding": "embed_tokens.weight",
    "final_norm": "norm.weight",
    "per_layer_embedding": "embed_tokens_per_layer.weight",
    "per_layer_projection": "per_layer_model_projection.weight",
    "per_layer_norm": "per_layer_projection_norm.weight",
}
_BLOCK = {
    "pre_attention_norm": "input_layernorm.weight",
    "query": "self_attn.q_proj.weight",
    "key": "self_attn.k_proj.weight",
    "value": "self_attn.v_proj.weight",
    "query_norm": "self_attn.q_norm.weight",
    "key_norm": "self_attn.k_norm.weight",
    "output": "self_attn.o_proj.weight",
    "post_attention_norm": "post_attention_layernorm.weight",
    "pre_ffw_norm": "pre_feedforward_layernorm.weight",
    "gate": "mlp.gate_proj.weight",
    "up": "mlp.up_proj.weight",
    "down": "mlp.down_proj.weight",
    "post_ffw_norm": "post_feedforward_layernorm.weight",
    "per_layer_gate": "per_layer_input_gate.weight",
    "per_layer_up": "per_layer_projection.weight",
    "post_per_layer_norm": "post_per_layer_input_norm.weight",
    "scalar": "layer_scalar",
}
TEXT_PREFIX, MULTIMODAL_PREFIX = "model.", "model.language_model."
# Also the older multimodal layout, and models that were saved without their head.
PREFIXES = (TEXT_PREFIX, MULTIMODAL_PREFIX, "language_model.model.", "language_model.", "")
HEADS = ("lm_head.weight", "language_model.lm_head.weight")


def key(name: str, model_type: str, prefix: str = TEXT_PREFIX) -> str:
    """`model.layers.3.self_attn.q_proj.weight` for `blocks.3.query`."""
    if not name.startswith("blocks."):
        return prefix + _MODEL[name]
    _, index, part = name.split(".")
    if model_type == "gemma" and part == "pre_ffw_norm":  # Gemma 1 names this norm after what it follows.
        part = "post_attention_norm"
    return f"{prefix}layers.{index}.{_BLOCK[part]}"


def find_prefix(keys: Collection[str]) -> str | None:
    return next((prefix for prefix in PREFIXES if prefix + _MODEL["embedding"] in keys), None)


def is_linear(name: str, shape: tuple[int, ...]) -> bool:
    return len(shape) > 1 and not name.endswith("embedding")


def tensor_shape(name: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of `to_tensor` for a weight of KerasHub's `shape`."""
    return matrices.matrix_shape(name, shape)[::-1] if is_linear(name, shape) else shape or (1,)


def to_tensor(name: str, weight: np.ndarray) -> np.ndarray:
    """A KerasHub weight as PyTorch holds it: a linear layer is `[out, in]`."""
    return matrices.to_matrix(name, weight).T if is_linear(name, weight.shape) else np.atleast_1d(weight)


def from_tensor(name: str, tensor: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return matrices.to_kernel(name, tensor.T, shape) if is_linear(name, shape) else tensor.reshape(shape)
