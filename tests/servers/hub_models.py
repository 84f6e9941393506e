"""A stand-in for the Hugging Face Hub's model API, for the real huggingface_hub client."""

import contextlib
import hashlib
import json
import os
import re
from pathlib import Path
from unittest import mock

from tests.servers.loopback import Reply, files_of, listen

TOKEN = "hf_token_for_tests"
COMMIT = "5e" * 20


class HubServer:
    """Serves `folder` as one model, at `main`, at the tag `v1` and at its commit."""

    sha = COMMIT

    def __init__(self, folder, repo, gated):
        self.folder = folder
        self.repo = repo
        self.handle = f"hf://{repo}"
        self.env = {}
        self.strays = []
        self.calls = []
        self.downloads = []
        # Anyone may list a gated model. Its files need a token, and the licence accepted.
        self.gated = gated
        self.licence_accepted = True
        # An HTTP status to answer every call with.
        self.status = None
        # Hang up on every call.
        self.down = False

    @contextlib.contextmanager
    def in_process(self):
        """Points this process at the server. The client read its own settings when it was first imported."""
        from huggingface_hub import close_session, constants

        settings = {"HF_HUB_DISABLE_TELEMETRY": True, "HF_HUB_OFFLINE": False}
        settings["HF_TOKEN_PATH"] = f"{self.env['HF_HOME']}/token"
        with mock.patch.dict(os.environ, self.env), mock.patch.multiple(constants, **settings):
            close_session()
            try:
                yield self
            finally:
                close_session()

    def answer(self, request):
        self.calls.append(request.path)
        if self.down:
            return None
        if self.status:
            return Reply(status=self.status)
        token = request.headers.get("Authorization")
        if token not in (None, f"Bearer {TOKEN}"):
            return Reply(status=401, headers={"X-Error-Message": "Invalid credentials in Authorization header"})
        listing = re.fullmatch(rf"/api/models/{self.repo}(?:/(?P<view>revision|tree)/(?P<revision>.+))?", request.path)
        asked = listing or re.fullmatch(rf"/{self.repo}/resolve/(?P<revision>[^/]+)/(?P<name>.+)", request.path)
        if not asked:
            return _error(404 if token else 401, "RepoNotFound")
        if asked["revision"] not in (None, "main", "v1", self.sha):
            return _error(404, "RevisionNotFound")
        files = files_of(self.folder)
        if listing and listing["view"] == "tree":
            tree = [{"type": "file", "path": name, "size": files[name].stat().st_size, "oid": name} for name in files]
            return Reply(json.dumps(tree).encode())
        if listing:
            return Reply({"id": self.repo, "sha": self.sha, "siblings": [{"rfilename": name} for name in files]})
        if self.gated and not (token and self.licence_accepted):
            return _error(403 if token else 401, "GatedRepo")
        if asked["name"] not in files:
            return _error(404, "EntryNotFound")
        if request.method == "GET":
            self.downloads.append(asked["name"])
        content = files[asked["name"]].read_bytes()
        return Reply(content, headers={"ETag": f'"{hashlib.sha256(content).hexdigest()}"', "X-Repo-Commit": self.sha})


def _error(status, code):
    return Reply({"error": code}, status, {"X-Error-Code": code})


@contextlib.contextmanager
def serve(folder, home, *, repo="google/gemma-3-270m", gated=False, kind=HubServer):
    """Serves `folder` at `hf://repo`. The client's caches go under `home`."""
    server = kind(Path(folder), repo, gated)
    with listen(server.answer) as listener:
        server.strays = listener.strays
        server.env = listener.env | {
            "HF_ENDPOINT": listener.url,
            "HF_TOKEN": TOKEN,
            "HF_HOME": str(home / "huggingface"),
            "HF_HUB_CACHE": str(home / "huggingface" / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_UPDATE_CHECK": "1",
            "HF_HUB_DISABLE_XET": "1",
            "GEMMA_KERAS_CACHE": str(home / "cache"),
        }
        yield server
