"""Keys: finding them in a Colab notebook's secrets, and keeping them out of what we store or show."""

import importlib
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

HIDDEN = "***"
_KEY_VARIABLES = ("WANDB_API_KEY", "KAGGLE_KEY", "KAGGLE_API_TOKEN", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")
# Whole words at the end only: `target_tokens`, `tokenizer` and `stop_token` are ordinary settings.
_SECRET_NAME = re.compile(
    r"(^|[_.-])(api_?key|password|secret|credentials?|(access|api|auth|hf|hub)_token|(kaggle|secret|wandb)_key)$"
    r"|^token$",
    re.IGNORECASE,
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+@")
_URL_QUERY = re.compile(r"(://[^\s?]+\?)[^\s,'\"]+")


def find(name: str) -> str | None:
    """The environment variable `name`, or else the Colab secret of that name."""
    return os.environ.get(name, "").strip() or from_colab(name)


def from_colab(name: str) -> str | None:
    """The notebook's secret `name`. Only the notebook's own Python process can ask for one."""
    if "google.colab" not in sys.modules:
        return None
    try:
        return str(importlib.import_module("google.colab.userdata").get(name) or "").strip() or None
    except Exception:
        # Colab has its own errors for a secret that is absent, one not shared with the notebook, and a closed tab.
        return None


def colab_hint(name: str) -> str:
    """A sentence for a message about a missing key, in Colab only."""
    if "COLAB_RELEASE_TAG" not in os.environ and "google.colab" not in sys.modules:
        return ""
    return (
        f" In Colab, add the secret {name} and give the notebook access to it. A `!` command cannot "
        f"read secrets: first run `from google.colab import userdata; import os; os.environ[{name!r}] = "
        f"userdata.get({name!r})` in a cell."
    )


def redact(text: str, *keys: str) -> str:
    """`text` without `keys`, the keys in the environment, and the logins and signed queries of URLs."""
    for key in (*keys, *(os.environ.get(name, "").strip() for name in _KEY_VARIABLES)):
        # Nothing this short is a key, and replacing it would mangle ordinary words.
        if len(key) >= 8:
            text = text.replace(key, HIDDEN)
    return _URL_QUERY.sub(rf"\1{HIDDEN}", _URL_LOGIN.sub(f"{HIDDEN}@", text))


def scrub(value: Any, *keys: str) -> Any:
    """Nested settings with every text redacted, and with no value under a name such as `api_key`."""
    if isinstance(value, Mapping):
        return {
            str(name): HIDDEN if item and _SECRET_NAME.search(str(name)) else scrub(item, *keys)
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [scrub(item, *keys) for item in value]
    if isinstance(value, str | os.PathLike):
        return redact(os.fspath(value), *keys)
    return value
