"""A transformers `config.json` to KerasHub settings and back. What either cannot say exactly is refused."""

import dataclasses
from typing import Any

from gemma_keras.errors import UserError
from gemma_keras.formats.exported import ExportedModel
from gemma_keras.model import families, skeleton

SLIDING, FULL = "sliding_attention", "full_attention"
# The settings that every generation has: transformers' name, then KerasHub's.
RENAMED = {
    "vocab_size": "vocabulary_size",
    "num_hidden_layers": "num_layers",
    "num_attention_heads": "num_query_heads",
    "num_key_value_heads": "num_key_value_heads",
    "hidden_size": "hidden_dim",
    "intermediate_size": "intermediate_dim",
    "head_dim": "head_dim",
    "rms_norm_eps": "layer_norm_epsilon",
}
_SHARED_DEFAULTS: dict[str, Any] = {
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_hidden_layers": 26,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "rms_norm_eps": 1e-6,
    "query_pre_attn_scalar": 256,
    "sliding_window": 4096,
}
# A config, and above all a multimodal one's text_config, may leave out whatever equals transformers' default.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "gemma": {
        "vocab_size": 256_000,
        "hidden_size": 3072,
        "intermediate_size": 24576,
        "num_hidden_layers": 28,
        "num_attention_heads": 16,
        "num_key_value_heads": 16,
    },
    "gemma2": {"vocab_size": 256_000, "attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0},
    "gemma3_text": {"vocab_size": 262_208},
    "gemma4_text": {
        "vocab_size": 262_144,
        "num_hidden_layers": 30,
        "sliding_window": 512,
        "global_head_dim": 512,
        "vocab_size_per_layer_input": 262_144,
        "hidden_size_per_layer_input": 256,
    },
}
MULTIMODAL = {"gemma3": "gemma3_text", "gemma4": "gemma4_text"}
_TANH_GELU = (None, "gelu_pytorch_tanh", "gelu_new")
_LOCAL_BASE, _GLOBAL_BASE = 10_000.0, 1_000_000.0


class UnsupportedError(Exception):
    """Holds a setting that our model cannot reproduce, in words."""


def text_type(config: dict[str, Any]) -> str:
    kind = str(config.get("model_type"))
    return MULTIMODAL.get(kind, kind)


def to_keras(config: dict[str, Any], location: str) -> dict[str, Any]:
    """The text backbone, in the form of `families.text_config`."""
    if text_type(config) not in _DEFAULTS:
        raise UserError(
            f"{location} is a model of type {config.get('model_type')}. Only Gemma 1, 2, 3 and 4 language models "
            f"are supported: {', '.join([*_DEFAULTS, *MULTIMODAL])}."
        )
    try:
        return backbone_config(config)
    except UnsupportedError as error:
        raise UserError(
            f"{location} has {error}, which is not supported. Choose a dense, unquantised Gemma language model."
        ) from None
    except (TypeError, AttributeError, KeyError, ValueError) as error:
        raise UserError(f"The config.json of {location} is damaged ({error!r}). Download the model again.") from None


def backbone_config(config: dict[str, Any]) -> dict[str, Any]:
    """As `to_keras`, but raises `UnsupportedError`."""
    kind, multimodal = text_type(config), config["model_type"] in MULTIMODAL
    text = _SHARED_DEFAULTS | _DEFAULTS[kind] | (config.get("text_config") or {} if multimodal else config)
    for part in (config, text):
        _check_plain(part, kind)
    for name in RENAMED:
        if not isinstance(text[name], float if name == "rms_norm_eps" else int) or text[name] <= 0:
            raise _setting(text, name)
    settings = {ours: text[theirs] for theirs, ours in RENAMED.items()}
    if kind == "gemma4_text":
        return {"class_name": "Gemma4Backbone", "config": settings | _gemma4(text)}
    if kind == "gemma3_text":
        return {"class_name": "Gemma3Backbone", "config": settings | _gemma3(text, multimodal)}
    settings["intermediate_dim"] *= 2  # For Gemma 1 and 2, KerasHub counts the gate and the up projection together.
    _fixed_rope(_rope(text, text.get("rope_scaling") or text.get("rope_parameters")), _LOCAL_BASE, scalable=False)
    return {"class_name": "GemmaBackbone", "config": settings | (_gemma2(text, 2) if kind == "gemma2" else {})}


