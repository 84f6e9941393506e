"""A stand-in for a W&B server, for the real client: runs, history, artifacts, aliases and lineage."""

import base64
import contextlib
import dataclasses
import json
import os
import re
import threading
from unittest import mock

from tests.servers.loopback import Reply, listen

KEY = "0123456789abcdef" * 2 + "01234567"
ENTITY = "tester"
_WHEN = "2025-01-01T00:00:00"
_MANIFEST = "wandb_manifest.json"


@dataclasses.dataclass
class Artifact:
    id: str
    project: str
    name: str
    type: str
    digest: str
    metadata: dict
    aliases: list[str]
    # None until the upload is committed.
    version: int | None = None
    files: dict[str, bytes] = dataclasses.field(default_factory=dict, repr=False)
    manifest: bytes = dataclasses.field(default=b"", repr=False)


@dataclasses.dataclass
class Run:
    id: str
    project: str
    entity: str
    job_type: str | None = None
    sweep: str | None = None
    config: dict = dataclasses.field(default_factory=dict)
    # The client's own part of the config, which holds the metrics' x axes.
    client_config: dict = dataclasses.field(default_factory=dict)
    history: list[dict] = dataclasses.field(default_factory=list)
    summary: dict = dataclasses.field(default_factory=dict)
    files: dict[str, bytes] = dataclasses.field(default_factory=dict, repr=False)
    exit_code: int | None = None
    used: list[Artifact] = dataclasses.field(default_factory=list)
    logged: list[Artifact] = dataclasses.field(default_factory=list)

    def table(self, key):
        """The last table logged under `key`, as {"columns": ..., "data": ...}."""
        return json.loads(self.files[self.summary[key]["path"]])


