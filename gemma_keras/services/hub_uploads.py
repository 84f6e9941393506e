"""A model's repository on the Hugging Face Hub, to upload to through huggingface_hub."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path

from gemma_keras import secrets
from gemma_keras.errors import UserError
from gemma_keras.services import hub_models
from gemma_keras.services.deadline import in_background
from gemma_keras.services.repositories import Contents
from gemma_keras.storage import disk

_TOKEN_FIX = f"Make a write token at {hub_models.SITE}/settings/tokens and set HF_TOKEN to it, or run `hf auth login`."


class HubRepository:
    """A `Repository` named `USER/NAME`."""

    def __init__(self, name: str) -> None:
        from huggingface_hub import errors, utils

        self._name, self._hub = name, hub_models.client()
        try:
            utils.validate_repo_id(name)
            well_formed = "/" in name
        except errors.HFValidationError:
            well_formed = False
        if not well_formed:
            raise UserError(f"hf://{name} is not a repository's name. Write hf://USER/NAME, with no revision.")
        if not self._hub.token:
            raise UserError(f"Uploading to hf://{name} needs a token. {_TOKEN_FIX}{secrets.colab_hint('HF_TOKEN')}")
        with self._explained():
            in_background(self._hub.whoami).result(hub_models.ANSWER_SECONDS)

    def contents(self) -> Contents | None:
        from huggingface_hub import errors

        with self._explained():
            try:
                info = self._hub.model_info(self._name, files_metadata=True, timeout=hub_models.ANSWER_SECONDS)
            except errors.RepositoryNotFoundError:
                return None
            self._hub.auth_check(self._name, write=True)
        return Contents(not info.private, info.sha, {file.rfilename: file.size for file in info.siblings or []})

    def fetch(self, contents: Contents, name: str) -> Path:
        cache = hub_models.cache_folder()
        with self._explained():
            return Path(self._hub.hf_hub_download(self._name, name, revision=contents.version, cache_dir=cache))

    def create(self, *, public: bool) -> None:
        with self._explained():
            self._hub.create_repo(self._name, private=not public)

    def upload(self, folder: Path, contents: Contents, stale: Collection[str]) -> None:
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete

        added = [CommitOperationAdd(file.relative_to(folder).as_posix(), file) for file in disk.files_under(folder)]
        with self._explained():
            # With its parent named, the commit fails if the repository has changed since `contents` was checked.
            self._hub.create_commit(
                self._name,
                [*added, *map(CommitOperationDelete, stale)],
                commit_message="Export from gemma-keras",
                parent_commit=contents.version,
            )

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        from huggingface_hub import errors

        try:
            yield
        except Exception as error:
            # The client's errors share no base class: a large file's upload fails with one of its transfer library.
            status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
            reason = " ".join(str(getattr(error, "server_message", None) or error).split())[:300].rstrip(".")
            if status == 401:
                message = f"Hugging Face rejected your token: it is wrong or has expired. {_TOKEN_FIX}"
            elif status == 403:
                message = f"Your token may not write to hf://{self._name} ({reason}). Check the name. {_TOKEN_FIX}"
            elif status is None and hub_models.is_network_error(error):
                message = "Cannot reach Hugging Face, or lost the connection. Check the network and HF_HUB_OFFLINE."
            else:
                message = f"Cannot upload to hf://{self._name}: {reason}."
            raise UserError(secrets.redact(message)) from error
