"""The run folder: the only code that knows its files and its format version."""

import contextlib
import dataclasses
import functools
import io
import json
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.storage import outputs

if TYPE_CHECKING:
    import numpy as np

FORMAT_VERSION = 3
RECORD, FLAGS, METRICS, TOKENIZER = "run.json", "train.flags", "metrics.jsonl", "tokenizer.model"
WEIGHTS, BASE_WEIGHTS, SOURCES, KEPT_IDS = "weights.safetensors", "base.safetensors", "sources.npy", "kept_ids.npy"
DROPPED, CHECKPOINTS, PARENT, UPLOAD_PENDING = "dropped.jsonl", "checkpoints", "parent", "upload_pending"
SCORES, REPORT, TUNED_TEXT, BASE_TEXT = "scores.json", "report.html", "tuned.txt", "base.txt"
MEMORY, GLOSSARY, TENSORBOARD = "training_pairs.jsonl", "glossary.jsonl", "tensorboard"
VERDICT_FILES = (SCORES, REPORT, TUNED_TEXT, BASE_TEXT)
# What a model artifact holds: it is for using the model, not for resuming.
MODEL_FILES = (RECORD, FLAGS, METRICS, TOKENIZER, WEIGHTS, BASE_WEIGHTS, SOURCES, KEPT_IDS, PARENT, SCORES, REPORT)
_OWN_NAMES = (*MODEL_FILES, TUNED_TEXT, BASE_TEXT, CHECKPOINTS, UPLOAD_PENDING)


class DamagedWeights(UserError):
    pass


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunRecord:
    """`run.json`. docs/formats.md describes each field."""

    base: str
    base_fingerprint: str
    backbone: dict[str, Any]
    template: dict[str, Any]
    max_seq_len: int
    lora: dict[str, Any] | None
    quantize: str | None
    examples: list[list[str]] = dataclasses.field(default_factory=list)
    translation: bool = True
    decoding: str = "greedy"
    long_source: int = 0
    low_confidence: float | None = None
    data: dict[str, Any] = dataclasses.field(default_factory=dict)
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    checkpoint_dir: str | None = None
    wandb_id: str | None = None
    steps: int = 0
    finished: bool = False


