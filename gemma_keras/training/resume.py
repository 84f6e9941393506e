"""Resuming, for `train` and for `fit`: which folder a command finds again, and what two attempts must share."""

import dataclasses
import glob
import hashlib
import json
import os
from typing import Any, Self

import numpy as np

from gemma_keras import flagfile, runs, secrets, storage
from gemma_keras.config import BUILT_IN, DataConfig, TrainSettings
from gemma_keras.data.packing import DEFAULT_TEMPERATURE
from gemma_keras.services import artifacts, vertex
from gemma_keras.text.languages import Direction
from gemma_keras.training.batches import ROWS_AN_UPDATE
from gemma_keras.training.trainer import Trainer

# The flags that decide a run's losses and its best weights. Any other may change, and a run may be made longer.
_FLAGS_OF_TOKENS: tuple[str, ...] = (
    "seed",
    "prefix",
    "suffix",
    "template",
    "max_seq_len",
    "trim_vocabulary",
    "matches",
)
_FLAGS_OF_TOKENS += ("directions", "data_weights")
_FIXED_FLAGS = (
    *_FLAGS_OF_TOKENS,
    *("dtype", "lora_rank", "lora_alpha", "lora_targets", "quantize", "packing", "validation_pairs"),
    *(
        "optimizer",
        "learning_rate",
        "warmup_fraction",
        "schedule",
        "weight_decay",
        "clip_norm",
        "direction_temperature",
    ),
)
# What format version 2 called these settings in a checkpoint from Python, and what Keras calls an optimizer's.
_FLAG_NAMES = {
    "batch_size": ROWS_AN_UPDATE,
    "global_clipnorm": "--clip_norm",
    **{name: f"--{name}" for name in ("learning_rate", "weight_decay", "max_seq_len", "packing", "seed")},
    "direction_temperature": "--direction_temperature",
}
NO_SCHEDULE = {"--schedule": None, "--warmup_fraction": None}
_HASH = "the hash of the data"
READS_DIFFERENTLY = (
    "its TMX or XLIFF data now reads differently, because inline codes and placeholders are kept "
    "(--inline_codes=drop reads it as before, unless it has placeholders)"
)


def run_folder(settings: TrainSettings) -> str:
    """The run's folder. Its default name holds a hash of the settings, all but the run's length."""
    if folder := settings.output.output_dir or vertex.model_dir():
        return storage.absolute(folder)
    # The hash is of the flags in this order. Another would hide earlier runs from the commands that made them.
    flags = flagfile.flatten(settings.model) | {"data": "", "validation_data": ""} | Direction()._asdict()
    flags |= flagfile.flatten(settings.data, settings.prompt, settings.tuning, settings.training)
    left_out = {"steps", "epochs", "memory", "force"}
    if settings.data.inline_codes == "keep":
        left_out.add("inline_codes")
    text = flagfile.render({name: value for name, value in flags.items() if name not in left_out})
    if os.environ.get("WANDB_SWEEP_ID"):  # Trials may differ in their length alone.
        text += os.environ.get("WANDB_RUN_ID", "")
    names = (artifacts.short_name(settings.model.model), artifacts.short_name(settings.data.data))
    return storage.absolute(f"runs/{'-'.join(names)}-{hashlib.sha256(text.encode()).hexdigest()[:6]}")


def with_absolute_paths(flags: dict[str, Any]) -> dict[str, Any]:
    """Flags that hold from any working directory, and keep no credentials."""

    def absolute(part: str) -> str:
        local = os.path.exists(part) or os.path.exists(part.rpartition(":")[0]) or glob.glob(part, recursive=True)
        return os.path.abspath(part) if local and part not in BUILT_IN else part

    flags = dict(flags)
    for name in flags.keys() & {"data", "validation_data", "model", "base_model", "glossary", "memory"}:
        parts = [flags[name]] if os.path.exists(flags[name]) else flags[name].split(",")
        flags[name] = secrets.redact(",".join(map(absolute, parts)))
    return flags


class _Version1Data(DataConfig):
    """Under format version 1, --clean kept the pairs whose codes disagree, and the split did not look for mirrors."""

    format_version = 1


class _Version2Data(DataConfig):
    """Under format version 2, a folder's test files and unconfirmed targets were read, and a set was never mended."""

    format_version = 2


