"""Frozen settings and their checks. Each field is also the flag of the same name."""

import dataclasses
import math
import numbers
import operator
import re
import sys
from typing import Any, ClassVar, dataclass_transform, get_args

from gemma_keras import file_formats, plaintext
from gemma_keras.errors import UserError

DEFAULT_LENGTH = 256
# How many pairs of each direction a validation translates.
VALIDATION_SAMPLES = 200
# What --data and --model mean by these names, even where a file has one of them.
BUILT_IN = ("demo", "tiny")
LORA_TARGETS = ("query", "key", "value", "output", "gate", "up", "down")
# JAX counts in 32 bits. The other bounds lie far above real use, so that a slip fails before it fills the memory.
_INT32, _MOST_ROWS = 2**31 - 1, 2**20
# XLA simulates no more than this many for `plan`.
_MOST_DEVICES = 2048
_HEAVIEST = 1000
_FORCE = "Go on with data that looks wrong, or in a direction that the model was not trained on."
_OVERWRITE = "Replace files that gemma-keras did not write, or that were edited since. An input is never replaced."


def setting(default: Any, meaning: str, *, choices: tuple[str, ...] = (), **bounds: float) -> Any:
    """A field, with the words that `--help` shows for it. `bounds` are `at_least`, `above`, `at_most` and `below`."""
    return dataclasses.field(default=default, metadata={"help": meaning, "choices": choices, "bounds": bounds})


def kind(field: dataclasses.Field[Any]) -> Any:
    """A field's type, without its `| None`."""
    return next(iter(get_args(field.type)), field.type)


