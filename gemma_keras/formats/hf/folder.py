"""A Hugging Face folder's safetensors, read a weight at a time and written merged. Only the text part is kept."""

import contextlib
import functools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from huggingface_hub import split_state_dict_into_shards_factory
from safetensors import safe_open
from safetensors.numpy import save_file

from gemma_keras.data.template import TURN_MARKERS
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.errors import UserError
from gemma_keras.formats import files
from gemma_keras.formats.card import FOLDER_LINE
from gemma_keras.formats.exported import DTYPES, ExportedModel, with_progress
from gemma_keras.formats.hf import config as hf_config
from gemma_keras.formats.hf import names
from gemma_keras.formats.hf import tokenizer as hf_tokenizer
from gemma_keras.model.stored import StoredModel

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
METADATA = {"format": "pt"}
_FLOATS = {"F32": np.float32, "BF16": ml_dtypes.bfloat16, "F16": np.float16, "F64": np.float64}
_VALUES_AT_ONCE = 2**24
# An export holds one shard in memory at a time.
SHARD_BYTES = 2 * 10**9


def matches(folder: Path) -> bool:
    if (folder / ADAPTER_CONFIG).exists():
        return True
    return (folder / CONFIG).exists() and "model_type" in files.read_json(folder / CONFIG)


def open_folder(folder: Path, location: str) -> StoredModel:
    if (folder / ADAPTER_CONFIG).exists():
        raise UserError(
            f"{location} is a PEFT adapter, not a whole model. Pass the run that it came from, or merge it into its "
            "base with PEFT's merge_and_unload() and pass that folder."
        )
    settings = files.read_json(folder / CONFIG)
    config = hf_config.to_keras(settings, location)
    template = files.stored_template(folder)
    if template:  # Our exports have a chat template even when they were tuned without turns.
        kind = files.named_kind(location)._replace(chat=bool(template.opening))
    else:
        kind = _untuned_kind(folder, location)
    kind = files.exported_kind(folder) or kind
    stored = StoredModel(
        location=location,
        config=config,
        vocabulary=Vocabulary(_tokenizer(folder, config["config"]["vocabulary_size"], location)),
        reader=_SafetensorFiles(folder, hf_config.text_type(settings), location).read,
        chat=kind.chat,
        translator=kind.translator,
        template=template,
    )
    return files.scale_queries(stored, hf_config.query_factor(settings))


def _untuned_kind(folder: Path, location: str) -> files.ModelKind:
    chat_template, named = _chat_template(folder), files.named_kind(location)
    # Some base models have a chat template that only passes the text through.
    has_turns = any(begin in chat_template for begin, _ in TURN_MARKERS)
    translator = "translategemma" if "source_lang_code" in chat_template else named.translator
    return files.ModelKind(chat=has_turns or named.chat, translator=translator)


def _chat_template(folder: Path) -> str:
    settings = folder / "tokenizer_config.json"
    own = "".join(path.read_text("utf-8", "replace") for path in folder.glob("chat_template.*"))
    return own or str(settings.exists() and files.read_json(settings).get("chat_template"))


def _tokenizer(folder: Path, rows: int, location: str) -> bytes:
    if (folder / "tokenizer.model").exists():
        return (folder / "tokenizer.model").read_bytes()
    if (folder / "tokenizer.json").exists():
        return hf_tokenizer.to_sentencepiece(files.read_json(folder / "tokenizer.json"), rows, location)
    raise UserError(f"{location} has no tokenizer.model or tokenizer.json. Save the model with its tokenizer.")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with files.damage_explained(path), safe_open(path, "numpy") as file:
        yield file


