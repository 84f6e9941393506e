"""Whatever `--data` names, as tokens in memory: a prepared set, a set made by hand, or text prepared on the spot."""

import dataclasses
import itertools
import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from gemma_keras import storage
from gemma_keras.config import DEFAULT_LENGTH, DataConfig, PromptConfig
from gemma_keras.corpus.pairs import Pair
from gemma_keras.corpus.split import examine_corpus, load_corpus
from gemma_keras.data import preparation, prepared, pretokenized
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.lengths import LengthFilter
from gemma_keras.data.resources import Resources
from gemma_keras.data.sample import TrainingSample, source_hashes
from gemma_keras.data.template import Template
from gemma_keras.data.text_model import TextModel
from gemma_keras.data.tokens import Tokens, direction_indices, tokenise
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.errors import UserError
from gemma_keras.storage import disk
from gemma_keras.text.languages import choose_directions, only_direction

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingData:
    """`validation` and `validation_pairs` are the same pairs, in a seeded random order, so any start is a sample.

    The directions take turns in that order. `suspect` counts the pairs that `--clean` would have dropped.
    """

    tokenizer: bytes
    template: Template
    max_seq_len: int
    train: Tokens
    sample: TrainingSample
    validation: Tokens | None
    validation_pairs: list[Pair]
    resources: Resources = dataclasses.field(default_factory=Resources)
    dropped: bytes = b""
    with_inline_codes: int = 0
    suspect: int = 0


def load(data: DataConfig, prompt: PromptConfig, model: TextModel) -> TrainingData:
    if train := _token_set(data.data, prepared.TRAIN):
        return _from_sets(train, data, prompt, model)
    with (
        disk.writing_temporary_files(),
        load_corpus(data, *model.directions(prompt)) as corpus,
        tempfile.TemporaryDirectory() as scratch,
    ):
        logger.info("%s", corpus.summary())
        preparation.write_sets(corpus, model, data, prompt, Path(scratch))
        whole = DataConfig(data=scratch, seed=data.seed)
        result = _from_sets(Path(scratch, prepared.TRAIN), whole, PromptConfig(glossary=prompt.glossary), model)
        dropped = Path(scratch, prepared.DROPPED).read_bytes()
        return dataclasses.replace(result, dropped=dropped, with_inline_codes=corpus.reading.segments_with_codes)


def _token_set(location: str, part: str) -> Path | None:
    """The folder of a tokenised set: `location` itself, or its `part`."""
    if not location or location.startswith("hf://") or ("," in location and not storage.exists(location)):
        return None
    aliases = {prepared.TRAIN: ("train",), prepared.VALIDATION: ("validation", "valid")}[part]
    for candidate in (location, *(storage.join(location, name) for name in (part, *aliases))):
        if storage.exists(storage.join(candidate, "state.json")) and prepared.holds_tokens(
            folder := storage.local_copy(candidate)
        ):
            return folder
    return None


def _from_sets(train: Path, data: DataConfig, prompt: PromptConfig, model: TextModel) -> TrainingData:
    manifest = prepared.read_manifest(train)
    encoder = _encoder(train, manifest, prompt, model)
    if data.clean and not (manifest and manifest.corpus["clean"]):
        raise UserError(f"{data.data} is already tokenised, so --clean cannot apply. Preprocess it with --clean.")
    if data.weights and data.data_weights != (manifest and manifest.corpus.get("data_weights")):
        raise UserError(f"{data.data} is already tokenised, so --data_weights cannot apply. Preprocess with them.")
    max_seq_len = prompt.max_seq_len or (manifest.max_seq_len if manifest else DEFAULT_LENGTH)
    if manifest and max_seq_len > manifest.max_seq_len and manifest.counts["too_long"]:
        logger.warning(
            "%s holds no pairs over %d tokens. Preprocess again to keep longer ones.", data.data, manifest.max_seq_len
        )

    resources = _resources(train, data, prompt, encoder)
    validation = _validation(train, manifest, data, encoder, resources.renderer(encoder, max_seq_len))
    held_out = list(_that_fit(validation, max_seq_len, "validation"))
    pairs = [pair for batch, _ in held_out for pair in batch]
    order = _taking_turns(np.random.default_rng(data.seed).permutation(len(pairs)), pairs, encoder.template)
    # With several directions, one pair's target may be another's source.
    held_out_sources = source_hashes(
        [pair.source for pair in pairs] + [pair.target for pair in pairs if encoder.template.other_directions]
    )

    sample, parts, leaks = TrainingSample(), [], 0
    for batch, tokens in _that_fit(
        _first(_batches(train, encoder), data.max_pairs, encoder.template), max_seq_len, "training"
    ):
        clean = ~np.isin(source_hashes(pair.source for pair in batch), held_out_sources)
        leaks += len(batch) - clean.sum()
        sample.add(list(itertools.compress(batch, clean)))
        parts.append(tokens.select(np.flatnonzero(clean)))
    if leaks and encoder.template.matches:
        raise UserError(
            f"{leaks:,} validation sources are in {data.data}, whose prompts show its pairs as matches. "
            "Preprocess it again with this --validation_data."
        )
    if leaks:
        logger.warning("Left out %s training pairs whose source is also in the validation data.", f"{leaks:,}")
    if not sample.candidates:
        raise UserError("Every training source is also in the validation data. Validate on other pairs.")
    return TrainingData(
        tokenizer=encoder.vocabulary.proto,
        template=encoder.template,
        max_seq_len=max_seq_len,
        train=Tokens.join(parts),
        sample=sample,
        validation=Tokens.join([tokens for _, tokens in held_out]).select(order) if pairs else None,
        validation_pairs=[pairs[index] for index in order],
        resources=resources,
        suspect=manifest.corpus["counts"].get("suspect", 0) if manifest else 0,
    )