def _setting(text: dict[str, Any], name: str) -> UnsupportedError:
    return UnsupportedError(f"{name}={text.get(name)!r:.200}")


def _check_plain(config: dict[str, Any], kind: str) -> None:
    for name in ("quantization_config", "quantization"):
        if config.get(name):
            raise UnsupportedError(f"quantised weights ({name})")
    if config.get("enable_moe_block"):
        raise UnsupportedError("a mixture of experts (enable_moe_block)")
    if not config.get("tie_word_embeddings", True):
        raise UnsupportedError("a head that is not tied to its embedding (tie_word_embeddings)")
    if config.get("attention_bias"):
        raise UnsupportedError("biases (attention_bias)")
    if config.get("use_bidirectional_attention") not in (None, False, "vision"):
        raise _setting(config, "use_bidirectional_attention")
    if config.get("hidden_activation") not in _TANH_GELU:
        raise _setting(config, "hidden_activation")
    # Gemma 1 was published with "gelu", which transformers too reads as the tanh form.
    if kind == "gemma" and config.get("hidden_act") not in (*_TANH_GELU, "gelu"):
        raise _setting(config, "hidden_act")
    if any("Classification" in name for name in config.get("architectures") or ()):
        raise _setting(config, "architectures")


def _pattern(count: int, period: int) -> list[str]:
    return [SLIDING if (index + 1) % period else FULL for index in range(count)]


def _layer_types(text: dict[str, Any], period: int) -> list[str]:
    types = list(text.get("layer_types") or _pattern(text["num_hidden_layers"], period))
    if len(types) != text["num_hidden_layers"] or not set(types) <= {SLIDING, FULL}:
        raise _setting(text, "layer_types")
    if SLIDING in types and not text["sliding_window"]:
        raise _setting(text, "sliding_window")
    return types


def _rope(text: dict[str, Any], given: dict[str, Any] | None, base: float = _LOCAL_BASE) -> dict[str, Any]:
    """One kind of layer's rotation as `rope_theta`, `factor` and `partial_rotary_factor`, from either spelling."""
    given = given or {}
    kind = given.get("rope_type", given.get("type", "default"))
    part = given.get("partial_rotary_factor", text.get("partial_rotary_factor") or 1.0)
    if kind not in ("default", "linear", "proportional"):
        raise UnsupportedError(f"rope_type={kind!r}")
    if part != 1 and kind != "proportional":
        raise UnsupportedError(f"partial_rotary_factor={part} with rope_type={kind!r}")
    return {
        "rope_theta": float(given.get("rope_theta", text.get("rope_theta", base))),
        "factor": 1.0 if kind == "default" else float(given.get("factor", 1.0)),
        "partial_rotary_factor": float(part),
    }


def _fixed_rope(rope: dict[str, Any], base: float, *, scalable: bool = True) -> float:
    """The scaling factor of a rotation whose base KerasHub fixes."""
    if rope["rope_theta"] != base:
        raise UnsupportedError(f"a rope_theta of {rope['rope_theta']:,.0f} where Gemma's is {base:,.0f}")
    if rope["partial_rotary_factor"] != 1:
        raise _setting(rope, "partial_rotary_factor")
    if rope["factor"] != 1 and not scalable:
        raise UnsupportedError(f"rope_scaling by {rope['factor']}")
    return rope["factor"]


