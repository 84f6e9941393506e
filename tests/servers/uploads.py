"""Stand-ins for Hugging Face and Kaggle that take uploads from the real clients, and serve them back."""

import base64
import collections
import contextlib
import hashlib
import json
import re
from unittest import mock

from tests.servers import hub_models, kaggle_server
from tests.servers.loopback import Reply, files_of

USER = kaggle_server.USER


class OneRepository:
    """The one repository that a server has room for. Its newest files are those of `folder`."""

    # None until it is made.
    public = None
    # Refuses the call that would make an upload the newest version.
    fails_to_commit = False

    def files(self):
        return {name: file.read_bytes() for name, file in files_of(self.folder).items()}

    def commit(self, files):
        for file in files_of(self.folder).values():
            file.unlink()
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content)
        self.version += 1


class WritableHub(OneRepository, hub_models.HubServer):
    """Takes weights by LFS, and other files in the commit itself."""

    scheme = "hf"
    version = 0
    may_write = True

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.blobs = {}

    @property
    def sha(self):
        return f"{self.version:040x}"

    def answer(self, request):
        path = request.path
        if request.method == "PUT":
            self.blobs[hashlib.sha256(request.body).hexdigest()] = request.body
            return Reply()
        if self.down or request.headers.get("Authorization") != f"Bearer {hub_models.TOKEN}":
            return super().answer(request)
        if path == "/api/whoami-v2":
            return Reply({"name": USER})
        if path == "/api/repos/create":
            return self._create(json.loads(request.body))
        if self.public is None:
            return Reply({"error": "Repository not found"}, 404, {"X-Error-Code": "RepoNotFound"})
        if path.endswith("/auth-check/write"):
            return Reply({}) if self.may_write else Reply({"error": "This token is read-only"}, 403)
        if path == f"/api/models/{self.repo}":
            siblings = [{"rfilename": name, "size": len(content)} for name, content in self.files().items()]
            return Reply({"id": self.repo, "sha": self.sha, "private": not self.public, "siblings": siblings})
        return self._upload(request) if request.method == "POST" else super().answer(request)

    def _create(self, asked):
        if f"{asked['organization']}/{asked['name']}" != self.repo or not self.may_write:
            return Reply({"error": "You don't have the rights to create a model under this namespace"}, 403)
        self.public = asked.get("visibility") != "private" and not asked.get("private")
        self.commit({".gitattributes": b"*.safetensors filter=lfs\n"})
        return Reply({"url": f"{self.env['HF_ENDPOINT']}/{self.repo}"})

    def _upload(self, request):
        if request.path.endswith("/commit/main"):
            return self._commit([json.loads(line) for line in request.body.splitlines()])
        asked = json.loads(request.body)
        if request.path.endswith("/preupload/main"):
            modes = {each["path"]: "lfs" if each["size"] > 20_000 else "regular" for each in asked["files"]}
            files = [{"path": name, "uploadMode": mode, "shouldIgnore": False} for name, mode in modes.items()]
            return Reply({"files": files})
        if request.path.endswith("/info/lfs/objects/batch"):
            actions = {"upload": {"href": f"{self.env['HF_ENDPOINT']}/blob"}}
            return Reply({"objects": [each | {"actions": actions} for each in asked["objects"]]})
        return Reply({})  # The card's metadata is valid.

    def _commit(self, lines):
        (header, *changes), files = lines, self.files()
        if self.fails_to_commit or header["value"].get("parentCommit") != self.sha:
            return Reply({"error": "A commit has happened since"}, 412)
        for line in changes:
            change = line["value"]
            if line["key"] == "deletedFile":
                del files[change["path"]]
            elif line["key"] == "lfsFile":
                files[change["path"]] = self.blobs[change["oid"]]
            else:
                files[change["path"]] = base64.b64decode(change["content"])
        self.commit(files)
        return Reply({"commitUrl": f"{self.env['HF_ENDPOINT']}/{self.repo}/commit/{self.sha}", "commitOid": self.sha})


class WritableKaggle(OneRepository, kaggle_server.KaggleServer):
    """A version holds only the files that were uploaded with it."""

    scheme = "kaggle"
    # How many times the connection is lost for each file.
    drops = 0

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.version, self.names, self.blobs = 0, [], {}
        self.tries = collections.Counter()

    def answer(self, request):
        call = request.path.rpartition("/")[2]
        if self.down:
            return None
        if request.method == "PUT":
            if request.headers.get("Content-Range", "").startswith("bytes */"):  # The client asks how much has arrived.
                return Reply(status=308)
            self.tries[call] += 1
            if self.tries[call] <= self.drops:
                return None
            self.blobs[call] = request.body
            return Reply()
        if request.headers.get("Authorization") != f"Bearer {kaggle_server.TOKEN}":
            return Reply({"code": 401, "message": "Unauthenticated"}, 401)
        asked = json.loads(request.body)
        if call == "Hello":
            return Reply({"userName": USER})
        if call == "GetModel" and (self.public is None or asked["ownerSlug"] != USER):
            return Reply({"error": {"code": 403, "message": "refused"}}, 403)
        if call == "GetModel":
            variation = {"slug": self.handle.rpartition("/")[2], "framework": "MODEL_FRAMEWORK_KERAS"}
            return Reply({"isPrivate": not self.public, "instances": [variation] if self.version else []})
        if call == "CreateModel" and asked["ownerSlug"] != USER:
            return Reply({"error": "Invalid owner"})
        if call == "CreateModel":
            self.public = not asked.get("isPrivate")
            return Reply({"id": 1})
        if call == "StartBlobUpload":
            token = str(len(self.names))
            self.names.append(asked["name"])
            self.blobs[token] = b""
            return Reply({"token": token, "createUrl": f"http://127.0.0.1:{kaggle_server.PORT}/blob/{token}"})
        if call == "CreateModelInstance" and self.version:
            return Reply({"error": "It exists", "errorCode": 409})
        if re.fullmatch("CreateModelInstance(Version)?", call):
            if self.fails_to_commit:
                return Reply({"error": "Your quota is used up"})
            self.commit(self._tree(asked["body"]))
            return Reply({"id": 1})
        return super().answer(request)

    def _tree(self, folder, prefix=""):
        files = {prefix + self.names[int(each["token"])]: self.blobs[each["token"]] for each in folder.get("files", [])}
        for each in folder.get("directories", []):
            files |= self._tree(each, f"{prefix}{each['name']}/")
        return files


@contextlib.contextmanager
def serve(scheme, home):
    """A hub with room for one repository of `USER`'s, and this process pointed at it and fenced off from any other."""
    folder = home / "repository"
    folder.mkdir(parents=True)
    if scheme == "hf":
        serving = hub_models.serve(folder, home, repo=f"{USER}/tuned", kind=WritableHub)
    else:
        serving = kaggle_server.serve(folder, home, name=f"{USER}/tuned/keras/default", kind=WritableKaggle)
    with serving as server, server.in_process(), mock.patch("huggingface_hub.constants.HF_HUB_DISABLE_XET", True):
        yield server
    assert not server.strays
