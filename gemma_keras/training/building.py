"""From a training job to its data and its compiled model: what `train` and `plan` share."""

import dataclasses
import logging

import jax
import keras
import numpy as np

from gemma_keras import runs
from gemma_keras.commands.preprocess import open_unless_tiny
from gemma_keras.config import TrainJob
from gemma_keras.data import training_data
from gemma_keras.data.preprocessor import Encoder
from gemma_keras.data.tokens import Tokens, tokenise
from gemma_keras.data.training_data import TrainingData
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.errors import UserError
from gemma_keras.formats import loading, tiny
from gemma_keras.model import trimming
from gemma_keras.model.lora import Lora
from gemma_keras.model.network import Network
from gemma_keras.model.stored import StoredModel
from gemma_keras.services import artifacts, tracking
from gemma_keras.training import devices, hosts, optimizers
from gemma_keras.training.trainer import Trainer

logger = logging.getLogger(__name__)


def open_inputs(
    job: TrainJob, tracker: tracking.Tracker, *, resumed: runs.Run | None = None, weights: bool = True
) -> tuple[StoredModel, TrainingData]:
    """The model's settings and tokenizer on every host, and the data from the leader.

    Trimming reads the embedding, unless the `resumed` run has its tokens already. With `weights` off it keeps as many
    tokens, but not the same ones.
    """
    if job.model.model.startswith(artifacts.SCHEME) and jax.process_count() > 1:
        raise UserError("On several hosts, --model cannot be a W&B artifact. Download it to a bucket, and name that.")
    stored = open_unless_tiny(artifacts.fetch(job.model, tracker))
    data = hosts.from_leader(lambda: training_data.load(artifacts.fetch(job.data, tracker), job.prompt, stored))
    stored = stored or tiny.create(Vocabulary(data.tokenizer), job.data.seed)
    if not job.tuning.trim_vocabulary:
        return stored, data
    return _trimmed(stored, data, hosts.from_leader(lambda: _ids_to_keep(stored, data, resumed, weights)))


def _ids_to_keep(stored: StoredModel, data: TrainingData, resumed: runs.Run | None, weights: bool) -> np.ndarray:
    """Only the training text chooses the tokens, so that validation shows what the trimming costs on other text."""
    kept = resumed.array(runs.KEPT_IDS) if resumed else None
    # Stored ids that do not fit mean other data or another model, which the check of the run's settings then names.
    if kept is not None and kept[-1] < stored.vocabulary.size and np.isin(data.train.ids, kept).all():
        return kept
    return trimming.choose_ids(stored.vocabulary, data.train.ids, stored.read("embedding") if weights else None)


def _trimmed(stored: StoredModel, data: TrainingData, kept: np.ndarray) -> tuple[StoredModel, TrainingData]:
    stored.vocabulary.drop_tokenizer()
    small = trimming.trim(stored, kept)
    logger.info("Kept %s of %s tokens.", f"{len(kept):,}", f"{stored.vocabulary.size:,}")
    train = dataclasses.replace(data.train, ids=np.searchsorted(kept, data.train.ids).astype(np.int32))
    parts = [tokens for _, tokens in tokenise(data.validation_pairs, Encoder(small.vocabulary, data.template))]
    return small, dataclasses.replace(
        data, tokenizer=small.vocabulary.proto, train=train, validation=Tokens.join(parts) if parts else None
    )


def build_model(
    job: TrainJob, stored: StoredModel, data: TrainingData, steps: int, memory: float | None = None
) -> Trainer:
    """The compiled model on its mesh, with no weights loaded yet."""
    lora = loading.choose_lora(job.tuning, stored)
    # A trained weight comes with a gradient and AdamW's two moments, all in float32.
    size = np.dtype(job.model.dtype).itemsize if lora else 16
    distribution = devices.distribution(
        job.devices, stored, batch_size=job.training.batch_size, bytes_a_weight=size, memory=memory
    )
    keras.distribution.set_distribution(distribution)
    return build_on_current_mesh(job, stored, data, steps, lora, job.model.dtype)


def build_on_current_mesh(
    job: TrainJob, stored: StoredModel, data: TrainingData, steps: int, lora: Lora | None, dtype: str | None
) -> Trainer:
    tuning, training = job.tuning, job.training
    network = Network(stored, data.template, dtype=dtype, lora=lora, quantize=tuning.quantize, remat=tuning.remat)
    network.decoder.placement.check_rows(training.batch_size or 1)
    model = Trainer(network)
    model.compile(
        optimizers.create(training, steps, model.trainable_variables), accumulation_steps=training.accumulation_steps
    )
    return model
