"""`inspect`: what the data holds, before any training. Without a model it needs no TensorFlow or JAX."""

import itertools
import sys

from gemma_keras.config import DEFAULT_LENGTH, DataConfig, InspectConfig, ModelConfig, PromptConfig, WandbConfig
from gemma_keras.corpus.context import printable
from gemma_keras.corpus.inspection import describe
from gemma_keras.corpus.pairs import json_line
from gemma_keras.corpus.reading import read_pairs
from gemma_keras.services import artifacts
from gemma_keras.text.languages import Direction

_PAIRS_MEASURED = 20_000


def inspect(
    data: DataConfig, config: InspectConfig, model: ModelConfig, prompt: PromptConfig, wandb: WandbConfig
) -> None:
    with artifacts.start_if_needed(wandb, "inspect", data, model) as tracker:
        data, model = artifacts.fetch(data, tracker), artifacts.fetch(model, tracker)
    if config.jsonl:
        pairs = read_pairs(data, Direction().overridden(prompt))
        sys.stdout.writelines(json_line({"source": pair.source, "target": pair.target}) for pair in pairs)
    elif model.model:
        _inspect_with_model(data, model, prompt)
    else:
        print(describe(data, Direction().overridden(prompt)))


def _inspect_with_model(data: DataConfig, model: ModelConfig, prompt: PromptConfig) -> None:
    from gemma_keras.data.lengths import LengthFilter
    from gemma_keras.data.preparation import encoder_for
    from gemma_keras.data.tokens import tokenise
    from gemma_keras.formats import loading

    opened = loading.open_for_training(model)
    print(describe(data, opened.direction(prompt)), end="\n\n", flush=True)
    usable = (pair for pair in read_pairs(data, opened.direction(prompt)) if pair.source and pair.target)
    if not (pairs := list(itertools.islice(usable, _PAIRS_MEASURED))):
        print("No pair has two sides to tokenise.")
        return
    encoder = encoder_for(opened, lambda: pairs, prompt)
    lengths, batches = LengthFilter(prompt.max_seq_len or DEFAULT_LENGTH), list(tokenise(pairs, encoder))
    for batch in batches:
        lengths.apply(*batch)
    first = batches[0][1]
    print(f"The first pair in the tokens of {printable(model.model)} (mask 1: trained on)")
    print("       id  mask  token")
    for token, mask in zip(first.ids[: first.offsets[1]].tolist(), first.mask.tolist(), strict=False):
        print(f"  {token:>7}  {mask:>4}  {printable(encoder.vocabulary.tokenizer.id_to_token(token))}")
    print(
        f"Of the first {len(pairs):,} pairs, {lengths.too_long:,} are longer than {lengths.max_seq_len} tokens. "
        f"--max_seq_len={lengths.length_for_99_percent} keeps 99%."
    )
