"""Settling a training job: the settings that were left open, and whether it continues the run in its folder."""

import dataclasses
import glob
import hashlib
import os
from typing import Any

from gemma_keras import flagfile, runs, secrets, storage
from gemma_keras.config import TrainJob
from gemma_keras.data.pipeline import PackedRows
from gemma_keras.data.training_data import TrainingData
from gemma_keras.errors import UserError
from gemma_keras.formats import loading, tiny
from gemma_keras.model.network import default_dtype, default_learning_rate
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import artifacts, vertex
from gemma_keras.training import checkpoint_files, devices

# What decides a run's losses and its best weights, beside the model and the data themselves.
_SHAPE_TOKENS = ("seed", "prefix", "suffix", "template", "max_seq_len", "trim_vocabulary")
_FIXED = (
    *_SHAPE_TOKENS,
    *("dtype", "lora_rank", "lora_alpha", "lora_targets", "quantize", "packing", "validation_pairs"),
    *("optimizer", "learning_rate", "warmup_fraction", "schedule", "weight_decay", "clip_norm"),
)


def output_folder(job: TrainJob) -> str:
    """By default a name that the same command finds again, also with more steps, and that other settings do not."""
    if folder := job.output.output_dir or vertex.model_dir():
        return storage.absolute(folder)
    settings = flagfile.flatten(job.model, job.data, job.prompt, job.tuning, job.training)
    text = flagfile.render({name: value for name, value in settings.items() if name not in ("steps", "epochs")})
    if os.environ.get("WANDB_SWEEP_ID"):  # Trials may differ in their length alone.
        text += os.environ.get("WANDB_RUN_ID", "")
    names = (artifacts.short_name(job.model.model), artifacts.short_name(job.data.data))
    return storage.absolute(f"runs/{'-'.join(names)}-{hashlib.sha256(text.encode()).hexdigest()[:6]}")


def settle(
    job: TrainJob,
    stored: StoredModel,
    data: TrainingData,
    rows: PackedRows,
    earlier: runs.RunRecord | None,
    *,
    accelerated: bool,
) -> TrainJob:
    """The job with its defaults filled in. A resumed run keeps those that depend on the machine."""
    before = earlier.settings if earlier else {}
    template, lora, training = data.template, loading.choose_lora(job.tuning, stored), job.training
    languages: dict[str, Any] = {"source_lang": template.source_lang, "target_lang": template.target_lang}
    prompt = {"prefix": template.prefix, "suffix": template.suffix, "template": template.style, **languages}
    tuning = {"lora_rank": lora.rank, "lora_alpha": lora.alpha} if lora else {"lora_rank": 0, "lora_alpha": None}
    batch_size = training.batch_size or before.get("batch_size")
    training = dataclasses.replace(
        training,
        batch_size=batch_size or devices.default_batch_size(job.devices, rows.plan.rows, accelerated=accelerated),
        epochs=training.epochs or (5 if stored.location == tiny.NAME else 1),
        learning_rate=default_learning_rate(stored, lora) if training.learning_rate is None else training.learning_rate,
    )
    return dataclasses.replace(
        job,
        model=dataclasses.replace(job.model, dtype=job.model.dtype or before.get("dtype") or default_dtype()),
        data=dataclasses.replace(job.data, **languages),
        prompt=dataclasses.replace(job.prompt, max_seq_len=data.max_seq_len, **prompt),
        tuning=dataclasses.replace(job.tuning, **tuning),
        training=training,
    )


def rows_a_step(job: TrainJob) -> int:
    return (job.training.batch_size or 1) * job.training.accumulation_steps


def total_steps(job: TrainJob, rows: PackedRows) -> int:
    return job.training.steps or (job.training.epochs or 1) * rows.plan.steps(rows_a_step(job))


def portable_settings(job: TrainJob, run: runs.Run) -> dict[str, Any]:
    """Every setting, with paths that hold from any working directory and no credentials."""
    settings = flagfile.flatten(*job.groups()) | {"output_dir": run.location}
    for name in ("data", "validation_data", "model", "base_model"):
        if name in settings:
            settings[name] = secrets.redact(_absolute(settings[name]))
    return settings


def _absolute(locations: str) -> str:
    def absolute(part: str) -> str:
        local = os.path.exists(part) or os.path.exists(part.rpartition(":")[0]) or glob.glob(part, recursive=True)
        return os.path.abspath(part) if local and part not in ("demo", tiny.NAME) else part

    return absolute(locations) if os.path.exists(locations) else ",".join(map(absolute, locations.split(",")))


def course(record: runs.RunRecord) -> dict[str, Any]:
    """What a checkpoint must agree with. How an update's rows are split into micro-batches is not part of it."""
    settings = record.settings
    rows = settings.get("batch_size", 0) * settings.get("accumulation_steps", 0)
    return {f"--{name}": settings.get(name) for name in _FIXED} | {"--batch_size times --accumulation_steps": rows}


def has_progress(run: runs.Run, record: runs.RunRecord) -> bool:
    """Whether there is anything to resume. A run that failed before it saved may start again with other settings."""
    return run.has(runs.WEIGHTS) or bool(checkpoint_files.steps(record.checkpoint_dir or run.file(runs.CHECKPOINTS)))


def check_continues(earlier: runs.RunRecord, record: runs.RunRecord, run: runs.Run) -> None:
    """Refuses to resume a run with anything changed that would make it another run."""
    before = course(earlier)
    changed = {name: value for name, value in course(record).items() if before[name] != value}
    differences = [f"{name} was {before[name]!r} and is now {value!r}" for name, value in changed.items()]
    # The fingerprints also change with what they are made from, and then it is that which is named.
    if not any(f"--{name}" in changed for name in _SHAPE_TOKENS):
        differences += _other_inputs(earlier, record)
    if record.steps < earlier.steps:
        differences.append(f"it has {earlier.steps} steps, and --steps or --epochs now give only {record.steps}")
    if differences:
        raise UserError(
            f"{run.location} holds a run with other settings: {'; '.join(differences)}. "
            f"Choose another --output_dir, or resume with {run.resume_flags()}."
        )


def _other_inputs(earlier: runs.RunRecord, record: runs.RunRecord) -> list[str]:
    """How the model or the data differ. Another model may bring other tokens, and other data another vocabulary."""
    data = []
    for key, what in (("train", "training"), ("validation", "validation")):
        if earlier.data.get(f"{key}_sha256") != record.data[f"{key}_sha256"]:
            then, now = (
                f"{each.get(f'{key}_pairs', 0):,} pairs of {each.get('name')}" for each in (earlier.data, record.data)
            )
            data.append(f"the {what} data differs (it was {then}, and is now {now})")
    if earlier.base_fingerprint == record.base_fingerprint:
        return data
    model = [f"--model holds other weights (it was {earlier.base}, and is now {record.base})"]
    if earlier.base != record.base:
        return model
    vocabulary_follows_data = record.base == tiny.NAME or record.settings.get("trim_vocabulary")
    return data if data and vocabulary_follows_data else [*data, *model]
