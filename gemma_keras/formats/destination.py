"""Which files an export writes, and how an earlier export is recognised."""

import fnmatch
import posixpath
import shlex

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.formats.files import TEMPLATE_FILE
from gemma_keras.secrets import redact
from gemma_keras.storage import outputs

MARKER = "gemma_keras_export.json"
CARD, MODELFILE, GGUF = "README.md", "Modelfile", "model.gguf"
_TOKENIZER = ("tokenizer.model", "tokenizer.json", "tokenizer_config.json", "generation_config.json")
_HF = ("config.json", "model.safetensors", *_TOKENIZER)
# Each format's own files. Shards are numbered.
_FILES = {
    "keras": (
        *("config.json", "metadata.json", "task.json", "preprocessor.json", "tokenizer.json"),
        *("assets/tokenizer/vocabulary.spm", "model.weights.h5", "model.weights.json", "model_?????.weights.h5"),
    ),
    "hf": (*_HF, "model.safetensors.index.json", "model-?????-of-?????.safetensors"),
    "peft": ("adapter_config.json", "adapter_model.safetensors", *_TOKENIZER, *(f"base/{name}" for name in _HF)),
    "gguf": (GGUF, MODELFILE),
}


def folder(location: str, form: str) -> outputs.OwnedFiles:
    """Another model's files would be taken for part of the export, so the first export needs a folder of its own."""
    present = [name for name in storage.list_names(location) if not name.startswith(".")]
    if present and MARKER not in present:
        raise UserError(
            f"{redact(location)} holds other files and no {MARKER}, so it will not be replaced. "
            "Choose a new or empty folder."
        )

    def names(form: str) -> list[str]:
        own = (fnmatch.filter(present, name) if "?" in name else [name] for name in _FILES[form])
        return [MARKER, CARD, TEMPLATE_FILE, *(name for each in own for name in each)]

    def recognise() -> list[str]:
        earlier = str(outputs.read_object(storage.join(location, MARKER)).get("format"))
        return names(earlier) if earlier in _FILES else []

    return outputs.OwnedFiles(folder=location, kind="export", names=names(form), recognise=recognise, read_whole=True)


def single_file(location: str) -> outputs.OwnedFiles:
    """A GGUF file, its card, and its Modelfile, which has a longer name if the folder has another model's."""
    parent, name = posixpath.split(location)
    card, heading = f"{name}.md", modelfile_heading(name)

    def holds(file: str, text: str) -> bool:
        return text.encode() in storage.read_start(storage.join(parent, file), 2**14)[0]

    def recognise() -> list[str]:
        exported = [name, card] if holds(card, "Exported by gemma-keras in the gguf format") else []
        return exported + [modelfile] * holds(modelfile, heading)

    taken = storage.exists(storage.join(parent, MODELFILE)) and not holds(MODELFILE, heading)
    modelfile = f"{name}.{MODELFILE}" if taken else MODELFILE
    return outputs.OwnedFiles(folder=parent, kind=name, names=[name, card, modelfile], recognise=recognise)


def modelfile_heading(model_file: str) -> str:
    return f"# Written by gemma-keras for {shlex.quote(model_file)}\n"
