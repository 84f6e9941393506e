"""What the decoder pass needs to know of Gemma 1, 2, 3 and 4, read off a KerasHub backbone."""

import dataclasses
import functools
from typing import Any

import jax
import keras
import keras_hub

from gemma_keras.errors import UserError

BACKBONES = {
    "GemmaBackbone": keras_hub.models.GemmaBackbone,
    "Gemma3Backbone": keras_hub.models.Gemma3Backbone,
    "Gemma4Backbone": keras_hub.models.Gemma4Backbone,
}
# Our name for each part, and the attributes that lead to its layer. A family lacks some of them.
MODEL_PARTS = {
    "embedding": "token_embedding",
    "final_norm": "layer_norm",
    "per_layer_embedding": "per_layer_token_embedding",
    "per_layer_projection": "per_layer_model_projection",
    "per_layer_norm": "per_layer_projection_norm",
}
BLOCK_PARTS = {
    "pre_attention_norm": "pre_attention_norm",
    "query": "attention.query_dense",
    "key": "attention.key_dense",
    "value": "attention.value_dense",
    "query_norm": "attention.query_norm",
    "key_norm": "attention.key_norm",
    "output": "attention.output_dense",
    "post_attention_norm": "post_attention_norm",
    "pre_ffw_norm": "pre_ffw_norm",
    "gate": "gating_ffw",
    "up": "gating_ffw_2",
    "down": "ffw_linear",
    "post_ffw_norm": "post_ffw_norm",
    "per_layer_gate": "per_layer_input_gate",
    "per_layer_up": "per_layer_up_proj",
    "post_per_layer_norm": "post_per_layer_input_norm",
}
_UNSUPPORTED = {
    "enable_moe_block": "a mixture of experts",
    "is_embedding_model": "an embedding model",
    "use_bidirectional_attention": "a bidirectional encoder",
    "dropout": "configured with dropout",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rope:
    wavelength: float
    scaling: float
    head_dim: int
    rotary_dim: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Block:
    window: int | None
    rope: Rope
    key_value_heads: int
    keys_from: int | None  # The earlier block whose keys and values this one reads, if it has none of its own.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture:
    blocks: tuple[Block, ...]
    query_scale: float
    attention_cap: float | None
    logit_cap: float | None
    epsilon: float
    norm_offset: float  # A norm multiplies by this plus its weight.
    normalises_values: bool


def soft_cap(logits: jax.Array, cap: float | None) -> jax.Array:
    return cap * jax.numpy.tanh(logits / cap) if cap else logits


def text_config(config: dict[str, Any], name: str) -> dict[str, Any]:
    """The text part of a serialised backbone, as `{"class_name", "config"}`. Refuses what we cannot run."""
    class_name = config.get("class_name")
    if class_name not in BACKBONES:
        raise UserError(f"{name} is a {class_name}. Only Gemma 1, 2, 3 and 4 language models are supported.")
    settings = {key: value for key, value in config["config"].items() if key not in ("name", "trainable", "dtype")}
    for key, what in _UNSUPPORTED.items():
        if settings.get(key):
            raise UserError(f"{name} is {what}, which is not supported. Choose a dense Gemma language model.")
    towers = {key: None for key in ("vision_encoder", "audio_encoder") if key in settings}
    return {"class_name": class_name, "config": settings | towers}


def architecture(backbone: keras.Model) -> Architecture:
    is_gemma4 = isinstance(backbone, keras_hub.models.Gemma4Backbone)
    # KerasHub 0.32 stores this setting but its blocks ignore it, which scales the 27B models' queries wrongly.
    by_head_dim = backbone.query_head_dim_normalize
    query_dim = backbone.head_dim if by_head_dim else backbone.hidden_dim // backbone.num_query_heads
    return Architecture(
        blocks=tuple(_block(layer) for layer in backbone.transformer_layers),
        query_scale=1.0 if is_gemma4 else query_dim**-0.5,
        attention_cap=backbone.attention_logit_soft_cap,
        logit_cap=backbone.final_logit_soft_cap,
        epsilon=backbone.layer_norm_epsilon,
        norm_offset=0.0 if is_gemma4 else 1.0,
        normalises_values=is_gemma4,
    )


def _block(layer: keras.Layer) -> Block:
    attention = layer.attention
    return Block(
        window=attention.sliding_window_size if attention.use_sliding_window_attention else None,
        rope=Rope(
            wavelength=attention.rope_layer.max_wavelength,
            scaling=attention.rope_layer.scaling_factor,
            head_dim=attention.head_dim,
            rotary_dim=getattr(attention, "rotary_dim", attention.head_dim),
        ),
        key_value_heads=getattr(attention, "effective_num_kv_heads", attention.num_key_value_heads),
        keys_from=getattr(layer, "kv_shared_layer_index", None),
    )


def named_weights(backbone: keras.Model) -> dict[str, keras.Variable]:
    """Every text weight by our name: `embedding`, `blocks.0.query`, and `blocks.0.query.scale` if that is int8."""
    weights = _parts(backbone, MODEL_PARTS, "")
    for index, block in enumerate(backbone.transformer_layers):
        weights |= _parts(block, BLOCK_PARTS, f"blocks.{index}.")
        if hasattr(block, "layer_scalar"):
            weights[f"blocks.{index}.scalar"] = block.layer_scalar
    return weights


def _parts(owner: keras.Layer, parts: dict[str, str], prefix: str) -> dict[str, keras.Variable]:
    weights = {}
    for part, attributes in parts.items():
        layer = functools.reduce(lambda found, name: getattr(found, name, None), attributes.split("."), owner)
        for variable in layer.weights if layer is not None else ():
            weights[prefix + part + (".scale" if variable.name == "kernel_scale" else "")] = variable
    return weights
