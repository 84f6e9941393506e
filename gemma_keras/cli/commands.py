"""The commands: what each is for, and which settings its workflow takes."""

import dataclasses

from gemma_keras.config import (
    DataConfig,
    DecodeConfig,
    DeviceConfig,
    EvaluateSettings,
    ExportConfig,
    InspectConfig,
    ModelConfig,
    OutputConfig,
    PlanConfig,
    PromptConfig,
    ServeConfig,
    SyncConfig,
    TextConfig,
    TrainSettings,
    WandbConfig,
)


@dataclasses.dataclass(frozen=True)
class Command:
    """The command NAME calls `gemma_keras.commands.NAME.NAME` with an instance of each of `groups`.

    That module is imported only once the flags are good, so that help and mistakes are answered at once.
    `unused` are the groups' settings that mean nothing to this command, which its help leaves out.
    A command that only `may_compile` is also given the function that prepares for that.
    """

    summary: str
    groups: tuple[type, ...]
    required: tuple[str, ...]
    unused: tuple[str, ...] = ()
    compiles: bool = False
    only_decodes: bool = False
    may_compile: bool = False


_OF_TRAINING_DATA = ("validation_data", "validation_fraction", "clean", "data_weights")
COMMANDS = {
    "inspect": Command(
        "Show what the data holds, and what is wrong with it.",
        (DataConfig, InspectConfig, ModelConfig, PromptConfig, WandbConfig),
        required=("data",),
        unused=("base_model", "dtype", "matches", "memory", "glossary", "artifact_name", "upload_memory", "force"),
    ),
    "preprocess": Command(
        "Check, split and tokenise the data, and save the sets.",
        (ModelConfig, DataConfig, PromptConfig, WandbConfig, OutputConfig),
        required=("model", "data"),
        unused=("base_model", "dtype", "memory"),
    ),
    "plan": Command(
        "Compute a job's steps and its memory on each device, without loading weights.",
        (TrainSettings, PlanConfig),
        required=("model",),
        unused=("memory", "overwrite", "finish"),
    ),
    "train": Command(
        "Fine-tune a model, or resume the run in --output_dir.",
        (TrainSettings,),
        required=("model", "data"),
        unused=("memory",),
        compiles=True,
    ),
    "translate": Command(
        "Translate lines of text, a document or a folder of them.",
        (ModelConfig, PromptConfig, DecodeConfig, TextConfig, DeviceConfig, WandbConfig),
        required=("model",),
        unused=("directions", "max_seq_len", "artifact_name", "upload_memory"),
        compiles=True,
        only_decodes=True,
    ),
    "sync": Command(
        "Bring a project's translations up to date with their source, and keep what people wrote.",
        (SyncConfig, TextConfig, ModelConfig, PromptConfig, DecodeConfig, DeviceConfig, WandbConfig),
        required=("input", "output"),
        unused=("directions", "max_seq_len", "artifact_name", "upload_memory"),
        only_decodes=True,
        may_compile=True,
    ),
    "serve": Command(
        "Answer LibreTranslate's API, for Weblate and other tools, with a page to try the model on.",
        (ModelConfig, PromptConfig, DecodeConfig, ServeConfig, DeviceConfig, WandbConfig),
        required=("model",),
        unused=("max_seq_len", "artifact_name", "upload_memory"),
        compiles=True,
        only_decodes=True,
    ),
    "evaluate": Command(
        "Score a model against its base, or several runs side by side, with a verdict and a report.",
        (EvaluateSettings,),
        required=("model", "data"),
        unused=(*_OF_TRAINING_DATA, "max_seq_len", "artifact_name", "upload_memory"),
        compiles=True,
    ),
    "export": Command(
        "Write a model for KerasHub, transformers, PEFT or llama.cpp.",
        (ModelConfig, ExportConfig, WandbConfig),
        required=("model", "format", "output"),
        unused=("dtype", "artifact_name", "upload_memory"),
    ),
}
