"""A transformers `config.json` to KerasHub settings and back. What either cannot say exactly is refused."""

import dataclasses
from typing import Any, NamedTuple

from gemma_keras.errors import UserError
from gemma_keras.formats.exported import ExportedModel
from gemma_keras.formats.files import damage_explained
from gemma_keras.model import families, skeleton

Settings = dict[str, Any]

SLIDING, FULL = "sliding_attention", "full_attention"
# The settings that every generation has: transformers' name, then KerasHub's.
_RENAMED = {
    "vocab_size": "vocabulary_size",
    "num_hidden_layers": "num_layers",
    "num_attention_heads": "num_query_heads",
    "num_key_value_heads": "num_key_value_heads",
    "hidden_size": "hidden_dim",
    "intermediate_size": "intermediate_dim",
    "head_dim": "head_dim",
    "rms_norm_eps": "layer_norm_epsilon",
}
# A config, and above all a multimodal one's text_config, may leave out whatever equals transformers' default.
_COMMON: Settings = {
    "vocab_size": 256_000,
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
_GEMMA1 = {"hidden_size": 3072, "intermediate_size": 24576, "num_attention_heads": 16, "num_key_value_heads": 16}
_GEMMA4 = {"vocab_size": 262_144, "num_hidden_layers": 30, "global_head_dim": 512}


class _ModelType(NamedTuple):
    generation: int
    defaults: Settings


# An export takes the first type of its generation.
_TYPES = {
    "gemma": _ModelType(1, _GEMMA1 | {"num_hidden_layers": 28}),
    "gemma2": _ModelType(2, {"attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0}),
    "gemma3_text": _ModelType(3, {"vocab_size": 262_208}),
    "gemma4_text": _ModelType(4, _GEMMA4 | {"sliding_window": 512, "hidden_size_per_layer_input": 256}),
    "gemma4_unified_text": _ModelType(4, _GEMMA4 | {"sliding_window": 1024, "hidden_size_per_layer_input": 0}),
}
MULTIMODAL = {kind.removesuffix("_text"): kind for kind in _TYPES if kind.endswith("_text")}
_TANH_GELU = (None, "gelu_pytorch_tanh", "gelu_new")
_LOCAL_BASE, _GLOBAL_BASE = 10_000.0, 1_000_000.0


class _UnsupportedError(Exception):
    """Its message names a setting that our model cannot reproduce."""


def to_keras(config: Settings, location: str) -> Settings:
    """The text backbone, in the form of `families.text_config`."""
    if text_type(config) not in _TYPES:
        raise UserError(
            f"{location} is a model of type {config.get('model_type')}. Only Gemma 1, 2, 3 and 4 language models "
            f"are supported: {', '.join([*_TYPES, *MULTIMODAL])}."
        )
    try:
        with damage_explained(f"The config.json of {location}"):
            return _read(config)
    except _UnsupportedError as error:
        raise UserError(
            f"{location} has {error}, which is not supported. Choose a dense, unquantised Gemma language model."
        ) from None


def from_keras(model: ExportedModel) -> Settings:
    """The `config.json` of an export. Refuses a mix of features that transformers has no model for."""
    generation, backbone = model.generation, model.backbone
    _, _, write = _GENERATIONS[generation]
    config = {
        "architectures": [f"Gemma{generation if generation > 1 else ''}ForCausalLM"],
        "model_type": next(kind for kind in _TYPES if _TYPES[kind].generation == generation),
        **{theirs: getattr(backbone, ours) for theirs, ours in _RENAMED.items()},
        "intermediate_size": model.stored.shapes["blocks.0.gate"][-1],
        "max_position_embeddings": model.context_length,
        "attention_bias": False,
        "tie_word_embeddings": True,
        **write(model),
    }
    if lost := _lost_in_round_trip(config, model):
        raise UserError(
            f"{model.stored.location} has {lost}, unlike any Gemma {generation} that other runtimes know. "
            "Use --format=keras."
        )
    return config


def text_type(config: Settings) -> str:
    kind = str(config.get("model_type"))
    return MULTIMODAL.get(kind, kind)


def query_factor(config: Settings) -> float:
    """What the queries' weights are multiplied by on loading, for a scale that KerasHub has no setting for."""
    text = _text(config)
    if _TYPES[text_type(config)].generation not in (2, 3) or _scales_by_hidden(text):
        return 1.0
    return (text["head_dim"] / text["query_pre_attn_scalar"]) ** 0.5


def _text(config: Settings) -> Settings:
    given = (config.get("text_config") or {}) if config["model_type"] in MULTIMODAL else config
    return _COMMON | _TYPES[text_type(config)].defaults | given | {"model_type": config["model_type"]}


def _read(config: Settings) -> Settings:
    text = _text(config)
    _check_plain(config)
    _check_plain(text)
    for name in (*_RENAMED, "query_pre_attn_scalar"):
        kind = int | float if name in ("rms_norm_eps", "query_pre_attn_scalar") else int
        if not isinstance(text[name], kind) or text[name] <= 0:
            raise _unsupported(text, name)
    class_name, read, _ = _GENERATIONS[_TYPES[text_type(config)].generation]
    return {"class_name": class_name, "config": {ours: text[theirs] for theirs, ours in _RENAMED.items()} | read(text)}


def _lost_in_round_trip(config: Settings, model: ExportedModel) -> str | None:
    try:
        again = skeleton.described(_read(config))
    except _UnsupportedError as error:
        return str(error)
    shapes = {name: weight.shape for name, weight in families.named_weights(again).items()}
    if odd := sorted(shapes.items() ^ model.stored.shapes.items()):
        return f"a different set of layers ({odd[0][0]})"
    ours, theirs = dataclasses.asdict(model.architecture), dataclasses.asdict(families.architecture(again))
    return next((f"its own attention settings ({name})" for name in ours if ours[name] != theirs[name]), None)


def _read_gemma1(text: Settings) -> Settings:
    # Gemma 1 was published with "gelu", which transformers too reads as the tanh form.
    if text["model_type"] == "gemma" and text.get("hidden_act") not in (*_TANH_GELU, "gelu"):
        raise _unsupported(text, "hidden_act")
    factor = _rope_scaling(_rope(text, text.get("rope_scaling") or text.get("rope_parameters")), _LOCAL_BASE)
    if factor != 1:
        raise _UnsupportedError(f"rope_scaling by {factor}")
    return {"intermediate_dim": 2 * text["intermediate_size"]}  # KerasHub counts the gate and the up projection.


def _write_gemma1(_: ExportedModel) -> Settings:
    return {"hidden_act": "gelu_pytorch_tanh", "rope_theta": _LOCAL_BASE}


def _read_gemma2(text: Settings) -> Settings:
    return _read_gemma1(text) | _read_attention(text, _layer_types(text, 2), 2)


def _write_gemma2(model: ExportedModel) -> Settings:
    return _write_layers(model) | {
        "query_pre_attn_scalar": round(model.architecture.query_scale**-2),
        "attn_logit_softcapping": model.architecture.attention_cap,
        "rope_theta": _LOCAL_BASE,
    }


def _read_gemma3(text: Settings) -> Settings:
    # transformers stores these caps and does not apply them, so there is no telling what the weights expect.
    caps = ["attn_logit_softcapping"]
    if text["model_type"] in MULTIMODAL:
        caps.append("final_logit_softcapping")
    for name in caps:
        if text.get(name):
            raise _unsupported(text, name)
    ropes = text.get("rope_parameters") or {}
    if not set(ropes) <= {SLIDING, FULL}:
        raise _unsupported(text, "rope_parameters")
    local = _rope(text | {"rope_theta": text.get("rope_local_base_freq", _LOCAL_BASE)}, ropes.get(SLIDING))
    full = _rope(text, (ropes.get(FULL) or {}) | (text.get("rope_scaling") or {}), _GLOBAL_BASE)
    return _read_attention(text, _layer_types(text, text.get("sliding_window_pattern", 6)), 6) | {
        "image_size": None,
        "vision_encoder": None,
        "local_rope_scaling_factor": _rope_scaling(local, _LOCAL_BASE),
        "global_rope_scaling_factor": _rope_scaling(full, _GLOBAL_BASE),
    }


def _write_gemma3(model: ExportedModel) -> Settings:
    factor = model.backbone.global_rope_scaling_factor
    return _write_gemma2(model) | {
        "rope_theta": _GLOBAL_BASE,
        "rope_local_base_freq": _LOCAL_BASE,
        "rope_scaling": None if factor == 1 else {"rope_type": "linear", "factor": float(factor)},
    }


def _read_gemma4(text: Settings) -> Settings:
    types = [*_layer_types(text, 6)[:-1], FULL]  # transformers makes the last layer global, whatever is written.
    shared = text.get("num_kv_shared_layers") or 0
    if set(types[: len(types) - shared]) != set(types):
        raise _UnsupportedError(f"layers with no keys to read, as a draft model has (num_kv_shared_layers={shared})")
    ropes = text.get("rope_parameters") or {FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25}}
    local, full = _rope(text, ropes.get(SLIDING)), _rope(text, ropes[FULL], _GLOBAL_BASE)
    if local["partial_rotary_factor"] != 1:
        raise _unsupported(local, "partial_rotary_factor")
    head_dim, heads = _global_heads(text, types)
    per_layer_rows = text.get("vocab_size_per_layer_input", _GEMMA4["vocab_size"])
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


def _write_gemma4(model: ExportedModel) -> Settings:
    def rope(base: float, factor: float, part: float) -> Settings:
        if factor == part == 1:
            return {"rope_type": "default", "rope_theta": float(base)}
        scaling = {} if factor == 1 else {"factor": float(factor)}
        return {"rope_type": "proportional", "rope_theta": float(base), "partial_rotary_factor": part, **scaling}

    backbone = model.backbone
    part = backbone.global_rope_partial_rotary_factor
    return _write_layers(model) | {
        "rope_parameters": {
            SLIDING: rope(backbone.local_rope_wavelength or _LOCAL_BASE, backbone.local_rope_scaling_factor, 1.0),
            FULL: rope(backbone.global_rope_wavelength or _GLOBAL_BASE, backbone.global_rope_scaling_factor, part),
        },
        "global_head_dim": backbone.global_head_dim or backbone.head_dim,
        "attention_k_eq_v": backbone.num_global_key_value_heads is not None,
        "num_global_key_value_heads": backbone.num_global_key_value_heads,
        "num_kv_shared_layers": backbone.num_kv_shared_layers,
        "use_double_wide_mlp": backbone.use_double_wide_mlp,
        "hidden_size_per_layer_input": backbone.hidden_size_per_layer_input,
        "vocab_size_per_layer_input": backbone.vocab_size_per_layer_input or backbone.vocabulary_size,
    }


# Each generation's KerasHub backbone, and the reader and the writer of the settings that are its own.
_GENERATIONS = {
    1: ("GemmaBackbone", _read_gemma1, _write_gemma1),
    2: ("GemmaBackbone", _read_gemma2, _write_gemma2),
    3: ("Gemma3Backbone", _read_gemma3, _write_gemma3),
    4: ("Gemma4Backbone", _read_gemma4, _write_gemma4),
}


def _read_attention(text: Settings, types: list[str], period: int) -> Settings:
    """What Gemma 2 and 3 share. KerasHub makes every `period`th layer global."""
    if SLIDING in types and types != _pattern(len(types), period):
        raise _UnsupportedError(f"layer_types or a sliding_window_pattern other than one global layer in {period}")
    return {
        "query_head_dim_normalize": not _scales_by_hidden(text),
        "use_post_ffw_norm": True,
        "use_post_attention_norm": True,
        "attention_logit_soft_cap": text.get("attn_logit_softcapping"),
        "final_logit_soft_cap": text.get("final_logit_softcapping"),
        "use_sliding_window_attention": SLIDING in types,
        "sliding_window_size": text["sliding_window"] or _COMMON["sliding_window"],
    }


def _write_layers(model: ExportedModel) -> Settings:
    """What every generation after the first shares."""
    return {
        "hidden_activation": "gelu_pytorch_tanh",
        "layer_types": [FULL if block.window is None else SLIDING for block in model.architecture.blocks],
        "sliding_window": model.backbone.sliding_window_size,
        "final_logit_softcapping": model.architecture.logit_cap,
    }


def _scales_by_hidden(text: Settings) -> bool:
    scalar = text["query_pre_attn_scalar"]
    return scalar != text["head_dim"] and scalar == text["hidden_size"] // text["num_attention_heads"]


def _unsupported(text: Settings, name: str) -> _UnsupportedError:
    return _UnsupportedError(f"{name}={text.get(name)!r:.200}")


def _check_plain(config: Settings) -> None:
    refused = {
        "quantised weights (quantization_config)": config.get("quantization_config") or config.get("quantization"),
        "a mixture of experts (enable_moe_block)": config.get("enable_moe_block"),
        "a head that is not tied to its embedding (tie_word_embeddings)": not config.get("tie_word_embeddings", True),
        "biases (attention_bias)": config.get("attention_bias"),
    }
    for what, present in refused.items():
        if present:
            raise _UnsupportedError(what)
    if config.get("use_bidirectional_attention") not in (None, False, "vision"):
        raise _unsupported(config, "use_bidirectional_attention")
    if config.get("hidden_activation") not in _TANH_GELU:
        raise _unsupported(config, "hidden_activation")
    if any("Classification" in name for name in config.get("architectures") or ()):
        raise _unsupported(config, "architectures")


def _pattern(count: int, period: int) -> list[str]:
    return [SLIDING if (index + 1) % period else FULL for index in range(count)]


def _layer_types(text: Settings, period: int) -> list[str]:
    types = list(text.get("layer_types") or _pattern(text["num_hidden_layers"], period))
    if len(types) != text["num_hidden_layers"] or not set(types) <= {SLIDING, FULL}:
        raise _unsupported(text, "layer_types")
    if SLIDING in types and not text["sliding_window"]:
        raise _unsupported(text, "sliding_window")
    return types


def _rope(text: Settings, given: Settings | None, base: float = _LOCAL_BASE) -> Settings:
    """One layer type's `rope_theta`, `factor` and `partial_rotary_factor`, from the old spelling or the new."""
    outer = {"rope_theta": text.get("rope_theta", base), "partial_rotary_factor": text.get("partial_rotary_factor")}
    rope: Settings = outer | (given or {})
    kind, part = rope.get("rope_type", rope.get("type", "default")), rope["partial_rotary_factor"] or 1.0
    if kind not in ("default", "linear", "proportional"):
        raise _UnsupportedError(f"rope_type={kind!r}")
    if part != 1 and kind != "proportional":
        raise _UnsupportedError(f"partial_rotary_factor={part} with rope_type={kind!r}")
    return {
        "rope_theta": float(rope["rope_theta"]),
        "factor": 1.0 if kind == "default" else float(rope.get("factor", 1.0)),
        "partial_rotary_factor": float(part),
    }


def _rope_scaling(rope: Settings, base: float) -> float:
    """The scaling factor of a RoPE whose base KerasHub fixes at `base`."""
    if rope["rope_theta"] != base:
        raise _UnsupportedError(f"a rope_theta of {rope['rope_theta']:,.0f} where Gemma's is {base:,.0f}")
    if rope["partial_rotary_factor"] != 1:
        raise _unsupported(rope, "partial_rotary_factor")
    return rope["factor"]


def _global_heads(text: Settings, types: list[str]) -> tuple[int, int | None]:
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
        raise _unsupported(text, "per_layer_config")
    return last["head_dim"], last["num_key_value_heads"] if keys_are_values else None
