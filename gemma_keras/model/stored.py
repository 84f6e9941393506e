"""A model in any stored format, seen as KerasHub settings, a tokenizer and weights by name."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from gemma_keras.config import LORA_TARGETS, TuningConfig
from gemma_keras.data.text_model import TextModel
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.errors import UserError
from gemma_keras.model import families, skeleton
from gemma_keras.model.lora import Lora

_NARROW = 640  # Gemma 3 270M

Reader = Callable[[str, tuple[int, ...]], np.ndarray]


class Defaults(NamedTuple):
    """The training settings that suit a model, used where no flag sets them."""

    adapters: bool = True
    epochs: int = 1
    lora_learning_rate: float = 5e-4
    full_learning_rate: float = 3e-5


@dataclasses.dataclass(frozen=True, kw_only=True)
class StoredModel(TextModel):
    """A model in storage. Its settings and tokenizer are in memory, and each weight is read when it is asked for.

    Attributes:
        config: the text backbone, as `families.text_config` gives it.
        reader: from a name of `families.named_weights` and KerasHub's shape to the weight, in any float type.
        generated: whether it was made on the spot from the training text, so that a run has to keep a copy.
        trimmed_from: the whole model and the ids kept of it, if this one's vocabulary is trimmed.
    """

    vocabulary: Vocabulary
    config: dict[str, Any]
    reader: Reader
    generated: bool = False
    defaults: Defaults = dataclasses.field(default_factory=Defaults)
    trimmed_from: "tuple[StoredModel, np.ndarray] | None" = None

    def __post_init__(self) -> None:
        rows = self.config["config"]["vocabulary_size"]
        if self.vocabulary.size > rows:
            raise UserError(
                f"The tokenizer of {self.location} has {self.vocabulary.size:,} pieces and its embedding {rows:,} "
                "rows, so they do not belong together. Download the model again."
            )

    @functools.cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: weight.shape for name, weight in families.named_weights(skeleton.described(self.config)).items()}

    def choose_lora(self, config: TuningConfig) -> Lora:
        rank = config.lora_rank
        if rank is None:
            rank = 16 if self.defaults.adapters or config.quantize else 0
        return Lora(rank=rank, alpha=config.lora_alpha or 2.0 * rank, targets=config.targets) if rank else Lora()

    def learning_rate(self, lora: Lora) -> float:
        """The peak rate. A higher one was measured to suit adapters on a narrow model."""
        if not lora:
            return self.defaults.full_learning_rate
        narrow = self.config["config"]["hidden_dim"] <= _NARROW
        return max(self.defaults.lora_learning_rate, 1e-3) if narrow else self.defaults.lora_learning_rate

    def read(self, name: str) -> np.ndarray:
        weight = self.reader(name, self.shapes[name])
        if weight.dtype.kind in "iu":
            raise UserError(f"{self.location} is quantised. Use the float model, with --quantize=int8 to save memory.")
        if weight.shape != self.shapes[name]:
            raise UserError(
                f"In {self.location}, {name} has the shape {weight.shape} where the model's settings call for "
                f"{self.shapes[name]}. Its files do not belong together: download it again."
            )
        return weight

    @functools.cached_property
    def fingerprint(self) -> str:
        """Tells one model from another by a sample of the first block, whatever the format and the precision."""
        digest = hashlib.sha256()
        for name in ("final_norm", *(f"blocks.0.{part}" for part in LORA_TARGETS)):
            if name in self.shapes:
                weight = self.read(name).reshape(-1)
                digest.update(weight[:: weight.size // 4096 + 1].astype(ml_dtypes.bfloat16).tobytes())
        return digest.hexdigest()
