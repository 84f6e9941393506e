"""`gemma-keras export`: a run or a model, for another runtime."""

import logging
import posixpath
from pathlib import Path

from gemma_keras import storage
from gemma_keras.config import ExportConfig, ModelConfig, WandbConfig
from gemma_keras.errors import UserError
from gemma_keras.formats import card, destination, gguf_file, keras_preset, loading, peft_adapter
from gemma_keras.formats.exported import ExportedModel
from gemma_keras.formats.hf import folder as hf
from gemma_keras.secrets import redact
from gemma_keras.services import artifacts

logger = logging.getLogger(__name__)


def export(model: ModelConfig, config: ExportConfig, wandb: WandbConfig) -> None:
    form, output = _checked(model, config)
    precision = config.precision or ("f16" if form == "gguf" else "float32")
    one_file = output.endswith(".gguf")
    with (
        destination.single_file(output) if one_file else destination.folder(output) as path,
        artifacts.start_if_needed(wandb, "export", model, config) as tracker,
    ):
        model = artifacts.fetch(model, tracker)
        exported = ExportedModel(config=model, stored=loading.open_model(model))
        if exported.run:
            exported.run.weights_path()  # An unfinished run is reported before its base is fetched.
        destination.check_apart(output, exported)
        model_card = card.Card.describe(exported, form=form, precision=precision)
        if one_file:
            name = posixpath.basename(output)
            gguf_file.write(exported, path, precision)
            usage = gguf_file.usage(exported, name, destination.modelfile_beside(output))
            destination.label_file(output, card=model_card.text(usage), modelfile=gguf_file.modelfile(exported, name))
        else:
            usage = _write_folder(exported, form, precision, path, output)
            destination.label(path, exported, form=form, precision=precision, card=model_card.text(usage))
    logger.info("Wrote the %s export, in %s, to %s", form, precision, redact(output))


def _checked(model: ModelConfig, config: ExportConfig) -> tuple[str, str]:
    """The format and the output location."""
    if not config.format:
        raise UserError("Pass --format: keras, hf, peft or gguf.")
    if not config.output:
        raise UserError("Pass --output: the folder to write.")
    if not model.model:
        raise UserError("Pass --model: the run folder or the model to export.")
    if config.output.startswith(("hf://", "kaggle://", artifacts.SCHEME)):
        raise UserError("--output must be a folder, on a disk or in a bucket. Upload it from there.")
    output = storage.absolute(config.output)
    if output.endswith(".gguf") and config.format != "gguf":
        raise UserError(f"--format={config.format} writes a folder, not a .gguf file. Pass --format=gguf.")
    return config.format, output


def _write_folder(exported: ExportedModel, form: str, precision: str, folder: Path, output: str) -> str:
    """Writes the format's own files, and gives the card's words on how to use them."""
    if form == "keras":
        keras_preset.write(exported, folder, precision)
        return keras_preset.usage(exported)
    if form == "hf":
        hf.write(exported, folder, precision)
        return hf.usage(exported)
    if form == "peft":
        return peft_adapter.usage(exported, peft_adapter.write(exported, folder, precision, output))
    gguf_file.write(exported, folder / gguf_file.FILE, precision)
    (folder / destination.MODELFILE).write_bytes(gguf_file.modelfile(exported, gguf_file.FILE).encode())
    return gguf_file.usage(exported, gguf_file.FILE, destination.MODELFILE)
