"""A job's model and data, before any weight is loaded."""

import dataclasses
import logging

import jax
import numpy as np

from gemma_keras.config import TrainSettings, TuningConfig
from gemma_keras.data import loading as data_loading
from gemma_keras.data.encoder import Encoder
from gemma_keras.data.template import Template
from gemma_keras.data.tokens import Tokens, tokenise
from gemma_keras.data.training_set import TrainingSet
from gemma_keras.errors import UserError
from gemma_keras.formats import loading
from gemma_keras.model import trimming
from gemma_keras.model.kernels import Kernels
from gemma_keras.model.network import Network
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import artifacts, tracking
from gemma_keras.training import hosts

logger = logging.getLogger(__name__)


def prepare(
    settings: TrainSettings, tracker: tracking.Tracker, *, kept_ids: np.ndarray | None = None, weights: bool = True
) -> tuple[StoredModel, TrainingSet]:
    """Opens the model's settings and tokenizer on every host, and has the leader read and tokenise the data.

    Trimming the vocabulary reads the embedding, unless a resumed run has its `kept_ids` already. With `weights` off
    it keeps as many tokens, but not the same ones.
    """
    if settings.model.model.startswith(artifacts.SCHEME) and jax.process_count() > 1:
        raise UserError("On several hosts, --model cannot be a W&B artifact. Download it to a bucket, and name that.")
    opened = loading.open_for_training(artifacts.fetch(settings.model, tracker))
    data = hosts.from_leader(
        lambda: data_loading.load(artifacts.fetch(settings.data, tracker), settings.prompt, opened)
    )
    stored = loading.complete(opened, data.tokenizer, settings.data.seed)
    if settings.tuning.trim_vocabulary:
        return trimmed(stored, data, kept_ids=kept_ids, weights=weights)
    return stored, data


def network_for(
    stored: StoredModel, template: Template, tuning: TuningConfig, dtype: str, backend: Kernels | None = None
) -> Network:
    """The network to train, with no weights loaded yet."""
    lora = stored.choose_lora(tuning)
    return Network(
        stored, template, dtype=dtype, lora=lora, quantize=tuning.quantize, remat=tuning.remat, backend=backend
    )


def _ids_to_keep(stored: StoredModel, data: TrainingSet, kept: np.ndarray | None, weights: bool) -> np.ndarray:
    """Only the training text chooses the tokens, so that validation shows what the trimming costs on other text."""
    # Stored ids that do not fit mean other data or another model, which the check on resuming then names.
    if kept is not None and kept[-1] < stored.vocabulary.size and np.isin(data.train.ids, kept).all():
        return kept
    return trimming.choose_ids(stored.vocabulary, data.train.ids, stored.read("embedding") if weights else None)


def trimmed(
    stored: StoredModel, data: TrainingSet, *, kept_ids: np.ndarray | None = None, weights: bool = True
) -> tuple[StoredModel, TrainingSet]:
    """The model with only the tokens that the training prompts and targets need, and the data in its new ids."""
    kept = hosts.from_leader(lambda: _ids_to_keep(stored, data, kept_ids, weights))
    stored.vocabulary.drop_tokenizer()
    small = trimming.trim(stored, kept)
    logger.info("Kept %s of %s tokens.", f"{len(kept):,}", f"{stored.vocabulary.size:,}")
    train = dataclasses.replace(data.train, ids=np.searchsorted(kept, data.train.ids).astype(np.int32))
    encoder = Encoder(small.vocabulary, data.template)
    render = data.validation_resources.renderer(encoder, data.max_seq_len)
    parts = [tokens for _, tokens in tokenise(data.validation_pairs, encoder, render)]
    return small, dataclasses.replace(
        data, tokenizer=small.vocabulary.proto, train=train, validation=Tokens.join(parts) if parts else None
    )
