"""Whether and where to log to W&B. This is settled without importing wandb, which is slow and may prompt."""

import configparser
import contextlib
import dataclasses
import netrc
import os
from pathlib import Path
from urllib.parse import urlsplit

from gemma_keras import secrets
from gemma_keras.errors import UserError

_MODES = ("online", "offline", "disabled")
_OLD_SPELLINGS = {"run": "online", "dryrun": "offline"}
# The hosted service answers at both, and `wandb login` files the key under one or the other.
_HOSTED = ("api.forge.coreweave.com", "api.wandb.ai")
_ANSWER_SECONDS = 5
KEY_FIX = "Set WANDB_API_KEY to a key from https://wandb.ai/authorize, or run `wandb login`."


@dataclasses.dataclass(frozen=True)
class Access:
    """The mode, the server if it is not the hosted one, and the key."""

    mode: str
    base_url: str | None = None
    key: str | None = dataclasses.field(default=None, repr=False)


def find(asked_mode: str | None) -> Access:
    """The mode asked for, else WANDB_MODE, else online if a key is set up, else disabled."""
    mode = asked_mode or os.environ.get("WANDB_MODE", "").strip() or _saved_setting("mode")
    mode = _OLD_SPELLINGS.get(mode, mode)
    if mode and mode not in _MODES:
        raise UserError(f"--wandb_mode and WANDB_MODE must be online, offline or disabled, not {mode!r}.")
    if mode in ("offline", "disabled"):
        return Access(mode)
    base_url = (os.environ.get("WANDB_BASE_URL") or _saved_setting("base_url")).rstrip("/") or None
    if os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return Access("online", base_url)
    key = os.environ.get("WANDB_API_KEY", "").strip() or _netrc_key(base_url) or secrets.from_colab("WANDB_API_KEY")
    if key:
        return Access("online", base_url, key)
    if mode:
        raise UserError(
            f"W&B is set to online, but no key is set up. {KEY_FIX}{secrets.colab_hint('WANDB_API_KEY')} "
            "Or use --wandb_mode=offline."
        )
    return Access("disabled")


def is_up(base_url: str) -> bool:
    """Whether the server answers at all. The client retries for ever, so it cannot tell slow from down."""
    import requests

    try:
        return requests.head(f"{base_url}/graphql", timeout=_ANSWER_SECONDS).status_code not in (502, 503, 504)
    except requests.exceptions.SSLError:
        # Something answered, and the client may be set up to trust it.
        return True
    except requests.RequestException:
        return False


def _saved_setting(name: str) -> str:
    """What `wandb login --host` or `wandb offline` saved, for the user or for this folder."""
    for_user = Path(os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb").expanduser()
    for_folder = Path(os.environ.get("WANDB_DIR") or ".") / "wandb"
    saved = configparser.ConfigParser(interpolation=None)
    with contextlib.suppress(configparser.Error, UnicodeError):
        saved.read([for_user / "settings", for_folder / "settings"])
    return saved.get("default", name, fallback="")


def _netrc_key(base_url: str | None) -> str | None:
    try:
        entries = netrc.netrc(os.path.expanduser(os.environ.get("NETRC") or "~/.netrc")).hosts
    except (OSError, netrc.NetrcParseError, UnicodeError):
        return None
    host = urlsplit(base_url).netloc if base_url else _HOSTED[0]
    hosts = (host, *_HOSTED) if host in _HOSTED else (host,)
    return next((entries[name][2] for name in hosts if name in entries), None)
