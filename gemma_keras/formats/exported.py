"""What is being exported: the merged weights, and what is known of how they were tuned."""

import dataclasses
import functools
import re
from collections.abc import Iterable
from typing import Any

import ml_dtypes
import numpy as np
from tqdm import tqdm

from gemma_keras import runs
from gemma_keras.config import ModelConfig, PromptConfig
from gemma_keras.data.template import Template, turn_markers
from gemma_keras.model import families, skeleton
from gemma_keras.model.stored import StoredModel

DTYPES = {"float32": np.dtype(np.float32), "bfloat16": np.dtype(ml_dtypes.bfloat16)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportedModel:
    """A run, or any other model that is only being converted, with the export's precision and final location."""

    config: ModelConfig
    stored: StoredModel
    precision: str
    location: str

    @property
    def run(self) -> runs.Run | None:
        return self.stored.run

    @property
    def has_generated_base(self) -> bool:
        return bool(self.run and self.run.has(runs.BASE_WEIGHTS))

    @functools.cached_property
    def record(self) -> runs.RunRecord | None:
        return self.run.record() if self.run else None

    @functools.cached_property
    def backbone(self) -> Any:
        """KerasHub's backbone without values, which spells out the settings that a config leaves to defaults."""
        return skeleton.described(self.stored.config)

    @functools.cached_property
    def architecture(self) -> families.Architecture:
        return families.architecture(self.backbone)

    @property
    def generation(self) -> int:
        """1 for Gemma 1, and so on."""
        if numbered := re.match(r"Gemma(\d)", self.stored.config["class_name"]):
            return int(numbered[1])
        return 2 if self.backbone.use_post_attention_norm else 1  # These two share a class.

    @property
    def context_length(self) -> int:
        """The published length for this kind of model. KerasHub's settings hold none."""
        if self.generation < 3:
            return 8192
        return 32_768 if self.generation == 3 and self.backbone.global_rope_scaling_factor == 1 else 131_072

    @property
    def tuned(self) -> bool:
        return self.stored.tuned

    @property
    def bos(self) -> bool:
        return not self.template or self.template.bos

    @functools.cached_property
    def template(self) -> Template | None:
        """The training template, a translator's own, or Gemma's turn markers alone for an instruction model."""
        stored = self.stored
        if stored.translator and not stored.template:
            return stored.template_for(PromptConfig())
        if stored.template or not (stored.chat and turn_markers(stored.vocabulary)):
            return stored.template
        return Template.choose(PromptConfig(task="other"), stored.vocabulary, chat=True)

    @property
    def stop_tokens(self) -> list[str]:
        """The tokens at which our own decoding stops: <eos>, then the end of a turn."""
        return ["<eos>", *(turn_markers(self.stored.vocabulary) or ())[1:]]

    @property
    def stop_ids(self) -> list[int]:
        return [self.stored.vocabulary.special[token] for token in self.stop_tokens]


def with_progress(names: Iterable[str]) -> Iterable[str]:
    return tqdm(names, desc="Exporting", unit=" weights", disable=None, leave=False)
