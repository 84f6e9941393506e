"""A variation of a model on Kaggle, to upload to through kagglehub."""

import contextlib
import logging
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from gemma_keras import secrets
from gemma_keras.errors import UserError
from gemma_keras.services import kaggle
from gemma_keras.services.deadline import in_background
from gemma_keras.services.repositories import Contents


class KaggleRepository:
    """A `Repository` named `OWNER/MODEL/FRAMEWORK/VARIATION`. It is the whole model that is public or private."""

    def __init__(self, name: str) -> None:
        import kagglehub

        self._name, self._handle = name, kaggle.parse(name)
        if self._handle.version is not None:
            raise UserError(f"Kaggle numbers each upload itself. Leave the version out of kaggle://{name}.")
        with self._explained():
            if not kaggle.sign_in():
                hint = secrets.colab_hint("KAGGLE_API_TOKEN")
                raise UserError(f"Uploading to kaggle://{name} needs Kaggle credentials. {kaggle.KEY_FIX}{hint}")
            in_background(lambda: kagglehub.whoami(verbose=False)).result(kaggle.ANSWER_SECONDS)

    def contents(self) -> Contents | None:
        with self._explained():
            return in_background(self._contents).result(kaggle.ANSWER_SECONDS)

    def _contents(self) -> Contents | None:
        import requests
        from kagglesdk.models.types.model_api_service import ApiGetModelRequest

        handle, request = self._handle, ApiGetModelRequest()
        request.owner_slug, request.model_slug = handle.owner, handle.model
        try:
            with _models() as models:
                model = models.get_model(request)
        except requests.HTTPError as error:
            if kaggle.status_of(error.response) in (403, 404):  # It gives 403 so as not to give private models away.
                return None
            raise
        variations = [(each.framework, each.slug.lower()) for each in model.instances]
        if (handle.framework_enum(), handle.variation.lower()) not in variations:
            return Contents(not model.is_private, "", {})
        return Contents(not model.is_private, *kaggle.list_files(handle))

    def fetch(self, contents: Contents, name: str) -> Path:
        with self._explained():
            return kaggle.download_file(contents.version, name, contents.sizes[name])

    def create(self, *, public: bool) -> None:
        from kagglehub.exceptions import handle_mutate_call
        from kagglesdk.models.types.model_api_service import ApiCreateModelRequest

        request = ApiCreateModelRequest()
        request.owner_slug, request.slug, request.title = self._handle.owner, self._handle.model, self._handle.model
        request.is_private = not public
        with self._explained(), _models() as models:
            handle_mutate_call(lambda: models.create_model(request))

    def upload(self, folder: Path, contents: Contents, stale: Collection[str]) -> None:
        import kagglehub

        # A new version holds only what is uploaded with it, so the files that stay are sent again.
        for name in contents.sizes:
            if name not in stale and not (folder / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.fetch(contents, name), folder / name)
        with self._explained(), _failing_if_a_file_is_given_up():
            kagglehub.model_upload(self._name, str(folder), version_notes="Export from gemma-keras")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        import requests
        from kagglehub.exceptions import BackendError, DataCorruptionError, UnauthenticatedError

        rejected = f"Kaggle rejected your credentials: they are wrong or have expired. {kaggle.KEY_FIX}"
        unreachable = "Cannot reach Kaggle, or lost the connection. Check the network."
        try:
            with kaggle.quiet():
                yield
        except UnauthenticatedError as error:
            raise UserError(unreachable if isinstance(error.__cause__, OSError) else rejected) from error
        except requests.HTTPError as error:
            status = kaggle.status_of(error.response)
            if status == 401:
                raise UserError(rejected) from error
            advice = "Check that you may write to it." if status < 500 else "Try again later."
            raise UserError(f"Kaggle refused the upload to kaggle://{self._name} (HTTP {status}). {advice}") from error
        except (requests.RequestException, TimeoutError, DataCorruptionError) as error:
            raise UserError(unreachable) from error
        except BackendError as error:
            reason = secrets.redact(str(error))[:300].rstrip(".")
            raise UserError(f"Kaggle refused the upload to kaggle://{self._name}: {reason}.") from error


@contextlib.contextmanager
def _failing_if_a_file_is_given_up() -> Iterator[None]:
    """After its last retry of a file, kagglehub goes on and makes a version without it. Only its log tells."""
    import requests
    from kagglehub import gcs_upload

    log, failures = gcs_upload.logger, 0

    def watch(record: logging.LogRecord) -> bool:
        nonlocal failures
        if record.getMessage().startswith("Starting upload"):
            failures = 0
        elif record.getMessage().startswith("Network issue:"):
            failures += 1
        if failures == gcs_upload.MAX_RETRIES:
            raise requests.ConnectionError("The connection was lost too often.")
        return False

    with contextlib.ExitStack() as stack:
        stack.callback(log.setLevel, log.level)
        stack.callback(log.removeFilter, watch)
        log.setLevel(logging.INFO)
        log.addFilter(watch)
        yield


@contextlib.contextmanager
def _models() -> Iterator[Any]:
    from kagglehub.clients import build_kaggle_client

    with build_kaggle_client() as client:
        yield client.models.model_api_client
