"""A stand-in for Kaggle's model API, for the real kagglehub client."""

import base64
import contextlib
import hashlib
import json
import os
import tempfile
from pathlib import Path
from unittest import mock

from filelock import FileLock

from tests.servers.loopback import Reply, files_of, listen

# kagglesdk's test environment fixes the port.
PORT = 7777
TOKEN = "kaggle-token-for-tests"
USER, KEY = "tester", "kaggle-key-for-tests"
_PAGE = 4


class KaggleServer:
    """Serves `folder` as one model that needs credentials and an accepted licence, as Gemma does."""

    def __init__(self, folder, name):
        self.folder = folder
        self.handle = f"kaggle://{name}"
        self.version = 3
        self.env = {}
        self.strays = []
        self.calls = []
        self.downloads = []
        self.licence_accepted = True
        # An HTTP status to answer every call with.
        self.status = None
        # Hang up on every call.
        self.down = False
        # Hang up halfway through this file.
        self.cut = None

    @contextlib.contextmanager
    def in_process(self):
        """Points this process at the server, and forgets any credentials that the client was given meanwhile."""
        from kagglehub import config

        with mock.patch.dict(os.environ, self.env):
            try:
                yield self
            finally:
                config.clear_kaggle_credentials()

    def answer(self, request):
        call = request.path.rpartition("/")[2]
        self.calls.append(call)
        if self.down:
            return None
        asked = json.loads(request.body)
        if status := self.status or self._refusal(call, asked, request.headers.get("Authorization")):
            return Reply({"error": {"code": status, "message": "refused"}}, status)
        files = files_of(self.folder)
        if call == "GetModelInstance":
            return Reply({"versionNumber": self.version})
        if call == "ListModelInstanceVersionFiles":
            first = int(asked.get("pageToken") or 0)
            page = [{"name": name, "size": file.stat().st_size} for name, file in files.items()][first : first + _PAGE]
            return Reply({"files": page, "nextPageToken": str(first + _PAGE) if first + _PAGE < len(files) else ""})
        if asked.get("path") not in files:
            return Reply(status=404)
        self.downloads.append(asked["path"])
        content = files[asked["path"]].read_bytes()
        checksum = {"X-Goog-Hash": f"md5={base64.b64encode(hashlib.md5(content).digest()).decode()}"}
        return Reply(content, headers=checksum, cut_at=len(content) // 2 if self.cut == asked["path"] else None)

    def _refusal(self, call, asked, authorization):
        owner, model, _, variation = self.handle.removeprefix("kaggle://").split("/")
        if authorization not in (
            None,
            f"Bearer {TOKEN}",
            f"Basic {base64.b64encode(f'{USER}:{KEY}'.encode()).decode()}",
        ):
            return 401
        is_ours = (asked["ownerSlug"], asked["modelSlug"], asked["instanceSlug"]) == (owner, model, variation)
        if not is_ours or asked.get("versionNumber", 1) > self.version:
            return 404
        if call == "DownloadModelInstanceVersion" and not (authorization and self.licence_accepted):
            return 403
        return None


@contextlib.contextmanager
def serve(folder, home, *, name="keras/gemma3/keras/gemma3_270m", kind=KaggleServer):
    """Serves `folder` at `kaggle://name`, in any version up to `version`. The client's caches go under `home`."""
    server = kind(Path(folder), name)
    with (
        FileLock(Path(tempfile.gettempdir(), f"gemma-keras-port-{PORT}.lock")),
        listen(server.answer, PORT) as listener,
    ):
        server.strays = listener.strays
        server.env = listener.env | {
            "KAGGLE_API_ENVIRONMENT": "TEST",
            "KAGGLE_API_TOKEN": TOKEN,
            "KAGGLE_USERNAME": "",
            "KAGGLE_KEY": "",
            "KAGGLE_CONFIG_DIR": str(home / "kaggle"),
            "KAGGLEHUB_CACHE": str(home / "kagglehub"),
            "GEMMA_KERAS_CACHE": str(home / "cache"),
            # The client also looks for credentials under ~/.kaggle, whatever KAGGLE_CONFIG_DIR says.
            "HOME": str(home),
        }
        yield server
