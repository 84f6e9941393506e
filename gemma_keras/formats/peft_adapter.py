"""`--format=peft`: a run's adapters alone, at their own rank."""

import dataclasses
import re
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from gemma_keras import runs, storage
from gemma_keras.errors import UserError
from gemma_keras.formats import loading, run_folder
from gemma_keras.formats.exported import DTYPES, ExportedModel
from gemma_keras.formats.files import read_json, write_json
from gemma_keras.formats.hf import config as hf_config
from gemma_keras.formats.hf import folder as hf
from gemma_keras.formats.hf import names
from gemma_keras.formats.hf import tokenizer as hf_tokenizer
from gemma_keras.formats.hf.folder import ADAPTER_CONFIG, CONFIG, matches
from gemma_keras.model.lora import Lora
from gemma_keras.services import models

WEIGHTS, BASE_FOLDER = "adapter_model.safetensors", "base"
_PRESET = re.compile(r"gemma(?P<version>|_1\.1|2|3)(?P<chat>_instruct)?_(?P<size>\d+[bm])(_en|_text)?")


@dataclasses.dataclass(frozen=True)
class Base:
    """Where transformers finds the model under the adapters. `name` is None if it must be converted first.

    `query_factor` is the factor that loading it folded into its queries' weights.
    """

    name: str | None
    multimodal: bool = False
    revision: str | None = None
    query_factor: float = 1.0


def write(model: ExportedModel, folder: Path) -> str:
    run, record, lora = _adapters(model)
    model_type = hf_config.from_keras(model)["model_type"]
    if run.has(runs.BASE_WEIGHTS):
        _write_base(model, run, folder / BASE_FOLDER)
        base = Base(BASE_FOLDER if storage.is_remote(model.location) else storage.join(model.location, BASE_FOLDER))
    else:
        named = model.config.base_model or record.base
        if model.config.base_model or named.startswith("/"):
            loading.open_base(run, model.config.base_model)  # A folder may have moved, or hold other weights now.
        base = find_base(named)
        if models.is_on_a_hub(model.location) and (base.name or "").startswith("/"):
            base = dataclasses.replace(base, name=None)  # A path on this machine is private, and of no use there.

    prefix = "base_model.model." + (names.MULTIMODAL_PREFIX if base.multimodal else names.TEXT_PREFIX)
    modules = {
        name: names.key(name, model_type, prefix).removesuffix(".weight")
        for name in filter(lora.adapts, model.stored.shapes)
    }
    tensors, read = {}, run.weight_reader()
    for name, module in modules.items():
        a, b = (read(f"{name}.lora_{half}").T for half in "ab")
        if name.endswith(".query") and f"{name}_norm" not in model.stored.shapes:
            b = b / base.query_factor
        for half, matrix in (("A", a), ("B", b)):
            tensors[f"{module}.lora_{half}.weight"] = np.ascontiguousarray(matrix, DTYPES[model.precision])
    save_file(tensors, folder / WEIGHTS, hf.METADATA)
    targets = sorted({module.rpartition(".")[2] for module in modules.values()})
    settings = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": base.name,
        "revision": base.revision,
        "r": lora.rank,
        "lora_alpha": int(lora.alpha) if float(lora.alpha).is_integer() else lora.alpha,
        "lora_dropout": 0.0,
        "bias": "none",
        # The vision tower has layers of the same names.
        "target_modules": rf".*language_model\..*\.({'|'.join(targets)})" if base.multimodal else targets,
        "inference_mode": True,
    }
    write_json(folder / ADAPTER_CONFIG, settings)
    hf_tokenizer.write(model, folder)
    return _usage(model, base)


def _adapters(model: ExportedModel) -> tuple[runs.Run, runs.RunRecord, Lora]:
    run, record, location = model.run, model.record, model.stored.location
    if not (run and record and (lora := Lora.from_record(record.lora))):
        reason = "trained every weight" if run else "is not a run"
        raise UserError(f"{location} {reason}, so it has no adapters to export. Use --format=hf.")
    if run.has(runs.KEPT_IDS):
        raise UserError(
            f"{location} was trained with a trimmed vocabulary, which its base model does not have, so the adapters "
            "alone would not reproduce it. Use --format=hf."
        )
    return run, record, lora


def _write_base(model: ExportedModel, run: runs.Run, folder: Path) -> None:
    """Writes a generated base, which is published nowhere, with any int8 rounding that it was trained under."""
    base, record = run_folder.stored_base(run), run.record()
    rounded = dataclasses.replace(base, reader=lambda name, _: run_folder.under_adapters(base, record, name))
    folder.mkdir()
    hf.write(dataclasses.replace(model, stored=rounded), folder)


def find_base(model: str) -> Base:
    on_hub = model.startswith("hf://")
    if on_hub or (not storage.is_remote(model) and storage.exists(model)):
        folder = models.fetch_model(model, weights=False)
        if not matches(folder):
            return Base(None)
        config, name, revision = read_json(folder / CONFIG), storage.absolute(model), ""
        if on_hub:
            name, _, revision = model.removeprefix("hf://").rstrip("/").partition("@")
        multimodal = config["model_type"] in hf_config.MULTIMODAL
        return Base(name, multimodal, revision or None, hf_config.query_factor(config))
    if not (preset := _PRESET.fullmatch(model)):
        return Base(None)
    # Google publishes these presets' weights for transformers too.
    version, size = preset["version"].lstrip("_"), preset["size"]
    ending = ""
    if preset["chat"]:
        ending = "it"
    elif version == "3" and size != "270m":
        ending = "pt"
    name = "-".join(filter(None, ["google/gemma", version, size, ending]))
    return Base(name, multimodal=version == "3" and size not in ("270m", "1b"))


def _usage(model: ExportedModel, base: Base) -> str:
    notes = [hf.usage(model, "peft.AutoPeftModelForCausalLM")]
    if base.name is None:
        notes.insert(
            0,
            "transformers cannot open the base model as it is. Convert it with `gemma-keras export --model=BASE "
            f"--format=hf --output=FOLDER`, and set `base_model_name_or_path` in `{ADAPTER_CONFIG}` to that folder.",
        )
    if model.has_generated_base:
        notes.append(
            f"The base model is in `{BASE_FOLDER}/`. If you move this folder, update `base_model_name_or_path` in "
            f"`{ADAPTER_CONFIG}`."
        )
    elif model.record and model.record.quantize:
        notes.append(
            "These adapters were trained on the base model rounded to int8, so on the float model their outputs "
            "differ a little from the run's. The merged exports hold the rounded weights."
        )
    return "\n\n".join(notes)