@dataclasses.dataclass(frozen=True)
class Run:
    """A run folder, on a disk or in a bucket. With `overwrite`, its outputs replace files that the user has edited."""

    location: str
    overwrite: bool = False

    def file(self, name: str) -> str:
        return storage.join(self.location, name)

    def has(self, name: str) -> bool:
        return storage.exists(self.file(name))

    def exists(self) -> bool:
        return self.has(RECORD)

    def check_free(self, model: str, data: outputs.Inputs = ()) -> None:
        """Refuses a folder where a run of `model` on `data` would replace an input, or a file that is not a run's."""
        if self.exists():
            self.record()
            outputs.check_not_inputs([self.location], [model])
            outputs.check_not_inputs(map(self.file, MODEL_FILES), data)
            copied = storage.list_names(self.file(PARENT))
            taken = [PARENT] if storage.is_file(self.file(PARENT)) or set(copied) - set(MODEL_FILES) else []
        else:
            taken = list(filter(self.has, (*_OWN_NAMES, "config.json")))  # The last marks a model's own folder.
        if taken:
            whose = "is a run folder, but holds your own" if self.exists() else "is not a run folder, but holds"
            raise UserError(f"{self.location} {whose} {taken[0]}. Move that, or choose another folder.")

    def verdict(self) -> outputs.OwnedFiles:
        """The scores, the report and the translations, which `evaluate` also writes outside a run."""

        def recognise() -> tuple[str, ...]:
            scores = outputs.read_object(self.file(SCORES))
            if not scores.keys() >= {"verdict", "signatures", "tuned", "base"}:
                return ()
            return VERDICT_FILES if scores["base"] else (SCORES, REPORT, TUNED_TEXT)

        return self._owned("verdict", list(VERDICT_FILES), recognise)

    def dropped(self) -> outputs.OwnedFiles:
        """The list of the pairs that were left out, which a prepared folder also has."""

        def recognise() -> list[str]:
            start, size = storage.read_start(self.file(DROPPED), 2**10)
            return [DROPPED] if size == 0 or re.match(rb'{"reason": "\w+", "origin": ', start) else []

        return self._owned("dropped", [DROPPED], recognise)

    def memory_file(self) -> outputs.OwnedFiles:
        """The memory, which a run that was trained with matches keeps."""

        def recognise() -> list[str]:
            return [MEMORY] if self.exists() and self.record().template.get("matches") else []

        return self._owned("memory", [MEMORY], recognise)

    def glossary_file(self) -> outputs.OwnedFiles:
        return self._owned("glossary", [GLOSSARY], tuple)

    def _owned(self, kind: str, names: list[str], recognise: Callable[[], Iterable[str]]) -> outputs.OwnedFiles:
        return outputs.OwnedFiles(
            folder=self.location, kind=kind, names=names, recognise=recognise, overwrite=self.overwrite
        )

    def bases(self) -> list[str]:
        """The model that this run started from, and the one that its parent did, and so on."""
        parent = self.parent()
        return [self.record().base, *(parent.bases() if parent else [])]

    def remove(self, *names: str) -> None:
        for name in filter(self.has, names):
            storage.remove(self.file(name))

    def resume_flags(self) -> str:
        """The stored flags name the place where the run was made, and it may have moved."""
        return f"--flagfile={self.file(FLAGS)} --output_dir={self.location}"

    def checkpoint_folder(self, record: RunRecord) -> str:
        return record.checkpoint_dir or self.file(CHECKPOINTS)

    def parent(self) -> "Run | None":
        """This run's own copy of the LoRA run that it started from."""
        parent = Run(self.file(PARENT))
        return parent if parent.exists() else None

    def copy_model(self, other: "Run") -> None:
        """Copies the model of `other`, without its text. The record comes last, and marks the copy as whole."""
        if parent := other.parent():
            Run(self.file(PARENT)).copy_model(parent)
        for name in filter(other.has, (TOKENIZER, WEIGHTS, BASE_WEIGHTS, SOURCES, KEPT_IDS)):
            self.write(name, other.read(name))
        self.write_record(dataclasses.replace(other.record(), examples=[]))

    def record(self) -> RunRecord:
        try:
            fields = json.loads(storage.read_bytes(self.file(RECORD)))
            version = fields.pop("format_version")
            if version > FORMAT_VERSION:
                raise UserError(
                    f"{self.location} is a run of format version {version}, and this gemma-keras reads up to "
                    f"{FORMAT_VERSION}. Upgrade gemma-keras."
                )
            return RunRecord(**fields)
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{self.file(RECORD)} is damaged ({error!r}). Restore it from a copy of the run.") from None

    def write_record(self, record: RunRecord) -> None:
        fields = {"format_version": FORMAT_VERSION, **dataclasses.asdict(record)}
        self.write_text(RECORD, json.dumps(fields, indent=2, ensure_ascii=False) + "\n")

    def read(self, name: str) -> bytes:
        if not self.has(name):
            raise UserError(f"The run {self.location} has no {name}. Copy the whole run folder.")
        return storage.read_bytes(self.file(name))

    def write(self, name: str, data: bytes) -> None:
        storage.write_bytes(self.file(name), data)

    def write_text(self, name: str, text: str) -> None:
        self.write(name, text.encode())

    def metrics(self) -> list[dict[str, Any]]:
        return read_metrics(self.file(METRICS))

    def write_array(self, name: str, array: "np.ndarray") -> None:
        import numpy as np

        buffer = io.BytesIO()
        np.save(buffer, array)
        self.write(name, buffer.getvalue())

    def array(self, name: str) -> "np.ndarray | None":
        import numpy as np

        return np.load(io.BytesIO(self.read(name))) if self.has(name) else None

    def write_weights(self, name: str, weights: Mapping[str, "np.ndarray"], **facts: float) -> None:
        """`facts` go into the file's own header, so that they can never describe other weights."""
        import numpy as np
        from safetensors.numpy import save_file

        contiguous = {key: np.asarray(value, order="C") for key, value in weights.items()}
        with storage.publish_file(self.file(name)) as path:
            save_file(contiguous, path, metadata={"facts": json.dumps(facts)})

    def weights_path(self, name: str = WEIGHTS) -> Path:
        if not self.has(name):
            if self.record().finished:
                raise UserError(f"The run {self.location} has no {name}. Copy the whole run folder.")
            raise self.has_no_weights()
        return storage.local_copy(self.file(name))

    def has_no_weights(self) -> UserError:
        return UserError(
            f"The run {self.location} has not saved weights yet. If it is training, wait for its first checkpoint. "
            f"If it has stopped, go on with: gemma-keras train {self.resume_flags()}"
        )

    def weight_reader(self, file_name: str = WEIGHTS) -> Callable[[str], "np.ndarray"]:
        """From a weight's name to the weight. The file is fetched once, when the first is asked for."""
        path = functools.cache(lambda: self.weights_path(file_name))

        def read(name: str) -> "np.ndarray":
            with open_weights(path()) as file:
                return file.get_tensor(name)

        return read

    def has_whole_weights(self) -> bool:
        try:
            return bool(self.weights_facts())
        except DamagedWeights:
            return False

    def weights_facts(self) -> dict[str, float]:
        """The `step` of the saved weights, and what validating them gave. docs/formats.md lists those facts."""
        if not self.has(WEIGHTS):
            return {}
        with open_weights(self.weights_path()) as file:
            return json.loads(file.metadata()["facts"])


def check_not_in_a_run(location: str) -> None:
    """Refuses to write a file under a name that the run around it uses."""
    path = location if storage.is_remote(location) else os.path.realpath(storage.absolute(location))
    while (folder := posixpath.dirname(path)) != path:
        if posixpath.basename(path) in (*_OWN_NAMES, DROPPED, MEMORY, GLOSSARY) and Run(folder).exists():
            raise UserError(f"{location} belongs to the run {folder}, so it will not be replaced. Name another file.")
        path = folder


@contextlib.contextmanager
def open_weights(path: Path) -> Iterator[Any]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            yield file
    except SafetensorError as error:
        raise DamagedWeights(
            f"{path} is damaged ({error}). Copy the run again, or run its train command again, "
            "which restores the trained weights from the last checkpoint."
        ) from None


def read_metrics(location: str) -> list[dict[str, Any]]:
    """The whole lines of a metrics file. A kill can leave part of a last one."""
    lines = []
    for line in storage.read_bytes(location).split(b"\n")[:-1] if storage.exists(location) else ():
        with contextlib.suppress(ValueError):
            lines.append(json.loads(line))
    return lines
