"""The entry points for Python programs."""

import dataclasses
import logging
import os
import sys
import tempfile
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gemma_keras import cuda
from gemma_keras.api.inputs import Pairs, as_pairs, stripped
from gemma_keras.config import DataConfig, ModelConfig, PromptConfig, TuningConfig
from gemma_keras.corpus import reading
from gemma_keras.corpus.pairs import Pair, json_line
from gemma_keras.corpus.plausibility import look_translated, refuse_if_implausible
from gemma_keras.corpus.sampling import sample_of
from gemma_keras.corpus.split import load_corpus
from gemma_keras.errors import UserError
from gemma_keras.text.languages import Direction, choose_directions

if TYPE_CHECKING:
    from gemma_keras.api.translator import Translator
    from gemma_keras.data.resources import Entries

logger = logging.getLogger(__name__)

_Path = str | os.PathLike[str]


def _as_flag(value: Any) -> Any:
    """A path or a list, as its flag would spell it."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


def read_pairs(data: _Path | Sequence[_Path], **options: Any) -> list[Pair]:
    """The pairs of anything that `--data` takes but `wandb://`, as read: neither cleaned nor split.

    `options` are the reading flags: `source_lang`, `target_lang`, `directions`, `source_column`, `target_column`,
    `encoding`, `inline_codes`, `max_pairs`, and `seed` for `demo`.
    """
    config, directions = _reading(data, options)
    return list(reading.read_pairs(config, *directions))


def split_pairs(data: _Path | Sequence[_Path] | Pairs, **options: Any) -> tuple[list[Pair], list[Pair]]:
    """Training and validation pairs, checked, cleaned and split as `train` does it.

    `data` is as for `read_pairs`, or pairs. `options` are its own, and `validation_fraction`, `validation_data`,
    `clean`, `force` and `seed`.
    """
    names = data if isinstance(data, list | tuple) else [data]
    is_files = all(isinstance(each, str | os.PathLike) for each in names)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".jsonl") as file:
        config, directions = _reading(data if is_files else file.name, options)
        if config.data == file.name:
            file.writelines(json_line(stripped(pair)._asdict()) for pair in as_pairs(data))  # type: ignore[arg-type]
            file.flush()
        with load_corpus(config, *directions) as corpus:
            logger.info("%s", corpus.summary())
            train, validation = list(corpus.train()), list(corpus.validation())
    if not config.force:
        # The prompt is not known yet, so pairs in one language may be meant for another task.
        sample = sample_of(train)
        refuse_if_implausible(sample, "The data", translates=look_translated(sample))
    return train, validation


def _reading(data: Any, options: dict[str, Any]) -> tuple[DataConfig, tuple[Direction, ...]]:
    flags = {name: _as_flag(value) for name, value in options.items()}
    for name in ("source_column", "target_column"):
        if type(flags.get(name)) is int:
            flags[name] = str(flags[name])
    if flags.get("data_weights"):
        raise UserError("From Python, repeat the pairs that are to be seen more often.")
    known = {field.name for field in dataclasses.fields(DataConfig)} | {*Direction._fields, "directions"}
    if unknown := sorted(flags.keys() - known):
        raise UserError(f"There is no option {unknown[0]}. The options are {', '.join(sorted(known - {'data'}))}.")
    prompt = PromptConfig(**{name: flags.pop(name, None) for name in (*Direction._fields, "directions")})
    return DataConfig(data=_as_flag(data), **flags), choose_directions(prompt)


def load(
    model: _Path,
    *,
    source_lang: str | None = None,
    target_lang: str | Sequence[str] | None = None,
    directions: str | Sequence[str] | None = None,
    prefix: str | None = None,
    suffix: str | None = None,
    template: str | None = None,
    task: str | None = None,
    matches: int | None = None,
    glossary: "Entries" = None,
    lora_rank: int | None = None,
    lora_alpha: float | None = None,
    lora_targets: str | Sequence[str] = "all",
    quantize: str | None = None,
    remat: bool = False,
    dtype: str | None = None,
    base_model: _Path | None = None,
    seed: int = 0,
    trim_vocabulary: bool = False,
    vocabulary_from: Pairs | None = None,
) -> "Translator":
    """A model to train and translate with, on the current `keras.distribution`. Arguments are the flags' namesakes.

    A run folder comes back as it was trained, unless LoRA settings are given: then they start anew on top of it.
    `glossary` is a file's name, a dict or pairs: `dataset` teaches its terms, and `translate` obeys them.
    `tiny` trains its vocabulary on the pairs in `vocabulary_from`, and `trim_vocabulary` keeps what they need.
    """
    from gemma_keras.api.translator import Translator
    from gemma_keras.formats import loading, run_folder

    config = ModelConfig(model=os.fspath(model), base_model=_as_flag(base_model), dtype=dtype)
    prompt = PromptConfig(
        source_lang=source_lang,
        target_lang=_as_flag(target_lang),
        directions=_as_flag(directions),
        prefix=prefix,
        suffix=suffix,
        template=template,
        task=task,
        matches=matches,
    )
    tuning = TuningConfig(
        lora_rank=lora_rank,
        lora_alpha=lora_alpha,
        lora_targets=_as_flag(lora_targets),
        quantize=quantize,
        remat=remat,
        trim_vocabulary=trim_vocabulary,
    )
    seed = DataConfig(seed=seed).seed
    run = loading.find_run(config.model)
    if not run or tuning != TuningConfig(remat=remat):
        return _to_train(
            config, prompt, tuning, glossary, as_pairs(() if vocabulary_from is None else vocabulary_from), seed
        )
    own = run_folder.template_of(run.record())
    if not set(choose_directions(prompt, own.directions)) <= set(own.directions):
        own.check(prompt, run.location)  # To train in other directions, pass LoRA settings.
    loaded = loading.load(config, prompt, frozen=False, remat=remat)
    resources = loaded.resources.extended(*own.directions, glossary=glossary)
    return Translator._of_run(dataclasses.replace(loaded, resources=resources), run)


def _to_train(
    config: ModelConfig, prompt: PromptConfig, tuning: TuningConfig, glossary: "Entries", pairs: list[Pair], seed: int
) -> "Translator":
    """A model with new adapters, or none, made as `train` makes it from these pairs."""
    from gemma_keras.api.translator import Translator
    from gemma_keras.data.encoder import Encoder
    from gemma_keras.data.preparation import Preparation, encoder_for
    from gemma_keras.data.training_set import TrainingSet
    from gemma_keras.formats import loading
    from gemma_keras.model import precision
    from gemma_keras.model.kernels import for_backend
    from gemma_keras.model.sharding import Placement
    from gemma_keras.training import inputs

    cuda.check()
    opened = loading.open_for_training(config)
    if (tuning.trim_vocabulary or not opened.vocabulary) and not pairs:
        raise UserError(f"{config.model} is to get its vocabulary from your text. Pass vocabulary_from=pairs.")
    encoder = encoder_for(opened, lambda: pairs, prompt)
    template = encoder.template
    if glossary:
        template = dataclasses.replace(template, terms=True).with_task(prompt.task or "translation")
    resources = opened.resources(template.directions).extended(*template.directions, glossary=glossary)
    stored = loading.complete(opened, encoder.vocabulary.proto, seed)
    if tuning.trim_vocabulary:
        preparation = Preparation(
            train=lambda: pairs,
            validation=tuple,
            confirmed=tuple,
            encoder=Encoder(stored.vocabulary, template),
            resources=resources,
            max_seq_len=sys.maxsize,  # The rows' length is not known until `fit`, which also checks the pairs.
            seed=seed,
            force=True,
        )
        stored, _ = inputs.trimmed(stored, TrainingSet.from_pairs(preparation))
    placement = Placement.current()
    dtype = config.dtype or precision.for_training(for_backend(), stored, tuning, split=placement.size(placement.model))
    network = inputs.network_for(stored, template, tuning, dtype)
    network.load(seed)
    translator = Translator(network)
    translator._state.resources, translator._state.task_is_open = resources, not prompt.task
    return translator
