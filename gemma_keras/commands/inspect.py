"""`inspect`: what the data holds, before any training. Without a model it needs no TensorFlow or JAX."""

import collections
import itertools
import sys
from collections.abc import Sequence
from typing import Any

from gemma_keras.config import DEFAULT_LENGTH, DataConfig, InspectConfig, ModelConfig, PromptConfig, WandbConfig
from gemma_keras.corpus.context import printable
from gemma_keras.corpus.inspection import describe, example
from gemma_keras.corpus.pairs import Pair, json_line
from gemma_keras.corpus.reading import read_pairs
from gemma_keras.errors import UserError
from gemma_keras.services import artifacts
from gemma_keras.text.languages import Direction, choose_directions

_PAIRS_MEASURED = 20_000
_SUSPECTS_SHOWN, _MOST_SUSPECTS = 30, 0.7


def inspect(
    data: DataConfig, config: InspectConfig, model: ModelConfig, prompt: PromptConfig, wandb: WandbConfig
) -> None:
    with artifacts.start_if_needed(wandb, "inspect", data, model) as tracker:
        data, model = artifacts.fetch(data, tracker), artifacts.fetch(model, tracker)
    if config.alignment:
        _show_misaligned(data, config, choose_directions(prompt))
    elif config.jsonl:
        directions = choose_directions(prompt)
        sys.stdout.writelines(json_line(_fields(pair, directions)) for pair in read_pairs(data, *directions))
    elif model.model:
        _inspect_with_model(data, model, prompt)
    else:
        print(describe(data, *choose_directions(prompt)))


def _fields(pair: Pair, directions: Sequence[Direction]) -> dict[str, Any]:
    texts = {"source": pair.source, "target": pair.target}
    return texts | pair.direction._asdict() if len(directions) > 1 else texts


def _show_misaligned(data: DataConfig, config: InspectConfig, directions: Sequence[Direction]) -> None:
    """The pairs whose sides mean the least alike come first."""
    from gemma_keras.evaluation import alignment
    from gemma_keras.model import sentence_encoder

    pairs = [pair for pair in read_pairs(data, *directions) if pair.source and pair.target and not pair.whole_prompt]
    if not pairs:
        raise UserError(f"--alignment is for translations, and {data.data} holds none.")
    vectors = sentence_encoder.embed(
        config.alignment_model, [text for pair in pairs for text in (pair.source, pair.target)]
    )
    values, threshold = alignment.similarities(vectors[::2], vectors[1::2])
    ranked = sorted(zip(values.tolist(), pairs, strict=True))
    if config.jsonl:
        for value, pair in ranked:
            found = {"similarity": round(value, 3), "misaligned": value < threshold, "origin": pair.origin}
            sys.stdout.write(json_line(_fields(pair, directions) | found))
        return
    suspects = [(value, pair) for value, pair in ranked if value < threshold]
    print(f"{len(suspects):,} of {len(pairs):,} pairs look misaligned (similarity under {threshold:.2f}).")
    for value, pair in suspects[:_SUSPECTS_SHOWN]:
        print(f"  similarity {value:.2f}", *example(pair, "    "), sep="\n")
    if len(suspects) > _SUSPECTS_SHOWN:
        print(f"These are the worst {_SUSPECTS_SHOWN}. With --jsonl, every pair is listed with its similarity.")
    if len(suspects) > _MOST_SUSPECTS * len(pairs):
        print("That is most of them. The files are out of step, or the encoder does not know these languages.")


def _inspect_with_model(data: DataConfig, model: ModelConfig, prompt: PromptConfig) -> None:
    from gemma_keras.data.lengths import LengthFilter
    from gemma_keras.data.preparation import encoder_for
    from gemma_keras.data.tokens import Tokens, tokenise
    from gemma_keras.formats import loading

    opened = loading.open_for_training(model)
    print(describe(data, *opened.directions(prompt)), end="\n\n", flush=True)
    usable = (pair for pair in read_pairs(data, *opened.directions(prompt)) if pair.source and pair.target)
    pairs = list(itertools.islice(usable, _PAIRS_MEASURED))
    if not pairs:
        print("No pair has two sides to tokenise.")
        return
    encoder = encoder_for(opened, lambda: pairs, prompt)
    tokens = Tokens.join([batch for _, batch in tokenise(pairs, encoder)])
    lengths = LengthFilter(prompt.max_seq_len or DEFAULT_LENGTH, lengths=collections.Counter(tokens.lengths.tolist()))
    print(f"The first pair in the tokens of {printable(model.model)} (mask 1: trained on)")
    pieces = encoder.vocabulary.pieces()
    print("       id  mask  token")
    for token, mask in zip(tokens.ids[: tokens.offsets[1]].tolist(), tokens.mask.tolist(), strict=False):
        print(f"  {token:>7}  {mask:>4}  {printable(pieces[token])}")
    print(
        f"Of the first {len(pairs):,} pairs, {lengths.too_long:,} are longer than {lengths.max_seq_len} tokens. "
        f"--max_seq_len={lengths.length_for_99_percent} keeps 99%."
    )