class WandbServer:
    def __init__(self):
        self.url = ""
        self.env = {}
        self.strays = []
        self.runs = {}
        # The ids of deleted runs, which can never be used again.
        self.deleted = set()
        # Every request body, to search for what must not be sent.
        self.bodies = []
        # Answer 503 to everything.
        self.down = False
        # Refuse to store artifacts, as a server does when the account is over its quota.
        self.full = False
        self._artifacts = {}
        self._lock = threading.Lock()

    @property
    def artifacts(self):
        """The committed artifacts, oldest first, without those that the client makes for itself."""
        return [one for one in self._artifacts.values() if one.version is not None and one.type != "run_table"]

    def artifact(self, reference, project=None):
        """The artifact `name`, `name:alias` or `name:vN`, or None."""
        name, _, alias = reference.partition(":")
        named = [one for one in self._versions(name) if project in (None, one.project)]
        return next((one for one in named if (alias or "latest") in (*one.aliases, f"v{one.version}")), None)

    def delete(self, run_id):
        self.deleted.add(self.runs.pop(run_id).id)

    @contextlib.contextmanager
    def in_process(self):
        """Points this process at the server. The client keeps its settings, and a helper process, until teardown."""
        with mock.patch.dict(os.environ, self.env):
            import wandb

            wandb.teardown()
            try:
                yield self
            finally:
                wandb.teardown()

    def answer(self, request):
        if self.down:
            return Reply(status=503)
        with self._lock:
            self.bodies.append(request.body)
            _, area, *rest = request.path.split("/", 3)
            if area in ("run-files", "artifact-files"):
                return self._transfer(request, area, *rest)
            if request.headers.get("Authorization") != f"Basic {base64.b64encode(f'api:{KEY}'.encode()).decode()}":
                return Reply({"errors": [{"message": "user is not logged in"}]}, 401)
            if request.path.endswith("/file_stream"):
                return self._stream(self.runs[request.path.split("/")[-2]], json.loads(request.body))
            if request.path != "/graphql" or request.method != "POST":
                return Reply(status=404)
            call = json.loads(request.body)
            operation = re.search(r"(?:query|mutation)\s+(\w+)", call["query"])[1]
            if self.full and operation == "CreateArtifact":
                return Reply({"errors": [{"message": "storage quota exceeded"}]}, 400)
            variables = call.get("variables") or {}
            if operation == "UpsertBucket" and (name := variables.get("name")) in self.deleted:
                message = f"run {name} was previously created and deleted; try a new run id"
                return Reply({"errors": [{"message": message}]}, 409)
            method = getattr(self, "_" + re.sub(r"(?<=[a-z])(?=[A-Z])", "_", operation).lower(), None)
            return Reply({"data": method(variables.get("input", variables)) if method else {}})

    def _transfer(self, request, area, owner, name):
        files = (self.runs if area == "run-files" else self._artifacts)[owner].files
        if request.method != "PUT":
            return Reply(self._artifacts[owner].manifest if name == _MANIFEST else files[name])
        if name == _MANIFEST:
            self._artifacts[owner].manifest = request.body
        else:
            files[name] = request.body
        return Reply()

    def _stream(self, run, update):
        files = update.get("files") or {}
        if history := files.get("wandb-history.jsonl"):
            lines = history["content"]
            run.history[history["offset"] : history["offset"] + len(lines)] = map(json.loads, lines)
        if summary := files.get("wandb-summary.json"):
            run.summary = json.loads(summary["content"][-1])
        if update.get("complete"):
            run.exit_code = update.get("exitcode", 0)
        return Reply({"exitcode": None, "limits": {}})

    # One method for each GraphQL operation, named after it.

    def _viewer(self, asked):
        return {"viewer": {"id": "u", "entity": ENTITY, "username": ENTITY, "flags": "{}", "teams": {"edges": []}}}

    def _server_features_query(self, asked):
        return {"serverInfo": {"features": []}}

    def _upsert_bucket(self, asked):
        name = asked.get("name") or asked["id"]
        inserted = name not in self.runs
        run = self.runs.setdefault(name, Run(name, asked.get("project"), asked.get("entity") or ENTITY))
        run.job_type, run.sweep = asked.get("jobType") or run.job_type, asked.get("sweep") or run.sweep
        if asked.get("config"):
            run.config = {key: entry["value"] for key, entry in json.loads(asked["config"]).items()}
            run.client_config = run.config.pop("_wandb", {})
        bucket = {"id": name, "name": name, "displayName": name, "project": _project(run.project, run.entity)}
        return {"upsertBucket": {"bucket": bucket | {"historyLineCount": len(run.history)}, "inserted": inserted}}

    def _run_resume_status(self, asked):
        run = self.runs.get(asked["name"])
        bucket = run and {
            "id": run.id,
            "name": run.id,
            "config": json.dumps({key: {"value": value} for key, value in run.config.items()}),
            "summaryMetrics": json.dumps(run.summary),
            "historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]),
            "historyLineCount": len(run.history),
            "eventsTail": "[]",
            "eventsLineCount": 0,
            "logLineCount": 0,
            "wandbConfig": json.dumps({"t": run.client_config.get("t", {})}),
        }
        return {"model": _project(asked["project"]) | {"bucket": bucket}}

    def _create_run_files(self, asked):
        files = [{"name": name, "uploadUrl": f"{self.url}/run-files/{asked['run']}/{name}"} for name in asked["files"]]
        return {"createRunFiles": {"runID": asked["run"], "uploadHeaders": [], "files": files}}

    def _artifact_type(self, asked):
        found = self.artifact(asked["name"], asked["project"])
        return {"project": {"artifact": found and {"artifactType": {"name": found.type}}}}

    def _create_artifact(self, asked):
        project, name = asked["projectName"], asked["artifactCollectionName"]
        aliases = [entry["alias"] for entry in asked["aliases"]]
        # The same content again is the same version, as on the real server.
        artifact = next((one for one in self._versions(name, project) if one.digest == asked["digest"]), None)
        if artifact:
            self._give_aliases(artifact, aliases)
        else:
            metadata = json.loads(asked.get("metadata") or "{}")
            identity = f"artifact-{len(self._artifacts)}"
            artifact = Artifact(identity, project, name, asked["artifactTypeName"], asked["digest"], metadata, aliases)
            self._artifacts[identity] = artifact
        if artifact.type != "run_table":
            self.runs[asked["runName"]].logged.append(artifact)
        state = "PENDING" if artifact.version is None else "COMMITTED"
        created = {"id": artifact.id, "state": state, "artifactSequence": {"latestArtifact": None}}
        return {"createArtifact": {"artifact": created}}

    def _create_artifact_manifest(self, asked):
        file = {"id": "f", "uploadUrl": self._file_url(asked["artifactID"], _MANIFEST), "uploadHeaders": []}
        return {"createArtifactManifest": {"artifactManifest": {"id": asked["artifactID"], "file": file}}}

    def _update_artifact_manifest(self, asked):
        created = self._create_artifact_manifest({"artifactID": asked["artifactManifestID"]})
        return {"updateArtifactManifest": created["createArtifactManifest"]}

    def _create_artifact_files(self, asked):
        nodes = [
            {"uploadUrl": self._file_url(file["artifactID"], file["name"]), "artifact": {"id": file["artifactID"]}}
            for file in asked["artifactFiles"]
        ]
        return {"createArtifactFiles": {"files": {"edges": [{"node": node} for node in nodes]}}}

    def _commit_artifact(self, asked):
        artifact = self._artifacts[asked["artifactID"]]
        artifact.version = len(self._versions(artifact.name, artifact.project))
        self._give_aliases(artifact, artifact.aliases)
        return {"commitArtifact": {"artifact": {"id": artifact.id, "digest": artifact.digest}}}

    def _artifact_by_id(self, asked):
        return {"artifact": _described(self._artifacts[asked["id"]])}

    def _artifact_membership_by_name(self, asked):
        found = self.artifact(asked["name"], asked["project"]) if asked["entity"] == ENTITY else None
        membership = found and {
            "id": found.id,
            "versionIndex": found.version,
            "createdAt": _WHEN,
            "aliases": _aliases(found),
            "artifactCollection": _collection(found),
            "artifact": _described(found),
        }
        return {"project": {"artifactCollectionMembership": membership}}

    def _use_artifact(self, asked):
        self.runs[asked["runName"]].used.append(self._artifacts[asked["artifactID"]])
        return {"useArtifact": {"artifact": {"id": asked["artifactID"]}}}

    def _fetch_artifact_manifest(self, asked):
        return {"artifact": {"currentManifest": {"file": {"directUrl": self._file_url(asked["id"], _MANIFEST)}}}}

    def _get_artifact_membership_file_urls(self, asked):
        found = self.artifact(f"{asked['collection']}:{asked['alias']}", asked["project"])
        edges = [{"node": {"name": name, "directUrl": self._file_url(found.id, name)}} for name in found.files]
        files = {"pageInfo": {"endCursor": None, "hasNextPage": False}, "edges": edges}
        collection = {"__typename": "ArtifactSequence", "artifactMembership": {"files": files}}
        return {"project": {"artifactCollection": collection}}

    def _versions(self, name, project=None):
        committed = [one for one in self._artifacts.values() if one.version is not None]
        return [one for one in committed if one.name == name and project in (None, one.project)]

    def _give_aliases(self, artifact, aliases):
        for other in self._versions(artifact.name, artifact.project):
            other.aliases = [alias for alias in other.aliases if alias not in aliases]
        artifact.aliases += aliases

    def _file_url(self, artifact_id, name):
        return f"{self.url}/artifact-files/{artifact_id}/{name}"


