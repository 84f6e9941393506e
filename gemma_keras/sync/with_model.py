"""The model behind `sync`. This is imported only when there is text for it, since it brings in Keras."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from gemma_keras.config import DecodeConfig, DeviceConfig, ModelConfig, PromptConfig, WandbConfig
from gemma_keras.formats import loading
from gemma_keras.inference.reporting import Tally, TranslateBar
from gemma_keras.inference.resumable import Resumable
from gemma_keras.inference.translation import Pipeline
from gemma_keras.model.loaded import LoadedModel
from gemma_keras.services import artifacts, models
from gemma_keras.storage import journal, outputs
from gemma_keras.sync.job import LanguageOrder
from gemma_keras.sync.project import LANG
from gemma_keras.text.segment import Checked

_Config = TypeVar("_Config", ModelConfig, PromptConfig)


@dataclasses.dataclass
class ModelTranslator:
    """Holds one model at a time. Without `{lang}` in its name, that one serves every language."""

    model: ModelConfig
    prompt: PromptConfig
    decoding: DecodeConfig
    devices: DeviceConfig
    wandb: WandbConfig
    lock: Path
    _loaded: tuple[LoadedModel, str] | None = None

    @contextlib.contextmanager
    def __call__(self, order: LanguageOrder) -> Iterator[Sequence[Checked]]:
        if self._loaded is None or LANG in self.model.model:
            self._loaded = None  # The last model's memory is freed before the next takes its own.
            self._loaded = self._load(order)
        loaded, weights = self._loaded
        direction = order.language.direction
        resources = loaded.resources.extended(direction, memory=order.memory)
        pipeline = Pipeline(dataclasses.replace(loaded, asked=(direction,), resources=resources), self.decoding)
        for segment in order.segments:
            pipeline.check(segment)
        # Equal texts have one number, so that they are sampled alike.
        numbers = {text: number for number, text in enumerate(dict.fromkeys(each.text for each in order.segments), 1)}
        with journal.beside(f"{self.lock}.{direction.target_lang}", weights + pipeline.identity()) as saved:
            with TranslateBar(len(order.segments), "segments") as bar:
                results = Resumable(pipeline, saved).translate(
                    order.segments, [numbers[each.text] for each in order.segments], bar
                )
            yield results
        tally = Tally("segments")
        tally.add(results)
        tally.warn_by_place()

    def _load(self, order: LanguageOrder) -> tuple[LoadedModel, str]:
        """The model, and a text that stands for its weights."""
        model, prompt, served = self.model, self.prompt, order.project.languages
        if LANG in model.model:
            model, prompt = _for_language(model, order.language.tag), _for_language(prompt, order.language.tag)
            served = [order.language]
        directions = ",".join(str(language.direction) for language in served)
        with artifacts.start_if_needed(self.wandb, "sync", model, self.decoding) as tracker:
            model = artifacts.fetch(model, tracker)
            run = loading.find_run(model.model)
            paths = filter(None, [model.model, model.base_model, *(run.bases() if run else [])])
            outputs.check_not_inputs(
                order.project.files, [file for path in paths for file in (path, *models.files_of(path))]
            )
            prompt = dataclasses.replace(prompt, source_lang=None, target_lang=None, directions=directions)
            loaded = loading.load(model, prompt, self.devices)
        return loaded, loaded.identity()


def _for_language(config: _Config, tag: str) -> _Config:
    names = [name for name in ("model", "base_model", "memory", "glossary") if getattr(config, name, None)]
    return dataclasses.replace(config, **{name: getattr(config, name).replace(LANG, tag) for name in names})
