"""The published shapes of some Gemma models, as KerasHub settings, and models of them with random weights."""

import functools
import json
from pathlib import Path
from typing import Any

_POST_NORMS = {"use_post_ffw_norm": True, "use_post_attention_norm": True, "use_sliding_window_attention": True}
_SECOND = {"attention_logit_soft_cap": 50.0, "final_logit_soft_cap": 30.0, **_POST_NORMS}
_SIZES = (
    "vocabulary_size",
    "num_layers",
    "num_query_heads",
    "num_key_value_heads",
    "hidden_dim",
    "intermediate_dim",
    "head_dim",
)


def _config(class_name: str, *sizes: int, **others: Any) -> dict[str, Any]:
    return {"class_name": class_name, "config": dict(zip(_SIZES, sizes, strict=True)) | others}


_THIRD = {"image_size": None, "vision_encoder": None, "sliding_window_size": 512, **_POST_NORMS}
_LARGER_THIRD = _THIRD | {"sliding_window_size": 1024}
SHAPES = {
    "toy": _config("Gemma3Backbone", 2048, 2, 4, 1, 32, 64, 8, **_THIRD),
    "gemma3_270m": _config("Gemma3Backbone", 262144, 18, 4, 1, 640, 2048, 256, **_THIRD),
    "gemma3_1b": _config("Gemma3Backbone", 262144, 26, 4, 1, 1152, 6912, 256, **_THIRD),
    "gemma3_4b": _config("Gemma3Backbone", 262208, 34, 8, 4, 2560, 10240, 256, **_LARGER_THIRD),
    "gemma3_12b": _config("Gemma3Backbone", 262208, 48, 16, 8, 3840, 15360, 256, **_LARGER_THIRD),
    "gemma3_27b": _config(
        "Gemma3Backbone", 262208, 62, 32, 16, 5376, 21504, 128, query_head_dim_normalize=False, **_LARGER_THIRD
    ),
    "gemma_2b": _config("GemmaBackbone", 256000, 18, 8, 1, 2048, 32768, 256),
    "gemma2_2b": _config("GemmaBackbone", 256000, 26, 8, 4, 2304, 18432, 256, **_SECOND),
    "gemma2_9b": _config("GemmaBackbone", 256000, 42, 16, 8, 3584, 28672, 256, **_SECOND),
    "gemma2_27b": _config(
        "GemmaBackbone", 256000, 46, 32, 16, 4608, 73728, 128, query_head_dim_normalize=False, **_SECOND
    ),
}

# The rank and the matrices of each kind of device's workload.
ADAPTERS = {
    "cpu": (8, ("query", "value")),
    "accelerator": (16, ("query", "key", "value", "output", "gate", "up", "down")),
}


def random_model(shape: str) -> Any:
    from gemma_keras.config import PromptConfig
    from gemma_keras.corpus.demo import demo_pairs
    from gemma_keras.data.learnt_vocabulary import learn_vocabulary
    from gemma_keras.formats import tiny
    from gemma_keras.model.stored import StoredModel

    vocabulary = learn_vocabulary(demo_pairs(20, 0), PromptConfig())
    return StoredModel(
        location=shape, config=SHAPES[shape], vocabulary=vocabulary, reader=functools.partial(tiny.random_weight, 0)
    )


def write_weightless_preset(shape: str, folder: str, **changes: int) -> dict[str, Any]:
    """Enough of a preset for `gemma-keras plan`."""
    tokenizer = Path(folder, "assets", "tokenizer", "vocabulary.spm")
    tokenizer.parent.mkdir(parents=True, exist_ok=True)
    tokenizer.write_bytes(random_model(shape).vocabulary.proto)
    Path(folder, "config.json").write_text(json.dumps(SHAPES[shape] | {"config": SHAPES[shape]["config"] | changes}))
    return {}
