"""A local folder for a model, wherever it is published. Each is downloaded once, and needs no network after."""

import json
from pathlib import Path

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.secrets import redact
from gemma_keras.services import hub_models, kaggle, model_files
from gemma_keras.storage import disk
from gemma_keras.storage.cache import cache_folder, cache_key

_HUBS = {"kaggle": kaggle.download, "hf": hub_models.download}


def fetch_model(handle: str, *, weights: bool) -> Path:
    """The folder of a `kaggle://` or `hf://` model, of a bucket URL, or of a local path.

    Without `weights`, only the configs and the tokenizer are fetched.
    """
    scheme, separator, name = handle.rstrip("/").partition("://")
    if separator and scheme in _HUBS:
        return _from_hub(scheme, name, weights)
    folder = storage.local_copy(handle, choose=lambda names: model_files.in_folder(names, weights=weights))
    if not folder.is_dir():
        raise UserError(f"{redact(handle)} is a file. A model is a folder: give the folder that holds it.")
    return folder


def files_of(model: str) -> list[str]:
    """The files that loading reads from a model's folder. A hub's handle or a preset's name has none."""
    if is_on_a_hub(model):
        return []
    names, folder = storage.list_names(model), disk.path_of(model)
    if not storage.is_remote(model):
        names = [str(file.relative_to(folder)) for file in disk.files_under(folder)]
    return [storage.join(model, name) for name in model_files.needed(names)]


def is_on_a_hub(model: str) -> bool:
    return model.startswith(tuple(f"{scheme}://" for scheme in _HUBS))


def forget(handle: str) -> None:
    """Makes the next use of a hub's model ask for its newest version."""
    for receipt in _receipts(handle):
        receipt.unlink(missing_ok=True)


def _receipts(handle: str) -> list[Path]:
    """Those of the whole model, and of its settings and tokenizer alone."""
    return [cache_folder("models") / f"{cache_key(handle)}.{part}.json" for part in ("whole", "small")]


def _from_hub(scheme: str, name: str, weights: bool) -> Path:
    """Both clients call their server even for a cached model, so our own receipt records each finished download."""
    from filelock import FileLock

    handle = f"{scheme}://{name}"
    whole, small = _receipts(handle)

    def cached() -> Path | None:
        return _cached_folder(whole) or (None if weights else _cached_folder(small))

    if folder := cached():
        return folder
    # The processes of one machine share a cache, and kagglehub has no lock of its own.
    with disk.explained("download", Path(name)), FileLock(whole.with_suffix(".lock")):
        if folder := cached():
            return folder
        folder, names = _HUBS[scheme](name, weights=weights)
        sizes = {file: (folder / file).stat().st_size for file in names}
        receipt = {"handle": handle, "folder": str(folder.absolute()), "sizes": sizes}
        storage.write_bytes(str(whole if weights else small), json.dumps(receipt, indent=1).encode())
    return folder


def _cached_folder(receipt: Path) -> Path | None:
    """The folder in `receipt`, if every file of that finished download is still whole."""
    try:
        record = json.loads(receipt.read_bytes())
        folder = Path(record["folder"])
        whole = all((folder / name).stat().st_size == size for name, size in record["sizes"].items())
    except (OSError, ValueError, KeyError):
        return None
    return folder if whole else None
