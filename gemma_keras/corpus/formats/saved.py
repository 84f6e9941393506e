"""Folders written by `save_to_disk`: one set, a `DatasetDict`, or a prepared folder of ours."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gemma_keras.corpus.context import Reading
from gemma_keras.corpus.files.input_file import InputFile
from gemma_keras.corpus.formats import arrow
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError

_PREPARED_SPLITS = {"train": "train_ds", "validation": "valid_ds"}


def splits(folder: Path) -> dict[str, Path]:
    """Each split's folder. Empty if this is no saved set."""
    if (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file():
        return {"train": folder}
    if (folder / "dataset_dict.json").is_file():
        return {name: folder / name for name in _entry(folder / "dataset_dict.json", "splits")}
    return {
        split: folder / name for split, name in _PREPARED_SPLITS.items() if (folder / name / "state.json").is_file()
    }


def read(folder: Path, reading: Reading) -> Iterator[Pair]:
    """The pairs of one split. Its Arrow files are read directly, since importing `datasets` takes seconds."""
    reading.note(str(folder), "a saved data set")
    paths = [folder / shard["filename"] for shard in _entry(folder / "state.json", "_data_files")]
    batches = (batch for path in paths for batch in arrow.file_batches(InputFile(str(path), path)))
    return arrow.batch_pairs(str(folder), batches, reading)


def _entry(path: Path, key: str) -> Any:
    try:
        return json.loads(path.read_bytes())[key]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is missing or damaged. Save the data set again.") from error