class _SafetensorFiles:
    """A folder's safetensors files. No file is opened until a weight is read."""

    def __init__(self, folder: Path, model_type: str, location: str) -> None:
        self._folder = folder
        self._model_type = model_type
        self._location = location

    @functools.cached_property
    def _files(self) -> dict[str, Path]:
        """The file of each tensor. As in transformers, a single file wins over an index."""
        if (self._folder / WEIGHTS).exists():
            with _opened(self._folder / WEIGHTS) as file:
                return dict.fromkeys(file.keys(), self._folder / WEIGHTS)
        if not (self._folder / INDEX).exists():
            raise UserError(
                f"{self._location} has no {WEIGHTS} or {INDEX}. Download the whole model, in safetensors format."
            )
        shards = files.read_json(self._folder / INDEX).get("weight_map", {})
        return {key: self._folder / Path(name).name for key, name in shards.items()}

    def read(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        prefix = names.find_prefix(self._files)
        key = names.key(name, self._model_type, names.TEXT_PREFIX if prefix is None else prefix)
        if key not in self._files:
            raise UserError(f"The weights of {self._location} have no {key}. Download the whole model again.")
        if (bias := key.removesuffix("weight") + "bias") in self._files:
            raise UserError(f"{self._location} has biases ({bias}), which Gemma has not. They are not supported.")
        stored_shape = names.tensor_shape(name, shape)
        tensor = files.aligned_array(stored_shape, self._dtype(key, stored_shape))
        for rows, values in self._parts(key, stored_shape):
            tensor[rows] = values
        # transformers uses a stored head that differs from the embedding, whatever the config says.
        heads = self._files.keys() & names.HEADS if name == "embedding" else ()
        for head in heads:
            self._dtype(head, shape)
            if not all(np.array_equal(tensor[rows], values) for rows, values in self._parts(head, shape)):
                raise UserError(
                    f"{self._location} has a head that is not tied to its embedding ({head}), which is not supported."
                )
        if not names.is_linear(name, shape):
            return names.from_tensor(name, tensor, shape)
        kernel = files.aligned_array(shape, tensor.dtype)
        kernel[...] = names.from_tensor(name, tensor, shape)
        return kernel

    def _dtype(self, key: str, shape: tuple[int, ...]) -> np.dtype:
        """The type of a tensor, which is checked to be floats of that shape."""
        with _opened(self._files[key]) as file:
            stored = file.get_slice(key)
            kind, stored_shape = stored.get_dtype(), tuple(stored.get_shape())
        if kind not in _FLOATS:
            raise UserError(
                f"{self._location} is quantised ({key} is {kind}). Use the float model, with --quantize=int8 to save "
                "memory."
            )
        if stored_shape != shape:
            raise UserError(
                f"In {self._location}, {key} has the shape {stored_shape} where config.json calls for {shape}. "
                "Its files do not belong together: download it again."
            )
        return np.dtype(_FLOATS[kind])

    def _parts(self, key: str, shape: tuple[int, ...]) -> Iterator[tuple[slice, np.ndarray]]:
        """A tensor in slices of rows. The file is mapped anew for each, so that the pages already read are freed."""
        step = max(1, _VALUES_AT_ONCE // math.prod(shape[1:]))
        for start in range(0, shape[0], step):
            rows = slice(start, min(start + step, shape[0]))
            with _opened(self._files[key]) as file:
                values = file.get_slice(key)[rows]
            yield rows, values


def write(model: ExportedModel, folder: Path) -> str:
    config = hf_config.from_keras(model) | hf_tokenizer.token_ids(model)
    files.write_json(folder / CONFIG, config | {"dtype": model.precision, "torch_dtype": model.precision})
    hf_tokenizer.write(model, folder)

    stored, dtype = model.stored, DTYPES[model.precision]
    # Older vLLM demands a key norm even in a layer that shares another's keys, where no runtime uses it.
    sharing = [index for index, block in enumerate(model.architecture.blocks) if block.keys_from is not None]
    unused = {f"blocks.{index}.key_norm": stored.shapes[f"blocks.{index}.query_norm"] for index in sharing}
    shapes = stored.shapes | unused
    keys = {names.key(name, config["model_type"]): name for name in shapes}
    split = split_state_dict_into_shards_factory(
        {key: shapes[name] for key, name in keys.items()},
        get_storage_size=lambda shape: math.prod(shape) * dtype.itemsize,
        filename_pattern="model{suffix}.safetensors",
        max_shard_size=SHARD_BYTES,
    )

    def tensor(name: str) -> np.ndarray:
        weight = np.ones(unused[name]) if name in unused else stored.read(name)
        return np.ascontiguousarray(names.to_tensor(name, weight), dtype)

    for file, shard in split.filename_to_tensors.items():
        save_file({key: tensor(keys[key]) for key in with_progress(shard)}, folder / file, METADATA)
    if split.is_sharded:
        files.write_json(folder / INDEX, {"metadata": split.metadata, "weight_map": split.tensor_to_filename})
    return usage(model)


def usage(model: ExportedModel, loader: str = "transformers.AutoModelForCausalLM") -> str:
    prompt = 'tokenizer("Hello.", return_tensors="pt")'
    if model.template:
        prompt = (
            'tokenizer.apply_chat_template(\n    [{"role": "user", "content": "Hello."}], '
            'add_generation_prompt=True, return_dict=True, return_tensors="pt"\n)'
        )
    imports = "\n".join(f"import {module}" for module in sorted({loader.partition(".")[0], "transformers"}))
    return f"""```python
{imports}

{FOLDER_LINE}
tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
model = {loader}.from_pretrained(folder)
inputs = {prompt}
output = model.generate(**inputs, max_new_tokens=256, do_sample=False, eos_token_id={model.stop_ids})
print(tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))
```"""
