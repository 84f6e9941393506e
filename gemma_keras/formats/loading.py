"""From whatever `--model` names to a `StoredModel`, or a `LoadedModel` that can translate."""

import dataclasses
import difflib
import functools
import logging

import numpy as np

from gemma_keras import cuda, runs, storage
from gemma_keras.config import DEFAULT_LENGTH, DeviceConfig, ModelConfig, PromptConfig
from gemma_keras.data.resources import Resources
from gemma_keras.data.template import Template
from gemma_keras.data.text_model import TextModel
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.errors import UserError
from gemma_keras.formats import keras_file, keras_preset, run_folder, tiny, unfinished
from gemma_keras.formats.flax import folder as flax
from gemma_keras.formats.hf import folder as hf
from gemma_keras.model import devices, families, kernels, precision, trimming
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.model.lora import Lora
from gemma_keras.model.network import Network
from gemma_keras.model.sharding import Placement
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import models
from gemma_keras.text.languages import Direction, only_direction

logger = logging.getLogger(__name__)
_FORMATS = (keras_preset, hf, flax)
_HUBS = ("kaggle://", "hf://")
_TRANSLATOR_CONTEXT = 2048
# Presets that are refused without asking Kaggle. Any other name is judged by its config.
_UNSUPPORTED_NAMES = {"_a4b": "a mixture of experts", "embedding": "an embedding model", "_assistant": "a draft model"}


def locate(model: str) -> str:
    """The name in a form that means the same model from any working directory."""
    if not model:
        raise UserError("Pass --model: a preset such as gemma3_270m, a handle, a folder, or tiny.")
    if model == tiny.NAME or model.startswith(_HUBS):
        return model
    if storage.exists(model):
        return storage.absolute(model)
    if model in _presets():
        return model
    close = difflib.get_close_matches(model, [*_presets(), tiny.NAME], n=3)
    advice = f"Did you mean {' or '.join(close)}?" if close else "Use a name such as gemma3_270m, or hf://ORG/NAME."
    raise UserError(f"The model {model!r} is neither a folder nor a KerasHub Gemma preset. {advice}")


def find_run(model: str) -> runs.Run | None:
    location = locate(model)
    if location == tiny.NAME or location in _presets() or location.startswith(_HUBS):
        return None
    run = keras_file.unpacked(location) if keras_file.is_one(location) else runs.Run(location)
    return run if run.exists() else None


def open_for_training(config: ModelConfig) -> TextModel:
    """As much of a model as there is before the training text is read. `complete` then gives the rest."""
    if config.model == tiny.NAME:
        return TextModel(location=tiny.NAME)
    stored = open_model(config)
    if (run := stored.run) and not run.record().finished:
        # A checkpoint is soon deleted, so it cannot be a base.
        logger.warning(
            "%s has not finished, so only its best validated weights so far can start another run. "
            "To end it first, run: gemma-keras train %s --finish",
            run.location,
            run.resume_flags(),
        )
    return stored


def complete(model: TextModel, tokenizer: bytes, seed: int) -> StoredModel:
    """The whole model, now that the training text has given a `tokenizer` to one that had none."""
    return model if isinstance(model, StoredModel) else tiny.create(Vocabulary(tokenizer), seed)


def open_model(config: ModelConfig, *, latest: bool = False) -> StoredModel:
    """Fetches the settings and the tokenizer. The weights are fetched when the first is read.

    With `latest`, a run that has not finished is taken at its latest step, whose weights are fetched at once.
    """
    if run := find_run(config.model):
        base = functools.partial(open_base, run, config.base_model)
        stored = run_folder.open_run(unfinished.at_latest_step(run, base) if latest else run, base)
        return dataclasses.replace(stored, location=locate(config.model))
    location = locate(config.model)
    if location == tiny.NAME:
        raise UserError("tiny is made from training text. Train it first, and pass its run folder as --model.")
    handle = location
    if location in _presets():
        for mark, what in _UNSUPPORTED_NAMES.items():
            if mark in location:
                raise UserError(f"{location} is {what}, which is not supported. Choose a dense Gemma language model.")
        handle = _presets()[location]["kaggle_handle"]
    described = _open_folder(handle, location, weights=False)
    if "://" not in handle:
        return described
    whole = functools.cache(lambda: _open_folder(handle, location, weights=True))
    return dataclasses.replace(described, reader=lambda name, shape: whole().reader(name, shape))


def open_base(run: runs.Run, moved_to: str | None = None) -> StoredModel:
    """The model that a run started from, checked to be the same one still."""
    record = run.record()
    if run.has(runs.BASE_WEIGHTS):
        return run_folder.stored_base(run)
    if parent := run.parent():
        base = open_model(ModelConfig(model=parent.location, base_model=moved_to))
    elif moved_to is None and record.base.startswith("/") and not storage.exists(record.base):
        named = record.settings.get("model", "")
        raise UserError(
            f"The base model of {run.location} is no longer at {record.base}. "
            f"Name it with --base_model{f'={named}' if '://' in named else ''}."
        )
    else:
        base = open_model(ModelConfig(model=moved_to or record.base))
    if base.fingerprint != record.base_fingerprint:
        raise UserError(
            f"{base.location} does not hold the weights that {run.location} was trained on ({record.base}). "
            "Name the right model with --base_model."
        )
    kept = run.array(runs.KEPT_IDS)
    return base if kept is None else trimming.trim(base, kept)


