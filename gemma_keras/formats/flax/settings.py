"""A Flax checkpoint has no config. Its settings follow from its shapes, or before it is downloaded from its name."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from gemma_keras.errors import UserError

_OTHER_FORMATS = "Only Gemma 1 and 2 are read from Flax. For a later Gemma, use its Keras or Hugging Face release."
_HANDLE = re.compile(
    r"kaggle://google/(?:(?:code)?gemma/flax/(?:1\.1-)?(2b|7b)|gemma-2/flax/(gemma2-(?:2|9|27)b))(?:-it|-pt)?(?:/\d+)?/?",
    re.IGNORECASE,
)
_SECOND_GENERATION = {
    "use_post_attention_norm": True,
    "use_post_ffw_norm": True,
    "attention_logit_soft_cap": 50.0,
    "final_logit_soft_cap": 30.0,
    "use_sliding_window_attention": True,
    "sliding_window_size": 4096,
}


@dataclasses.dataclass(frozen=True)
class Sizes:
    generation: int
    layers: int
    hidden: int
    feed_forward: int
    heads: int
    key_value_heads: int
    head_dim: int


RELEASES = {
    "2b": Sizes(1, 18, 2048, 16384, 8, 1, 256),
    "7b": Sizes(1, 28, 3072, 24576, 16, 16, 256),
    "gemma2-2b": Sizes(2, 26, 2304, 9216, 8, 4, 256),
    "gemma2-9b": Sizes(2, 42, 3584, 14336, 16, 8, 256),
    "gemma2-27b": Sizes(2, 46, 4608, 36864, 32, 16, 128),
}


def sizes_by_handle(handle: str) -> Sizes:
    if match := _HANDLE.fullmatch(handle):
        return RELEASES[(match[1] or match[2]).lower()]
    raise UserError(
        f"{handle} has no config.json and is not one of Google's Flax releases of Gemma 1 or 2, such as "
        f"kaggle://google/gemma/flax/2b or kaggle://google/gemma-2/flax/gemma2-2b. {_OTHER_FORMATS} "
        "For another Flax checkpoint of Gemma 1 or 2, download it and pass its folder."
    )


def sizes_by_shapes(shapes: Mapping[str, tuple[int, ...]], location: str) -> Sizes:
    if any(name.endswith("query_norm") for name in shapes):
        raise UserError(f"{location} is a Flax checkpoint of Gemma 3 or later. {_OTHER_FORMATS}")
    try:
        heads, head_dim, hidden = shapes["layer_0/attn/attn_vec_einsum"]
        feed_forward, _ = shapes["layer_0/mlp/linear"]
        _, key_value_heads, _, _ = shapes.get("layer_0/attn/qkv_einsum") or shapes["layer_0/attn/kv_einsum"]
    except (KeyError, ValueError):
        raise UserError(f"{location} does not hold the weights of a Gemma. {_OTHER_FORMATS}") from None
    generation = 2 if "layer_0/post_ffw_norm" in shapes else 1
    layers = 1 + max(int(number) for name in shapes for number in re.findall(r"^layer_(\d+)/", name))
    return Sizes(generation, layers, hidden, feed_forward, heads, key_value_heads, head_dim)


def backbone_config(sizes: Sizes, vocab_size: int, name: str = "") -> dict[str, Any]:
    """KerasHub's settings. No shape shows the queries' scale, so for sizes that no release has, `name` decides it."""
    release = next((known for known, its in RELEASES.items() if its == sizes), name.lower())
    settings = {
        "vocabulary_size": vocab_size,
        "num_layers": sizes.layers,
        "num_query_heads": sizes.heads,
        "num_key_value_heads": sizes.key_value_heads,
        "hidden_dim": sizes.hidden,
        "intermediate_dim": 2 * sizes.feed_forward,  # KerasHub counts both halves of the gate.
        "head_dim": sizes.head_dim,
        "query_head_dim_normalize": not (sizes.generation == 2 and "27b" in release),
    }
    return {"class_name": "GemmaBackbone", "config": settings | (_SECOND_GENERATION if sizes.generation == 2 else {})}
