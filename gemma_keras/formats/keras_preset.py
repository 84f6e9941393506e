"""KerasHub preset folders, read a weight at a time and written merged. Only the text part is kept."""

import contextlib
import functools
import inspect
import json
import math
from pathlib import Path
from typing import Any

import h5py
import jax
import keras_hub
import ml_dtypes
import numpy as np

from gemma_keras import runtime
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.errors import UserError
from gemma_keras.formats import chat_templates, files
from gemma_keras.formats.card import FOLDER_LINE
from gemma_keras.formats.exported import ExportedModel, with_progress
from gemma_keras.model import families, skeleton
from gemma_keras.model.stored import StoredModel

# Keras files a model's own layers under their class, numbered in order, and a layer's sublayers under their attribute.
_MODEL_LAYERS = {
    "embedding": "reversible_embedding",
    "final_norm": "rms_normalization",
    "per_layer_embedding": "embedding",
    "per_layer_projection": "dense",
    "per_layer_norm": "rms_normalization",
}
# The group of those layers, and what Keras 2.13 called it.
_GROUPS = ("layers", "_layer_checkpoint_dependencies")
_WEIGHTS, _SHARD_INDEX = "model.weights.h5", "model.weights.json"
SHARD_GIB = 10
# KerasHub 0.32 builds the blocks of Gemma 1 to 3 with this epsilon, and with queries scaled by the head's size,
# whatever the backbone's settings say.
_STOCK_EPSILON = 1e-6


def matches(folder: Path) -> bool:
    return (folder / "config.json").exists() and "class_name" in files.read_json(folder / "config.json")


def open_folder(folder: Path, location: str) -> StoredModel:
    stored = files.read_json(folder / "config.json")
    config = families.text_config(stored, location)
    _check(config, stored["config"].get("dtype"), location)
    tokenizer = folder / "assets" / "tokenizer" / "vocabulary.spm"
    if not tokenizer.exists():
        raise UserError(f"{location} has no assets/tokenizer/vocabulary.spm. Save the preset with its tokenizer.")
    kind = files.exported_kind(folder) or files.named_kind(location)
    return StoredModel(
        location=location,
        config=config,
        vocabulary=Vocabulary(tokenizer.read_bytes()),
        reader=functools.partial(_read, folder, config),
        chat=kind.chat,
        translator=kind.translator,
        template=files.stored_template(folder),
    )


def _check(config: dict[str, Any], policy: Any, location: str) -> None:
    """Refuses a quantised or incomplete config, before any weight is downloaded."""
    # Keras names a quantised policy `int8_from_float32`, or serialises it with a `mode`; alone, or in a map by layer.
    if any(mark in json.dumps(policy) for mark in ("_from_", '"mode"')):
        raise UserError(f"{location} is quantised. Use the float model, with --quantize=int8 to save memory.")
    with files.damage_explained(f"The config.json of {location}"):
        inspect.signature(families.BACKBONES[config["class_name"]].__init__).bind(None, **config["config"])


def _keys(config: dict[str, Any], name: str) -> list[str]:
    """Where the stock loader looks for a weight: under its class and, outside the blocks, under its attribute."""
    if name.startswith("blocks."):
        _, index, part = name.split(".")
        family = config["class_name"].removesuffix("Backbone").lower()
        number = "" if index == "0" else f"_{index}"
        blocks = [f"{family}_{kind}{number}" for kind in ("decoder_block", "text_decoder_block")]
        inside = [] if part == "scalar" else families.BLOCK_PARTS[part].split(".")
        layers = ["/".join([group, block, *inside]) for group in _GROUPS for block in blocks]
    else:
        second_norm = name == "final_norm" and config["config"].get("hidden_size_per_layer_input")
        layers = [f"{group}/{_MODEL_LAYERS[name]}{'_1' if second_norm else ''}" for group in _GROUPS]
        layers += [families.MODEL_PARTS[name], f"_{families.MODEL_PARTS[name]}"]
    return [f"{layer}/vars/0" for layer in layers]


def _weight_files(folder: Path) -> list[Path]:
    """The single weights file if there is one, as in KerasHub, or else the shards that the index names."""
    names = {_WEIGHTS}
    if not (folder / _WEIGHTS).exists() and (folder / _SHARD_INDEX).exists():
        shards = files.read_json(folder / _SHARD_INDEX).get("weight_map", {}).values()
        names = {name for shard in shards for name in ([shard] if isinstance(shard, str) else shard)}
    if missing := sorted(name for name in names if not (folder / name).is_file()):
        raise UserError(f"{folder} has no {missing[0]}. Download the whole model again.")
    return [folder / name for name in sorted(names)]