def _gemma2(text: dict[str, Any], period: int) -> dict[str, Any]:
    """Gemma 3 has these settings too, with a global layer every 6 in place of every 2."""
    types = _layer_types(text, text.get("sliding_window_pattern", period) if period == 6 else period)
    if SLIDING in types and types != _pattern(len(types), period):
        raise UnsupportedError(f"layer_types or a sliding_window_pattern other than one global layer in {period}")
    if text["query_pre_attn_scalar"] not in (text["head_dim"], text["hidden_size"] // text["num_attention_heads"]):
        raise _setting(text, "query_pre_attn_scalar")
    return {
        "query_head_dim_normalize": text["query_pre_attn_scalar"] == text["head_dim"],
        "use_post_ffw_norm": True,
        "use_post_attention_norm": True,
        "attention_logit_soft_cap": text.get("attn_logit_softcapping"),
        "final_logit_soft_cap": text.get("final_logit_softcapping"),
        "use_sliding_window_attention": SLIDING in types,
        "sliding_window_size": text["sliding_window"] or _SHARED_DEFAULTS["sliding_window"],
    }


def _gemma3(text: dict[str, Any], multimodal: bool) -> dict[str, Any]:
    # transformers stores these caps and does not apply them, so there is no telling what the weights expect.
    for name in ("attn_logit_softcapping", *(["final_logit_softcapping"] if multimodal else [])):
        if text.get(name):
            raise _setting(text, name)
    ropes = text.get("rope_parameters") or {}
    if not set(ropes) <= {SLIDING, FULL}:
        raise _setting(text, "rope_parameters")
    local = _rope(text | {"rope_theta": text.get("rope_local_base_freq", _LOCAL_BASE)}, ropes.get(SLIDING))
    full = _rope(text, (ropes.get(FULL) or {}) | (text.get("rope_scaling") or {}), _GLOBAL_BASE)
    return _gemma2(text, 6) | {
        "image_size": None,
        "vision_encoder": None,
        "local_rope_scaling_factor": _fixed_rope(local, _LOCAL_BASE),
        "global_rope_scaling_factor": _fixed_rope(full, _GLOBAL_BASE),
    }


def _gemma4(text: dict[str, Any]) -> dict[str, Any]:
    types = [*_layer_types(text, 6)[:-1], FULL]  # transformers makes the last layer global, whatever is written.
    shared = text.get("num_kv_shared_layers") or 0
    if set(types[: len(types) - shared]) != set(types):
        raise UnsupportedError(f"layers with no keys to read, as a draft model has (num_kv_shared_layers={shared})")
    ropes = text.get("rope_parameters") or {FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25}}
    local, full = _rope(text, ropes.get(SLIDING)), _rope(text, ropes[FULL], _GLOBAL_BASE)
    if local["partial_rotary_factor"] != 1:
        raise _setting(local, "partial_rotary_factor")
    head_dim, heads = _global_heads(text, types)
    per_layer_rows = text["vocab_size_per_layer_input"]
    return {
        "image_size": None,
        "vision_encoder": None,
        "audio_encoder": None,
        "layer_types": types,
        "sliding_window_size": text["sliding_window"],
        "final_logit_soft_cap": text.get("final_logit_softcapping"),
        "global_head_dim": head_dim,
        "num_global_key_value_heads": heads,
        "num_kv_shared_layers": shared,
        "use_double_wide_mlp": bool(text.get("use_double_wide_mlp")),
        "hidden_size_per_layer_input": text["hidden_size_per_layer_input"] or 0,
        "vocab_size_per_layer_input": None if per_layer_rows == text["vocab_size"] else per_layer_rows,
        "local_rope_wavelength": local["rope_theta"],
        "local_rope_scaling_factor": local["factor"],
        "global_rope_wavelength": full["rope_theta"],
        "global_rope_scaling_factor": full["factor"],
        "global_rope_partial_rotary_factor": full["partial_rotary_factor"],
    }


def _global_heads(text: dict[str, Any], types: list[str]) -> tuple[int, int | None]:
    """The global layers' head size, and their number of key heads if their keys are also their values."""
    keys_are_values = text.get("attention_k_eq_v")
    usual = {name: text[name] for name in ("head_dim", "num_key_value_heads")}
    if "per_layer_config" not in text:
        heads = text.get("num_global_key_value_heads") or usual["num_key_value_heads"]
        return text["global_head_dim"], heads if keys_are_values else None
    changes = {int(index): change for index, change in (text["per_layer_config"] or {}).items()}
    layers = [usual | changes.get(index, {}) for index in range(len(types))]
    last = layers[-1]
    if (
        last.keys() != usual.keys()
        or layers != [last if kind == FULL else usual for kind in types]
        or (last["num_key_value_heads"] != usual["num_key_value_heads"] and not keys_are_values)
    ):
        raise _setting(text, "per_layer_config")
    return last["head_dim"], last["num_key_value_heads"] if keys_are_values else None


