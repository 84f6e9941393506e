"""What a training step holds on each device, by XLA's analysis of the compiled step. No weight is allocated."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import keras
import numpy as np

from gemma_keras import keras_internals
from gemma_keras.model import cards
from gemma_keras.model.network import Network
from gemma_keras.training.optimizers import Span
from gemma_keras.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class DeviceMemory:
    """Bytes on one device. `activations` is all that the step adds while it runs, gradients included."""

    weights: int
    optimizer: int
    activations: int

    @classmethod
    def of(cls, model: Trainer, step: jax.stages.Compiled) -> "DeviceMemory":
        _build_optimizer(model)
        analysis = step.memory_analysis()
        assert analysis is not None
        activations = analysis.temp_size_in_bytes + analysis.output_size_in_bytes - analysis.alias_size_in_bytes
        return cls(_bytes(model.weights), _bytes(model.optimizer.variables), activations)

    @property
    def total(self) -> int:
        return self.weights + self.optimizer + self.activations


def move_mesh(network: Network, absent: Sequence[jax.Device]) -> None:
    """Moves a network with no values to `Card.devices`. Keras cannot make one there, since they hold no arrays."""
    placement = network.decoder.placement
    if placement.mesh:
        mesh = jax.sharding.Mesh(np.array(absent).reshape(placement.mesh.devices.shape), placement.mesh.axis_names)
        placement = dataclasses.replace(placement, mesh=mesh)
        network.decoder = dataclasses.replace(network.decoder, placement=placement)
        network.head = dataclasses.replace(network.head, placement=placement)


def compile_step(model: Trainer, rows: int, length: int, absent: jax.Device | None = None) -> jax.stages.Compiled:
    """The step that `fit` runs, compiled from shapes alone. `absent` is the first of `Card.devices` to compile for."""
    step, arguments = abstract_step(model, rows, length, absent)
    return step.lower(*arguments).compile(cards.WITHOUT_A_CARD if absent else None)


def abstract_step(
    model: Trainer, rows: int, length: int, device: jax.Device | None = None
) -> tuple[Any, tuple[Any, ...]]:
    """The jitted step, and the shapes and layouts of its arguments: on the model's mesh, or else on `device`."""
    placement = model.network.decoder.placement
    _build_optimizer(model)

    def placed(*axes: str | None) -> jax.sharding.Sharding | None:
        if device and placement.mesh is None:
            return jax.sharding.SingleDeviceSharding(device)
        return placement.sharding(*axes)

    def shapes(variables: Sequence[keras.Variable]) -> list[jax.ShapeDtypeStruct]:
        layouts = (keras_internals.layout_of(variable) for variable in variables)
        return [
            jax.ShapeDtypeStruct(v.shape, v.dtype, sharding=placed(*layout.spec) if layout else placed())
            for v, layout in zip(variables, layouts, strict=True)
        ]

    def batch(dtype: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((rows, length), dtype, sharding=placed(placement.data))

    groups = (
        model.trainable_variables,
        model.non_trainable_variables,
        model.optimizer.variables,
        model.metrics_variables,
    )
    state = tuple(shapes(variables) for variables in groups)
    x = {name: batch(np.int32) for name in ("token_ids", "positions", "segment_ids")} | {"padding_mask": batch(bool)}
    layouts = jax.tree.map(lambda shape: shape.sharding, state) if placement.mesh else None
    data = x, batch(np.int32), batch(np.float32)
    return model.jit_update(layouts), ((state[0], *state[2:]), state[1], data, Span())


def _build_optimizer(model: Trainer) -> None:
    if not model.optimizer.built:
        with keras_internals.no_values():
            model.optimizer.build(model.trainable_variables)


def _bytes(variables: Sequence[keras.Variable]) -> int:
    total = 0
    for variable in variables:
        layout = keras_internals.layout_of(variable)
        total += (
            math.prod(layout.shard_shape(variable.shape) if layout else variable.shape)
            * np.dtype(variable.dtype).itemsize
        )
    return total
