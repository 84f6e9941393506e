"""`translate`: a line out for each line in, or a document for each document. The same command resumes an --output."""

import dataclasses

from gemma_keras.config import DecodeConfig, DeviceConfig, ModelConfig, PromptConfig, TextConfig, WandbConfig
from gemma_keras.formats import loading
from gemma_keras.inference.file_job import FileJob
from gemma_keras.inference.translation import Pipeline
from gemma_keras.services import artifacts


def translate(
    model: ModelConfig,
    prompt: PromptConfig,
    decoding: DecodeConfig,
    text: TextConfig,
    devices: DeviceConfig,
    wandb: WandbConfig,
) -> None:
    job = FileJob(text)
    with artifacts.start_if_needed(wandb, "translate", model, decoding) as tracker:
        model = artifacts.fetch(model, tracker)
        run = loading.find_run(model.model)

        def load() -> tuple[Pipeline, str]:
            loaded = loading.load(model, dataclasses.replace(prompt, directions=None), devices, one_direction=True)
            return Pipeline(loaded, decoding), loaded.identity()

        paths = [model.model, model.base_model, *(run.bases() if run else [])]
        job.run(load, inputs=[prompt.memory, prompt.glossary], model_paths=list(filter(None, paths)))
