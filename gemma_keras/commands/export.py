"""`export`: a run or a model, for another runtime."""

from gemma_keras.config import ExportConfig, ModelConfig, WandbConfig
from gemma_keras.formats.exporting import Export
from gemma_keras.services import artifacts


def export(model: ModelConfig, config: ExportConfig, wandb: WandbConfig) -> None:
    checked = Export(model, config)
    with artifacts.start_if_needed(wandb, "export", model, config) as tracker:
        checked.write(artifacts.fetch(model, tracker))
