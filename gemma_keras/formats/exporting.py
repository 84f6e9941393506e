"""Writing a run or a model in one of the formats, with its card."""

import logging
import os
from pathlib import Path

from gemma_keras import storage
from gemma_keras.config import ExportConfig, ModelConfig
from gemma_keras.errors import UserError
from gemma_keras.formats import card, destination, files, gguf_file, keras_preset, loading, peft_adapter
from gemma_keras.formats.exported import ExportedModel
from gemma_keras.formats.hf import folder as hf
from gemma_keras.formats.uploading import RepositoryOutput
from gemma_keras.secrets import redact
from gemma_keras.services import artifacts, models
from gemma_keras.storage import outputs

logger = logging.getLogger(__name__)
# Each writes its format's files into a folder, and gives the card's words on how to use them.
WRITERS = {"keras": keras_preset.write, "hf": hf.write, "peft": peft_adapter.write, "gguf": gguf_file.write}


class Export:
    """One export. The constructor checks the settings and the output, so that no model is fetched in vain."""

    def __init__(self, model: ModelConfig, config: ExportConfig) -> None:
        self._form, self._location = str(config.format), _location(config)
        self._precision = config.precision or ("f16" if self._form == "gguf" else "float32")
        self._output: outputs.OwnedFiles | RepositoryOutput
        self._one_file: outputs.OwnedFiles | None = None
        self._folder: outputs.OwnedFiles | None = None
        if models.is_on_a_hub(self._location):
            self._output = RepositoryOutput(self._location, config)
        elif self._location.endswith(".gguf"):
            self._output = self._one_file = destination.single_file(self._location, overwrite=config.overwrite)
        else:
            self._output = self._folder = destination.folder(self._location, self._form, overwrite=config.overwrite)
        self._output.check([model.model, model.base_model])
        if self._folder:
            destination.check_no_other_model(self._folder, self._folder.names)

    def write(self, model: ModelConfig) -> None:
        form, stored = self._form, loading.open_model(model, latest=True)
        exported = ExportedModel(config=model, stored=stored, precision=self._precision, location=self._location)
        if run := stored.run:
            run.weights_path()  # Missing adapters are reported before their base is fetched.
            self._output.check(run.bases())
        with_usage = card.describe(exported, form)
        with self._output.publish() as folder:
            if self._one_file:
                name, card_name, modelfile = self._one_file.names
                usage = gguf_file.write(exported, folder, name, modelfile)
            else:
                card_name, usage = destination.CARD, WRITERS[form](exported, folder)
                _mark(folder, exported, form)
            if self._folder:  # Only now is it known whether the weights came out in shards, and in how many.
                destination.check_no_other_model(self._folder, os.listdir(folder))
            (folder / card_name).write_bytes(with_usage(usage).encode())
        logger.info("Wrote the %s export, in %s, to %s", form, self._precision, redact(self._location))


def _location(config: ExportConfig) -> str:
    if not config.output:
        raise UserError("Pass --output: the folder to write.")
    if config.output.startswith(artifacts.SCHEME):
        raise UserError("--output must be a folder, on a disk or in a bucket, or a name with hf:// or kaggle://.")
    location = storage.absolute(config.output)
    if models.is_on_a_hub(location):
        return location
    if config.public:
        raise UserError("--public is for an --output with hf:// or kaggle://. Leave it out.")
    if location.endswith(".gguf") and config.format != "gguf":
        raise UserError(f"--format={config.format} writes a folder, not a .gguf file. Pass --format=gguf.")
    return location


def _mark(folder: Path, model: ExportedModel, form: str) -> None:
    kind = files.ModelKind(chat=model.stored.chat, translator=model.stored.translator)
    files.write_json(folder / files.MARKER, {"format": form, "precision": model.precision, "kind": kind._asdict()})
    if model.stored.template:
        files.write_json(folder / files.TEMPLATE_FILE, model.stored.template.as_record())
