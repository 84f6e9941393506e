"""The optimizer and the schedule that the settings ask for."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import keras

from gemma_keras import keras_internals


@keras.saving.register_keras_serializable(package="gemma_keras")
class Schedule(keras.optimizers.schedules.LearningRateSchedule):
    """A linear warm-up, then a decay towards 0. Neither end reaches 0, so no update is wasted."""

    def __init__(self, peak: float, steps: int, warmup_fraction: float, shape: str) -> None:
        self.peak, self.steps, self.warmup_fraction, self.shape = peak, steps, warmup_fraction, shape

    def __call__(self, updates_done: Any) -> Any:
        step, warmup = jnp.asarray(updates_done) + 1, max(math.ceil(self.warmup_fraction * self.steps), 1)
        progress = jnp.clip((step - warmup) / (self.steps - warmup + 1), 0, 1)
        decays = {"cosine": (1 + jnp.cos(math.pi * progress)) / 2, "linear": 1 - progress, "constant": jnp.ones(())}
        return self.peak * jnp.minimum(step / warmup, 1) * decays[self.shape]

    def get_config(self) -> dict[str, Any]:
        return {"peak": self.peak, "steps": self.steps, "warmup_fraction": self.warmup_fraction, "shape": self.shape}


class Adafactor(keras.optimizers.Optimizer):
    """Adafactor (Shazeer and Stern, 2018) with an absolute learning rate, so that AdamW's rates carry over.

    Keras's own keeps a full-size second moment beside the factors, which saves half of AdamW's state and not all
    of it, and scales each step by the weight's size, which leaves LoRA's zero B almost where it started.
    """

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self._moments = [
            [
                self.add_variable(shape, name=f"moment_{index}_{side}")
                for side, shape in enumerate(_factors(variable.shape))
            ]
            for index, variable in enumerate(variables)
        ]

    def update_step(self, gradient: jax.Array, variable: keras.Variable, learning_rate: Any) -> None:
        moments = self._moments[keras_internals.variable_index(self, variable)]
        decay = 1 - (self.iterations + 1.0) ** -0.8
        square = jnp.square(gradient) + 1e-30
        means = [square.mean(-1), square.mean(-2)] if len(moments) == 2 else [square]
        new = [decay * moment.value + (1 - decay) * mean for moment, mean in zip(moments, means, strict=True)]
        for moment, value in zip(moments, new, strict=True):
            self.assign(moment, value)
        if len(new) == 2:
            rows = new[0] / new[0].mean(-1, keepdims=True)
            update = gradient * jax.lax.rsqrt(rows)[..., None] * jax.lax.rsqrt(new[1])[..., None, :]
        else:
            update = gradient * jax.lax.rsqrt(new[0])
        self.assign_sub(variable, learning_rate * update / jnp.maximum(1, jnp.sqrt(jnp.mean(jnp.square(update)))))


def _factors(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [shape[:-1], shape[:-2] + shape[-1:]] if len(shape) > 1 else [shape]


class Recipe(NamedTuple):
    """How to make a job's optimizer. A `clip_norm` of 0 clips nothing."""

    name: str
    schedule: Schedule
    weight_decay: float
    clip_norm: float

    def create(self, variables: Sequence[keras.Variable]) -> keras.optimizers.Optimizer:
        kind = {"adamw": keras.optimizers.AdamW, "adafactor": Adafactor}[self.name]
        optimizer = kind(self.schedule, weight_decay=self.weight_decay, global_clipnorm=self.clip_norm or None)
        optimizer.exclude_from_weight_decay(var_list=[variable for variable in variables if variable.ndim < 2])
        return optimizer
