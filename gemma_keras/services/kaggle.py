"""Models from Kaggle, through kagglehub, with each refusal explained."""

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gemma_keras import secrets
from gemma_keras.errors import UserError
from gemma_keras.services import model_files
from gemma_keras.services.deadline import in_background

logger = logging.getLogger(__name__)

ANSWER_SECONDS = 20
_SITE = "https://www.kaggle.com"
KEY_FIX = (
    f"Make a token at {_SITE}/settings and set KAGGLE_API_TOKEN to it "
    "(KAGGLE_USERNAME with KAGGLE_KEY, or ~/.kaggle/kaggle.json, work too)."
)


def download(name: str, *, weights: bool) -> tuple[Path, list[str]]:
    """Fetches `owner/model/framework/variation[/version]`. Gives its folder and the files fetched."""
    import kagglehub
    import requests
    from kagglehub.exceptions import BackendError, DataCorruptionError
    from kagglesdk.kaggle_env import is_in_kaggle_notebook

    handle = parse(name)
    with quiet():
        signed_in = sign_in()
        try:
            if is_in_kaggle_notebook():
                # Kaggle mounts the whole model there at no cost, even with the notebook's internet off.
                folder = Path(kagglehub.model_download(name))
                names = [file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()]
                return folder, model_files.in_release(f"kaggle://{name}", names, weights=weights)
            pinned, sizes = in_background(lambda: list_files(handle)).result(ANSWER_SECONDS)
            names = model_files.in_release(f"kaggle://{name}", sizes, weights=weights)
            logger.info("Fetching %d files of kaggle://%s", len(names), pinned)
            paths = [download_file(pinned, file, sizes[file]) for file in names]
            return paths[0].parents[names[0].count("/")], names
        except requests.HTTPError as error:
            raise _refusal(status_of(error.response), handle, signed_in) from error
        except (requests.RequestException, TimeoutError) as error:
            raise UserError(
                f"Cannot reach Kaggle, or lost the connection, and kaggle://{name} is not fully downloaded. "
                "Check the network and run again: finished files are kept. Or give --model a local folder."
            ) from error
        except DataCorruptionError as error:
            raise UserError(f"A file of kaggle://{name} was damaged on its way here. Run again.") from error
        except BackendError as error:
            raise UserError(f"Kaggle could not attach kaggle://{name}. {_licence_fix(handle)}") from error


def parse(name: str) -> Any:
    from kagglehub.handle import parse_model_handle

    with contextlib.suppress(ValueError):
        handle = parse_model_handle(name)
        if all(name.split("/")) and handle.framework_enum():
            return handle
    raise UserError(
        f"kaggle://{name} is not a model's handle. Write kaggle://OWNER/MODEL/FRAMEWORK/VARIATION, with /VERSION "
        "if you wish, such as kaggle://keras/gemma3/keras/gemma3_270m."
    )


def sign_in() -> bool:
    """Whether there are credentials. Public models need none, so their absence is not yet an error."""
    from kagglehub import config

    try:
        if config.get_kaggle_credentials():
            return True
    except (ValueError, OSError) as error:
        raise UserError(f"{error}. {KEY_FIX}") from error
    # kagglehub gives up on Colab's secrets if the token is absent, without trying the user name and key.
    if token := secrets.from_colab("KAGGLE_API_TOKEN"):
        config.set_kaggle_api_token(token)
    elif (user := secrets.find("KAGGLE_USERNAME")) and (key := secrets.find("KAGGLE_KEY")):
        config.set_kaggle_credentials(user, key)
    else:
        return False
    return True


def list_files(handle: Any) -> tuple[str, dict[str, int]]:
    """The handle with its version, so that all files come from one, and the files' sizes by name."""
    from kagglehub.clients import build_kaggle_client
    from kagglesdk.models.types import model_api_service as api

    def about_model(request: Any) -> Any:
        request.owner_slug, request.model_slug = handle.owner, handle.model
        request.framework, request.instance_slug = handle.framework_enum(), handle.variation
        return request

    with build_kaggle_client() as client:
        models = client.models.model_api_client
        if not handle.is_versioned():
            latest = models.get_model_instance(about_model(api.ApiGetModelInstanceRequest()))
            handle = handle.with_version(latest.version_number)
        request = about_model(api.ApiListModelInstanceVersionFilesRequest())
        request.version_number, request.page_size = handle.version, 200
        sizes: dict[str, int] = {}
        while True:
            page = models.list_model_instance_version_files(request)
            sizes |= {file.name: file.size for file in page.files}
            if not page.next_page_token:
                return str(handle), sizes
            request.page_token = page.next_page_token


def download_file(handle: str, name: str, size: int) -> Path:
    import kagglehub

    path = Path(kagglehub.model_download(handle, name))
    if path.stat().st_size < size:
        # kagglehub trusts its own mark of completion, whatever became of the file since.
        path = Path(kagglehub.model_download(handle, name, force_download=True))
    return path


def status_of(response: Any) -> int:
    """The HTTP status. Kaggle gives some errors as a `code` in the body of a 200."""
    return response.json()["code"] if response.ok else response.status_code


def _refusal(status: int, handle: Any, signed_in: bool) -> UserError:
    model, page = f"kaggle://{handle}", f"{_SITE}/models/{handle.owner}/{handle.model}"
    # Kaggle also answers 403 for a model that does not exist, so as not to give private ones away.
    two_causes = f"{_licence_fix(handle)}\nOr the handle is mistyped: check it against {page}"
    if status in (401, 403) and not signed_in:
        hint = secrets.colab_hint("KAGGLE_API_TOKEN")
        return UserError(f"{model} needs Kaggle credentials, and none are set up. {KEY_FIX}{hint} {two_causes}")
    if status == 401:
        return UserError(f"Kaggle rejected your credentials: they are wrong or have expired. {KEY_FIX}")
    if status == 403:
        return UserError(f"Your Kaggle account may not download {model}. {two_causes}")
    if status in (400, 404):
        return UserError(f"Kaggle has no model {model}. Check the name and version against {page}")
    return UserError(f"Kaggle is not serving {model} just now (HTTP {status}). Try again later.")


def _licence_fix(handle: Any) -> str:
    return f"Accept the model's licence at {_SITE}/models/{handle.owner}/{handle.model}/license/consent"


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Keeps kagglehub's logs and prints off standard output, which is for results."""
    chatter = logging.getLogger("kagglehub")
    level = chatter.level
    chatter.setLevel(logging.CRITICAL)
    try:
        with open(os.devnull, "w", errors="replace") as nowhere, contextlib.redirect_stdout(nowhere):
            yield
    finally:
        chatter.setLevel(level)
