"""Whatever `--data` names, as a `TrainingSet`: text, a prepared set, or a set made by hand."""

import dataclasses
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from gemma_keras import runs, storage
from gemma_keras.config import DEFAULT_LENGTH, DataConfig, PromptConfig
from gemma_keras.corpus.split import examine_corpus, load_corpus
from gemma_keras.data import prepared, pretokenized, stored_resources
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.lengths import LengthFilter
from gemma_keras.data.preparation import Preparation, check_pairs, starting_resources
from gemma_keras.data.resources import Resources
from gemma_keras.data.template import Template
from gemma_keras.data.text_model import TextModel
from gemma_keras.data.tokens import Batch, tokenise
from gemma_keras.data.training_set import TrainingSet
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.errors import UserError
from gemma_keras.storage import disk
from gemma_keras.text.languages import choose_directions, only_direction

logger = logging.getLogger(__name__)


def load(data: DataConfig, prompt: PromptConfig, model: TextModel) -> TrainingSet:
    if train := _token_set(data.data, prepared.TRAIN):
        return _from_sets(train, data, prompt, model)
    with disk.writing_temporary_files(), load_corpus(data, *model.directions(prompt)) as corpus:
        preparation = Preparation.of_corpus(corpus, model, data, prompt)
        return dataclasses.replace(
            TrainingSet.from_pairs(preparation),
            dropped="".join(preparation.dropped_lines(corpus)).encode(),
            with_inline_codes=corpus.reading.segments_with_codes,
            suspect=corpus.counts()["suspect"],
        )


def _token_set(location: str, part: str) -> Path | None:
    """The folder of a tokenised set: `location` itself, or its `part`."""
    if not location or location.startswith("hf://") or ("," in location and not storage.exists(location)):
        return None
    aliases = {prepared.TRAIN: ("train",), prepared.VALIDATION: ("validation", "valid")}[part]
    for candidate in (location, *(storage.join(location, name) for name in (part, *aliases))):
        if storage.exists(storage.join(candidate, "state.json")):
            folder = storage.local_copy(candidate)
            if prepared.holds_tokens(folder):
                return folder
    return None


def _from_sets(train: Path, data: DataConfig, prompt: PromptConfig, model: TextModel) -> TrainingSet:
    manifest = prepared.read_manifest(train)
    encoder = _encoder(train, manifest, prompt, model)
    template = encoder.template
    if data.clean and not (manifest and manifest.corpus["clean"]):
        raise UserError(f"{data.data} is already tokenised, so --clean cannot apply. Preprocess it with --clean.")
    if data.weights and data.data_weights != (manifest and manifest.corpus.get("data_weights")):
        raise UserError(f"{data.data} is already tokenised, so --data_weights cannot apply. Preprocess with them.")
    max_seq_len = prompt.max_seq_len or (manifest.max_seq_len if manifest else DEFAULT_LENGTH)
    if manifest and max_seq_len > manifest.max_seq_len and manifest.counts["too_long"]:
        logger.warning(
            "%s holds no pairs over %d tokens. Preprocess again to keep longer ones.", data.data, manifest.max_seq_len
        )
    if prompt.glossary and not template.terms:
        logger.warning("%s has no terms in its prompts. To teach them, preprocess it with --glossary.", data.data)

    resources = _resources(train, data, prompt, model, encoder)
    training = _first(_batches(train, data, encoder), data.max_pairs, template)
    validation = _validation(train, data, encoder, resources, max_seq_len)
    found = TrainingSet.from_batches(
        LengthFilter(max_seq_len, force=data.force).that_fit(training),
        LengthFilter(max_seq_len, "validation", needed=False).that_fit(validation),
        encoder,
        resources,
        max_seq_len=max_seq_len,
        seed=data.seed,
    )
    if found.leaks and template.matches:
        raise UserError(
            f"{found.leaks:,} validation sources are in {data.data}, whose prompts show its pairs as matches. "
            "Preprocess it again with this --validation_data."
        )
    if prompt.task or (manifest and "translates" in manifest.template):
        template = template.with_task(prompt.task)
    else:
        template = template.for_data(found.sample.pairs)
    suspect = manifest.corpus["counts"].get("suspect", 0) if manifest else 0
    return dataclasses.replace(found, template=template, suspect=suspect)


def _resources(train: Path, data: DataConfig, prompt: PromptConfig, model: TextModel, encoder: Encoder) -> Resources:
    """The set's own memory and glossary. Without a stored memory, its rows are the memory."""
    template, memory = encoder.template, None
    if template.matches:
        memory = stored_resources.read_pairs(str(train / runs.MEMORY))
        if not memory:
            held_out = None if data.validation_data else _own_validation(train, data)
            folders = filter(None, [train, held_out])
            memory = [pair for folder in folders for pairs, _ in _batches(folder, data, encoder) for pair in pairs]
    own_terms = stored_resources.read_pairs(str(train / runs.GLOSSARY)) if prompt.glossary is None else None
    resources = starting_resources(model, template, data, prompt)
    return resources.extended(*template.directions, memory=memory, glossary=own_terms or None)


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
    template = Template.from_record(manifest.template)
    template.check(prompt, str(folder))
    if model.chat and template.style == "plain" and prompt.template is None and manifest.model != model.location:
        logger.warning(
            "%s has the plain template, and this model expects chat. Preprocess with it to use that.", folder
        )
    return Encoder(vocabulary, template)


def _batches(folder: Path, data: DataConfig, encoder: Encoder) -> Iterator[Batch]:
    manifest = prepared.read_manifest(folder)
    if manifest is None:
        return pretokenized.read_batches(folder, encoder, mend=data.format_version >= 3)
    if manifest.tokenizer_sha256 != encoder.vocabulary.sha256:
        raise UserError(
            f"{folder} was prepared with another tokenizer, that of {manifest.model}. "
            "Use that model, or run preprocess again with this one."
        )
    if Template.from_record(manifest.template).prompt_record() != encoder.template.prompt_record():
        raise UserError(f"{folder} was prepared with another template than the training set. Prepare both together.")
    return prepared.read_batches(folder, manifest)


def _own_validation(train: Path, data: DataConfig) -> Path | None:
    """The validation set that lies beside the training set."""
    folder = _token_set(data.data, prepared.VALIDATION) if data.validation_fraction else None
    if folder is None or folder == train:
        return None
    own, other = map(prepared.read_manifest, (folder, train))
    if own and other and own.preparation != other.preparation:
        raise UserError(f"The two sets in {data.data} are from different preparations. Run preprocess again.")
    return folder


def _validation(
    train: Path, data: DataConfig, encoder: Encoder, resources: Resources, max_seq_len: int
) -> Iterator[Batch]:
    named = data.validation_data
    if folder := _token_set(named, prepared.VALIDATION) if named else _own_validation(train, data):
        yield from _batches(folder, data, encoder)
    elif named:
        text = dataclasses.replace(
            data, data=named, validation_data="", max_pairs=None, validation_fraction=0, data_weights=None
        )
        with examine_corpus(text, *encoder.template.directions) as corpus:
            if not corpus.train_count:
                raise UserError(f"No pair of {named} is left to validate on.\n{corpus.summary()}")
            if not data.force:
                check_pairs(corpus.train(), "The validation data", encoder.template)
            shown = resources.without(pair.source for pair in corpus.train())
            yield from tokenise(corpus.train(), encoder, shown.renderer(encoder, max_seq_len))


def _first(batches: Iterable[Batch], count: int | None, template: Template) -> Iterator[Batch]:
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
