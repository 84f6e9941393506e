"""Google's Flax releases of Gemma 1 and 2: a `tokenizer.model` beside a folder with an Orbax checkpoint."""

import functools
import itertools
from pathlib import Path

import numpy as np

from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.errors import UserError
from gemma_keras.formats import files
from gemma_keras.formats.flax import arrays as flax_arrays
from gemma_keras.formats.flax import settings as flax_settings
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import models

_TOKENIZER = "tokenizer.model"
_HUBS = ("kaggle://", "hf://")
_EMBEDDING = "embedder/input_embedding"
_GATING = "mlp/gating_einsum"
# Our name for each part of a block, the array that holds it, and its place there if several are stacked.
_ArrayNames = dict[str, tuple[str, int | None]]
_FUSED_QKV: _ArrayNames = {part: ("attn/qkv_einsum", index) for index, part in enumerate(("query", "key", "value"))}
_SEPARATE_QKV: _ArrayNames = {
    "query": ("attn/q_einsum", None),
    "key": ("attn/kv_einsum", 0),
    "value": ("attn/kv_einsum", 1),
}
_COMMON: _ArrayNames = {
    "pre_attention_norm": ("pre_attention_norm", None),
    "output": ("attn/attn_vec_einsum", None),
    "pre_ffw_norm": ("pre_ffw_norm", None),
    "gate": (_GATING, 0),
    "up": (_GATING, 1),
    "down": ("mlp/linear", None),
}
_POST_NORMS: _ArrayNames = {name: (name, None) for name in ("post_attention_norm", "post_ffw_norm")}


def matches(folder: Path) -> bool:
    return not (folder / "config.json").exists() and (
        (folder / _TOKENIZER).is_file() or flax_arrays.is_checkpoint(folder)
    )


def open_folder(folder: Path, location: str) -> StoredModel:
    vocabulary = _vocabulary(folder, location)
    if location.startswith(_HUBS):
        # The weights are not here yet, or only some of them are.
        sizes, name = flax_settings.sizes_by_handle(location), ""
        opened = functools.cache(lambda: _FlaxWeights(folder, location, sizes))
    else:
        # In a bucket nothing but the weights says what the model is.
        checkpoint = _FlaxWeights(models.fetch_model(location, weights=True) if "://" in location else folder, location)
        sizes, name = checkpoint.sizes, checkpoint.arrays.folder.name
        opened = functools.cache(lambda: checkpoint)
    return StoredModel(
        location=location,
        # The rows past the vocabulary are padding for TPUs. KerasHub's presets leave them out too.
        config=flax_settings.backbone_config(sizes, vocabulary.size, name),
        vocabulary=vocabulary,
        reader=lambda name, shape: opened().read(name, shape),
        chat=any(map(files.named_as_instruction_tuned, (location, name))),
    )


class _FlaxWeights:
    """A checkpoint that is known to hold every weight of Gemma 1 or 2, and nothing that would be lost."""

    def __init__(self, folder: Path, location: str, expected: flax_settings.Sizes | None = None) -> None:
        self.location = location
        self.arrays = flax_arrays.Arrays(_orbax_folder(folder, location))
        self.sizes = flax_settings.sizes_by_shapes(self.arrays.shapes, location)
        if expected and self.sizes != expected:
            raise UserError(
                f"The weights of {location} have {self.sizes}, where its name calls for {expected}. "
                f"To load them as they are, pass --model={folder}."
            )
        if self.sizes.generation == 2 and self.sizes.hidden == self.sizes.feed_forward:
            raise UserError(f"The gates of {location} are square, so nothing says whether they are stored transposed.")
        self.array_names = self._array_names()
        needed = {array for array, _ in self.array_names.values()}
        if missing := sorted(needed - self.arrays.shapes.keys()):
            raise UserError(f"{location} has no {missing[0]}. Download the whole model again.")
        if unknown := sorted(self.arrays.shapes.keys() - needed):
            raise UserError(
                f"{location} holds {unknown[0]}, which Gemma 1 and 2 do not have. "
                "Pass a checkpoint of the model's weights alone, with any adapters merged."
            )

    def read(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        array, index = self.array_names[name]
        if array == _EMBEDDING:
            if (rows := self.arrays.shapes[array][0]) < shape[0]:
                raise UserError(
                    f"The tokenizer of {self.location} has {shape[0]:,} pieces and its embedding {rows:,} rows, "
                    "so they do not belong together. Download the model again."
                )
            return self.arrays.read(array, slice(shape[0]))
        weight = self.arrays.read(array, ... if index is None else index)
        # Gemma 2 9B and 27B store their gates as `[feed_forward, hidden]`.
        return weight.T if array.endswith(_GATING) and weight.shape != shape else weight

    def _array_names(self) -> _ArrayNames:
        block = _COMMON | (_FUSED_QKV if "layer_0/attn/qkv_einsum" in self.arrays.shapes else _SEPARATE_QKV)
        block |= _POST_NORMS if self.sizes.generation == 2 else {}
        array_names: _ArrayNames = {"embedding": (_EMBEDDING, None), "final_norm": ("final_norm", None)}
        for layer, (part, (array, index)) in itertools.product(range(self.sizes.layers), block.items()):
            array_names[f"blocks.{layer}.{part}"] = (f"layer_{layer}/{array}", index)
        return array_names


def _vocabulary(folder: Path, location: str) -> Vocabulary:
    for path in (folder / _TOKENIZER, folder.absolute().parent / _TOKENIZER):
        if path.is_file():
            return Vocabulary(path.read_bytes())
    raise UserError(f"{location} is an Orbax checkpoint with no {_TOKENIZER} in it or beside it. Put Gemma's there.")


def _orbax_folder(folder: Path, location: str) -> Path:
    if flax_arrays.is_checkpoint(folder):
        return folder
    found = sorted(filter(flax_arrays.is_checkpoint, folder.iterdir()))
    if not found:
        raise UserError(f"{location} has a {_TOKENIZER} but no config.json and no Orbax checkpoint. Download it again.")
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise UserError(f"{location} holds several Orbax checkpoints ({names}). Pass the folder of one.")
    return found[0]
