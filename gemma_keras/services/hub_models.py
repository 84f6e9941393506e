"""Models from the Hugging Face Hub, with each refusal explained."""

import glob
import json
import logging
import os
from pathlib import Path
from typing import Any

from gemma_keras import secrets
from gemma_keras.errors import UserError
from gemma_keras.services import model_files

logger = logging.getLogger(__name__)

ANSWER_SECONDS = 10
SITE = "https://huggingface.co"
_TOKEN_FIX = f"Make a read token at {SITE}/settings/tokens and set HF_TOKEN to it, or run `hf auth login`."


def client() -> Any:
    """The library reads its variables only when it is imported, and a notebook often sets them later."""
    import huggingface_hub

    token = secrets.find("HF_TOKEN") or huggingface_hub.get_token()
    return huggingface_hub.HfApi(endpoint=os.environ.get("HF_ENDPOINT", "").rstrip("/") or None, token=token or False)


def cache_folder() -> str | None:
    return os.environ.get("HF_HUB_CACHE") or None


def download(name: str, *, weights: bool) -> tuple[Path, list[str]]:
    """Fetches `org/name[@revision]`. Gives its folder and the files fetched."""
    from huggingface_hub import errors

    repo, _, revision = name.partition("@")
    hub, cache = client(), cache_folder()
    try:
        info = hub.model_info(repo, revision=revision or None, timeout=ANSWER_SECONDS)
        names = model_files.in_release(
            f"hf://{name}", [file.rfilename for file in info.siblings or []], weights=weights
        )
        logger.info("Fetching %d files of hf://%s", len(names), name)
        exactly = [glob.escape(file) for file in names]
        return Path(hub.snapshot_download(repo, revision=info.sha, allow_patterns=exactly, cache_dir=cache)), names
    except errors.HFValidationError as error:
        raise UserError(
            f"hf://{name} is not a model's name. Write hf://ORG/NAME or hf://ORG/NAME@REVISION, "
            "such as hf://google/gemma-3-270m."
        ) from error
    except Exception as error:
        if refusal := _refusal(error, repo, revision, signed_in=bool(hub.token)):
            raise UserError(refusal) from error
        if not is_network_error(error):
            raise
        if found := _already_cached(repo, revision, cache, weights):
            return found
        raise UserError(
            f"Cannot reach Hugging Face, or lost the connection, and hf://{name} is not fully downloaded. "
            "Check the network and HF_HUB_OFFLINE, and run again: finished files are kept. "
            "Or give --model a local folder."
        ) from error


def _refusal(error: BaseException, repo: str, revision: str, *, signed_in: bool) -> str | None:
    from huggingface_hub import errors

    # The client reports some refusals as a miss in its cache, with the refusal as the cause.
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    if not isinstance(error, errors.HfHubHTTPError):
        return None
    status = error.response.status_code
    sign_in = _TOKEN_FIX + secrets.colab_hint("HF_TOKEN")
    if status == 401 and signed_in:
        return f"Hugging Face rejected your token: it is wrong or has expired. {_TOKEN_FIX}"
    if isinstance(error, errors.GatedRepoError):
        accept = f"hf://{repo} is gated. Accept its licence at {SITE}/{repo}"
        return f"{accept} with the account that owns your token." if signed_in else f"{accept} and sign in. {sign_in}"
    if isinstance(error, errors.RevisionNotFoundError):
        return f"hf://{repo} has no revision {revision}. Its branches and commits are at {SITE}/{repo}"
    if status in (401, 404):
        missing = f"Hugging Face has no model {repo} that you can see. Check the name."
        return missing if signed_in else f"{missing} If it is private, sign in. {sign_in}"
    if status == 403:
        return f"Your token may not read hf://{repo}. Allow it to read gated repositories at {SITE}/settings/tokens"
    return None


def is_network_error(error: Exception) -> bool:
    from huggingface_hub import errors

    # The client's HTTP library is httpx in one major version and httpx2 in the next.
    from_http_library = type(error).__module__.startswith(("httpx", "httpcore"))
    cut_off = (errors.HfHubHTTPError, errors.LocalEntryNotFoundError, ConnectionError, TimeoutError)
    return from_http_library or isinstance(error, cut_off)


def _already_cached(repo: str, revision: str, cache: str | None, weights: bool) -> tuple[Path, list[str]] | None:
    """The copy that another program left in the shared cache, if no file that we need is missing from it."""
    import huggingface_hub

    config = huggingface_hub.try_to_load_from_cache(repo, "config.json", cache_dir=cache, revision=revision or None)
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    present = {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}
    needed = {"tokenizer.model", "tokenizer_config.json"}
    if weights and "model.safetensors.index.json" in present:
        needed |= set(json.loads((folder / "model.safetensors.index.json").read_bytes())["weight_map"].values())
    elif weights:
        needed.add("model.safetensors")
    return (folder, model_files.in_release(f"hf://{repo}", present, weights=weights)) if needed <= present else None
