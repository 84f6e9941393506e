"""What a Vertex AI custom job tells us through its environment, and the metric that tuning reads back."""

import dataclasses
import json
import logging
import math
import os
import re
import time
from pathlib import Path

from gemma_keras import storage
from gemma_keras.errors import UserError

logger = logging.getLogger(__name__)

# In rank order. Parameter servers, reduction servers (pool 2) and evaluators (pool 3) do not run our training.
_TRAINING_POOLS = ("workerpool0", "chief", "master", "workerpool1", "worker")
_DEFAULT_METRIC_FILE = "/tmp/hypertune/output.metrics"
_METRICS_KEPT = 100


@dataclasses.dataclass(frozen=True)
class Cluster:
    """The processes of one job, and which of them this is."""

    coordinator: str
    processes: int
    index: int


def model_dir() -> str | None:
    return _folder("AIP_MODEL_DIR")


def checkpoint_dir() -> str | None:
    return _folder("AIP_CHECKPOINT_DIR")


def tensorboard_dir() -> str | None:
    return _folder("AIP_TENSORBOARD_LOG_DIR")


def cluster() -> Cluster | None:
    """The cluster in CLUSTER_SPEC. None if there is none, or if it is one machine."""
    text = os.environ.get("CLUSTER_SPEC", "").strip()
    if not text:
        return None
    try:
        spec = json.loads(text)
        pools = {name: spec["cluster"][name] for name in _TRAINING_POOLS if name in spec["cluster"]}
        task, index = spec["task"]["type"], spec["task"].get("index", 0)
    except json.JSONDecodeError as error:
        raise _malformed(f"is not JSON ({error})") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise _malformed("needs a `cluster` and a `task` with a `type`") from error
    for name, addresses in pools.items():
        if not isinstance(addresses, list) or not all(re.fullmatch(r"\S+:\d+", str(one)) for one in addresses):
            raise _malformed(f"must give `{name}` as a list of host:port")
    members = [(name, place) for name, addresses in pools.items() for place in range(len(addresses))]
    if (task, index) not in members:
        raise _malformed(f"makes this task {index!r} of {task!r}, which is not among its training machines")
    if len(members) == 1:
        return None
    return Cluster(coordinator=pools[members[0][0]][0], processes=len(members), index=members.index((task, index)))


def report_metric(name: str, value: float, step: int) -> None:
    """Tells a hyperparameter tuning trial its score, as cloudml-hypertune would. Outside a trial it does nothing."""
    named = os.environ.get("CLOUD_ML_HP_METRIC_FILE")
    trial = os.environ.get("CLOUD_ML_TRIAL_ID") or "0"
    if (not named and trial == "0") or not math.isfinite(value):
        return
    file = Path(named or _DEFAULT_METRIC_FILE)
    record = {"timestamp": time.time(), "trial": trial, name: str(float(value))}
    record |= {"global_step": str(int(step)), "checkpoint_path": ""}
    try:
        lines = file.read_text().splitlines() if file.exists() else []
        lines.append(json.dumps(record, sort_keys=True))
        storage.write_bytes(str(file), "".join(f"{line}\n" for line in lines[-_METRICS_KEPT:]).encode())
    except (OSError, UserError) as error:
        logger.warning("The tuning metric %s was not reported. %s", name, error)


def _folder(variable: str) -> str | None:
    return os.environ.get(variable, "").strip().rstrip("/") or None


def _malformed(problem: str) -> UserError:
    example = '{"cluster": {"workerpool0": ["a:2222"], "workerpool1": ["b:2222"]}, "task": {"type": "workerpool1", '
    return UserError(f'CLUSTER_SPEC {problem}. It should look like {example}"index": 0}}}}.')