_KINDS: dict[type, tuple[Any, str]] = {
    bool: (bool, "True or False"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "a string"),
}
_BOUNDS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings:
    """A frozen dataclass that checks each value against its `setting`. NumPy's numbers become Python's."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)

    def __post_init__(self: Any) -> None:
        for field in dataclasses.fields(self):
            value, choices, bounds = getattr(self, field.name), field.metadata["choices"], field.metadata["bounds"]
            if value is None and type(None) in get_args(field.type):
                continue
            accepted, words = _KINDS[kind(field)]
            if not isinstance(value, accepted) or (isinstance(value, bool) and accepted is not bool):
                raise UserError(f"{field.name} must be {words}, not {value!r:.200}.")
            if choices and value not in choices:
                raise UserError(f"--{field.name} must be one of {', '.join(choices)}; not {value!r}.")
            if value == math.inf or not all(_BOUNDS[name](value, bound) for name, bound in bounds.items()):
                limits = " and ".join(f"{name.replace('_', ' ')} {bound:,}" for name, bound in bounds.items())
                raise UserError(f"--{field.name} must be a number that is {limits}, not {value}.")
            if kind(field) is int and value > sys.maxsize and field.name != "seed":
                raise UserError(f"--{field.name} is too large to count with. The most is {sys.maxsize:,}.")
            if field.name == "encoding" and value and not plaintext.codec_name(value):
                raise UserError(f"Unknown --encoding={value}. Give a name such as utf-8, utf-16, cp1252 or shift_jis.")
            object.__setattr__(self, field.name, kind(field)(value))


class DataConfig(Settings):
    """Which text pairs to read, and how to clean and split them."""

    data: str = setting("", "Files separated by commas, a prepared folder, hf://DATASET, wandb://ARTIFACT or demo.")
    validation_data: str = setting("", "Validation pairs, in any form that --data takes.")
    source_column: str | None = setting(None, "The column or key that holds the source: a name, or a number from 1.")
    target_column: str | None = setting(None, "The column or key that holds the target: a name, or a number from 1.")
    encoding: str | None = setting(None, "Of the files with no byte-order mark. Default: as declared, or UTF-8.")
    inline_codes: str = setting(
        "keep", "keep the formatting codes of TMX and XLIFF as numbered tags, or drop them.", choices=("keep", "drop")
    )
    max_pairs: int | None = setting(None, "Read only the first N pairs of each direction.", at_least=1)
    data_weights: str | None = setting(None, "How often each entry of --data is seen in an epoch, such as 3,1.")
    validation_fraction: float = setting(
        0.1, "The share of pairs kept for validation; 0 for none.", at_least=0, below=1
    )
    clean: bool = setting(False, "Also drop the pairs that the corpus checks find suspect.")
    seed: int = setting(0, "Fixes the split, the order, the initial weights and sampling.", at_least=0)
    force: bool = setting(False, _FORCE)
    # The rules of reading, cleaning and splitting are those of this format version.
    format_version: ClassVar[int] = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(0 < weight <= _HEAVIEST for weight in self.weights):
            raise UserError(f"Each of --data_weights must be above 0 and at most {_HEAVIEST:,}: {self.data_weights}.")

    @property
    def weights(self) -> list[float]:
        try:
            return list(map(float, self.data_weights.split(","))) if self.data_weights else []
        except ValueError:
            raise UserError(f"--data_weights must be numbers, such as 3,1; not {self.data_weights!r}.") from None


class PromptConfig(Settings):
    """The languages, and how a pair becomes tokens. None leaves the choice to the prepared set, run or model."""

    source_lang: str | None = setting(
        None, "The source language, as a tag or a name. Default: a tuned model's own, or en."
    )
    target_lang: str | None = setting(
        None, "The target language, or several: fr,de. Default: a tuned model's own, or fr."
    )
    directions: str | None = setting(None, "Several directions in one run, such as en:fr,fr:en.")
    prefix: str | None = setting(None, r"Text before the source. Default: 'Translate this into {target_lang}:\n'.")
    suffix: str | None = setting(None, r"Text after the source. Default: '\n', or none in the chat template.")
    template: str | None = setting(
        None,
        "plain, chat (Gemma's turns), translategemma, milmmt or gemmax2. Default: what the model expects.",
        choices=("plain", "chat", "translategemma", "milmmt", "gemmax2"),
    )
    task: str | None = setting(
        None,
        "translation or other. Only translation keeps codes and checks lengths and languages. Default: by the data.",
        choices=("translation", "other"),
    )
    max_seq_len: int | None = setting(
        None, "Tokens in a row; longer pairs are left out and counted. Default: 256.", at_least=4, at_most=_INT32
    )
    matches: int | None = setting(
        None, "Similar pairs from the memory in each prompt. Default: a tuned model's own, or 0.", at_least=0, at_most=8
    )
    memory: str | None = setting(None, "More pairs to draw matches from, in any format that --data reads.")
    glossary: str | None = setting(None, "Terms that translations must use, in any format that --data reads.")
    force: bool = setting(False, _FORCE)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, text in (("prefix", self.prefix), ("suffix", self.suffix)):
            if found := re.search(r"[\ud800-\udfff]", text or ""):
                raise UserError(rf"--{name} holds {found[0]!a}, half of a character. Write it whole, as in \U0001F600.")


class ModelConfig(Settings):
    """Which model to load, and in what precision."""

    model: str = setting("", "A KerasHub preset name, kaggle://, hf://, wandb://, a folder, a .keras file, or tiny.")
    base_model: str | None = setting(None, "Where a LoRA run's base model is now, if it has moved.")
    dtype: str | None = setting(
        None, "float32 or bfloat16. Default: the one that suits the device.", choices=("float32", "bfloat16")
    )

    def __post_init__(self) -> None:
        if self.dtype == "int8":
            raise UserError("int8 is not a --dtype. Use --decode_int8 to translate, or --quantize=int8 to train.")
        if self.dtype == "float16":
            raise UserError("Gemma overflows in float16. Use --dtype=bfloat16 or --dtype=float32.")
        super().__post_init__()


class TuningConfig(Settings):
    """Which weights are trained, and how the model is made to fit."""

    lora_rank: int | None = setting(
        None, "The adapters' rank; 0 trains every weight. Default: 16, or 0 for tiny.", at_least=0, at_most=2**16
    )
    lora_alpha: float | None = setting(None, "Adapters are scaled by alpha / rank. Default: twice the rank.", above=0)
    lora_targets: str = setting("all", f"all, or some of {','.join(LORA_TARGETS)}.")
    quantize: str | None = setting(
        None, "int8 keeps the blocks' frozen matrices in 8 bits under LoRA (QLoRA).", choices=("int8",)
    )
    trim_vocabulary: bool = setting(False, "Keep only the tokens that the data needs: a smaller, faster, other model.")
    remat: bool = setting(False, "Recompute each block's activations for the gradient: less memory, more time.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := [name for name in self.targets if name not in LORA_TARGETS]:
            raise UserError(f"--lora_targets has no {unknown[0]!r}. Use all, or some of {','.join(LORA_TARGETS)}.")
        if self.quantize and self.lora_rank == 0:
            raise UserError("int8 weights cannot be trained. With --quantize, pass a --lora_rank above 0.")

    @property
    def targets(self) -> tuple[str, ...]:
        names = {name.strip() for name in self.lora_targets.split(",")}
        return LORA_TARGETS if names == {"all"} else tuple(sorted(names))


class TrainConfig(Settings):
    """The batches, the optimizer and the schedule."""

    batch_size: int | None = setting(
        None, "Rows in a micro-batch, over all devices. Default: by data and devices.", at_least=1, at_most=_MOST_ROWS
    )
    accumulation_steps: int = setting(1, "Micro-batches in an update.", at_least=1, at_most=_MOST_ROWS)
    packing: bool = setting(True, "Pack several pairs into a row; --nopacking gives one padded pair a row.")
    direction_temperature: float | None = setting(
        None, "Each direction is seen in proportion to its size ** (1 / this). Default: 2.", at_least=1
    )
    epochs: int | None = setting(None, "Passes over the data. Default: 1, or 5 for tiny.", at_least=1, at_most=_INT32)
    steps: int | None = setting(None, "Optimizer updates. Wins over --epochs.", at_least=1, at_most=_INT32)
    optimizer: str = setting("adamw", "adamw or adafactor.", choices=("adamw", "adafactor"))
    learning_rate: float | None = setting(
        None, "The peak rate. Default: 5e-4 for LoRA (1e-3 at 270M), 3e-5 without, 2e-3 for tiny.", at_least=0
    )
    warmup_fraction: float = setting(
        0.05, "The share of the steps over which the rate rises from 0.", at_least=0, below=1
    )
    schedule: str = setting(
        "cosine",
        "How the rate falls after warm-up: cosine, linear or constant.",
        choices=("cosine", "linear", "constant"),
    )
    weight_decay: float = setting(0.01, "Decoupled weight decay, on matrices only.", at_least=0)
    clip_norm: float = setting(1.0, "The gradient's largest global norm; 0 for no clipping.", at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.batch_size or 1) * self.accumulation_steps > _MOST_ROWS:
            raise UserError(f"--batch_size times --accumulation_steps must be at most {_MOST_ROWS:,} rows.")


class MonitorConfig(Settings):
    """When a run validates, saves and stops."""

    validate_every: int | None = setting(
        None, "Steps between validations. Default: up to 10 validations a run.", at_least=1
    )
    validation_pairs: int = setting(2000, "The most pairs on which a validation measures the loss.", at_least=1)
    sample_pairs: int | None = setting(
        None, "The most pairs translated in a validation and for the verdict. Default: by run size.", at_least=0
    )
    early_stopping: int = setting(0, "Stop after this many validations with no better loss; 0 never stops.", at_least=0)
    checkpoint_every: int | None = setting(
        None, "Steps between checkpoints. Default: one every five minutes.", at_least=1
    )
    keep_checkpoints: int = setting(3, "How many checkpoints are kept.", at_least=1)
    finish: bool = setting(False, "End a stopped run at its newest checkpoint: keep its best weights, and judge them.")


class DeviceConfig(Settings):
    """How the work is spread over devices."""

    mesh: str | None = setting(None, "DATA,MODEL: the batch is split over DATA devices and the weights over MODEL.")
    shard_weights: bool | None = setting(None, "Split the weights over DATA too. Default: only if they need it to fit.")

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = (self.mesh or "1,1").split(",")
        if len(sizes) != 2 or not all(size.strip().isdecimal() and int(size) > 0 for size in sizes):
            raise UserError(f"--mesh must be two whole numbers, DATA,MODEL, such as 2,4; not {self.mesh!r}.")
        if math.prod(map(int, sizes)) > _MOST_DEVICES:
            raise UserError(f"--mesh must have at most {_MOST_DEVICES:,} devices, not {self.mesh}.")

    @property
    def shape(self) -> tuple[int, int] | None:
        if not self.mesh:
            return None
        data, model = self.mesh.split(",")
        return int(data), int(model)


class DecodeConfig(Settings):
    """How translations are searched for."""

    decoding: str | None = setting(
        None,
        "greedy, sample, beam or mbr. Default: beam for a translation run, else greedy.",
        choices=("greedy", "sample", "beam", "mbr"),
    )
    beam_size: int = setting(4, "Hypotheses kept by beam search.", at_least=1, at_most=_MOST_ROWS)
    length_penalty: float = setting(
        1.0, "Beam search ranks by log-probability / length ** this.", at_least=0, at_most=100
    )
    temperature: float | None = setting(None, "For sample and mbr. Default: 1 for sample, 0.6 for mbr.", above=0)
    top_k: int = setting(64, "sample and mbr draw from this many likeliest tokens.", at_least=1)
    top_p: float = setting(
        0.95, "Of those, they draw from the fewest that hold this share of their probability.", above=0, at_most=1
    )
    mbr_samples: int = setting(8, "Candidates that mbr compares by chrF.", at_least=1, at_most=_MOST_ROWS)
    repetition_penalty: float = setting(
        1.0, "Above 1, makes tokens that are in the prompt or the output less likely, as in transformers.", above=0
    )
    no_repeat_ngram_size: int = setting(
        0, "No run of this many tokens is repeated from the prompt or the output; 0 for no limit.", at_least=0
    )
    max_new_tokens: int | None = setting(
        None, "The longest output. Default: 3 x the source + 32 for translation.", at_least=1
    )
    decode_batch_size: int = setting(256, "The most rows decoded at once.", at_least=1)
    decode_int8: bool = setting(False, "On a CPU, multiply in int8. That is faster, and words some lines differently.")
    seed: int = setting(0, "Fixes sampling.", at_least=0)


class BaselineConfig(Settings):
    """What a tuned model is compared with."""

    baseline: str = setting("base", "base for the run's own base model, none, or another run or model.")
    shots: int = setting(5, "Training pairs shown in an untuned model's prompt.", at_least=0)


class OutputConfig(Settings):
    """Where results go."""

    output_dir: str = setting("", "The folder to write: a path or gs://. Default: named after the model and the data.")
    overwrite: bool = setting(False, _OVERWRITE)


class InspectConfig(Settings):
    """What `inspect` shows."""

    jsonl: bool = setting(False, "Print every pair as read, a JSON object a line, and nothing else.")
    alignment: bool = setting(False, "Look for pairs whose sides do not mean the same, with a sentence encoder.")
    alignment_model: str = setting(
        "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "That encoder, or a folder with its files."
    )


class PlanConfig(Settings):
    """The machine to plan for."""

    device: str | None = setting(
        None,
        "The kind of device: t4, l4, a100, h100, tpu or cpu. For a GPU, plan uses XLA's GPU compiler, with no card.",
        choices=("t4", "l4", "a100", "h100", "tpu", "cpu"),
    )
    devices: int | None = setting(
        None,
        "How many devices it has. Default: --mesh's, one with --device, or this machine's.",
        at_least=1,
        at_most=_MOST_DEVICES,
    )
    device_memory: float | None = setting(
        None,
        "GiB on each device, taken as a GPU's unless --device says otherwise. Default: that of --device.",
        above=0,
        at_most=2**20,
    )


class TextConfig(Settings):
    """What to translate."""

    input: str = setting("", "A file of lines, a document, a folder or a glob. Default: standard input.")
    input_format: str | None = setting(
        None, f"{', '.join(file_formats.BY_FLAG)}. Default: by the file's name.", choices=tuple(file_formats.BY_FLAG)
    )
    output: str = setting("", "The file to write, or the folder for a folder or a glob. Default: standard output.")
    encoding: str | None = setting(None, "Of an input with no byte-order mark. Default: as declared, or UTF-8.")
    overwrite: bool = setting(False, _OVERWRITE)
    strict: bool = setting(False, "Exit with status 1 if any translation has a problem. The output is still written.")
    review: str = setting("", "A .jsonl, .csv or .html file to list the model's translations in, the doubtful first.")


class SyncConfig(Settings):
    """How translations are kept up to date. In --output and --model, {lang} stands for each of --target_lang."""

    check: bool = setting(False, "Write nothing; list what is missing, out of date or has wrong codes, and exit 1.")
    lock: str = setting("gemma-keras.lock", "The file that records whose each translation is. Commit it.")


class ServeConfig(Settings):
    """Where the server listens, who may use it, and how much it takes on."""

    host: str = setting("127.0.0.1", "The address to listen on. Any but this machine's own needs --api_key.")
    port: int = setting(5000, "0 takes a free one.", at_least=0, at_most=65535)
    api_key: str | None = setting(None, "The key that callers must send. Default: $GEMMA_KERAS_API_KEY, or none.")
    allow_no_key: bool = setting(False, "Listen beyond this machine with no key, so that anyone there can use it.")
    max_request_bytes: int = setting(5_000_000, "A larger request is answered with 413.", at_least=1)
    max_queue: int = setting(10_000, "The most lines or segments that wait; past it, 429.", at_least=1)
    suggestions: str | None = setting(None, "A .jsonl file to keep people's corrections in. It turns on /suggest.")


class ExportConfig(Settings):
    """What to export to."""

    format: str | None = setting(None, "keras, hf, peft or gguf.", choices=("keras", "hf", "peft", "gguf"))
    output: str = setting("", "A folder, a .gguf file, hf://USER/NAME or kaggle://OWNER/MODEL/FRAMEWORK/VARIATION.")
    public: bool = setting(False, "Make a new repository public, and allow an upload to a public one.")
    precision: str | None = setting(None, "float32 (the default) or bfloat16; for gguf, f16 (the default) or q8_0.")
    overwrite: bool = setting(False, _OVERWRITE)

    def __post_init__(self) -> None:
        super().__post_init__()
        choices = ("f16", "q8_0") if self.format == "gguf" else ("float32", "bfloat16")
        if self.precision not in (None, *choices):
            raise UserError(f"--precision must be one of {', '.join(choices)}; not {self.precision!r}.")


class WandbConfig(Settings):
    """Where runs and artifacts go in Weights & Biases."""

    wandb_mode: str | None = setting(
        None,
        "online, offline or disabled. Default: online if a key is set up.",
        choices=("online", "offline", "disabled"),
    )
    wandb_project: str | None = setting(None, "Default: $WANDB_PROJECT, or gemma.")
    wandb_entity: str | None = setting(None, "The team or user. Default: the key's own.")
    artifact_name: str | None = setting(None, "NAME in NAME_en_fr_train, _valid and _model. Default: the data's.")
    upload_memory: bool = setting(False, "Put the run's memory and glossary into its artifacts too.")

    @property
    def asks_for_uploads(self) -> bool:
        """Whether any W&B flag was given. A saved key alone sends metrics, and no text."""
        return self != WandbConfig()


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainSettings:
    """Everything that `train` takes, as the flags gave it."""

    model: ModelConfig
    data: DataConfig
    prompt: PromptConfig
    tuning: TuningConfig
    training: TrainConfig
    monitor: MonitorConfig
    devices: DeviceConfig
    wandb: WandbConfig
    output: OutputConfig

    def groups(self) -> list[Any]:
        return [getattr(self, field.name) for field in dataclasses.fields(self)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluateSettings:
    """Everything that `evaluate` takes."""

    model: ModelConfig
    baseline: BaselineConfig
    data: DataConfig
    prompt: PromptConfig
    decoding: DecodeConfig
    devices: DeviceConfig
    wandb: WandbConfig
    output: OutputConfig