def load(
    config: ModelConfig,
    prompt: PromptConfig,
    mesh: DeviceConfig | None = None,
    *,
    frozen: bool = True,
    remat: bool = False,
    one_direction: bool = False,
    gains_memory: bool = False,
    opened: StoredModel | None = None,
) -> LoadedModel:
    """The one loader: a run as it was trained, with its adapters apart from their base, or any other model as it is.

    It loads onto `mesh`, or without one onto the current `keras.distribution`. With `one_direction`, the settings
    must choose just one. With `gains_memory`, it is prompted as if it had a `--memory`.
    A caller that has `opened` the model already passes it, and so gets the same step of a run.
    """
    cuda.check()
    stored = opened or open_model(config, latest=True)
    template, directions = prompting(stored, prompt, gains_memory=gains_memory)
    if one_direction:
        only_direction(directions)
    own = stored.resources([*template.directions, *directions])
    resources = own.extended(*directions, memory=prompt.memory, glossary=prompt.glossary, force=prompt.force)
    if prompt.memory and not template.matches:
        logger.warning("%s was trained without --matches, so only exact matches are of use.", stored.location)
    run, record = stored.run, stored.run.record() if stored.run else None
    dtype = config.dtype or _default_dtype(stored, record.quantize if record else None, mesh)
    if mesh:
        devices.choose_mesh(mesh, stored, batch_size=None, bytes_a_weight=np.dtype(dtype).itemsize).activate()
    if run and record and (lora := Lora.from_record(record.lora)):
        run.weights_path()  # Missing adapters are reported before their base is fetched.
        base = open_base(run, config.base_model)
        network = Network(base, template, dtype=dtype, lora=lora, quantize=record.quantize, remat=remat)
        network.load()
        network.assign(run.weight_reader())
    else:
        network = Network(stored, template, dtype=dtype, frozen=frozen, remat=remat)
        network.load()
    if record:
        _say_what_is_missing(stored.location, record, resources, prompt)
    loaded = run_folder.as_trained(network, record, resources) if record else as_it_is(network, resources)
    return dataclasses.replace(loaded, asked=directions, run=run)


def _default_dtype(stored: StoredModel, quantize: str | None, mesh: DeviceConfig | None) -> str:
    """What suits this machine, whichever dtype a run was trained in."""
    current = Placement.current()
    _, split = devices.mesh_shape(mesh, None) if mesh else (None, current.size(current.model))
    return precision.for_decoding(kernels.for_backend(), stored, quantize=quantize, split=split)


def _say_what_is_missing(location: str, record: runs.RunRecord, resources: Resources, prompt: PromptConfig) -> None:
    """A model that was shared without its text, or an older run, lacks what it was trained with."""
    had_glossary = record.data.get("glossary_terms") or record.settings.get("glossary")
    if had_glossary and not resources.glossaries and prompt.glossary is None:
        logger.warning("%s was trained with a glossary that it does not hold. Pass it as --glossary.", location)
    if record.template.get("matches") and not resources.memories:
        logger.warning("%s was trained with a memory that it does not hold. Pass it as --memory.", location)


def as_it_is(network: Network, resources: Resources) -> LoadedModel:
    """A model that is not a run."""
    length = _TRANSLATOR_CONTEXT if network.stored.translator else DEFAULT_LENGTH
    return LoadedModel(network=network, tuned=network.stored.tuned, resources=resources, max_seq_len=length)


def prompting(
    stored: StoredModel, prompt: PromptConfig, *, gains_memory: bool = False
) -> tuple[Template, tuple[Direction, ...]]:
    """The template to translate with, and the directions that the settings ask for."""
    if stored.template:
        return stored.template.with_task(prompt.task), stored.template.directions_for(prompt, stored.location)
    if stored.translator:  # It would translate any match or term that its prompt showed.
        prompt = dataclasses.replace(prompt, matches=None, glossary=None)
    elif (prompt.memory or gains_memory) and prompt.matches is None:
        prompt = dataclasses.replace(prompt, matches=1)  # An untuned model takes a match as one more example.
    template = stored.template_for(prompt)
    return template, template.directions


def _open_folder(handle: str, location: str, *, weights: bool) -> StoredModel:
    folder = models.fetch_model(handle, weights=weights)
    for form in _FORMATS:
        if form.matches(folder):
            return form.open_folder(folder, location)
    raise UserError(
        f"{location} is not a model. Pass a KerasHub preset or Hugging Face folder (with config.json), "
        "a Flax folder (with tokenizer.model) or a run folder (with run.json). "
        "If it is a run that has just begun, wait for its first checkpoint."
    )


def _presets() -> dict[str, dict]:
    return {name: preset for backbone in families.BACKBONES.values() for name, preset in backbone.presets.items()}
