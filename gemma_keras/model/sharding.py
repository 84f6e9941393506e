"""Where weights and batches lie on the mesh of the current `keras.distribution`."""

import dataclasses
from typing import Any, Self

import jax
import keras
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec

from gemma_keras.errors import UserError
from gemma_keras.model import matrices

DATA, MODEL = "data", "model"
# For each part, the axis of its kernel that MODEL splits, and the one that DATA splits under `shard_weights`.
_SPLIT_AXES = {
    **dict.fromkeys(("embedding", "per_layer_embedding", "down", *matrices.BY_HEAD), (0, 1)),
    **dict.fromkeys(("gate", "up", "per_layer_projection"), (1, 0)),
    "output": (0, 2),
}


class Distribution(keras.distribution.ModelParallel):
    """A `[DATA, MODEL]` mesh over all devices. Each host feeds its own share of the data."""

    def __init__(self, data: int, model: int, *, shard_weights: bool = False) -> None:
        # In order of host, so that a host's rows are one slice of the batch and MODEL stays within a host if it can.
        devices = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
        mesh = keras.distribution.DeviceMesh((data, model), (DATA, MODEL), np.array(devices[: data * model]))
        super().__init__(layout_map=keras.distribution.LayoutMap(mesh), batch_dim_name=DATA, auto_shard_dataset=False)
        self.shard_weights = shard_weights


@dataclasses.dataclass(frozen=True)
class Placement:
    """A mesh and its axis names, in a form that compiled functions can take. With no mesh, nothing is split."""

    mesh: jax.sharding.Mesh | None = None
    data: str | None = None
    model: str | None = None
    shard_weights: bool = False

    @classmethod
    def current(cls) -> Self:
        distribution = keras.distribution.distribution()
        if distribution is None:
            return cls()
        mesh, data = distribution.device_mesh.backend_mesh, distribution.batch_dim_name
        model = next((name for name in mesh.axis_names if name != data), None)
        return cls(mesh, data, model, getattr(distribution, "shard_weights", False))

    def size(self, axis: str | None) -> int:
        return self.mesh.shape[axis] if self.mesh and axis else 1

    def describe(self, kind: str | None = None) -> str:
        kind = kind or jax.default_backend()
        if self.mesh is None:
            return f"one {kind} device"
        mesh = f"--mesh={self.size(self.data)},{self.size(self.model)}"
        if self.shard_weights:
            mesh += " --shard_weights"
        return f"{self.mesh.size} {kind} devices ({mesh})"

    def dividing(self, axis: str | None, size: int) -> str | None:
        """The axis, or None where it does not divide `size`: such a dimension is replicated."""
        return axis if size % self.size(axis) == 0 else None

    def whole_rows(self, rows: int) -> int:
        """`rows`, rounded up to a multiple of the DATA devices."""
        return rows + -rows % self.size(self.data)

    def check_rows(self, rows: int) -> None:
        if rows != self.whole_rows(rows):
            raise UserError(
                f"A batch of {rows} rows cannot be split over {self.size(self.data)} DATA devices. "
                f"Use --batch_size={self.whole_rows(rows)}, or another --mesh."
            )

    def sharding(self, *axes: str | None) -> NamedSharding | None:
        return NamedSharding(self.mesh, PartitionSpec(*axes)) if self.mesh else None

    def weight_sharding(self, name: str, shape: tuple[int, ...]) -> NamedSharding | None:
        part = matrices.part_of(name)
        axes: list[str | None] = [None] * len(shape)
        data = self.data if self.shard_weights else None
        if name.endswith((".lora_a", ".lora_b")):
            # An adapter's long side is split like the same side of its kernel; the rank is never split.
            long_side = 0 if name.endswith(".lora_a") else 1
            model_side = 0 if part in ("output", "down") else 1
            axes[long_side] = self.dividing(self.model if long_side == model_side else data, shape[long_side])
        elif part in _SPLIT_AXES and not name.endswith(".scale"):
            for axis, dimension in zip((self.model, data), _SPLIT_AXES[part], strict=True):
                axes[dimension] = self.dividing(axis, shape[dimension])
        return self.sharding(*axes)

    def by_rows(self, array: jax.Array) -> jax.Array:
        """Shards a traced array's first axis over DATA, so that XLA gathers weights and never the batch."""
        if self.mesh is None:
            return array
        return jax.lax.with_sharding_constraint(array, self.sharding(self.dividing(self.data, array.shape[0])))

    def by_heads(self, kv_cache: Any) -> Any:
        """Shards the heads of each traced `[slots, heads, head_dim]` array over MODEL."""

        def held(array: jax.Array) -> jax.Array:
            axis = self.dividing(self.model, array.shape[1])
            return jax.lax.with_sharding_constraint(array, self.sharding(None, axis))

        return kv_cache if self.mesh is None else jax.tree.map(held, kv_cache)

    def replicated(self, arrays: Any) -> Any:
        return arrays if self.mesh is None else jax.lax.with_sharding_constraint(arrays, self.sharding())


def to_device(value: np.ndarray, sharding: jax.sharding.Sharding | None) -> jax.Array:
    """Puts a host array on the devices, sending each one its own shard only."""
    if sharding is None:
        return jax.device_put(value)
    return jax.make_array_from_callback(value.shape, sharding, lambda index: value[index])


def to_host(value: jax.Array) -> np.ndarray:
    """Gathers a whole array on the host. Where it spans hosts, all of them must call this."""
    if value.is_fully_addressable or value.is_fully_replicated:
        return np.asarray(value)
    return multihost_utils.process_allgather(value, tiled=True)


def is_leader() -> bool:
    """Whether this is the one process that prepares data, logs and writes."""
    return jax.process_index() == 0


def host_share() -> tuple[int, int]:
    """`(index, count)`: the part of each batch that this host feeds."""
    distribution = keras.distribution.distribution()
    if distribution is None or distribution.auto_shard_dataset:
        return 0, 1
    return distribution.data_shard_id, min(distribution.num_model_replicas, distribution.num_processes)
