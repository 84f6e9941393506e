"""Where an export goes: written whole or not at all, and never over files that are not an export."""

import contextlib
import dataclasses
import posixpath
import shlex
from collections.abc import Iterator
from pathlib import Path

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.formats.exported import ExportedModel
from gemma_keras.formats.files import TEMPLATE_FILE, write_json

MARKER = "gemma_keras_export.json"
CARD, MODELFILE = "README.md", "Modelfile"


def folder(location: str) -> contextlib.AbstractContextManager[Path]:
    return storage.publish_folder(location, marker=MARKER)


def label(path: Path, model: ExportedModel, *, form: str, precision: str, card: str) -> None:
    """Adds what every export folder holds beside its format's own files."""
    (path / CARD).write_bytes(card.encode())
    write_json(path / MARKER, {"format": form, "precision": precision})
    if model.stored.template:
        write_json(path / TEMPLATE_FILE, dataclasses.asdict(model.stored.template))


def check_apart(location: str, model: ExportedModel) -> None:
    """An earlier export may be the model, or a run's base, and replacing it would lose that."""
    needed = [model.stored.location, model.config.base_model, model.record.base if model.record else None]
    for location_of_model in filter(None, needed):
        if (
            storage.exists(location)
            and _resolved(location_of_model).startswith(_resolved(location))
            and _is_place(location_of_model)
        ):
            raise UserError(f"{location} holds the model that this export is made from. Choose another --output.")


def _is_place(model: str) -> bool:
    """Not a preset's name or a hub's handle."""
    return storage.is_remote(model) or storage.exists(model)


def _resolved(location: str) -> str:
    absolute = storage.absolute(location)
    return (absolute if storage.is_remote(location) else str(Path(absolute).resolve())).rstrip("/") + "/"


@contextlib.contextmanager
def single_file(location: str) -> Iterator[Path]:
    """A GGUF file by itself. Its card, which `label_file` puts beside it, marks it as ours."""
    if storage.exists(location) and not storage.exists(f"{location}.md"):
        raise UserError(f"{location} is not one of our exports, so it will not be replaced. Choose another --output.")
    with storage.publish_file(location) as path:
        yield path


def modelfile_beside(location: str) -> str:
    """`Modelfile`, unless the folder has one for another model."""
    parent, name = posixpath.split(location)
    usual = storage.join(parent, MODELFILE)
    if storage.exists(usual) and not storage.read_bytes(usual).startswith(modelfile_heading(name).encode()):
        return f"{name}.{MODELFILE}"
    return MODELFILE


def modelfile_heading(model_file: str) -> str:
    return f"# Written by gemma-keras for {shlex.quote(model_file)}\n"


def label_file(location: str, *, card: str, modelfile: str) -> None:
    storage.write_bytes(storage.join(posixpath.dirname(location), modelfile_beside(location)), modelfile.encode())
    storage.write_bytes(f"{location}.md", card.encode())
