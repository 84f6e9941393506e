"""Data sets on the Hugging Face Hub: `hf://org/name`, with an optional `/CONFIG` and `:split`."""

import re
from collections.abc import Iterator

from gemma_keras.corpus.context import Reading, listing
from gemma_keras.corpus.formats.arrow import batch_pairs
from gemma_keras.corpus.pairs import Pair
from gemma_keras.errors import UserError
from gemma_keras.services import hub_datasets
from gemma_keras.text import languages
from gemma_keras.text.languages import Direction

Configs = list[tuple[hub_datasets.HubDataset, list[Direction]]]

_LOCATION = re.compile(r"hf://(?:datasets/)?([\w.-]+/[\w.-]+)(?:/([^/:]+))?/?(?::([\w.-]+))?")


def locate(location: str, reading: Reading) -> tuple[Configs, str | None]:
    """The configs to read, each with the directions that it feeds, and the split that was asked for, if any."""
    parts = _LOCATION.fullmatch(location)
    if parts is None:
        raise UserError(f"{location} is not of the form hf://ORG/NAME, hf://ORG/NAME/CONFIG or hf://ORG/NAME:SPLIT.")
    repo_id, config, split = parts.groups()
    configs = hub_datasets.config_names(repo_id)
    if config and config not in configs:
        raise UserError(f"hf://{repo_id} has no config {config}. It has: {listing(configs, 100)}.")
    chosen: dict[str, list[Direction]] = {}
    for direction in reading.directions:
        own = config or _config_for_languages(repo_id, configs, reading.toward(direction))
        chosen.setdefault(own, []).append(direction)
    return [(hub_datasets.HubDataset(repo_id, name), directions) for name, directions in chosen.items()], split


def read(configs: Configs, split: str, reading: Reading) -> Iterator[Pair]:
    for dataset, directions in configs:
        if split in dataset.splits:
            name, own = f"hf://{dataset.repo_id}/{dataset.config}:{split}", reading.toward(*directions)
            reading.note(name, "a hub data set")
            batches = dataset.batches(split, only_the_start=reading.config.max_pairs is not None)
            pairs = batch_pairs(name, batches, own)
            yield from own.capped(pairs) if len(configs) > 1 and split == "train" else pairs


def _config_for_languages(repo_id: str, configs: list[str], reading: Reading) -> str:
    scores = {config: _score(config, reading) for config in configs}
    best = [config for config in configs if scores[config] == max(scores.values()) > 0]
    if len(best) == 1:
        return best[0]
    if not best and (len(configs) == 1 or "default" in configs):
        return "default" if "default" in configs else configs[0]
    pair = f"{reading.source_lang} and {reading.target_lang}"
    problem = f"several configs for {pair}" if best else f"no config for {pair}. It has"
    raise UserError(
        f"hf://{repo_id} has {problem}: {listing(best or configs, 100)}. "
        f"Set --source_lang and --target_lang, or name one as hf://{repo_id}/CONFIG."
    )


def _score(config: str, reading: Reading) -> int:
    """How well a config such as `fr_en` or `iwslt2017-en-fr` fits the languages. The same direction wins a tie."""
    words = re.split(r"[-_.]|(?<=[a-z])2(?=[a-z])", config)
    best = 0
    for start in range(len(words)):
        for middle in range(start + 1, len(words)):
            first, second = "-".join(words[start:middle]), "-".join(words[middle:])
            forward = languages.fit(first, reading.source_lang) * languages.fit(second, reading.target_lang)
            backward = languages.fit(second, reading.source_lang) * languages.fit(first, reading.target_lang)
            best = max(best, 2 * backward, 2 * forward + 1 if forward else 0)
    return best
