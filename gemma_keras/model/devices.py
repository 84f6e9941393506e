"""The mesh and the batch size, where the settings leave them open."""

import math
from typing import NamedTuple

import jax
import keras

from gemma_keras.config import DeviceConfig
from gemma_keras.errors import UserError
from gemma_keras.model import sharding
from gemma_keras.model.stored import StoredModel

_USUAL_ROWS, _MOST_ROWS_A_DEVICE, _STEPS_AN_EPOCH = 4, 8, 200


class Mesh(NamedTuple):
    """The batch is split over `data` devices, and the weights over `model` devices or, with `shard_weights`, all."""

    data: int
    model: int
    shard_weights: bool

    def activate(self) -> None:
        """Makes this the current `keras.distribution`, on which networks are then made."""
        distribution = None
        if self.data * self.model > 1:
            distribution = sharding.Distribution(self.data, self.model, shard_weights=self.shard_weights)
        keras.distribution.set_distribution(distribution)


def default_batch_size(data: int, rows: int, *, accelerated: bool, may_shrink: bool = False) -> int:
    """As many rows as leave an epoch 200 updates: at most four, or on accelerators eight a device.

    Args:
        data: how many devices the batch is split over.
        rows: how many an epoch has.
        may_shrink: whether it may be under four. Adapters were measured to learn more from more, smaller updates.
    """
    most = _MOST_ROWS_A_DEVICE * data if accelerated else _USUAL_ROWS
    wanted = max(min(rows // _STEPS_AN_EPOCH, most), 1 if may_shrink else _USUAL_ROWS)
    power_of_two = 1 << (wanted.bit_length() - 1)
    return power_of_two + -power_of_two % data


def mesh_shape(config: DeviceConfig, batch_size: int | None) -> tuple[int, int]:
    """As much data parallelism as the batch allows, and tensor parallelism over the rest."""
    devices = jax.device_count()
    if config.shape is None:
        data = math.gcd(batch_size or devices, devices)
        return data, devices // data
    if math.prod(config.shape) != devices:
        raise UserError(
            f"--mesh={config.mesh} needs {math.prod(config.shape)} devices, and JAX sees {devices} "
            f"({jax.default_backend()}). DATA times MODEL must be {devices}."
        )
    return config.shape


def choose_mesh(
    config: DeviceConfig,
    stored: StoredModel,
    *,
    batch_size: int | None,
    bytes_a_weight: int,
    memory: float | None = None,
) -> Mesh:
    """Weights are split over DATA too if a copy would take over half of a device's `memory`."""
    data, model = mesh_shape(config, batch_size)
    hosts = jax.process_count()
    if data % hosts and hosts % data:
        raise UserError(
            f"{hosts} hosts cannot share {data} DATA devices evenly. Choose another --mesh or --batch_size."
        )
    if config.shard_weights is not None or data * model == 1:
        return Mesh(data, model, bool(config.shard_weights))
    memory = memory or (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", math.inf)
    bytes_a_device = sum(map(math.prod, stored.shapes.values())) * bytes_a_weight / model
    return Mesh(data, model, shard_weights=bytes_a_device > memory / 2)
