"""`inspect`: what the data holds, before any training. Without a model it needs no TensorFlow or JAX."""

import dataclasses
import itertools
import sys
from typing import TYPE_CHECKING

from gemma_keras.config import DataConfig, InspectConfig, ModelConfig, PromptConfig, WandbConfig
from gemma_keras.corpus.context import printable
from gemma_keras.corpus.inspection import describe
from gemma_keras.corpus.lines import json_line
from gemma_keras.corpus.reading import read_pairs
from gemma_keras.services import artifacts

if TYPE_CHECKING:
    pass

_PAIRS_MEASURED = 20_000


def inspect(
    data: DataConfig, config: InspectConfig, model: ModelConfig, prompt: PromptConfig, wandb: WandbConfig
) -> None:
    with artifacts.start_if_needed(wandb, "inspect", data, model) as tracker:
        data, model = artifacts.fetch(data, tracker), artifacts.fetch(model, tracker)
    stored = None
    if model.model and not config.jsonl:
        from gemma_keras.commands.preprocess import open_unless_tiny

        stored = open_unless_tiny(model)
        data = stored.with_own_languages(data, prompt) if stored else data
    if config.jsonl:
        sys.stdout.writelines(json_line({"source": pair.source, "target": pair.target}) for pair in read_pairs(data))
        return
    print(describe(data), flush=True)
    if model.model:
        print(_tokens(data, model, stored, prompt))


def _tokens(data: DataConfig, model: ModelConfig, stored: "StoredModel | None", prompt: PromptConfig) -> str:
    from gemma_keras.commands.preprocess import encoder_for
    from gemma_keras.data.lengths import LengthFilter
    from gemma_keras.data.preprocessor import DEFAULT_LENGTH
    from gemma_keras.data.tokens import tokenise

    usable = (pair for pair in read_pairs(data) if pair.source and pair.target)
    pairs = list(itertools.islice(usable, _PAIRS_MEASURED))
    if not pairs:
        return "\nNo pair has two sides to tokenise."
    prompt = dataclasses.replace(prompt, source_lang=data.source_lang, target_lang=data.target_lang)
    encoder = encoder_for(stored, lambda: pairs, prompt)
    lengths, batches = LengthFilter(prompt.max_seq_len or DEFAULT_LENGTH), list(tokenise(pairs, encoder))
    for batch in batches:
        lengths.apply(*batch)
    first = batches[0][1]
    lines = [
        "",
        f"The first pair in the tokens of {printable(model.model)} (mask 1: trained on)",
        "       id  mask  token",
    ]
    for token, mask in zip(first.ids[: first.offsets[1]].tolist(), first.mask.tolist(), strict=False):
        lines.append(f"  {token:>7}  {mask:>4}  {printable(encoder.vocabulary.tokenizer.id_to_token(token))}")
    lines.append(
        f"Of the first {len(pairs):,} pairs, {lengths.too_long:,} are longer than {lengths.max_seq_len} tokens. "
        f"--max_seq_len={lengths.length_for_99_percent} keeps 99%."
    )
    return "\n".join(lines)
