"""`wandb://` references: fetched through a tracker, so that W&B records what used what."""

import dataclasses
import re
from typing import Any, TypeVar

from gemma_keras import flagfile
from gemma_keras.config import DataConfig, WandbConfig
from gemma_keras.services import tracking
from gemma_keras.text.languages import Direction

Config = TypeVar("Config")
SCHEME = "wandb://"
_LOCATIONS = ("data", "validation_data", "model", "base_model", "baseline")


def fetch(config: Config, tracker: tracking.Tracker) -> Config:
    """The settings, with each artifact replaced by its local folder."""
    values = {name: getattr(config, name, None) or "" for name in _LOCATIONS}
    folders = {name: str(tracker.use(value)) for name, value in values.items() if value.startswith(SCHEME)}
    return dataclasses.replace(config, **folders)  # type: ignore[type-var]


def start_if_needed(wandb: WandbConfig, job_type: str, *configs: Any) -> tracking.Tracker:
    """A W&B run for a command that logs nothing of its own, and so needs one only to fetch an artifact."""
    settings = flagfile.flatten(*configs)
    if any(str(settings.get(name)).startswith(SCHEME) for name in _LOCATIONS):
        return tracking.start(wandb, job_type=job_type, settings=settings)
    return tracking.Tracker()


def name(wandb: WandbConfig, data: DataConfig, *directions: Direction) -> str:
    """What a job's artifacts are called, before `_train`, `_valid` or `_model`."""
    languages = short_name("_" + "_".join(dict.fromkeys(sum(directions, ())) if len(directions) > 1 else directions[0]))
    stem = wandb.artifact_name or short_name(data.data).removesuffix("_train").removesuffix(f"_{languages}")
    return f"{stem}_{languages}"


def short_name(location: str) -> str:
    """`opus_books` for `hf://Helsinki-NLP/opus_books`, and `a` for `data/a.en,data/a.fr`."""
    parts = [part for part in location.split(",")[0].split("/") if part and not part.isdecimal()]
    name = re.sub(r"(:\w+|(\.[A-Za-z][\w-]*)+)$", "", parts[-1]) if parts else ""
    return re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII).strip("_.") or "run"
