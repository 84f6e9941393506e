"""Several hosts running one job: how they meet, share what the leader found, and agree."""

import importlib.util
import logging
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from gemma_keras import storage
from gemma_keras.errors import UserError
from gemma_keras.model.sharding import is_leader
from gemma_keras.services import vertex

logger = logging.getLogger(__name__)
Result = TypeVar("Result")
_BYTES_A_MESSAGE = 1 << 26
_SECONDS_TO_MEET, _SECONDS_OF_SILENCE = 1800, 60
_PCI = Path("/sys/bus/pci/devices")
_GOOGLE, _TPU_CHIPS = "0x1ae0", ("0x0027", "0x0056", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076")


def join() -> None:
    """Joins the other hosts of a Vertex job or a TPU pod, if there are any. It must come before any use of JAX."""
    cluster = vertex.cluster()
    if jax.distributed.is_initialized() or not (cluster or _may_be_tpu_pod()):
        return
    # JAX's preemption service would swallow SIGTERM. We catch it ourselves, and agree on it at each step.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator_address=cluster.coordinator if cluster else None,
            num_processes=cluster.processes if cluster else None,
            process_id=cluster.index if cluster else None,
            cluster_detection_method="deactivate" if cluster else None,
            initialization_timeout=_SECONDS_TO_MEET,
            heartbeat_timeout_seconds=_SECONDS_OF_SILENCE,
        )
    except ValueError as error:
        if "coordinator_address" not in str(error):
            raise
        return  # JAX found no pod.
    # Only the leader writes compiled programs. With a cache of its own, it would skip what the others wait in.
    if jax.process_count() > 1 and not storage.is_remote(os.environ.get("JAX_COMPILATION_CACHE_DIR", "")):
        jax.config.update("jax_enable_compilation_cache", False)
    if not is_leader():
        logging.getLogger("gemma_keras").setLevel(logging.ERROR)


def _may_be_tpu_pod() -> bool:
    """Whether JAX should ask the metadata server for this TPU VM's peers. A single host forms a pod of one."""
    if os.environ.get("JAX_PLATFORMS") == "cpu" or not (
        _has_tpu() or "," in os.environ.get("TPU_WORKER_HOSTNAMES", "")
    ):
        return False
    if not importlib.util.find_spec("libtpu"):
        logger.warning(
            "This machine has a TPU, but libtpu is not installed, so this runs on the CPU. "
            "To use the TPU, install the tpu extra: pip install '.[tpu]'"
        )
        return False
    return not _is_only_host()


def _is_only_host() -> bool:
    """Whether the environment says so. JAX would still ask the metadata server, which a notebook cannot reach."""
    if "KAGGLE_URL_BASE" in os.environ or "COLAB_RELEASE_TAG" in os.environ:
        return True
    workers = os.environ.get("TPU_PROCESS_ADDRESSES") or os.environ.get("TPU_WORKER_HOSTNAMES")
    several_slices = any(name.startswith("MEGASCALE_") for name in os.environ)
    return workers is not None and "," not in workers and not several_slices


def _has_tpu() -> bool:
    ids = ((path.read_text().strip(), path.with_name("device").read_text().strip()) for path in _PCI.glob("*/vendor"))
    return any(vendor == _GOOGLE and device in _TPU_CHIPS for vendor, device in ids)


def from_leader(function: Callable[[], Result]) -> Result:
    """Runs `function` on the leader alone. Every host gets its result, or raises its `UserError`."""
    if jax.process_count() == 1:
        return function()
    message = b""
    if is_leader():
        try:
            message = pickle.dumps((function(), None))
        except UserError as error:
            message = pickle.dumps((None, str(error)))
    high, low = multihost_utils.broadcast_one_to_all(np.array(divmod(len(message), _BYTES_A_MESSAGE), np.int32))
    size, received = int(high) * _BYTES_A_MESSAGE + int(low), bytearray()
    for start in range(0, size, _BYTES_A_MESSAGE):
        length = min(size - start, _BYTES_A_MESSAGE)
        part = np.frombuffer(message[start : start + length].ljust(length + -length % 4, b"\0"), np.int32)
        received += multihost_utils.broadcast_one_to_all(part).tobytes()[:length]
    result, failure = pickle.loads(received)
    if failure:
        raise UserError(failure)
    return result


def largest(values: Sequence[int]) -> list[int]:
    """The maximum of each value over the hosts. Every host must call it, so it is also a barrier."""
    if jax.process_count() == 1:
        return list(values)
    return multihost_utils.process_allgather(np.array(values, np.int32)).max(axis=0).tolist()


def are_several() -> bool:
    return jax.distributed.is_initialized() and jax.process_count() > 1


def leave_at_once(status: int) -> None:
    """With several hosts, exits without JAX's shutdown, which waits for hosts that may be waiting for this one."""
    if jax.distributed.is_initialized():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
