"""Weights & Biases behind a small interface. Nothing here prompts, and no logging call can stop training."""

import contextlib
import functools
import io
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self

from gemma_keras import secrets, storage
from gemma_keras.config import WandbConfig
from gemma_keras.errors import UserError
from gemma_keras.services import wandb_access
from gemma_keras.services.wandb_uploads import Uploads
from gemma_keras.storage import disk
from gemma_keras.storage.cache import cache_folder, cache_key

logger = logging.getLogger(__name__)

P = ParamSpec("P")
Columns = Sequence[str]
Rows = Sequence[Sequence[Any]]

_PATIENCE_SECONDS = 15.0
_LONGEST_NAME = 128
_REFERENCE = re.compile(r"wandb://(?P<name>([^/:]+/){0,2}[\w.-]+)(:(?P<alias>[^/:]+))?")


def _best_effort(method: Callable[Concatenate["Tracker", P], None]) -> Callable[Concatenate["Tracker", P], None]:
    """A logging call does nothing with no run, and only the first one that fails gives a warning."""

    @functools.wraps(method)
    def call(tracker: "Tracker", /, *args: P.args, **kwargs: P.kwargs) -> None:
        try:
            if tracker._run is not None:
                method(tracker, *args, **kwargs)
        except Exception as error:
            if not tracker._warned:
                logger.warning("Logging to W&B failed, and the run goes on: %s", tracker._describe(error))
            tracker._warned = True

    return call


