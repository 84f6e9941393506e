"""Which files an export writes, and how an earlier export is recognised."""

import fnmatch
import posixpath
import shlex
from collections.abc import Collection

from gemma_keras import runs, storage
from gemma_keras.errors import UserError
from gemma_keras.formats.files import MARKER, TEMPLATE_FILE
from gemma_keras.secrets import redact
from gemma_keras.services import model_files
from gemma_keras.storage import outputs

KIND = "export"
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


def folder(location: str, form: str, *, overwrite: bool) -> outputs.OwnedFiles:
    """An export's files in a folder. Without `overwrite`, the folder must be new, empty or an earlier export."""
    present = [name for name in storage.list_names(location) if not name.startswith(".")]
    if present and MARKER not in present and not overwrite:
        raise UserError(
            f"{redact(location)} holds other files and no {MARKER}, so it will not be replaced. "
            "Choose a new or empty folder, or pass --overwrite."
        )
    return outputs.OwnedFiles(
        folder=location,
        kind=KIND,
        names=own_names(form, present),
        recognise=lambda: marked_names(storage.join(location, MARKER), present),
        read_whole=True,
        overwrite=overwrite,
    )


def own_names(form: str, present: Collection[str]) -> list[str]:
    """The files of an export in this format, with any shards among those `present`."""
    own = [MARKER, CARD, TEMPLATE_FILE]
    for name in _FILES[form]:
        own += fnmatch.filter(present, name) if "?" in name else [name]
    return own


def marked_names(marker: str, present: Collection[str]) -> list[str]:
    """The files of the export whose marker is the file `marker`, if it is one."""
    form = str(outputs.read_object(marker).get("format"))
    return own_names(form, present) if form in _FILES else []


def check_no_other_model(output: outputs.OwnedFiles, written: Collection[str]) -> None:
    """Refuses to overwrite a part of another model. A runtime would load the rest as a part of the export."""
    if not output.overwrite:
        return
    if runs.Run(output.folder).exists():
        raise UserError(f"{redact(output.folder)} is a run folder, so it will not be replaced. Choose another folder.")
    staying = set(storage.list_names(output.folder)) - {*written, *output.check()}
    if others := model_files.needed(staying):
        raise UserError(
            f"{redact(output.folder)} holds another model's {', '.join(others)}, which this export does not replace. "
            "A runtime would take that for a part of the export. Move it, or choose another folder."
        )


def single_file(location: str, *, overwrite: bool) -> outputs.OwnedFiles:
    """A GGUF file, its card, and its Modelfile, which has a longer name if the folder has another model's."""
    parent, name = posixpath.split(location)
    card, heading = f"{name}.md", modelfile_heading(name)

    def holds(file: str, text: str) -> bool:
        start, _ = storage.read_start(storage.join(parent, file), 2**14)
        return text.encode() in start

    taken = storage.exists(storage.join(parent, MODELFILE)) and not holds(MODELFILE, heading)
    modelfile = f"{name}.{MODELFILE}" if taken else MODELFILE

    def recognise() -> list[str]:
        exported = [name, card] if holds(card, "Exported by gemma-keras in the gguf format") else []
        if holds(modelfile, heading):
            exported.append(modelfile)
        return exported

    names = [name, card, modelfile]
    return outputs.OwnedFiles(folder=parent, kind=name, names=names, recognise=recognise, overwrite=overwrite)


def modelfile_heading(model_file: str) -> str:
    return f"# Written by gemma-keras for {shlex.quote(model_file)}\n"