def _project(name, entity=ENTITY):
    return {"id": "p", "internalId": "p", "name": name, "entity": {"id": "e", "name": entity}}


def _collection(artifact):
    return {"__typename": "ArtifactSequence", "name": artifact.name, "project": _project(artifact.project)}


def _aliases(artifact):
    names = (*artifact.aliases, f"v{artifact.version}")
    return [{"id": name, "alias": name, "artifactCollection": _collection(artifact)} for name in names]


def _described(artifact):
    return dict.fromkeys(("description", "historyStep", "commitHash", "updatedAt")) | {
        "id": artifact.id,
        "artifactSequence": _collection(artifact),
        "versionIndex": artifact.version,
        "artifactType": {"name": artifact.type},
        "metadata": json.dumps(artifact.metadata),
        "aliases": _aliases(artifact),
        "tags": [],
        "state": "COMMITTED",
        "digest": artifact.digest,
        "size": sum(map(len, artifact.files.values())),
        "fileCount": len(artifact.files),
        "createdAt": _WHEN,
        "ttlDurationSeconds": -2,
        "ttlIsInherited": False,
    }


@contextlib.contextmanager
def serve(home):
    """An empty server that takes the key in its `env`. The client's caches and settings go under `home`."""
    server = WandbServer()
    with listen(server.answer) as listener:
        server.url, server.strays = listener.url, listener.strays
        server.env = listener.env | {
            "WANDB_BASE_URL": server.url,
            "WANDB_API_KEY": KEY,
            "WANDB_MODE": "online",
            "WANDB_ERROR_REPORTING": "false",
            "WANDB__DISABLE_STATS": "true",
            "WANDB__STATS_COREWEAVE_METADATA_BASE_URL": server.url,
            "WANDB__SAVE_REQUIREMENTS": "false",
            "WANDB__FILE_STREAM_TRANSMIT_INTERVAL": "0.1",
            "WANDB_FINISH_TIMEOUT": "5",
            "NETRC": str(home / "netrc"),
            "GEMMA_KERAS_CACHE": str(home / "cache"),
            **{f"WANDB_{kind}_DIR": str(home / f"wandb-{kind.lower()}") for kind in ("CACHE", "CONFIG", "DATA")},
        }
        yield server
