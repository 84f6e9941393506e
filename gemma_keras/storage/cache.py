"""Where downloads and scratch files are kept."""

import hashlib
import os
from pathlib import Path

from gemma_keras.errors import UserError


def cache_folder(*names: str) -> Path:
    """A folder under $GEMMA_KERAS_CACHE, or under the user's cache. It is made if it is absent."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    folder = Path(os.environ.get("GEMMA_KERAS_CACHE") or user_cache / "gemma-keras", *names).expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot make the cache folder {folder}: {error.strerror}. Set GEMMA_KERAS_CACHE to a writable folder."
        ) from error
    return folder


def cache_key(text: str) -> str:
    """A short hash that stands for any text, and can be a file's name."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]
