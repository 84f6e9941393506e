"""KerasHub backbones whose weights have shapes but no values yet, so that loading draws no random ones first."""

import functools
import json
from typing import Any

import cachetools
import keras
import numpy as np

from gemma_keras import keras_internals
from gemma_keras.model import families, sharding

_INT8_LAYERS = r".*/(query|key|value|attention_output|ffw_gating|ffw_gating_2|ffw_linear)"
_DESCRIBED = cachetools.LRUCache[str, keras.Model](16)
_key = functools.partial(json.dumps, sort_keys=True)


def backbone(config: dict[str, Any], policy: str = "float32", *, int8: bool = False) -> keras.Model:
    """A backbone for the caller alone. Building one is slow, so it takes over a `described` one where that serves."""
    if policy == "float32" and not int8 and (built := _DESCRIBED.pop(_key(config), None)) is not None:
        return built
    dtype: Any = policy
    if int8:
        dtype = keras.dtype_policies.DTypePolicyMap(default_policy=policy)
        dtype[_INT8_LAYERS] = keras.dtype_policies.get(f"int8_from_{policy}")
    with keras_internals.no_values():
        return families.BACKBONES[config["class_name"]](**config["config"], dtype=dtype)


@cachetools.cached(_DESCRIBED, key=_key)
def described(config: dict[str, Any]) -> keras.Model:
    """A backbone to read shapes and settings from. Callers share it, and must not change it."""
    return backbone(config)


def fill(variable: keras.Variable, value: np.ndarray) -> None:
    """Assigns a host array, of which no device ever holds more than its own part."""
    value = np.asarray(value).astype(variable.dtype, copy=False).reshape(variable.shape)
    variable.assign(sharding.to_device(value, keras_internals.layout_of(variable)))
