"""The optimizer and the schedule that the settings ask for."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import keras

from gemma_keras import keras_internals
from gemma_keras.config import TrainConfig


class Span(NamedTuple):
    """The updates that a schedule is stretched over. It is an argument of the compiled step, so any length shares one.

    Attributes:
        first: how many updates the optimizer had made before the first of them.
        steps: infinite where the length is unknown, which keeps the rate at its peak.
    """

    first: float = 0.0
    warmup: float = 1.0
    steps: float = math.inf


@keras.saving.register_keras_serializable(package="gemma_keras")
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


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """The optimizer and the schedule, for `train` and for `fit`. The fields are the flags' namesakes."""

    optimizer: str
    learning_rate: float
    warmup_fraction: float
    schedule: str
    weight_decay: float
    clip_norm: float

    @classmethod
    def of(cls, config: TrainConfig, default_rate: float) -> Self:
        return cls(
            optimizer=config.optimizer,
            learning_rate=default_rate if config.learning_rate is None else config.learning_rate,
            warmup_fraction=config.warmup_fraction,
            schedule=config.schedule,
            weight_decay=config.weight_decay,
            clip_norm=config.clip_norm,
        )

    def create(self, variables: Sequence[keras.Variable]) -> keras.optimizers.Optimizer:
        """The optimizer, whose own learning rate is the peak."""
        kind = {"adamw": keras.optimizers.AdamW, "adafactor": Adafactor}[self.optimizer]
        optimizer = kind(self.learning_rate, weight_decay=self.weight_decay, global_clipnorm=self.clip_norm or None)
        optimizer.exclude_from_weight_decay(var_list=[variable for variable in variables if variable.ndim < 2])
        return optimizer

    def span(self, first: int, steps: int) -> Span:
        return Span(float(first), float(max(math.ceil(self.warmup_fraction * steps), 1)), float(steps))

    def rate(self, peak: Any, updates_done: Any, span: Span) -> jax.Array:
        """A linear warm-up, then a decay towards 0. Neither end reaches 0, so no update is wasted."""
        step = jnp.asarray(updates_done) + 1 - span.first
        progress = jnp.clip((step - span.warmup) / (span.steps - span.warmup + 1), 0, 1)
        decays = {"cosine": (1 + jnp.cos(math.pi * progress)) / 2, "linear": 1 - progress, "constant": 1}
        return peak * jnp.minimum(step / span.warmup, 1) * decays[self.schedule]