MODEL_TYPES = {1: "gemma", 2: "gemma2", 3: "gemma3_text", 4: "gemma4_text"}


def describe(model: ExportedModel) -> dict[str, Any]:
    """Refuses a backbone that mixes the generations' features in a way that transformers has no model for."""
    generation, backbone = model.generation, model.backbone
    config = {
        "architectures": [f"Gemma{generation if generation > 1 else ''}ForCausalLM"],
        "model_type": MODEL_TYPES[generation],
        **{theirs: getattr(backbone, ours) for theirs, ours in RENAMED.items()},
        "intermediate_size": model.stored.shapes["blocks.0.gate"][-1],
        "hidden_act" if generation == 1 else "hidden_activation": "gelu_pytorch_tanh",
        "max_position_embeddings": model.context_length,
        "attention_bias": False,
        "tie_word_embeddings": True,
    }
    if generation > 1:
        config |= {
            "layer_types": [FULL if block.window is None else SLIDING for block in model.architecture.blocks],
            "sliding_window": backbone.sliding_window_size,
            "final_logit_softcapping": backbone.final_logit_soft_cap,
        }
    if generation in (2, 3):
        config["query_pre_attn_scalar"] = round(model.architecture.query_scale**-2)
        config["attn_logit_softcapping"] = backbone.attention_logit_soft_cap
    config |= _gemma4(backbone) if generation == 4 else _gemma3(backbone) if generation == 3 else {"rope_theta": 1e4}
    if difference := _difference(config, model):
        raise UserError(
            f"{model.stored.location} has {difference}, unlike any Gemma {generation} that other runtimes know. "
            "Use --format=keras."
        )
    return config


def _gemma3(backbone: Any) -> dict[str, Any]:
    factor = backbone.global_rope_scaling_factor
    return {
        "rope_theta": 1e6,
        "rope_local_base_freq": 1e4,
        "rope_scaling": None if factor == 1 else {"rope_type": "linear", "factor": float(factor)},
    }


def _gemma4(backbone: Any) -> dict[str, Any]:
    def rope(base: float, factor: float, part: float) -> dict[str, Any]:
        if factor == part == 1:
            return {"rope_type": "default", "rope_theta": float(base)}
        scaling = {} if factor == 1 else {"factor": float(factor)}
        return {"rope_type": "proportional", "rope_theta": float(base), "partial_rotary_factor": part, **scaling}

    return {
        "rope_parameters": {
            SLIDING: rope(backbone.local_rope_wavelength or 1e4, backbone.local_rope_scaling_factor, 1.0),
            FULL: rope(
                backbone.global_rope_wavelength or 1e6,
                backbone.global_rope_scaling_factor,
                backbone.global_rope_partial_rotary_factor,
            ),
        },
        "global_head_dim": backbone.global_head_dim or backbone.head_dim,
        "attention_k_eq_v": backbone.num_global_key_value_heads is not None,
        "num_global_key_value_heads": backbone.num_global_key_value_heads,
        "num_kv_shared_layers": backbone.num_kv_shared_layers,
        "use_double_wide_mlp": backbone.use_double_wide_mlp,
        "hidden_size_per_layer_input": backbone.hidden_size_per_layer_input,
        "vocab_size_per_layer_input": backbone.vocab_size_per_layer_input or backbone.vocabulary_size,
    }


def _difference(config: dict[str, Any], model: ExportedModel) -> str | None:
    """Reads the config back, and says what it has lost."""
    try:
        again = skeleton.backbone(backbone_config(config))
    except UnsupportedError as error:
        return str(error)
    shapes = {name: weight.shape for name, weight in families.named_weights(again).items()}
    if odd := sorted(shapes.items() ^ model.stored.shapes.items()):
        return f"a different set of layers ({odd[0][0]})"
    ours, theirs = dataclasses.asdict(model.architecture), dataclasses.asdict(families.architecture(again))
    odd_settings = [name for name in ours if ours[name] != theirs[name]]
    return f"its own attention settings ({odd_settings[0]})" if odd_settings else None