class Tracker:
    """One W&B run, from `start` or `attach`. With no run, every logging call does nothing.

    Tables and artifacts hold the user's text, so they are sent only with `uploads`.
    """

    def __init__(self, run: Any = None, *, owned: bool = True, uploads: bool = False) -> None:
        self._run = run
        self._owned = owned
        self.enabled: bool = run is not None
        self.uploads = self.enabled and uploads
        self.run_id: str | None = run.id if self.enabled else None
        self._online = self.enabled and not run.offline
        self._base_url: str = run.settings.base_url if self.enabled else ""
        self._key: str = (run.settings.api_key or "") if self.enabled else ""
        self._patience = (run.settings.finish_timeout if self.enabled else 0) or _PATIENCE_SECONDS
        self._uploads = Uploads(self._is_up, self._describe, self._patience)
        self._defined_metrics = {"step"}
        self._warned = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Waits for uploads while the server is up, then finishes the run if it is ours."""
        if self._run is None:
            return
        failed = error is not None and not (isinstance(error, SystemExit) and not error.code)
        reason = "the run was interrupted"
        try:
            if not isinstance(error, KeyboardInterrupt):
                self._uploads.wait()
                reason = "the server is not answering"
        finally:
            self._uploads.abandon(reason)
            run, self._run = self._run, None
            if self._owned:
                self._finish(run, exit_code=int(failed))

    @_best_effort
    def log(self, metrics: Mapping[str, float], step: int) -> None:
        """Logs against our own `step`. W&B's only moves forward, so it would drop what a resumed run repeats."""
        for name in metrics.keys() - self._defined_metrics:
            self._run.define_metric(name, step_metric="step")
            self._defined_metrics.add(name)
        self._run.log({**metrics, "step": step})

    @_best_effort
    def log_table(self, name: str, columns: Columns, rows: Rows, step: int | None = None) -> None:
        if not self.uploads:
            return
        run, row = self._run, {name: self._table(columns, rows)} | ({} if step is None else {"step": step})
        self._await_if_attached(self._uploads.add(f"The table {name}", lambda: run.log(row), confirm=False))

    @_best_effort
    def configure(self, settings: Mapping[str, Any]) -> None:
        """Adds the settings that were not known at the start."""
        self._run.config.update(secrets.scrub(settings, self._key), allow_val_change=True)

    @_best_effort
    def summarise(self, values: Mapping[str, Any]) -> None:
        self._run.summary.update(secrets.scrub(values, self._key))

    def log_folder(
        self,
        folder: Path,
        *,
        name: str,
        kind: str,
        metadata: Mapping[str, Any],
        aliases: Sequence[str] = (),
        samples: tuple[Columns, Rows] | None = None,
        skip: Sequence[str] = (),
    ) -> None:
        """Logs `folder` as an artifact of type `kind`, without the top-level names in `skip`.

        The files are copied before this returns, so the folder may then change or go. The upload runs in the
        background, and leaving the tracker's `with` block waits for it.
        """
        run = self._run
        if run is None or not self.uploads:
            return
        import wandb

        name = _artifact_name(name)
        what = f"The artifact {name}"
        try:
            artifact = wandb.Artifact(name, type=kind, metadata=secrets.scrub(metadata, self._key))
            for file in _files(folder, skip, wandb_folder=Path(run.settings.wandb_dir)):
                artifact.add_file(str(file), name=file.relative_to(folder).as_posix(), skip_cache=True)
            if samples:
                artifact.add(self._table(*samples), "samples")
        except Exception as error:
            self._uploads.give_up(what, self._describe(error))
            return
        labels = list(dict.fromkeys(["latest", *map(_artifact_name, aliases)]))
        queued = self._uploads.add(what, lambda: run.log_artifact(artifact, aliases=labels), confirm=self._online)
        self._await_if_attached(queued)

    def finish_uploads(self) -> bool:
        """Waits while the server is up, and says whether every artifact arrived. Nothing can be uploaded after this."""
        self._uploads.wait()
        self._uploads.abandon("the server is not answering")
        return not any(what.startswith("The artifact") for what in self._uploads.lost)

    def use(self, reference: str) -> Path:
        """Downloads `wandb://[[entity/]project/]name[:alias]`, and records that this run used it."""
        from filelock import FileLock

        parts = _REFERENCE.fullmatch(reference)
        if not parts:
            raise UserError(f"{reference} is not an artifact's address. Write wandb://ENTITY/PROJECT/NAME:ALIAS.")
        if self._run is None:
            raise UserError(
                f"{reference} needs W&B, which is disabled. {wandb_access.KEY_FIX} Then use --wandb_mode=online."
            )
        if not self._online:
            raise UserError(
                f"{reference} cannot be fetched while W&B is offline. "
                "Use --wandb_mode=online where the server can be reached, or give a local folder."
            )
        self._uploads.wait()
        unreachable = f"Cannot reach W&B at {self._base_url} to fetch {reference}. Check the network, and run again."
        if not self._is_up():
            raise UserError(unreachable)
        try:
            artifact = self._run.use_artifact(f"{parts['name']}:{parts['alias'] or 'latest'}")
            folder = cache_folder("artifacts", cache_key(f"{self._base_url} {artifact.id} {artifact.digest}"))
            # The client checks each file that is already there against its digest, so a cut download is mended.
            with disk.explained_if_full("download to", folder), FileLock(f"{folder}.lock"):
                artifact.download(str(folder), skip_cache=True)
        except UserError:
            raise
        except Exception as error:
            if "not found" in str(error):
                raise UserError(
                    f"W&B has no artifact {reference} that your key can see. Check the name and the alias. "
                    f"A name alone is looked up in {self._run.entity}/{self._run.project}."
                ) from error
            failure = f"Cannot fetch {reference}: {self._describe(error)}"
            raise UserError(failure if self._is_up() else unreachable) from error
        return folder

    def _table(self, columns: Columns, rows: Rows) -> Any:
        import wandb

        return wandb.Table(columns=list(columns), data=secrets.scrub(list(rows), self._key), allow_mixed_types=True)

    def _await_if_attached(self, queued: futures.Future[Any]) -> None:
        # The owner may finish the run at any moment, and only what the client already holds is then sent.
        if not self._owned and self._is_up():
            futures.wait([queued], self._patience)

    def _finish(self, run: Any, exit_code: int) -> None:
        files = run.settings.sync_dir
        try:
            run.finish(exit_code=exit_code)
        except Exception as error:
            reason = self._describe(error).rstrip(".")
            logger.warning("W&B did not get all of this run (%s). Send the rest with: wandb sync %s", reason, files)
        else:
            if not self._online:
                logger.info("W&B was offline. Upload this run with: wandb sync %s", files)

    def _is_up(self) -> bool:
        return not self._online or wandb_access.is_up(self._base_url)

    def _describe(self, error: BaseException) -> str:
        return secrets.redact(str(error) or type(error).__name__, self._key)


