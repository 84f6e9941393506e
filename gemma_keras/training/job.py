"""A training job with every choice made: the defaults that depend on the model, the data and the machine."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from gemma_keras import flagfile
from gemma_keras.config import VALIDATION_SAMPLES, TrainSettings, TuningConfig
from gemma_keras.data.template import Template, translation_prefix
from gemma_keras.data.training_set import TrainingSet
from gemma_keras.errors import UserError
from gemma_keras.model import devices, kernels, precision
from gemma_keras.model.stored import StoredModel
from gemma_keras.text.languages import spell_directions
from gemma_keras.training import inputs
from gemma_keras.training.batches import Batches
from gemma_keras.training.optimizers import Recipe
from gemma_keras.training.trainer import Trainer


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    """Most fields are the flags' namesakes. The languages and the prompt are in `data.template`.

    Attributes:
        validation_samples: the most pairs of each direction that a validation translates.
        checkpoint_every: None for a checkpoint every five minutes.
        flags: every flag, with the choices made here, for the run's record.
    """

    stored: StoredModel
    data: TrainingSet
    batches: Batches
    seed: int
    dtype: str
    tuning: TuningConfig
    mesh: devices.Mesh
    batch_size: int
    accumulation_steps: int
    steps: int
    recipe: Recipe
    validate_every: int
    validation_pairs: int
    validation_samples: int
    sample_pairs: int
    early_stopping: int
    checkpoint_every: int | None
    keep_checkpoints: int
    flags: dict[str, Any]

    def mixture(self) -> list[str]:
        """A line for each direction, if there are several: its pairs, and how often an epoch shows each."""
        tokens, directions = self.data.train, self.data.template.directions
        counts, seen = (
            np.bincount(tokens.directions, each, len(directions)) for each in (None, self.batches.rows.weights)
        )
        return [
            f"{direction}: {count:,} pairs, each seen {total / max(count, 1):.2g} times an epoch"
            for direction, count, total in zip(directions, counts, seen, strict=True)
            if len(directions) > 1
        ]

    def build_model(self, backend: kernels.Kernels | None = None) -> Trainer:
        """The compiled model on its mesh, with no weights loaded yet. `backend` replaces this machine's kernels."""
        self.mesh.activate()
        network = inputs.network_for(self.stored, self.data.template, self.tuning, self.dtype, backend)
        network.decoder.placement.check_rows(self.batch_size)
        model = Trainer(network)
        model.compile(self.recipe, accumulation_steps=self.accumulation_steps)
        return model


def resolve(
    settings: TrainSettings,
    stored: StoredModel,
    data: TrainingSet,
    earlier_flags: Mapping[str, Any],
    *,
    backend: kernels.Kernels | None = None,
    device_memory: float | None = None,
) -> Job:
    """Makes each choice that the settings leave open. A resumed run keeps its `earlier_flags` on another machine.

    `backend` and `device_memory` describe a machine to plan for, in place of this one.
    """
    training, monitor, template, backend = (
        settings.training,
        settings.monitor,
        data.template,
        backend or kernels.for_backend(),
    )
    if monitor.early_stopping and not data.validation_pairs:
        raise UserError(
            "--early_stopping needs validation data. Pass --validation_data, or text with a --validation_fraction."
        )
    lora = stored.choose_lora(settings.tuning)

    def rows_an_update(rows: int) -> int:
        replicas = settings.devices.shape[0] if settings.devices.shape else jax.device_count()
        default = devices.default_batch_size(
            replicas, rows, accelerated=backend.accelerated, may_shrink=bool(lora) and not training.steps
        )
        batch_size = training.batch_size or earlier_flags.get("batch_size") or default
        return batch_size * training.accumulation_steps

    batches = Batches(
        data.train,
        rows_an_update,
        max_seq_len=data.max_seq_len,
        packing=training.packing,
        seed=settings.data.seed,
        temperature=training.direction_temperature,
    )
    batch_size, steps_an_epoch = batches.rows_an_update // training.accumulation_steps, batches.steps_an_epoch
    epochs = training.epochs or stored.defaults.epochs
    steps = training.steps or epochs * steps_an_epoch
    if steps >= 2**31:
        raise UserError(
            f"--epochs={epochs} gives {steps:,} steps, and the optimizer counts to {2**31 - 1:,}. Lower it."
        )
    recipe = Recipe.of(training, stored.learning_rate(lora))
    validations = min(max(steps // 50, steps // steps_an_epoch, 1), 10)
    # One pair for each 25 trained on keeps the verdict, which translates each twice, near a tenth of the run.
    sample_pairs = max(min(int(steps / steps_an_epoch * len(data.train) / 25), 500), 32 * len(template.directions))
    replicas, split = devices.mesh_shape(settings.devices, batch_size)
    tokens = batch_size // replicas * data.max_seq_len
    dtype = settings.model.dtype or earlier_flags.get("dtype")
    dtype = dtype or precision.for_training(backend, stored, settings.tuning, tokens=tokens, split=split)
    size = np.dtype(dtype).itemsize if lora else precision.BYTES_A_TRAINED_WEIGHT
    chosen = {"dtype": dtype, "batch_size": batch_size, "epochs": epochs, "learning_rate": recipe.learning_rate}
    chosen |= _as_flags(template) | {
        "direction_temperature": batches.temperature if template.other_directions else None
    }
    chosen |= {"max_seq_len": data.max_seq_len}
    chosen |= {"lora_rank": lora.rank, "lora_alpha": lora.alpha or None}
    flags = flagfile.flatten(*settings.groups()) | chosen | {"overwrite": None, "finish": None}
    return Job(
        stored=stored,
        data=data,
        batches=batches,
        seed=settings.data.seed,
        dtype=dtype,
        tuning=settings.tuning,
        mesh=devices.choose_mesh(
            settings.devices, stored, batch_size=batch_size, bytes_a_weight=size, memory=device_memory
        ),
        batch_size=batch_size,
        accumulation_steps=training.accumulation_steps,
        steps=steps,
        recipe=recipe,
        validate_every=monitor.validate_every or math.ceil(steps / validations),
        validation_pairs=monitor.validation_pairs,
        validation_samples=VALIDATION_SAMPLES
        if monitor.sample_pairs is None
        else min(monitor.sample_pairs, VALIDATION_SAMPLES),
        sample_pairs=sample_pairs if monitor.sample_pairs is None else monitor.sample_pairs,
        early_stopping=monitor.early_stopping,
        checkpoint_every=monitor.checkpoint_every,
        keep_checkpoints=monitor.keep_checkpoints,
        flags={name: value for name, value in flags.items() if value is not None},
    )


def _as_flags(template: Template) -> dict[str, Any]:
    several = bool(template.other_directions)
    return {
        "source_lang": None if several else template.source_lang,
        "target_lang": None if several else template.target_lang,
        "directions": spell_directions(template.directions) if several else None,
        "prefix": template.prefix_pattern
        or (None if several and template.prefix == translation_prefix(template.target_lang) else template.prefix),
        "suffix": template.suffix_pattern or template.suffix,
        "template": template.style,
        "task": "translation" if template.translates else "other",
        "matches": template.matches or None,
    }
