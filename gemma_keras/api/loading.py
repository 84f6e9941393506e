"""The entry points for Python programs."""

import dataclasses
import logging
import os
import tempfile
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gemma_keras.api.inputs import Pairs, as_pairs
from gemma_keras.config import DataConfig, ModelConfig, PromptConfig, TuningConfig
from gemma_keras.corpus import reading
from gemma_keras.corpus.pairs import Pair, json_line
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
    `clean` and `seed`.
    """
    names = data if isinstance(data, list | tuple) else [data]
    is_files = all(isinstance(each, str | os.PathLike) for each in names)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".jsonl") as file:
        config, directions = _reading(data if is_files else file.name, options)
        if config.data == file.name:
            file.writelines(json_line(pair._asdict()) for pair in as_pairs(data))  # type: ignore[arg-type]
            file.flush()
        with load_corpus(config, *directions) as corpus:
            logger.info("%s", corpus.summary())
            return list(corpus.train()), list(corpus.validation())


def _reading(data: Any, options: dict[str, Any]) -> tuple[DataConfig, tuple[Direction, ...]]:
    flags = {name: _as_flag(value) for name, value in options.items()}
    for name in ("source_column", "target_column"):
        if type(flags.get(name)) is int:
            flags[name] = str(flags[name])
    if flags.get("data_weights"):
        raise UserError("From Python, repeat the pairs that are to be seen more often.")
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
    from gemma_keras.data.encoder import Encoder
    from gemma_keras.data.learnt_vocabulary import learn_vocabulary
    from gemma_keras.data.template import Template
    from gemma_keras.data.tokens import Tokens, tokenise
    from gemma_keras.formats import loading
    from gemma_keras.model import trimming
    from gemma_keras.model.network import Network

    config = ModelConfig(model=os.fspath(model), base_model=_as_flag(base_model), dtype=dtype)
    prompt = PromptConfig(
        source_lang=source_lang,
        target_lang=_as_flag(target_lang),
        directions=_as_flag(directions),
        prefix=prefix,
        suffix=suffix,
        template=template,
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
    if tuning == TuningConfig(remat=remat) and (run := loading.find_run(config.model)):
        own = Template(**run.record().template)
        if not set(choose_directions(prompt, own.directions)) <= set(own.directions):
            own.check(prompt, run.location)  # To train in other directions, pass LoRA settings.
        translator = Translator._of_run(loading.load(config, prompt, frozen=False, remat=remat), run)
    else:
        opened = loading.open_for_training(config)
        pairs = as_pairs(() if vocabulary_from is None else vocabulary_from)
        if (trim_vocabulary or not opened.vocabulary) and not pairs:
            raise UserError(f"{config.model} is to get its vocabulary from your text. Pass vocabulary_from=pairs.")
        stored = loading.complete(opened, (opened.vocabulary or learn_vocabulary(pairs, prompt)).proto, seed)
        chosen = stored.template_for(prompt)
        chosen = dataclasses.replace(chosen, terms=chosen.terms or bool(glossary))
        if trim_vocabulary:
            ids = Tokens.join([tokens for _, tokens in tokenise(pairs, Encoder(stored.vocabulary, chosen))]).ids
            stored = trimming.trim(stored, trimming.choose_ids(stored.vocabulary, ids, stored.read("embedding")))
        network = Network(stored, chosen, dtype=dtype, lora=stored.choose_lora(tuning), quantize=quantize, remat=remat)
        network.load(seed)
        translator = Translator(network)
    state = translator._state
    state.resources = state.resources.extended(*translator.network.template.directions, glossary=glossary)
    return translator