def _read(folder: Path, config: dict[str, Any], name: str, _: tuple[int, ...]) -> np.ndarray:
    keys = _keys(config, name)
    surplus = _keys(config, f"blocks.{config['config']['num_layers']}.pre_attention_norm")
    for path in _weight_files(folder):
        with files.damage_explained(path), h5py.File(path) as file:
            if any(key in file for key in surplus):
                raise UserError(f"{path} has more blocks than its config.json. Download the model again.")
            if key := next((key for key in keys if key in file), None):
                return _values(file, key)
    raise UserError(f"The weights in {folder} have no {keys[0]}, which its config.json calls for. Download it again.")


def _values(file: h5py.File, key: str) -> np.ndarray:
    stored = file[key]
    # Otherwise a preset could copy any of the user's files into a model that is then published.
    if stored.external or stored.is_virtual or stored.file != file:
        raise UserError(f"In {file.filename}, {key} points to another file. Keras never writes that: do not use it.")
    value = files.aligned_array(stored.shape, stored.dtype)
    if (offset := stored.id.get_offset()) is None:  # It is stored in chunks.
        stored.read_direct(value)
    else:  # h5py would let only one thread read at a time.
        with open(file.filename, "rb") as raw:
            raw.seek(offset)
            raw.readinto(value.reshape(-1).view(np.uint8).data)
    # HDF5 has no bfloat16, so Keras stores it as two opaque bytes.
    return value.view(ml_dtypes.bfloat16) if value.dtype.kind == "V" else value


def write(model: ExportedModel, folder: Path) -> str:
    stored, config = model.stored, model.stored.config
    if model.generation < 4:
        if model.architecture.epsilon != _STOCK_EPSILON:
            raise UserError(
                f"{stored.location} has a norm epsilon of {model.architecture.epsilon}, which KerasHub's blocks "
                "ignore. Use --format=hf."
            )
        stored = files.scale_queries(stored, model.architecture.query_scale * model.backbone.head_dim**0.5)
        config = config | {"config": config["config"] | {"query_head_dim_normalize": True}}
    with _on_host():
        backbone = skeleton.backbone(config, model.precision)
        weights = families.named_weights(backbone)
        for name in with_progress(weights):
            skeleton.fill(weights[name], stored.read(name))
        with runtime.native_logs_held_back():
            task = _task(model, backbone)
        # Keras cannot split a weight, and Gemma 4 E4B's per-layer embedding is larger than a usual shard.
        largest = max(math.prod(weight.shape) * np.dtype(weight.dtype).itemsize for weight in weights.values())
        task.save_to_preset(str(folder), max_shard_size=max(SHARD_GIB, largest / 2**30))
    return _usage(model)


def _on_host() -> contextlib.AbstractContextManager[Any]:
    """Keeps new arrays in host memory: a model that was trained on several accelerators may not fit on one."""
    try:
        return jax.default_device(jax.local_devices(backend="cpu")[0])
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out.
        return contextlib.nullcontext()


def _task_name(model: ExportedModel) -> str:
    """The class that the card names. For Gemma 4, plain `CausalLM.from_preset` may pick the assistant's class."""
    return model.stored.config["class_name"].replace("Backbone", "CausalLM")


def _task(model: ExportedModel, backbone: Any) -> Any:
    task = getattr(keras_hub.models, _task_name(model))
    tokenizer = task.preprocessor_cls.tokenizer_cls
    text_only = {name: False for name in inspect.signature(tokenizer.__init__).parameters if name.startswith("has_")}
    preprocessor = task.preprocessor_cls(
        tokenizer=tokenizer(model.stored.vocabulary.proto, **text_only), add_start_token=model.bos
    )
    return task(backbone=backbone, preprocessor=preprocessor)


def _usage(model: ExportedModel) -> str:
    before, after = chat_templates.around(model.template) if model.template else ("", "")
    # A backtick in the template must not end the code block.
    prompt = repr(f"{before}Hello.{after}").replace("`", r"\x60")
    return f"""```python

{FOLDER_LINE}
model = keras_hub.models.{_task_name(model)}.from_preset(folder)
model.compile(sampler="greedy")
prompt = {prompt}
print(model.generate(prompt, max_length=256, stop_token_ids={model.stop_ids}, strip_prompt=True))
```"""
