"""Which files of a published model we need: a KerasHub preset, a Hugging Face model or a Flax checkpoint."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from gemma_keras.errors import UserError

_TOKENIZERS = ("tokenizer.model", "tokenizer.json", "assets/tokenizer/vocabulary.spm")
_SETTINGS = (
    *("*config.json", "preprocessor.json", "metadata.json", "task.json", "*_converter.json"),
    *("special_tokens_map.json", "added_tokens.json", "chat_template.*", "sentencepiece.bpe.model"),
    *("gemma_keras_template.json", "gemma_keras_export.json"),
)
_WEIGHT_FORMATS = (("*.weights.h5", "*.weights.json"), ("*.safetensors", "*.safetensors.index.json"))
_OTHER_RUNTIMES = (".gguf", ".bin", ".pt", ".pth", ".ckpt", ".onnx", ".tflite", ".task", ".litertlm", ".sbs")
_TEXT = (".json", ".jinja", ".flags", ".spm", ".model")


def needed(names: Collection[str]) -> list[str]:
    """The files that make up a model, with the small ones first."""
    return _settings(names) + _weights(names)


def in_release(handle: str, names: Collection[str], *, weights: bool) -> list[str]:
    """The files to fetch from a model on Kaggle or Hugging Face."""
    if not any(name in names for name in _TOKENIZERS) or (weights and not _weights(names)):
        raise UserError(
            f"{handle} has no {'weights and tokenizer' if weights else 'tokenizer'} that can be read here. "
            "Choose its Keras, Transformers (safetensors) or Flax release."
        )
    return needed(names) if weights else _one_tokenizer(_settings(names))


def in_folder(names: Collection[str], *, weights: bool) -> list[str]:
    """The files to fetch from a user's own folder, which may have any layout."""
    if weights:
        return [name for name in names if not name.endswith(_OTHER_RUNTIMES)]
    return _one_tokenizer([name for name in names if name.endswith(_TEXT)])


def _settings(names: Collection[str]) -> list[str]:
    return _at_top(names, *_SETTINGS) + [name for name in _TOKENIZERS if name in names]


def _weights(names: Collection[str]) -> list[str]:
    for tensors, index in _WEIGHT_FORMATS:
        if found := _at_top(names, tensors):
            return _at_top(names, index) + found
    if "config.json" in names:
        return []
    # A Flax release has no config, and keeps an Orbax checkpoint in a folder beside its tokenizer.
    return sorted(name for name in names if "/" in name and not name.endswith(_OTHER_RUNTIMES))


def _one_tokenizer(names: list[str]) -> list[str]:
    """Leaves out tokenizer.json where it is only a far larger copy of tokenizer.model."""
    return [name for name in names if name != "tokenizer.json" or "tokenizer.model" not in names]


def _at_top(names: Collection[str], *patterns: str) -> list[str]:
    return sorted(name for name in names if "/" not in name and any(fnmatchcase(name, each) for each in patterns))