def _taking_turns(order: np.ndarray, pairs: list[Pair], template: Template) -> np.ndarray:
    directions, turns = direction_indices(pairs, template)[order], np.empty(len(order))
    for index in range(len(template.directions)):
        turns[directions == index] = np.arange(np.count_nonzero(directions == index))
    return order[np.argsort(turns, kind="stable")]


def _resources(train: Path, data: DataConfig, prompt: PromptConfig, encoder: Encoder) -> Resources:
    """The training pairs as the memory, if the prompts hold matches, and the glossary."""
    template = encoder.template
    if prompt.glossary and not template.terms:
        logger.warning("%s has no terms in its prompts. To teach them, preprocess it with --glossary.", data.data)
    memory = (pair for pairs, _ in _batches(train, encoder) for pair in pairs) if template.matches else None
    return Resources().extended(*template.directions, memory=memory, glossary=prompt.glossary)


def _encoder(folder: Path, manifest: prepared.Manifest | None, prompt: PromptConfig, model: TextModel) -> Encoder:
    if model.vocabulary:
        vocabulary = model.vocabulary
    elif (folder / prepared.TOKENIZER).exists():
        vocabulary = Vocabulary((folder / prepared.TOKENIZER).read_bytes())
    else:
        raise UserError(
            f"{folder} was prepared with another tokenizer than {model.location}'s. "
            f"Give {model.location} the text, or use that model."
        )
    if manifest is None:
        if prompt.matches:
            raise UserError(f"{folder} is already tokenised, so --matches cannot apply. Train on its text.")
        prompt = dataclasses.replace(prompt, glossary=None)
        only_direction(choose_directions(prompt))
        return Encoder(vocabulary, Template.choose(prompt, vocabulary, chat=False))
    template = Template(**manifest.template)
    template.check(prompt, str(folder))
    if model.chat and template.style == "plain" and prompt.template is None and manifest.model != model.location:
        logger.warning(
            "%s has the plain template, and this model expects chat. Preprocess with it to use that.", folder
        )
    return Encoder(vocabulary, template)


def _batches(folder: Path, encoder: Encoder) -> Iterator[prepared.Batch]:
    manifest = prepared.read_manifest(folder)
    if manifest is None:
        return pretokenized.read_batches(folder, encoder)
    if manifest.tokenizer_sha256 != encoder.vocabulary.sha256:
        raise UserError(
            f"{folder} was prepared with another tokenizer, that of {manifest.model}. "
            "Use that model, or run preprocess again with this one."
        )
    if Template(**manifest.template) != encoder.template:
        raise UserError(f"{folder} was prepared with another template than the training set. Prepare both together.")
    return prepared.read_batches(folder, manifest)


def _validation(
    train: Path, manifest: prepared.Manifest | None, data: DataConfig, encoder: Encoder, render: Callable[[Pair], str]
) -> Iterator[prepared.Batch]:
    if data.validation_data:
        if folder := _token_set(data.validation_data, prepared.VALIDATION):
            yield from _batches(folder, encoder)
            return
        text = dataclasses.replace(data, data=data.validation_data, validation_data="", max_pairs=None)
        text = dataclasses.replace(text, validation_fraction=0, data_weights=None)
        with examine_corpus(text, *encoder.template.directions) as corpus:
            if not corpus.train_count:
                raise UserError(f"No pair of {text.data} is left to validate on.\n{corpus.summary()}")
            yield from tokenise(corpus.train(), encoder, render)
    elif data.validation_fraction and (folder := _token_set(data.data, prepared.VALIDATION)) and folder != train:
        own = prepared.read_manifest(folder)
        if manifest and own and own.preparation != manifest.preparation:
            raise UserError(f"The two sets in {data.data} are from different preparations. Run preprocess again.")
        yield from _batches(folder, encoder)


def _first(batches: Iterable[prepared.Batch], count: int | None, template: Template) -> Iterator[prepared.Batch]:
    """The first `count` pairs of each direction."""
    if count is None:
        yield from batches
        return
    missing = [count] * len(template.directions)
    for pairs, tokens in batches:
        own = [np.flatnonzero(tokens.directions == index)[:most] for index, most in enumerate(missing)]
        missing = [most - len(found) for most, found in zip(missing, own, strict=True)]
        chosen = np.sort(np.concatenate(own))
        yield [pairs[index] for index in chosen], tokens.select(chosen)
        if not any(missing):
            return


def _that_fit(batches: Iterable[prepared.Batch], max_seq_len: int, what: str) -> Iterator[prepared.Batch]:
    lengths = LengthFilter(max_seq_len)
    for batch in batches:
        yield lengths.apply(*batch)[:2]
    lengths.report(what, needed=what == "training")
