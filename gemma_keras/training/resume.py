"""All the rules of resuming: which folder a command finds again, and what may differ between two attempts at a run."""

import dataclasses
import hashlib
import json
import os
from typing import Any, Self

from gemma_keras import flagfile, runs, storage
from gemma_keras.config import DataConfig, TrainSettings
from gemma_keras.services import artifacts, vertex
from gemma_keras.text.languages import Direction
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
    left_out = ("steps", "epochs", "memory", "force", *["inline_codes"] * (settings.data.inline_codes == "keep"))
    text = flagfile.render({name: value for name, value in flags.items() if name not in left_out})
    if os.environ.get("WANDB_SWEEP_ID"):  # Trials may differ in their length alone.
        text += os.environ.get("WANDB_RUN_ID", "")
    names = (artifacts.short_name(settings.model.model), artifacts.short_name(settings.data.data))
    return storage.absolute(f"runs/{'-'.join(names)}-{hashlib.sha256(text.encode()).hexdigest()[:6]}")


class _Version1Data(DataConfig):
    """Under format version 1, --clean kept the pairs whose codes disagree, and the split did not look for mirrors."""

    format_version = 1


def continuing(settings: TrainSettings, earlier: runs.RunRecord | None) -> TrainSettings:
    """The settings with which a resumed run goes on as it began, where defaults or rules have changed since."""
    if earlier is None:
        return settings

    def with_earlier(group: Any, name: str) -> Any:
        own = getattr(group, name)
        return dataclasses.replace(group, **{name: earlier.settings.get(name) if own is None else own})

    data = settings.data if earlier.data.get("split_version") else _Version1Data(**dataclasses.asdict(settings.data))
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
        return cls(settings=settings | {"--batch_size times --accumulation_steps": rows}, record=record)

    @classmethod
    def of_model(cls, model: Trainer, settings: dict[str, Any]) -> Self:
        described = {
            "base model": model.network.stored.fingerprint,
            "LoRA settings": model.network.lora.as_record(),
            "quantisation": model.network.quantization,
            "template": model.network.template.as_record(),
            "optimizer": type(model.optimizer).__name__,
        }
        return cls(**json.loads(json.dumps({"model": described, "settings": settings}, default=str)))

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


def checkpoint_settings(record: runs.RunRecord) -> dict[str, Any]:
    """The settings stored in a job's checkpoints. On Vertex those lie outside the run folder, maybe another run's."""
    return RunIdentity.of_record(record).settings | {"the hash of the data": record.data["train_sha256"]}


def optimizer_settings(model: Trainer) -> dict[str, Any]:
    """The optimizer's settings for a Python program's checkpoints, but for schedule lengths: a run may be extended."""
    settings = model.optimizer.get_config()
    if isinstance(schedule := settings.get("learning_rate"), dict) and isinstance(schedule["config"], dict):
        settings |= {"learning_rate": schedule["class_name"], **schedule["config"]}
    return {name: value for name, value in settings.items() if name != "name" and not name.endswith("steps")}


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[tuple[str, Any, Any]]:
    return [(name, before[name], value) for name, value in now.items() if before.get(name, value) != value]


def _other_inputs(before: runs.RunRecord, now: runs.RunRecord) -> list[str]:
    """How the model or the data differ. Another model may bring other tokens, and other data another vocabulary."""
    data = []
    for key, what in (("train", "training"), ("validation", "validation")):
        if before.data.get(f"{key}_sha256") != now.data[f"{key}_sha256"]:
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
