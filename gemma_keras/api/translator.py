"""The model that users hold: text in and translations out, and the ways to save it, judge it and export it."""

import dataclasses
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
from gemma_keras.api.inputs import Pairs, as_pairs, decode_config, stripped
from gemma_keras.api.state import TranslatorState
from gemma_keras.api.translating import Translating
from gemma_keras.config import BaselineConfig, ExportConfig, ModelConfig, PromptConfig
from gemma_keras.data.preparation import check_pairs
from gemma_keras.errors import UserError
from gemma_keras.evaluation.comparison import aligned
from gemma_keras.formats import exporting, keras_file, loading, run_folder
from gemma_keras.model import sharding
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.model.lora import Lora
from gemma_keras.services import tracking
from gemma_keras.storage import outputs
from gemma_keras.training import verdict
from gemma_keras.training.trainer import optimizer_from_config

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
        self.network = loaded.network
        self._state = TranslatorState(
            resources=loaded.resources,
            sample=run_folder.sample_of(run),
            data=run.record().data,
            max_seq_len=loaded.max_seq_len,
            run=loaded,
            saved_optimizer=run if keras_file.compile_config(run) else None,
        )
        return self

    def compile(self, optimizer: Any = "auto", *args: Any, **kwargs: Any) -> None:
        """As `keras.Model.compile`. For a model from a `.keras` file, the default optimizer is the saved one."""
        run, self._state.saved_optimizer = self._state.saved_optimizer, None
        if run is None or optimizer != "auto":
            super().compile(optimizer, *args, **kwargs)
            return
        saved = keras_file.compile_config(run) or {}
        kwargs.setdefault("accumulation_steps", saved["accumulation_steps"])
        super().compile(optimizer_from_config(saved), *args, **kwargs)
        self.has_default_optimizer = True
        saving.read_optimizer(self, run)

    @property
    def backbone(self) -> keras_hub.models.Backbone:
        """KerasHub's backbone, which holds the base weights. Adapters are kept beside it."""
        return self.network.backbone

    def compare(
        self,
        pairs: Pairs,
        output_dir: _Path | None = None,
        *,
        shots: int = 5,
        overwrite: bool = False,
        force: bool = False,
        **decoding: Any,
    ) -> dict[str, Any]:
        """The verdict against the base model, as the content of `scores.json`. Pairs that were trained on do not count.

        Args:
            output_dir: where to write that file, the report and the translations, as `evaluate` does.
            shots: training pairs that an untuned base model is shown.
            overwrite, force, decoding: as the flags.
        """
        if not isinstance(output_dir, str | os.PathLike | None):
            raise UserError("compare takes pairs and a folder. For sources and targets, pass zip(sources, targets).")
        folder = runs.Run(storage.absolute(os.fspath(output_dir)), overwrite) if output_dir else None
        if folder:
            folder.verdict().check()
        pairs, network, config = as_pairs(pairs), self.network, decode_config(decoding)
        if not pairs:
            raise UserError("There are no pairs to compare on.")
        self._check_languages(pairs)
        if not force:
            check_pairs(pairs, "The test data", network.template)
        shots, record, stored = BaselineConfig(shots=shots).shots, saving.describe(self), network.stored
        if self._state.run and stored.run and not network.lora:
            stored = loading.open_base(stored.run)
        found = verdict.judge(
            dataclasses.replace(self._loaded(), asked=()),
            list(map(stripped, pairs)) if self._strips else pairs,
            config,
            run_folder.trained_sources(network, self._sample()),
            lambda trial: verdict.base_model(stored, record, trial, shots=shots, loaded=trial.adapted),
            verdict.training_of(record),
            shots=shots,
        )
        if folder and sharding.is_leader():
            found.write(folder, {"Base model": record.base}, tracking.Tracker())
        return found.scores()

    def export(self, filepath: _Path, format: str = "tf_saved_model", *args: Any, **kwargs: Any) -> Any:
        """As the `export` command for `keras`, `hf`, `peft` and `gguf`, with its `precision`. Others are Keras's."""
        if format not in exporting.WRITERS:
            return super().export(filepath, format, *args, **kwargs)
        with tempfile.TemporaryDirectory() as folder:
            model = ModelConfig(model=folder)
            export = exporting.Export(model, ExportConfig(format=format, output=os.fspath(filepath), **kwargs))
            saving.write_run(self, runs.Run(folder), with_text=False)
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

    def save(self, filepath: _Path, overwrite: bool = True, *, with_text: bool | None = None) -> None:
        """Writes the trained weights and a reference to the base, for `gemma_keras.load` and the commands.

        A name that ends in `.keras` gives one file, which also holds the optimizer and which `keras.saving.load_model`
        opens. Any other gives a run folder.

        Args:
            with_text: whether to keep the memory, the glossary and a few training pairs for the baseline's prompt.
                By default a run folder keeps them, and a `.keras` file, which is made for sharing, does not.
        """
        location = storage.absolute(os.fspath(filepath))
        if not location.endswith(keras_file.SUFFIX) or runs.Run(location).exists():
            saving.write_run(self, runs.Run(location), with_text=with_text is not False, overwrite=overwrite)
        elif storage.exists(location) and not overwrite:
            raise UserError(f"{location} exists. Choose another name, or pass overwrite=True.")
        else:
            outputs.check_not_inputs([location], saving.bases_not_copied(self))
            if self._state.saved_optimizer:
                self.compile()  # The optimizer of the file that it came from goes into this one.
            resources = self._state.resources
            if with_text is None and (resources.memories or resources.glossaries):
                logger.warning("%s gets no memory and no glossary. To keep them, pass with_text=True.", location)
            with (
                tempfile.TemporaryDirectory() as scratch,  # Every host has to take part in gathering the weights.
                storage.publish_file(location if sharding.is_leader() else f"{scratch}/m.keras") as path,
            ):
                self._state.saves_text = bool(with_text)
                try:
                    keras.saving.save_model(self, path)
                finally:
                    self._state.saves_text = False

    def load_weights(self, filepath: _Path, *args: Any, **kwargs: Any) -> None:
        """As `keras.Model.load_weights`. From a `.keras` file, it takes the trained weights."""
        location = storage.absolute(os.fspath(filepath))
        if not keras_file.is_one(location):
            super().load_weights(filepath, *args, **kwargs)
            return
        run = keras_file.unpacked(location)
        saved = run.record().lora
        if Lora.from_record(saved) != self.network.lora:
            raise UserError(f"{location} has other LoRA settings ({saved}). Open it with gemma_keras.load.")
        self.network.assign(run.weight_reader())
        self._state.sample = self._state.sample.joined(run_folder.sample_of(run))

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
        saving.write_run(self, runs.Run(folder), with_text=self._state.saves_text)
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