def continuing(settings: TrainSettings, earlier: runs.RunRecord | None) -> TrainSettings:
    """The settings with which a resumed run goes on as it began, where defaults or rules have changed since."""
    if earlier is None:
        return settings

    def with_earlier(group: Any, name: str) -> Any:
        own = getattr(group, name)
        return dataclasses.replace(group, **{name: earlier.settings.get(name) if own is None else own})

    data = settings.data
    if older := {1: _Version1Data, 2: _Version2Data}.get(earlier.data.get("split_version", 1)):
        data = dataclasses.replace(older(**dataclasses.asdict(data)), force=True)
    prompt, training = with_earlier(settings.prompt, "template"), with_earlier(settings.training, "learning_rate")
    return dataclasses.replace(settings, data=data, prompt=prompt, training=training)


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunIdentity:
    """What must stay the same when a run resumes. Each part is compared only where both attempts know it.

    Attributes:
        model: the base, the adapters, the template and the kind of optimizer, as a checkpoint stores them.
        settings: whatever else decides the losses, as a checkpoint stores it.
        record: a run folder's record, which also knows the data and the length.
    """

    model: dict[str, Any] = dataclasses.field(default_factory=dict)
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    record: runs.RunRecord | None = None

    @classmethod
    def of_record(cls, record: runs.RunRecord) -> Self:
        """A run folder's identity. It holds the rows of an update, but not how they are split into micro-batches."""
        flags = record.settings
        rows = flags.get("batch_size", 0) * flags.get("accumulation_steps", 0)
        settings = {f"--{name}": flags.get(name) for name in _FIXED_FLAGS}
        return cls(settings=settings | {ROWS_AN_UPDATE: rows}, record=record)

    @classmethod
    def of_model(cls, model: Trainer, settings: dict[str, Any]) -> Self:
        described = {
            "base model": model.network.stored.fingerprint,
            "LoRA settings": model.network.lora.as_record(),
            "quantisation": model.network.quantization,
            "template": model.network.template.prompt_record(),
            "optimizer": type(model.optimizer).__name__,
        }
        return cls(**json.loads(json.dumps({"model": described, "settings": settings}, default=str)))

    @classmethod
    def of_checkpoint(cls, model: dict[str, Any], settings: dict[str, Any]) -> Self:
        """A stored identity, in today's terms. One from `fit` under format version 2 is marked with that version."""
        if "learning_rate" in settings or "batch_size" in settings:
            settings = settings | NO_SCHEDULE | {"format_version": 2}
            if "pairs" in settings:
                count, digest = settings["pairs"].split()
                settings |= {"pairs": int(count), _HASH: digest.strip("()")}
            if "direction_temperature" in settings:
                settings["direction_temperature"] = settings["direction_temperature"] or DEFAULT_TEMPERATURE
        if _HASH in settings:
            settings = settings | {_HASH: settings[_HASH][:12]}
        return cls(model=model, settings=_as_flags(settings))

    def differences(self, now: "RunIdentity") -> list[str]:
        """Each reason, in words, why `now` cannot continue this run."""
        changed = _changes(self.settings, now.settings)
        found = [f"{name} was {old!r} and is now {new!r}" for name, old, new in changed]
        found += [f"they have the {name} {old}, not {new}" for name, old, new in _changes(self.model, now.model)]
        if self.record and now.record:
            # A fingerprint also changes with the flags that shape the tokens, and then it is those that are named.
            if not any(name.removeprefix("--") in _FLAGS_OF_TOKENS for name, _, _ in changed):
                found += _other_inputs(self.record, now.record)
            if now.record.steps < self.record.steps:
                found.append(
                    f"it has {self.record.steps} steps, and --steps or --epochs now give only {now.record.steps}"
                )
        return found


def training_settings(model: Trainer) -> dict[str, Any]:
    """The precision, the optimizer and its schedule. Lengths are left out, since a run may be extended."""
    settings = model.optimizer.get_config()
    schedule = settings.get("learning_rate")
    if isinstance(schedule, dict) and isinstance(schedule["config"], dict):
        settings |= {"learning_rate": schedule["class_name"], **schedule["config"]}
    settings = {name: value for name, value in settings.items() if name != "name" and not name.endswith("steps")}
    recipe = model.recipe
    settings |= {"--schedule": recipe.schedule, "--warmup_fraction": recipe.warmup_fraction} if recipe else NO_SCHEDULE
    return _as_flags(settings | {"--dtype": model.network.decoder.dtype})


def _as_flags(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings under their flags' names, with one spelling for each value."""
    flags = {_FLAG_NAMES.get(name, name): value for name, value in settings.items()}
    for name in flags.keys() & {"--weight_decay", "--clip_norm"}:
        flags[name] = flags[name] or 0
    if isinstance(flags.get("--learning_rate"), float):  # An optimizer holds it in 32 bits.
        flags["--learning_rate"] = float(str(np.float32(flags["--learning_rate"])))
    return flags


def _hashed_alike(part: str, before: runs.RunRecord) -> bool:
    """Format version 2 drew the matches of a trimmed run's validation pairs from a smaller memory."""
    trimmed_with_matches = before.settings.get("trim_vocabulary") and before.settings.get("matches")
    return not (part == "validation" and trimmed_with_matches and before.data.get("split_version") == 2)


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[tuple[str, Any, Any]]:
    return [(name, before[name], value) for name, value in now.items() if before.get(name, value) != value]


def _other_inputs(before: runs.RunRecord, now: runs.RunRecord) -> list[str]:
    """How the model or the data differ. Another model may bring other tokens, and other data another vocabulary."""
    data = []
    for key, what in (("train", "training"), ("validation", "validation")):
        if before.data.get(f"{key}_sha256") != now.data[f"{key}_sha256"] and _hashed_alike(key, before):
            old, new = (
                f"{each.data.get(f'{key}_pairs', 0):,} pairs of {each.data.get('name')}" for each in (before, now)
            )
            data.append(f"the {what} data differs (it was {old}, and is now {new})")
    same_input = all(before.settings.get(name) == now.settings.get(name) for name in ("data", "validation_data"))
    if data and same_input and now.data["with_inline_codes"] and "inline_codes" not in before.settings:
        return [READS_DIFFERENTLY]
    if before.base_fingerprint == now.base_fingerprint:
        return data
    model = [f"--model holds other weights (it was {before.base}, and is now {now.base})"]
    if before.base != now.base:
        return model
    return data if data and now.data["decides_vocabulary"] else [*data, *model]
