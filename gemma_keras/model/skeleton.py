"""KerasHub backbones whose weights have shapes but no values yet, so that loading draws no random ones first."""

import functools
import json
from typing import Any

import keras
import numpy as np

from gemma_keras import keras_internals
from gemma_keras.model import families, sharding

_INT8_LAYERS = r".*/(query|key|value|attention_output|ffw_gating|ffw_gating_2|ffw_linear)"


def backbone(config: dict[str, Any], policy: str = "float32", *, int8: bool = False) -> keras.Model:
    dtype: Any = policy
    if int8:
        dtype = keras.dtype_policies.DTypePolicyMap(default_policy=policy)
        dtype[_INT8_LAYERS] = keras.dtype_policies.get(f"int8_from_{policy}")
    with keras_internals.no_values():
        return families.BACKBONES[config["class_name"]](**config["config"], dtype=dtype)


def described(config: dict[str, Any]) -> keras.Model:
    """A backbone to read shapes and settings from. Building one is slow, so callers share it and must not change it."""
    return _shared_backbone(json.dumps(config, sort_keys=True))


@functools.lru_cache(maxsize=16)
def _shared_backbone(config: str) -> keras.Model:
    return backbone(json.loads(config))


def fill(variable: keras.Variable, value: np.ndarray) -> None:
    """Assigns a host array, of which no device ever holds more than its own part."""
    value = np.asarray(value).astype(variable.dtype, copy=False).reshape(variable.shape)
    variable.assign(sharding.to_device(value, keras_internals.layout_of(variable)))