def start(
    config: WandbConfig,
    *,
    job_type: str,
    settings: Mapping[str, Any],
    directory: Path | None = None,
    run_id: str | None = None,
    uploads: str = "",
) -> Tracker:
    """Starts a run with `settings` as its config, or resumes `run_id`. The client's files go under `directory`.

    `uploads` says in words what the command sends beside metrics, if a W&B flag asks for it.
    """
    access = wandb_access.find(config.wandb_mode)
    if access.mode == "disabled":
        return Tracker()
    import wandb

    key, home = access.key or "", Path(os.environ.get("WANDB_DIR") or directory or cache_folder()).absolute()
    try:
        client = wandb.Settings(**_client_settings(access))
        mode = access.mode
        if mode == "online" and not _is_up_after_retries(client.base_url):
            logger.warning("Cannot reach W&B at %s, so this run is logged offline.", client.base_url)
            mode = "offline"
        options: dict[str, Any] = {"mode": mode, "resume": "allow" if run_id else None}
        # A sweep's agent names the run and its project in the environment.
        if not os.environ.get("WANDB_SWEEP_ID"):
            options["project"] = config.wandb_project or os.environ.get("WANDB_PROJECT") or "gemma"
            options["entity"] = config.wandb_entity or os.environ.get("WANDB_ENTITY") or None
            options["id"] = run_id
            # "must" fails at once for a deleted run. With "allow" the client tries to create it until it times out.
            if run_id and mode == "online" and not any(home.glob(f"wandb/offline-run-*-{run_id}")):
                options["resume"] = "must"
        # The client talks about its credentials even when it is told to be silent.
        with contextlib.redirect_stderr(io.StringIO()):
            run = wandb.init(
                job_type=job_type, config=secrets.scrub(settings, key), dir=home, settings=client, **options
            )
    except (wandb.Error, ValueError, OSError) as error:
        if run_id and re.search("requires an existing run|created and deleted", str(error)):
            logger.warning("W&B no longer has the run %s, so this goes on in a new W&B run.", run_id)
            return start(config, job_type=job_type, settings=settings, directory=directory, uploads=uploads)
        # The client's own error is not chained, because it may quote the key.
        raise UserError(_why_not_started(error, key)) from None
    sent = "settings and metrics, and no text"
    if uploads and config.asks_for_uploads:
        sent = f"settings, metrics, {uploads}"
    elif uploads:
        sent += f" (--wandb_project adds {uploads})"
    logger.info("Logging %s to W&B%s", sent, f": {run.url}" if mode == "online" else ", offline.")
    return Tracker(run, uploads=config.asks_for_uploads)


def attach(run: Any) -> Tracker:
    """A tracker for a run that the user started and will finish, such as `wandb.run`. None gives a disabled one."""
    return Tracker(None if run is None or run.disabled else run, owned=False, uploads=True)


def _client_settings(access: wandb_access.Access) -> dict[str, Any]:
    command = " ".join(sys.argv)
    settings = {
        "api_key": access.key,
        "base_url": access.base_url,
        # A run that the user already has open stays theirs.
        "reinit": "create_new",
        "allow_val_change": True,
        "silent": True,
        "finish_timeout": os.environ.get("WANDB_FINISH_TIMEOUT") or _PATIENCE_SECONDS,
        "finish_timeout_raises": True,
        # The terminal, the code, a git remote and the command line can all hold a key, and we cannot edit them.
        "console": "off",
        "save_code": False,
        "disable_git": True,
        "x_disable_meta": secrets.redact(command, access.key or "") != command or None,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _is_up_after_retries(base_url: str) -> bool:
    for pause in (0.2, 0.5):
        if wandb_access.is_up(base_url):
            return True
        time.sleep(pause)
    return wandb_access.is_up(base_url)


def _why_not_started(error: Exception, key: str) -> str:
    import wandb

    reason = secrets.redact(str(error), key).rstrip(".")
    if isinstance(error, wandb.errors.AuthenticationError) or re.search(r"\b401\b|not logged in|API key", reason):
        return f"W&B rejected the key. {wandb_access.KEY_FIX} Or use --wandb_mode=offline."
    return (
        f"W&B could not start a run: {reason}. Check --wandb_project and --wandb_entity, or use --wandb_mode=offline."
    )


def _artifact_name(name: str) -> str:
    """A name that W&B takes. One that has to be cut keeps its end, which tells `_train` from `_valid`."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-")[-_LONGEST_NAME:] or "artifact"


def _files(folder: Path, skip: Sequence[str], wandb_folder: Path) -> list[Path]:
    entries = [folder / name for name in storage.list_names(str(folder)) if name not in skip]
    entries = [entry for entry in entries if entry.resolve() != wandb_folder.resolve()]
    files = [file for entry in entries for file in (disk.files_under(entry) if entry.is_dir() else [entry])]
    if not files:
        raise FileNotFoundError(f"{folder} holds no files")
    return files
