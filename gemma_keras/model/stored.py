"""A model in any stored format, seen as KerasHub settings, a tokenizer and weights by name."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from gemma_keras import runs
from gemma_keras.config import LORA_TARGETS, DataConfig, PromptConfig
from gemma_keras.data.template import Template
from gemma_keras.data.vocabulary import Vocabulary
from gemma_keras.errors import UserError
from gemma_keras.model import families, skeleton

Reader = Callable[[str, tuple[int, ...]], np.ndarray]


@dataclasses.dataclass(frozen=True, kw_only=True)
class StoredModel:
    """Nothing but the settings and the tokenizer is read until a weight is asked for.

    Attributes:
        location: what `--model` takes to find it again.
        config: the text backbone, as `families.text_config` gives it.
        reader: from a name of `families.named_weights` and KerasHub's shape to the weight, in any float type.
        chat: whether the model is instruction-tuned.
        template: the template that gemma-keras tuned it with, if it did.
        run: the run folder that holds it, if it is one.
        trimmed_from: the whole model and the ids kept of it, if this one's vocabulary is trimmed.
    """

    location: str
    config: dict[str, Any]
    vocabulary: Vocabulary
    reader: Reader
    chat: bool = False
    template: Template | None = None
    run: runs.Run | None = None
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
        return {name: weight.shape for name, weight in families.named_weights(skeleton.backbone(self.config)).items()}

    def template_for(self, prompt: PromptConfig, *, translation: bool = True) -> Template:
        """The template to train with: the one this model was tuned with, changed only where the settings say so."""
        if self.template:
            if self.template.contradiction(prompt) is None and (translation or not self.template.names_language):
                return self.template
            prompt = self.template.fill_in(prompt, self.location)
        return Template.choose(prompt, self.vocabulary, chat=self.chat, translation=translation)

    def with_own_languages(self, data: DataConfig, prompt: PromptConfig) -> DataConfig:
        """`data` in the languages that this model was tuned for, where `prompt` shows that no flag names others."""
        if self.template is None:
            return data
        source_lang = prompt.source_lang or self.template.source_lang
        target_lang = prompt.target_lang or self.template.target_lang
        return dataclasses.replace(data, source_lang=source_lang, target_lang=target_lang)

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
