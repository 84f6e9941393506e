"""The models that cross between us and the other runtimes."""

from tests import tiny_models
from tests.export import exports

_SIZES = {
    # transformers adds a <mask> after the vocabulary.
    "vocab_size": tiny_models.vocabulary().size + 64,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
}
_GEMMA2 = _SIZES | {"sliding_window": 5, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0}
_GEMMA3 = _SIZES | {"num_hidden_layers": 7, "sliding_window": 5, "query_pre_attn_scalar": 16}
_GEMMA4 = _SIZES | {
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "sliding_window": 5,
    "global_head_dim": 32,
    "final_logit_softcapping": 3.0,
}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_GEMMA3_MULTIMODAL = {
    "model_type": "gemma3",
    "text_config": _GEMMA3 | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    "vision_config": _VISION | {"image_size": 28, "patch_size": 14},
    "mm_tokens_per_image": 4,
}
# What transformers is asked to save.
WRITTEN = {
    "gemma": {"config": {"model_type": "gemma", **_SIZES}},
    "gemma2-27b": {"config": {"model_type": "gemma2", "query_pre_attn_scalar": 8, **_GEMMA2}, "dtype": "float16"},
    "gemma2-jpn": {"config": {"model_type": "gemma2", "query_pre_attn_scalar": 11, **_GEMMA2}},
    "gemma3-own-scale": {"config": _GEMMA3 | {"model_type": "gemma3_text", "query_pre_attn_scalar": 11}},
    "gemma3-27b-sharded": {
        "config": _GEMMA3 | {"model_type": "gemma3_text", "query_pre_attn_scalar": 8},
        "dtype": "bfloat16",
        "saving": {"max_shard_size": "50KB"},
    },
    "gemma3-multimodal": {"config": _GEMMA3_MULTIMODAL},
    "gemma3-multimodal-new-keys": {"config": _GEMMA3_MULTIMODAL, "saving": {"save_original_format": False}},
    "gemma4-31b": {
        "config": _GEMMA4
        | {
            "model_type": "gemma4_text",
            "hidden_size_per_layer_input": 0,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
        }
    },
    "gemma4-12b": {
        "config": {
            "model_type": "gemma4_unified",
            "text_config": _GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1},
            "vision_config": {"mm_embed_dim": 32, "output_proj_dims": 32, "mm_posemb_size": 8, "patch_size": 2},
        }
    },
    "gemma4-multimodal": {
        "config": {
            "model_type": "gemma4",
            "text_config": _GEMMA4
            | {
                "hidden_size_per_layer_input": 8,
                "vocab_size_per_layer_input": _SIZES["vocab_size"],
                "num_kv_shared_layers": 2,
                "use_double_wide_mlp": True,
            },
            "vision_config": _VISION | {"num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 16},
        }
    },
}
# What we train: on a KerasHub preset of that name, or on the folder that transformers wrote.
TRAINED = {
    "gemma1": {"lora_rank": 2, "template": "chat", "prefix": exports.AWKWARD_PREFIX},
    "gemma2-27b": {"lora_rank": 3, "lora_alpha": 4.5, "prefix": exports.AWKWARD_PREFIX, "suffix": " = "},
    "gemma3-27b": {"lora_rank": 2, "lora_targets": "query,value", "template": "chat"},
    "gemma2": {"lora_rank": 0, "template": "chat"},
    "gemma4": {"lora_rank": 2, "template": "chat"},
    "gemma2-jpn": {"lora_rank": 2},
    "gemma3-multimodal": {"lora_rank": 2},
    "gemma4-12b": {"lora_rank": 2},
    "gemma4-multimodal": {"lora_rank": 2, "prefix": "", "suffix": ""},
    "tiny": {"lora_rank": 2, "quantize": "int8", "vocabulary_from": tiny_models.PAIRS},
}
EXPORTS = [(name, form) for name in TRAINED for form in ("hf", "peft") if form == "hf" or TRAINED[name]["lora_rank"]]
ON_WRITTEN = ("gemma2-jpn", "gemma3-multimodal", "gemma4-12b", "gemma4-multimodal")
