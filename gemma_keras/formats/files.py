"""What the formats' readers and writers share."""

import contextlib
import dataclasses
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError

from gemma_keras.data import translators
from gemma_keras.data.template import Template
from gemma_keras.errors import UserError
from gemma_keras.model.stored import StoredModel

# An export holds the template that it was trained with in this file.
TEMPLATE_FILE = "gemma_keras_template.json"
# Every exported folder holds this file.
MARKER = "gemma_keras_export.json"


class ModelKind(NamedTuple):
    """Whether a model is instruction-tuned, and which ready-made translator it is, if any."""

    chat: bool
    translator: str | None


def exported_kind(folder: Path) -> ModelKind | None:
    """The kind that an export recorded. Its folder's name is the user's choice, and says nothing of the model."""
    kind = read_json(folder / MARKER).get("kind") if (folder / MARKER).exists() else None
    with damage_explained(folder / MARKER):
        return ModelKind(**kind) if kind else None


def named_kind(location: str) -> ModelKind:
    return ModelKind(chat=named_as_instruction_tuned(location), translator=translators.recognise(_name(location)))


def named_as_instruction_tuned(location: str) -> bool:
    """Whether the model's name has `it` or `instruct`. The `it` of `en-it` is Italian."""
    return bool(re.search(r"([-_]instruct|(?<![-_][a-z]{2})(?<!^[a-z]{2})[-_]it)($|[-_])", _name(location)))


def _name(location: str) -> str:
    """The last part of a handle or a path, without any version."""
    return re.sub(r"(/\d+|/snapshots/\w+|@.*)$", "", location.lower().rstrip("/")).rpartition("/")[2]


def scale_queries(stored: StoredModel, factor: float) -> StoredModel:
    """A Gemma 1, 2 or 3 with `factor` folded into its queries' weights, for a runtime that cannot be told of it."""

    def read(name: str, _: tuple[int, ...]) -> np.ndarray:
        weight = stored.read(name)
        # A norm after the projection would undo a factor in the projection. It multiplies by 1 + its weight.
        if name.endswith(".query_norm"):
            return (weight.astype(np.float32) + 1) * np.float32(factor) - 1
        if name.endswith(".query") and f"{name}_norm" not in stored.shapes:
            return weight.astype(np.float32) * np.float32(factor)
        return weight

    return stored if math.isclose(factor, 1) else dataclasses.replace(stored, reader=read)


def aligned_array(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array on a 64-byte boundary, which JAX on CPU takes over and does not copy."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


@contextlib.contextmanager
def damage_explained(what: object) -> Iterator[None]:
    """Blames `what`, a file or a folder of a model, for the errors that parsing it can give."""
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, SafetensorError) as error:
        reason = f"{type(error).__name__}: {error}".partition(" [source")[0]  # TensorStore appends its source lines.
        raise UserError(f"{what} is damaged or incomplete ({reason}). Download the model again.") from None


def read_json(path: Path) -> dict[str, Any]:
    with damage_explained(path):
        return dict(json.loads(path.read_bytes()))


def stored_template(folder: Path) -> Template | None:
    return Template.from_record(read_json(folder / TEMPLATE_FILE)) if (folder / TEMPLATE_FILE).exists() else None


def write_json(path: Path, content: Any) -> None:
    path.write_bytes((json.dumps(content, indent=2, ensure_ascii=False) + "\n").encode())
