"""The model that users hold: text in and translations out, and the ways to save it, judge it and export it."""

import dataclasses
import functools
import logging
import math
import os
import tempfile
from collections.abc import Callable
from typing import Any, Self

import keras
import keras_hub

from gemma_keras import keras_internals, runs, storage
from gemma_keras.api import saving
from gemma_keras.api.inputs import Pairs, as_pairs
from gemma_keras.api.text_trainer import State
from gemma_keras.api.translating import Translating
from gemma_keras.config import BaselineConfig, DecodeConfig, ExportConfig, ModelConfig, PromptConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.data.sample import TrainingSample
from gemma_keras.errors import UserError
from gemma_keras.evaluation.comparison import aligned
from gemma_keras.evaluation.diagnosis import Training
from gemma_keras.formats import exporting, keras_file, loading
from gemma_keras.model import sharding
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.model.lora import Lora
from gemma_keras.services import tracking
from gemma_keras.storage import outputs
from gemma_keras.training import verdict

logger = logging.getLogger(__name__)

_Path = str | os.PathLike[str]


@keras.saving.register_keras_serializable(package="gemma_keras")
class Translator(keras_internals.SavesAsAssets, Translating):
    """A Gemma model to fine-tune and to translate with. Get one from `gemma_keras.load`."""

    @classmethod
    def _of_run(cls, loaded: LoadedModel, run: runs.Run) -> Self:
        return cls(loaded.network)._remembering(loaded, run)

    def _remembering(self, loaded: LoadedModel, run: runs.Run) -> Self:
        """Takes on a saved run's model, with what the run knows of its training text."""
        record, sources = run.record(), run.array(runs.SOURCES)
        examples = [Pair(*each)._replace(whole_prompt=not record.translation) for each in record.examples]  # type: ignore[arg-type]
        sample = TrainingSample(examples, [] if sources is None else [sources])
        self.network, self._state = loaded.network, State(loaded.resources, sample, loaded.max_seq_len, loaded)
        return self

    @property
    def backbone(self) -> keras_hub.models.Backbone:
        """KerasHub's backbone, which holds the base weights. Adapters are kept beside it."""
        return self.network.backbone

    def compare(
        self, pairs: Pairs, output_dir: _Path | None = None, *, shots: int = 5, **decoding: Any
    ) -> dict[str, Any]:
        """The verdict on test pairs against the base model, as the content of `scores.json`.

        Args:
            output_dir: where to write that file, the report and the translations, as `evaluate` does.
            shots: training pairs that an untuned base model is shown.
            decoding: the decoding flags.
        """
        folder = runs.Run(storage.absolute(os.fspath(output_dir))) if output_dir else None
        if folder:
            folder.verdict().check()
        if not (pairs := as_pairs(pairs)):
            raise UserError("There are no pairs to compare on.")
        self._check_languages(pairs)
        model, network, record = self._loaded(), self.network, saving.describe(self)
        trial = verdict.Trial.of(pairs, dataclasses.replace(model, asked=()), DecodeConfig(**decoding))
        tuned, stored = trial.translate(model, "tuned"), network.stored
        if self._state.run and stored.run and not network.lora:
            stored = loading.open_base(stored.run)
        options: Any = {"shots": BaselineConfig(shots=shots).shots, "loaded": network if network.lora else None}
        base = verdict.base_model(stored, network.template, record, trial, dtype=network.decoder.dtype, **options)
        sample = self._state.sample
        training = Training(
            len(sample.sources()), stored.generated, 0, sample.share_with_close_match(), network.template.matches
        )
        comparison = trial.compare(tuned, trial.translate(base, "base"), training)
        if folder and sharding.is_leader():
            verdict.write(
                folder, comparison, about={"Base model": record.base}, trial=trial, tracker=tracking.Tracker()
            )
        return comparison.as_json()

    def export(self, filepath: _Path, format: str = "tf_saved_model", *args: Any, **kwargs: Any) -> Any:
        """As the `export` command for `keras`, `hf`, `peft` and `gguf`, with its `precision`. Others are Keras's."""
        if format not in exporting.WRITERS:
            return super().export(filepath, format, *args, **kwargs)
        with tempfile.TemporaryDirectory() as folder:
            config = ExportConfig(format=format, output=os.fspath(filepath), **kwargs)
            export = exporting.Export(model := ModelConfig(model=folder), config)
            saving.write_run(self, runs.Run(folder))
            return export.write(model) if sharding.is_leader() else None

    def summary(self, *_: Any, print_fn: Callable[[str], object] | None = None, **__: Any) -> None:
        """Prints the backbone's and the adapters' weights, and how many of each are trained."""
        network, rows = self.network, [["", "params", "trainable", "non-trainable"]]
        adapters = [variable for name, variable in network.named().items() if ".lora_" in name]
        backbone = network.backbone
        parts = {f"backbone ({type(backbone).__name__}, {backbone.num_layers} blocks)": backbone.weights}
        parts |= {f"adapters (LoRA, rank {network.lora.rank})": adapters} if adapters else {}
        for name, variables in (parts | {"Total": self.weights}).items():
            total, trained = (
                sum(math.prod(v.shape) for v in variables if v.trainable or all_) for all_ in (True, False)
            )
            rows.append([name, f"{total:,}", f"{trained:,}", f"{total - trained:,}"])
        (print_fn or print)(f"Model: {network.stored.location}\n{aligned(rows)}")

    def save(self, filepath: _Path, overwrite: bool = True) -> None:
        """Writes the trained weights and a reference to the base, for `gemma_keras.load` and the commands.

        A name that ends in `.keras` gives one file, which also holds the optimizer and which `keras.saving.load_model`
        opens. Any other gives a run folder.
        """
        location = storage.absolute(os.fspath(filepath))
        if not location.endswith(keras_file.SUFFIX) or runs.Run(location).exists():
            saving.write_run(self, runs.Run(location), overwrite=overwrite)
        elif storage.exists(location) and not overwrite:
            raise UserError(f"{location} exists. Choose another name, or pass overwrite=True.")
        else:
            outputs.check_not_inputs([location], saving.bases_not_copied(self))
            with (
                tempfile.TemporaryDirectory() as scratch,  # Every host has to take part in gathering the weights.
                storage.publish_file(location if sharding.is_leader() else f"{scratch}/m.keras") as path,
            ):
                keras.saving.save_model(self, path)

    def load_weights(self, filepath: _Path, *args: Any, **kwargs: Any) -> None:
        """As `keras.Model.load_weights`. From a `.keras` file, it takes the trained weights."""
        if not keras_file.is_one(location := storage.absolute(os.fspath(filepath))):
            super().load_weights(filepath, *args, **kwargs)
            return
        run = keras_file.unpacked(location)
        if Lora.from_record(saved := run.record().lora) != self.network.lora:
            raise UserError(f"{location} has other LoRA settings ({saved}). Open it with gemma_keras.load.")
        self.network.assign(functools.partial(run.read_weight, runs.WEIGHTS))

    # Keras makes the model from its config, compiles it, and only then hands over the assets that hold it.

    def get_config(self) -> dict[str, Any]:
        return {"dtype": self.network.decoder.dtype, "remat": self.network.decoder.remat}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        model = cls(None)  # type: ignore[arg-type]
        model._state.saved_config = dict(config)
        return model

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self._state.saved_config["compile"] = config

    def save_assets(self, folder: str) -> None:
        saving.write_run(self, runs.Run(folder))
        saving.write_optimizer(self, runs.Run(folder))
        self.skip_next_walk()

    def load_assets(self, folder: str) -> None:
        run, config = keras_file.kept(folder), self._state.saved_config
        settings = ModelConfig(model=run.location, dtype=config["dtype"])
        self._remembering(loading.load(settings, PromptConfig(), frozen=False, remat=config["remat"]), run)
        if "compile" in config:
            super().compile_from_config(config["compile"])
            saving.read_optimizer(self, run)
        self.skip_next_walk()
