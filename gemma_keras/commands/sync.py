"""`sync`: brings each language's files up to date with their sources, and keeps what people wrote in them."""

import contextlib
import functools
from collections.abc import Callable, Sequence

from gemma_keras.config import (
    DecodeConfig,
    DeviceConfig,
    ModelConfig,
    PromptConfig,
    SyncConfig,
    TextConfig,
    WandbConfig,
)
from gemma_keras.sync.job import LanguageOrder, SyncJob, TranslateOrder
from gemma_keras.text.segment import Checked


def sync(
    settings: SyncConfig,
    text: TextConfig,
    model: ModelConfig,
    prompt: PromptConfig,
    decoding: DecodeConfig,
    devices: DeviceConfig,
    wandb: WandbConfig,
    prepare_to_compile: Callable[[], None],
) -> None:
    job = SyncJob(text, prompt, settings, model.model)

    @functools.cache
    def translator() -> TranslateOrder:
        prepare_to_compile()
        from gemma_keras.sync.with_model import ModelTranslator

        return ModelTranslator(model, prompt, decoding, devices, wandb, job.lock_path)

    def translate(order: LanguageOrder) -> contextlib.AbstractContextManager[Sequence[Checked]]:
        return translator()(order)

    if settings.check:
        job.check()
    else:
        job.run(translate if model.model else None)
