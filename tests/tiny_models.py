"""A small stock KerasHub model of each family, with random weights and every feature of the family switched on."""

import functools

import jax
import keras_hub
import numpy as np

from gemma_keras import keras_internals
from gemma_keras.config import PromptConfig
from gemma_keras.corpus.demo import demo_pairs
from gemma_keras.data.learnt_vocabulary import learn_vocabulary

PAIRS = demo_pairs(200, 0)
_COMMON = {"num_query_heads": 4, "hidden_dim": 32, "intermediate_dim": 64, "head_dim": 16}
# The windows are shorter than a pair, and the caps low enough to bite.
_SLIDING = {"use_sliding_window_attention": True, "sliding_window_size": 5}
_POST_NORMS = {"use_post_ffw_norm": True, "use_post_attention_norm": True}
SETTINGS = {
    "gemma1": {"num_layers": 2, "num_key_value_heads": 1},
    "gemma2": {
        "num_layers": 2,
        "num_key_value_heads": 2,
        "attention_logit_soft_cap": 2.0,
        "final_logit_soft_cap": 3.0,
        **_SLIDING,
        **_POST_NORMS,
    },
    "gemma3": {
        "num_layers": 6,
        "num_key_value_heads": 1,
        "image_size": None,
        "global_rope_scaling_factor": 8.0,
        **_SLIDING,
        **_POST_NORMS,
    },
    "gemma4": {
        "num_layers": 4,
        "num_key_value_heads": 2,
        "image_size": None,
        "sliding_window_pattern": 2,
        "global_head_dim": 32,
        "num_global_key_value_heads": 1,
        "global_rope_partial_rotary_factor": 0.25,
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
        "hidden_size_per_layer_input": 8,
        "final_logit_soft_cap": 3.0,
        **_SLIDING,
    },
}
FAMILIES = tuple(SETTINGS)


@functools.cache
def vocabulary():
    return learn_vocabulary(PAIRS, PromptConfig())


def stock_tokenizer(family):
    proto = vocabulary().proto
    if family == "gemma4":
        return keras_hub.models.Gemma4Tokenizer(proto, has_vision_tokens=False, has_video_tokens=False)
    if family == "gemma3":
        return keras_hub.models.Gemma3Tokenizer(proto, has_vision_tokens=False)
    return keras_hub.models.GemmaTokenizer(proto)


def backbone_config(family, **changes):
    class_name = {"gemma3": "Gemma3Backbone", "gemma4": "Gemma4Backbone"}.get(family, "GemmaBackbone")
    settings = {"vocabulary_size": vocabulary().size, **_COMMON, **SETTINGS[family], **changes}
    return {"class_name": class_name, "config": settings}


def stock_backbone(family, seed=0, **changes):
    config = backbone_config(family, **changes)
    with keras_internals.no_values():  # Keras's random initialisers would be compiled once for every shape.
        backbone = getattr(keras_hub.models, config["class_name"])(**config["config"])
    random = np.random.default_rng(seed)
    for weight in backbone.weights:  # Norms too, which would otherwise all be the identity.
        start = np.asarray(weight._initializer(weight.shape)) if weight.ndim < 2 else 0
        weight.assign(np.asarray(start + 0.2 * random.standard_normal(weight.shape), np.float32))
        # Gemma 4 leaves scaling the queries to this norm. At 1, attention saturates and magnifies rounding errors.
        if family == "gemma4" and "query_norm" in weight.path:
            weight.assign(weight * weight.shape[0] ** -0.5)
    return backbone


def stock_model(family, backbone):
    kind = {"gemma3": keras_hub.models.Gemma3CausalLM, "gemma4": keras_hub.models.Gemma4CausalLM}
    return kind.get(family, keras_hub.models.GemmaCausalLM)(backbone=backbone, preprocessor=None)


def stock_inputs(model, token_ids):
    """Unpadded or right-padded ids, as the stock model of any family takes them."""
    x = {"token_ids": token_ids, "padding_mask": np.ones(token_ids.shape, token_ids.dtype)}
    if "position_ids" in model.input:
        x["position_ids"] = np.broadcast_to(np.arange(token_ids.shape[1]), token_ids.shape)
    return x


def stock_logits(model, x):
    """Compiled as one program. For some models, `predict_on_batch` would compile each operation apart."""
    return np.asarray(jax.jit(lambda x: model(x))(x))


def save_preset(family, folder, backbone=None):
    (backbone or stock_backbone(family)).save_to_preset(str(folder))
    stock_tokenizer(family).save_to_preset(str(folder))
    return folder
